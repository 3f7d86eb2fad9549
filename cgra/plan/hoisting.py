"""Hoisting: what varies with fewer loops than surround it is computed first, into tables.

A PE has no cheaper place for an outer loop's arithmetic than a slot of every iteration, and only
jammed copies share it. So it leaves the kernel altogether: a small kernel runs over just the loops
that it varies with, and the main one loads the results. What varies with none and needs no loop is
the host's or the controller's already. The parallel loops may change places too.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile

from cgra.analysis.band import chain
from cgra.analysis.dependence import Dependences
from cgra.analysis.dimensions import Dimensions, operations
from cgra.analysis.estimates import Path
from cgra.analysis.ranges import Facts, Ranges
from cgra.nest.build import Substitution, word
from cgra.nest.poly import Poly
from cgra.nest.tree import Load, Loop, Require, Statement, Store, accesses, loops, varying
from cgra.nest.value import FALSE, I1, I64, TRUE, Value, symbol
from cgra.plan.planner import Planner
from cgra.plan.steps import Scope, Series, Step
from cgra.plan.workspace import PARTIALS_BYTES, PARTIALS_START
from cgra.transform.edit import Copier, once
from cgra.transform.prune import prune

# A table costs a load, and must save more operations than this.
_LEAST_OPERATIONS = 3
_LEAST_REUSE = 4
# Planning takes time, so it is not tried for less than this share of a nest's operations.
_LEAST_SHARE = 0.1
# Estimates are rough, so a changed nest must promise to be this much faster.
_DOUBT = 1.06
# In bytes. A loop with longer steps uses little of each line of memory.
_LARGEST_STEP = 32


@dataclass(frozen=True)
class _Table:
    value: Value
    path: Path  # the loops that it varies with
    start: Value  # the symbol for its address

    @property
    def address(self) -> Value:
        index = Poly()
        for loop in self.path:
            index = index * (loop.count or 1) + loop.counter
        return (index * self.value.type.bytes + self.start).value()

    @property
    def bytes(self) -> Poly:
        counts = (Poly.of(loop.count or 1) for loop in self.path)
        return math.prod(counts, start=Poly.of(self.value.type.bytes))


def plan_hoisted(loop: Loop, scope: Scope, planner: Planner) -> Step | None:
    """None if there is nothing to hoist and the loops are in their best order."""
    if "hoist" in planner.context.disabled or not planner.context.policy.trust:
        return None
    dependences = planner.dependences(loop, scope)
    dimensions = Dimensions(loop, dependences.references)
    tables = _Search(dimensions, planner.facts).tables()
    ordered = reordered(loop, dependences, planner.facts)
    if not tables and ordered is loop:
        return None

    room = PARTIALS_BYTES // max(len(tables), 1) // 64 * 64
    ranges = Ranges(planner.facts)
    for each in tables:
        ranges.require(-each.bytes + room, (), "fit", "the workspace holds the hoisted values")
    if not planner.context.policy.limits and ranges.checks:
        return None
    bindings = {each.start: word(PARTIALS_START + n * room) for n, each in enumerate(tables)}
    pointers = {*planner.facts.nest.pointers, *bindings}
    nests = [
        Copier(pointers).loop(_filling([x for x in tables if x.path == path], dimensions))
        for path in dict.fromkeys(each.path for each in tables)
    ]
    nests.append(prune(replace(planner.facts.nest, loop=_reading(ordered, tables))).loop)

    inner = planner.for_nests(nests, frozenset(pointers))
    steps = tuple(inner.plan(each, scope) for each in nests)
    meetings = 2 * planner.machine.host.barrier_cycles * (len(steps) - 1)
    cycles = _DOUBT * (meetings + sum(step.cycles for step in steps))
    return Series(steps, None, bindings, (*dependences.checks, *ranges.checks), cycles)


class _Search:
    """Finds the largest expressions that are worth a table. Addresses and guards are left whole,
    for the analyses to read."""

    def __init__(self, dimensions: Dimensions, facts: Facts) -> None:
        self.dimensions, self.facts = dimensions, facts
        self.varying = varying(dimensions.root)

    def tables(self) -> list[_Table]:
        found: dict[Value, _Table] = {}
        saved = total = 0.0
        for path in self.dimensions.paths.values():
            roots, before = _data(path[-1]), len(found)
            seen: set[Value] = set()
            pending = list(roots)
            while pending:
                value = pending.pop()
                if value in seen or value in found or value.symbols.isdisjoint(self.varying):
                    continue
                seen.add(value)
                if (varies := self._worth_a_table(value, path)) is None:
                    pending += value.args
                else:
                    found[value] = _Table(value, varies, symbol(I64, "table"))
            total += self._runs(path) * operations(roots, self.varying)
            saved += self._runs(path) * self._work(list(found)[before:])
        return list(found.values()) if saved >= _LEAST_SHARE * total else []

    def _runs(self, path: Path) -> float:
        trips = self.facts.estimates.mean_trips
        return math.prod(trips(loop, path[:depth]) for depth, loop in enumerate(path))

    def _work(self, values: list[Value]) -> float:
        found, work = self.dimensions.slice(values), float(operations(values, self.varying))
        for loop in found.loops:
            updates = [each.next for each in loop.carried if each in found.carried]
            around = self.dimensions.paths[loop.counter][:-1]
            trips = self.facts.estimates.mean_trips(loop, around)
            work += round(trips) * operations(updates, self.varying)
        return work

    def _worth_a_table(self, value: Value, path: Path) -> Path | None:
        """The loops of `path` that it varies with."""
        found = self.dimensions.slice([value])
        varies = tuple(loop for loop in path if loop.counter in found.counters)
        if not found.is_movable or len(varies) < len(found.counters) or value.type == I1:
            return None
        if not (varies or found.loops) or not all(map(self._is_rectangular, varies)):
            return None
        if not self.facts.nest.pointers.isdisjoint(value.symbols):
            return None
        trips = self.facts.estimates.mean_trips
        reuse = math.prod(trips(x, path[:n]) for n, x in enumerate(path) if x not in varies)
        is_worth = reuse >= _LEAST_REUSE and self._work([value]) > _LEAST_OPERATIONS
        return varies if is_worth else None

    def _is_rectangular(self, loop: Loop) -> bool:
        if loop.count is None or loop.exit is not FALSE:
            return False
        # Its count is at least 1 only where it and the loops around it run.
        around = self.dimensions.paths[loop.counter]
        runs = loop.count.is_const or all(each.guard is TRUE for each in around)
        return runs and loop.count.symbols.isdisjoint(self.varying)


def _data(loop: Loop) -> list[Value]:
    """What an iteration computes for its stores and for the values that it and its loops carry."""
    values = [each.value for each in loop.body if isinstance(each, Store)]
    values += [c.init for each in loop.body if isinstance(each, Loop) for c in each.carried]
    return values + [each.next for each in loop.carried]


def _filling(tables: list[_Table], dimensions: Dimensions) -> Loop:
    """The nest that fills tables of one shape."""
    location = dimensions.root.location
    body = dimensions.statements(dimensions.slice(each.value for each in tables))
    body += [Store(each.value, each.address, location=location) for each in tables]
    for loop in reversed(tables[0].path):
        body = [Loop(loop.counter, loop.count, tuple(body), location=location)]
    return body[0] if tables[0].path and isinstance(body[0], Loop) else once(body, location)


def _reading(root: Loop, tables: list[_Table]) -> Loop:
    """Each table is read as soon as the counters of its loops are known."""
    loaded = {each.value: symbol(each.value.type, "hoisted") for each in tables}

    def visit(loop: Loop, known: frozenset[Value], waiting: list[_Table]) -> Loop:
        known |= {loop.counter}
        ready = [each for each in waiting if all(x.counter in known for x in each.path)]
        later = [each for each in waiting if each not in ready]
        change = Substitution({x.value: loaded[x.value] for x in tables if x not in later})
        body: list[Statement] = [
            Load(loaded[each.value], each.address, location=loop.location) for each in ready
        ]
        for each in loop.body:
            if isinstance(each, Loop):
                starts = tuple(replace(c, init=change(c.init)) for c in each.carried)
                each = visit(replace(each, carried=starts), known, later)
            body.append(
                replace(each, value=change(each.value)) if isinstance(each, Store) else each
            )
        carried = tuple(replace(each, next=change(each.next)) for each in loop.carried)
        return replace(loop, body=tuple(body), carried=carried)

    return visit(root, frozenset(), tables)


def reordered(root: Loop, dependences: Dependences, facts: Facts) -> Loop:
    """The outer parallel loops, with the one that walks memory in the smallest steps innermost.

    Among equals, the one that the least work varies with goes there.
    """
    free = list(_free_loops(root, dependences, facts))
    if len(free) < 2:
        return root
    addresses = [Poly.of(each.address) for each in accesses([root])]
    data = [value for loop in loops([root]) for value in _data(loop)]

    def merit(loop: Loop) -> tuple[int, bool]:
        steps = [each.coefficient(loop.counter).constant for each in addresses]
        jumps = sum(step is None or abs(step) > _LARGEST_STEP for step in steps)
        return -jumps, operations(data, frozenset([loop.counter])) == 0

    order = sorted(free, key=merit)
    if order[-1] is free[-1]:
        return root
    # Loads between the loops sink into the innermost.
    between = [each for loop in free[:-1] for each in loop.body if isinstance(each, Load)]
    body: tuple[Statement, ...] = (*between, *free[-1].body)
    for loop in reversed(order):
        body = (replace(loop, body=body, location=root.location),)
    assert isinstance(body[0], Loop)
    return body[0]


def _free_loops(root: Loop, dependences: Dependences, facts: Facts) -> Iterator[Loop]:
    """From the root inwards, as long as they may be put in any order."""
    ordered = {ref.access for pair in dependences.pairs for ref in (pair.first, pair.second)}
    for level, loop in enumerate(chain(root) or [root]):
        is_plain = not loop.carried and loop.exit is FALSE and loop.guard is TRUE
        if not is_plain or loop.count is None or loop.count.symbols & varying(root):
            return
        if any(pair.distance(level) != 0 for pair in dependences.pairs):
            return
        yield loop
        before = list(takewhile(lambda each: isinstance(each, Load | Require), loop.body))
        if len(before) + 1 != len(loop.body) or not ordered.isdisjoint(before):
            return
