"""Bit vectors as a hash-consed graph that folds as it is built.

Machine code has no types, and reads one register at several widths. So a value is only a number
of bits, and `extract` and `concat` cancel wherever they meet: that is what recovers sub-registers
and the lanes of vectors. The rules for one-bit values turn flags back into comparisons. Any
folding beyond what those need is left to LLVM.
"""

import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar
from weakref import WeakValueDictionary


class Value:
    """A bit vector. Equal values are the same object."""

    __slots__ = ("__weakref__", "args", "bits", "data", "op", "slices")

    def __init__(self, op: str, bits: int, args: tuple["Value", ...], data: Any) -> None:
        self.op, self.bits, self.args, self.data = op, bits, args, data
        self.slices: dict[tuple[int, int], Value] = {}

    @property
    def is_const(self) -> bool:
        return self.op == "const"

    @property
    def signed(self) -> int:
        return int(self.data - (self.data >> self.bits - 1 << self.bits))

    def equals(self, number: int) -> bool:
        return self.op == "const" and self.data == number % (1 << self.bits)


_Node = TypeVar("_Node")
_INTERNED: WeakValueDictionary[tuple[Any, ...], Value] = WeakValueDictionary()

BITWISE = ("and", "or", "xor")
_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}
_ORDERS = {"eq": operator.eq, "lt": operator.lt, "le": operator.le}
COMPARISONS = ("eq", "ult", "ule", "slt", "sle")
# By the outcomes for which each holds: equal, less, greater, unordered. LLVM's names are these
# without the f, which keeps them apart from the integers'.
FLOAT_COMPARISONS = {
    op: frozenset(outcomes)
    for op, outcomes in [
        *[("oeq", "="), ("olt", "<"), ("ole", "<="), ("une", "<>?"), ("uno", "?")],
        *[("fueq", "=?"), ("fult", "<?"), ("fule", "<=?")],
    ]
}


def node(op: str, bits: int, *args: Value, data: Any = None) -> Value:
    """The value as it is spelt, with no folding."""
    key = (op, bits, data, *map(id, args))
    found = _INTERNED.get(key)
    if found is None:
        found = _INTERNED[key] = Value(op, bits, args, data)
    return found


def const(number: int, bits: int) -> Value:
    return node("const", bits, data=number % (1 << bits))


TRUE, FALSE = const(1, 1), const(0, 1)
# The stack pointer on entry. The frame is placed so that the word above it is aligned.
STACK = node("stack", 64)
STACK_ALIGNMENT = 64  # unless the function asks for more
LARGEST_STACK_ALIGNMENT = 1 << 16


def displacement(value: Value) -> tuple[Value, int]:
    """The value as a base plus a constant."""
    if value.op == "add" and value.args[1].is_const:
        return value.args[0], value.args[1].signed
    return value, 0


def is_undefined(value: Value) -> bool:
    return (value.args[0] if value.op == "extract" else value).op == "undefined"


def walk(roots: Iterable[_Node], inputs: Callable[[_Node], Iterable[_Node]]) -> Iterator[_Node]:
    """Each value that the roots depend on, once."""
    pending = list(roots)
    seen: set[_Node] = set()
    while pending:
        value = pending.pop()
        if value not in seen:
            seen.add(value)
            yield value
            pending += inputs(value)


def _operand(value: Value | int, bits: int) -> Value:
    return const(value, bits) if isinstance(value, int) else value


def binary(op: str, a: Value, other: Value | int) -> Value:
    b, bits = _operand(other, a.bits), a.bits
    if a.is_const and b.is_const:
        return const(_ARITHMETIC[op](a.data, b.data), bits)
    if a.is_const and op != "sub":
        a, b = b, a
    folded = _fold_bitwise(op, a, b) if op in BITWISE else _fold_arithmetic(op, a, b)
    return folded or node(op, bits, a, b)


def _fold_arithmetic(op: str, a: Value, b: Value) -> Value | None:
    if op == "mul":
        if b.equals(0) or b.equals(1):
            return a if b.data else b
        if a.op == "zext" and a.args[0].bits == 1 and b.equals(-1):
            return sext(a.args[0], a.bits)
        return None
    if b.is_const and op == "sub":
        return binary("add", a, -b.data)
    if b.equals(0):
        return a
    (left, first), (right, second) = displacement(a), displacement(b)
    if op == "sub":
        return const(first - second, a.bits) if left is right else None
    return binary("add", left, first + b.data) if b.is_const and first else None


