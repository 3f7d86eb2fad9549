"""An x86-64 ELF file, checked and laid out, and its functions by name and address."""

import difflib
import io
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from elftools.common.exceptions import DWARFError, ELFError
from elftools.construct import ConstructError
from elftools.elf.elffile import ELFFile

from cgra.arch.errors import InputError
from cgra.arch.files import read_file
from cgra.frontend.x86.fixed import guess_pointers, may_be_address
from cgra.frontend.x86.functions import Functions
from cgra.frontend.x86.layout import Layout, Target
from cgra.frontend.x86.linked_file import check_program, load_linked, load_program
from cgra.frontend.x86.object_file import load_object

_LARGEST_FILE = 1 << 30
_THREADS = re.compile(r"(pthread|thrd)_create|clone|GOMP_|__kmpc_|_ZNSt6thread|_ZNK?3tbb|dlopen")
# By section type. pyelftools reads none of them, and without them the code is incomplete.
_UNREAD_RELOCATIONS = {
    "SHT_REL": "relocations without addends (REL)",
    0x40000014: "compact relocations (CREL)",
    0x60000001: "Android's packed relocations",
    0x60000002: "Android's packed relocations",
    0x6FFFFF00: "Android's packed relocations",
}


@contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    """Report a damaged file as an `InputError`.

    pyelftools parses lazily, and lets all these through when a table is damaged.
    """
    try:
        yield
    except (
        *(ELFError, DWARFError, ConstructError, struct.error, zlib.error, RecursionError),
        StopIteration,
        *(ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError),
    ) as error:
        raise InputError(f"{path}: {what} is truncated or damaged: {error}") from None


class Image(Layout):
    def __init__(self, path: Path, is_whole: bool = False, is_program: bool = False) -> None:
        """If it `is_whole`, the segments of a linked file make one region.

        If it `is_program`, all of it is to be translated.
        """
        super().__init__()
        self.path, self.is_program = path, is_program
        self.functions: Functions | None = None
        self.is_serial = False  # whether it is a program that cannot start a thread
        self.candidates: set[int] = set()  # the numbers in its code that were taken for addresses
        self.numbers: set[int] = set()  # those that proved not to be
        data = read_file(path, _LARGEST_FILE)
        _check_identity(path, data)
        with reading(path, "the ELF file"):
            self.elf = ELFFile(io.BytesIO(data))
            _check_header(path, self.elf, len(data))
            self.is_object = self.elf["e_type"] == "ET_REL"
            self.has_fixed_addresses = self.elf["e_type"] == "ET_EXEC"
            if self.is_object:
                load_object(self, self.elf)
            else:
                # Without relocations, nothing says from which segment `table - 4000` is reached.
                load_linked(self, self.elf, is_whole or (is_program and self.has_fixed_addresses))
            if is_program:
                self._prepare_program()

    def _prepare_program(self) -> None:
        check_program(self.path, self.elf)
        load_program(self, self.elf)
        self.is_serial = not any(map(_THREADS.match, self.outside))
        self.functions = Functions(self, self.elf)
        for region in self.regions:
            region.functions = self.functions
        if self.has_fixed_addresses:
            self.pointers = guess_pointers(self, self.elf) | self.pointers
        self.functions.find_landings()

    def fixed_target(self, number: int) -> Target | None:
        """What a number would be the address of, in a file that no relocation describes."""
        if not self.has_fixed_addresses or number in self.numbers:
            return None
        if self.functions is None:
            return self.target(number)
        if not may_be_address(self, number):
            return None
        self.candidates.add(number)
        return self.target(number)

    def past_the_end(self, address: int) -> Target | None:
        """A loop down a column of the last array ends at an address that is in no segment."""
        last = max(
            (region for region in self.regions if region.size), key=lambda region: region.start
        )
        is_near = not self.is_object and 0 < address - last.start <= 2 * last.size
        return Target(last, address) if is_near else None

    def function(self, name: str) -> int:
        functions = [symbol for symbol in self.symbols if self.is_code(symbol.address)]
        found = [symbol for symbol in functions if symbol.name == name]
        addresses = sorted({symbol.address for symbol in found})
        if any(symbol.kind == "LOOS" for symbol in found):
            raise InputError(
                f"{self.path}: {name} picks its code by processor (ifunc); name one of its versions"
            )
        if len(addresses) > 1:
            places = ", ".join(map(self.place, addresses))
            raise InputError(f"{self.path}: {name} is at {places}; choose one with --address")
        if addresses:
            return addresses[0]
        if name in self.outside:
            raise InputError(f"{self.path}: {name} is used here, but defined in another file")
        names = [symbol.name for symbol in functions]
        near = difflib.get_close_matches(name, names, 1) or [x for x in names if name in x]
        hint = f"did you mean {near[0]}?" if near else "if the file is stripped, give --address"
        raise InputError(f"{self.path}: there is no function named {name}; {hint}")

    def entry(self, shown: int) -> int:
        """The code at an address as objdump shows it, which in an object file is an offset."""
        sections = [region for region in self.regions if region.name == ".text" and self.is_object]
        address = shown + (sections[0].start if sections else 0)
        if not self.is_code(address) or (sections and shown >= sections[0].size):
            raise InputError(f"{self.path}: there is no code at {shown:#x}")
        return address

    def shown(self, address: int) -> int:
        region = self.region_at(address)
        return address - region.start if self.is_object and region else address

    def name_at(self, address: int) -> str | None:
        named = [
            symbol for symbol in self.symbols if symbol.address == address and symbol.kind == "FUNC"
        ]
        return max(named, key=lambda symbol: symbol.is_global).name if named else None

    def place(self, address: int) -> str:
        for symbol in self.symbols:
            if 0 <= address - symbol.address < symbol.size:
                return f"{self.shown(address):#x} ({symbol.name}+{address - symbol.address:#x})"
        return f"{self.shown(address):#x}"


