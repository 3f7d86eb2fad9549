"""Guesses the one iteration of which a vectorised or unrolled loop's body is several copies.

Nothing here need be right: `pieces.py` proves each guess before it is used.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce

from cgra.analysis.scope import ValueScope
from cgra.nest.build import ASSOCIATIVE, Substitution, cast, make, op
from cgra.nest.edit import roots, size
from cgra.nest.poly import Poly
from cgra.nest.tree import Access, Carried, Load, Loop, Require, Store, rewrite_loop
from cgra.nest.value import I64, Value, located, symbol, walk
from cgra.passes.devectorise.canonical import Canonical
from cgra.passes.devectorise.trace import Memory

_MAX_COPIES = 256
_MAX_GUESSES = 6
_MAX_SHARE = 0.8
_SMALL_WORK = 100  # operations

Term = tuple[str, Value]  # how it is combined, and what


def slope(access: Access, counter: Value) -> Poly:
    """What an iteration adds to the address; nothing, unless that is all that changes."""
    poly = Poly.of(access.address)
    return poly.coefficient(counter)


def reindex(loop: Loop, change: Callable[[Poly], Poly]) -> Loop:
    """The loop with `change` applied to each sum that has the counter as a term."""
    counter, scope, rewritten = loop.counter, ValueScope(), Substitution()
    for value in walk(roots([loop]), lambda value: counter not in value.symbols):
        is_sum = value is counter or value.op in ("add", "sub", "mul", "shl", "trunc")
        poly = scope.residue(value) if is_sum and value.type.bits > 1 else Poly()
        is_index = value.type == I64 or all(x.key <= counter.key for x in value.symbols)
        if counter in poly.atoms and is_index:
            inner = {x: rewritten(x) for x in poly.atoms if x is not counter}
            rewritten[value] = cast("trunc", change(poly).replace(inner).value(), value.type)
        elif value.args:
            args = tuple(map(rewritten, value.args))
            rewritten[value] = located(make(value.op, value.type, args), value.location)
    return rewrite_loop(loop, rewritten)


def reduction(carried: Carried) -> tuple[str, list[Term]] | None:
    """The operation and the other operands, if the value is only accumulated into."""
    name = {"sub": "add", "fsub": "fadd"}.get(carried.next.op, carried.next.op)
    if name not in ASSOCIATIVE and not (name == "fadd" and carried.reassociable):
        return None
    inverse = {"add": "sub", "fadd": "fsub"}.get(name)
    terms: list[Term] = []
    pending = [(name, carried.next)]
    while pending and len(terms) <= 4 * _MAX_COPIES:
        how, value = pending.pop()
        if value.op in (name, inverse):
            flipped = how if value.op == name else (name if how == inverse else value.op)
            pending += [(flipped, value.args[1]), (how, value.args[0])]
        else:
            terms.append((how, value))
    own = [term for term in terms if carried.value in term[1].symbols]
    if pending or own != [(name, carried.value)]:
        return None
    return name, [term for term in terms if term not in own]


def single_iterations(loop: Loop, memory: Memory) -> Iterator[Loop]:
    """Loops with as many more iterations as they have less in each, the smallest first."""
    moving = [x for x in loop.body if isinstance(x, Load | Store) and slope(x, loop.counter)]
    factors = (f for access in moving for f in slope(access, loop.counter).terms.values())
    stride = math.gcd(*factors)
    addresses = {Poly.of(access.address) for access in moving}
    for copies in range(min(stride, len(moving), _MAX_COPIES), 1, -1):
        if stride % copies:
            continue
        steps = ((Poly.of(x.address), _divided(slope(x, loop.counter), copies)) for x in moving)
        if all(at + step in addresses or at - step in addresses for at, step in steps):
            roller = _Roller(loop, copies, memory)
            # Work that the slower counter no longer moves differs between iterations, not copies.
            if size(loop) - size(roller.loop) <= max(size(loop) // 2, _SMALL_WORK):
                yield from roller.guesses()


def _divided(poly: Poly, copies: int) -> Poly:
    return Poly((monomial, factor // copies) for monomial, factor in poly.terms.items())


class _Roller:
    def __init__(self, loop: Loop, copies: int, memory: Memory) -> None:
        counter = loop.counter

        def rescale(poly: Poly) -> Poly:
            rate = poly.coefficient(counter)
            return poly + (_divided(rate, copies) - rate) * counter

        assert loop.count is not None
        # The counter now counts copies, but the body is still right only at multiples of them.
        self.loop = replace(reindex(loop, rescale), count=(Poly.of(loop.count) * copies).value())
        self.copies, self.memory = copies, memory
        self._shifted: dict[int, Canonical] = {}

    def shifted(self, distance: int) -> Canonical:
        """Gives a value as it would be some copies later, if no store came between."""
        if distance not in self._shifted:
            counter, memory = self.loop.counter, self.memory
            canonical = memory.canonical(
                {counter: memory.algebra.sum(Poly.of(counter) + distance, I64)}
            )
            for statement in self.loop.body:
                if isinstance(statement, Load):
                    place = memory.place(statement, canonical)
                    canonical.known[statement.value] = memory.read(place, statement.value.type)
            self._shifted[distance] = canonical
        return self._shifted[distance]

    def _first(self, values: Sequence[Value]) -> list[bool]:
        """Which of them are not the next copy of another."""
        later = set(map(self.shifted(1), values))
        return [self.shifted(0)(value) not in later for value in values]

    def guesses(self) -> Iterator[Loop]:
        loop, stores = self.loop, self._first_stores()
        sums, chains = self._reductions()
        options = itertools.product(*map(self._after_first_copy, chains))
        for nexts in itertools.islice(options, _MAX_GUESSES):
            firsts = dict(zip((variable.next for variable in chains), nexts, strict=True))
            body = [
                replace(x, value=firsts.get(x.value, x.value)) if isinstance(x, Store) else x
                for x in loop.body
                if not isinstance(x, Store) or x in stores
            ]
            carried = (*sums, *(replace(x, next=firsts[x.next]) for x in chains))
            guess = _without_dead_loads(replace(loop, body=tuple(body), carried=carried))
            # Results that share most of their work are not copies, and are slow to compare.
            if size(guess) <= _MAX_SHARE * size(loop):
                yield guess

    def _first_stores(self) -> list[Store]:
        stores = [statement for statement in self.loop.body if isinstance(statement, Store)]
        moving = [store for store in stores if slope(store, self.loop.counter)]
        firsts = self._first([store.address for store in moving])
        # Those that go to a fixed or computed place are still in the order of the copies.
        others = [store for store in stores if store not in moving]
        if len(others) % self.copies == 0:
            others = others[: len(others) // self.copies]
        return [*itertools.compress(moving, firsts), *others]

    def _reductions(self) -> tuple[list[Carried], list[Carried]]:
        """One accumulator for each set of partial sums, and the carried values of other kinds."""
        found = {carried: shape for carried in self.loop.carried if (shape := reduction(carried))}
        groups: list[list[Carried]] = []
        for carried, (name, terms) in found.items():
            near = {self.shifted(distance)(x) for _, x in terms for distance in (-1, 1)}
            joined = [
                group
                for group in groups
                if found[group[0]][0] == name
                if any(self.shifted(0)(x) in near for other in group for _, x in found[other][1])
            ]
            groups = [group for group in groups if group not in joined]
            groups.append([*itertools.chain(*joined), carried])
        sums, chains = [], [carried for carried in self.loop.carried if carried not in found]
        for group in groups:
            terms = [term for member in group for term in found[member][1]]
            first = list(itertools.compress(terms, self._first([x for _, x in terms])))
            if len(first) * self.copies != len(terms) or self._is_used_inside(group):
                chains += group
                continue
            value = symbol(group[0].value.type, group[0].value.name)
            next_ = reduce(lambda total, term: op(term[0], total, term[1]), first, value)
            sums.append(replace(group[0], value=value, next=next_))
        return sums, chains

    def _is_used_inside(self, group: list[Carried]) -> bool:
        values = {member.value for member in group}
        others = [carried.next for carried in self.loop.carried if carried not in group]
        return any(not values.isdisjoint(x.symbols) for x in roots(self.loop.body) + others)

    def _after_first_copy(self, carried: Carried) -> list[Value]:
        """The values that may be what the first copy passes to the second."""
        last, now, then = carried.next, self.shifted(0), self.shifted(self.copies - 1)
        state = {variable.value for variable in self.loop.carried}
        if state.isdisjoint(last.symbols):
            alike = (x for x in walk(roots([self.loop])) if (x.op, x.type) == (last.op, last.type))
            return [candidate for candidate in alike if then(candidate) is now(last)][:1]
        loads = {
            x.value for x in self.loop.body if isinstance(x, Load) and slope(x, self.loop.counter)
        }
        read = {now(load) for load in last.symbols & loads}
        candidates = [
            node
            for node in walk([last], lambda value: state.isdisjoint(value.symbols))
            if (node.op, node.type) == (last.op, last.type) and node is not last
            if all(then(load) in read for load in node.symbols & loads)
        ]
        return candidates[::-1] if read else candidates


def _without_dead_loads(loop: Loop) -> Loop:
    live = set[Value]().union(*(carried.next.symbols for carried in loop.carried))
    body = []
    for statement in reversed(loop.body):
        if isinstance(statement, Load) and statement.value not in live:
            continue
        if not isinstance(statement, Require):
            live.update(*(value.symbols for value in roots([statement])))
        body.append(statement)
    return replace(loop, body=tuple(reversed(body)))
