"""A nest as a CPU's threads run it."""

from dataclasses import dataclass, replace

from cgra.analysis.estimates import LoopStack
from cgra.nest.build import Substitution
from cgra.nest.tree import Loop, Statement, children, loops, rewrite_loop, varying
from cgra.nest.value import FALSE, Value
from cgra.parallel.orders import Phase
from cgra.parallel.routine import LOCAL, Team, array
from cgra.parallel.sharing import Sharing
from cgra.parallel.strips import in_strips
from cgra.parallel.work import Work, is_fixed

# Iterations in a strip. One of a shared loop is narrower, to leave strips for all threads.
_STRIP, _SHARED_STRIP = 512, 64


@dataclass(frozen=True)
class Threaded:
    loop: Loop  # its `independent` innermost loops can be vectorised
    teams: dict[Value, Team]  # by counter


def for_threads(sharing: Sharing) -> Threaded:
    order, teams = sharing.order, {}

    def is_parallel(path: LoopStack) -> bool:
        """With no more checks than there are."""
        found = order.phase(path, 1)
        return bool(found and not found.private and set(found.checks) <= set(sharing.checks))

    def lowered(path: LoopStack, is_shared: bool) -> Loop:
        source, phase = path[-1], sharing.phases.get(path[-1])
        is_shared |= bool(phase)
        loop = None
        if is_shared and len(children(source)) == 1 and is_parallel(path):
            loop = in_strips(source, _SHARED_STRIP if phase else _STRIP, order.facts.nest.pointers)
        if loop is None:
            body = (
                lowered((*path, x), is_shared) if isinstance(x, Loop) else x for x in source.body
            )
            is_vector = not children(source) and is_parallel(path)
            loop = replace(source, body=tuple(body), independent=is_vector)
        if phase:
            is_known = is_fixed(source) or len(path) == 1  # the nest's own test has seen to that
            work = None if is_known else Work(order.facts, len(path) - 1).total(path)
            teams[loop.counter] = Team(work, phase.totals, _is_uneven(source))
            loop, arrays = with_private_arrays(loop, phase)
            loop = replace(loop, body=(*arrays, *loop.body))
        return loop

    return Threaded(lowered((order.facts.nest.loop,), False), teams)


def with_private_arrays(loop: Loop, phase: Phase) -> tuple[Loop, list[Statement]]:
    """The loop on arrays of a thread's own, and their declarations."""
    own = {root: array(LOCAL, root.name, size) for root, size in phase.private.items()}
    change = Substitution({root: pointer for root, (pointer, _) in own.items()})
    return rewrite_loop(loop, change), [declaration for _, declaration in own.values()]


def _is_uneven(loop: Loop) -> bool:
    return any(
        inner.exit is not FALSE
        or not (inner.count and inner.count.symbols.isdisjoint(varying(loop)))
        for inner in loops(loop.body)
    )
