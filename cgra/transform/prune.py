"""Removes what has no effect: dead loads, dead carried values, empty loops, repeated checks."""

from collections.abc import Sequence
from dataclasses import replace

from cgra.nest.build import any_of, conjuncts, negate, op, word
from cgra.nest.poly import Poly
from cgra.nest.tree import (
    Load,
    Loop,
    Nest,
    Require,
    Statement,
    Store,
    defined,
    operands,
    statements,
)
from cgra.nest.value import TRUE, Value
from cgra.transform.edit import invariants


def fingerprint(nest: Nest) -> list[object]:
    """Equal for two versions of a nest when a pass has changed nothing."""
    parts = [(*defined(each), *operands(each)) for each in statements([*nest.setup, nest.loop])]
    return [*parts, nest.checks, nest.outputs]


def prune(nest: Nest) -> Nest:
    nest = _lift_requirements(nest)
    live = _live_symbols(nest)
    loop = _sweep_loop(nest.loop, live)
    return replace(nest, loop=loop, setup=tuple(each for each in nest.setup if each.value in live))


def _live_symbols(nest: Nest) -> set[Value]:
    needs: dict[Value, list[Value]] = {}  # what a live symbol makes live; a counter is its loop
    pending = [*nest.outputs, *nest.checks, nest.loop.counter]

    def visit(body: Sequence[Statement], around: list[Value]) -> None:
        for statement in body:
            if isinstance(statement, Loop):
                counter, count = statement.counter, statement.count or TRUE
                needs[counter] = [statement.guard, count, statement.exit, *around]
                for each in statement.carried:
                    needs[each.value] = [each.init, each.next, counter]
                    needs[each.result] = [each.value]
                visit(statement.body, [counter])
            elif isinstance(statement, Load):
                needs[statement.value] = [*operands(statement), *around]
            elif isinstance(statement, Store):
                pending.extend([*operands(statement), *around])
            else:  # a requirement may be what let its loop's work be computed without it
                pending.extend([*operands(statement), *around])

    visit([*nest.setup, nest.loop], [])
    live: set[Value] = set()
    while pending:
        for symbol in pending.pop().symbols - live:
            live.add(symbol)
            pending += needs.get(symbol, ())
    return live


def _sweep_loop(loop: Loop, live: set[Value]) -> Loop:
    body: list[Statement] = []
    for statement in loop.body:
        if isinstance(statement, Loop):
            body += [_sweep_loop(statement, live)] if statement.counter in live else []
        elif not isinstance(statement, Load) or statement.value in live:
            body.append(statement)
    carried = tuple(each for each in loop.carried if each.value in live)
    return replace(loop, body=tuple(_tightest(body)), carried=carried)


def _tightest(body: list[Statement]) -> list[Statement]:
    """Of requirements that differ by a constant, the strictest is enough."""
    strictest: dict[tuple[Poly, Value], Require] = {}
    for each in body:
        if isinstance(each, Require):
            margin = Poly.of(each.margin)
            key = (margin - margin.offset, each.guard)
            if key not in strictest or margin.offset < Poly.of(strictest[key].margin).offset:
                strictest[key] = each
    kept = set(strictest.values())
    return [each for each in body if not isinstance(each, Require) or each in kept]


def _lift_requirements(nest: Nest) -> Nest:
    """Those that are the same in every iteration become checks."""
    known = invariants(nest)
    checks = list(nest.checks)

    def lift(loop: Loop, guards: list[Value]) -> Loop:
        guards = guards + conjuncts(loop.guard)
        body: list[Statement] = []
        for each in loop.body:
            if isinstance(each, Require) and each.margin.symbols <= known:
                around = guards + conjuncts(each.guard)
                if all(part.symbols <= known for part in around):
                    checks.append(any_of(op("sle", word(0), each.margin), *map(negate, around)))
                    continue
                if each.margin.is_const and each.margin.signed >= 0:
                    continue
            body.append(lift(each, guards) if isinstance(each, Loop) else each)
        return replace(loop, body=tuple(body))

    loop = lift(nest.loop, [])
    return replace(nest, loop=loop, checks=tuple(c for c in dict.fromkeys(checks) if c is not TRUE))
