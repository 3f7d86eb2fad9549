"""Intrinsics and library functions without effects, expanded into values lane by lane."""

import re
import struct
from collections.abc import Callable
from functools import partial

from cgra.ir.arithmetic import choose, compare_floats, is_nan
from cgra.nest.build import all_of, any_of, cast, identity, make, negate, op, resize, select
from cgra.nest.tree import Unsupported
from cgra.nest.value import F32, F64, FALSE, I8, I64, Type, Value, const
from cgra.transform.flags import flagged

# The host's C library sets no errno in these, so they equal their intrinsics.
_LIBRARY = re.compile(
    r"(sqrt|fabs|floor|ceil|trunc|rint|nearbyint|round|roundeven|copysign|fmin|fmax"
    r"|ll?rint|ll?round)f?|l{0,2}(abs)"
)
_ONE_OPERAND = {
    "abs": "abs", "ctlz": "ctlz", "cttz": "cttz", "ctpop": "ctpop", "bswap": "bswap",
    "fabs": "fabs", "sqrt": "fsqrt", "floor": "ffloor", "ceil": "fceil", "trunc": "ftrunc",
    "rint": "frint", "nearbyint": "frint", "roundeven": "frint",
}  # fmt: skip
_TWO_OPERANDS = {
    "smin": "smin", "smax": "smax", "umin": "umin", "umax": "umax", "fmin": "fmin", "fmax": "fmax",
    "minnum": "fmin", "maxnum": "fmax", "minimumnum": "fmin", "maximumnum": "fmax",
}  # fmt: skip


def intrinsic_name(callee: str) -> str | None:
    """The name without "llvm." and without its types: "llvm.sadd.sat.v4i16" is "sadd.sat"."""
    if callee.startswith("llvm."):
        return re.sub(r"(\.(v\d+)?[ifp]\d+)+$", "", callee.removeprefix("llvm."))
    found = _LIBRARY.fullmatch(callee)
    return (found[1] or found[2]) if found else None


def expand(name: str, args: list[Value], result: Type, flags: frozenset[str]) -> Value:
    """One lane of the result."""
    if name in _ONE_OPERAND:
        return op(_ONE_OPERAND[name], args[0])
    if name in _TWO_OPERANDS:
        return op(_TWO_OPERANDS[name], *args)
    if name == "fmuladd":
        return flagged("fadd", result, (op("fmul", *args[:2]), args[2]), flags & {"reassoc"})
    if name in _CONVERTING:
        return _CONVERTING[name](result, *args)
    if name in _COMPOSITE:
        return _COMPOSITE[name](*args)
    if name == "fma" and result == F32:
        return _fused(*args)
    if name == "fma":
        raise Unsupported("it calls fma, and no PE fuses a multiply and an add; write a * b + c")
    raise Unsupported(f"it calls llvm.{name}, which no PE computes")


def is_expandable(name: str) -> bool:
    tables = (_ONE_OPERAND, _TWO_OPERANDS, _CONVERTING, _COMPOSITE, ("fmuladd", "fma"))
    return any(name in table for table in tables)


def with_overflow(name: str, a: Value, b: Value) -> tuple[Value, Value]:
    """`name` is like "sadd": the wrapped result, and whether it differs from the true one."""
    signed, operation = name[0] == "s", name[1:]
    result = op(operation, a, b)
    if name == "uadd":
        return result, op("ult", result, a)
    if name == "usub":
        return result, op("ult", a, b)
    if a.type != I64:
        exact = op(operation, resize(a, I64, signed), resize(b, I64, signed))
        return result, op("ne", exact, resize(result, I64, signed))
    if operation != "mul":
        other = op("xor", b, result if operation == "add" else a)
        return result, op("slt", op("and", op("xor", a, result), other), 0)
    wrong = all_of(op("ne", a, 0), op("ne", op(f"{name[0]}div", result, a), b))
    negates_lowest = all_of(op("eq", a, -1), op("eq", b, 1 << 63)) if signed else FALSE
    return result, any_of(wrong, negates_lowest)


def _saturate(name: str, a: Value, b: Value) -> Value:
    if name == "uadd":
        return op("add", op("umin", a, op("xor", b, -1)), b)
    if name == "usub":
        return op("sub", op("umax", a, b), b)
    lowest, highest = identity("smax", a.type), identity("smin", a.type)
    if a.type == I64:
        result, overflows = with_overflow(name, a, b)
        return select(overflows, op("xor", op("ashr", a, 63), highest), result)
    exact = op(name[1:], cast("sext", a, I64), cast("sext", b, I64))
    return cast("trunc", op("smax", op("smin", exact, highest.signed), lowest.signed), a.type)


def _funnel(left: bool, high: Value, low: Value, amount: Value) -> Value:
    bits = high.type.bits
    if high is low:
        return op("rotl" if left else "rotr", high, amount)
    amount = op("and", amount, bits - 1)
    kept, other = (high, low) if left else (low, high)
    forwards, backwards = ("shl", "lshr") if left else ("lshr", "shl")
    if amount.is_const:
        rest = op(backwards, other, bits - amount.bits) if amount.bits else amount
    else:  # in two steps, since the whole width is not a valid amount
        rest = op(backwards, op(backwards, other, 1), op("xor", amount, bits - 1))
    return op("or", op(forwards, kept, amount), rest)


