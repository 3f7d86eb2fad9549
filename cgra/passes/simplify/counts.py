"""Trip counts, solved from the conditions on which loops exit."""

from dataclasses import replace

from cgra.analysis.constant_ranges import limits, trailing_zeros
from cgra.analysis.scope import INTEGER_COMPARISONS, ORDERS, Demands, ValueScope
from cgra.nest.build import cast, make, negate, op, resize, substitute
from cgra.nest.flags import flags_of
from cgra.nest.poly import Poly
from cgra.nest.tree import Loop, varying
from cgra.nest.value import FALSE, I1, I32, I64, TRUE, Type, Value, const, walk

_LOGIC = ("and", "or", "xor", "select")
# With a shorter step, no program lives to see a 64-bit variable wrap around.
_LONG_STEP = 1 << 24


def solve_count(loop: Loop, outer: ValueScope, demands: Demands) -> tuple[Value | None, Value]:
    """The count, and the exit that remains beside it. `outer` knows that the guard holds."""
    counts = [] if loop.count is None else [outer.residue(loop.count, demands)]
    remaining = loop.exit
    solver = _Solver(loop, outer, is_only_exit=not counts and remaining.op in INTEGER_COMPARISONS)
    for test in _sufficient(loop.exit):
        needed: Demands = []
        last = solver.last_iteration(test, needed)
        if last is not None:
            counts.append(last + 1)
            demands += needed
            remaining = _given(remaining, test, FALSE)
    count: Value | None = None
    for candidate in counts:
        # From any start below its stride, a strided loop may run equally often.
        if (least := outer.ranges.lower(candidate)) == outer.ranges.upper(candidate):
            candidate = Poly.of(least)
        plain = _unclamped(candidate, outer, demands).value()
        count = plain if count is None else outer.value(op("smin", count, plain))
    return count, remaining


def _given(condition: Value, test: Value, outcome: Value) -> Value:
    """The condition with the test's outcome put in.

    Only the logic is rebuilt: the rest may carry flags.
    """
    known = {test: outcome, negate(test): negate(outcome)}
    for part in walk([condition], lambda value: value in known or value.op not in _LOGIC):
        known[part] = make(part.op, I1, tuple(known.get(arg, arg) for arg in part.args))
    return known.get(condition, condition)


def _sufficient(exit_: Value) -> list[Value]:
    """The comparisons that end the loop whatever else holds."""
    logic = walk([exit_], lambda value: value.op not in _LOGIC)
    leaves = dict.fromkeys([exit_, *(arg for part in logic for arg in part.args)])
    tests = (x for leaf in leaves if leaf.op in INTEGER_COMPARISONS for x in (leaf, negate(leaf)))
    return [test for test in dict.fromkeys(tests) if _ends(exit_, test)]


def _ends(exit_: Value, test: Value) -> bool:
    """Jump threading leaves exits such as `i == 99 && i != 0`, which the equality decides."""
    rest = _given(exit_, test, TRUE)
    is_pinned = test.op == "eq" and test.args[1].is_const
    return rest is TRUE or (is_pinned and substitute(rest, {test.args[0]: test.args[1]}) is TRUE)


def _unclamped(count: Poly, scope: ValueScope, demands: Demands) -> Poly:
    """The count n for the max(n, 1) of a loop that runs at least once, if the host can check n."""
    for atom in count.atoms:
        clamp = atom.args[0] if atom.op in ("sext", "zext") else atom
        if clamp.op not in ("smax", "umax") or not clamp.args[1].is_const:
            continue
        size, least = clamp.args
        is_floor = count.coefficient(atom).constant == 1 and 0 <= least.signed <= 2
        if is_floor and size.symbols.isdisjoint(scope.ranges.counts):
            needed: Demands = []
            poly = scope.integer(size, needed)
            if scope.ensure(poly - least.signed, needed):
                demands += needed
                count = count.replace({atom: poly})
    return count


