"""Rolls a long sum of integers up into the loops that it was, before they were unrolled whole.

The terms must be one expression of loads whose addresses fill a lattice, as over a block of pixels.
"""

from collections.abc import Sequence
from dataclasses import replace

from cgra.nest.build import Substitution, op, word
from cgra.nest.edit import with_loops
from cgra.nest.poly import Poly
from cgra.nest.tree import Carried, Load, Loop, Nest, Statement, Store, children, defined, rewrite
from cgra.nest.value import I64, TRUE, Value, const, symbol, walk
from cgra.passes.devectorise.canonical import Algebra, Canonical
from cgra.passes.devectorise.equality import plain

# A shorter sum maps well as it is, and its loops would only be unrolled again.
_LEAST_TERMS = 128
_LIKELY_PITCH = 1 << 16

Point = tuple[Poly, ...]  # an address for each load of a term, or the distances between two such
Axis = tuple[Point, int]  # a step, and how often it is taken


def roll_long_sums(nest: Nest) -> Nest:
    return replace(nest, loop=with_loops(nest.loop, lambda loop: _rolled(loop, nest.pointers)))


def _rolled(loop: Loop, pointers: frozenset[Value]) -> Loop:
    """The new loops go before the first store, so only loads from there are moved."""
    stores = (at for at, x in enumerate(loop.body) if isinstance(x, Store))
    head = loop.body[: next(stores, len(loop.body))]
    loads = {x.value: x for x in head if isinstance(x, Load) and x.guard is TRUE}
    if len(loads) < _LEAST_TERMS or children(loop):
        return loop
    results = [x.value for x in loop.body if isinstance(x, Store)] + [x.next for x in loop.carried]
    for total in reversed(list(walk(results, lambda x: len(x.symbols) < _LEAST_TERMS))):
        if total.op == "add":
            later = {value for x in loop.body[len(head) :] for value in defined(x)}
            found = _as_loops(total, loads, pointers) if later.isdisjoint(total.symbols) else None
            if found is None:
                return loop
            change = Substitution({total: found[1]})
            rest = (rewrite(statement, change) for statement in loop.body[len(head) :])
            carried = tuple(replace(x, next=change(x.next)) for x in loop.carried)
            return replace(loop, body=(*head, found[0], *rest), carried=carried)
    return loop


def _as_loops(
    total: Value, loads: dict[Value, Load], pointers: frozenset[Value]
) -> tuple[Loop, Value] | None:
    """Loops, and what the total is after them."""
    algebra = Algebra()
    terms = algebra.terms("add", Canonical(algebra)(total))
    loading = [term for term in terms if not loads.keys().isdisjoint(term.symbols)]
    if len(loading) < _LEAST_TERMS:
        return None
    bases = {base: at for at, base in enumerate(sorted(pointers, key=lambda x: x.key))}

    def loads_of(term: Value) -> list[Load]:
        def place(load: Load) -> tuple[list[int], int]:
            address = Poly.of(load.address)
            return [bases[x] for x in address.atoms if x in bases], _likely(address)

        return sorted((loads[x] for x in term.symbols if x in loads), key=place)

    points = {tuple(Poly.of(x.address) for x in loads_of(term)): term for term in loading}
    order = sorted(points, key=lambda point: [*map(_likely, point)])
    first, (model,) = loads_of(points[order[0]]), plain(points[order[0]])
    if len(points) < len(loading) or any(len(point) != len(first) for point in order):
        return None
    for term in loading:
        same = {x.value: y.value for x, y in zip(first, loads_of(term), strict=True)}
        if any(x.type != y.type for x, y in same.items()):
            return None
        if Canonical(algebra, same)(model) is not term:
            return None
    axes = _axes(order)
    if axes is None or any(x.symbols & loads.keys() for point in order for x in point):
        return None
    loop = _sum_over(axes, first, order[0], model, const(total.type, 0))
    result = loop.carried[0].result
    for other in plain(*(term for term in terms if term not in loading)):
        result = op("add", result, other)
    return loop, result


def _likely(poly: Poly) -> int:
    """A number by which to put addresses in order."""
    return sum(factor * _LIKELY_PITCH ** len(atoms) for atoms, factor in poly.terms.items())


def _moved(point: Point, step: Point, times: int | Value) -> Point:
    return tuple(a + b * times for a, b in zip(point, step, strict=True))


def _axes(points: Sequence[Point]) -> list[Axis] | None:
    """The loops that reach exactly these points in this order, the outermost first."""
    if len(points) == 1:
        return []
    step, count = _moved(points[1], points[0], -1), 2
    while count < len(points) and points[count] == _moved(points[0], step, count):
        count += 1
    starts = points[::count]
    if [_moved(start, step, at) for start in starts for at in range(count)] != list(points):
        return None
    outer = _axes(starts)
    return None if outer is None else [*outer, (step, count)]


def _sum_over(
    axes: Sequence[Axis], loads: Sequence[Load], point: Point, term: Value, init: Value
) -> Loop:
    (step, count), counter = axes[0], symbol(I64, "term")
    total, point = symbol(term.type, "sum"), _moved(point, step, counter)
    body: list[Statement] = []
    if axes[1:]:
        body.append(inner := _sum_over(axes[1:], loads, point, term, total))
        following = inner.carried[0].result
    else:
        change = Substitution()
        for load, address in zip(loads, point, strict=True):
            value = change[load.value] = symbol(load.value.type, load.value.name)
            body.append(replace(load, value=value, address=address.value()))
        following = op("add", total, change(term))
    carried = Carried(total, init, following, symbol(term.type, "sum.out"))
    return Loop(counter, word(count), tuple(body), (carried,), location=loads[0].location)
