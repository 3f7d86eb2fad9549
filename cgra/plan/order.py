"""The order of the parallel loops at the top of a nest."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from cgra.analysis.band import chain
from cgra.analysis.dependence import Dependences
from cgra.analysis.dimensions import data, operations
from cgra.analysis.ranges import Facts
from cgra.nest.poly import Poly
from cgra.nest.tree import Load, Loop, Require, Statement, accesses, loops, varying
from cgra.nest.value import FALSE, TRUE

# In bytes. A loop with longer steps uses little of each line of memory.
_LARGEST_STEP = 32


def reordered(root: Loop, dependences: Dependences, facts: Facts) -> Loop:
    """The outer parallel loops, with the one that walks memory in the smallest steps innermost.

    Among equals, the one that the least work varies with goes there.
    """
    free = list(_free_loops(root, dependences, facts))
    if len(free) < 2:
        return root
    addresses = [Poly.of(each.address) for each in accesses([root])]
    computed = [value for loop in loops([root]) for value in data(loop)]

    def merit(loop: Loop) -> tuple[int, bool]:
        steps = [each.coefficient(loop.counter).constant for each in addresses]
        jumps = sum(step is None or abs(step) > _LARGEST_STEP for step in steps)
        return -jumps, operations(computed, frozenset([loop.counter])) == 0

    order = sorted(free, key=merit)
    if order[-1] is free[-1]:
        return root
    # Loads between the loops sink into the innermost.
    between = [each for loop in free[:-1] for each in loop.body if isinstance(each, Load)]
    body: tuple[Statement, ...] = (*between, *free[-1].body)
    for loop in reversed(order):
        body = (replace(loop, body=body, location=root.location),)
    assert isinstance(body[0], Loop)
    return body[0]


def _free_loops(root: Loop, dependences: Dependences, facts: Facts) -> Iterator[Loop]:
    """From the root inwards, as long as they may be put in any order."""
    ordered = {ref.access for pair in dependences.pairs for ref in (pair.first, pair.second)}
    for level, loop in enumerate(chain(root) or [root]):
        is_plain = not loop.carried and loop.exit is FALSE and loop.guard is TRUE
        if not is_plain or loop.count is None or loop.count.symbols & varying(root):
            return
        if any(pair.distance(level) != 0 for pair in dependences.pairs):
            return
        yield loop
        before = list(takewhile(lambda each: isinstance(each, Load | Require), loop.body))
        if len(before) + 1 != len(loop.body) or not ordered.isdisjoint(before):
            return
