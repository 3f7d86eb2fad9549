"""A host executable: its segments, symbols, marks and source lines."""

import io
import struct
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from elftools.elf.constants import P_FLAGS
from elftools.elf.elffile import ELFFile
from numpy.typing import NDArray

from cgra.arch import abi
from cgra.arch.errors import InputError
from cgra.sim.host_lines import LineTable, read_line_table

PAGE_BYTES = 4096

_RETURN = b"\x82\x80"
_SYMBOL = struct.Struct("<IBBHQQ")
_SYMBOL_TYPES = (0, 1, 2)  # labels, objects and functions
_MOST_NESTS = 1 << 20


@dataclass(frozen=True)
class Segment:
    address: int
    size: int
    content: bytes  # the rest is zero
    writable: bool
    executable: bool

    def holds(self, address: int) -> bool:
        """Whether a 2-byte parcel of its content begins there."""
        return 0 <= address - self.address < len(self.content) - 1


@dataclass(frozen=True)
class Symbol:
    name: str
    address: int
    size: int


class HostProgram:
    def __init__(self, executable: bytes) -> None:
        self._executable = executable
        try:
            elf = ELFFile(io.BytesIO(executable))
            self.entry: int = elf["e_entry"]
            self.segments = [_segment(segment) for segment in elf.iter_segments("PT_LOAD")]
            self.code = _code_among(self.segments)
            self.symbols = _read_symbols(elf)
            self.marks = _read_marks(elf, self.code)
            self.checks = _read_checks(elf, self.code)
            first = next(elf.iter_segments("PT_LOAD"))
        except Exception as error:  # pyelftools raises whatever the damage happens to cause
            raise _damaged(str(error)) from None
        # The C library finds its thread-local data through the program headers.
        self.headers: tuple[int, int] = (first["p_vaddr"] + elf["e_phoff"], elf["e_phnum"])
        self.end = max(segment.address + segment.size for segment in self.segments)
        self._by_name = {symbol.name: symbol for symbol in self.symbols}
        if not self.code.holds(self.entry):
            raise _damaged("its entry point is not code")

    def find(self, name: str) -> Symbol | None:
        return self._by_name.get(name)

    def address_of(self, name: str) -> int:
        symbol = self.find(name)
        if symbol is None:
            raise InputError(f"the package's executable has no symbol {name}")
        return symbol.address

    def code_address_of(self, name: str) -> int:
        address = self.address_of(name)
        if not self.code.holds(address):
            raise _damaged(f"{name} is not code")
        return address

    def return_of(self, name: str) -> int:
        """The address of a function's first `ret`."""
        starts, code = self.instruction_starts(), self.code
        for offset in range(self.code_address_of(name) - code.address, len(code.content) - 1, 2):
            if starts[offset // 2] and code.content.startswith(_RETURN, offset):
                return code.address + offset
        raise _damaged(f"{name} never returns")

    def symbol_at(self, address: int) -> Symbol | None:
        return next((s for s in self.symbols if 0 <= address - s.address < s.size), None)

    def instruction_starts(self) -> NDArray[np.bool_]:
        """Which 2-byte parcels of the code begin an instruction.

        A parcel that does not end in binary 11 is a whole instruction or the second half of one,
        so the next one begins an instruction; through a run of the others, every second one does.
        """
        parcels = np.frombuffer(self.code.content, "<u2", len(self.code.content) // 2)
        index = np.arange(len(parcels))
        after_short = np.concatenate(([True], parcels[:-1] & 3 != 3))
        run_start = np.maximum.accumulate(np.where(after_short, index, 0))
        starts: NDArray[np.bool_] = (index - run_start) % 2 == 0
        return starts

    def place(self, address: int) -> str:
        """`kernel (gemm.c:7)`, or as much of that as is known."""
        symbol = self.symbol_at(address)
        name = symbol.name if symbol else f"{address:#x}"
        line = self.lines.at(address).location
        return f"{name} ({line})" if line else name

    @cached_property
    def functions(self) -> dict[int, str]:
        """By address. Of a function's aliases, the one that a program would call."""
        code = (s for s in self.symbols if s.size and self.code.holds(s.address))
        ranked = sorted(code, key=lambda s: (s.name.startswith("__") or "." in s.name, len(s.name)))
        return {symbol.address: symbol.name for symbol in reversed(ranked)}

    @cached_property
    def lines(self) -> LineTable:
        return read_line_table(self._executable, frozenset(self.functions))


def _damaged(cause: str) -> InputError:
    return InputError(f"the package's executable is damaged: {cause}")


def _segment(header: Any) -> Segment:
    flags = header["p_flags"]
    segment = Segment(
        header["p_vaddr"],
        header["p_memsz"],
        header.data(),
        bool(flags & P_FLAGS.PF_W),
        bool(flags & P_FLAGS.PF_X),
    )
    if segment.address < abi.MEMORY_START or segment.size < max(len(segment.content), 1):
        raise ValueError(f"a segment at {segment.address:#x} is impossible")
    return segment


def _code_among(segments: list[Segment]) -> Segment:
    for before, after in pairwise(segments):
        if (before.address + before.size - 1) // PAGE_BYTES >= after.address // PAGE_BYTES:
            raise ValueError("its segments overlap")
    code = [segment for segment in segments if segment.executable]
    if len(code) != 1:
        raise ValueError(f"it has {len(code)} segments of code")
    return code[0]


def _read_marks(elf: Any, code: Segment) -> list[tuple[int, abi.Mark, int]]:
    section = elf.get_section_by_name(abi.MARK_SECTION)
    pairs = struct.iter_unpack("<QQ", section.data()) if section else ()
    # Marks in functions that the linker dropped have no address.
    marks = [(at, abi.Mark(word & 3), word >> 2) for at, word in pairs if code.holds(at)]
    if any(nest >= _MOST_NESTS for _, _, nest in marks):
        raise ValueError("a mark belongs to no nest")
    return marks


def _read_checks(elf: Any, code: Segment) -> dict[tuple[int, int], list[int]]:
    """The addresses of each check's label, by nest and position, in that order."""
    section = elf.get_section_by_name(abi.CHECK_SECTION)
    checks: dict[tuple[int, int], list[int]] = {}
    for at, nest, position in struct.iter_unpack("<QII", section.data()) if section else ():
        if nest >= _MOST_NESTS:
            raise ValueError("a check belongs to no nest")
        if code.holds(at):
            checks.setdefault((nest, position), []).append(at)
    return dict(sorted(checks.items()))


def _read_symbols(elf: Any) -> list[Symbol]:
    """pyelftools would take longer over the table than most programs take to run."""
    names = elf.get_section_by_name(".strtab").data()
    table = elf.get_section_by_name(".symtab").data()
    return [
        Symbol(names[name : names.index(0, name)].decode(errors="replace"), address, size)
        for name, info, _, section, address, size in _SYMBOL.iter_unpack(table)
        if section and info & 15 in _SYMBOL_TYPES and abi.MEMORY_START <= address < abi.MEMORY_END
    ]
