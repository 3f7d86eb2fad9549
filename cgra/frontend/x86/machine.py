"""The processor's state within one block, as values: registers, flags, the frame and memory."""

import re
from dataclasses import dataclass, field
from functools import cache
from typing import cast

from cgra.arch.errors import InputError
from cgra.frontend.x86.code import Effect, Position
from cgra.frontend.x86.convention import Cell, is_argument, word_of
from cgra.frontend.x86.decode import Instruction, registers
from cgra.frontend.x86.flow import Block, Point
from cgra.frontend.x86.image import Image
from cgra.frontend.x86.layout import Target
from cgra.frontend.x86.support import RESERVE_STACK
from cgra.frontend.x86.values import (
    FALSE,
    LARGEST_STACK_ALIGNMENT,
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

State = dict[Cell, Value]

_FLAGS = ("CF", "PF", "AF", "ZF", "SF", "DF", "OF")
_KNOWN_REGISTERS = r"R([ABCD]X|[SB]P|[SD]I|\d+)|YMM(\d|1[0-5])|xmmTmp\d|FS_OFFSET"
_PRESERVED = ("RBX", "RBP", "R12", "R13", "R14", "R15")
THREAD = node("thread", 64)
# Where the stack pointer has moved to, in a function whose stack grows by a variable amount.
SECOND_STACK = "second stack", 0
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
        ("register", registers()["FS_OFFSET"].offset): THREAD,
        ("return", 0): STACK,
        flag("DF"): const(0, 1),
    }


def address_of(target: Target) -> Value:
    region = target.region
    if target.address in region.functions:
        return node("function", 64, data=target)
    return binary("add", node("region", 64, data=region), target.address - region.start)


def target_of(value: Value) -> Target | None:
    base, offset = displacement(value)
    if value.op == "function":
        return cast(Target, value.data)
    return Target(base.data, base.data.start + offset) if base.op == "region" else None


@dataclass
class Findings:
    """What one pass over a function notes. Only those of the last pass are true."""

    origins: dict[Value, Instruction] = field(default_factory=dict)
    problems: dict[Point, InputError] = field(default_factory=dict)
    lowest_stack: int = 0
    highest_stack: int = 8
    alignment: int = STACK_ALIGNMENT
    growth: list[Point] = field(default_factory=list)  # where the stack grows by a variable amount
    pointed: set[Value] = field(default_factory=set)  # places on the stack that a register holds
    returns_twice: bool = False


