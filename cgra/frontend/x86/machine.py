"""The processor's state within one block, as values: registers, flags, the frame and memory."""

import re
from dataclasses import dataclass, field
from functools import cache

from cgra.arch.errors import InputError
from cgra.frontend.x86.code import Effect, Position
from cgra.frontend.x86.decode import Instruction, registers
from cgra.frontend.x86.flow import Block
from cgra.frontend.x86.image import Image
from cgra.frontend.x86.layout import Target
from cgra.frontend.x86.values import (
    FALSE,
    STACK,
    STACK_ALIGNMENT,
    TRUE,
    Value,
    binary,
    concat,
    const,
    displacement,
    extract,
    is_undefined,
    node,
    select,
    truth,
    zext,
)

# Eight bytes of the registers or of the frame, by space and offset; or a flag, which is one bit.
Cell = tuple[str, int]
State = dict[Cell, Value]

_FLAGS = ("CF", "PF", "AF", "ZF", "SF", "DF", "OF")
_KNOWN_REGISTERS = r"R([ABCD]X|[SB]P|[SD]I|\d+)|YMM(\d|1[0-5])|xmmTmp\d|FS_OFFSET"
_PRESERVED = ("RBX", "RBP", "R12", "R13", "R14", "R15")
_THREAD = node("thread", 64)
_CANARY_OFFSET = 0x28


@cache
def _cells() -> frozenset[Cell]:
    known = [
        register for name, register in registers().items() if re.fullmatch(_KNOWN_REGISTERS, name)
    ]
    words = [("register", x.offset + at) for x in known for at in range(0, x.size, 8)]
    return frozenset([*words, *map(flag, _FLAGS)])


def flag(name: str) -> Cell:
    return "flag", registers()[name].offset


def cell_value(state: State, cell: Cell) -> Value:
    return state.get(cell) or node("undefined", 1 if cell[0] == "flag" else 64, data=cell)


def initial_state() -> State:
    return {
        ("register", registers()["RSP"].offset): STACK,
        ("register", registers()["FS_OFFSET"].offset): _THREAD,
        ("return", 0): STACK,
        flag("DF"): const(0, 1),
    }


def address_of(target: Target) -> Value:
    region = target.region
    return binary("add", node("region", 64, data=region), target.address - region.start)


def target_of(value: Value) -> Target | None:
    base, offset = displacement(value)
    return Target(base.data, base.data.start + offset) if base.op == "region" else None


@dataclass
class Findings:
    """What one pass over a function notes. Only those of the last pass are true."""

    origins: dict[Value, Instruction] = field(default_factory=dict)
    problems: list[InputError] = field(default_factory=list)
    lowest_stack: int = 0