class _Solver:
    def __init__(self, loop: Loop, outer: ValueScope, is_only_exit: bool) -> None:
        self.counter, self.varying = loop.counter, varying(loop)
        self.outer, self.is_only_exit = outer, is_only_exit
        # What is demanded of the counter is checked over the count that results. By induction
        # over the iterations, that count is then the true one.
        inside = outer.inside(loop.counter, None)
        self.scope = replace(inside, checkable=outer.checkable | {loop.counter})

    def last_iteration(self, exit_: Value, demands: Demands) -> Poly | None:
        """The counter's value when the condition first holds."""
        if self.scope.value(exit_) is TRUE:
            return Poly()
        if exit_.op == "eq":
            last = self._until_equal(exit_.args[0], exit_.args[1], demands)
        elif exit_.op in ORDERS:
            last = self._until_ordered(exit_, demands)
        else:
            return None
        if last is None:
            return None
        is_assumed = any(self.counter in demand.symbols for demand in demands)
        if is_assumed and not last.symbols <= self.outer.checkable:
            return None
        # Behind another exit the bound may be meaningless, yet a count must be positive. So may
        # one that only a wrap-around reaches, and over no iterations every demand would hold.
        is_positive = self.is_only_exit and not is_assumed
        return last if is_positive or self.outer.ensure(last, demands) else None

    def _line(self, poly: Poly) -> tuple[Poly, Poly] | None:
        """The slope and start of a polynomial that varies only with the counter, and linearly."""
        slope, start = poly.coefficient(self.counter), poly.replace({self.counter: 0})
        is_line = slope and self.varying.isdisjoint(slope.symbols | start.symbols)
        return (slope, start) if is_line else None

    def _exactly(self, residue: Poly, type_: Type, signed: bool, demands: Demands | None) -> Poly:
        needed: Demands | None = None if demands is None else []
        if self.outer.fits(residue, type_, signed, needed):
            if demands is not None:
                demands += needed or []
            return residue
        return Poly.of(resize(cast("trunc", residue.value(), type_), I64, signed))

    def _until_equal(self, a: Value, b: Value, demands: Demands) -> Poly | None:
        if a.op == "and" and a.args[1] is b is const(I64, (1 << 32) - 1):  # an int, down to -1
            a, b = cast("trunc", a.args[0], I32), const(I32, -1)
        line = self._line(self.scope.residue(a, demands) - self.scope.residue(b, demands))
        if line is None or (step := line[0].constant) is None:
            return None
        distance, step = (-line[1], step) if step > 0 else (line[1], -step)
        if a.type == I64 and step >= _LONG_STEP:
            return _wrapping_quotient(distance, step)
        # To step over the bound is then undefined, or means a loop that never ends.
        is_promised = a.type == I64 or self._is_promised(a) or self._is_promised(b)
        cannot_wrap = self.is_only_exit and is_promised
        if step >= 1 << (a.type.bits - 1):
            return None
        if not (a.type == I64 and self.is_only_exit):
            distance = self._exactly(distance, a.type, False, demands)
        is_multiple = step & (step - 1) == 0 and 1 << trailing_zeros(distance) >= step
        if not (is_multiple or cannot_wrap or _divides(step, distance)):
            remainder = Poly.of(op("urem", distance.value(), step))
            if not self.outer.ensure(-remainder, demands):
                return None
        return _quotient(distance, Poly.of(step))

    def _is_promised(self, value: Value) -> bool:
        """Whether it is an induction variable that does not wrap, plus constants."""
        while value.op.startswith("add") and value.args[1].is_const:
            value = value.args[0]
        closed = self.scope.equals.get(value) if value in self.varying else None
        return closed is not None and bool(flags_of(closed))

    def _until_ordered(self, exit_: Value, demands: Demands) -> Poly | None:
        needed: Demands = []
        line = self._approach(exit_, needed)
        if line is None:
            needed = []
            low, high = (self.scope.number(side, exit_.op[0] == "s", needed) for side in exit_.args)
            if low is None or high is None:
                return None
            line = self._line(high - low - int(exit_.op.endswith("lt")))
        if line is None or not self.outer.ensure(line[0] - 1, needed):
            return None
        demands += needed
        step, start = line
        distance = step - 1 - start
        if self.outer.ranges.lower(distance) < 0:
            clamped = Poly.of(op("smax", distance.value(), 0))
            distance = _unclamped(clamped + 1, self.outer, demands) - 1
        return _quotient(distance, step)

    def _approach(self, exit_: Value, demands: Demands) -> tuple[Poly, Poly] | None:
        """The exit's margin as a line, when one side must meet the other before it can wrap."""
        signed, strict = exit_.op[0] == "s", int(exit_.op.endswith("lt"))
        low, high = exit_.args
        type_ = low.type
        for moving, bound, sign in ((high, low, 1), (low, high, -1)):
            if any(flags_of(part) for part in walk([self.scope.equals.get(moving, moving)])):
                continue  # the flags give a simpler start
            line = self._line(self.scope.residue(moving))
            limit = self.outer.number(bound, signed, demands) if self._is_fixed(bound) else None
            if line is None or limit is None or (type_ == I64 and not signed):
                continue
            step = (line[0].constant or 0) * sign
            furthest = limit + sign * (step - 1 + strict)
            if step > 0 and self.outer.ranges.within(furthest, limits(type_, signed)):
                start = self._exactly(line[1], type_, signed, demands)
                if type_ != I64 or self.outer.ranges.within(start, limits(I64, signed)):
                    return Poly.of(step), (start - limit) * sign - strict
        return None

    def _is_fixed(self, value: Value) -> bool:
        return self.varying.isdisjoint(value.symbols)


def _divides(step: int, poly: Poly) -> bool:
    return not any(factor % step for factor in poly.terms.values())


def _wrapping_quotient(distance: Poly, step: int) -> Poly | None:
    """The least n for which n * step is the distance, modulo 2**64.

    gcc ends a loop by any of its induction variables, such as the counter times a hash's constant.
    """
    power = step & -step
    scaled = distance * pow(step // power, -1, 1 << 64)
    if not _divides(power, scaled):
        return None
    if scaled.constant is not None:
        last = scaled.constant % (1 << 64) // power
        return Poly.of(last) if last < 1 << 62 else None
    count = _quotient(scaled, Poly.of(power))
    is_plain = power < 1 << 32 and all(abs(x) < _LONG_STEP for x in count.terms.values())
    return count if is_plain else None


def _quotient(dividend: Poly, divisor: Poly) -> Poly:
    """The quotient rounded down, for a dividend that is not negative."""
    step = divisor.constant
    if step is None:
        return Poly.of(op("udiv", dividend.value(), divisor.value()))
    if _divides(step, dividend - dividend.offset):
        return Poly((monomial, factor // step) for monomial, factor in dividend.terms.items())
    # (n - step) / step + 1 is the usual count: let the ones cancel.
    whole = min(dividend.offset // step, 0)
    rest = (dividend - whole * step).value()
    if step & (step - 1):
        return Poly.of(op("udiv", rest, step)) + whole
    return Poly.of(op("lshr", rest, step.bit_length() - 1)) + whole
