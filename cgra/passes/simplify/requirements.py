"""Requirements: each is asked once, and as far out as it can go."""

from collections.abc import Iterable
from dataclasses import replace

from cgra.analysis.conditions import facts, is_rounded
from cgra.analysis.scope import INTEGER_COMPARISONS
from cgra.nest.build import all_of, any_of, cast, negate, op, word
from cgra.nest.poly import Poly
from cgra.nest.tree import Loop, Nest, Require, Statement, varying
from cgra.nest.value import I32, I64, TRUE, Value, walk

MODERATE = "a size is far from wrapping around"


def moderate(sizes: Iterable[Value], bits: int = 30) -> list[Value]:
    """Margins which say that each size takes that many bits, or 10 more if it is a whole word."""
    margins = []
    for size in (size for size in sizes if size.type in (I32, I64)):
        limit, wide = 1 << bits + 10 * (size.type == I64), Poly.of(cast("sext", size, I64))
        margins += [(wide + limit).value(), (-wide + limit).value()]
    return margins


def _offset(require: Require) -> int:
    return Poly.of(require.margin).offset


def tightest(body: list[Statement]) -> list[Statement]:
    """The body with only the strictest of requirements that differ by a constant."""
    strictest: dict[tuple[Poly, Value], Require] = {}
    for statement in body:
        if isinstance(statement, Require):
            margin = Poly.of(statement.margin)
            key = (margin - margin.offset, statement.guard)
            if key not in strictest or margin.offset < _offset(strictest[key]):
                strictest[key] = statement
    kept = {
        requirement
        for (rest, guard), requirement in strictest.items()
        if guard is TRUE
        or (rest, TRUE) not in strictest
        or _offset(requirement) < _offset(strictest[rest, TRUE])
    }
    return [
        statement for statement in body if not isinstance(statement, Require) or statement in kept
    ]


def lift_requirements(nest: Nest) -> Nest:
    """Lifts each requirement out of the loops in which it does not change.

    Outside the root it is a check.
    """
    loop, lifted = _lift(nest.loop)
    checks = (
        any_of(op("sle", word(0), requirement.margin), negate(requirement.guard))
        for requirement in lifted
    )
    kept = (check for check in dict.fromkeys((*nest.checks, *checks)) if check is not TRUE)
    return replace(nest, loop=loop, checks=tuple(kept))


def _lift(loop: Loop) -> tuple[Loop, list[Require]]:
    body: list[Statement] = []
    for statement in loop.body:
        if isinstance(statement, Loop):
            inner, before = _lift(statement)
            body += [*before, inner]
        else:
            body.append(statement)
    changing = varying(loop)
    kept: list[Statement] = []
    lifted = []
    for statement in body:
        if isinstance(statement, Require) and changing.isdisjoint(statement.margin.symbols):
            guard = relevant_guard(all_of(loop.guard, statement.guard), statement.margin)
            if changing.isdisjoint(guard.symbols):
                lifted.append(replace(statement, guard=guard))
                continue
        kept.append(statement)
    return replace(loop, body=tuple(kept)), lifted


def relevant_guard(guard: Value, margin: Value) -> Value:
    """The comparisons that bear on the margin. To drop the others only asks for more."""
    parts = [part for part in facts(guard) if part.symbols <= margin.symbols]
    if is_rounded(margin):  # it may well fail for a piece of a range that does not run
        return all_of(*parts)
    return all_of(
        *(
            part
            for part in parts
            if part.op in INTEGER_COMPARISONS
            if not any(node.op in ("and", "select") for node in walk([part]))
        )
    )
