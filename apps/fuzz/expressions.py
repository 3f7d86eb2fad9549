"""Random expressions over the values that a scope offers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from random import Random
from typing import TypeVar

from apps.fuzz import arithmetic as c
from apps.fuzz.syntax import F32, F64, I32, I64, INTEGERS, U32, U64, Expr, Type, literal, real

Choice = TypeVar("Choice")

_SMALL = (1, 2, 2, 3, 3, 4, 5, 7, 8, 10, 16, 31, 100, 255)
# On both sides of the immediate field, of 32 bits and of the sign.
_EDGES = (-1, -7, 32767, 32768, -32768, 65535, 0x7FFFFFFF, 0x9E3779B9, 0x100000001B3, 2**64 - 59)
_REALS = (0.5, 0.25, 2.0, 1.5, 0.1, 0.75, 0.299, -0.5, 3.0, -1.25)


class Dice(Random):
    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def weighted(self, weights: Mapping[Choice, float]) -> Choice:
        return self.choices(list(weights), list(weights.values()))[0]


@dataclass
class Expressions:
    dice: Dice
    leaf: Callable[[], Expr]

    def value(self, depth: int) -> Expr:
        if depth <= 0 or self.dice.chance(0.12):
            return self.leaf()
        first = self.value(depth - 1)
        if first.type.is_float:
            return self._float(first, depth - 1)
        return self._integer(first, depth - 1)

    def condition(self, depth: int = 1) -> Expr:
        dice = self.dice
        if depth > 0 and dice.chance(0.2):
            joined = dice.choice(["{0} && {1}", "{0} || {1}", "{0} && !{1}"])
            return c.truth(joined, self.condition(0), self.condition(0))
        a = self.value(dice.randint(0, depth))
        comparison = f"{{0}} {dice.choice(['<', '>', '<=', '>='])} {{1}}"
        if dice.chance(0.3) and (other := self.leaf()) != a:
            return c.truth(comparison, a, other)
        if a.type.is_float:
            return c.truth(comparison, a, real(dice.choice([0.0, 0.5, -0.25, 0.1]), a.type))
        if dice.chance(0.35):
            bits = c.bitwise("&", a, literal(dice.choice([1, 3, 4, 7])))
            return c.truth(dice.choice(["{0} == 0", "{0} != 0", "{0} != 1"]), bits)
        quarter = (a.high - a.low) // 4
        return c.truth(comparison, a, literal(dice.randint(a.low + quarter, a.high - quarter)))

    def constant(self, type: Type) -> Expr:
        if type.is_float:
            return real(self.dice.choice(_REALS), type)
        return literal(self.dice.choice(_EDGES if self.dice.chance(0.15) else _SMALL))

    def _second(self, first: Expr, depth: int) -> Expr:
        if self.dice.chance(0.3):
            return self.constant(first.type)
        return self.value(self.dice.randint(0, depth))

    def _choice(self, a: Expr, depth: int) -> Expr:
        b = self._second(a, depth)
        if self.dice.chance(0.5):
            return c.either("{2} ? {0} : {1}", a, b, self.condition(0))
        macro = self.dice.choice(["MIN", "MAX"])
        return c.either(f"{macro}({{0:bare}}, {{1:bare}})", a, b, tight=True)

    def _integer(self, a: Expr, depth: int) -> Expr:
        dice = self.dice
        weights = {"arithmetic": 10, "bitwise": 3, "shift": 3, "choice": 2.5, "cast": 1.5}
        weights |= {"divide": 1, "abs": 1, "bits": 1, "flag": 0.5, "clamp": 1, "odd": 2}
        match dice.weighted(weights):
            case "arithmetic":
                return c.arithmetic(dice.choice("++-*"), a, self._second(a, depth))
            case "bitwise":
                return c.bitwise(dice.choice("&|^^"), a, c.integer(self._second(a, depth)))
            case "shift":
                amount = c.integer(self.leaf()) if dice.chance(0.2) else literal(dice.randint(1, 7))
                return c.shift(dice.choice([">>", ">>", "<<"]), a, amount)
            case "choice":
                return self._choice(a, depth)
            case "cast":
                return c.cast(a, dice.choice(INTEGERS))
            case "divide":
                divisor = (
                    c.integer(self.leaf()) if dice.chance(0.4) else literal(dice.choice(_SMALL))
                )
                return c.divide(dice.choice("/%"), a, divisor)
            case "abs":
                return c.absolute(c.arithmetic("-", a, self._second(a, depth)))
            case "bits":
                return self._bit_trick(a)
            case "odd":
                return self._odd_width(a, c.integer(self._second(a, depth)))
            case "flag":
                return c.arithmetic("+", a, self.condition(0))
        return c.within(a, *dice.choice([(0, 255), (-128, 127), (-32768, 32767)]), saturate=True)

    def _odd_width(self, a: Expr, b: Expr) -> Expr:
        dice, bits = self.dice, self.dice.randint(2, 62)
        match dice.choice(["clamp", "wrap", "saturate", "compare"]):
            case "clamp":
                return self._clamped(a)
            case "wrap":
                template = f"WRAPPED({bits}, {{0:bare}}, {dice.choice('+-*')}, {{1:bare}})"
            case "saturate":
                template = f"SATURATED({bits}, {{0:bare}}, {{1:bare}})"
            case _:
                return c.within(Expr("({0} > {1}) - ({0} < {1})", (a, b), I32, -1, 1), 0, 3)
        return Expr(template, (a, b), I64, -(1 << bits - 1), (1 << bits - 1) - 1, tight=True)

    def _clamped(self, a: Expr) -> Expr:
        """To the range of a signed or unsigned integer of a few bits."""
        end = 1 << self.dice.randint(1, 14)
        return c.within(a, -end * self.dice.chance(0.6), end - 1, saturate=True)

    def _bit_trick(self, a: Expr) -> Expr:
        turn = self.dice.randint(1, 31)
        template, takes, gives, high = self.dice.choice(
            [
                (f"{{0}} << {turn} | {{0}} >> {32 - turn}", U32, U32, U32.high),
                (f"{{0}} >> {turn} | {{0}} << {64 - turn}", U64, U64, U64.high),
                ("~{0}", U32, U32, U32.high),
                ("__builtin_popcount({0:bare})", U32, I32, 32),
                ("{0} ? __builtin_clz({0:bare}) : 32", U32, I32, 32),
                ("{0} ? __builtin_ctzll({0:bare}) : 64", U64, I32, 64),
                ("__builtin_bswap32({0:bare})", U32, U32, U32.high),
            ]
        )
        return Expr(template, (c.cast(a, takes),), gives, 0, high)

    def _float(self, a: Expr, depth: int) -> Expr:
        dice, one = self.dice, real(1, a.type)
        weights = {"arithmetic": 13, "choice": 2, "divide": 1, "root": 0.7, "unary": 1.5}
        match dice.weighted(weights | {"limit": 0.7, "cast": 0.7, "quantise": 1}):
            case "arithmetic":
                return c.arithmetic(dice.choice("++-**"), a, self._second(a, depth))
            case "choice":
                return self._choice(a, depth)
            case "divide":
                below = c.arithmetic("+", one, c.absolute(c.cast(self.leaf(), a.type)))
                return Expr("{0} / {1}", (a, below), a.type)
            case "root":
                return c.call("sqrt", c.arithmetic("+", c.arithmetic("*", a, a), one))
            case "unary":
                function = dice.choice(["fabs", "fabs", "floor", "ceil", "trunc", None])
                return c.call(function, a) if function else Expr("-{0}", (a,), a.type)
            case "limit":
                # Never against zero, whose sign these may choose freely.
                return c.call(dice.choice(["fmin", "fmax"]), a, self.constant(a.type))
            case "quantise":
                # LLVM makes one saturating conversion of a conversion and a clamp.
                template = "(int)fmin(fmax({0} * 3000.0, -30000), 30000)"
                return self._clamped(Expr(template, (a,), I32, -30000, 30000))
        scaled = c.arithmetic("*", a, real(100, a.type))
        return c.cast(scaled, dice.choice([I32, F32, F64]))
