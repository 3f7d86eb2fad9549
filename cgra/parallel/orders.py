"""The orders in which a nest may run, with the parallel loops of each and what they rest on."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from cgra.analysis.band import Band, make_band
from cgra.analysis.dependence import AliasAssumption, Dependences, find_dependences
from cgra.analysis.estimates import LoopStack
from cgra.analysis.overlap import overlap_checks, source_checks
from cgra.analysis.ranges import Check, NestAnalyses
from cgra.analysis.scratch import scratch_arrays
from cgra.model.swaps import unswapped
from cgra.nest.tree import Loop, Nest, Unsupported, children, varying
from cgra.nest.value import FALSE, Value
from cgra.passes.pipeline import normalize
from cgra.schedule.search import reorderings

# Wavefronts are cut for so many threads. No stencil outgrows the room, so none is cut into slabs.
_SHARERS, _ROOM = 16, 1 << 60
_LARGEST_PRIVATE = 1 << 14  # bytes on the stack of each thread


@dataclass(frozen=True, eq=False)
class Phase:
    """Loops, one inside the other, whose iterations can all run at once."""

    band: Band
    checks: tuple[Check, ...]
    private: dict[Value, int]  # arrays that each iteration has for itself, with their bytes

    @property
    def path(self) -> LoopStack:
        return *self.band.outer, self.band.root

    @property
    def totals(self) -> dict[Value, str]:
        """For each value that its outermost loop carries, the operation that adds to it."""
        root = self.band.root
        return {x.top.value: x.op for x in self.band.reductions if x.top in root.carried}


@dataclass(frozen=True, eq=False)
class Order:
    facts: NestAnalyses
    checks: tuple[Check, ...]
    reassociate: bool = False
    style: str | None = None  # how it differs from the source's
    temporaries: dict[Value, Value] = field(default_factory=dict)  # with their bytes
    _found: dict[Loop, Dependences] = field(default_factory=dict)

    def dependences(self, path: LoopStack) -> Dependences:
        if path[-1] not in self._found:
            trust = AliasAssumption.POINTERS if self.style else AliasAssumption.PARTS
            self._found[path[-1]] = find_dependences(path[-1], path[:-1], self.facts, trust)
        return self._found[path[-1]]

    def phase(self, path: LoopStack, most_levels: int) -> Phase | None:
        """The deepest that starts with the last loop of a path."""
        found, levels = None, [path[-1]]
        while not levels[0].runs_once and (deeper := self._phase(path, levels)):
            found, inner = deeper, children(levels[-1])
            if len(levels) == most_levels or len(inner) != 1 or not inner[0].count:
                break
            if not inner[0].count.symbols & varying(path[-1]) <= {x.counter for x in levels}:
                break  # the data decides it
            levels = [*levels, inner[0]]
        return found

    def _phase(self, path: LoopStack, levels: list[Loop]) -> Phase | None:
        if levels[-1].exit is not FALSE:
            return None
        dependences, private = self.dependences(path), self._private(path, levels)
        pairs = [pair for pair in dependences.pairs if pair.first.root not in private]
        band = make_band(levels, path[:-1], pairs, self.facts, self.reassociate)
        if band is None or not all(level.parallel for level in band.levels):
            return None
        checks = *dependences.checks, *band.checks
        return None if self.facts.refuted(checks) else Phase(band, checks, private)

    def _private(self, path: LoopStack, levels: list[Loop]) -> dict[Value, int]:
        if not levels[-1].fresh:
            return {}
        arrays = scratch_arrays(path, self.dependences(path).references, self.facts)
        return {
            array.root: size
            for array in arrays
            if all(array.root in loop.fresh for loop in levels)
            and array.low.value() is array.root
            and 0 < (size := array.size.constant or 0) <= _LARGEST_PRIVATE
        }

    def obstacle(self) -> str:
        """Why its outermost loop is not parallel."""
        path: LoopStack = (self.facts.nest.loop,)
        while path[-1].runs_once and children(path[-1]):
            path = (*path, children(path[-1])[0])
        loop = path[-1]
        if loop.exit is not FALSE:
            return "its data decides when it ends"
        for pair in self.dependences(path).pairs:
            if pair.distance(0) != 0:
                return "two iterations may reach the same element, and one writes it"
        band = make_band([loop], path[:-1], [], self.facts, reassociate=True)
        if band and band.levels[0].parallel and any(x.rounds_differently for x in band.reductions):
            return "a floating-point sum keeps its order; --reassociate would change that"
        return "each iteration needs a value from the one before"


class Orders:
    """Raises `Unsupported` if the program could not check that the nest's pointers are apart."""

    def __init__(self, raw: Nest, reassociate: bool = False, unrolls: bool = False) -> None:
        self.raw = raw
        disabled = frozenset(["factor", *["unroll"] * (not unrolls)])  # a CPU has branches
        facts = NestAnalyses(unswapped(normalize(raw, True, disabled)))
        self.own_checks = source_checks(facts)
        unchecked = Order(facts, (), reassociate)
        self.whole = unchecked.dependences((facts.nest.loop,))
        checks = *self.own_checks, *overlap_checks(facts, self.whole, raw)
        if refuted := facts.refuted(checks):
            raise Unsupported(f"it needs that {refuted.reason}, which is never so")
        self.as_written = Order(facts, checks, reassociate, _found=unchecked._found)

    @cached_property
    def others(self) -> list[Order]:
        try:
            return list(self._reordered())
        except Unsupported:
            return []

    def _reordered(self) -> Iterator[Order]:
        facts = self.as_written.facts
        # The model takes different pointers for different arrays, even in a call in place.
        apart = overlap_checks(facts, self.whole, self.raw, facts.nest.pointers)
        for found in reorderings(facts, _SHARERS, _ROOM):
            checks = *self.own_checks, *apart, *found.checks
            if not facts.refuted(checks):
                generated = facts.reordered(found.nest)
                yield Order(generated, checks, False, str(found.style), found.temporaries)
