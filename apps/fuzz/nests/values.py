"""The right-hand sides of updates, which stay finite however their results are fed back.

A float is stored as a mixture of floats whose weights add up to 1 at most, plus a bounded term. So
the largest magnitude in a program grows by no more than that bound for each store that runs, and a
product of two values is far from overflow. A term is bounded by dropping its whole part: unlike a
clamp, that hides no error in it. Integers wrap, in the ways that `arithmetic` finds defined.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

from apps.fuzz import arithmetic as c
from apps.fuzz.expressions import Dice
from apps.fuzz.nests.grids import INPUT_MAGNITUDE
from apps.fuzz.syntax import I32, Expr, Statement, Type, literal, real

_add, _multiply = partial(c.arithmetic, "+"), partial(c.arithmetic, "*")


def converted(operand: Expr, type: Type) -> Expr:
    """A float if `type` is one, and otherwise an integer."""
    if operand.type.is_float == type.is_float:
        return operand
    if type.is_float:
        bits = c.cast(c.bitwise("&", operand, literal(3)), I32)
        return c.cast(c.arithmetic("-", bits, literal(1)), type)
    return c.cast(_multiply(operand, real(100, operand.type)), I32)


def store(target: Expr, value: Expr) -> Statement:
    type = target.type
    if not type.is_float and (target.low, target.high) != (type.low, type.high):
        value = c.within(value, target.low, target.high)
    return Statement("{0} = {1:bare};", (target, value))


def _bounded(*factors: Expr) -> Expr:
    product = reduce(_multiply, factors)
    if not product.type.is_float or all(f.magnitude <= INPUT_MAGNITUDE for f in factors):
        return product
    return Expr("FRACTION({0:bare})", (product,), product.type, tight=True)


@dataclass(frozen=True)
class Values:
    """Operands are elements, variables or constants, either all floats or all integers."""

    dice: Dice

    def constant(self, type: Type) -> Expr:
        if type.is_float:
            return real(self.dice.choice([0.1, 0.3, -0.7, 1.0, 1.1]), type)
        return literal(self.dice.choice([1, 2, 3, 7]))

    def accumulated(self, total: Expr, a: Expr, b: Expr) -> Expr:
        dice = self.dice
        match dice.weighted({"product": 10, "sum": 1.5, "path": 3, "decay": 1.5}):
            case "product":
                return c.arithmetic(dice.choice("+-"), total, _bounded(a, b))
            case "sum":
                return _add(total, _bounded(a))
            case "path":
                return self._extreme(total, self._path(a, b))
        kept = real(0.97, total.type) if total.type.is_float else literal(3)
        return _add(_multiply(total, kept), _bounded(a, b))

    def blended(self, operands: Sequence[Expr]) -> Expr:
        dice, type = self.dice, operands[0].type
        if len(operands) == 1:
            return _add(operands[0], self.constant(type))
        *others, last = operands
        match dice.weighted({"mean": 5, "weighted": 4, "forced": 3, "best": 2}):
            case "forced":
                factor = dice.choice([self.constant(type), others[-1]])
                return c.arithmetic(dice.choice("+-"), self.blended(others), _bounded(factor, last))
            case "best":
                return self._extreme(_add(last, self.constant(type)), self.blended(others))
            case "weighted":
                shares = [dice.randint(1, 4) for _ in operands]
                weights = [self._weight(share, sum(shares), type) for share in shares]
                terms = map(_multiply, weights, operands)
                return reduce(lambda a, b: c.arithmetic(dice.choice("++-"), a, b), terms)
        total = reduce(_add, operands)
        if type.is_float:
            return _multiply(total, self._weight(1, len(operands), type))
        return c.shift(">>", total, literal(1)) if dice.chance(0.5) else total

    def scaled(self, value: Expr, pivot: Expr) -> Expr:
        """As a factorisation finishes an element."""
        if not value.type.is_float:
            if value == pivot:
                return _add(_multiply(value, literal(5)), literal(1))
            divisor = _add(c.bitwise("&", pivot, literal(3)), literal(1))
            plain = self.dice.chance(0.7)
            return c.bitwise("^", value, pivot) if plain else c.divide("/", value, divisor)
        one = real(1, value.type)
        if value == pivot:
            return c.call("sqrt", _add(c.absolute(value), one))
        divisor = _add(c.absolute(pivot), one)
        return Expr("{0} / {1}", (value, divisor), c.common_type(value, divisor))

    def _weight(self, share: int, shares: int, type: Type) -> Expr:
        return real(99 * share // shares / 100, type) if type.is_float else literal(share + 1)

    def _path(self, a: Expr, b: Expr) -> Expr:
        if not a.type.is_float:
            return _add(a, b)
        return _multiply(_add(a, b), real(0.49, a.type))

    def _extreme(self, a: Expr, b: Expr) -> Expr:
        macro = self.dice.choice(["MIN", "MAX"])
        extreme = c.either(f"{macro}({{0:bare}}, {{1:bare}})", a, b, tight=True)
        if macro == "MIN" and min(a.low, b.low) >= 0:
            return replace(extreme, high=min(a.high, b.high))
        return extreme
