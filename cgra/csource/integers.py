"""LLVM's integer operations as C, with only the casts that they need.

An expression stands for a value of `bits` bits if the two are equal modulo 2**bits, whatever its C
type. Truncation is therefore free, and an operation casts only where the intervals of its operands
do not show that C's own conversions give the right result without overflow. A value of one bit is
always 0 or 1.
"""

import operator
from collections.abc import Callable

from cgra.csource.expressions import (
    Expr,
    Interval,
    as_character,
    assigned,
    binary,
    cast,
    conditional,
    literal,
    negation,
    unary,
)
from cgra.csource.types import BOOL, INT, WIDTHS, CType, common, integer, promoted
from cgra.llvm.types import IrType

_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
}
RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def limits(bits: int, signed: bool) -> Interval:
    return (-1 << bits - 1, (1 << bits - 1) - 1) if signed else (0, (1 << bits) - 1)


def constant(pattern: int, bits: int) -> Expr:
    return literal(pattern, BOOL) if bits == 1 else view(literal(pattern), bits, True)


def view(value: Expr, bits: int, signed: bool) -> Expr:
    """An expression whose value is the one that these bits have as a signed or unsigned number."""
    low, high = limits(bits, signed)
    if value.fits(low, high):
        return value
    if value.constant is not None:
        number = (value.constant - low) % (1 << bits) + low
        is_large = not signed and number >> 31 > 0
        return literal(number, integer(bits, False) if is_large else None)
    if bits in WIDTHS:
        return cast(value, integer(bits, signed))
    if not signed:
        return bitwise("&", value, literal(high), _working(bits, False).bits)
    if bits == 1:
        bit = value if promoted(value.type).signed else cast(value, INT)
        return unary("-", bit, promoted(bit.type)).within(-1, 0)
    wide = _working(bits, True)
    spare = literal(wide.bits - bits)
    raised = cast(shift("shl", value, spare, wide.bits, True), wide)
    return binary(">>", raised, spare, wide).within(low, high)


def either_view(value: Expr, bits: int) -> Expr:
    """For a value whose top bit is known to be clear."""
    is_signed = value.fits(*limits(bits, True)) or not value.fits(*limits(bits, False))
    return view(value, bits, is_signed and bits > 1)


def truncated(value: Expr, bits: int) -> Expr:
    return view(value, 1, False) if bits == 1 else value


def held(value: Expr, kind: IrType, type_: CType) -> Expr:
    """A value of any kind, as it is written to be kept in something of a C type."""
    if kind.kind == "int" and kind.bits not in WIDTHS:
        value = view(value, kind.bits, False)
    return assigned(value, type_)


def _working(bits: int, signed: bool) -> CType:
    return integer(max(bits, 32), signed)


def _narrowed(value: Expr, type_: CType) -> Expr:
    return cast(value, type_) if value.type.bits > type_.bits else value


def _in_type(left: Expr, right: Expr, type_: CType) -> tuple[Expr, Expr]:
    """Operands, none wider than a type, for which C computes in that type."""
    if common(left.type, right.type) == type_:
        return left, right
    if right.constant is not None and (right.low >= 0 or type_.signed) and type_.bits < 128:
        return left, cast(right, type_)
    return cast(left, type_), right


def arithmetic(op: str, left: Expr, right: Expr, bits: int, no_wrap: bool = False) -> Expr:
    """`no_wrap` promises that the result, as a signed number, does not overflow."""
    if bits == 1:
        return bitwise("&" if op == "*" else "^", left, right, 1)
    if left.constant is not None and right.constant is not None:
        return view(literal(_ARITHMETIC[op](left.low, right.low) % (1 << bits)), bits, True)
    if op == "+" and right.constant is not None and limits(bits, True)[0] < right.low < 0:
        op, right = "-", literal(-right.low)
    wide = _working(bits, no_wrap)
    left, right = _narrowed(left, wide), _narrowed(right, wide)
    ends = [_ARITHMETIC[op](a, b) for a in (left.low, left.high) for b in (right.low, right.high)]
    low, high = min(ends), max(ends)
    least, most = limits(bits, True)
    if no_wrap and left.fits(least, most) and right.fits(least, most):
        low, high = max(low, least), min(high, most)
    choices = (common(left.type, right.type), _working(bits, True), _working(bits, False))
    type_ = next(
        choice
        for choice in choices
        if choice.low <= low <= high <= choice.high or (not choice.signed and choice.bits >= bits)
    )
    if op == "-" and left.constant == 0:
        operand = right if promoted(right.type) == type_ else cast(right, type_)
        return unary("-", operand, type_).within(low, high)
    if right.constant is not None and not type_.signed and right.low < -(1 << 24):
        right = literal(right.low, type_)
    return binary(op, *_in_type(left, right, type_), type_).within(low, high)


