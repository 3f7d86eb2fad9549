"""Hoisting: what varies with fewer loops than surround it is computed first, into tables.

A PE has no cheaper place for an outer loop's arithmetic than a slot of every iteration, and only
jammed copies share it. So it leaves the kernel altogether: a small kernel runs over just the loops
that it varies with, and the main one loads the results. What varies with none and needs no loop is
the host's or the controller's already.
"""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from cgra.analysis.dimensions import Dimensions, data, operations, runs
from cgra.analysis.estimates import LoopStack
from cgra.analysis.ranges import NestAnalyses, Ranges
from cgra.nest.build import Substitution, word
from cgra.nest.edit import Copier, once
from cgra.nest.poly import Poly
from cgra.nest.tree import Load, Loop, Statement, Store, varying
from cgra.nest.value import FALSE, I1, I64, TRUE, Value, symbol
from cgra.passes.simplify.prune import prune
from cgra.plan.steps import DOUBT, Scope, Step, StepSequence
from cgra.schedule.workspace import PARTIALS_END

if TYPE_CHECKING:
    from cgra.plan.planner import Planner

# A table costs a load, and must save more operations than this.
_LEAST_OPERATIONS = 3
_LEAST_REUSE = 4
# Planning takes time, so it is not tried for less than this share of a nest's operations.
_LEAST_SHARE = 0.1


@dataclass(frozen=True)
class _HoistedTable:
    value: Value
    path: LoopStack  # the loops that it varies with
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


def plan_hoisted(loop: Loop, scope: Scope, planner: "Planner") -> Step | None:
    """None if there is nothing to hoist."""
    if "hoist" in planner.context.disabled or not planner.context.policy.trust:
        return None
    dependences = planner.dependences(loop, scope.path)
    dimensions = Dimensions(loop, dependences.references)
    tables = _TableFinder(dimensions, planner.facts).tables()
    if not tables:
        return None

    room = (PARTIALS_END - scope.workspace) // len(tables) // 64 * 64
    ranges = Ranges(planner.facts)
    reason = "the workspace holds the hoisted values"
    may_fit = all(ranges.require(-table.bytes + room, (), "fit", reason) for table in tables)
    if not may_fit or (ranges.checks and not planner.context.policy.limits):
        return None
    bindings = {table.start: word(scope.workspace + n * room) for n, table in enumerate(tables)}
    pointers = {*planner.facts.nest.pointers, *bindings}
    nests = [
        Copier(pointers).loop(_filling([x for x in tables if x.path == path], dimensions))
        for path in dict.fromkeys(table.path for table in tables)
    ]
    # Its results may be for the statements after it, which are not part of this plan.
    results = tuple(carried.result for carried in loop.carried)
    main = replace(planner.facts.nest, loop=_reading(loop, tables), outputs=results)
    nests.append(prune(main).loop)

    inner = planner.for_nests(nests, frozenset(pointers))
    steps = tuple(inner.plan(nest, scope) for nest in nests)
    meetings = 2 * planner.machine.host.barrier_cycles * (len(steps) - 1)
    cycles = DOUBT * (meetings + sum(step.cycles for step in steps))
    return StepSequence(steps, None, bindings, (*dependences.checks, *ranges.checks), cycles)


class _TableFinder:
    """Finds the largest expressions that are worth a table. Addresses and guards are left whole,
    for the analyses to read."""

    def __init__(self, dimensions: Dimensions, facts: NestAnalyses) -> None:
        self.dimensions, self.facts = dimensions, facts
        self.varying = varying(dimensions.root)

    def tables(self) -> list[_HoistedTable]:
        found: dict[Value, _HoistedTable] = {}
        saved = total = 0.0
        for path in self.dimensions.paths.values():
            roots, before = data(path[-1]), len(found)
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
                    found[value] = _HoistedTable(value, varies, symbol(I64, "table"))
            total += runs(path, self.facts.estimates) * operations(roots, self.varying)
            saved += runs(path, self.facts.estimates) * self._work(list(found)[before:])
        return list(found.values()) if saved >= _LEAST_SHARE * total else []

    def _work(self, values: list[Value]) -> float:
        found, work = self.dimensions.slice(values), float(operations(values, self.varying))
        for loop in found.loops:
            updates = [carried.next for carried in loop.carried if carried in found.carried]
            around = self.dimensions.paths[loop.counter][:-1]
            trips = self.facts.estimates.mean_trips(loop, around)
            work += round(trips) * operations(updates, self.varying)
        return work

    def _worth_a_table(self, value: Value, path: LoopStack) -> LoopStack | None:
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
        runs = loop.count.is_const or all(outer.guard is TRUE for outer in around)
        return runs and loop.count.symbols.isdisjoint(self.varying)


def _filling(tables: list[_HoistedTable], dimensions: Dimensions) -> Loop:
    """The nest that fills tables of one shape."""
    location = dimensions.root.location
    body = dimensions.statements(dimensions.slice(table.value for table in tables))
    body += [Store(table.value, table.address, location=location) for table in tables]
    for loop in reversed(tables[0].path):
        body = [Loop(loop.counter, loop.count, tuple(body), location=location)]
    return body[0] if tables[0].path and isinstance(body[0], Loop) else once(body, location)


def _reading(loop: Loop, tables: list[_HoistedTable]) -> Loop:
    """A table is read just before its first use in each loop. Before an inner loop that does not
    use it, a kernel would read it in every iteration, and contend for the banks."""
    loaded = {table.value: symbol(table.value.type, "hoisted") for table in tables}
    change, unread = Substitution(loaded), list(tables)
    body: list[Statement] = []

    def read(value: Value) -> Value:
        value = change(value)
        for table in [entry for entry in unread if loaded[entry.value] in value.symbols]:
            unread.remove(table)
            body.append(Load(loaded[table.value], table.address, location=loop.location))
        return value

    for statement in loop.body:
        if isinstance(statement, Loop):
            starts = tuple(replace(c, init=read(c.init)) for c in statement.carried)
            statement = _reading(replace(statement, carried=starts), tables)
        elif isinstance(statement, Store):
            statement = replace(statement, value=read(statement.value))
        body.append(statement)
    carried = tuple(replace(variable, next=read(variable.next)) for variable in loop.carried)
    return replace(loop, body=tuple(body), carried=carried)
