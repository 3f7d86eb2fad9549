"""Finds room in the scratchpads for the stages of a serial loop."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from cgra.analysis.affine import TooHard
from cgra.analysis.estimates import LoopStack
from cgra.analysis.exact import common_limits
from cgra.analysis.ranges import Ranges, extreme_of
from cgra.analysis.subscripts import Reference, extent
from cgra.arch.machine import BANK_WORD_BYTES
from cgra.nest.build import op
from cgra.nest.poly import Poly
from cgra.nest.rounding import round_up
from cgra.nest.tree import Unsupported
from cgra.nest.value import Value
from cgra.plan.ownership import Array
from cgra.plan.stages import Deal, Extent, Stage
from cgra.plan.steps import Context, Scope

# Rows up to this long stay packed as they are in main memory.
_SHORTEST_PADDED_ROW = 192
# Rows this many banks apart stay clear of each other for several rows and words.
_BANKS_A_ROW = 5
_TOO_LARGE = "its arrays do not fit the scratchpads"


class Staging:
    """Sizes that are not known get `growth` times the room that they are likely to need."""

    def __init__(self, scope: Scope, context: Context, ranges: Ranges, growth: float) -> None:
        self.scope, self.ranges, self.growth = scope, ranges, growth
        self.estimates, self.free = context.facts.estimates, scope.start
        self.turn = context.machine.scratchpad.banks * BANK_WORD_BYTES
        self.pads = "banking" not in context.disabled

    def require(self, margin: Poly, path: LoopStack) -> None:
        if not self.ranges.require(margin, path, "resident", "its arrays fit the scratchpads"):
            raise Unsupported(_TOO_LARGE)

    def sized(self, low: Poly, length: Poly) -> Extent:
        outer = self.scope.path
        longest = self.ranges.extreme(length, outer, 0, upper=True)
        likely = None if longest is None else self.estimates.number(longest.value())
        if longest is None or likely is None:
            raise Unsupported(_TOO_LARGE)
        likely = max(likely, 1)
        most = likely if self.estimates.is_exact(longest.value()) else int(likely * self.growth)
        self.require(-longest + most, ())
        return Extent(low, length, likely, most)

    def span(
        self, subscripts: Mapping[Reference, Poly], depth: int, size: int = 0
    ) -> tuple[Poly, Poly]:
        """The least subscript and one past the greatest. `size` is an element's, on axis 0."""
        ends = self._hull(subscripts, depth) or extent(self.ranges, dict(subscripts), depth, False)
        if ends is None:
            raise Unsupported("one of its subscripts has no bound")
        return ends[0], ends[1] + (max(ref.size for ref in subscripts) // size - 1 if size else 0)

    def _hull(self, subscripts: Mapping[Reference, Poly], depth: int) -> tuple[Poly, Poly] | None:
        """Inside a generated tile, a border's subscript counts only if the tile has that border."""
        if not self.ranges.facts.nest.is_generated or not 0 < depth == len(self.scope.path):
            return None
        entries = dict.fromkeys((x, ref.path, ref.access.guard) for ref, x in subscripts.items())
        try:
            lows, highs = common_limits(list(entries), depth) or ([], [])
        except TooHard:
            return None
        if not lows or not highs:
            return None
        return extreme_of(lows, upper=True), extreme_of(highs, upper=False) + 1

    def extents(
        self, array: Array, refs: Sequence[Reference], but: int | None
    ) -> dict[int, Extent]:
        found = {}
        for axis in (n for n in range(len(array.pitches)) if n != but):
            column = {ref: array.subscripts[ref][axis] for ref in refs}
            low, high = self.span(column, len(self.scope.path), 0 if axis else array.element_bytes)
            found[axis] = self.sized(low, high - low)
        return found

    def deal(
        self,
        indices: Mapping[Reference, Poly],
        clusters: int,
        cluster: Value,
        halo: int,
        is_cyclic: bool,
    ) -> Deal:
        low, high = self.span(indices, len(self.scope.path))
        whole = self.sized(low, high - low)
        likely, most = (max(-(-count // clusters), halo, 1) for count in (whole.likely, whole.most))
        each = op("smax", op("sdiv", (high - low + (clusters - 1)).value(), clusters), max(halo, 1))
        return Deal(clusters, cluster, low, each, likely, most, is_cyclic)

    def stage(
        self, array: Array, refs: Sequence[Reference], axis: int | None, halo: int, deal: Deal
    ) -> Stage:
        extents = self.extents(array, refs, axis)
        if axis is not None:
            length = Poly.of(deal.each) + 2 * halo
            extents[axis] = Extent(
                deal.first - halo, length, deal.likely + 2 * halo, deal.most + 2 * halo
            )
        ordered = tuple(extents[n] for n in sorted(extents))
        return self.placed(array, axis, halo, ordered, deal.step, array.members)

    def placed(
        self,
        array: Array,
        axis: int | None,
        halo: int,
        extents: tuple[Extent, ...],
        step: int,
        members: Sequence[Value],
    ) -> Stage:
        size, pitches = array.element_bytes, []
        for number, along in enumerate(extents):
            grain = step if number == axis else 1
            if number and along.most > 1 and size > _SHORTEST_PADDED_ROW:
                size = round_up(size, BANK_WORD_BYTES)
                size += (_BANKS_A_ROW * BANK_WORD_BYTES - size) % self.turn * self.pads
            size = round_up(size, math.lcm(grain, array.element_bytes))
            pitches.append(size // grain)
            size *= along.most
        size = round_up(size, self.turn)
        homes = {member: Poly.of(self.allocate(size)) for member in members}
        return Stage(array, axis, halo, extents, tuple(pitches), size, homes, self.turn)

    def alternating(self, stage: Stage, counter: Value) -> Stage:
        """With a second home, for the odd iterations of a loop."""
        ((member, home),) = stage.homes.items()
        other = self.allocate(stage.size) - home.offset
        return replace(stage, homes={member: home + Poly.of(op("and", counter, 1)) * other})

    def allocate(self, size: int) -> int:
        home = round_up(self.free, BANK_WORD_BYTES)
        self.free = home + size
        return home
