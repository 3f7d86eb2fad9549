"""What a linked file tells the unwinder: the extent of each function, and its landing pads.

Stripping leaves both, since exceptions need them. The formats are the Itanium C++ ABI's.
"""

import io
import struct
from dataclasses import dataclass
from typing import Any, NamedTuple

from elftools.common.construct_utils import SLEB128, ULEB128
from elftools.dwarf.callframe import FDE, CallFrameInfo
from elftools.dwarf.structs import DWARFStructs

from cgra.frontend.x86.layout import Layout, Target

_OMITTED, _INDIRECT, _RELATIVE, _ULEB = 0xFF, 0x80, 0x10, 0x01
_FORMATS = {0: "<Q", 2: "<H", 3: "<I", 4: "<Q", 0xA: "<h", 0xB: "<i", 0xC: "<q"}
_ADVANCES = (2, 3, 4, *range(0x40, 0x80))  # the forms of DW_CFA_advance_loc
_ARGUMENTS_SIZE = 0x2E
_MOST_CLAUSES = 1 << 10


class Extent(NamedTuple):
    start: int
    end: int
    pushes: tuple[tuple[int, int], ...]  # from each address on, the bytes of pushed arguments
    handlers: int  # the address of its table of call sites, or zero


@dataclass(frozen=True)
class Landing:
    """Where a call goes on if it throws."""

    pad: int
    # The pad's number for each type that it catches, in order. None is any type.
    catches: tuple[tuple[int, Target | None], ...]
    pushed: int = 0  # the bytes of arguments that the unwinder takes off the stack


def read_extents(elf: Any) -> list[Extent]:
    section = elf.get_section_by_name(".eh_frame")
    if section is None or section["sh_type"] == "SHT_NOBITS":
        return []
    structs = DWARFStructs(little_endian=True, dwarf_format=32, address_size=8)
    data = section.data()
    frames = CallFrameInfo(io.BytesIO(data), len(data), section["sh_addr"], structs, True)
    return sorted(_extent(entry) for entry in frames.get_entries() if isinstance(entry, FDE))


def _extent(entry: Any) -> Extent:
    start = address = entry["initial_location"]
    pushes = []
    for instruction in entry.instructions:
        if instruction.opcode in _ADVANCES:
            address += instruction.args[0] * entry.cie["code_alignment_factor"]
        elif instruction.opcode == _ARGUMENTS_SIZE:
            pushes.append((address, instruction.args[0]))
    return Extent(start, start + entry["address_range"], tuple(pushes), entry.lsda_pointer or 0)


def read_landings(layout: Layout, extent: Extent) -> list[tuple[range, Landing]]:
    """The function's calls that have a landing pad, by ranges of addresses."""
    if not extent.handlers:
        return []
    table = _Reader(layout, extent.handlers)
    encoding = table.byte()
    base = extent.start if encoding == _OMITTED else table.pointer(encoding)
    type_encoding = table.byte()
    types = 0 if type_encoding == _OMITTED else table.number(_ULEB) + table.address
    encoding = table.byte()
    actions = table.number(_ULEB) + table.address

    def caught(number: int) -> Target | None:
        size = struct.calcsize(_FORMATS[type_encoding & 0xF])
        address = _Reader(layout, types - number * size).pointer(type_encoding)
        if address and type_encoding & _INDIRECT:
            return layout.pointers[address]
        return layout.target(address) if address else None

    found = []
    while table.address < actions:
        start, length, pad = (table.number(encoding) for _ in range(3))
        action = table.number(_ULEB)
        numbers = _clauses(_Reader(layout, actions + action - 1)) if action else []
        catches = tuple((number, caught(number)) for number in numbers if number > 0)
        if pad:
            calls = range(extent.start + start, extent.start + start + length)
            found.append((calls, Landing(base + pad, catches)))
    return found


def _clauses(chain: "_Reader") -> list[int]:
    numbers = []
    for _ in range(_MOST_CLAUSES):
        numbers.append(chain.signed())
        link = chain.address
        if not (distance := chain.signed()):
            break
        chain.address = link + distance
    return numbers


class _Reader:
    def __init__(self, layout: Layout, address: int) -> None:
        self.layout, self.address = layout, address

    def _bytes(self, count: int) -> bytes:
        target = self.layout.target(self.address)
        if target is None:
            raise ValueError(f"a table of exceptions reaches {self.address:#x}")
        return self.layout.read(target, count)

    def _variable(self, format_: Any) -> int:
        stream = io.BytesIO(self._bytes(10))
        number = format_("").parse_stream(stream)
        self.address += stream.tell()
        return int(number)

    def byte(self) -> int:
        self.address, (byte,) = self.address + 1, self._bytes(1)
        return byte

    def signed(self) -> int:
        return self._variable(SLEB128)

    def number(self, encoding: int) -> int:
        if encoding & 0xF == _ULEB:
            return self._variable(ULEB128)
        format_ = struct.Struct(_FORMATS[encoding & 0xF])
        (number,) = format_.unpack(self._bytes(format_.size))
        self.address += format_.size
        return int(number)

    def pointer(self, encoding: int) -> int:
        place, number = self.address, self.number(encoding)
        return number and number + place * bool(encoding & _RELATIVE)
