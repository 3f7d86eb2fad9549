"""Which work-item dimensions each value of a kernel varies with, and each block's execution.

After Coutinho et al., "Divergence Analysis and Optimizations" (PACT 2011), with a set of
dimensions in place of one bit. A kernel has no data races, so a load varies only as its address
does, unless the memory itself belongs to a work-item or a group. The function is in LCSSA form:
what leaves a loop that work-items leave at different times passes through a phi.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass

import networkx as nx

from cgra.frontend.opencl.ndrange import DIMENSIONS
from cgra.frontend.opencl.prepare import BARRIER, QUERY
from cgra.llvm.flow import Flow
from cgra.llvm.module import Function, Instruction

Dimensions = frozenset[str]
LOCALS: Dimensions = frozenset(f"local{d}" for d in DIMENSIONS)
GROUPS: Dimensions = frozenset(f"group{d}" for d in DIMENSIONS)
EVERY = LOCALS | GROUPS

_END = "end"


@dataclass(frozen=True)
class Branch:
    """The blocks whose execution a branch decides, and the one where its paths have met again."""

    between: frozenset[str]
    join: str


class Variance:
    def __init__(self, function: Function, local_memory: Collection[str]) -> None:
        self.function = function
        self.flow = Flow(function)
        self.branches = _branches(self.flow)
        # A group's own memory has, in effect, an address that varies with the group.
        self.values: dict[str, Dimensions] = dict.fromkeys(local_memory, GROUPS)
        self.control: dict[str, Dimensions] = dict.fromkeys(self.flow.order, frozenset())
        self._joined = dict(self.control)
        while self._sweep():
            pass

    def of(self, instruction: Instruction) -> Dimensions:
        """The dimensions of its operands."""
        return frozenset().union(*(self.values.get(name, ()) for name in instruction.mentions))

    def _sweep(self) -> bool:
        before = dict(self.values), dict(self.control), dict(self._joined)
        for label in self.flow.order:
            block = self.function.blocks[label]
            for instruction in block.instructions:
                if instruction.name:
                    self.values[instruction.name] = self.of(instruction) | self._source(instruction)
            if branch := self.branches.get(label):
                condition = self.of(block.terminator)
                for inside in branch.between:
                    self.control[inside] |= condition
                for reached in (branch.between | {branch.join}) - {_END}:
                    self._joined[reached] |= condition
        return before != (self.values, self.control, self._joined)

    def _source(self, instruction: Instruction) -> Dimensions:
        if instruction.op == "phi":
            return self._joined[instruction.block]
        if found := re.fullmatch(rf"{QUERY}(item|local|group)(\d)", instruction.callee):
            kinds = ("local", "group") if found[1] == "item" else (found[1],)
            return frozenset(kind + found[2] for kind in kinds)
        return EVERY if instruction.op == "alloca" or is_ordered(instruction) else frozenset()


def is_ordered(instruction: Instruction) -> bool:
    """Whether it must see the work-items one at a time: an atomic, or printing."""
    is_volatile = re.search(r"\b(load|store) volatile ", instruction.text) is not None
    return is_volatile or instruction.callee in ("printf", "puts", "putchar")


def is_barrier(instruction: Instruction) -> bool:
    return instruction.callee == BARRIER


def _branches(flow: Flow) -> dict[str, Branch]:
    backwards: nx.DiGraph[str] = nx.DiGraph()
    backwards.add_node(_END)
    for label in flow.order:
        backwards.add_edges_from(
            (successor, label) for successor in flow.successors[label] or [_END]
        )
    joins = nx.immediate_dominators(backwards, _END)
    branches = {}
    for label in flow.order:
        if len(flow.successors[label]) > 1:
            join = joins.get(label, _END)
            between, pending = set(), list(flow.successors[label])
            while pending:
                reached = pending.pop()
                if reached != join and reached not in between:
                    between.add(reached)
                    pending += flow.successors[reached]
            branches[label] = Branch(frozenset(between), join)
    return branches
