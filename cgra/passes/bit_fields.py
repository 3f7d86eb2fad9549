"""Lanes as bit fields of a word: taking them out, and putting them together in few operations."""

from collections.abc import Sequence
from functools import reduce

from cgra.nest.build import cast, op, resize, select
from cgra.nest.value import Type, Value, const


def field(word: Value, start: int, type_: Type) -> Value:
    """The bits of `word` from `start` on."""
    bits = resize(op("lshr", word, start), Type(type_.bits), signed=False)
    return cast("bitcast", bits, type_)


def assemble(lanes: Sequence[Value]) -> Value:
    """The word that holds these, the first lowest.

    Lanes that move by the same distance from the same word move together, so an unchanged vector
    costs nothing and a partial write one mask. A choice between vectors is made once.
    """
    choices = [lane.args[0] for lane in lanes if lane.op == "select"]
    condition = max(choices, key=choices.count, default=None)
    if condition and choices.count(condition) > 1:
        arms = [
            lane.args[1:] if lane.op == "select" and lane.args[0] is condition else (lane, lane)
            for lane in lanes
        ]
        return select(condition, *(assemble(column) for column in zip(*arms, strict=True)))

    bits = lanes[0].type.bits
    whole = Type(bits * len(lanes))
    masks: dict[tuple[Value, int], int] = {}  # by the source, and how far it moves up
    for index, lane in enumerate(lanes):
        source, start = _origin(cast("bitcast", lane, Type(bits)), bits)
        key = source, index * bits - start
        masks[key] = masks.get(key, 0) | (1 << bits) - 1 << index * bits
    parts = [_moved(source, distance, mask, whole) for (source, distance), mask in masks.items()]
    return reduce(lambda a, b: op("or", a, b), parts)


def _origin(value: Value, bits: int) -> tuple[Value, int]:
    """The widest value in which the low `bits` of this one are a field, and where that starts."""
    start = 0
    while value.args:
        source, last = value.args[0], value.args[-1]
        shift = last.bits if value.op in ("lshr", "ashr") and last.is_const else None
        wanted = (1 << bits) - 1 << start
        keeps = value.op in ("trunc", "zext", "sext") or shift is not None
        keeps |= value.op == "and" and last.is_const and last.bits & wanted == wanted
        if not keeps or start + (shift or 0) + bits > source.type.bits:
            break
        value, start = source, start + (shift or 0)
    return value, start


def _moved(source: Value, distance: int, mask: int, whole: Type) -> Value:
    lowered = resize(op("lshr", source, max(-distance, 0)), whole, signed=False)
    # Only the bits that the source can reach need clearing.
    reached = (1 << min(source.type.bits + distance, whole.bits)) - (1 << max(distance, 0))
    moved = op("shl", lowered, max(distance, 0))
    return moved if reached == mask else op("and", moved, const(whole, mask))
