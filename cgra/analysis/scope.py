"""Simplifies values by what is known at one place in a nest, and reads integers as polynomials.

A narrow sum equals the same sum of its extended operands unless it wraps. That it does not is
promised by a flag, or proved from ranges, or, where the caller offers a list of `Demands`, left
for the host to check.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from cgra.analysis.conditions import facts
from cgra.analysis.constant_ranges import (
    EXACT_LIMIT,
    ConstantRanges,
    limits,
    trailing_zeros,
    weight,
)
from cgra.nest.build import all_of, cast, conjuncts, make, negate, op, resize, word
from cgra.nest.flags import flags_of, name_of
from cgra.nest.poly import Poly, is_small_product
from cgra.nest.tree import Require, Statement
from cgra.nest.value import FALSE, I1, I32, I64, TRUE, Type, Value, const, located, walk

# Margins that must be at least 0.
Demands = list[Poly]

ORDERS = frozenset({"slt", "sle", "ult", "ule"})
INTEGER_COMPARISONS = ORDERS | {"eq", "ne"}
_EXTREMES = {"smin": "sle", "smax": "sle", "umin": "ule", "umax": "ule"}
# Deeper or longer sums are data, not addresses.
_MAX_DEPTH = 32
_MAX_TERMS = 64


@dataclass(frozen=True, eq=False)
class ValueScope:
    ranges: ConstantRanges = field(default_factory=ConstantRanges)
    truths: frozenset[Value] = frozenset()
    # The symbols whose values the host can know before the launch.
    checkable: frozenset[Value] = frozenset()
    # Shared by all scopes of a nest: what some values are known to equal, wherever they are used.
    equals: dict[Value, Value] = field(default_factory=dict)
    # Likewise shared: for each result of a loop, the loop's guard.
    guards: dict[Value, Value] = field(default_factory=dict)
    _simplified: dict[Value, Value] = field(default_factory=dict, init=False)
    _numbers: dict[tuple[object, ...], tuple[Poly | None, Demands]] = field(
        default_factory=dict, init=False
    )

    def assuming(self, condition: Value) -> "ValueScope":
        """The scope where `condition` holds, which must be simplified already."""
        scope = self
        for part in _signed_first(condition):
            if part not in scope.truths:
                ranges = scope.ranges.assuming(scope.margins(part))
                scope = replace(scope, ranges=ranges, truths=scope.truths | {part})
        return scope

    def inside(self, counter: Value, count: Value | None) -> "ValueScope":
        poly = None if count is None else Poly.of(count)
        known = poly is not None and poly.symbols <= self.checkable
        checkable = self.checkable | {counter} if known else self.checkable
        return replace(self, ranges=self.ranges.inside(counter, poly), checkable=checkable)

    def requiring(self, body: Sequence[Statement]) -> "ValueScope":
        """A requirement that fails anywhere voids the whole nest, so it holds before its place."""
        margins = [x.margin for x in body if isinstance(x, Require) and x.guard is TRUE]
        return replace(self, ranges=self.ranges.assuming([*map(Poly.of, margins)]))

    @cached_property
    def gaps(self) -> list[tuple[Poly, int]]:
        """Polynomials that are negative or at least some size, as a vectoriser's tests ensure."""
        tests = (x.args for x in self.truths if x.op == "ule" and x.args[1].type == I64)
        return [(Poly.of(gap), least.signed) for least, gap in tests if least.is_const]

    def margins(self, condition: Value) -> list[Poly]:
        """Polynomials that are at least 0 where the condition holds."""
        if condition.op not in INTEGER_COMPARISONS:
            return []
        low, high = condition.args
        signed = condition.op[0] != "u"
        a, b = self.number(low, signed), self.number(high, signed)
        if not signed and b is not None and self.ranges.upper(b) < 1 << (low.type.bits - 1):
            a = self.integer(low)
            return [a, *self._margins(condition.op, a, b)]
        return [] if a is None or b is None else self._margins(condition.op, a, b)

    def _margins(self, name: str, a: Poly, b: Poly) -> list[Poly]:
        if weight(a) + weight(b) >= EXACT_LIMIT:
            return []
        if name == "ne":
            return [gap - 1 for gap in (b - a, a - b) if self.ranges.lower(gap) >= 0]
        return [b - a, a - b] if name == "eq" else [b - a - int(name.endswith("lt"))]

    def condition(self, guard: Value) -> Value:
        """A loop's guard: comparisons of polynomials, none implied by those before it."""
        scope, kept = self, []
        for part in _signed_first(guard):
            simple = scope.value(part)
            if simple.op in INTEGER_COMPARISONS and part.op in INTEGER_COMPARISONS:
                simple = scope._compare(part, widen=True) or simple
            kept.append(simple)
            scope = scope.assuming(simple)
        return all_of(*kept)

    def value(self, root: Value) -> Value:
        done = self._simplified
        for value in walk([root], done.__contains__):
            if not value.args and value in self.equals:
                done[value] = self.value(self.equals[value])
                continue
            result = located(self._simplify(value), value.location)
            if result.type == I1 and self.truths:
                result = TRUE if result in self.truths else result
                result = FALSE if negate(result) in self.truths else result
            done[value] = self.equals.get(result, result) if result.args else result
        return done[root]

    def _simplify(self, value: Value) -> Value:
        name, args = name_of(value), tuple(self._simplified[arg] for arg in value.args)
        if not args:
            return const(value.type, 0) if name == "undef" else value
        if name == "freeze":
            return args[0]
        if name in INTEGER_COMPARISONS and (simpler := self._compare(value, widen=False)):
            return simpler
        if name == "select" and (guard := self._as_guard(value)):
            return make(name, value.type, (guard, *args[1:]))
        if name in _EXTREMES:
            for small, large in (value.args, value.args[::-1]):
                if self._decide(_EXTREMES[name], small, large):
                    return self._simplified[small if name.endswith("min") else large]
        if name in ("sext", "zext") and value.type == I64 and self._is_plain(args[0]):
            poly = self.integer(value)
            if poly.degree <= 1:
                return poly.value()
        return make(name, value.type, args)

    def _as_guard(self, choice: Value) -> Value | None:
        """The test of a choice of a loop's result, if it can take the form of that loop's guard."""
        test, arm = choice.args[:2]
        if test.op not in INTEGER_COMPARISONS or arm not in self.guards:
            return None
        widened = self._compare(test, widen=True)
        return widened if widened in conjuncts(self.guards[arm]) else None

    def _is_plain(self, value: Value) -> bool:
        return value.type != I1 and value.symbols <= self.checkable | self.ranges.counts.keys()

    def _compare(self, comparison: Value, widen: bool) -> Value | None:
        name, (a, b) = comparison.op, comparison.args
        verdict = self._decide(name, a, b)
        if verdict is not None:
            return const(I1, verdict)
        is_zero_test = name in ("eq", "ne") and b.is_const and not b.bits
        if is_zero_test and name_of(a) == "or" and a.symbols <= self.ranges.counts.keys():
            # LLVM's way to write that two counters are both 0.
            both = all_of(*(self.value(op("eq", part, 0)) for part in a.args))
            return both if name == "eq" else negate(both)
        if is_zero_test and a.op == "and" and a.args[1] is word(1 << 31):
            # Likewise, that a 32-bit index which it has widened is negative.
            is_negative = op("slt", cast("trunc", self.value(a.args[0]), I32), 0)
            return is_negative if name == "ne" else negate(is_negative)
        if not (widen or (self._is_plain(self.value(a)) and self._is_plain(self.value(b)))):
            return None
        x, y = self.number(a, name[0] != "u"), self.number(b, name[0] != "u")
        if x is None or y is None or (max(x.degree, y.degree) > 1 and not widen):
            return None
        if name in ORDERS:
            strict = name.endswith("lt")
            if (inside := self._range_test(x, y - int(strict))) is not None:
                return inside
            if (inside := self._range_test(y, x - int(not strict))) is not None:
                return negate(inside)
        elif (scale := math.gcd(*x.terms.values(), *y.terms.values())) > 1:
            # Machine code compares offsets in bytes.
            x, y = (Poly((key, n // scale) for key, n in side.terms.items()) for side in (x, y))
        return op(name.replace("u", "s"), x.value(), y.value())

    def _range_test(self, index: Poly, last: Poly) -> Value | None:
        """`(unsigned)(i - 1) <= last` as the two tests that it stands for, which bound i."""
        wrapped = index.value()
        if wrapped.op != "zext" or wrapped.args[0].type != I32:
            return None
        signed = self.integer(wrapped.args[0])
        if self.ranges.counts.keys().isdisjoint(signed.atoms) or self.ranges.upper(last) >= 1 << 31:
            return None
        return all_of(op("sle", word(0), signed.value()), op("sle", signed.value(), last.value()))

    def _decide(self, name: str, a: Value, b: Value) -> bool | None:
        x, y = self.number(a, name[0] != "u"), self.number(b, name[0] != "u")
        if x is None or y is None or weight(x) + weight(y) >= EXACT_LIMIT:
            return None
        low, high = self.ranges.lower(y - x), self.ranges.upper(y - x)
        if name in ORDERS:
            least = int(name.endswith("lt"))
            return True if low >= least else False if high < least else None
        if low == high == 0:
            return name == "eq"
        return name == "ne" if low > 0 or high < 0 else None

    def integer(self, value: Value, demands: Demands | None = None, depth: int = 0) -> Poly:
        """The value read as a signed integer, exactly."""
        poly = self.number(value, True, demands, depth)
        assert poly is not None
        return poly

    def number(
        self, value: Value, signed: bool, demands: Demands | None = None, depth: int = 0
    ) -> Poly | None:
        """The value exactly. Only an unsigned i64 can fail to have a polynomial."""
        key = (value, signed, demands is None)
        if key not in self._numbers:
            own: Demands | None = None if demands is None else []
            self._numbers[key] = self._number(value, signed, own, depth), own or []
        poly, needed = self._numbers[key]
        if demands is not None:
            demands += needed
        return poly

    def _number(
        self, value: Value, signed: bool, demands: Demands | None, depth: int
    ) -> Poly | None:
        if not value.args and value in self.equals:
            return self.number(self.equals[value], signed, demands, depth)
        if value.is_const and (signed or value.type != I64 or value.signed >= 0):
            return Poly.of(value.signed if signed else value.bits)
        if value.type != I1 and depth < _MAX_DEPTH:
            for attempt in (self._promised, self._fitted):
                own: Demands | None = None if demands is None else []
                poly = attempt(value, signed, own, depth + 1)
                if poly is not None:
                    if demands is not None:
                        demands += own or []
                    return poly
        if value.type == I64 and not signed:
            return None
        return self._atom(resize(self.value(value), I64, signed))

    def _atom(self, value: Value) -> Poly:
        return Poly.of(value.signed) if value.is_const else Poly([((value,), 1)])

    def _promised(
        self, value: Value, signed: bool, demands: Demands | None, depth: int
    ) -> Poly | None:
        name, flags = name_of(value), flags_of(value)
        if name == "zext":
            return self.number(value.args[0], "nneg" in flags, demands, depth)
        if name == "sext" or ("nsw" in flags and (signed or "nuw" not in flags)):
            as_signed = True
        elif "nuw" in flags and not signed:
            as_signed = False
        else:
            return None
        if name == "shl" and not value.args[1].is_const:
            return None
        parts = [self.number(arg, as_signed, demands, depth) for arg in value.args]
        known = [part for part in parts if part is not None]
        if len(known) < len(parts):
            return None
        poly = known[0] if len(known) == 1 else _combine(name, known[0], known[1], exact=True)
        if poly is None or signed or not as_signed:
            return poly
        return poly if self.ensure(poly, demands if value.type.bits >= 32 else None) else None

    def _fitted(
        self, value: Value, signed: bool, demands: Demands | None, depth: int
    ) -> Poly | None:
        poly = self.residue(value, demands, depth)
        return poly if self.fits(poly, value.type, signed, demands) else None

    def ensure(self, margin: Poly, demands: Demands | None) -> bool:
        """Whether the margin is at least 0, or can be checked to be."""
        if self.ranges.lower(margin) >= 0:
            return True
        if demands is None or not margin.symbols <= self.checkable:
            return False
        if weight(margin) >= EXACT_LIMIT or self.ranges.upper(margin) < 0:
            return False
        demands.append(margin)
        return True

    def fits(self, poly: Poly, type_: Type, signed: bool, demands: Demands | None) -> bool:
        """Whether a polynomial fits a type.

        Bytes and halves often wrap on purpose, so nothing is demanded of them.
        """
        low, high = limits(type_, signed)
        if self.ranges.within(poly, (low, min(high, (1 << 63) - 1))):
            return True
        if demands is None or type_.bits < 32 or not poly.symbols <= self.checkable:
            return False
        if weight(poly) >= 1 << (31 if type_ == I32 else 40):
            return False
        if type_ == I64:  # the host's checks take it that sizes do not overflow 64 bits
            return signed or self.ensure(poly, demands)
        return self.ensure(poly - low, demands) and self.ensure(-poly + high, demands)

    def residue(self, value: Value, demands: Demands | None = None, depth: int = 0) -> Poly:
        """A polynomial equal to the value modulo its width."""
        key = (value, demands is None)
        if key not in self._numbers:
            own: Demands | None = None if demands is None else []
            poly = self._residue(value, own, depth + 1) if depth < _MAX_DEPTH else None
            if poly is None:
                poly, own = self._atom(cast("sext", self.value(value), I64)), None
            self._numbers[key] = poly, own or []
        poly, needed = self._numbers[key]
        assert poly is not None
        if demands is not None:
            demands += needed
        return poly

    def _residue(self, value: Value, demands: Demands | None, depth: int) -> Poly | None:
        name, args = name_of(value), value.args
        if value.type == I1:
            return None
        if not args and value in self.equals:
            return self.residue(self.equals[value], demands, depth)
        if name in ("sext", "zext"):
            signed = name == "sext" or "nneg" in flags_of(value)
            return self.number(args[0], signed, demands, depth)
        if name == "trunc":
            return self.residue(args[0], demands, depth)
        if name in ("add", "sub", "mul") or (name == "shl" and args[1].is_const):
            a, b = (self.residue(arg, demands, depth) for arg in args)
            if name == "shl":
                b = Poly.of(args[1].bits % value.type.bits)
            return _combine(name, a, b, exact=False)
        if name in ("and", "or", "xor", "ashr", "lshr") and args[1].is_const:
            own: Demands | None = None if demands is None else []
            if (poly := self._bitwise(value, own, depth)) is not None:
                if demands is not None:
                    demands += own or []
                return poly
        if name == "udiv" and value.type == I64 and args[1].is_const and args[1].signed > 0:
            dividend = self.residue(args[0], None, depth)
            quotient, remainder = dividend.divide(Poly.of(args[1]))
            if not remainder and self.fits(dividend, I64, False, None):
                return quotient
        if name == "or" and (total := self._disjoint_sum(value, depth)) is not None:
            return total
        simple = self.value(value)
        if name == "select" and (condition := self.value(args[0])).is_const:
            return self.residue(args[1 if condition is TRUE else 2], demands, depth)
        if name in _EXTREMES:
            for arg in args:
                if self.value(arg) is simple:
                    return self.residue(arg, demands, depth)
        return None if simple is value else self.residue(simple, demands, depth)

    def _disjoint_sum(self, value: Value, depth: int) -> Poly | None:
        """An `or` of terms that have no bit in common, such as a row and a column."""
        total, taken = Poly(), 0
        for term in walk([value], lambda node: node.op != "or"):
            for arg in (operand for operand in term.args if operand.op != "or"):
                part = self.residue(arg, None, depth)
                if not self.ranges.within(part, (0, limits(value.type, True)[1])):
                    return None
                bits = (1 << self.ranges.upper(part).bit_length()) - 1
                bits &= -1 << min(trailing_zeros(part), value.type.bits)
                if bits & taken:
                    return None
                total, taken = total + part, taken | bits
        return total

    def _lies_under(self, poly: Poly, mask: int) -> bool:
        """Whether every bit that it may have set is in the mask."""
        filled = mask | (1 << min(trailing_zeros(poly), 62)) - 1
        return mask > 0 and self.ranges.within(poly, (0, filled & ~(filled + 1)))

    def _bitwise(self, value: Value, demands: Demands | None, depth: int) -> Poly | None:
        """The sums, casts and exact divisions that LLVM writes with bits."""
        name, (operand, constant) = value.op, value.args
        poly = self.residue(operand, demands, depth)
        zeros = trailing_zeros(poly)
        if name in ("or", "xor"):
            if name == "xor" and constant.signed == -1:
                return -poly - 1
            if name == "xor" and self._lies_under(poly, constant.signed):
                return -poly + constant.bits
            rest = poly - poly.offset
            is_free = constant.bits >> trailing_zeros(rest) == 0
            if is_free:
                offset = poly.offset
                return rest + (offset | constant.bits if name == "or" else offset ^ constant.bits)
            return None
        if name == "and":
            if constant.bits >> trailing_zeros(poly - poly.offset) == 0:
                return Poly.of(poly.offset & constant.bits)
            if self._lies_under(poly, constant.signed):
                return poly
            mask = constant.bits | (1 << min(zeros, value.type.bits)) - 1
            if mask & mask + 1:
                return None
            width = Type(mask.bit_length())
            if width.bits == value.type.bits:
                return poly
            if width.bits >= 32:  # i - 1 is written i + 0xffffffff under such a mask
                poly += const(width, poly.offset).signed - poly.offset
            scale = width.bits - 32  # of an unsigned index that has been multiplied by a size
            if 0 <= scale <= zeros and not any(f % (1 << scale) for f in poly.terms.values()):
                return poly if self.fits(_shifted(poly, scale), I32, False, demands) else None
            return poly if width.bits and self.fits(poly, width, False, None) else None
        shift, signed = constant.bits % value.type.bits, name == "ashr"
        if value.type == I64 and shift <= 32 and not any(f % 2**32 for f in poly.terms.values()):
            low_half = _shifted(poly, 32)
            if self.fits(low_half, I32, signed, demands):
                return low_half * (1 << 32 - shift)
        divides = not any(f % (1 << shift) for monomial, f in poly.terms.items() if monomial)
        if divides and self.fits(poly, value.type, signed, None):
            return _shifted(poly, shift)
        return None


def _shifted(poly: Poly, shift: int) -> Poly:
    return Poly((monomial, factor >> shift) for monomial, factor in poly.terms.items())


def _combine(name: str, a: Poly, b: Poly, exact: bool) -> Poly | None:
    if name == "shl":
        if not 0 <= b.offset < 63:
            return None
        name, b = "mul", Poly.of(1 << b.offset)
    if name == "mul":
        if not is_small_product(a, b):
            return None
        return None if exact and weight(a) * weight(b) >= EXACT_LIMIT else a * b
    if len(a.terms) + len(b.terms) > _MAX_TERMS or (exact and weight(a) + weight(b) >= EXACT_LIMIT):
        return None
    return a + b if name == "add" else a - b


def _signed_first(condition: Value) -> list[Value]:
    """A condition's facts, the signed comparisons first.

    Signs, once known, let the other comparisons be read.
    """
    return sorted(facts(condition), key=lambda part: part.op not in ("slt", "sle"))