def _fold_bitwise(op: str, a: Value, b: Value) -> Value | None:
    bits = a.bits
    if a is b:
        return const(0, bits) if op == "xor" else a
    if b.equals(0):
        return b if op == "and" else a
    if b.equals(-1) and op != "xor":
        return a if op == "and" else b
    if bits == 1:
        return _fold_flags(op, a, b)
    if op == "or" and (merged := _overlay(a, b) or _overlay(b, a)):
        return merged
    if bits >= 128:
        return concat(*(binary(op, x, y) for x, y in zip(lanes(a, 64), lanes(b, 64), strict=True)))
    if (x := _as_bit(a)) and (y := _as_bit(b)):
        return zext(binary(op, x, y), bits)
    if a.op == "sext" and a.args[0].bits == 1 and op == "xor" and b.equals(-1):
        return sext(invert(a.args[0]), bits)
    base, offset = displacement(a)
    if base is STACK and op == "and" and b.is_const and _is_aligning(b.signed):
        return binary("add", STACK, (offset - 8 & b.signed) + 8)
    return None


def _is_aligning(mask: int) -> bool:
    return -STACK_ALIGNMENT <= mask < 0 or (
        -LARGEST_STACK_ALIGNMENT <= mask < 0 and -mask & ~mask == 0
    )


def _overlay(low: Value, high: Value) -> Value | None:
    """An `or` that joins two halves, as the dividend of a division does."""
    if low.op != "zext" or high.op != "concat" or high.args[0] is not const(0, low.args[0].bits):
        return None
    return concat(low.args[0], *high.args[1:])


def _fold_flags(op: str, a: Value, b: Value) -> Value | None:
    if op == "xor" and b is TRUE:
        return a.args[0] if _is_inverted(a) else None
    if op == "and" and _is_inverted(a) and _is_inverted(b):
        return invert(binary("or", a.args[0], b.args[0]))
    if op == "or" and a.op in FLOAT_COMPARISONS and b.op in FLOAT_COMPARISONS:
        return _either_outcome(a, b)
    for x, y in ((a, b), (b, a)):
        if op == "xor" and x.op in ("ssub", "sadd"):
            result = binary(x.op[1:], *x.args)
            if x.op == "ssub" and y is compare("slt", result, 0):
                return compare("slt", *x.args)
            # As after `dec`: the exact sum is negative.
            step = x.args[1]
            is_negatable = step.is_const and not step.equals(1 << step.bits - 1)
            if is_negatable and y is compare("slt", result, 0):
                return compare("slt", x.args[0], -step.data)
        if op == "or" and x.op in ("ult", "slt") and y is compare("eq", *x.args):
            return compare(f"{x.op[0]}le", *x.args)
    return None


def _either_outcome(a: Value, b: Value) -> Value | None:
    """The flags of `ucomiss` as one comparison. LLVM does not find it beside a constant."""
    tests_of_nan = all(x.op == "uno" and x.args[0] is x.args[1] for x in (a, b))
    if tests_of_nan and a.args[0].bits == b.args[0].bits:
        return node("uno", 1, a.args[0], b.args[0])
    outcomes = FLOAT_COMPARISONS[a.op] | FLOAT_COMPARISONS[b.op]
    merged = [op for op in FLOAT_COMPARISONS if FLOAT_COMPARISONS[op] == outcomes]
    return node(merged[0], 1, *a.args) if merged and a.args == b.args else None


def _is_inverted(value: Value) -> bool:
    return value.op == "xor" and value.args[1] is TRUE


def _as_bit(value: Value) -> Value | None:
    if value.is_const and value.data < 2:
        return const(value.data, 1)
    return value.args[0] if value.op == "zext" and value.args[0].bits == 1 else None


def invert(value: Value) -> Value:
    return binary("xor", value, -1)


def truth(value: Value) -> Value:
    return _as_bit(value) or invert(compare("eq", value, 0))


