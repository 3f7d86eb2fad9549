"""Intrinsics from integers to integers of the same width, at any width from 1 to 64.

Each function takes that width, `bits`. Operands and results are zero-extended in their containers.
"""

from collections.abc import Callable, Sequence
from functools import partial

from cgra.lift.arithmetic import sign_extended, wrapped
from cgra.nest.build import all_of, any_of, cast, identity, op, resize, select
from cgra.nest.value import FALSE, I1, I8, I64, Value


def expand_integer(name: str, args: Sequence[Value], bits: int) -> tuple[Value, ...]:
    """One lane of the result, and then its overflow flag if it has one."""
    # The machine has only logic on truth values, so they borrow a byte.
    found = INTEGER_INTRINSICS[name](bits, *(_in_bytes(arg) for arg in args))
    result, *flag = found if isinstance(found, tuple) else (found,)
    return cast("trunc", result, args[0].type), *flag


def _in_bytes(value: Value) -> Value:
    return cast("zext", value, I8) if value.type == I1 else value


def _raised(value: Value, bits: int) -> Value:
    """At the top of its container, where it overflows when the container does."""
    return op("shl", value, value.type.bits - bits)


def _lowered(value: Value, bits: int) -> Value:
    return op("lshr", value, value.type.bits - bits)


def _unsigned(name: str, _bits: int, *args: Value) -> Value:
    return op(name, *args)


def _signed(name: str, bits: int, *args: Value) -> Value:
    return wrapped(op(name, *(sign_extended(arg, bits) for arg in args)), bits)


def _leading_zeros(bits: int, value: Value, _is_poison: Value) -> Value:
    return op("sub", op("ctlz", value), value.type.bits - bits)


def _trailing_zeros(bits: int, value: Value, _is_poison: Value) -> Value:
    return op("cttz", op("or", value, 1 << bits))


def _with_overflow(name: str, bits: int, a: Value, b: Value) -> tuple[Value, Value]:
    if not name.endswith("mul"):
        b = _raised(b, bits)
    elif name == "smul":
        b = sign_extended(b, bits)
    result, overflows = _overflowing(name, _raised(a, bits), b)
    return _lowered(result, bits), overflows


def _overflowing(name: str, a: Value, b: Value) -> tuple[Value, Value]:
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


def _saturate(name: str, bits: int, a: Value, b: Value) -> Value:
    if name == "uadd":
        return op("add", op("umin", a, op("xor", b, (1 << bits) - 1)), b)
    if name == "usub":
        return op("sub", op("umax", a, b), b)
    if bits == 64:
        result, overflows = _overflowing(name, a, b)
        return select(overflows, op("xor", op("ashr", a, 63), identity("smin", I64)), result)
    exact = op(name[1:], *(cast("sext", sign_extended(arg, bits), I64) for arg in (a, b)))
    end = 1 << bits - 1
    return wrapped(cast("trunc", op("smax", op("smin", exact, end - 1), -end), a.type), bits)


def _funnel(left: bool, bits: int, high: Value, low: Value, amount: Value) -> Value:
    if high is low and bits == high.type.bits:
        return op("rotl" if left else "rotr", high, amount)
    if bits.bit_count() == 1:
        amount = op("and", amount, bits - 1)
        remaining = op("xor", amount, bits - 1)
    else:
        amount = op("urem", amount, bits)
        remaining = op("add", op("xor", amount, -1), bits)
    kept, other = (high, low) if left else (low, high)
    forwards, backwards = ("shl", "lshr") if left else ("lshr", "shl")
    if amount.is_const:
        rest = op(backwards, other, bits - amount.bits) if amount.bits else amount
    else:  # in two steps, since the whole width is not a valid amount
        rest = op(backwards, op(backwards, other, 1), remaining)
    return wrapped(op("or", op(forwards, kept, amount), rest), bits)


def _reverse_bits(bits: int, value: Value) -> Value:
    value = value if value.type == I8 else op("bswap", value)
    for shift, pattern in ((4, 0x0F), (2, 0x33), (1, 0x55)):
        mask = int.from_bytes(bytes([pattern]) * value.type.bytes)
        down, up = op("and", op("lshr", value, shift), mask), op("and", value, mask)
        value = op("or", down, op("shl", up, shift))
    return _lowered(value, bits)


_SUMS = ("sadd", "ssub", "uadd", "usub")
INTEGER_INTRINSICS: dict[str, Callable[..., Value | tuple[Value, Value]]] = {
    **{name: partial(_signed, name) for name in ("smin", "smax")},
    **{name: partial(_unsigned, name) for name in ("umin", "umax", "ctpop")},
    **{f"{name}.sat": partial(_saturate, name) for name in _SUMS},
    **{f"{name}.with.overflow": partial(_with_overflow, name) for name in (*_SUMS, "smul", "umul")},
    "abs": lambda bits, value, *_: _signed("abs", bits, value),
    "ctlz": _leading_zeros,
    "cttz": _trailing_zeros,
    "bswap": lambda bits, value: _lowered(op("bswap", value), bits),
    "bitreverse": _reverse_bits,
    "fshl": partial(_funnel, True),
    "fshr": partial(_funnel, False),
    "expect": lambda _bits, value, _likely: value,
}
