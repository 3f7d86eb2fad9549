"""Removes stores of what memory holds already.

A write to some lanes of a vector loads it whole and stores it whole. Without the stores of the
other lanes their loads go too, and perhaps the need to fetch the array at all.
"""

from dataclasses import replace

from cgra.analysis.aliasing import Aliasing, accesses_in, enter
from cgra.analysis.conditions import implies
from cgra.analysis.scope import ValueScope
from cgra.nest.tree import Load, Loop, Nest, Statement, Store
from cgra.nest.value import Value
from cgra.passes.simplify.scalar_evolution import outermost_scope


def drop_unchanged(nest: Nest) -> Nest:
    # The host checks overlap only for the accesses that remain, so nothing is taken on trust.
    aliasing = Aliasing(nest, optimistic=False)
    return replace(nest, loop=_loop(nest.loop, outermost_scope(nest), aliasing))


def _loop(loop: Loop, outer: ValueScope, aliasing: Aliasing) -> Loop:
    scope = enter(outer, loop)
    current: dict[Value, Load] = {}  # the loads whose place nothing has written since

    def overwrite(store: Store, where: ValueScope) -> None:
        for load in list(current.values()):
            if aliasing.may_overlap(aliasing.place(load), aliasing.place(store), where):
                del current[load.value]

    stored = {store.value for store in loop.body if isinstance(store, Store)}
    body: list[Statement] = []
    for statement in loop.body:
        if isinstance(statement, Load) and statement.value in stored:
            current[statement.value] = statement
        elif isinstance(statement, Store):
            load = current.get(statement.value)
            if load and load.address is statement.address and implies(statement.guard, load.guard):
                continue
            overwrite(statement, scope)
        elif isinstance(statement, Loop):
            statement = _loop(statement, scope, aliasing)
            for access, where in accesses_in(statement, scope) if current else ():
                if isinstance(access, Store):
                    overwrite(access, where)
        body.append(statement)
    return replace(loop, body=tuple(body))