def compare(op: str, a: Value, other: Value | int) -> Value:
    b = _operand(other, a.bits)
    if a is b:
        return FALSE if op.endswith("lt") else TRUE
    if a.is_const and b.is_const:
        x, y = (a.signed, b.signed) if op[0] == "s" else (a.data, b.data)
        return const(_ORDERS[op[-2:]](x, y), 1)
    if op == "ult" and b.equals(0):
        return FALSE
    if op == "eq":
        if (first := _as_bit(a)) and (second := _as_bit(b)):
            return invert(binary("xor", first, second))
        if a.is_const:
            a, b = b, a
        if a.op == "sub" and b.equals(0):
            return compare("eq", *a.args)
        base, offset = displacement(a)
        if offset and b.is_const:
            return compare("eq", base, b.data - offset)
    return node(op, 1, a, b)


def overflows(op: str, a: Value, b: Value) -> Value:
    """Whether `sadd` or `ssub` leaves the signed range."""
    if b.equals(0) or (a is b and op == "ssub"):
        return FALSE
    if a.is_const and b.is_const:
        exact = _ARITHMETIC[op[1:]](a.signed, b.signed)
        return const(const(exact, a.bits).signed != exact, 1)
    return node(op, 1, a, b)


def shift(op: str, value: Value, amount: Value | int) -> Value:
    """Unlike LLVM's, a shift by the width or more is defined: it shifts every bit out."""
    bits = value.bits
    if isinstance(amount, Value) and not amount.is_const:
        return _variable_shift(op, value, amount)
    count = amount.data if isinstance(amount, Value) else amount
    if count == 0:
        return value
    if op == "ashr" and count >= bits - 1:
        return sext(compare("slt", value, 0), bits)
    if count >= bits:
        return const(0, bits)
    if value.is_const:
        number = value.signed if op == "ashr" else value.data
        return const(number << count if op == "shl" else number >> count, bits)
    is_upper_half = op == "shl" and value.op == "zext" and value.args[0].bits == count == bits // 2
    if count % 8 == 0 and (value.op == "concat" or is_upper_half):
        if op == "shl":
            return concat(const(0, count), extract(value, 0, bits - count))
        return (sext if op == "ashr" else zext)(extract(value, count, bits - count), bits)
    return node(op, bits, value, const(count, bits))


def _variable_shift(op: str, value: Value, amount: Value) -> Value:
    shifted = node(op, value.bits, value, resize(amount, value.bits))
    if upper_bound(amount) < value.bits:
        return shifted
    return select(compare("ult", amount, value.bits), shifted, shift(op, value, value.bits))


def upper_bound(value: Value, depth: int = 4) -> int:
    """An upper bound on the value as an unsigned number, from its form alone."""
    if value.is_const:
        return int(value.data)
    if not depth or value.op not in (*BITWISE, "zext", "lshr"):
        return (1 << value.bits) - 1
    bounds = [upper_bound(arg, depth - 1) for arg in value.args]
    if value.op == "lshr":
        return bounds[0] >> bounds[1] if value.args[1].is_const else bounds[0]
    if value.op in ("and", "zext"):
        return min(bounds)
    return max(bounds) | (1 << min(bounds).bit_length()) - 1


def select(condition: Value, then: Value, otherwise: Value) -> Value:
    if condition is TRUE or then is otherwise:
        return then
    if condition is FALSE:
        return otherwise
    if _is_inverted(condition):
        return select(condition.args[0], otherwise, then)
    return node("select", then.bits, condition, then, otherwise)


def zext(value: Value, bits: int) -> Value:
    if bits == value.bits:
        return value
    if value.is_const:
        return const(value.data, bits)
    if value.op == "zext":
        return zext(value.args[0], bits)
    if value.op == "extract" and (value.data, value.bits) == (0, 32):
        # Code that is not position-independent moves addresses through 32-bit registers.
        whole = value.args[0]
        if bits >= 64 and displacement(whole)[0].op in ("region", "function"):
            return zext(whole, bits)
    return node("zext", bits, value)


def sext(value: Value, bits: int) -> Value:
    if bits == value.bits:
        return value
    if value.is_const:
        return const(value.signed, bits)
    if value.op in ("sext", "zext"):
        return node(value.op, bits, value.args[0])
    return node("sext", bits, value)


