"""Instructions that touch memory, as loads, stores and loops of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from cgra.analysis.constant_ranges import trailing_zeros
from cgra.analysis.scope import ValueScope
from cgra.lift.arithmetic import choose, wrapped
from cgra.lift.intrinsics import intrinsic_name
from cgra.lift.lanes import Lanes, reinterpret
from cgra.llvm.module import Instruction
from cgra.llvm.types import IrType, integer
from cgra.nest.build import all_of, cast, negate, op, resize, word
from cgra.nest.poly import Poly
from cgra.nest.tree import Load, Loop, Statement, Store, Unsupported
from cgra.nest.value import I64, TRUE, Type, Value, symbol

_BLOCK_OPERATIONS = ("memset", "memcpy", "memmove", "memset.inline", "memcpy.inline")
_MASKED = ("masked.load", "masked.store", "masked.gather", "masked.scatter")
MEMORY_INTRINSICS = frozenset({*_BLOCK_OPERATIONS, *_MASKED})
# A block operation with no more accesses than this needs no loop.
_MAX_UNROLLED = 16


def touches_memory(instruction: Instruction) -> bool:
    name = intrinsic_name(instruction.callee)
    return instruction.op in ("load", "store") or name in MEMORY_INTRINSICS


@dataclass
class Trust:
    """The sizes of accesses that are taken to be aligned where the IR does not say so."""

    sizes: frozenset[int] = frozenset()
    used: set[int] = field(default_factory=set)


class Accesses:
    """Appends what one instruction does to a loop's body."""

    def __init__(
        self, body: list[Statement], pointers: set[Value], trust: Trust, guard: Value, location: str
    ) -> None:
        self.body, self.pointers, self.guard, self.location = body, pointers, guard, location
        self.trust = trust

    def lower(self, instruction: Instruction, args: Sequence[Lanes]) -> Lanes:
        name = intrinsic_name(instruction.callee) or instruction.op
        is_volatile = name in _BLOCK_OPERATIONS and args[-1][0] is TRUE
        if is_volatile or instruction.flags & {"volatile", "atomic"}:
            raise Unsupported("it has a volatile or atomic access, which the array may not reorder")
        stated = [int(found) for found in re.findall(r"\balign (\d+)", instruction.text)]
        if name in _BLOCK_OPERATIONS:
            pointers = 1 if name.startswith("memset") else 2
            self._block(name, args, min(stated) if len(stated) == pointers else 1)
            return ()
        is_load = name.endswith(("load", "gather"))
        type_ = instruction.type if is_load else instruction.operands[0].type
        alignment = stated[0] if stated else 1
        addresses, *rest = args if is_load else args[1:]
        if type_.kind == "vector" and type_.element.bits % 8:
            raise Unsupported(f"it keeps {type_.text} in memory; use whole bytes")
        lanes, loaded = type_.lanes(), []
        for index, lane in enumerate(lanes):
            offset = lane.offset if len(addresses) == 1 else 0
            address = op("add", addresses[index % len(addresses)], offset)
            aligned = min(alignment, offset & -offset or alignment)
            size = lane.type.stored_bytes
            if size == 8 and size not in self.trust.sizes and lane.type.kind == "int":
                size = 4  # it may be a word of a vector
            if aligned < size and size in self.trust.sizes:
                self.trust.used.add(aligned := size)
            mask = rest[0][index] if rest else TRUE
            if not is_load:
                self._store(args[0][index], lane.type, address, aligned, mask)
                continue
            name = instruction.name + (f"#{index}" if lane.path else "")
            value = self._load(name, lane.type, address, aligned, mask)
            loaded.append(choose(mask, value, rest[1][index]) if rest else value)
        return tuple(loaded)

    def _load(self, name: str, type_: IrType, address: Value, aligned: int, mask: Value) -> Value:
        size, pieces = _pieces(type_, aligned)
        is_whole = pieces == 1 and type_.bits == 8 * size
        parts = []
        for index in range(pieces):
            part = symbol(type_.scalar if is_whole else Type(8 * size), name)
            at = op("add", address, index * size)
            self.body.append(Load(part, at, all_of(self.guard, mask), self.location))
            parts.append(part)
        if type_.kind == "ptr":
            self.pointers.add(parts[0])
        if is_whole:
            return parts[0]
        (joined,) = reinterpret(tuple(parts), integer(8 * size), integer(8 * size * pieces))
        if type_.kind == "float":
            return cast("bitcast", joined, type_.scalar)
        return wrapped(resize(joined, type_.scalar, signed=False), type_.bits)

    def _store(
        self, value: Value, type_: IrType, address: Value, aligned: int, mask: Value
    ) -> None:
        size, pieces = _pieces(type_, aligned)
        parts: Lanes = (value,)
        if pieces > 1 or value.type.bits != 8 * size:
            whole = integer(8 * size * pieces)
            bits = resize(cast("bitcast", value, Type(value.type.bits)), whole.scalar, signed=False)
            parts = reinterpret((bits,), whole, integer(8 * size))
        for index, part in enumerate(parts):
            at = op("add", address, index * size)
            self.body.append(Store(part, at, all_of(self.guard, mask), self.location))

    def _block(self, name: str, args: Sequence[Lanes], alignment: int) -> None:
        target, source, length = (arg[0] for arg in args[:3])
        length = resize(length, I64, signed=False)
        size = min(alignment, 8, 1 << trailing_zeros(ValueScope().residue(length)))
        count = op("lshr", length, size.bit_length() - 1)
        unit = Type(8 * size)

        def move(indices: list[Value], guard: Value) -> list[Statement]:
            offsets = [op("mul", index, size) for index in indices]
            loads: list[Statement] = []
            if name.startswith("memset"):
                ones = int.from_bytes(b"\1" * size)
                values = [op("mul", resize(source, unit, signed=False), ones)] * len(offsets)
            else:
                values = [symbol(unit, "copied") for _ in offsets]
                for value, offset in zip(values, offsets, strict=True):
                    loads.append(Load(value, op("add", source, offset), guard, self.location))
            pairs = zip(values, offsets, strict=True)
            return loads + [
                Store(v, op("add", target, at), guard, self.location) for v, at in pairs
            ]

        if count.is_const and count.bits <= _MAX_UNROLLED:
            self.body += move([word(index) for index in range(count.bits)], self.guard)
            return
        upwards = op("sle", target, source) if name == "memmove" else TRUE
        for is_upwards, when in ((True, upwards), (False, negate(upwards))):
            counter = symbol(I64, "i")
            index = counter if is_upwards else (Poly.of(count) - 1 - counter).value()
            guard = all_of(self.guard, when, op("slt", word(0), count))
            body = tuple(move([index], TRUE))
            self.body.append(Loop(counter, count, body, guard=guard, location=self.location))


def _pieces(type_: IrType, alignment: int) -> tuple[int, int]:
    """The size and number of the aligned accesses that a scalar needs."""
    total = min(type_.stored_bytes, type_.scalar.bytes)
    size = total & -total if type_.kind == "ptr" else min(total & -total, alignment)
    return size, total // size
