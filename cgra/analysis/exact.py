"""Exact answers, from isl, about accesses whose subscripts, guards and loop bounds are affine.

What is not affine is left out of the question, which only adds iterations and meetings.
"""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache

import islpy as isl

from cgra.analysis.affine import (
    PARAMETER,
    Affine,
    bounded_effort,
    constant,
    everything,
    fixed_value,
    relation,
    variable,
    without,
)
from cgra.nest.poly import Poly
from cgra.nest.tree import Loop, loops, varying
from cgra.nest.value import Value

# A plan asks hundreds of questions, and can do without an answer.
OPERATIONS_A_QUESTION = 150_000


@lru_cache(maxsize=64)
def affine_in(loop: Loop, outer: tuple[Loop, ...]) -> Affine:
    """For questions about one run of a loop: all that is defined outside it is fixed."""
    inside = varying(loop)
    affine = Affine((inner.counter for inner in loops([loop])), lambda symbol: symbol not in inside)
    affine.shift([*outer, *loops([loop])])
    return affine


def unit_of(accesses: Iterable[tuple[Poly, int]]) -> int:
    """The most bytes that divide every size and first subscript: an array's element."""
    return math.gcd(*(n for column, size in accesses for n in (size, *column.terms.values())))


def element_names(subscripts: Sequence[Poly]) -> list[str]:
    return [f"e{number}" for number in range(len(subscripts))]


def elements(affine: Affine, subscripts: Sequence[Poly], size: int, unit: int) -> isl.Set:
    """Conditions on `element_names`. A subscript that is not affine may be anything."""
    column = Poly((term, factor // unit) for term, factor in subscripts[0].terms.items())
    found = isl.Set(f"[{', '.join(element_names(subscripts))}] -> {{ : }}")
    for name, subscript in zip(element_names(subscripts), (column, *subscripts[1:]), strict=True):
        if (first := affine.function(subscript)) is not None:
            last = first.add(constant(size // unit - 1)) if name == "e0" else first
            found &= variable(name).ge_set(first) & variable(name).le_set(last)
    return found


def touched(
    affine: Affine,
    path: Sequence[Loop],
    guard: Value,
    subscripts: Sequence[Poly],
    size: int,
    unit: int,
) -> isl.Map:
    """From the counters of `path` to the elements that an access touches."""
    conditions = affine.iterations(path) & affine.implied(guard)
    conditions &= elements(affine, subscripts, size, unit)
    counters = affine.all_names(loop.counter for loop in path)
    return relation(conditions, counters, element_names(subscripts))


def distances(
    first: isl.Map, second: isl.Map, common: int, known: isl.Set
) -> list[int | None] | None:
    """By loop, of the `common` outermost: how many iterations after the first access the second
    touches the same element, if that is always the same. None if they never meet."""
    pairs = first.apply_range(second.reverse()).intersect_params(known)
    if pairs.is_empty():
        return None
    for side in (isl.dim_type.in_, isl.dim_type.out):
        pairs = pairs.project_out(side, common, pairs.dim(side) - common)
    steps = pairs.deltas()
    steps = steps.project_out(PARAMETER, 0, steps.dim(PARAMETER))
    return [fixed_value(steps, level) for level in range(common)]


def common_limits(
    entries: Sequence[tuple[Poly, tuple[Loop, ...], Value]], depth: int
) -> tuple[list[Poly], list[Poly]] | None:
    """Bounds that hold for several values, each in its own loops and under its own guard."""
    affine = affine_in(entries[0][1][depth], entries[0][1][:depth])
    with bounded_effort(OPERATIONS_A_QUESTION * len(entries)):
        outer, taken = affine.iterations(entries[0][1][:depth]), everything().complement()
        for poly, path, guard in entries:
            if (function := affine.function(poly)) is None:
                return None
            own = affine.iterations(path[depth:]) & affine.implied(guard) & outer
            counters = affine.all_names(loop.counter for loop in path[depth:])
            taken |= without(own & variable("v").eq_set(function), counters)
        return affine.bounds(taken, "v", outer)[:2]


def limits(
    poly: Poly, path: tuple[Loop, ...], depth: int, guard: Value
) -> tuple[list[Poly], list[Poly]] | None:
    """Lower and upper bounds in the loops of `path` from `depth` on. Each holds by itself."""
    # What does not vary stays out of the question: a loop's start may have many pieces.
    banded = poly
    for loop in reversed(path[depth:]):
        if loop.first is not None:
            banded = banded.replace({loop.counter: Poly.of(loop.counter) - loop.first})
    fixed = banded.split(varying(path[depth]))[1]
    found = common_limits([(poly - fixed, path, guard)], depth)
    return found and ([low + fixed for low in found[0]], [high + fixed for high in found[1]])
