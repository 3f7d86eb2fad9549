"""Branch factoring: what exclusive arms have in common runs once, behind selects on its inputs.

From each pair of equal operations in exclusive arms, the match grows down through operands for as
long as operators and dependences agree. The matches that promise most are built and priced, the
best is kept, and the search repeats, so that a third arm can join what two already share.
Nothing is kept that lengthens a recurrence.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, islice

from cgra.analysis.aliasing import Aliasing, enter
from cgra.analysis.scope import ValueScope
from cgra.analysis.slots import Units, cost, weight
from cgra.nest.build import COMMUTATIVE, make, select
from cgra.nest.tree import Loop, Nest, children
from cgra.nest.value import Value, located
from cgra.passes.arms import Arms
from cgra.passes.simplify.scalar_evolution import outermost_scope

_MAX_ROUNDS = 48
# A round's time grows with the square of the statements, so longer bodies get fewer rounds.
_LONG_BODY = 32
_MAX_PAIRS = 4000
_MAX_DEPTH = 24
_MATCHES_TRIED, _MATCHES_PRICED = 40, 10


def factor(nest: Nest, optimistic: bool, units: Units) -> Nest:
    aliasing = Aliasing(nest, optimistic)

    def visit(loop: Loop, outer: ValueScope) -> Loop:
        scope = enter(outer, loop)
        if not children(loop):
            return factor_loop(loop, aliasing, scope, units)
        body = (
            visit(statement, scope) if isinstance(statement, Loop) else statement
            for statement in loop.body
        )
        return replace(loop, body=tuple(body))

    return replace(nest, loop=visit(nest.loop, outermost_scope(nest)))


def factor_loop(loop: Loop, aliasing: Aliasing, scope: ValueScope, units: Units) -> Loop:
    best = cost(loop, units)
    for _ in range(_MAX_ROUNDS * _LONG_BODY**2 // max(len(loop.body), _LONG_BODY) ** 2):
        arms = Arms(loop, aliasing, scope)
        # Joined stores put their values under one select, which a match may then remove.
        for options in (arms.joined_accesses(), _matched(arms, units)):
            possible = filter(None, islice(options, _MATCHES_TRIED))
            priced = [
                (cost(option, units), option) for option in islice(possible, 2 * _MATCHES_PRICED)
            ]
            better = [
                (price, option)
                for price, option in priced
                if price.pressure < best.pressure and price.recurrence <= best.recurrence
            ]
            if better:
                best, loop = min(better, key=lambda option: option[0].pressure)
                break
        else:
            break
    return loop


def exclusive_pairs(arms: Arms) -> Iterator[tuple[Value, Value, Value]]:
    """Equal operations, and a condition that holds for the first and not for the second."""
    alike: dict[object, list[Value]] = {}
    for value in arms.conditional():
        alike.setdefault(_operator(value), []).append(value)
    for values in alike.values():
        for a, b in combinations(values, 2):
            ways = [(x, y, when) for x, y in ((a, b), (b, a)) if (when := arms.separator(x, y))]
            yield from sorted(ways, key=lambda way: way[2].key[1])[:1]


def _operator(value: Value) -> object:
    # A constant divisor makes a division cheap, and must stay one.
    divisor = value.args[1] if value.op[1:] in ("div", "rem") and value.args[1].is_const else None
    return value.op, value.type, tuple(arg.type for arg in value.args), divisor


def _matched(arms: Arms, units: Units) -> Iterator[Loop]:
    matchers: dict[Value, _Matcher] = {}
    chosen = {frozenset(x.args[1:]) for x in arms.needs if x.op == "select"}
    promising = []
    for a, b, condition in islice(exclusive_pairs(arms), _MAX_PAIRS):
        matcher = matchers.setdefault(condition, _Matcher(arms, condition, units))
        gain = matcher.match(a, b, _MAX_DEPTH)[0] + (frozenset((a, b)) in chosen)
        promising += [(gain, matcher, a, b)] if gain > -2 else []
    promising.sort(key=lambda option: -option[0])
    for _, matcher, a, b in promising[:_MATCHES_PRICED]:
        # The estimate counts a select once for each use, so the whole match may be better.
        for least in (-1, -3):
            shared: dict[Value, Value] = {}
            matcher.build(a, b, shared, least)
            yield from filter(None, [arms.replaced(shared)])


class _Matcher:
    def __init__(self, arms: Arms, condition: Value, units: Units) -> None:
        self.arms, self.condition, self.units = arms, condition, units
        self._matches: dict[tuple[Value, Value], tuple[float, tuple[Value, ...]]] = {}

    def match(self, a: Value, b: Value, depth: int) -> tuple[float, tuple[Value, ...]]:
        """The slots saved by sharing two operations, and the second's operands in best order."""
        if (a, b) not in self._matches:
            orders = [b.args, b.args[::-1]] if a.op in COMMUTATIVE else [b.args]
            gains = [
                sum(self._gain(x, y, depth) for x, y in zip(a.args, order, strict=True))
                for order in orders
            ]
            self._matches[a, b] = (
                weight(a, self.units) + max(gains),
                orders[gains.index(max(gains))],
            )
        return self._matches[a, b]

    def _gain(self, a: Value, b: Value, depth: int) -> float:
        if a is b:
            return 0
        if not depth or not a.args or _operator(a) != _operator(b):
            return -1
        is_exclusive = self.arms.separates(self.condition, a, b)
        return max(self.match(a, b, depth - 1)[0], -1) if is_exclusive else -1

    def build(self, a: Value, b: Value, shared: dict[Value, Value], least: float) -> Value:
        """Adds to `shared` what stands for each operation of the match."""
        args = []
        for x, y in zip(a.args, self._matches[a, b][1], strict=True):
            if x in shared and shared[x] is shared.get(y):
                args.append(shared[x])
            elif self._is_worth(x, y, least) and x not in shared and y not in shared:
                args.append(self.build(x, y, shared, least))
            else:
                args.append(select(self.condition, shared.get(x, x), shared.get(y, y)))
        shared[a] = shared[b] = located(make(a.op, a.type, tuple(args)), a.location)
        return shared[a]

    def _is_worth(self, a: Value, b: Value, least: float) -> bool:
        return (a, b) in self._matches and self._matches[a, b][0] > least
