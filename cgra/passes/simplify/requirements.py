"""Requirements: each is asked once, and as far out as it can go."""

from dataclasses import replace

from cgra.analysis.conditions import facts
from cgra.analysis.scope import INTEGER_COMPARISONS
from cgra.nest.build import all_of, any_of, negate, op, word
from cgra.nest.poly import Poly
from cgra.nest.tree import Loop, Nest, Require, Statement, varying
from cgra.nest.value import TRUE, Value, walk


def _offset(require: Require) -> int:
    return Poly.of(require.margin).offset


def tightest(body: list[Statement]) -> list[Statement]:
    """Of requirements that differ by a constant, the strictest is enough."""
    strictest: dict[tuple[Poly, Value], Require] = {}
    for each in body:
        if isinstance(each, Require):
            margin = Poly.of(each.margin)
            key = (margin - margin.offset, each.guard)
            if key not in strictest or margin.offset < _offset(strictest[key]):
                strictest[key] = each
    kept = {
        each
        for (rest, guard), each in strictest.items()
        if guard is TRUE
        or (rest, TRUE) not in strictest
        or _offset(each) < _offset(strictest[rest, TRUE])
    }
    return [each for each in body if not isinstance(each, Require) or each in kept]


def lift_requirements(nest: Nest) -> Nest:
    """Each leaves the loops in which it does not change; outside the root it is a check."""
    loop, lifted = _lift(nest.loop)
    checks = (any_of(op("sle", word(0), each.margin), negate(each.guard)) for each in lifted)
    kept = (each for each in dict.fromkeys((*nest.checks, *checks)) if each is not TRUE)
    return replace(nest, loop=loop, checks=tuple(kept))


def _lift(loop: Loop) -> tuple[Loop, list[Require]]:
    body: list[Statement] = []
    for each in loop.body:
        if isinstance(each, Loop):
            inner, before = _lift(each)
            body += [*before, inner]
        else:
            body.append(each)
    changing = varying(loop)
    kept: list[Statement] = []
    lifted = []
    for each in body:
        if isinstance(each, Require) and changing.isdisjoint(each.margin.symbols):
            guard = relevant_guard(all_of(loop.guard, each.guard), each.margin)
            if changing.isdisjoint(guard.symbols):
                lifted.append(replace(each, guard=guard))
                continue
        kept.append(each)
    return replace(loop, body=tuple(kept)), lifted


def relevant_guard(guard: Value, margin: Value) -> Value:
    """The comparisons that bear on the margin. To drop the others only asks for more."""
    return all_of(
        *(
            part
            for part in facts(guard)
            if part.op in INTEGER_COMPARISONS and part.symbols <= margin.symbols
            if not any(each.op in ("and", "select") for each in walk([part]))
        )
    )
