"""Brings a nest as near as it can to a chain of rectangular loops."""

from collections.abc import Callable
from functools import partial

from cgra.nest.tree import Nest
from cgra.transform.constants import fold_tables
from cgra.transform.edit import renumber
from cgra.transform.evolve import evolve
from cgra.transform.factor import factor
from cgra.transform.forward import forward
from cgra.transform.fuse import fuse
from cgra.transform.narrow import narrow
from cgra.transform.pointers import settle_pointers
from cgra.transform.promote import lift_to_setup, promote
from cgra.transform.prune import fingerprint
from cgra.transform.short_loops import bound_short_loops
from cgra.transform.unchanged import drop_unchanged
from cgra.transform.unroll import unroll, unwrap
from cgra.transform.unswitch import assume_no_overflow, assume_work, sink_flags

_MAX_ROUNDS = 16

Pass = Callable[[Nest], Nest]


def normalize(nest: Nest, optimistic: bool, disabled: frozenset[str] = frozenset()) -> Nest:
    """The result has the same inputs, and the same outputs in the same order.

    An optimistic result is right only if accesses through different pointers never overlap where
    one of them writes.
    """
    memory = [partial(each, optimistic=optimistic) for each in (lift_to_setup, forward)]
    promotion = partial(promote, optimistic=optimistic)
    if "lanes" not in disabled:
        fusion = partial(fuse, optimistic=optimistic)
        nest = _repeat(nest, [assume_no_overflow, *memory, fusion, promotion])
    tidying: list[Pass] = [assume_work, *memory, bound_short_loops, unroll, fold_tables]
    tidying += [promotion, unwrap]
    if "lanes" not in disabled:
        tidying.append(drop_unchanged)
    nest = _repeat(nest, tidying)
    # A peeled iteration fits only once the loop after it is known to run.
    if optimistic and "lanes" not in disabled and (fused := _apply(nest, fusion)) is not nest:
        nest = _repeat(fused, tidying)
    if "hoist" not in disabled:
        nest = _repeat(nest, [narrow, unroll])
    if "factor" not in disabled:
        nest = _apply(nest, partial(factor, optimistic=optimistic))
    return evolve(renumber(_apply(nest, sink_flags)))


def with_setup(nest: Nest) -> Nest:
    """Only with its invariant loads lifted, optimistically."""
    return _repeat(nest, [partial(lift_to_setup, optimistic=True)])


def _apply(nest: Nest, change: Pass) -> Nest:
    changed = change(nest)
    if fingerprint(changed) == fingerprint(nest):
        return nest
    return evolve(settle_pointers(changed))


def _repeat(nest: Nest, passes: list[Pass]) -> Nest:
    for _ in range(_MAX_ROUNDS):
        before = nest
        for change in passes:
            nest = _apply(nest, change)
        if nest is before:
            break
    return nest
