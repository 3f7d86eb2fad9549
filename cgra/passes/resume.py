"""Nests that start where the host has got to, and that may hand the loop back to it.

The reader leaves marks: stores through `MARKS` of what each of the header's phis is, and one for
each branch to a rare path. They say that in the nest's own terms, whatever has been simplified.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cgra.llvm.sites import RareKind
from cgra.nest.build import Substitution, op, word
from cgra.nest.edit import inner_roots, with_loops
from cgra.nest.poly import Poly
from cgra.nest.traced import Traced
from cgra.nest.tree import (
    Carried,
    Input,
    Loop,
    Nest,
    Statement,
    Store,
    Unsupported,
    rewrite_loop,
    varying,
)
from cgra.nest.value import I64, TRUE, Value, symbol, symbols_of
from cgra.passes.simplify.scalar_evolution import scalar_evolution

MARKS = symbol(I64, "marks")


@dataclass(frozen=True)
class Resumption:
    """What the host gives a nest beside its loop's inputs."""

    state: tuple[Value | None, ...]  # the input for each lane of the header's phis, if it needs one
    head: int = 0  # the iterations that the host runs before it launches
    # If it can hand the loop back: the iteration to start from, how many to look at, and how many
    # the host ran last time. Its outputs then end in whether the loop is done, the same three for
    # the next launch, and the phis' lanes for the iteration at which the host goes on.
    pace: tuple[Value, ...] = ()


def state_mark(slot: int, lane: Value) -> Store:
    return Store(lane, op("add", MARKS, 8 * slot))


def rare_mark(kind: RareKind, guard: Value) -> Store:
    return Store(word(0), op("add", MARKS, -8 * kind), guard)


def _slot(statement: Statement) -> int | None:
    is_mark = isinstance(statement, Store) and MARKS in statement.address.symbols
    return (
        Poly.of(statement.address).offset // 8 if isinstance(statement, Store) and is_mark else None
    )


def rare_kind(statement: Statement) -> RareKind | None:
    slot = _slot(statement)
    return RareKind(-slot) if slot is not None and slot < 0 else None


def with_marks(nest: Nest) -> Nest:
    """Since the host runs iterations too, memory may have changed, and is read afterwards."""
    inputs = [
        replace(x, source=None, temporary=False) if isinstance(x, Traced) else x
        for x in nest.inputs
    ]
    return replace(nest, inputs=(*inputs, Input(MARKS, "private")))


def without_marks(nest: Nest) -> Nest:
    def unmarked(loop: Loop) -> Loop:
        return replace(loop, body=tuple(x for x in loop.body if _slot(x) is None))

    nowhere = Substitution({MARKS: word(0)})
    return replace(
        nest,
        inputs=tuple(given for given in nest.inputs if given.value is not MARKS),
        loop=with_loops(nest.loop, unmarked),
        setup=tuple(replace(load, guard=nowhere(load.guard)) for load in nest.setup),
        checks=tuple(map(nowhere, nest.checks)),
    )


def state_of(root: Loop) -> list[Value]:
    """Each lane of the header's phis, as an iteration starts."""
    return [
        x.value
        for x in root.body
        if isinstance(x, Store) and _slot(x) is not None and not rare_kind(x)
    ]


def started_at(nest: Nest, start: Value) -> tuple[Nest, tuple[Value | None, ...]]:
    """The nest without its first `start` iterations, and its inputs for what those leave."""
    root, state = nest.loop, state_of(nest.loop)
    if root.guard is not TRUE:
        raise Unsupported("it never runs")
    given = [symbol(lane.type, "state") for lane in state]
    carried = tuple(replace(x, init=_initial(x, root, state, given)) for x in root.carried)
    used = frozenset().union(*(variable.init.symbols for variable in carried))
    pointers = {x.init for x in carried if x.value in nest.pointers and x.init in given}
    inputs = [Input(x, "pointer" if x in pointers else "number") for x in given if x in used]
    shifted = rewrite_loop(root, Substitution({root.counter: op("add", root.counter, start)}))
    carried = tuple(
        replace(new, init=x.init) for new, x in zip(shifted.carried, carried, strict=True)
    )
    count = root.count and (Poly.of(root.count) - start).value()
    # Its first run is the likeliest.
    first = Substitution({root.counter: word(0), **{x.value: x.init for x in root.carried}})
    likely = {
        x: Substitution(nest.hints)(first(lane)) for x, lane in zip(given, state, strict=True)
    }
    nest = replace(
        nest,
        inputs=(*nest.inputs, *inputs),
        loop=replace(shifted, count=count, carried=carried),
        pointers=nest.pointers | pointers,
        hints={
            **nest.hints,
            **{x: hint for x, hint in likely.items() if hint.is_const and x in used},
        },
    )
    return nest, tuple(x if x in used else None for x in given)


def _initial(carried: Carried, root: Loop, state: Sequence[Value], given: Sequence[Value]) -> Value:
    for lane, value in zip(state, given, strict=True):
        if lane is carried.value:
            return value
        if lane.type == I64 == carried.value.type:  # a pointer that has become an offset
            base = Poly.of(lane) - carried.value
            if base.symbols.isdisjoint(varying(root)):
                return (-base + value).value()
    if carried.value in symbols_of(inner_roots(root)):
        raise Unsupported("the host could not take it over in the middle")
    return carried.init  # it only carries a value out


def after_head(marked: Nest, head: int) -> tuple[Nest, Resumption]:
    """For a loop that proves long only once the host has run so many iterations of it."""
    nest, state = started_at(marked, word(head))
    nest = without_marks(nest)
    if (count := nest.loop.count) is not None:
        nest = replace(nest, checks=(*nest.checks, op("slt", word(0), count)))
    return scalar_evolution(nest), Resumption(state, head)
