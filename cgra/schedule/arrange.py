"""Builds a schedule from the outside in, after Allen and Kennedy (1987).

Statements are distributed into strongly connected components. A component with parallel loops puts
them outermost, and light neighbours fuse with it. One without takes the serial loop that frees the
most, or, as its `Style` asks, blocks that loop or runs tiles as a wavefront.
"""

from collections.abc import Sequence as Items
from dataclasses import dataclass

from cgra.model.statements import Dependences, Model
from cgra.nest.poly import Poly
from cgra.nest.tree import Unsupported
from cgra.schedule import moves
from cgra.schedule.hyperplanes import hyperplanes
from cgra.schedule.parts import DependenceGraph, Member, Part
from cgra.schedule.tree import Band, Schedule, Sequence

_DEEPEST = 10
# In one schedule. Some recurrences give up one more iteration to each split, without end.
_MOST_SPLITS = 3
_KERNEL_LOOPS = 4


@dataclass(frozen=True)
class Style:
    """What to do with the outermost cycle of dependences."""

    sunk: bool = False  # a cycle's serial loop goes outside its parallel ones
    block: int = 0  # iterations of its serial loop, if most of their work can wait for their end
    tile: tuple[int, int] | None = None  # the sizes of a wavefront's tiles
    diagonals: bool = False  # inside a tile, too, the parallel loops run along diagonals
    # Steps of a time loop, and rows that the whole chip takes through them before the next rows.
    slab: tuple[int, int] | None = None
    # Of loops that are too many for one kernel, the next parallel one is left outside it. Only
    # the loops inside can share loads between copies, and only the one outside cuts the data.
    exchanged: bool = False

    def __str__(self) -> str:
        if self.tile:
            return (
                "a wavefront of {}×{} tiles".format(*self.tile) + ", by diagonals" * self.diagonals
            )
        if self.slab:
            return "{} steps on {} rows at a time".format(*self.slab)
        if self.block:
            return f"blocks of {self.block} steps"
        if self.exchanged:
            return "parallel loops exchanged"
        return "serial loops outermost" if self.sunk else "reordered"


