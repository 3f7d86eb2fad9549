"""Drops the functions that a program cannot reach, so that no time goes into mapping them."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from cgra.frontend.symbols import references, symbol_of, with_linkage
from cgra.llvm.listing import NAME

_DEFINITION = re.compile(rf"^define [^@\n]*@({NAME})\((?:.*\n)*?\}}$", re.MULTILINE)
_WEAK = re.compile(rf"^define weak[^@\n]*@({NAME})\(", re.MULTILINE)
_OUTSIDE_FUNCTIONS = re.compile(r"^(?:@|module asm ).*", re.MULTILINE)
# The libraries would call these in place of their own.
_REPLACEMENT = re.compile(
    r"(m|c|re|v|aligned_)alloc|free|(posix_)?memalign|malloc_usable_size|_Z(nw|na|dl|da).*|__.*"
)


def without_unreachable(
    modules: Sequence[tuple[Path, str]], roots: Iterable[str]
) -> list[tuple[Path, str]]:
    """What no root and no variable leads to becomes internal, and the optimiser removes it."""
    uses: dict[str, set[str]] = {}  # static functions of one name count as one
    pending = list(roots)
    for _, text in modules:
        for found in _DEFINITION.finditer(text):
            uses.setdefault(symbol_of(found[1]), set()).update(references(found[0]))
        for line in _OUTSIDE_FUNCTIONS.findall(text):
            pending += references(line) if line.startswith("@") else re.findall(r"[\w.$]+", line)
    pending += filter(_REPLACEMENT.fullmatch, uses)
    # These stay whether or not they are called, and so must what they call.
    pending += [symbol_of(name) for _, text in modules for name in _WEAK.findall(text)]
    while pending:
        pending += uses.pop(pending.pop(), ())
    return [(path, with_linkage(text, uses.keys(), "internal")) for path, text in modules]