def _reverse_bits(value: Value) -> Value:
    value = value if value.type == I8 else op("bswap", value)
    for shift, pattern in ((4, 0x0F), (2, 0x33), (1, 0x55)):
        mask = int.from_bytes(bytes([pattern]) * value.type.bytes)
        down, up = op("and", op("lshr", value, shift), mask), op("and", value, mask)
        value = op("or", down, op("shl", up, shift))
    return value


def _float(type_: Type, number: float) -> Value:
    packed = struct.pack("<f" if type_.bits == 32 else "<d", number)
    return const(type_, int.from_bytes(packed, "little"))


def _bits(value: Value) -> Value:
    return cast("bitcast", value, Type(value.type.bits))


def _copysign(magnitude: Value, sign: Value) -> Value:
    top = 1 << (sign.type.bits - 1)
    joined = op("or", op("and", _bits(magnitude), top - 1), op("and", _bits(sign), top))
    return cast("bitcast", joined, sign.type)


def _round(value: Value) -> Value:
    """Halves away from zero: adding the float just below a half cannot carry too far."""
    almost_half = const(value.type, _float(value.type, 0.5).bits - 1)
    return op("ftrunc", op("fadd", value, _copysign(almost_half, value)))


def _fused(*floats: Value) -> Value:
    """In double the product is exact. Rounding the sum to odd makes its second rounding harmless
    (Boldo and Melquiond, "Emulation of a FMA and Correctly Rounded Sums", 2008)."""
    a, b, c = (cast("fpext", each, F64) for each in floats)
    product = op("fmul", a, b)
    total = op("fadd", product, c)
    from_c = op("fsub", total, product)
    error = op("fadd", op("fsub", product, op("fsub", total, from_c)), op("fsub", c, from_c))
    towards_zero = op("add", _bits(total), op("ashr", op("xor", _bits(total), _bits(error)), 63))
    odd = cast("bitcast", op("or", towards_zero, 1), F64)
    is_inexact = op("flt", _float(F64, 0), op("fabs", error))
    return cast("fptrunc", select(is_inexact, odd, total), F32)


def _propagating(name: str, a: Value, b: Value) -> Value:
    return select(compare_floats("uno", a, b), op("fadd", a, b), op(name, a, b))


def _is_class(value: Value, mask: Value) -> Value:
    fraction = 23 if value.type.bits == 32 else 52
    bits, top = _bits(value), 1 << (value.type.bits - 1)
    infinity = top - (1 << fraction)
    quiet = infinity + (1 << fraction - 1)
    # Each class is a range of bit patterns; NaNs have one for either sign.
    positive = [(0, 1), (1, 1 << fraction), (1 << fraction, infinity), (infinity, infinity + 1)]
    classes = [(infinity + 1, quiet), (quiet, top)]
    classes += [(top + low, top + end) for low, end in reversed(positive)] + positive
    tests = [
        op("ult", op("sub", op("and", bits, top - 1) if index < 2 else bits, low), end - low)
        for index, (low, end) in enumerate(classes)
        if mask.bits >> index & 1
    ]
    return any_of(*tests)


def _three_way(less: str, to: Type, a: Value, b: Value) -> Value:
    return op("sub", cast("zext", op(less, b, a), to), cast("zext", op(less, a, b), to))


def _convert_saturating(signed: bool, to: Type, value: Value) -> Value:
    lowest, end = (-(1 << to.bits - 1), 1 << to.bits - 1) if signed else (0, 1 << to.bits)
    result = make("fptosi" if signed else "fptoui", to, (value,))
    result = choose(op("fle", value, _float(value.type, lowest)), const(to, lowest), result)
    result = choose(op("fle", _float(value.type, end), value), const(to, end - 1), result)
    return select(negate(is_nan(value)), result, const(to, 0))


def _to_integer(rounding: Callable[[Value], Value], to: Type, value: Value) -> Value:
    return make("fptosi", to, (rounding(value),))


_COMPOSITE: dict[str, Callable[..., Value]] = {
    **{f"{name}.sat": partial(_saturate, name) for name in ("sadd", "ssub", "uadd", "usub")},
    "fshl": partial(_funnel, True),
    "fshr": partial(_funnel, False),
    "bitreverse": _reverse_bits,
    "copysign": _copysign,
    "round": _round,
    "minimum": partial(_propagating, "fmin"),
    "maximum": partial(_propagating, "fmax"),
    "is.fpclass": _is_class,
    "expect": lambda value, _: value,
}
_CONVERTING: dict[str, Callable[..., Value]] = {
    "scmp": partial(_three_way, "slt"),
    "ucmp": partial(_three_way, "ult"),
    "fptosi.sat": partial(_convert_saturating, True),
    "fptoui.sat": partial(_convert_saturating, False),
    **dict.fromkeys(("lrint", "llrint"), partial(_to_integer, partial(op, "frint"))),
    **dict.fromkeys(("lround", "llround"), partial(_to_integer, _round)),
}
