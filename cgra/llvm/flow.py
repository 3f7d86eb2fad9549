"""Dominators and natural loops of a function."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

import networkx as nx


class Branching(Protocol):
    """A function, as lines or as typed instructions."""

    def successors(self) -> dict[str, list[str]]:
        """By label, the entry's first."""


@dataclass(eq=False)
class NaturalLoop:
    blocks: dict[str, None]  # in reverse postorder, so the header is first
    children: list["NaturalLoop"] = field(default_factory=list)

    @property
    def header(self) -> str:
        return next(iter(self.blocks))


def _graph(successors: dict[str, list[str]]) -> "nx.DiGraph[str]":
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from(successors)
    graph.add_edges_from((label, target) for label in successors for target in successors[label])
    return graph


class Flow:
    """The blocks that can be reached from the entry."""

    def __init__(self, function: Branching) -> None:
        self.successors = {
            label: list(dict.fromkeys(targets)) for label, targets in function.successors().items()
        }
        entry = next(iter(self.successors))
        # Searching the last successor first puts the first one first in the order.
        search = _graph({label: targets[::-1] for label, targets in self.successors.items()})
        self.order = list(nx.dfs_postorder_nodes(search, entry))[::-1]
        self.rank = {label: rank for rank, label in enumerate(self.order)}
        self.predecessors: dict[str, list[str]] = {label: [] for label in self.order}
        for label in self.order:
            for successor in self.successors[label]:
                self.predecessors[successor].append(label)
        # From the last block, so that a long chain of tests is climbed only once.
        backwards = _graph({label: self.successors[label] for label in reversed(self.order)})
        self.dominator: dict[str, str] = {**nx.immediate_dominators(backwards, entry), entry: entry}
        self.loops = self._outermost_loops()

    def dominators(self, label: str) -> Iterator[str]:
        """From the block itself up to the entry."""
        yield label
        while self.dominator[label] != label:
            label = self.dominator[label]
            yield label

    def _outermost_loops(self) -> list[NaturalLoop]:
        outermost: list[NaturalLoop] = []
        innermost: dict[str, NaturalLoop] = {}
        for header in self.order:
            pending = [
                source
                for source in self.predecessors[header]
                if self.rank[source] >= self.rank[header] and header in self.dominators(source)
            ]
            if not pending:
                continue
            members = {header}
            while pending:
                label = pending.pop()
                if label not in members:
                    members.add(label)
                    pending += self.predecessors[label]
            loop = NaturalLoop(dict.fromkeys(sorted(members, key=self.rank.__getitem__)))
            (innermost[header].children if header in innermost else outermost).append(loop)
            innermost.update(dict.fromkeys(loop.blocks, loop))
        return outermost

    @property
    def is_reducible(self) -> bool:
        """Whether every cycle is entered at one block only."""
        return all(
            self.rank[target] > self.rank[label] or target in self.dominators(label)
            for label in self.order
            for target in self.successors[label]
        )

    def all_loops(self) -> list[NaturalLoop]:
        """At any depth."""
        loops = list(self.loops)
        for loop in loops:
            loops += loop.children
        return loops

    def latches(self, loop: NaturalLoop) -> list[str]:
        return [label for label in self.predecessors[loop.header] if label in loop.blocks]

    def entries(self, loop: NaturalLoop) -> list[str]:
        return [source for source in self.predecessors[loop.header] if source not in loop.blocks]

    def exits(self, loop: NaturalLoop) -> list[str]:
        """The blocks outside a loop to which it can go."""
        targets = (target for label in loop.blocks for target in self.successors[label])
        return list(dict.fromkeys(target for target in targets if target not in loop.blocks))