def _check_identity(path: Path, data: bytes) -> None:
    if data.startswith((b"!<arch>", b"!<thin>")):
        raise InputError(f"{path}: not an ELF file, but an archive; extract a member with `ar x`")
    if not data.startswith(b"\x7fELF"):
        raise InputError(f"{path}: not an ELF file" + ("" if data else ": it is empty"))
    if len(data) < 64:
        raise InputError(f"{path}: truncated: it ends within the ELF header, at byte {len(data)}")


def _check_header(path: Path, elf: Any, size: int) -> None:
    if elf["e_machine"] != "EM_X86_64" or elf.elfclass != 64 or not elf.little_endian:
        raise InputError(
            f"{path}: wrong architecture: it is {elf.elfclass}-bit code for "
            f"{elf.get_machine_arch()}, and only x86-64 can be translated"
        )
    if elf["e_type"] not in ("ET_REL", "ET_EXEC", "ET_DYN"):
        raise InputError(f"{path}: not an executable, a shared library or an object file")

    def check(what: str, end: int) -> None:
        if end > size:
            raise InputError(
                f"{path}: truncated: {what} ends at byte {end}, and the file at {size}"
            )

    check("the section table", elf["e_shoff"] + elf["e_shnum"] * elf["e_shentsize"])
    check("the segment table", elf["e_phoff"] + elf["e_phnum"] * elf["e_phentsize"])
    for segment in elf.iter_segments():
        check("a segment", segment["p_offset"] + segment["p_filesz"])
    for section in elf.iter_sections():
        if section["sh_type"] != "SHT_NOBITS":
            check(f"section {section.name}", section["sh_offset"] + section["sh_size"])
        if form := _UNREAD_RELOCATIONS.get(section["sh_type"]):
            raise InputError(f"{path}: {section.name} has {form}; build it with ordinary ones")
