"""Runs a strip of a parallel loop's iterations in step through the serial loop inside it.

A column of a matrix is then read as part of a row, and sums that must each keep their order fill
a vector's lanes. What an iteration carries waits in a small array.
"""

from collections.abc import Sequence, Set

from cgra.nest.build import Substitution, op
from cgra.nest.edit import Copier, read_by
from cgra.nest.poly import Poly
from cgra.nest.tree import Load, Loop, Statement, Store, accesses, children, varying
from cgra.nest.value import FALSE, I1, I64, TRUE, Value, symbol
from cgra.parallel.routine import LOCAL, array

_NARROWEST = 8
_VECTOR_BYTES = 32  # an iteration of compiled code may be several lanes already


def in_strips(loop: Loop, width: int, pointers: Set[Value]) -> Loop | None:
    """For a parallel loop around one other. None if that would gain nothing."""
    (inner,) = children(loop)
    position = loop.body.index(inner)
    before, after = loop.body[:position], loop.body[position + 1 :]
    loaded = [
        x.value for x in before if isinstance(x, Load) and x.value in read_by([inner, *after])
    ]
    kept = [*loaded, *(carried.value for carried in inner.carried)]
    if not _gains(loop, inner) or any(x in pointers or x.type == I1 for x in kept):
        return None
    assert loop.count
    strip = symbol(I64, "strip")
    first = op("mul", strip, width)
    size = op("smin", op("sub", loop.count, first), width)
    cells = {x: array(LOCAL, x.name, width * x.type.bytes) for x in kept}

    def cell(value: Value) -> Value:
        place = op("mul", op("sub", loop.counter, first), value.type.bytes)
        return op("add", cells[value][0], place)

    def lanes(body: Sequence[Statement]) -> list[Statement]:
        lane = symbol(I64, "lane")
        copier = Copier(set(), Substitution({loop.counter: op("add", first, lane)}))
        return [Loop(lane, size, tuple(copier.body(body)), independent=True)] * bool(body)

    def resumed(body: list[Statement], names: list[Value]) -> list[Statement]:
        pairs = zip([*loaded, *names], kept, strict=True)
        return [*(Load(name, cell(x)) for name, x in pairs if name in read_by(body)), *body]

    starts = zip([*loaded, *(carried.init for carried in inner.carried)], kept, strict=True)
    step = [*inner.body, *(Store(carried.next, cell(carried.value)) for carried in inner.carried)]
    steps = lanes(resumed(step, [carried.value for carried in inner.carried]))
    body = (
        *(declaration for _, declaration in cells.values()),
        *lanes([*before, *(Store(value, cell(x)) for value, x in starts)]),
        Loop(inner.counter, inner.count, tuple(steps), guard=inner.guard),
        *lanes(resumed(list(after), [carried.result for carried in inner.carried])),
    )
    return Loop(strip, op("sdiv", op("add", loop.count, width - 1), width), body, guard=loop.guard)


def _gains(loop: Loop, inner: Loop) -> bool:
    if loop.carried or children(inner) or inner.exit is not FALSE or not inner.count:
        return False
    if varying(loop) & (inner.count.symbols | inner.guard.symbols):
        return False
    if loop.count and loop.count.is_const and loop.count.bits < _NARROWEST:
        return False
    is_better = False
    for access in accesses([inner]):
        address, size = Poly.of(access.address), access.value.type.bytes
        moving = address.split(varying(loop) - {inner.counter})[0]
        stride = moving.coefficient(loop.counter).offset
        is_near = moving == Poly.of(loop.counter) * stride and 0 < stride <= _VECTOR_BYTES
        if moving and not (is_near and access.guard is TRUE):
            return False
        is_along = address.coefficient(inner.counter).constant in (0, size, -size)
        is_better |= bool(moving) and (bool(inner.carried) or not is_along)
    return is_better
