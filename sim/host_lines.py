"""A host executable's line table: the source line and the loop behind each instruction."""

import io
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from elftools.elf.elffile import ELFFile

from cgra.arch.abi import FIRST_LOOP_TAG


class Row(NamedTuple):
    address: int  # it holds up to the next row's
    location: str | None = None
    loop: int | None = None  # a position in the report's loops


@dataclass(frozen=True)
class LineTable:
    rows: list[Row]

    def at(self, address: int) -> Row:
        after = bisect_right(self.rows, address, key=lambda row: row.address)
        return self.rows[after - 1] if after else Row(0)


@lru_cache(maxsize=4)
def read_line_table(executable: bytes, function_starts: frozenset[int]) -> LineTable:
    """Empty without debug information. Damage to that must not stop a run or hide a fault."""
    try:
        elf = ELFFile(io.BytesIO(executable))
        rows = list(_rows(elf, function_starts)) if elf.has_section(".debug_info") else []
    except Exception:  # pyelftools raises whatever the damage happens to cause
        rows = []
    # Where one sequence ends another may begin.
    return LineTable(sorted(rows, key=lambda row: (row.address, row.location is not None)))


def _rows(elf: Any, function_starts: frozenset[int]) -> Iterator[Row]:
    # The sections are final, and pyelftools knows no RISC-V relocations.
    dwarf = elf.get_dwarf_info(relocate_dwarf_sections=False)
    for unit in dwarf.iter_CUs():
        table = dwarf.line_program_for_CU(unit)
        location = loop = None
        for state in (entry.state for entry in table.get_entries() if entry.state) if table else ():
            if state.address in function_starts:
                location = loop = None
            # Code that LLVM merged or moved has no line or no tag, and goes with what precedes it.
            if state.line:
                file = table["file_entry"][state.file - (table["version"] < 5)]
                location = f"{file.name.decode(errors='replace').rsplit('/')[-1]}:{state.line}"
            if tag := state.discriminator:
                loop = tag - FIRST_LOOP_TAG if tag >= FIRST_LOOP_TAG else None
            if state.end_sequence:
                location = loop = None
            yield Row(state.address, location, loop)
