"""Gives a count to a loop that has none, if it provably exits within a few iterations.

Work-items share out a tile with `for (i = id; i < size; i += group_size)`. Where that runs at most
twice, LLVM leaves a recurrence that no longer counts. With a count, the loop can be unrolled.
"""

from dataclasses import replace

from cgra.analysis.aliasing import enter
from cgra.analysis.scope import ValueScope
from cgra.nest.build import Substitution, word
from cgra.nest.tree import Loop, Nest, varying
from cgra.nest.value import TRUE
from cgra.passes.simplify.scalar_evolution import outermost_scope

_MOST_ITERATIONS = 3


def bound_short_loops(nest: Nest) -> Nest:
    def visit(loop: Loop, outer: ValueScope) -> Loop:
        if loop.count is None and (most := _most_iterations(loop, outer.assuming(loop.guard))):
            loop = replace(loop, count=word(most))
        scope = enter(outer, loop)
        body = tuple(
            visit(statement, scope) if isinstance(statement, Loop) else statement
            for statement in loop.body
        )
        return replace(loop, body=body)

    return replace(nest, loop=visit(nest.loop, outermost_scope(nest)))


def _most_iterations(loop: Loop, scope: ValueScope) -> int | None:
    inside = varying(loop)
    state = {carried.value: carried.init for carried in loop.carried}
    for index in range(_MOST_ITERATIONS):
        change = Substitution({loop.counter: word(index), **state})
        exits = change(loop.exit)
        if not inside.isdisjoint(exits.symbols):
            return None
        if scope.value(exits) is TRUE:
            return index + 1
        state = {carried.value: change(carried.next) for carried in loop.carried}
    return None
