"""The places in a module that could become launches."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

from cgra.arch.symbols import is_copy_of
from cgra.llvm.debug import InlinedCall, inlined_calls
from cgra.llvm.flow import Flow, NaturalLoop
from cgra.llvm.loop_marks import (
    GROUPS,
    INDEPENDENT,
    LAUNCH,
    loop_mark,
)
from cgra.llvm.module import Function, Instruction, Module


@dataclass(frozen=True, eq=False)
class Site:
    module: Module
    owner: Function
    flow: Flow
    loop: NaturalLoop

    @property
    def function(self) -> str:
        return self.owner.name

    @property
    def children(self) -> list["Site"]:
        return [Site(self.module, self.owner, self.flow, child) for child in self.loop.children]

    @property
    def _properties(self) -> list[str]:
        nodes = []
        for label in self.flow.latches(self.loop):
            properties = self.owner.blocks[label].terminator.metadata("llvm.loop")
            nodes += re.findall(r"!\d+", self.module.metadata.get(properties or "", ""))
        return nodes

    def _has(self, mark: str) -> bool:
        """A mark names its loop's header: when LLVM deletes a loop, another may inherit it."""
        wanted = loop_mark(mark, self.loop.header)
        return any(self.module.metadata.get(node) == wanted for node in self._properties)

    @property
    def is_independent(self) -> bool:
        return self._has(INDEPENDENT)

    def promises(self, mark: str) -> bool:
        """Not if LLVM has passed the mark on from a loop that it deleted, as its place shows."""
        nodes, listing = self._properties, self.module.listing

        def place(node: str | None) -> tuple[int, int]:
            fields = listing.fields(node)
            return int(fields.get("line", 0)), int(fields.get("column", 0))

        if not any(self.module.metadata.get(node) == f'!{{!"{mark}"}}' for node in nodes):
            return False
        ends = [place(node) for node in nodes if listing.location(node)]
        inner = {label for child in self.loop.children for label in child.blocks}
        own = (self.owner.blocks[x].terminator for x in self.loop.blocks if x not in inner)
        tests = [place(x.metadata("dbg")) for x in own if set(x.labels) - self.loop.blocks.keys()]
        return not ends or any(ends[0] <= test <= ends[-1] or not test[0] for test in tests)

    @property
    def is_launch(self) -> bool:
        return self._has(LAUNCH)

    @property
    def group(self) -> int | None:
        return next((d for d in range(3) if self._has(f"{GROUPS}{d}")), None)

    @property
    def depth(self) -> int:
        """Of the loops that the user wrote: those over work-items and groups do not count."""
        deepest, pending = 0, [(self, 0)]
        while pending:
            site, around = pending.pop()
            levels = around + (
                not (site.is_independent or site.is_launch or site.group is not None)
            )
            deepest = max(deepest, levels)
            pending += [(child, levels) for child in site.children]
        return deepest

    @property
    def is_left_from_inside(self) -> bool:
        """Whether an inner loop can end this one as well."""
        exits = (label for child in self.loop.children for label in self.flow.exits(child))
        return any(label not in self.loop.blocks for label in exits)

    @property
    def _start(self) -> str | None:
        """Its location in the debug information."""
        header = self.owner.blocks[self.loop.header]
        nodes: list[str | None] = [*self._properties]
        nodes += (instruction.metadata("dbg") for instruction in reversed(header.instructions))
        return next(filter(self.module.location, nodes), None)

    @property
    def location(self) -> str:
        return self.module.location(self._start) or f"{self.function}:{self.loop.header}"

    @property
    def inlined(self) -> list[InlinedCall]:
        return inlined_calls(self.module, self._start)

    def instructions(self) -> list[Instruction]:
        blocks = self.owner.blocks
        return [
            instruction for label in self.loop.blocks for instruction in blocks[label].instructions
        ]

    def live_outs(self) -> list[Instruction]:
        """The phis through which values leave the loop."""
        blocks = self.owner.blocks
        return [phi for label in self.flow.exits(self.loop) for phi in blocks[label].phis]


class RareKind(IntEnum):
    FATAL = 1  # it never comes back: an assertion, a panic or an exception
    PURE = 2  # it only computes a value in another way
    EFFECT = 3


@dataclass(frozen=True, eq=False)
class Resumable(Site):
    """A loop that the host and the array can hand to each other between two iterations.

    Its `flow` and `loop` lack the rare paths, which start at the blocks in `rare`.
    """

    whole: Site
    rare: Mapping[str, RareKind]


def find_sites(module: Module, function: str | None = None) -> list[Site]:
    """The outermost loops; with `function`, only of it and of what it calls."""
    wanted = compiled_functions(module, function)
    sites = []
    for name, owner in module.functions.items():
        if name in wanted:
            flow = Flow(owner)
            sites += [Site(module, owner, flow, loop) for loop in flow.loops]
    return sites


def compiled_functions(module: Module, root: str | None) -> set[str]:
    if root is None:
        return set(module.functions)
    reached: set[str] = set()
    pending = [name for name in module.functions if is_copy_of(name, root)]
    while pending:
        name = pending.pop()
        if name in module.functions and name not in reached:
            reached.add(name)
            pending += module.references[name]
    return reached
