"""Proves that some loops, and the copies of their body between them, are one loop.

Which of them run is a matter of a few conditions, such as `n & 3 == 0` and whether the arrays
overlap. For each possible outcome of those, the statements are followed in order: every piece must
begin at the iteration, and with the carried values, that the one before it left.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from cgra.analysis.scope import ValueScope
from cgra.nest.build import all_of, negate, op
from cgra.nest.edit import inner_roots
from cgra.nest.poly import Poly
from cgra.nest.tree import Load, Loop, Statement, Store
from cgra.nest.value import FALSE, TRUE, Value
from cgra.passes.devectorise.canonical import Canonical
from cgra.passes.devectorise.pieces import Piece, index_of, moving_accesses, run_copies, total
from cgra.passes.devectorise.trace import Memory, Trace

_MAX_PLACEMENTS = 4

Step = Piece | list[Statement]
# Values for all unknowns, as a way to evaluate anything made of them.
Example = Callable[[Value], int]


class Mismatch(Exception):
    """The statements are not the iterations that they seemed to be."""


@dataclass(eq=False)
class Case:
    """One outcome of the conditions, with an example of it, and what the statements then do."""

    outcomes: dict[Value, Value]
    evaluate: Example
    canonical: Canonical
    start: Poly | None = None
    end: Poly | None = None
    state: list[Value] = field(default_factory=list)  # the carried values at the end
    claims: list[Value] = field(default_factory=list)  # that must hold in every example

    @property
    def condition(self) -> Value:
        return all_of(*(x if holds is TRUE else negate(x) for x, holds in self.outcomes.items()))

    def advance(self, start: Poly, length: Poly) -> None:
        if self.end is None:
            self.start = start
        else:
            self.claims.append(op("eq", (start - self.end).value(), 0))
        self.end = start + length

    def is_next(self, start: Poly) -> bool:
        return self.end is None or self.evaluate((start - self.end).value()) == 0


def follow(
    steps: Sequence[Step],
    template: Loop,
    initial: list[Value],
    case: Case,
    memory: Memory,
    scope: ValueScope,
) -> None:
    case.state = [case.canonical(init) for init in initial]
    for step in steps:
        if not isinstance(step, Piece):
            _follow_copies(step, template, case, memory.later(), scope)
        elif case.outcomes.get(step.loop.guard, step.loop.guard) is FALSE:
            for carried in step.loop.carried:
                case.canonical.known[carried.result] = case.canonical(carried.init)
        else:
            _follow_loop(step, template, case, memory)


def _follow_loop(piece: Piece, template: Loop, case: Case, memory: Memory) -> None:
    assert piece.loop.count is not None
    pairs = list(zip(template.carried, piece.state, strict=True))
    for (model, group), now in zip(pairs, case.state, strict=True):
        is_read = any(model.value in root.symbols for root in inner_roots(template))
        if is_read and total(memory, model, [case.canonical(x.init) for x in group]) is not now:
            raise Mismatch
    if not case.is_next(piece.start):
        raise Mismatch
    case.advance(piece.start, Poly.of(piece.loop.count) * piece.copies)
    case.state = [total(memory, model, [x.result for x in group]) for model, group in pairs]


def _follow_copies(
    body: list[Statement], template: Loop, case: Case, memory: Memory, scope: ValueScope
) -> None:
    scope = scope.assuming(case.condition)
    original = Trace(memory, scope)
    original.run(body, case.canonical)
    active = [x for x in body if case.canonical(x.guard) is not FALSE]
    for start, copies in _placements(active, template, case):
        trace = Trace(memory, scope)
        state = run_copies(template, start, copies, case.state, trace, case.outcomes)
        if trace.can_replace(original):
            case.advance(start, Poly.of(copies))
            case.state = state
            return
    if original.writes:
        raise Mismatch


def _placements(body: list[Statement], template: Loop, case: Case) -> list[tuple[Poly, int]]:
    """Starts and numbers of copies, the longest first."""
    models, counter = moving_accesses(template), template.counter
    addresses = {Poly.of(x.address) for x in body if isinstance(x, Load | Store)}
    anchor = max(models, key=lambda access: (access.guard is TRUE, isinstance(access, Store)))
    found = []
    for start in dict.fromkeys(index_of(access, anchor, counter) for access in body):
        if start is not None and case.is_next(start):
            copies = 0
            while all(
                Poly.of(x.address).replace({counter: start + copies}) in addresses for x in models
            ):
                copies += 1
            found += [(start, copies)] if copies else []
    return sorted(found, key=lambda placement: -placement[1])[:_MAX_PLACEMENTS]