def bitwise(op: str, left: Expr, right: Expr, bits: int) -> Expr:
    if bits == 1:
        if op == "^":
            return negation(left) if right.constant == 1 else binary("!=", left, right, BOOL)
        return binary(op * 2, left, right, BOOL)
    if op == "^" and right.constant == -1:
        if not promoted(left.type).signed and left.type.bits < bits:
            left = cast(left, _working(bits, True))
        operand = cast(left, promoted(BOOL)) if left.high <= 1 and left.low >= 0 else left
        return unary("~", operand, promoted(left.type)).within(~left.high, ~left.low)
    if right.constant is not None and (bits < 32 or not -256 <= right.low < 10):
        right = literal(right.low % (1 << bits), as_hex=right.low % (1 << bits) > 9)
    type_ = common(left.type, right.type)
    if not type_.signed and type_.bits < bits and min(left.low, right.low) < 0:
        type_ = _working(bits, True)
        left, right = _in_type(left, right, type_)
    result = binary(op, left, right, type_)
    positive = [operand.high for operand in (left, right) if operand.low >= 0]
    if op == "&" and positive:
        return result.within(0, min(positive))
    span = 1 << max(left.high, right.high, ~left.low, ~right.low).bit_length()
    return result.within(0 if len(positive) == 2 else -span, span - 1)


def shift(op: str, value: Expr, amount: Expr, bits: int, is_in_range: bool) -> Expr:
    """Too large an amount gives poison, which is harmless until used. In C it is undefined."""
    if bits == 1:
        return value
    wide = _working(bits, False)
    if not (is_in_range and bits in WIDTHS and amount.type.bits <= bits):
        amount = view(amount, bits, False)
    if not is_in_range and amount.high >= wide.bits:
        amount = bitwise("&", amount, literal(wide.bits - 1), wide.bits)
    if amount.constant is not None:
        amount = literal(amount.low % wide.bits)
    least, most = max(amount.low, 0) % wide.bits, min(amount.high, wide.bits - 1)
    if op == "shl":
        type_ = promoted(value.type)
        is_exact = value.low >= 0 and value.high << most <= type_.high and most < type_.bits
        if not is_exact and (type_.signed or type_.bits < bits):
            value, type_ = cast(value, wide), wide
        result = binary("<<", value, amount, type_)
        return result.within(value.low << least, value.high << most)
    value = view(value, bits, op == "ashr")
    if most >= promoted(value.type).bits:
        value = cast(value, _working(bits, op == "ashr"))
    ends = [end >> by for end in (value.low, value.high) for by in (least, most)]
    return binary(">>", value, amount, promoted(value.type)).within(min(ends), max(ends))


def _agreeing(left: Expr, right: Expr, bits: int, signed: bool) -> tuple[Expr, Expr]:
    """Views of both that C's conversions leave unchanged."""
    left, right = view(left, bits, signed), view(right, bits, signed)
    if common(left.type, right.type).signed or min(left.low, right.low) >= 0:
        return left, right
    wide = _working(bits, True)
    return (cast(left, wide), right) if left.low >= 0 else (left, cast(right, wide))


def division(op: str, left: Expr, right: Expr, bits: int, signed: bool) -> Expr:
    if bits == 1:
        return left if op == "/" else literal(0, BOOL)
    left, right = _agreeing(left, right, bits, signed)
    type_ = common(left.type, right.type)
    if type_.bits < bits and left.low == type_.low < 0 and right.low <= -1 <= right.high:
        type_ = _working(bits, True)
        left = cast(left, type_)
    result = binary(op, left, right, type_)
    if op == "%":
        most = max(right.high, -right.low) - 1
        return result.within(-most if left.low < 0 else 0, most)
    if right.low < 0:
        return result
    least = max(right.low, 1)
    return result.within(min(left.low // least, 0), max(left.high // least, 0))


def comparison(predicate: str, left: Expr, right: Expr, bits: int, same_sign: bool = False) -> Expr:
    op, signed = RELATIONS[predicate[-2:]], predicate[0] == "s"
    if op in ("==", "!=") or same_sign:
        variables = [side for side in (left, right) if side.constant is None]
        casts = [sum(not x.fits(*limits(bits, sign)) for x in variables) for sign in (False, True)]
        signed = casts[True] <= casts[False] and bits > 1
        is_modular = len(variables) == 2 and common(left.type, right.type).bits == bits
        if is_modular and op in ("==", "!="):
            return binary(op, left, right, BOOL)
    left, right = _agreeing(left, right, bits, signed)
    if right.constant == 0 and left.type == BOOL and op in ("==", "!="):
        return left if op == "!=" else negation(left)
    if (op, right.constant) in ((">", -1), ("<", 1)):
        op, right = f"{op}=", literal(0)
    if right.constant is not None and not left.type.low <= right.low <= left.type.high:
        left = cast(left, _working(bits, signed))  # or clang warns that the result is known
    return binary(op, left, as_character(right, left) if op in ("==", "!=") else right, BOOL)


def choice(condition: Expr, chosen: Expr, other: Expr, bits: int) -> Expr:
    if bits == 1:
        if other.constant is not None:
            test = negation(condition) if other.constant else condition
            return binary("||" if other.constant else "&&", test, chosen, BOOL)
        if chosen.constant is not None:
            return choice(negation(condition), other, chosen, 1)
        return conditional(condition, chosen, other, BOOL)
    type_ = common(chosen.type, other.type)
    if not type_.signed and type_.bits < bits and min(chosen.low, other.low) < 0:
        type_ = _working(bits, True)
        chosen, other = _in_type(chosen, other, type_)
    result = conditional(condition, chosen, other, type_)
    return result.within(min(chosen.low, other.low), max(chosen.high, other.high))
