"""Tags that say which loop each of the host's instructions came from.

A tag is a DWARF discriminator. It costs no instruction, and LLVM carries it through inlining and
unrolling into the line table, where the simulator finds it.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from cgra.arch.abi import FIRST_LOOP_TAG, NO_LOOP_TAG
from cgra.llvm.debug import field
from cgra.llvm.module import Function, Module
from cgra.llvm.sites import Site

_LOCATION = re.compile(r"(?<=!dbg )!\d+")


def tag_loops(module: Module, sites: Sequence[Site]) -> Module:
    """`sites` are the report's loops, an outer one before those in it. No line changes number."""
    tags: dict[Function, dict[str, int]] = {}
    for number, site in enumerate(sites):
        own = dict.fromkeys(site.loop.blocks, FIRST_LOOP_TAG + number)
        tags.setdefault(site.owner, {}).update(own)
    # For a sampling profile, LLVM would write discriminators of its own over these.
    lines = [line.replace(", debugInfoForProfiling: true", "") for line in module.lines]
    locations = _Locations(module)
    for function, by_block in tags.items():
        starts = {instruction.line: instruction.block for instruction in function.instructions()}
        tag = NO_LOOP_TAG
        for number in function.lines[1:]:
            tag = by_block.get(starts[number], NO_LOOP_TAG) if number in starts else tag
            lines[number] = locations.tagged(lines[number], tag)
    added = [f"{key} = {node}" for node, key in locations.added.items()]
    return replace(module, lines=[*lines, *added])


class _Locations:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._first = 1 + max((int(k[1:]) for k in module.metadata), default=0)
        self.added: dict[str, str] = {}  # the key of each new node

    def tagged(self, line: str, tag: int) -> str:
        return _LOCATION.sub(lambda found: self._copy(found[0], tag), line)

    def _copy(self, location: str, tag: int) -> str:
        module = self._module
        scope = field(module, location, "scope")
        file = module.listing.file_of(scope) or "null"
        block = self._add(
            f"!DILexicalBlockFile(scope: {scope}, file: {file}, discriminator: {tag})"
        )
        node = module.metadata[location].removeprefix("distinct ")
        return self._add(re.sub(r"scope: !\d+", f"scope: {block}", node))

    def _add(self, node: str) -> str:
        return self.added.setdefault(node, f"!{self._first + len(self.added)}")
