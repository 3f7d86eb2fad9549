"""The exclusive arms of a predicated loop body, and how two parts of them become one.

A value's need is a condition that holds whenever the value matters. If two needs exclude each
other, a single operation on selected operands can stand for both values.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import combinations

from cgra.analysis.aliasing import Aliasing
from cgra.analysis.conditions import excludes, facts, implies
from cgra.analysis.scope import ValueScope
from cgra.analysis.slots import is_streamed
from cgra.nest.build import Substitution, all_of, any_of, negate, select
from cgra.nest.edit import resolver
from cgra.nest.poly import Poly
from cgra.nest.tree import (
    Access,
    Load,
    Loop,
    Require,
    Statement,
    Store,
    operands,
    rewrite_loop,
    varying,
)
from cgra.nest.value import Value, in_order, symbol, walk

# Any of some terms, each of which is all of some conditions.
Term = frozenset[Value]
Need = frozenset[Term]

_ALWAYS = Need([Term()])
_MAX_TERMS = 4


class Arms:
    def __init__(self, loop: Loop, aliasing: Aliasing, scope: ValueScope) -> None:
        self.loop, self.aliasing, self.scope = loop, aliasing, scope
        self.needs = _needs(loop)
        self._separators: dict[tuple[Need, Need], Value | None] = {}

    def conditional(self) -> list[Value]:
        """The operations that are not always needed, operands first."""
        return [value for value, need in self.needs.items() if need != _ALWAYS and value.args]

    def separator(self, a: Value, b: Value) -> Value | None:
        """A short condition that holds whenever `a` is needed and never when `b` is."""
        key = self.needs.get(a, _ALWAYS), self.needs.get(b, _ALWAYS)
        if key not in self._separators:
            others = [_condition(term) for term in key[1]]
            common = Term.intersection(*key[0])
            parts = [_enough(common, others)]
            if parts == [None]:
                parts = [_enough(term, others) for term in key[0]]
            known = [part for part in parts if part is not None]
            self._separators[key] = any_of(*in_order(known)) if known == parts else None
        return self._separators[key]

    def separates(self, condition: Value, a: Value, b: Value) -> bool:
        ours, theirs = (map(_condition, self.needs.get(value, _ALWAYS)) for value in (a, b))
        return all(implies(x, condition) for x in ours) and all(
            excludes(x, condition) for x in theirs
        )

    def replaced(self, shared: Mapping[Value, Value]) -> Loop | None:
        return self._reordered(rewrite_loop(self.loop, Substitution(shared)))

    def joined_accesses(self) -> Iterator[Loop | None]:
        """The loop with two exclusive accesses to one array made into one, or None if the order of
        the others forbids it."""
        accesses = [access for access in self.loop.body if isinstance(access, Load | Store)]
        for a, b in combinations(accesses, 2):
            if (
                type(a) is not type(b)
                or a.value.type != b.value.type
                or not excludes(a.guard, b.guard)
            ):
                continue
            base = self.aliasing.place(a).base
            if base is None or base is not self.aliasing.place(b).base:
                continue
            # Two streams are better than one computed address.
            if a.address is not b.address and (
                is_streamed(a, self.loop) or is_streamed(b, self.loop)
            ):
                continue
            if {a.value, b.value}.isdisjoint(self.aliasing.pointers):
                yield self._join(a, b, base)

    def _join(self, a: Access, b: Access, base: Value) -> Loop | None:
        first = next((x for x in facts(a.guard) if excludes(b.guard, x)), a.guard)
        offsets = (Poly.of(access.address) - base for access in (a, b))
        address = (Poly.of(base) + select(first, *(offset.value() for offset in offsets))).value()
        if isinstance(a, Store):
            value, change = select(first, a.value, b.value), {}
        else:
            value = symbol(a.value.type, a.value.name)
            change = {a.value: value, b.value: value}
        guard = _either(a.guard, b.guard)
        joined = replace(
            a, value=value, address=a.address if a.address is b.address else address, guard=guard
        )
        if not change.keys().isdisjoint(joined.address.symbols | guard.symbols):
            return None
        # It must keep the order that either of the two had with other accesses.
        body = tuple(
            x
            for statement in self.loop.body
            for x in ([statement, joined] if statement is b else [statement])
        )
        return self._reordered(replace(self.loop, body=body), (a, b, joined), change)

    def _reordered(
        self,
        loop: Loop,
        merged: tuple[Statement, ...] = (),
        change: dict[Value, Value] | None = None,
    ) -> Loop | None:
        """The loop with each load before its uses, if accesses that may overlap allow that
        order."""
        stands_for = dict.fromkeys(merged, merged[-1]) if merged else {}
        makers = {x.value: stands_for.get(x, x) for x in loop.body if isinstance(x, Load)}
        earlier: dict[Statement, set[Statement]] = {
            x: set() for x in loop.body if x not in merged[:-1]
        }
        for statement, needed in earlier.items():
            needed.update(
                makers[s] for value in operands(statement) for s in value.symbols if s in makers
            )
        originals = [statement for statement in loop.body if statement not in merged[-1:]]
        for a, b in ((originals[first], originals[second]) for first, second in self._conflicts):
            earlier[stands_for.get(b, b)].add(stands_for.get(a, a))
        body: dict[Statement, None] = {}
        while ready := next(
            (x for x in earlier if x not in body and earlier[x] <= body.keys()), None
        ):
            body[ready] = None
        if len(body) < len(earlier):
            return None
        return rewrite_loop(replace(loop, body=tuple(body)), resolver(change or {}))

    @cached_property
    def _conflicts(self) -> list[tuple[int, int]]:
        """The positions of statements that must keep their order. Sharing changes no address of an
        access that acts, so they hold for every candidate."""
        body, aliasing = self.loop.body, self.aliasing
        places = [
            aliasing.place(statement) if isinstance(statement, Access) else None
            for statement in body
        ]

        def conflict(first: int, second: int) -> bool:
            a, b, here, there = body[first], body[second], places[first], places[second]
            if here is None or there is None:
                return here is None
            if isinstance(a, Load) and isinstance(b, Load):
                return False
            return aliasing.may_overlap(here, there, self.scope) and not excludes(a.guard, b.guard)

        return [pair for pair in combinations(range(len(body)), 2) if conflict(*pair)]


def _either(a: Value, b: Value) -> Value:
    shared = [fact for fact in facts(a) if fact in facts(b)]
    x, y = (all_of(*(fact for fact in facts(guard) if fact not in shared)) for guard in (a, b))
    return all_of(*shared) if x is negate(y) else all_of(*shared, any_of(x, y))


def _condition(term: Term) -> Value:
    return all_of(*in_order(term))


def _enough(term: Term, others: list[Value]) -> Value | None:
    """A condition from as few of the term's parts as exclude all the others."""
    if not all(excludes(other, _condition(term)) for other in others):
        return None
    for part in reversed(in_order(term)):
        if all(excludes(other, _condition(term - {part})) for other in others):
            term -= {part}
    return _condition(term)


