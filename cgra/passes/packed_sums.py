"""Weighted sums of the bytes of loaded words, computed for all four lanes in one 64-bit word.

This is SIMD within a register (Fisher and Dietz, LCPC 1998). With its bytes spread to 16-bit
fields, a word is the sum of each lane times a power of two. Adding words and scaling them keep
that form whatever borrows or carries pass between the fields, so only the final sum has to fit in
16 bits. Values are hash-consed, so lanes that do the same arrive at the same packed sum.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cgra.nest.build import op, resize, select, word
from cgra.nest.value import I64, Value, walk

_FIELD_BITS = 16
_FIELD_MASK = (1 << _FIELD_BITS) - 1
_ONES = 0x0001_0001_0001_0001
# The field that each byte is spread to.
_FIELDS = (0, 2, 1, 3)
# Taking a lane out costs two operations, so a sum must have more than this.
_FEWEST_OPERATIONS = 3


@dataclass(frozen=True)
class _LaneSum:
    """A lane of `packed` is an integer from `low` to `high` that wraps to the scalar value."""

    packed: Value
    lane: int | None  # None for a constant, which every lane has
    low: int
    high: int
    operations: int = 0


def packed_sums(
    roots: Sequence[Value], lanes: Mapping[Value, tuple[Value, int]]
) -> dict[Value, Value]:
    """Replacements for the largest sums under `roots` that several lanes share.

    `lanes` has, for each loaded byte, the 32-bit word that holds it and its position there.
    """
    sums = {x: _LaneSum(_spread(loaded), lane, 0, 255) for x, (loaded, lane) in lanes.items()}
    for value in walk(roots):
        if found := _sum_of(value, sums):
            sums[value] = found
    fitting = {
        value: sum_
        for value, sum_ in sums.items()
        if sum_.lane is not None and sum_.operations >= _FEWEST_OPERATIONS
        if sum_.high - sum_.low <= _FIELD_MASK
    }
    sharers = Counter(
        packed for packed, _ in dict.fromkeys((x.packed, x.lane) for x in fitting.values())
    )
    shared = {value: sum_ for value, sum_ in fitting.items() if sharers[sum_.packed] > 1}
    return {value: _lane(sum_, value) for value, sum_ in shared.items()}


def _spread(loaded: Value) -> Value:
    wide = resize(loaded, I64, signed=False)
    return op("and", op("or", wide, op("shl", wide, 24)), 0xFF * _ONES)


def _lane(total: _LaneSum, value: Value) -> Value:
    assert total.lane is not None
    # A negative lane would borrow from the next, and a large one carry into it.
    bias = 0 if total.low >= 0 and total.high <= _FIELD_MASK else -total.low
    shifted = op("lshr", op("add", total.packed, bias * _ONES), _FIELDS[total.lane] * _FIELD_BITS)
    return op("sub", resize(op("and", shifted, _FIELD_MASK), value.type, signed=False), bias)


def _sum_of(value: Value, sums: Mapping[Value, _LaneSum]) -> _LaneSum | None:
    if value.type.is_float or value.type.bits < 8:
        return None
    if value.is_const:
        return _LaneSum(word(value.signed * _ONES), None, value.signed, value.signed)
    operands = value.args[1:] if value.op == "select" else value.args
    if not operands or not all(operand in sums for operand in operands):
        return None
    if len(operands) == 1:
        return sums[operands[0]] if _is_exact(value, sums[operands[0]]) else None

    a, b = (sums[operand] for operand in operands)
    if None not in (a.lane, b.lane) and a.lane != b.lane:
        return None
    if value.op == "add":
        packed, ends = op("add", a.packed, b.packed), (a.low + b.low, a.high + b.high)
    elif value.op == "sub":
        packed, ends = op("sub", a.packed, b.packed), (a.low - b.high, a.high - b.low)
    elif value.op == "select":
        packed = select(value.args[0], a.packed, b.packed)
        ends = min(a.low, b.low), max(a.high, b.high)
    elif value.op in ("mul", "shl") and operands[1].is_const:
        factor = b.low if value.op == "mul" else 1 << operands[1].bits % value.type.bits
        packed, ends = op("mul", a.packed, factor), (a.low * factor, a.high * factor)
    else:
        return None
    lane = b.lane if a.lane is None else a.lane
    return _LaneSum(packed, lane, min(ends), max(ends), a.operations + b.operations + 1)


def _is_exact(cast: Value, source: _LaneSum) -> bool:
    """Whether the cast's result is the same integer, wrapped to its own type."""
    limit = 1 << cast.args[0].type.bits
    if cast.op == "zext":
        return source.low >= 0 and source.high < limit
    if cast.op == "sext":
        return source.low >= -limit // 2 and source.high < limit // 2
    return cast.op == "trunc"
