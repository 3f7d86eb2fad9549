"""Starts a module's arrays on lines of main memory, so that their rows span no more than needed."""

import re
from contextlib import suppress
from dataclasses import replace

from cgra.arch.machine import LINE_BYTES
from cgra.llvm.listing import NAME
from cgra.llvm.module import Module
from cgra.nest.tree import Unsupported

_DEFINITION = re.compile(rf"(@{NAME}) = ")
_ALIGNMENT = re.compile(r", align (\d+)((?:, !\w+ !\d+)*(?: #\d+)?)$")
# A program may walk a section from one variable to the next, and the linker merges literals.
_PLACED = re.compile(r', section "|thread_local|private unnamed_addr constant')


def align_globals(module: Module) -> Module:
    """No line changes number."""
    lines = list(module.lines)
    for number, line in enumerate(lines):
        named = _DEFINITION.match(line)
        variable = module.globals.get(named[1]) if named else None
        if variable is None or not variable.is_defined or _PLACED.search(line):
            continue
        stated = _ALIGNMENT.search(line)
        with suppress(Unsupported):  # its type has no known size
            if stated and int(stated[1]) < LINE_BYTES <= variable.type.size:
                lines[number] = f"{line[: stated.start()]}, align {LINE_BYTES}{stated[2]}"
    return replace(module, lines=lines)
