"""Proves that a loop runs consecutive iterations of another, the template."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from cgra.analysis.aliasing import enter
from cgra.analysis.conditions import facts, is_rounded
from cgra.analysis.scope import ValueScope
from cgra.nest.build import Substitution
from cgra.nest.edit import roots
from cgra.nest.poly import Poly
from cgra.nest.tree import (
    Access,
    Carried,
    Load,
    Loop,
    Statement,
    Store,
    rewrite_loop,
    varying,
)
from cgra.nest.value import TRUE, Value, const
from cgra.passes.devectorise.positions import aligned
from cgra.passes.devectorise.reroll import reduction, slope
from cgra.passes.devectorise.trace import Memory, Trace

_MAX_PAIRINGS = 24

# A value that the template carries, and what stands for it in the loop.
Pair = tuple[Carried, tuple[Carried, ...]]


@dataclass(frozen=True)
class Piece:
    """Iteration c of the loop is `copies` of the template's, from `start + copies * c` on."""

    loop: Loop
    start: Poly
    copies: int
    # For each value that the template carries: the loop's own, or its partial sums.
    state: tuple[tuple[Carried, ...], ...]
    claims: tuple[Value, ...] = ()  # on which that rests, and which must hold wherever it runs


def operation(carried: Carried) -> str:
    """What combines its partial sums."""
    shape = reduction(carried)
    return shape[0] if shape else ""


def total(memory: Memory, like: Carried, parts: Sequence[Value]) -> Value:
    return parts[0] if len(parts) == 1 else memory.algebra.combine(operation(like), parts)


def moving_accesses(loop: Loop) -> list[Access]:
    """The accesses whose address changes with the counter alone."""
    changing = varying(loop) - {loop.counter}
    return [
        access
        for access in loop.body
        if isinstance(access, Load | Store) and slope(access, loop.counter)
        if changing.isdisjoint(access.address.symbols)
    ]


def index_of(access: Statement, model: Access, counter: Value) -> Poly | None:
    """The iteration in which the template's access `model` would be this one."""
    if not isinstance(access, type(model)) or access.value.type.bytes != model.value.type.bytes:
        return None
    first = Poly.of(model.address).replace({counter: 0})
    index, remainder = (Poly.of(access.address) - first).divide(slope(model, counter))
    return None if remainder else index


def run_copies(
    template: Loop,
    start: Poly,
    copies: int,
    state: list[Value],
    trace: Trace,
    known: dict[Value, Value],
) -> list[Value]:
    """Adds iterations to the trace, and returns the carried values after them."""
    outside = trace.memory.canonical(known)
    for copy in range(copies):
        values = dict(zip((carried.value for carried in template.carried), state, strict=True))
        index = outside((start + copy).value())
        canonical = trace.memory.canonical({**known, **values, template.counter: index})
        trace.run(template.body, canonical)
        state = [canonical(carried.next) for carried in template.carried]
    return state


def match(loop: Loop, template: Loop, memory: Memory, outer: ValueScope) -> Piece | None:
    # A vectoriser may have made its loop for a stride of 1 only.
    fixed = Substitution(_constants(loop.guard))
    special, body = rewrite_loop(template, fixed), rewrite_loop(loop, fixed)
    piece = _match(body, special, memory, enter(outer, loop))
    claims: list[Value] = []
    models = moving_accesses(special)
    if piece is None and models and any(is_rounded(x.address) for x in moving_accesses(body)):
        body, claims = aligned(body, models, special.counter)
        if any(claim is not TRUE for claim in claims):
            piece = _match(body, special, memory, enter(outer, loop))
    if piece is None:
        return None
    originals = {carried.value: carried for carried in loop.carried}
    groups = (tuple(originals[member.value] for member in group) for group in piece.state)
    return replace(piece, loop=loop, state=tuple(groups), claims=tuple(claims))


def _match(loop: Loop, template: Loop, memory: Memory, scope: ValueScope) -> Piece | None:
    alone = _self_contained(template)
    for start, copies in _placements(loop, template):
        pairings = _pairings(loop, template, start, copies, memory)
        refuted: set[Pair] = set()
        for state in itertools.islice(pairings, _MAX_PAIRINGS):
            if not refuted.isdisjoint(zip(template.carried, state, strict=True)):
                continue
            piece = Piece(loop, start, copies, state)
            is_equivalent, wrong = _compare(piece, template, memory, scope)
            if is_equivalent:
                return piece
            refuted.update(pair for pair in wrong if pair[0] in alone)
    return None