def _union(a: Need, b: Need) -> Need:
    terms = set(a | b)
    for x, y in combinations(a | b, 2):
        differing = list(x ^ y)
        if len(differing) == 2 == len(x - y) * 2 and negate(differing[0]) is differing[1]:
            terms.add(x & y)
    terms = {term for term in terms if not any(other < term for other in terms)}
    return Need(terms if len(terms) <= _MAX_TERMS else [Term.intersection(*terms)])


def _under(need: Need, condition: Value) -> Need:
    return Need(term.union(facts(condition)) for term in need)


def _needs(loop: Loop) -> dict[Value, Need]:
    """When each value that changes in the loop is needed, operands first."""
    uses = [(value, _ALWAYS) for value in (loop.exit, *(carried.next for carried in loop.carried))]
    sums: list[Value] = []  # an address must stay a polynomial
    for statement in loop.body:
        uses.append((statement.guard, _ALWAYS))
        if isinstance(statement, Store):
            uses.append((statement.value, _under(_ALWAYS, statement.guard)))
        if isinstance(statement, Load | Store) and not is_streamed(statement, loop):
            uses.append((statement.address, _under(_ALWAYS, statement.guard)))
            sums += walk([statement.address], Poly.of(statement.address).atoms.__contains__)
        elif isinstance(statement, Load | Store | Require):
            uses.append(
                (statement.margin if isinstance(statement, Require) else statement.address, _ALWAYS)
            )
    changing = varying(loop)
    order = list(walk((value for value, _ in uses), lambda x: changing.isdisjoint(x.symbols)))
    needs: dict[Value, Need] = {}

    def use(value: Value, need: Need) -> None:
        needs[value] = _union(needs[value], need) if needs.get(value, need) != need else need

    for value, need in uses:
        use(value, need)
    for value in reversed(order):
        passed = [needs[value]] * len(value.args)
        if value.op == "select":
            passed[1:] = (_under(passed[0], x) for x in (value.args[0], negate(value.args[0])))
        for arg, need in zip(value.args, passed, strict=True):
            use(arg, need)
    needs.update(dict.fromkeys(sums, _ALWAYS))
    return {value: needs[value] for value in order}
