"""An instruction's operands, read from its text, for those whose P-code is not run."""

import re
from collections.abc import Callable
from itertools import chain

from cgra.frontend.x86.decode import NOT_TRANSLATED, registers
from cgra.frontend.x86.machine import Machine, address_of
from cgra.frontend.x86.values import Value, binary, const, zext

_SIZES = {"byte": 1, "word": 2, "dword": 4, "qword": 8, "xmmword": 16, "ymmword": 32}


class Operands:
    def __init__(self, machine: Machine, number: Callable[[int, int], Value]) -> None:
        """`number` gives the value of a constant of some bytes, which may be an address."""
        self.machine, self.instruction, self.number = machine, machine.instruction, number

    def values(self, first: int = 0) -> list[Value]:
        return [self.value(text) for text in self.instruction.operands[first:]]

    def value(self, text: str) -> Value:
        if text in registers():
            return self.machine.get(text)
        if "[" in text:
            return self.machine.load(self.address(), self.memory_bytes())
        return const(int(text, 16) & 0xFF, 128)

    @property
    def memory(self) -> str:
        (text,) = (operand for operand in self.instruction.operands if "[" in operand)
        return text

    def memory_bytes(self) -> int:
        """The P-code may access only a part, so the text comes first."""
        mnemonic, ops = self.instruction.mnemonic, self.instruction.ops
        if "UNPCK" in mnemonic and not mnemonic.startswith("V"):
            return 16
        if "EXTRACTPS" in mnemonic:
            return 4
        stored = (op.inputs[2].size for op in ops if op.code == "STORE")
        direct = (op.output.size for op in ops if op.output and op.output.space == "ram")
        size = _SIZES.get(self.memory.partition(" ")[0]) or next(chain(stored, direct), None)
        if size is None:
            raise self.instruction.refuse(NOT_TRANSLATED)
        return size

    def address(self, index: Value | None = None) -> Value:
        """The memory operand's address. A gather's `index` stands for its vector register."""
        terms = self.memory.removesuffix("]").split("[")[1]
        if re.search(r"[FG]S:|\bE[A-Z]{2}|\bR\d+D", self.memory):
            raise self.instruction.refuse(NOT_TRANSLATED)
        if re.fullmatch(r"0x\w+", terms):
            return address_of(self.instruction.relative_target(int(terms, 16)))
        address = const(0, 64)
        for term in terms.split(" + "):
            name, _, scale = term.partition("*")
            if name not in registers():
                value = self.number(int(name, 16), 8)
            else:
                value = index if index and "MM" in name else self.machine.get(name)
            address = binary("add", address, binary("mul", value, int(scale or "1", 16)))
        return address

    def set_first(self, value: Value) -> None:
        name = self.instruction.operands[0]
        if name not in registers():
            self.machine.store(self.address(), value)
        else:
            self.machine.set(name, zext(value, 64) if value.bits == 32 else value)
