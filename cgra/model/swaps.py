"""Unrolls a loop whose pointers take each other's places, so that each access has one array."""

from dataclasses import replace

from cgra.analysis.affine import floor_quotient
from cgra.nest.build import Substitution, op, select
from cgra.nest.edit import Copier
from cgra.nest.tree import Carried, Nest, Statement
from cgra.nest.value import FALSE, I64, TRUE, Value, symbol

_LONGEST_PERIOD = 3


def unswapped(nest: Nest) -> Nest:
    """The same nest if its outermost loop carries anything but such pointers."""
    loop = nest.loop
    values = {carried.value for carried in loop.carried}
    if not values or not values <= nest.pointers or {c.next for c in loop.carried} != values:
        return nest
    if loop.count is None or loop.exit is not FALSE or loop.guard is not TRUE:
        return nest
    turns = _turns(loop.carried)
    if len(turns) > _LONGEST_PERIOD:
        return nest
    counter, pointers = symbol(I64, loop.counter.name), set(nest.pointers - values)
    body: list[Statement] = []
    for turn, places in enumerate(turns):
        step = op("add", op("mul", counter, len(turns)), turn)
        copier = Copier(pointers, Substitution({**places, loop.counter: step}))
        body += copier.body(loop.body, op("slt", step, loop.count) if turn else TRUE)
    results = Substitution()
    for carried in loop.carried:
        result = carried.init
        for turn, places in enumerate(turns[1:], 1):
            ends_here = op("eq", op("urem", loop.count, len(turns)), turn)
            result = select(ends_here, places[carried.value], result)
        results[carried.result] = result
    count = floor_quotient(op("add", loop.count, len(turns) - 1), len(turns))
    root = replace(loop, counter=counter, count=count, body=tuple(body), carried=())
    outputs = tuple(map(results, nest.outputs))
    return replace(nest, loop=root, outputs=outputs, pointers=frozenset(pointers))


def _turns(swaps: tuple[Carried, ...]) -> list[dict[Value, Value]]:
    """What each carried pointer is, in each iteration until they are all back."""
    turns = [{carried.value: carried.init for carried in swaps}]
    while (following := {c.value: turns[-1][c.next] for c in swaps}) != turns[0]:
        turns.append(following)
    return turns
