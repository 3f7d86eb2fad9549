"""Loops that only repeat the same work, as a benchmark's harness does.

Such a loop must run as often as it is written, or a speedup would count work that only the baseline
did. On the array, equal copies would merge, clusters would share the repeats out, and the work
would be hoisted. So it stays on the host, which launches the loops inside it for every repeat.

A loop repeats if its iterations reach the same data and, totals aside, at least three quarters of
their work does not depend on its counter or on what earlier iterations left.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import networkx as nx

from cgra.analysis.dimensions import data, paths
from cgra.analysis.reductions import combining_ops, contribution
from cgra.analysis.subscripts import Reference, references
from cgra.nest.build import ASSOCIATIVE
from cgra.nest.poly import Poly
from cgra.nest.tree import (
    Access,
    Load,
    Loop,
    Nest,
    Unsupported,
    children,
    loops,
    operands,
    statements,
    varying,
)
from cgra.nest.value import TRUE, Value, walk

_SAME_FOR_EACH_NEW = 3
# An inner loop weighs as this many iterations, unless it is known to have fewer.
_LIKELY_TRIPS = 64
_TOTALLING = ASSOCIATIVE | {"sub", "fadd", "fsub", "fmul", "fmin", "fmax", "select"}
_FREE = frozenset({"sext", "zext", "trunc", "bitcast", "tie"})

# An array: a pointer from the host, then the offset of each pointer that is loaded on the way.
Array = tuple[Value | int | None, ...]


def refuse_repeats(nest: Nest) -> None:
    for loop in loops([nest.loop]):
        # gcc makes such a loop of a `continue` that skips a test whose outcome is known.
        may_run_once = bool(loop.exit.symbols) and varying(loop).isdisjoint(loop.exit.symbols)
        if (
            not (loop.independent or loop.runs_once or may_run_once)
            and _Iteration(loop, nest).repeats()
        ):
            subject = "it" if loop is nest.loop else f"the loop at {loop.location} inside it"
            raise Unsupported(
                f"{subject} only repeats the same work, and the host runs every repeat"
            )


def _weight(loop: Loop) -> int:
    trips = loop.count.bits if loop.count and loop.count.is_const else _LIKELY_TRIPS
    return min(trips, _LIKELY_TRIPS)


class _Iteration:
    """One iteration of a loop, to tell whether the others only repeat it."""

    def __init__(self, loop: Loop, nest: Nest) -> None:
        self.loop, self.nest = loop, nest
        self.refs = references(loop, (), nest.pointers)

    def repeats(self) -> bool:
        if self._moves({self.loop.counter}):
            return False
        if any(ref.root is None for ref in self.refs) and any(ref.writes for ref in self.refs):
            return False  # there is no telling what one iteration leaves for the next
        if self._moves(self.changing) or self._reads_neighbours():
            return False
        same = new = 0
        for path in paths(self.loop).values():
            weight = math.prod(map(_weight, path[1:]))
            for is_new in self._work(path[-1]):
                same, new = same + weight * (not is_new), new + weight * is_new
        return same > 0 and same >= _SAME_FOR_EACH_NEW * new

    def _moves(self, changing: set[Value]) -> bool:
        """Whether iterations reach different data. Between its inner loops, a harness may still
        keep each repeat's result, or sample what those loops wrote."""
        written = {ref.root for ref in self.refs if ref.writes and len(ref.path) > 1}

        def is_bookkeeping(ref: Reference) -> bool:
            if len(ref.path) > 1 or not children(self.loop):
                return False
            is_result = self.loop.counter not in ref.access.value.symbols
            return is_result if ref.writes else ref.root in written

        moving = (ref for ref in self.refs if not changing.isdisjoint(ref.address.symbols))
        return not all(map(is_bookkeeping, moving))

    def _reads_neighbours(self) -> bool:
        """Whether it loads an evolving array at an address where it does not store.

        The steps of a simulation do, however much of their work is the same.
        """
        stored = {ref.address for ref in self.refs if ref.writes}
        return any(
            self.arrays[ref] in self.evolving and ref.address not in stored
            for ref in self.refs
            if not ref.writes
        )

    def _work(self, loop: Loop) -> Iterator[bool]:
        """For each access and operation of one body, whether it differs between repeats."""
        accesses = [statement for statement in loop.body if isinstance(statement, Access)]
        totals = {carried.value for carried in loop.carried} | self.updates
        totals |= {carried.result for inner in children(loop) for carried in inner.carried}
        inside = varying(loop)
        roots = [*data(loop), *(access.guard for access in accesses)]
        computed = walk(roots, lambda value: inside.isdisjoint(value.symbols))
        values = [value for value in computed if value.args and value.op not in _FREE]
        values += [access.value for access in accesses]
        for value in values:
            sources = value.symbols & self.changing
            is_totalling = not value.args or value.op in _TOTALLING | _FREE
            if not (sources and is_totalling and sources <= totals and children(self.loop)):
                yield bool(sources)

    @cached_property
    def arrays(self) -> dict[Reference, Array]:
        """A row pointer is loaded anew for each use, so arrays are told apart by their origin."""
        everywhere = references(self.nest.loop, (), self.nest.pointers)
        loads = {ref.access.value: ref for ref in everywhere if not ref.writes}
        starts = {
            pointer: carried.init
            for loop in loops([self.nest.loop])
            for carried in loop.carried
            for pointer in (carried.value, carried.result)
        }

        def origin(pointer: Value | None) -> Array:
            if pointer in loads:
                address = loads[pointer].address
                is_field = len(address.atoms) == 1
                return *origin(loads[pointer].root), address.offset if is_field else None
            if pointer in starts:
                bases = (x for x in Poly.of(starts[pointer]).atoms if x in self.nest.pointers)
                return origin(next(bases, None))
            return (pointer,)

        return {ref: origin(ref.root) for ref in self.refs}

    @cached_property
    def updates(self) -> set[Value]:
        """The loads that serve only `total[i] = op(total[i], x)`."""
        found = set()
        stores = {(ref.path, ref.address): ref.access for ref in self.refs if ref.writes}
        for ref in self.refs:
            store, loaded = stores.get((ref.path, ref.address)), ref.access.value
            if ref.writes or store is None or store.value.type != loaded.type:
                continue
            names = set(combining_ops(store.value, loaded))
            others = (x for x in statements([self.loop]) if x is not store)
            is_private = all(loaded not in v.symbols for x in others for v in operands(x))
            if is_private and len(names) == 1 and contribution(names.pop(), store.value, loaded):
                found.add(loaded)
        return found

    @cached_property
    def flow(self) -> "nx.DiGraph[Value | Array]":
        """The graph from each symbol and array to those that are computed from it."""
        graph: nx.DiGraph[Value | Array] = nx.DiGraph()
        graph.add_node(self.loop.counter)

        def feed(target: Value | Array, *values: Value) -> None:
            graph.add_node(target)
            graph.add_edges_from((source, target) for value in values for source in value.symbols)

        for loop in loops([self.loop]):
            own = () if loop is self.loop else (loop.counter,)
            if own:
                feed(loop.counter, loop.count or TRUE, loop.exit)
            for carried in loop.carried:
                feed(carried.value, carried.init, carried.next, *own)
                feed(carried.result, carried.value)
        for ref, array in self.arrays.items():
            access = ref.access
            if isinstance(access, Load):
                feed(access.value, access.address, access.guard)
                graph.add_edges_from([(array, access.value)] * (access.value not in self.updates))
            else:
                feed(array, access.value, access.address, access.guard)
        return graph

    @cached_property
    def evolving(self) -> set[Value | Array]:
        """What is computed from itself."""
        cycles = (x for x in nx.strongly_connected_components(self.flow) if len(x) > 1)
        return set().union(*cycles)

    @cached_property
    def changing(self) -> set[Value]:
        """The symbols that may differ from one iteration to the next."""
        sources: list[Value | Array] = [self.loop.counter, *self.updates]
        sources += [carried.value for carried in self.loop.carried]
        sources += [array for array in self.arrays.values() if array in self.evolving]
        reached = (node for layer in nx.bfs_layers(self.flow, sources) for node in layer)
        return {node for node in reached if isinstance(node, Value)}