class Arranger:
    def __init__(self, model: Model, dependences: Dependences) -> None:
        self.model, self.graph = model, DependenceGraph(model, dependences)
        self.whole = self.graph.whole()
        self._parallel: dict[tuple[Part, ...], list[Member]] = {}
        self._permutable: dict[tuple[Part, ...], list[Member]] = {}
        self.is_styled = self.is_tiled = False
        self._splits = 0

    def schedule(self, style: Style) -> Schedule:
        """Raises `Unsupported` if the style applies nowhere."""
        self.is_styled, self.is_tiled = False, bool(style.tile)
        self._splits = 0
        found = self._arrange(self.whole, 0, style)
        if style != Style() and not self.is_styled:
            raise Unsupported("it has no cycle of dependences that tiles would help")
        return found

    def cycles(self) -> list[list[Member]]:
        """The permutable loops of each outermost component that has no parallel one."""
        groups = (g for g in self.graph.components(self.whole) if any(part.rank for part in g))
        return [self.permutable(group) for group in groups if not self.parallel(group)]

    def holds_cycle(self, parts: list[Part]) -> bool:
        """Whether its parallel loops leave several statements that depend on each other."""
        return len(parts) > 1 and 0 < len(self.parallel(parts)) < len(self.permutable(parts))

    def is_too_deep(self, parts: list[Part]) -> bool:
        """Whether one of several parallel loops must stay outside its kernel."""
        return max(part.rank for part in parts) > _KERNEL_LOOPS and len(self.parallel(parts)) > 1

    def parallel(self, parts: Items[Part]) -> list[Member]:
        if tuple(parts) not in self._parallel:
            self._parallel[tuple(parts)] = moves.parallel_members(self.graph, parts)
        return self._parallel[tuple(parts)]

    def permutable(self, parts: Items[Part]) -> list[Member]:
        if tuple(parts) not in self._permutable:
            self._permutable[tuple(parts)] = hyperplanes(self.graph, parts, parallel=False)
        return self._permutable[tuple(parts)]

    def _arrange(self, parts: list[Part], depth: int, style: Style) -> Schedule:
        if depth > _DEEPEST:
            raise Unsupported("no order of its loops was found")
        ties: list[tuple[Part, Part]] = []
        members: dict[Part, Member] = {}
        groups = self.graph.components(parts, ties)
        for group in sorted(groups, key=lambda group: -max(part.rank for part in group)):
            if style.sunk and self.holds_cycle(group):
                self.is_styled = True
            elif group[0] not in members and self.parallel(group):
                is_last = max(part.rank for part in group) == _KERNEL_LOOPS + 1
                is_next = style.exchanged and is_last and self.is_too_deep(group)
                self.is_styled |= is_next
                member = self._with_neighbours(group, parts, ties, members, depth, is_next)
                members |= dict.fromkeys(member, member)
        children: list[Schedule] = []
        for group in self.graph.components(parts, ties):
            if group[0] in members:
                member = members[group[0]]
                inner = moves.band(self.graph, {part: member[part] for part in group}, depth)
                plain = Style(exchanged=style.exchanged)
                children.append(Band(self._arrange(inner, depth + 1, plain), parallel=True))
            else:
                children.append(self._cycle(group, depth, style))
        return children[0] if len(children) == 1 else Sequence(tuple(children))

    def _with_neighbours(
        self,
        group: list[Part],
        parts: list[Part],
        ties: list[tuple[Part, Part]],
        taken: dict[Part, Member],
        depth: int,
        position: int = 0,
    ) -> Member:
        """One of its parallel loops, with the parts that need no loops but its parallel ones, so
        that a sum's start and end share its kernel. They are tied to it."""
        parallel = self.parallel(group)
        member, graph = parallel[position], self.graph
        while True:
            for other in parts:
                if other in member or other in taken or not 0 < other.rank <= len(parallel):
                    continue
                if graph.edges([other]) or self._transposes(other):
                    continue
                joined = graph.components(parts, [*ties, (group[0], other)])
                if any(set(found) == {*member, other} for found in joined):
                    wider = moves.fused(graph, member, other)
                    if wider and self._fuses_inside(wider, group, other, depth):
                        member = wider
                        ties.append((group[0], other))
                        break
            else:
                return member

    def _transposes(self, part: Part) -> bool:
        """Whether it walks one array in two ways, which no one box in a scratchpad follows."""
        indices = frozenset(part.statement.indices)
        walks: dict[object, set[Poly]] = {}
        for ref in self.model.references(part.statement):
            walk = ref.address.split(indices)[0]
            walks.setdefault((ref.root, walk.symbols & indices), set()).add(walk)
        return any(len(found) > 1 for found in walks.values())

    def _fuses_inside(self, member: Member, group: list[Part], other: Part, depth: int) -> bool:
        """Otherwise the loop would hold two loops, and could not be a kernel's."""
        if other.rank == 1:
            return True
        inner = dict(zip(member, moves.band(self.graph, member, depth), strict=True))
        main = [inner[part] for part in group]
        if not self.parallel(main):
            return False
        return inner[other] in self._with_neighbours(main, [*inner.values()], [], {}, depth + 1)

    def _cycle(self, parts: list[Part], depth: int, style: Style) -> Schedule:
        graph = self.graph
        if not any(part.rank for part in parts):
            if len(parts) > 1:
                raise Unsupported("no order of its statements was found")
            return parts[0].leaf
        plain = Style()
        if style.tile and len(members := self.permutable(parts)) > 1:
            self.is_styled = True
            inner = moves.wavefront(graph, members[0], members[1], style.tile, depth)
            if style.diagonals:
                tile = self._diagonals(inner, members[:3], depth + 2)
            else:
                tile = self._arrange(inner, depth + 2, plain)
            return Band(Band(tile, parallel=True), parallel=False)
        if style.slab and depth == 0 and len(members := self.permutable(parts)) > 1:
            self.is_styled = True
            return self._slabs(parts, members, style.slab)
        may_split = depth and not self.is_tiled and self._splits < _MOST_SPLITS
        if may_split and (pieces := self._freeing_split(parts, depth)):
            self._splits += 1
            return self._pieces(parts, pieces, depth, plain)
        member = self._serial(parts, depth)
        if style.block:
            blocks = moves.band(graph, member, depth, style.block)
            if pieces := self._freeing_split(blocks, depth + 1):
                self.is_styled = True
                return Band(self._arrange(pieces, depth + 1, plain), parallel=False)
        inner = moves.band(graph, member, depth)
        return Band(self._arrange(inner, depth + 1, plain), parallel=False)

    def _diagonals(self, parts: list[Part], members: list[Member], depth: int) -> Schedule:
        """A serial band over the sum of the members, and parallel ones over all but the last."""
        for level, member in enumerate([moves.skewed(members), *members[:-1]]):
            places = dict(zip(parts, member.values(), strict=True))
            parts = moves.band(self.graph, places, depth + level)
        schedule = self._arrange(parts, depth + len(members), Style())
        for level in reversed(range(1, len(members))):
            schedule = Band(schedule, parallel=True, boxed=level)
        return Band(schedule, parallel=False)

    def _slabs(self, parts: list[Part], members: list[Member], sizes: tuple[int, int]) -> Schedule:
        steps = dict(
            zip(moves.band(self.graph, members[0], 0, sizes[0]), members[1].values(), strict=True)
        )
        inner = self._arrange(moves.band(self.graph, steps, 1, sizes[1]), 2, Style())
        return Band(Band(inner, parallel=False), parallel=False)

    def _pieces(self, parts: list[Part], pieces: list[Part], depth: int, style: Style) -> Schedule:
        """The pieces of a row on either side of a pivot are rolled into a loop: one kernel."""
        rows = moves.rolled(self.graph, parts, depth)
        if rows is None:
            return self._arrange(pieces, depth, style)
        bands = (Band(self._arrange(row, depth + 1, style), parallel=False) for row in rows)
        return Sequence(tuple(bands))

    def _freeing_split(self, parts: list[Part], depth: int) -> list[Part] | None:
        """Pieces, if one of the deepest has a parallel loop."""
        pieces = moves.split(self.graph, parts, depth)
        deepest = max(part.rank for part in parts)
        for group in self.graph.components(pieces) if pieces else ():
            if max(part.rank for part in group) == deepest and self.parallel(group):
                return pieces
        return None

    def _serial(self, parts: list[Part], depth: int) -> Member:
        """The loop that leaves the most parallel loops to the deepest parts inside it."""
        members = self.permutable(parts)
        if not members:
            return moves.as_written(self.graph, parts)
        serial = [member for member in members if not self.graph.is_parallel(member, parts)]
        best = max(serial or members, key=lambda member: self._freed(member, members, depth))
        if not self.is_tiled and not self._freed(best, members, depth)[0] and len(members) > 1:
            diagonals = [moves.skewed(members[:length]) for length in range(2, len(members) + 1)]
            return max([best, *diagonals], key=lambda member: self._freed(member, members, depth))
        return best

    def needs_skewing(self, members: list[Member]) -> bool:
        """Whether no one of these outermost loops leaves a parallel loop inside it."""
        return not any(self._freed(member, members, 0)[0] for member in members)

    def _freed(self, member: Member, members: list[Member], depth: int) -> tuple[int, int]:
        """The parallel loops of the worst of the deepest parts, and then of all parts."""
        inner = dict(zip(moves.band(self.graph, member, depth), member, strict=True))
        counts = {}
        for group in self.graph.components(list(inner)):
            others = ({part: other[inner[part]] for part in group} for other in members)
            free = [other for other in others if self.graph.is_parallel(other, group)]
            for part in group:
                varying = sum(self.graph.varies(part, Poly.of(other[part])) for other in free)
                counts[part] = min(varying, part.rank)
        deepest = max(part.rank for part in counts)
        return min(n for part, n in counts.items() if part.rank == deepest), sum(counts.values())