class Machine:
    instruction: Instruction
    point: Point
    floor: int | None = None  # below this offset, the slots of a frame in memory are still cells
    is_inferred = False  # whether a register that nothing has set may be an argument

    def __init__(
        self, image: Image, block: Block, state: State, findings: Findings, frame_top: int | None
    ) -> None:
        """With a `frame_top` the frame is memory that ends there. Without, its slots are cells."""
        self.image, self.block, self.state = image, block, state
        self.findings, self.frame_top = findings, frame_top
        self.effects: list[Effect] = []
        self.recent: dict[int, Value] = {}  # what a frame in memory is known to hold, by offset
        self.fresh: set[Value] = set()  # the places on the stack written since the last call

    @property
    def position(self) -> Position:
        return Position(self.block, len(self.effects))

    def doubt(self, cause: str) -> None:
        """Refuse the instruction, unless a later pass finds other values here."""
        self.findings.problems.setdefault(self.point, self.instruction.refuse(cause))

    def note(self, value: Value) -> Value:
        self.findings.origins.setdefault(value, self.instruction)
        return value

    @property
    def stack_pointer(self) -> Value:
        return self.state[word_of("RSP")]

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
        base, depth = displacement(value)
        if base is STACK and self.instruction.mnemonic == "AND":
            asked = min(
                (8 - depth) & (depth - 8) or LARGEST_STACK_ALIGNMENT, LARGEST_STACK_ALIGNMENT
            )
            self.findings.alignment = max(self.findings.alignment, asked)
        if offset == registers()["RSP"].offset:
            self._moved_stack()
        elif base is displacement(self.stack_pointer)[0]:
            self.findings.pointed.add(value)

    def _moved_stack(self) -> None:
        origin, depth = displacement(self.stack_pointer)
        second = self.state.get(SECOND_STACK)
        if origin is STACK or origin is second:
            self.findings.lowest_stack = min(self.findings.lowest_stack, depth)
        if origin is STACK:
            return
        while origin.op in ("add", "sub", "and"):
            origin = origin.args[0]
        if second is None or origin is STACK:
            self.findings.growth.append(self.point)
            self.doubt("the stack grows by a variable amount, and there is no frame pointer")
        elif self.instruction.mnemonic in ("SUB", "AND", "MOV", "LEA"):
            operands = (self.stack_pointer,)
            self.effects.append(
                Effect(len(self.effects), self.instruction, operands, RESERVE_STACK)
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
        if base is THREAD and offset == _CANARY_OFFSET:
            return const(0, 8 * size)  # any value serves the stack protector
        if address is THREAD and size == 8:
            return THREAD  # the first word of a thread's block points to itself
        if base is STACK:
            if size == 8 and ("realigned", offset) in self.state:
                return self.state["realigned", offset]
            if (below := self._in_cells(offset, size)) == size:
                return self._read("frame", offset, size)
            if below:
                above = self.load(binary("add", address, below), size - below)
                return concat(self._read("frame", offset, below), above)
            assert self.frame_top is not None
            if offset >= self.frame_top and not self.is_inferred:
                self.doubt("it reads an argument on the stack that the signature does not give")
            self.findings.highest_stack = max(self.findings.highest_stack, offset + size)
            known = self.state.pop(self._save_slot(offset), None) or self.recent.get(offset)
            if known and known.bits >= 8 * size:
                return extract(known, 0, 8 * size)
        target = target_of(address)
        if target and (known := self._constant(target, size)):
            return known
        return self.note(node("load", 8 * size, address, data=self.position))

    def _in_cells(self, offset: int, size: int) -> int:
        """How many of some bytes of the frame, from the first on, are not in memory."""
        if self.frame_top is None:
            return size
        return 0 if self.floor is None else min(max(self.floor - offset, 0), size)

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
        pointed = image.fixed_target(number) if size == 8 and not image.is_program else None
        return address_of(pointed) if pointed else const(number, 8 * size)

    def store(self, address: Value, value: Value) -> None:
        base, offset = displacement(address)
        pushed = self.instruction.operands[0] if self.instruction.mnemonic == "PUSH" else None
        if pushed in ("R10", "R13") and self._is_way_back(value):
            self.state["realigned", offset] = value
            return
        is_saved = pushed in _PRESERVED and value.op == "undefined" and not is_argument(value.data)
        if base is displacement(self.stack_pointer)[0] and not is_saved:
            self.fresh.add(address)
        if base is STACK:
            self.findings.highest_stack = max(self.findings.highest_stack, offset + value.bits // 8)
            if any(x is address for cell, x in self.state.items() if cell[0] == "return"):
                self.doubt("it overwrites a return address")
            if below := self._in_cells(offset, value.bits // 8):
                self._write("frame", offset, extract(value, 0, 8 * below))
                if 8 * below < value.bits:
                    above = extract(value, 8 * below, value.bits - 8 * below)
                    self.store(binary("add", address, below), above)
                return
            if pushed and pushed in _PRESERVED:
                self.state[pushed, offset] = value
            end = offset + value.bits // 8
            apart = {at: x for at, x in self.recent.items() if not offset - x.bits // 8 < at < end}
            self.recent = apart | {offset: value}
            whole = value.args[0] if value.op == "extract" else value
            if is_undefined(value) and not (self.is_inferred and is_argument(whole.data)):
                return
        else:
            self.recent = {}
        self.effects.append(Effect(len(self.effects), self.instruction, (address, value)))

    def _is_way_back(self, value: Value) -> bool:
        """Whether a push is gcc's, of where the stack pointer was before it was aligned."""
        top = self.state.get(("return", len(self.point.frames)))
        has_called = any(effect.callee not in (None, RESERVE_STACK) for effect in self.effects)
        steps = self.block.steps
        aligns = any(
            x.instruction.mnemonic == "AND" and x.instruction.operands[0] == "RSP" for x in steps
        )
        return aligns and not has_called and top is not None and value is binary("add", top, 8)
