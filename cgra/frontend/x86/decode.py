"""Instructions as P-code, from Ghidra's SLEIGH description of x86-64."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import pypcode

from cgra.arch.errors import InputError
from cgra.frontend.x86.image import Image
from cgra.frontend.x86.layout import Target

_LONGEST_INSTRUCTION = 15
_LEA = 0x8D
_EVEX = re.compile(rb"[\x26\x2e\x36\x3e\x64\x65\x67]*\x62")  # after prefixes
_AVX_512 = "AVX-512 instructions are not translated; build for -march=x86-64-v3 or below"
NOT_TRANSLATED = "this instruction is not translated"
_REFUSED = {
    r"SYS(CALL|ENTER)|INT$": "it is a system call; call the C library instead",
    r"F": "x87 instructions (long double) are not translated",
    r"K[A-Z]+[BWDQ]$": _AVX_512,
    r".*\.LOCK|CMPXCHG\d": "atomic instructions are not translated",
    r"LAHF|PUSHF|POPF": "the flags are not translated as a word",
    r"LAR$|(WB)?INVD|IRET|RETF|CALLF|JMPF|CLI$|STI$": "system instructions are not translated",
}


class Varnode(NamedTuple):
    space: str  # const, register, unique or ram
    offset: int
    size: int


class Op(NamedTuple):
    code: str
    output: Varnode | None
    inputs: tuple[Varnode, ...]


@dataclass(frozen=True, eq=False)
class Instruction:
    image: Image
    address: int
    end: int
    mnemonic: str
    operands: tuple[str, ...]
    ops: tuple[Op, ...]
    references: tuple[tuple[Target, bool], ...]  # its relocations, and whether each is absolute

    @property
    def takes_address(self) -> bool:
        """Whether it is a `lea` relative to the instruction pointer, which SLEIGH does not say."""
        target = self.image.target(self.address) if self.mnemonic == "LEA" else None
        if target is None:
            return False
        code = self.image.read(target, self.end - self.address)
        modrm = code[code.index(_LEA) + 1]
        return modrm & 0xC7 == 0x05

    def describe(self) -> str:
        def unmoved(number: re.Match[str]) -> str:
            is_address = self.image.is_object and int(number[0], 16) >= self.image.regions[0].start
            return hex(self.image.shown(int(number[0], 16))) if is_address else number[0]

        operands = re.sub(r"0x[0-9a-f]+", unmoved, ", ".join(self.operands))
        text = f"{self.mnemonic} {operands}".strip().lower()
        return f"{self.image.path}: {self.image.place(self.address)}: `{text}`"

    def refuse(self, cause: str) -> InputError:
        return InputError(f"{self.describe()}: {cause}")

    def relative_target(self, address: int) -> Target:
        """What an operand that is relative to the instruction pointer refers to."""
        for target, is_absolute in self.references:
            # A relocation is relative to its own place, and the operand to the instruction's end.
            if 0 <= address - target.address <= (0 if is_absolute else 8):
                return Target(target.region, address)
        image = self.image
        found = image.target(address) or image.past_the_end(address) or image.near_null(address)
        if found is None:
            raise self.refuse(f"the address {address:#x} lies outside the file")
        return found


@cache
def _sleigh() -> Any:
    return pypcode.Context("x86:LE:64:default")


@cache
def registers() -> dict[str, Varnode]:
    return {name: _varnode(register) for name, register in _sleigh().registers.items()}


def _varnode(varnode: Any) -> Varnode:
    return Varnode(varnode.space.name, varnode.offset, varnode.size)


class Decoder:
    def __init__(self, image: Image) -> None:
        self.image = image
        self._decoded: dict[int, Instruction] = {}

    def at(self, address: int) -> Instruction:
        if address not in self._decoded:
            self._decoded[address] = self._decode(address)
        return self._decoded[address]

    def _decode(self, address: int) -> Instruction:
        image = self.image
        target = image.target(address)
        if target is None:
            raise InputError(f"{image.path}: the code at {address:#x} is not in any segment")
        code = image.read(target, _LONGEST_INSTRUCTION)
        try:
            (text,) = _sleigh().disassemble(code, address, max_instructions=1).instructions
            translation = _sleigh().translate(code, address, max_instructions=1)
        except (pypcode.BadDataError, pypcode.UnimplError, pypcode.LowlevelError, ValueError):
            raise InputError(
                f"{image.path}: {image.place(address)}: the bytes {code[:6].hex(' ')} "
                "begin no instruction that can be translated"
            ) from None
        ops = tuple(
            Op(op.opcode.name, op.output and _varnode(op.output), tuple(map(_varnode, op.inputs)))
            for op in translation.ops[1:]  # after the instruction's marker
        )
        end = address + text.length
        operands = tuple(operand.strip() for operand in text.body.split(",") if operand.strip())
        references = tuple(filter(None, map(image.references.get, range(address, end))))
        mnemonic = text.mnem
        if image.is_serial and (mnemonic.endswith(".LOCK") or mnemonic == "XCHG"):
            mnemonic = mnemonic.removesuffix(".LOCK")
            ops = tuple(op for op in ops if op.code != "CALLOTHER")  # which locks and unlocks
        instruction = Instruction(image, address, end, mnemonic, operands, ops, references)
        if _EVEX.match(code):
            raise instruction.refuse(_AVX_512)
        _check(instruction)
        return instruction


def _check(instruction: Instruction) -> None:
    for pattern, cause in _REFUSED.items():
        if re.match(pattern, instruction.mnemonic):
            raise instruction.refuse(cause)
    if any(re.fullmatch(r"MM\d", operand) for operand in instruction.operands):
        raise instruction.refuse("MMX instructions are not translated")
    for target, _ in instruction.references:
        if target.region.kind == "unsupported":
            raise instruction.refuse(f"it uses {target.region.name}, which is not translated")
    relative = [target for target, is_absolute in instruction.references if not is_absolute]
    places = (x for op in instruction.ops for x in (op.output, *op.inputs) if x)
    if relative and not instruction.takes_address and all(x.space != "ram" for x in places):
        raise instruction.refuse(f"it uses the distance to {relative[0].region.name} as a number")
