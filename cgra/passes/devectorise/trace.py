"""Symbolic execution of straight-line statements, to show that two runs of them are equivalent.

A load gives an unknown that is named by its address and by the earlier stores that may reach it.
Two runs are equivalent if they end with the same stores, those that may overlap in the same order.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from cgra.analysis.aliasing import Aliasing, Place
from cgra.analysis.conditions import implies
from cgra.analysis.scope import ValueScope
from cgra.nest.build import cast
from cgra.nest.tree import Load, Statement, Store
from cgra.nest.value import FALSE, Type, Value, symbol, symbols_of
from cgra.passes.devectorise.canonical import Algebra, Canonical


@dataclass(frozen=True)
class _Write:
    place: Place
    value: Value
    guard: Value
    number: int  # the same for equal writes in all runs from one state
    follows: set[int]  # the earlier writes that it may overlap


@dataclass
class Memory:
    """The state from which runs start."""

    aliasing: Aliasing
    algebra: Algebra
    # Loads from before the runs, of places that nothing writes from there on.
    earlier: Sequence[Load] = ()
    unknowns: dict[object, Value] = field(default_factory=dict)
    # The number of each write, by its place, and then its value and guard.
    numbers: dict[Place, dict[tuple[Value, Value], int]] = field(default_factory=dict)
    _serials: Iterator[int] = field(default_factory=itertools.count)

    def are_equal(self, a: Value, b: Value) -> bool:
        return self.algebra.equality.holds(a, b)

    def number(self, place: Place, value: Value, guard: Value) -> int:
        write = cast("bitcast", value, Type(value.type.bits)), guard
        known = self.numbers.setdefault(place, {})
        if write not in known:
            equal = (known[x] for x in known if all(map(self.are_equal, x, write)))
            known[write] = next(itertools.chain(equal, self._serials))
        return known[write]

    def read(self, place: Place, type_: Type, after: frozenset[object] = frozenset()) -> Value:
        """Machine code may take the same bytes for a float here, and for an integer there."""
        key = (place.address, type_.bits, after)
        if key not in self.unknowns:
            self.unknowns[key] = symbol(type_, "read")
        return cast("bitcast", self.unknowns[key], type_)

    def place(self, access: Load | Store, canonical: Canonical) -> Place:
        address = self.algebra.poly(canonical(access.address))
        return Place(self.aliasing.place(access).base, address, access.value.type.bytes)

    def canonical(self, known: dict[Value, Value]) -> Canonical:
        canonical = Canonical(self.algebra, known)
        for load in self.earlier:
            if load.value not in known:
                read = self.read(self.place(load, canonical), load.value.type)
                canonical.known[load.value] = read
        return canonical

    def later(self) -> "Memory":
        """The state after some run: only what nothing writes is still known."""
        canonical = self.canonical({})
        kept = symbols_of(canonical(load.value) for load in self.earlier)
        unknowns = {key: value for key, value in self.unknowns.items() if value in kept}
        return Memory(self.aliasing, self.algebra, self.earlier, unknowns)


class Trace:
    def __init__(self, memory: Memory, scope: ValueScope) -> None:
        self.memory, self.scope = memory, scope
        self.writes: list[_Write] = []
        self.touched: dict[Place, list[Value]] = {}  # under which guards

    def run(self, body: Sequence[Statement], canonical: Canonical) -> None:
        """Adds statements to the trace. `canonical` learns the values of the loads."""
        for statement in body:
            if not isinstance(statement, Load | Store):
                continue
            when, place = canonical(statement.guard), self.memory.place(statement, canonical)
            if when is not FALSE:
                self.touched.setdefault(place, []).append(when)
            if isinstance(statement, Load):
                canonical.known[statement.value] = self._load(place, statement.value.type)
            elif when is not FALSE:
                self._store(place, canonical(statement.value), when)

    def _store(self, place: Place, value: Value, guard: Value) -> None:
        dead = {x.number for x in self.writes if x.place == place and implies(x.guard, guard)}
        if dead:
            self.writes = [write for write in self.writes if write.number not in dead]
            for write in self.writes:
                write.follows.difference_update(dead)
        number = self.memory.number(place, value, guard)
        follows = {write.number for write in self._reaching(place)}
        self.writes.append(_Write(place, value, guard, number, follows))

    def _reaching(self, place: Place) -> list[_Write]:
        may_overlap = self.memory.aliasing.may_overlap
        return [write for write in self.writes if may_overlap(write.place, place, self.scope)]

    def _load(self, place: Place, type_: Type) -> Value:
        writes, exact = self._reaching(place), []
        while writes and writes[-1].place == place and writes[-1].value.type == type_:
            exact.append(writes.pop())
        value = self.memory.read(place, type_, _effects(writes))
        for write in reversed(exact):
            value = self.memory.algebra.make("select", type_, (write.guard, write.value, value))
        return value

    def can_replace(self, original: "Trace") -> bool:
        """Whether it has the same effects, and can fault only where the original would."""
        if _effects(self.writes) != _effects(original.writes):
            return False

        def covers(theirs: Value, guard: Value) -> bool:
            return implies(guard, theirs) or self.memory.are_equal(guard, theirs)

        canonical = self.memory.canonical({})
        earlier = {self.memory.place(load, canonical) for load in self.memory.earlier}
        return all(
            place in earlier or any(covers(x, guard) for x in original.touched.get(place, ()))
            for place, guards in self.touched.items()
            for guard in guards
        )


def _effects(writes: list[_Write]) -> frozenset[object]:
    """The writes, and the order of those among them that may overlap."""
    numbers = frozenset(write.number for write in writes)
    return frozenset((write.number, numbers & write.follows) for write in writes)
