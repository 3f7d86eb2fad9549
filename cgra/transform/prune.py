"""Removes what has no effect: dead loads, dead carried values, empty loops, repeated checks."""

from collections.abc import Sequence
from dataclasses import replace

from cgra.nest.build import all_of, any_of, negate, op, word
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
    varying,
)
from cgra.nest.value import TRUE, Value, walk
from cgra.transform.conditions import facts
from cgra.transform.scope import INTEGER_COMPARISONS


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


def _offset(require: Require) -> int:
    return Poly.of(require.margin).offset


def _tightest(body: list[Statement]) -> list[Statement]:
    """Of requirements that differ by a constant, the strictest is enough."""
    strictest: dict[tuple[Poly, Value], Require] = {}
    for each in body:
        if isinstance(each, Require):
            margin = Poly.of(each.margin)
            key = (margin - margin.offset, each.guard)
            if key not in strictest or margin.offset < _offset(strictest[key]):
                strictest[key] = each
    kept = {
        each
        for (rest, guard), each in strictest.items()
        if guard is TRUE
        or (rest, TRUE) not in strictest
        or _offset(each) < _offset(strictest[rest, TRUE])
    }
    return [each for each in body if not isinstance(each, Require) or each in kept]


def _lift_requirements(nest: Nest) -> Nest:
    """Each leaves the loops in which it does not change; outside the root it is a check."""
    loop, lifted = _lift(nest.loop)
    checks = (any_of(op("sle", word(0), each.margin), negate(each.guard)) for each in lifted)
    kept = (each for each in dict.fromkeys((*nest.checks, *checks)) if each is not TRUE)
    return replace(nest, loop=loop, checks=tuple(kept))


def _lift(loop: Loop) -> tuple[Loop, list[Require]]:
    body: list[Statement] = []
    for each in loop.body:
        if isinstance(each, Loop):
            inner, before = _lift(each)
            body += [*before, inner]
        else:
            body.append(each)
    changing = varying(loop)
    kept: list[Statement] = []
    lifted = []
    for each in body:
        if isinstance(each, Require) and changing.isdisjoint(each.margin.symbols):
            guard = relevant_guard(all_of(loop.guard, each.guard), each.margin)
            if changing.isdisjoint(guard.symbols):
                lifted.append(replace(each, guard=guard))
                continue
        kept.append(each)
    return replace(loop, body=tuple(kept)), lifted


def relevant_guard(guard: Value, margin: Value) -> Value:
    """The comparisons that bear on the margin. To drop the others only asks for more."""
    return all_of(
        *(
            part
            for part in facts(guard)
            if part.op in INTEGER_COMPARISONS and part.symbols <= margin.symbols
            if not any(each.op in ("and", "select") for each in walk([part]))
        )
    )
