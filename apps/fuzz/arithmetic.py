"""C's operators over intervals. Each function returns an expression that is always defined."""

import operator
from dataclasses import replace

from apps.fuzz.syntax import F32, I32, I64, U32, U64, Expr, Type, literal, real

_EXACT = {"+": operator.add, "-": operator.sub, "*": operator.mul}


def common_type(*operands: Expr) -> Type:
    """The usual arithmetic conversions."""
    types = [operand.type for operand in operands]
    if floats := [type for type in types if type.is_float]:
        return max(floats, key=lambda type: type.bits)
    bits = max(32, *(type.bits for type in types))
    unsigned = any(type.bits == bits and not type.signed for type in types)
    return {32: (I32, U32), 64: (I64, U64)}[bits][unsigned]


def _span(operand: Expr, type: Type) -> tuple[int, int]:
    """The operand's interval after conversion to `type`."""
    if type.holds(operand.low, operand.high):
        return operand.low, operand.high
    return type.low, type.high


def cast(operand: Expr, type: Type) -> Expr:
    if operand.type == type:
        return operand
    if operand.type.is_float and not type.is_float:
        # A NaN fails both comparisons.
        template = "{0} > -30000 && {0} < 30000 ? (int){0} : 0"
        return cast(Expr(template, (operand,), I32, -30000, 30000), type)
    return Expr(f"({type}){{0}}", (operand,), type, *_span(operand, type))


def integer(operand: Expr) -> Expr:
    return cast(operand, I32) if operand.type.is_float else operand


def arithmetic(symbol: str, a: Expr, b: Expr) -> Expr:
    """+, - or *. What might overflow is done in 64 bits if they are enough, or else unsigned."""
    type, template = common_type(a, b), f"{{0}} {symbol} {{1}}"
    if type.is_float:
        return Expr(template, (a, b), type)
    ends = [_EXACT[symbol](x, y) for x in _span(a, type) for y in _span(b, type)]
    low, high = min(ends), max(ends)
    if type.holds(low, high):
        return Expr(template, (a, b), type, low, high)
    if not type.signed:
        return Expr(template, (a, b), type, type.low, type.high)
    wider = U64 if type == I64 else I64 if symbol == "*" else U32
    return arithmetic(symbol, cast(a, wider), b)


def bitwise(symbol: str, a: Expr, b: Expr) -> Expr:
    type = common_type(a, b)
    spans = [_span(a, type), _span(b, type)]
    top = 1 << max(max(~low, high) for low, high in spans).bit_length()
    low, high = 0 if min(spans)[0] >= 0 else -top, top - 1
    if symbol == "&" and (masks := [high for low, high in spans if low >= 0]):
        low, high = 0, min(masks)
    return Expr(f"{{0}} {symbol} {{1}}", (a, b), type, low, high)


def shift(symbol: str, a: Expr, amount: Expr) -> Expr:
    type = common_type(a)
    if amount.low < 0 or amount.high >= type.bits:
        amount = bitwise("&", amount, literal(type.bits - 1))
    if symbol == ">>":
        ends = [end >> bits for end in (a.low, a.high) for bits in (amount.low, amount.high)]
        return Expr("{0} >> {1}", (a, amount), type, min(ends), max(ends))
    if a.low >= 0 and a.high << amount.high <= type.high:
        return Expr("{0} << {1}", (a, amount), type, 0, a.high << amount.high)
    type = U32 if type.bits == 32 else U64
    return Expr("{0} << {1}", (cast(a, type), amount), type, 0, type.high)


def divide(symbol: str, a: Expr, b: Expr) -> Expr:
    """/ or %, behind a test unless the divisor is always positive."""
    type = common_type(a, b)
    low, high = _span(a, type)
    low, high = min(low, 0), max(high, 0)
    if symbol == "%" and b.high > 0:
        low, high = max(low, 1 - b.high), min(high, b.high - 1)
    guarded = f"{{0}} {symbol} {{1}}" if b.low > 0 else f"{{1}} > 0 ? {{0}} {symbol} {{1}} : 0"
    return Expr(guarded, (a, b), type, low, high)


def either(template: str, a: Expr, b: Expr, *others: Expr, tight: bool = False) -> Expr:
    """A template whose value is that of operand 0 or operand 1."""
    type = common_type(a, b)
    ends = (*_span(a, type), *_span(b, type))
    return Expr(template, (a, b, *others), type, min(ends), max(ends), tight)


def absolute(a: Expr) -> Expr:
    type = common_type(a)
    if type.is_float:
        return call("fabs", a)
    if a.low >= 0 or a.low == type.low:
        return a
    template = "abs({0:bare})" if type == I32 else "llabs({0:bare})"
    return Expr(template, (a,), type, 0, a.magnitude, tight=True)


def call(function: str, *operands: Expr) -> Expr:
    """A function of math.h, in the precision of its first operand."""
    type = operands[0].type
    arguments = ", ".join(f"{{{number}:bare}}" for number in range(len(operands)))
    return Expr(f"{function}{'f' if type == F32 else ''}({arguments})", operands, type, tight=True)


def truth(template: str, *operands: Expr) -> Expr:
    return Expr(template, operands, I32, 0, 1)


def constant(value: int, type: Type) -> Expr:
    return real(value, type) if type.is_float else literal(value)


def within(a: Expr, low: int, high: int, saturate: bool = False) -> Expr:
    """An integer made to lie in [low, high], which holds 0."""
    a = integer(a)
    if low <= a.low and a.high <= high:
        return a
    if saturate and a.low >= 0:
        return replace(either("MIN({0:bare}, {1})", a, literal(high), tight=True), low=0, high=high)
    if saturate and common_type(a) == I32 and I32.holds(low - 1, high):
        return Expr(f"clamp({{0:bare}}, {low}, {high})", (a,), I32, low, high, tight=True)
    return bitwise("&", a, literal((1 << (high + 1).bit_length() - 1) - 1))