def resize(value: Value, bits: int) -> Value:
    return zext(value, bits) if bits > value.bits else extract(value, 0, bits)


def truncate(value: Value, bits: int, depth: int = 3) -> Value:
    """The low bits of one instruction's wide arithmetic, as narrow arithmetic."""
    if depth and value.op in ("add", "sub", "mul") and bits < value.bits:
        return binary(value.op, *(truncate(arg, bits, depth - 1) for arg in value.args))
    return extract(value, 0, bits)


def lanes(value: Value, bits: int) -> list[Value]:
    return [extract(value, start, bits) for start in range(0, value.bits, bits)]


def extract(value: Value, start: int, bits: int) -> Value:
    if bits == value.bits:
        return value
    if value.is_const:
        return const(value.data >> start, bits)
    if (start, bits) not in value.slices:
        folded = _fold_extract(value, start, bits)
        if folded is None:
            return node("extract", bits, value, data=start)
        if value.op not in (*BITWISE, "select"):
            return folded
        value.slices[start, bits] = folded  # or a shared operand is sliced once for each path
    return value.slices[start, bits]


def _fold_extract(value: Value, start: int, bits: int) -> Value | None:
    op, args, end = value.op, value.args, start + bits
    if op == "extract":
        return extract(args[0], value.data + start, bits)
    if op == "concat":
        parts, at = [], 0
        for part in args:
            low, high = max(start, at), min(end, at + part.bits)
            if low < high:
                parts.append(extract(part, low - at, high - low))
            at += part.bits
        return concat(*parts)
    if op in ("zext", "sext"):
        inner = args[0]
        if end <= inner.bits:
            return extract(inner, start, bits)
        if start < inner.bits:
            return (zext if op == "zext" else sext)(extract(inner, start, inner.bits - start), bits)
        if op == "zext":
            return const(0, bits)
        return sext(inner if inner.bits == 1 else compare("slt", inner, 0), bits)
    if op in BITWISE:
        return binary(op, extract(args[0], start, bits), extract(args[1], start, bits))
    if op == "select":
        return select(args[0], extract(args[1], start, bits), extract(args[2], start, bits))
    if op == "mul" and start == 0 and all(x.op in ("zext", "sext", "const") for x in args):
        return binary(op, extract(args[0], 0, bits), extract(args[1], 0, bits))
    if op in ("shl", "lshr", "ashr") and args[1].is_const and args[1].data % 8 == 0:
        moved = start + (-args[1].data if op == "shl" else args[1].data)
        if 0 <= moved <= value.bits - bits:
            return extract(args[0], moved, bits)
    return None


def concat(*values: Value) -> Value:
    """The values side by side. The first gives the lowest bits."""
    parts: list[Value] = []
    for value in values:
        for part in value.args if value.op == "concat" else (value,):
            parts.append(part)
            while len(parts) > 1 and (joined := _join(*parts[-2:])):
                parts[-2:] = [joined]
    bits = sum(part.bits for part in parts)
    if len(parts) == 2 and parts[1].equals(0):
        return zext(parts[0], bits)
    return parts[0] if len(parts) == 1 else node("concat", bits, *parts)


def _join(low: Value, high: Value) -> Value | None:
    bits = low.bits + high.bits
    if low.is_const and high.is_const:
        return const(low.data | high.data << low.bits, bits)
    is_adjacent = low.op == high.op == "extract" and low.data + low.bits == high.data
    if is_adjacent and low.args[0] is high.args[0]:
        return extract(low.args[0], low.data, bits)
    if low.op == "mul" and high.op == "extract" and high.data == low.bits:
        # The halves of a product, which `pmullw` and `pmulhw` compute apart.
        whole = high.args[0]
        factors = {extract(factor, 0, low.bits) for factor in whole.args if whole.op == "mul"}
        if factors == set(low.args):
            return extract(whole, 0, bits)
    if high.op == "sext" and high.args[0].op == "slt" and high.args[0].args[1].equals(0):
        signed = high.args[0].args[0]
        if signed is low or (low.op == "sext" and signed is low.args[0]):
            return sext(low, bits)
    return None
