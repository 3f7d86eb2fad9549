"""Removes the requirements that the pieces of a fused loop leave behind, or makes them plain.

They say that a remainder's count is positive and that its index does not wrap. They are many, and
the host could test some only by going through the loops around them.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from cgra.analysis.conditions import implies, is_rounded
from cgra.analysis.constant_ranges import MAX_COUNT, weight
from cgra.analysis.scope import ValueScope
from cgra.nest.build import all_of, any_of, negate, op, word
from cgra.nest.poly import Poly
from cgra.nest.tree import Loop, Nest, Require, Statement
from cgra.nest.value import Value, in_order
from cgra.passes.devectorise.bounds import plain_forms
from cgra.passes.devectorise.positions import unrounded
from cgra.passes.simplify.requirements import relevant_guard

# A margin this large only keeps an index from wrapping, so it can spare some slack.
_FAR, _SLACK = 1 << 30, 64
_MAX_BOUNDS = 4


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
        judge, body = _Judge(scope), list[Statement]()
        for statement in loop.body:
            if isinstance(statement, Require) and is_rounded(statement.margin):
                body += judge.simplified(statement)
            else:
                body.append(visit(statement, scope) if isinstance(statement, Loop) else statement)
        return replace(loop, body=tuple(body))

    scope = ValueScope().assuming(all_of(*(x for x in nest.checks if not is_rounded(x))))
    judge = _Judge(scope)
    checks = tuple(x for x in nest.checks if not (is_rounded(x) and judge.proves(x)))
    return replace(nest, loop=visit(nest.loop, scope), checks=checks)


class _Judge:
    def __init__(self, scope: ValueScope) -> None:
        self.scope = scope
        self._bounds: dict[tuple[Value, bool], list[tuple[Value, Poly]]] = {}

    @cached_property
    def proves(self) -> Callable[[Value], bool]:
        from cgra.passes.devectorise.prover import Prover  # Z3 is slow to import

        return Prover(known_in(self.scope), self.scope.ranges, set()).proves

    def simplified(self, require: Require) -> list[Require]:
        """Nothing, or a requirement that implies it."""
        margin = Poly.of(require.margin)
        if margin.offset < _FAR:
            claim = any_of(negate(require.guard), op("sle", word(0), require.margin))
            return [] if self.proves(claim) else [require]
        for atom in filter(is_rounded, margin.atoms):
            factor, ranges = margin.coefficient(atom), self.scope.ranges
            is_upper = ranges.upper(factor) <= 0
            if atom in factor.atoms or not (is_upper or ranges.lower(factor) >= 0):
                return [require]
            if (bound := self._bound(atom, is_upper, require.guard)) is None:
                return [require]
            margin = margin.replace({atom: bound})
        guard = relevant_guard(require.guard, margin.value())
        return [replace(require, margin=margin.value(), guard=guard)]

    def _bound(self, atom: Value, is_upper: bool, guard: Value) -> Poly | None:
        """A bound on a position in a range, from the range's own."""
        known = self._bounds.setdefault((atom, is_upper), [])
        for weaker, bound in known:
            if implies(guard, weaker):
                return bound
        forms = [unrounded(Poly.of(atom)), Poly(), *plain_forms(Poly.of(atom))]
        plain = {x - x.offset: None for x in forms if not is_rounded(x.value())}
        for form in sorted(plain, key=weight)[:_MAX_BOUNDS]:
            bound = form + (_SLACK if is_upper else -_SLACK)
            claim = op("sle", atom, bound.value()) if is_upper else op("sle", bound.value(), atom)
            if self.proves(any_of(negate(guard), claim)):
                known.append((guard, bound))
                return bound
        return None
