"""Proves that some loops, and the copies of their body between them, are one loop.

Which of them run is a matter of a few conditions, such as `n & 3 == 0` and whether the arrays
overlap. For each possible outcome of those, the statements are followed in order: every piece must
begin at the iteration, and with the carried values, that the one before it left.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from types import MappingProxyType

from cgra.analysis.conditions import facts, is_rounded
from cgra.analysis.scope import ValueScope
from cgra.nest.build import all_of, conjuncts, negate, op
from cgra.nest.edit import inner_roots
from cgra.nest.poly import Poly
from cgra.nest.tree import Load, Loop, Statement, Store, accesses
from cgra.nest.value import FALSE, TRUE, Value, symbols_of
from cgra.passes.devectorise.canonical import Canonical
from cgra.passes.devectorise.pieces import Piece, index_of, moving_accesses, run_copies, total
from cgra.passes.devectorise.positions import Positions, first_position, unrounded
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
    _values: dict[Poly, int] = field(default_factory=dict)

    @property
    def condition(self) -> Value:
        return all_of(*(x if holds is TRUE else negate(x) for x, holds in self.outcomes.items()))

    def advance(self, start: Poly, length: Poly) -> None:
        if self.end is None:
            self.start = start
        else:
            self.claims.append(op("eq", (start - self.end).value(), 0))
        self.end = start + length

    def constant(self, poly: Poly) -> int:
        """What it is in the example."""
        rest = poly - poly.offset
        if rest not in self._values:
            self._values[rest] = self.evaluate(rest.value())
        return poly.offset + self._values[rest]

    def is_next(self, start: Poly) -> bool:
        return self.end is None or self.constant(start - self.end) == 0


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
        start = total(memory, model, [case.canonical(x.init) for x in group])
        if is_read and not memory.are_equal(start, now):
            raise Mismatch
    if not case.is_next(piece.start):
        raise Mismatch
    case.advance(piece.start, Poly.of(piece.loop.count) * piece.copies)
    case.claims += piece.claims
    case.state = [total(memory, model, [x.result for x in group]) for model, group in pairs]


def _follow_copies(
    body: list[Statement], template: Loop, case: Case, memory: Memory, scope: ValueScope
) -> None:
    body = [x for x in body if FALSE not in map(case.outcomes.get, conjuncts(x.guard))]
    if not body:
        return
    # What keeps the arrays apart seldom depends on the remainder, and to assume that is slow.
    plain = all_of(*(fact for fact in facts(case.condition) if not is_rounded(fact)))
    known = case.canonical.known
    for condition in dict.fromkeys((plain, case.condition)):
        for attempt in (_follow_rewritten, _follow_as_written):
            case.canonical.known = dict(known)
            if attempt(body, template, case, memory, _assuming(scope, condition)):
                return
    if any(isinstance(x, Store) and case.canonical(x.guard) is not FALSE for x in body):
        raise Mismatch


@lru_cache(maxsize=16)
def _assuming(scope: ValueScope, condition: Value) -> ValueScope:
    return scope.assuming(condition)


def _follow_rewritten(
    body: list[Statement], template: Loop, case: Case, memory: Memory, scope: ValueScope
) -> bool:
    """Whether the statements are iterations once they are written in terms of one position."""
    if not any(is_rounded(x.address) for x in body if isinstance(x, Load | Store)):
        return False
    models, counter = moving_accesses(template), template.counter
    position = case.end
    if position is None:
        position = first_position(body, models, counter, case.constant)
    if position is None:
        return False
    # Behind no loop, a position is constant although it may not look it.
    claims, origin = [], unrounded(position)
    if case.end is None and not case.constant(position - origin):
        claims, position = [op("eq", (position - origin).value(), 0)], origin
    positions = Positions(models, counter, position, is_symbolic=True)
    addresses = [x.address for x in body if isinstance(x, Load | Store)]
    body = [positions.rewritten(statement, case.constant) for statement in body]
    if _computes_with_index(template):
        values = [*addresses, *(x.value for x in body if isinstance(x, Store))]
        values += [y for x in body for y in conjuncts(x.guard) if y not in case.outcomes]
        indices = positions.indices(values, symbols_of(case.outcomes), case.constant)
        case.canonical.known |= {old: case.canonical(new) for old, new in indices.items()}
    for done in positions.meaning:
        scope = scope.inside(done, None)
    if not _follow_as_written(body, template, case, memory, scope, positions.meaning):
        return False
    case.claims += claims + positions.claims
    return True


def _computes_with_index(template: Loop) -> bool:
    values = [x.value for x in template.body if isinstance(x, Store)]
    values += [x.guard for x in template.body] + [x.next for x in template.carried]
    values += [x.address for x in accesses([template]) if x not in moving_accesses(template)]
    return template.counter in symbols_of(values)


def _follow_as_written(
    body: list[Statement],
    template: Loop,
    case: Case,
    memory: Memory,
    scope: ValueScope,
    meaning: Mapping[Value, Poly] = MappingProxyType({}),
) -> bool:
    """`meaning` has what some symbols in the statements stand for."""
    original = Trace(memory, scope)
    original.run(body, case.canonical)
    active = [x for x in body if case.canonical(x.guard) is not FALSE]
    for start, copies in _placements(active, template, lambda x: case.is_next(x.replace(meaning))):
        trace = Trace(memory, scope)
        state = run_copies(template, start, copies, case.state, trace, case.outcomes)
        if trace.can_replace(original):
            case.advance(start.replace(meaning), Poly.of(copies))
            case.state = state
            return True
    return False


def _placements(
    body: list[Statement], template: Loop, is_next: Callable[[Poly], bool]
) -> list[tuple[Poly, int]]:
    """Starts and numbers of copies, the longest first."""
    models, counter = moving_accesses(template), template.counter
    addresses = {Poly.of(x.address) for x in body if isinstance(x, Load | Store)}
    anchor = max(models, key=lambda access: (access.guard is TRUE, isinstance(access, Store)))
    found = []
    for start in dict.fromkeys(index_of(access, anchor, counter) for access in body):
        if start is not None and is_next(start):
            copies = 0
            while all(
                Poly.of(x.address).replace({counter: start + copies}) in addresses for x in models
            ):
                copies += 1
            found += [(start, copies)] if copies else []
    return sorted(found, key=lambda placement: -placement[1])[:_MAX_PLACEMENTS]