def _self_contained(loop: Loop) -> set[Carried]:
    """The carried values that come out the same, whatever the others are paired with."""
    values = {carried.value for carried in loop.carried}
    in_statements = frozenset().union(*(value.symbols for value in roots(loop.body)))
    return {x for x in loop.carried if values & (in_statements | x.next.symbols) <= {x.value}}


def _constants(guard: Value) -> dict[Value, Value]:
    constants = {}
    for fact in facts(guard):
        if fact.op == "eq" and fact.args[1].is_const:
            value = fact.args[0].args[0] if fact.args[0].op == "sext" else fact.args[0]
            if value.op == "symbol":
                constants[value] = const(value.type, fact.args[1].bits)
    return constants


def _placements(loop: Loop, template: Loop) -> Iterator[tuple[Poly, int]]:
    """Starts and numbers of copies at which the loop has the template's accesses."""
    models, counter = moving_accesses(template), loop.counter
    addresses = {Poly.of(x.address) for x in loop.body if isinstance(x, Load | Store)}
    if not models:
        return
    anchor = max(models, key=lambda member: isinstance(member, Store))
    for access in moving_accesses(loop):
        index = index_of(access, anchor, template.counter)
        copies = None if index is None else index.coefficient(counter).constant
        if index is None or copies is None or not 0 < copies <= len(addresses):
            continue
        ends = ({template.counter: index + copy} for copy in (0, copies - 1))
        if all(Poly.of(x.address).replace(end) in addresses for end in ends for x in models):
            yield index.replace({counter: 0}), copies


def _pairings(
    loop: Loop, template: Loop, start: Poly, copies: int, memory: Memory
) -> Iterator[tuple[tuple[Carried, ...], ...]]:
    """Ways to tell which of the loop's carried values stand for each of the template's."""
    groups: dict[Carried, tuple[Carried, ...]] = {}
    if len(loop.carried) > len(template.carried):
        groups = _partial_sums(loop, template, start, copies, memory)
    rest = [
        carried
        for carried in loop.carried
        if not any(carried in group for group in groups.values())
    ]
    wanted = [carried for carried in template.carried if carried not in groups]
    if len(rest) != len(wanted):
        return

    def extend(chosen: list[Carried]) -> Iterator[list[Carried]]:
        if len(chosen) == len(wanted):
            yield chosen
            return
        for candidate in rest:
            if candidate not in chosen and candidate.value.type == wanted[len(chosen)].value.type:
                yield from extend([*chosen, candidate])

    for order in extend([]):
        paired = groups | {model: (partner,) for model, partner in zip(wanted, order, strict=True)}
        yield tuple(paired[carried] for carried in template.carried)


def _partial_sums(
    loop: Loop, template: Loop, start: Poly, copies: int, memory: Memory
) -> dict[Carried, tuple[Carried, ...]]:
    """The loop's partial sums, grouped by the terms that they add."""
    algebra, scope = memory.algebra, ValueScope()
    canonical = memory.canonical({})
    Trace(memory, scope).run(loop.body, canonical)
    values = [carried.value for carried in template.carried]
    index = start + Poly.of(loop.counter) * copies
    nexts = run_copies(template, index, copies, values, Trace(memory, scope), {})
    groups: dict[Carried, tuple[Carried, ...]] = {}
    taken: set[Carried] = set()
    for model, next_ in zip(template.carried, nexts, strict=True):
        if name := operation(model):
            wanted = set(algebra.terms(name, next_))
            group = [
                carried
                for carried in loop.carried
                if carried not in taken and carried.value.type == model.value.type
                if set(algebra.terms(name, canonical(carried.next))) - {carried.value} <= wanted
                if name != "fadd" or carried.reassociable
            ]
            taken.update(group)
            groups |= {model: tuple(group)} if group else {}
    return groups


def _compare(
    piece: Piece, template: Loop, memory: Memory, scope: ValueScope
) -> tuple[bool, list[Pair]]:
    """Whether the piece is what it claims to be, and the pairs whose values differ."""
    loop, pairs = piece.loop, list(zip(template.carried, piece.state, strict=True))
    original, canonical = Trace(memory, scope), memory.canonical({})
    original.run(loop.body, canonical)
    before = [total(memory, model, [x.value for x in group]) for model, group in pairs]
    after = [total(memory, model, [canonical(x.next) for x in group]) for model, group in pairs]
    copies, index = Trace(memory, scope), piece.start + Poly.of(loop.counter) * piece.copies
    state = run_copies(template, index, piece.copies, before, copies, {})
    results = zip(pairs, state, after, strict=True)
    wrong = [pair for pair, a, b in results if not memory.are_equal(a, b)]
    return not wrong and copies.can_replace(original), wrong
