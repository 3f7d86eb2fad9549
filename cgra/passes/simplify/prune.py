"""Removes what has no effect: dead loads, dead carried values, empty loops, repeated checks."""

from collections.abc import Sequence
from dataclasses import replace

from cgra.nest.tree import (
    Load,
    Loop,
    Nest,
    Statement,
    defined,
    operands,
    statements,
)
from cgra.nest.value import TRUE, Value
from cgra.passes.simplify.requirements import lift_requirements, tightest


def fingerprint(nest: Nest) -> list[object]:
    """A key that is equal for two versions of a nest when a pass has changed nothing."""
    parts = [
        (*defined(statement), *operands(statement))
        for statement in statements([*nest.setup, nest.loop])
    ]
    return [*parts, nest.checks, nest.outputs]


def prune(nest: Nest) -> Nest:
    nest = lift_requirements(nest)
    live = _live_symbols(nest)
    loop = _sweep_loop(nest.loop, live)
    return replace(nest, loop=loop, setup=tuple(load for load in nest.setup if load.value in live))


def _live_symbols(nest: Nest) -> set[Value]:
    needs: dict[Value, list[Value]] = {}  # what a live symbol makes live; a counter is its loop
    pending = [*nest.outputs, *nest.checks, nest.loop.counter]

    def visit(body: Sequence[Statement], around: list[Value]) -> None:
        for statement in body:
            if isinstance(statement, Loop):
                counter, count = statement.counter, statement.count or TRUE
                needs[counter] = [statement.guard, count, statement.exit, *around]
                for carried in statement.carried:
                    needs[carried.value] = [carried.init, carried.next, counter]
                    needs[carried.result] = [carried.value]
                visit(statement.body, [counter])
            elif isinstance(statement, Load):
                needs[statement.value] = [*operands(statement), *around]
            else:  # a requirement too, which may be what let its loop's work be computed without it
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
    carried = tuple(variable for variable in loop.carried if variable.value in live)
    return replace(loop, body=tuple(tightest(body)), carried=carried)
