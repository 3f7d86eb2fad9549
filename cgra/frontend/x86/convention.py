"""The System V calling convention, as the words in which arguments and results may lie."""

from collections.abc import Iterator, Sequence
from functools import cache

from cgra.frontend.x86.decode import registers
from cgra.frontend.x86.signatures import CType

# Eight bytes of the registers or of the frame, by space and offset; or a flag, which is one bit.
Cell = tuple[str, int]

INTEGER_ARGUMENTS = ("RDI", "RSI", "RDX", "RCX", "R8", "R9")
FLOAT_ARGUMENTS = tuple(f"XMM{number}" for number in range(8))


@cache
def word_of(register: str) -> Cell:
    """A register's lowest word."""
    return "register", registers()[register].offset


def _words(*names: str) -> tuple[Cell, ...]:
    found = (registers()[name] for name in names)
    return tuple(("register", x.offset + at) for x in found for at in range(0, x.size, 8))


VECTOR_WORDS = _words(*(f"YMM{number}" for number in range(8)))
# RAX counts the floats among variable arguments, and R10 leads to a nested function's parent.
PASSED = (*_words(*INTEGER_ARGUMENTS, "RAX", "R10"), *VECTOR_WORDS)
RETURNED = _words("RAX", "RDX", "YMM0", "XMM1")
# A function that takes the address of its arguments on the stack gets a copy of them all.
AREA, AREA_BYTES = ("area", 0), ("area", 1)


def word_name(cell: Cell) -> str:
    """A name for a parameter, such as rdi, xmm0, xmm0_1 for its second word, or stack8."""
    if cell in VECTOR_WORDS:
        number, word = divmod(VECTOR_WORDS.index(cell), 4)
        return f"xmm{number}" + f"_{word}" * bool(word)
    names = {word_of(name): name.lower() for name in (*INTEGER_ARGUMENTS, "RAX", "R10")}
    return (names | {AREA: "area", AREA_BYTES: "area_bytes"}).get(cell, f"stack{cell[1]}")


def is_argument(cell: Cell) -> bool:
    return cell in (*PASSED, AREA_BYTES) or (cell[0] == "frame" and cell[1] > 0)


def places(types: Sequence[CType]) -> Iterator[str | int]:
    """For each argument a register, or an offset from the stack pointer on entry."""
    integers, floats, offset = iter(INTEGER_ARGUMENTS), iter(FLOAT_ARGUMENTS), 0
    for type_ in types:
        register = next(floats if type_.kind == "float" else integers, None)
        offset += 0 if register else 8
        yield register or offset


def result_registers(types: Sequence[CType]) -> Iterator[str]:
    integers, floats = iter(("RAX", "RDX")), iter(FLOAT_ARGUMENTS)
    return (next(floats if type_.kind == "float" else integers) for type_ in types)
