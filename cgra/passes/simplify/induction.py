"""Finds the step of a carried value by guessing it from the first iteration, and proves it.

Compiled code often takes the end of the next row from where a pointer stopped in this one. The
value then reaches its successor only through an inner loop's count, and shows no step.
"""

from cgra.nest.build import make, word
from cgra.nest.poly import Poly, is_polynomial
from cgra.nest.tree import Carried
from cgra.nest.value import I64, Value, walk

_DEEPEST = 16


def proved_step(carried: Carried, counter: Value, changing: frozenset[Value]) -> Value | None:
    """`changing` are the symbols that vary in its loop."""
    value, next_ = carried.value, carried.next
    is_pure = value in next_.symbols and next_.symbols & changing <= {value, counter}
    if value.type != I64 or not is_pure or next_.key[1] > _DEEPEST:
        return None
    first = Poly.of(carried.init)
    step = Poly.of(_with(next_, {value: carried.init, counter: word(0)})) - first
    now = first + step * counter
    return step.value() if Poly.of(_with(next_, {value: now.value()})) == now + step else None


def _with(root: Value, given: dict[Value, Value]) -> Value:
    """A substitution that lets the terms of every sum cancel."""
    known = dict(given)
    for part in walk([root], known.__contains__):
        new = make(part.op, part.type, tuple(known[x] for x in part.args)) if part.args else part
        known[part] = Poly.of(new).value() if new.type == I64 and is_polynomial(new) else new
    return known[root]