class Machine:
    instruction: Instruction

    def __init__(
        self, image: Image, block: Block, state: State, findings: Findings, frame_top: int | None
    ) -> None:
        """With a `frame_top` the frame is memory that ends there. Without, its slots are cells."""
        self.image, self.block, self.state = image, block, state
        self.findings, self.frame_top = findings, frame_top
        self.effects: list[Effect] = []
        self.recent: dict[int, Value] = {}  # what a frame in memory is known to hold, by offset

    @property
    def position(self) -> Position:
        return Position(self.block, len(self.effects))

    def doubt(self, cause: str) -> None:
        """Refuse the instruction, unless a later pass finds other values here."""
        self.findings.problems.append(self.instruction.refuse(cause))

    def note(self, value: Value) -> Value:
        self.findings.origins.setdefault(value, self.instruction)
        return value

    def get(self, name: str) -> Value:
        return self.read(*registers()[name][1:])

    def set(self, name: str, value: Value) -> None:
        """Write a register's low bits, as many as the value has."""
        self.write(registers()[name].offset, value)

    def read(self, offset: int, size: int) -> Value:
        if ("flag", offset) in _cells() and size == 1:
            return zext(cell_value(self.state, ("flag", offset)), 8)
        return self._read("register", offset, size)

    def write(self, offset: int, value: Value) -> None:
        if ("flag", offset) in _cells():
            self.state["flag", offset] = truth(value)
            return
        self._write("register", offset, value)
        if offset == registers()["RSP"].offset:
            base, depth = displacement(self.get("RSP"))
            if base is STACK:
                self.findings.lowest_stack = min(self.findings.lowest_stack, depth)
            else:
                self.doubt(
                    "the stack grows by a variable amount, as for alloca, a local VLA, "
                    f"or a local that is aligned to more than {STACK_ALIGNMENT} bytes"
                )

    def _spans(self, space: str, offset: int, size: int) -> list[tuple[Cell, int, int]]:
        """Each cell that the bytes touch, with their first bit in it and their number of bits."""
        spans = []
        for start in range(offset - offset % 8, offset + size, 8):
            if space == "register" and (space, start) not in _cells():
                raise self.instruction.refuse("it uses a register that is not translated")
            low, high = max(start, offset), min(start + 8, offset + size)
            spans.append(((space, start), 8 * (low - start), 8 * (high - low)))
        return spans

    def _read(self, space: str, offset: int, size: int) -> Value:
        spans = self._spans(space, offset, size)
        return concat(*(extract(cell_value(self.state, x), at, bits) for x, at, bits in spans))

    def _write(self, space: str, offset: int, value: Value) -> None:
        done = 0
        for cell, start, bits in self._spans(space, offset, value.bits // 8):
            old, end = cell_value(self.state, cell), start + bits
            below = [extract(old, 0, start)] if start else []
            above = [extract(old, end, 64 - end)] if end < 64 else []
            self.state[cell] = concat(*below, extract(value, done, bits), *above)
            done += bits

    def load(self, address: Value, size: int) -> Value:
        if size > 8:
            return concat(self.load(address, 8), self.load(binary("add", address, 8), size - 8))
        base, offset = displacement(address)
        if base is _THREAD and offset == _CANARY_OFFSET:
            return const(0, 8 * size)  # any value serves the stack protector
        if base is STACK:
            if self.frame_top is None:
                return self._read("frame", offset, size)
            if offset >= self.frame_top:
                self.doubt("it reads an argument on the stack that the signature does not give")
            known = self.state.pop(self._save_slot(offset), None) or self.recent.get(offset)
            if known and known.bits >= 8 * size:
                return extract(known, 0, 8 * size)
        target = target_of(address)
        if target and (known := self._constant(target, size)):
            return known
        return self.note(node("load", 8 * size, address, data=self.position))

    def load_if(self, guard: Value, address: Value, size: int) -> Value:
        """A load that gives zero, and cannot fault, where its guard fails."""
        if guard.is_const or displacement(address)[0] is STACK:
            zero = const(0, 8 * size)
            return zero if guard is FALSE else select(guard, self.load(address, size), zero)
        return self.note(node("load", 8 * size, address, guard, data=self.position))

    def store_if(self, guard: Value, address: Value, value: Value) -> None:
        if guard is TRUE:
            self.store(address, value)
        elif displacement(address)[0] is STACK:
            self.store(address, select(guard, value, self.load(address, value.bits // 8)))
        elif guard is not FALSE:
            self.recent = {}
            operands = (address, value, guard)
            self.effects.append(Effect(len(self.effects), self.instruction, operands))

    def _save_slot(self, offset: int) -> Cell:
        """The ABI has a callee restore these registers, so nothing else writes where they wait."""
        mnemonic, operands = self.instruction.mnemonic, self.instruction.operands
        return {"POP": "".join(operands), "LEAVE": "RBP"}.get(mnemonic, ""), offset

    def _constant(self, target: Target, size: int) -> Value | None:
        image = self.image
        if not image.is_constant(target, size):
            return None
        for at in range(target.address - 7, target.address + size):
            if at in image.pointers:
                skipped = target.address - at
                is_within = 0 <= skipped <= 8 - size
                whole = address_of(image.pointers[at])
                return extract(whole, 8 * skipped, 8 * size) if is_within else None
        number = int.from_bytes(image.read(target, size), "little")
        pointed = self.fixed_target(number) if size == 8 else None
        return address_of(pointed) if pointed else const(number, 8 * size)

    def fixed_target(self, number: int) -> Target | None:
        """What a number would be the address of, in a file that no relocation describes."""
        return self.image.target(number) if self.image.has_fixed_addresses else None

    def store(self, address: Value, value: Value) -> None:
        base, offset = displacement(address)
        if base is STACK:
            if any(x is address for cell, x in self.state.items() if cell[0] == "return"):
                self.doubt("it overwrites a return address")
            if self.frame_top is None:
                self._write("frame", offset, value)
                return
            if self.instruction.mnemonic == "PUSH" and self.instruction.operands[0] in _PRESERVED:
                self.state[self.instruction.operands[0], offset] = value
            end = offset + value.bits // 8
            apart = {at: x for at, x in self.recent.items() if not offset - x.bits // 8 < at < end}
            self.recent = apart | {offset: value}
            if is_undefined(value):
                return
        else:
            self.recent = {}
        self.effects.append(Effect(len(self.effects), self.instruction, (address, value)))
