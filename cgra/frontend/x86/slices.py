"""Give each phi, load and store the width at which it is used.

A vector register becomes a phi for each lane, and a vector access an access for each lane.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from cgra.frontend.x86.code import Code, Effect
from cgra.frontend.x86.tables import Incoming
from cgra.frontend.x86.values import BITWISE, Value, binary, extract, lanes, node, walk

_Slice = tuple[Value, int, int]  # a phi or a load, a first bit and a number of bits


def narrow(code: Code, incoming: Incoming, meaning: Callable[[Value], Value | None]) -> Code:
    """The code with each value at the width of its uses.

    Also fills in the inputs of the phis that remain. `meaning` gives what stands for a word that
    comes from outside the function.
    """
    slicer = _Slicer(incoming, meaning)
    effects = {
        block: [part for effect in found for part in slicer.split(effect)]
        for block, found in code.effects.items()
    }
    code = replace(code, effects=effects)
    for value in walk(code.roots(), slicer.inputs):
        if found := _as_slice(value):
            slicer.used[found[0]].append(found[1:])
    code = code.rewritten(slicer.change, slicer.changed_inputs)
    origins = {new: code.origins[old] for old, new in slicer.changed.items() if old in code.origins}
    return replace(code, origins=origins)


def _as_slice(value: Value) -> _Slice | None:
    whole, start = (value.args[0], value.data) if value.op == "extract" else (value, 0)
    return (whole, start, value.bits) if whole.op in ("phi", "load") and start % 8 == 0 else None


def needed(value: Value, incoming: Incoming) -> list[Value]:
    """What a value is computed from. Some bits of a phi need only those bits of its inputs."""
    whole, start, bits = _as_slice(value) or (value, 0, 0)
    if whole.op != "phi":
        return list(whole.args)
    return [extract(incoming(whole, x), start, bits) for x in whole.data[0].predecessors]


class _Slicer:
    def __init__(self, incoming: Incoming, meaning: Callable[[Value], Value | None]) -> None:
        self.incoming, self.meaning = incoming, meaning
        self.used: dict[Value, list[tuple[int, int]]] = defaultdict(list)
        self.changed: dict[Value, Value] = {}
        self.sources: dict[Value, Value] = {}  # the slice that each new phi stands for
        self.lane_bits = cache(self._lane_bits)

    def inputs(self, value: Value) -> list[Value]:
        return needed(value, self.incoming)

    def split(self, effect: Effect) -> list[Effect]:
        if effect.callee or len(effect.operands) > 2:
            return [effect]
        address, value = effect.operands
        words = lanes(value, min(value.bits, 64))
        parts = [lane for word in words for lane in lanes(word, self.lane_bits(word, value.bits))]
        offsets = [sum(part.bits for part in parts[:at]) // 8 for at in range(len(parts))]
        return [
            replace(effect, operands=(binary("add", address, offset), part))
            for offset, part in zip(offsets, parts, strict=True)
        ]

    def _lane_bits(self, word: Value, stored_bits: int) -> int:
        """The widest lanes that the word was put together from, seen through masks and phis."""

        def through(value: Value) -> list[Value]:
            if value.op == "select":
                return list(value.args[1:])
            return self.inputs(value) if value.op in (*BITWISE, "phi") else []

        widths = []
        for value in walk([word], through):
            if value.op == "concat":
                widths.append(math.gcd(*(part.bits for part in value.args)))
            elif value.op == "zext" and stored_bits >= 128:
                widths.append(value.args[0].bits)
        return max((bits for bits in widths if bits in (8, 16, 32)), default=word.bits)

    def change(self, value: Value) -> Value:
        if value not in self.changed:
            found = _as_slice(value)
            whole, start = (value.args[0], value.data) if value.op == "extract" else (value, 0)
            if found:
                self.changed[value] = self._slice(*found)
            elif not whole.args and (meant := self.meaning(whole)):
                self.changed[value] = extract(meant, start, value.bits)
            else:
                args = [self.change(arg) for arg in value.args]
                self.changed[value] = node(value.op, value.bits, *args, data=value.data)
        return self.changed[value]

    def _slice(self, whole: Value, start: int, bits: int) -> Value:
        """Some bits of a value, cut from the widest slice that is needed anyway."""
        covers = [x for x in self.used[whole] if x[0] <= start and start + bits <= x[0] + x[1]]
        first, width = max(covers, key=lambda pair: pair[::-1])
        if whole.op == "load":
            address = binary("add", self.change(whole.args[0]), first // 8)
            guard = map(self.change, whole.args[1:])
            cover = node("load", -(-width // 8) * 8, address, *guard, data=whole.data)
        else:
            cover = node("phi", width, data=(*whole.data, first))
            self.sources[cover] = extract(whole, first, width)
        return extract(cover, start - first, bits)

    def changed_inputs(self, phi: Value) -> tuple[Value, ...]:
        return tuple(self.change(source) for source in self.inputs(self.sources[phi]))
