"""Stages: the part of an array that each cluster keeps in its scratchpad, and its transfers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from cgra.arch.machine import LINE_BYTES
from cgra.nest.build import op, select, word
from cgra.nest.poly import Poly
from cgra.nest.value import Value
from cgra.plan.ownership import Array
from cgra.plan.steps import Box


@dataclass(frozen=True)
class Deal:
    """How the indices from `low` on are dealt to the clusters: `each` to one, either as a block or
    in turn, which keeps the clusters level while a triangle shrinks."""

    clusters: int
    cluster: Value
    low: Poly
    each: Value
    likely: int  # of `each`
    most: int
    is_cyclic: bool

    @property
    def step(self) -> int:
        return self.clusters if self.is_cyclic else 1

    @property
    def first(self) -> Poly:
        """This cluster's first index, as one atom, so that addresses do not multiply it out."""
        ahead = self.cluster if self.is_cyclic else op("mul", self.cluster, self.each)
        return Poly.of(ahead) + self.low

    def owns(self, index: Poly) -> Value:
        beyond = (index - self.first).value()
        if self.is_cyclic:
            return op("eq", op("and", beyond, self.clusters - 1), 0)
        return op("ult", beyond, self.each)

    def own_part(self, low: Poly, high: Poly) -> tuple[Poly, Value]:
        """The first of this cluster's indices from `low` up to `high`, and how many there are."""
        if not self.is_cyclic:
            start = op("smax", low.value(), self.first.value())
            end = op("smin", high.value(), (self.first + self.each).value())
            return Poly.of(start), op("sub", end, start)
        first = low + op("and", (self.first - low).value(), self.clusters - 1)
        span = (high - first + (self.clusters - 1)).value()
        return first, op("ashr", span, self.clusters.bit_length() - 1)


@dataclass(frozen=True)
class Extent:
    """Along one axis: the first subscript, how many there are, and how many there is room for."""

    low: Poly
    length: Poly
    likely: int
    most: int


@dataclass(frozen=True, eq=False)
class Stage:
    """A box of an array in every scratchpad. On `axis`, if it has one, each cluster has its own
    part, with `halo` more on either side."""

    array: Array
    axis: int | None
    halo: int
    extents: tuple[Extent, ...]
    # Bytes for one step of each subscript. The own indices of a cyclic deal are several apart.
    pitches: tuple[int, ...]
    size: int
    homes: dict[Value, Poly]  # by member
    turn: int  # the bytes of one word in each bank

    def home(self, pointer: Value) -> Poly:
        """Members start in the same bank, and the form of the result says so."""
        if pointer in self.homes:
            return self.homes[pointer]
        *others, last = self.homes
        turns = word(self.homes[last].offset // self.turn)
        for member in others:
            own = word(self.homes[member].offset // self.turn)
            turns = select(op("eq", pointer, member), own, turns)
        return Poly.of(turns) * self.turn + self.homes[last].offset % self.turn

    def address(self, pointer: Value, subscripts: Sequence[Poly]) -> Poly:
        entries = zip(subscripts, self.extents, self.pitches, strict=True)
        return sum(((x - extent.low) * pitch for x, extent, pitch in entries), self.home(pointer))


@dataclass(frozen=True)
class Span:
    """One axis of a transfer: a count, what it is likely to be, and the pitches on both sides."""

    count: Value
    likely: int
    far: Poly
    near: int


def box_of(far: Poly, near: Poly, size: int, spans: Sequence[Span]) -> tuple[Box, float]:
    """A transfer of elements of that size, and the lines that it is likely to take."""
    row, likely_row = Poly.of(size), size
    axes: list[tuple[Value, Value, Value]] = []
    rows = 1
    for span in spans:
        if span.count is word(1):
            continue
        if not axes and span.far == row and row.constant == span.near:
            row, likely_row = row * span.count, likely_row * span.likely
        else:
            axes.append((span.count, span.far.value(), word(span.near)))
            rows *= span.likely
    straddled = (LINE_BYTES - math.gcd(likely_row, LINE_BYTES)) / LINE_BYTES
    return Box(far.value(), near.value(), row.value(), axes), rows * (
        likely_row / LINE_BYTES + straddled
    )
