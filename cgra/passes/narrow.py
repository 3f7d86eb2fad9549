"""Hoists guards into loop bounds: a loop skips the first and last iterations that store nothing.

Kernels start with tests such as `if (x > 0 && x < width - 1)` and `if (id < stride)`, and C that
was written like them does too. The guards stay, for scalar evolution to remove where it now can.
"""

from bisect import bisect_left
from dataclasses import replace

from cgra.analysis.aliasing import enter
from cgra.analysis.conditions import facts
from cgra.analysis.scope import ValueScope
from cgra.nest.build import Substitution, all_of, op, word
from cgra.nest.edit import invariants
from cgra.nest.poly import Poly
from cgra.nest.tree import Loop, Nest, Store, rewrite, varying
from cgra.nest.value import FALSE, I64, Value, walk
from cgra.passes.simplify.scalar_evolution import outermost_scope


def narrow(nest: Nest) -> Nest:
    def visit(loop: Loop, outer: ValueScope, steady: frozenset[Value]) -> Loop:
        """A count made of `steady` symbols keeps the loops around it rectangular."""
        loop = _narrowed(loop, outer, steady)
        scope, steady = enter(outer, loop), steady | {carried.value for carried in loop.carried}
        body = tuple(visit(x, scope, steady) if isinstance(x, Loop) else x for x in loop.body)
        return replace(loop, body=body)

    return replace(nest, loop=visit(nest.loop, outermost_scope(nest), invariants(nest)))


def _store_conditions(loop: Loop) -> list[list[Value]]:
    """For each store, what holds when it acts."""
    found = [facts(store.guard) for store in loop.body if isinstance(store, Store)]
    for inner in loop.body:
        if isinstance(inner, Loop):
            found += [facts(inner.guard) + inner_facts for inner_facts in _store_conditions(inner)]
    return found


def _narrowed(loop: Loop, outer: ValueScope, steady: frozenset[Value]) -> Loop:
    conditions, counter = _store_conditions(loop), loop.counter
    if loop.count is None or loop.carried or loop.exit is not FALSE or not conditions:
        return loop
    if loop.group is not None:  # every region must keep the same groups
        return loop
    others = varying(loop) - {counter}
    tests = [
        test
        for test in conditions[0]
        if counter in test.symbols and others.isdisjoint(test.symbols)
        if all(test in condition for condition in conditions)
    ]
    if not tests:
        return loop
    scope = enter(outer, loop)
    if loop.count.is_const:
        first, end = _constant_bounds(all_of(*tests), counter, loop.count.bits, scope)
        if 0 < end - first < loop.count.bits:
            shift = Substitution({counter: op("add", counter, first)})
            body = tuple(rewrite(statement, shift) for statement in loop.body)
            return replace(loop, count=word(end - first), body=body)
    elif not loop.independent:
        return loop
    # Launches are rounded up to whole groups. In C, a limit among the inputs is seldom reached.
    allowed = steady if loop.independent else steady - outer.checkable
    applied = [Poly.of(part) for part in walk([loop.count]) if part.type == I64]
    for margin in (bound for test in tests for bound in scope.margins(test)):
        limit = margin + counter + 1
        if limit.degree and limit.symbols <= allowed and limit not in applied:
            return replace(loop, count=op("smax", op("smin", limit.value(), loop.count), 1))
    return loop


def _constant_bounds(test: Value, counter: Value, count: int, scope: ValueScope) -> tuple[int, int]:
    """The test provably fails before the first and from the second on."""

    def may_hold(margin: Poly) -> bool:
        return scope.assuming(op("sle", word(0), margin.value())).value(test) is not FALSE

    position = Poly.of(counter)
    first = bisect_left(range(count), True, key=lambda last: may_hold(-position + last))
    return first, bisect_left(range(count), True, key=lambda start: not may_hold(position - start))
