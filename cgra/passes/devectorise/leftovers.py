"""Removes the requirements that the pieces of a fused loop leave behind, where they always hold.

They say that a remainder's count is positive and that its index does not wrap. The host could test
those that vary only by going through the loops around them.
"""

from collections.abc import Iterable
from dataclasses import replace

from cgra.analysis.constant_ranges import MAX_COUNT
from cgra.analysis.scope import ValueScope
from cgra.nest.build import all_of, any_of, negate, op, word
from cgra.nest.poly import Poly
from cgra.nest.tree import Loop, Nest, Require
from cgra.nest.value import Value, in_order
from cgra.passes.simplify.requirements import is_rounded


def known_in(scope: ValueScope) -> list[Value]:
    """What a scope knows, as conditions."""
    ranges = scope.ranges
    found = [*in_order(scope.truths)]
    found += [op("sle", word(0), x.value()) for x in ranges.margins if ranges.upper(x) < 1 << 63]
    for counter, count in ranges.counts.items():
        found += [
            op("ult", counter, MAX_COUNT),
            op("slt", counter, (count or Poly.of(MAX_COUNT)).value()),
        ]
    return found


def without_leftovers(nest: Nest) -> Nest:
    def visit(loop: Loop, outer: ValueScope) -> Loop:
        # No requirement is assumed, so that none rests on itself.
        scope = outer.assuming(loop.guard).inside(loop.counter, loop.count)
        claims = {x: _claim(x) for x in loop.body if isinstance(x, Require)}
        proved = _proved(claims.values(), scope)
        body = [x for x in loop.body if not isinstance(x, Require) or claims[x] not in proved]
        return replace(
            loop, body=tuple(visit(x, scope) if isinstance(x, Loop) else x for x in body)
        )

    scope = ValueScope().assuming(all_of(*(x for x in nest.checks if not is_rounded(x))))
    proved = _proved(nest.checks, scope)
    checks = tuple(check for check in nest.checks if check not in proved)
    return replace(nest, loop=visit(nest.loop, scope), checks=checks)


def _claim(require: Require) -> Value:
    return any_of(negate(require.guard), op("sle", word(0), require.margin))


def _proved(claims: Iterable[Value], scope: ValueScope) -> set[Value]:
    rounded = [claim for claim in claims if is_rounded(claim)]
    if not rounded:
        return set()
    from cgra.passes.devectorise.prover import Prover  # Z3 is slow to import

    prover = Prover(known_in(scope), scope.ranges, set())
    return {claim for claim in rounded if prover.proves(claim)}
