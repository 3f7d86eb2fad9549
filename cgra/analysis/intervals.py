"""Ranges of values that are not polynomials: masks, remainders, clamps and running totals."""

from typing import TYPE_CHECKING

from cgra.analysis.estimates import LoopStack
from cgra.analysis.reductions import contribution
from cgra.nest.build import conjuncts, negate, op, resize, word
from cgra.nest.poly import Poly
from cgra.nest.value import I64, TRUE, Value

if TYPE_CHECKING:
    from cgra.analysis.ranges import Ranges

# The ends are signed, and None where there is no bound.
Interval = tuple[Value | None, Value | None]

_UNBOUNDED: Interval = (None, None)
# A constant range wider than this says nothing that the type did not.
_WIDEST = 1 << 24
_DEEPEST = 12
# Sums of 64 bits cannot overflow while their operands are within the first of these, and products
# while they are within the second, or within the first and a constant up to the third.
_LARGEST_TERM, _LARGEST_FACTOR, _LARGEST_CONSTANT = 1 << 40, 1 << 31, 1 << 22
# An index with no more values than this, by its form alone, is not worth a check to narrow it.
_FEW_VALUES = 1 << 10


class Intervals:
    """Ranges of values over the loops of `path` from `depth` on, where `guard` holds.

    Checks go to `ranges`.
    """

    def __init__(self, ranges: "Ranges", path: LoopStack, depth: int, guard: Value) -> None:
        self.ranges, self.path, self.depth, self.guard = ranges, path, depth, guard
        self.inside = ranges.facts.inside(path, depth)
        self.known: dict[Value, Interval] = {}
        self.nesting = 0

    def of(self, value: Value) -> Interval:
        if value.type.is_float or self.nesting > _DEEPEST:
            return _UNBOUNDED
        if value.symbols.isdisjoint(self.inside):
            return (resize(value, I64, signed=True),) * 2
        if value not in self.known:
            self.known[value] = _UNBOUNDED
            self.nesting += 1
            low, high = self._guarded(value, self._computed(value))
            self.nesting -= 1
            if value.type.bits <= 16:
                limit = 1 << (value.type.bits - 1)
                low, high = low or word(-limit), high or word(limit - 1)
            self.known[value] = _useful(low), _useful(high)
        return self.known[value]

    def _guarded(self, value: Value, interval: Interval) -> Interval:
        low, high = interval
        for condition in conjuncts(self.guard):
            if condition.op not in ("slt", "sle", "ult", "ule") or value not in condition.args:
                continue
            strict = int(condition.op.endswith("lt"))
            other = condition.args[condition.args[0] is value]
            if not other.symbols.isdisjoint(self.inside):
                continue
            limit = resize(other, I64, signed=True)
            if condition.args[1] is value:
                low = low or (op("add", limit, strict) if condition.op[0] == "s" else None)
            elif condition.op[0] == "s":
                high = high or op("sub", limit, strict)
            elif self._assume(limit):
                low, high = word(0), op("sub", limit, strict)
        return low, high

    def _given(self, test: Value, value: Value) -> Interval:
        """Where a comparison holds, as in the second arm of `i < 0 ? 0 : min(i, n - 1)`."""
        moving = [side for side in test.args if not side.symbols.isdisjoint(self.inside)]
        if (
            test.op not in ("slt", "sle")
            or len(moving) != 1
            or moving[0] not in (value, *value.args)
        ):
            return self.of(value)
        is_below, strict = moving[0] is test.args[0], int(test.op == "slt")
        limit = op("add", resize(test.args[is_below], I64, True), -strict if is_below else strict)
        low, high = self.of(moving[0])
        narrowed = Intervals(self.ranges, self.path, self.depth, self.guard)
        narrowed.nesting = self.nesting
        narrowed.known[moving[0]] = (
            (low, _both("smin", high, limit) or limit)
            if is_below
            else (_both("smax", low, limit) or limit, high)
        )
        return narrowed.of(value)

    def _assume(self, margin: Value | None) -> bool:
        outer = self.path[: self.depth]
        reason = "an index neither wraps nor changes sign"
        return margin is not None and self.ranges.require(Poly.of(margin), outer, "source", reason)

    def _fitted(self, low: Value | None, high: Value | None, bits: int) -> Interval:
        """The exact range, provided that the type holds it."""
        if low is None or high is None:
            return _UNBOUNDED
        limit = 1 << (bits - 1)
        margins = op("add", low, limit), op("sub", word(limit - 1), high)
        return (low, high) if bits == 64 or all(map(self._assume, margins)) else _UNBOUNDED

    def _computed(self, value: Value) -> Interval:
        name, bits = value.op, value.type.bits
        if name == "symbol":
            return self._symbol(value)
        if name == "select":
            tests = value.args[0], negate(value.args[0])
            (a, b), (c, d) = map(self._given, tests, value.args[1:])
            return _both("smin", a, c), _both("smax", b, d)
        if (top := _top_by_form(value)) is not None:
            return word(0), word(top)
        low, high = self.of(value.args[0])
        if name == "sext":
            return low, high
        if name == "trunc":
            return self._fitted(low, high, bits) if bits > 16 else _UNBOUNDED
        if name == "zext":
            narrow = value.args[0].type.bits
            if low and (low.is_const or narrow > 16) and self._assume(low):
                return low, high
            return word(0), word((1 << narrow) - 1)
        if name in ("ctlz", "cttz", "ctpop"):
            return word(0), word(bits)
        if len(value.args) != 2:
            return _UNBOUNDED
        return self._binary(name, bits, (low, high), self.of(value.args[1]))

    def _binary(self, name: str, bits: int, left: Interval, right: Interval) -> Interval:
        (a, b), (c, d) = left, right
        number = c.signed if c and c is d and c.is_const else None
        if bits == 64 and not self._cannot_overflow(name, left, right, number):
            return _UNBOUNDED
        if name == "add":
            return self._fitted(_both("add", a, c), _both("add", b, d), bits)
        if name == "sub":
            return self._fitted(_both("sub", a, d), _both("sub", b, c), bits)
        if name in ("mul", "shl") and number is not None:
            factor = word(number if name == "mul" else 1 << number % bits)
            ends = _both("mul", a, factor), _both("mul", b, factor)
            return self._fitted(*(ends if factor.signed >= 0 else ends[::-1]), bits)
        if name == "mul" and b and d and self._assume(a) and self._assume(c):
            return self._fitted(_both("mul", a, c), op("mul", b, d), bits)
        if name == "smin":
            return _both(name, a, c), _both(name, b, d) or b or d
        if name == "smax":
            return _both(name, a, c) or a or c, _both(name, b, d)
        if name in ("and", "umin"):
            for low, high in (right, left):
                if high and self._assume(low):
                    return word(0), high
        if name in ("or", "xor") and a and b and c and d and all(x.is_const for x in (a, b, c, d)):
            top = (1 << max(b.signed, d.signed).bit_length()) - 1
            return (word(0), word(top)) if min(a.signed, c.signed) >= 0 else _UNBOUNDED
        if name in ("urem", "srem") and d and self._assume(c and op("sub", c, 1)):
            top_value = op("sub", d, 1)
            positive = name == "urem" or bool(a and a.is_const and a.signed >= 0)
            return word(0) if positive else op("sub", word(0), top_value), top_value
        if name in ("ashr", "sdiv", "lshr", "udiv") and number is not None and number > 0:
            if name in ("ashr", "sdiv") or (b and self._assume(a)):
                return _both(name, a, c), _both(name, b, c)
            return word(0), word((1 << bits) - 1 >> number if name == "lshr" else _WIDEST + 1)
        if name in ("sdiv", "udiv") and b and c and d and self._assume(a):
            is_positive = self._assume(op("sub", c, 1))
            return (_both(name, a, d), op(name, b, c)) if is_positive else _UNBOUNDED
        return _UNBOUNDED

    def _cannot_overflow(
        self, name: str, left: Interval, right: Interval, number: int | None
    ) -> bool:
        """Whether an operation stays within 64 bits.

        Ends are computed in 64 bits themselves, so an overflow would not show in them.
        """
        if name in ("add", "sub"):
            return self._assume_within(_LARGEST_TERM, *left, *right)
        if name in ("mul", "shl") and number is not None:
            factor = abs(number) if name == "mul" else 1 << number % 64
            return factor <= _LARGEST_CONSTANT and self._assume_within(_LARGEST_TERM, *left)
        return name != "mul" or self._assume_within(_LARGEST_FACTOR, *left, *right)

    def _assume_within(self, limit: int, *ends: Value | None) -> bool:
        known = [end for end in ends if end is not None]
        margins = (op(name, word(limit), end) for end in known for name in ("add", "sub"))
        return len(known) == len(ends) and all(map(self._assume, margins))

    def _symbol(self, value: Value) -> Interval:
        for level in range(self.depth, len(self.path)):
            loop = self.path[level]
            if value is loop.counter:
                span = self.ranges.span(Poly.of(value), self.path, self.depth, self.guard)
                return (span[0].value(), span[1].value()) if span else _UNBOUNDED
            for carried in loop.carried:
                step = carried.value is value and contribution("add", carried.next, value)
                if step and loop.count:
                    return self._count(carried.init, step, loop.count, level)
        return _UNBOUNDED

    def _count(self, init: Value, step: Value, trips: Value, level: int) -> Interval:
        """A running total, such as the fill of a compacted array."""
        # The guard speaks of this iteration, and the steps were taken in earlier ones.
        unguarded = Intervals(self.ranges, self.path[: level + 1], self.depth, TRUE)
        unguarded.nesting = self.nesting
        (a, b), (c, d), most = unguarded.of(init), unguarded.of(step), unguarded.of(trips)[1]
        if not (c and d and most):
            return _UNBOUNDED
        if init.type == I64 and not self._assume_within(_LARGEST_FACTOR, c, d):
            return _UNBOUNDED
        before = op("sub", most, 1)
        low = _both("add", a, op("mul", op("smin", c, 0), before))
        high = _both("add", b, op("mul", op("smax", d, 0), before))
        return self._fitted(low, high, init.type.bits)


def _top_by_form(value: Value) -> int | None:
    """The limit of a mask, a remainder or a hash's high bits, which holds whatever they are of."""
    if len(value.args) != 2 or not value.args[1].is_const:
        return None
    number, bits = value.args[1].signed, value.type.bits
    if value.op == "and" and number >= 0:
        return number
    if value.op == "urem" and number > 0:
        return number - 1
    if value.op == "lshr" and 0 < number < bits and bits > 16 and 1 << bits - number <= _FEW_VALUES:
        return (1 << bits - number) - 1
    return None


def _both(name: str, a: Value | None, b: Value | None) -> Value | None:
    return a and b and op(name, a, b)


def _useful(end: Value | None) -> Value | None:
    return None if end and end.is_const and abs(end.signed) > _WIDEST else end
