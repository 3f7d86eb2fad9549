"""An ELF file as it would lie in memory: regions, symbols, and the words that hold addresses."""

import difflib
import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from elftools.common.exceptions import DWARFError, ELFError
from elftools.construct import ConstructError
from elftools.elf.constants import P_FLAGS, SH_FLAGS
from elftools.elf.elffile import ELFFile

from cgra.arch.errors import InputError
from cgra.arch.files import read_file

_LARGEST_FILE = 1 << 30
_PAGE = 4096
_OBJECT_BASE = 1 << 28  # where an object file's sections are laid out
# The relocation types of the x86-64 psABI.
_R_64, _R_COPY, _R_GLOB_DAT, _R_JUMP_SLOT, _R_RELATIVE = 1, 5, 6, 7, 8
_ABSOLUTE = {_R_64: 8, 10: 4, 11: 4}  # with their bytes
_PC_RELATIVE = {2: 4, 4: 4, 24: 8}
_THROUGH_GOT = (9, 41, 42)
_THREAD_LOCAL = (*range(16, 24), 34, 35, 36)
_IRELATIVE = 37


@dataclass(eq=False)
class Region:
    """What moves as a whole, so that an address within it may be used to reach the rest.

    That is a section of an object file, and a segment of a linked file.
    """

    name: str
    kind: Literal["code", "constant", "writable", "import", "unsupported"]
    start: int
    size: int = 0
    content: bytearray = field(default_factory=bytearray)  # zeros follow
    alignment: int = 1


@dataclass(frozen=True)
class Target:
    region: Region
    address: int  # which may lie outside the region, as `table - 4` does


@dataclass(frozen=True)
class Symbol:
    name: str
    address: int
    size: int
    kind: str  # FUNC, OBJECT, NOTYPE or LOOS (an indirect function)
    is_global: bool


@contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    """pyelftools parses lazily, and lets all these through when a table is damaged."""
    try:
        yield
    except (
        *(ELFError, DWARFError, ConstructError, struct.error, zlib.error, RecursionError),
        *(ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError),
    ) as error:
        raise InputError(f"{path}: {what} is truncated or damaged: {error}") from None


class Image:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.regions: list[Region] = []
        self.symbols: list[Symbol] = []
        self.pointers: dict[int, Target] = {}  # by the address of the word
        self.references: dict[int, tuple[Target, bool]] = {}  # in code; whether it is absolute
        self.fixed: list[range] = []  # writable only until the program starts
        self.copies: list[tuple[range, Region]] = []  # a library's variables, in an executable
        self.code: list[range] = []
        self.dynamic: list[range] = []  # the dynamic linker's own tables
        self._outside: dict[str, Region] = {}
        self._end = _OBJECT_BASE
        data = read_file(path, _LARGEST_FILE)
        _check_identity(path, data)
        with reading(path, "the ELF file"):
            self.elf = ELFFile(io.BytesIO(data))
            _check_header(path, self.elf, len(data))
            self.is_object = self.elf["e_type"] == "ET_REL"
            self.has_fixed_addresses = self.elf["e_type"] == "ET_EXEC"
            if self.is_object:
                self._load_object()
            else:
                self._load_linked()

    def region_at(self, address: int) -> Region | None:
        inside = (each for each in self.regions if 0 <= address - each.start < each.size)
        at_end = (each for each in self.regions if address == each.start + each.size)
        return next(inside, None) or next(at_end, None)

    def target(self, address: int) -> Target | None:
        for place, region in self.copies:
            if address in place:
                return Target(region, region.start + address - place.start)
        found = self.region_at(address)
        return Target(found, address) if found else None

    def past_the_end(self, address: int) -> Target | None:
        """A loop down a column of the last array ends at an address that is in no segment."""
        last = max((each for each in self.regions if each.size), key=lambda each: each.start)
        is_near = not self.is_object and 0 < address - last.start <= 2 * last.size
        return Target(last, address) if is_near else None

    def is_code(self, address: int) -> bool:
        return any(address in each for each in self.code)

    def is_constant(self, target: Target, size: int) -> bool:
        region, address = target.region, target.address
        if not 0 <= address - region.start <= region.size - size:
            return False
        is_fixed = any(address in each and address + size - 1 in each for each in self.fixed)
        return is_fixed or region.kind in ("code", "constant")

    def read(self, target: Target, size: int) -> bytes:
        offset = target.address - target.region.start
        return bytes(target.region.content[offset : offset + size]).ljust(size, b"\0")

    def function(self, name: str) -> int:
        functions = [each for each in self.symbols if self.is_code(each.address)]
        found = [each for each in functions if each.name == name]
        addresses = sorted({each.address for each in found})
        if any(each.kind == "LOOS" for each in found):
            raise InputError(
                f"{self.path}: {name} picks its code by processor (ifunc); name one of its versions"
            )
        if len(addresses) > 1:
            places = ", ".join(map(self.place, addresses))
            raise InputError(f"{self.path}: {name} is at {places}; choose one with --address")
        if addresses:
            return addresses[0]
        if name in self._outside:
            raise InputError(f"{self.path}: {name} is used here, but defined in another file")
        names = [each.name for each in functions]
        near = difflib.get_close_matches(name, names, 1) or [x for x in names if name in x]
        hint = f"did you mean {near[0]}?" if near else "if the file is stripped, give --address"
        raise InputError(f"{self.path}: there is no function named {name}; {hint}")

    def entry(self, shown: int) -> int:
        """The code at an address as objdump shows it, which in an object file is an offset."""
        sections = [each for each in self.regions if each.name == ".text" and self.is_object]
        address = shown + (sections[0].start if sections else 0)
        if not self.is_code(address) or (sections and shown >= sections[0].size):
            raise InputError(f"{self.path}: there is no code at {shown:#x}")
        return address

    def shown(self, address: int) -> int:
        region = self.region_at(address)
        return address - region.start if self.is_object and region else address

    def name_at(self, address: int) -> str | None:
        named = [each for each in self.symbols if each.address == address and each.kind == "FUNC"]
        return max(named, key=lambda each: each.is_global).name if named else None

    def place(self, address: int) -> str:
        for each in self.symbols:
            if 0 <= address - each.address < each.size:
                return f"{self.shown(address):#x} ({each.name}+{address - each.address:#x})"
        return f"{self.shown(address):#x}"

    def _add(self, region: Region) -> Region:
        self.regions.append(region)
        self._end = max(self._end, (region.start + region.size) // _PAGE * _PAGE + 2 * _PAGE)
        return region

    def _external(self, name: str, kind: Literal["import", "unsupported"] = "import") -> Target:
        if name not in self._outside:
            self._outside[name] = self._add(Region(name, kind, self._end))
        return Target(self._outside[name], self._outside[name].start)

    def _unsupported(self, relocation: int) -> Target:
        if relocation in _THREAD_LOCAL:
            return self._external("thread-local storage", "unsupported")
        if relocation == _IRELATIVE:
            return self._external("a function picked by processor (ifunc)", "unsupported")
        return self._external(f"a relocation of type {relocation}", "unsupported")

    def _note(self, symbol: Any, address: int) -> None:
        kind = symbol["st_info"]["type"].removeprefix("STT_")
        if symbol.name and kind in ("FUNC", "OBJECT", "NOTYPE", "LOOS"):
            is_global = symbol["st_info"]["bind"] != "STB_LOCAL"
            name = symbol.name.split("@")[0]
            self.symbols.append(Symbol(name, address, symbol["st_size"], kind, is_global))

    def _load_object(self) -> None:
        sections = {}
        for index, section in enumerate(self.elf.iter_sections()):
            flags = section["sh_flags"]
            if not flags & SH_FLAGS.SHF_ALLOC:
                continue
            region = Region(section.name, "constant", self._end, section["sh_size"])
            region.alignment = _alignment(section["sh_addralign"])
            if section["sh_type"] != "SHT_NOBITS":
                region.content = bytearray(section.data())
            if flags & SH_FLAGS.SHF_EXECINSTR:
                region.kind = "code"
                self.code.append(range(region.start, region.start + region.size))
            elif flags & SH_FLAGS.SHF_WRITE and not section.name.startswith(".data.rel.ro"):
                region.kind = "writable"
            sections[index] = self._add(region)
        targets = [
            self._define(symbol, sections)
            for table in self.elf.iter_sections("SHT_SYMTAB")
            for symbol in table.iter_symbols()
        ]
        got = self._add(Region(".got", "constant", self._end, 8 * len(targets), alignment=8))
        for table in self.elf.iter_sections("SHT_RELA"):
            if table["sh_info"] in sections:
                for relocation in table.iter_relocations():
                    self._relocate(sections[table["sh_info"]], relocation, targets, got)

    def _define(self, symbol: Any, sections: dict[int, Region]) -> Target:
        index = symbol["st_shndx"]
        if index == "SHN_UNDEF":
            return self._external(symbol.name)
        if index == "SHN_COMMON":
            region = Region(f".bss.{symbol.name}", "writable", self._end, symbol["st_size"])
            region.alignment = _alignment(symbol["st_value"])
            target = Target(self._add(region), region.start)
        elif index in sections:
            target = Target(sections[index], sections[index].start + symbol["st_value"])
        else:
            return self._external("a symbol outside the loaded sections", "unsupported")
        self._note(symbol, target.address)
        is_indirect = symbol["st_info"]["type"] == "STT_LOOS"
        return self._unsupported(_IRELATIVE) if is_indirect else target

    def _relocate(self, region: Region, entry: Any, targets: list[Target], got: Region) -> None:
        kind, offset, index = entry["r_info_type"], entry["r_offset"], entry["r_info_sym"]
        place, target = region.start + offset, targets[index]
        if kind in _THROUGH_GOT:
            self.pointers[got.start + 8 * index] = target
            target = Target(got, got.start + 8 * index)
        elif kind not in _ABSOLUTE and kind not in _PC_RELATIVE:
            self.references[place] = self._unsupported(kind), True
            return
        target = Target(target.region, target.address + entry["r_addend"])
        size = (_ABSOLUTE | _PC_RELATIVE).get(kind, 4)
        if offset + size > len(region.content):
            raise ValueError(f"a relocation lies outside {region.name}")
        number = target.address - (0 if kind in _ABSOLUTE else place)
        region.content[offset : offset + size] = (number % (1 << 8 * size)).to_bytes(size, "little")
        if kind == _R_64 and region.kind != "code":
            self.pointers[place] = target
        else:
            self.references[place] = target, kind in _ABSOLUTE

    def _load_linked(self) -> None:
        for segment in self.elf.iter_segments():
            start, size, flags = segment["p_vaddr"], segment["p_memsz"], segment["p_flags"]
            if segment["p_type"] == "PT_GNU_RELRO":
                self.fixed.append(range(start, start + size))
            if segment["p_type"] != "PT_LOAD":
                continue
            region = Region("rodata", "constant", start, size, bytearray(segment.data()))
            region.alignment = _alignment(segment["p_align"])
            if flags & P_FLAGS.PF_W:
                region.name, region.kind = "data", "writable"
            elif flags & P_FLAGS.PF_X:
                region.name, region.kind = "text", "code"
            self._add(region)
        for section in self.elf.iter_sections():
            extent = range(section["sh_addr"], section["sh_addr"] + section["sh_size"])
            if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR:
                self.code.append(extent)
            elif section.name in (".dynamic", ".got", ".got.plt"):
                self.dynamic.append(extent)
        self.code = self.code or [
            range(x.start, x.start + x.size) for x in self.regions if x.kind == "code"
        ]
        for kind in ("SHT_SYMTAB", "SHT_DYNSYM"):
            for table in self.elf.iter_sections(kind):
                for symbol in table.iter_symbols():
                    if isinstance(symbol["st_shndx"], int):
                        self._note(symbol, symbol["st_value"])
        self.symbols = list(dict.fromkeys(self.symbols))
        dynamic = next(self.elf.iter_segments("PT_DYNAMIC"), None)
        tables = dynamic.get_relocation_tables() if dynamic else {}
        # A static executable has only the slots of its indirect functions.
        found = tables.values() or self.elf.iter_sections("SHT_RELA")
        entries = [entry.entry for table in found for entry in table.iter_relocations()]
        for entry in sorted(entries, key=lambda entry: entry.get("r_info_type") != _R_COPY):
            self._bind(entry, dynamic)

    def _bind(self, entry: Any, dynamic: Any) -> None:
        """Do as the dynamic linker would, with the file at the address that it was linked for."""
        place, kind = entry["r_offset"], entry.get("r_info_type", _R_RELATIVE)
        word = self.target(place)
        if word is None or kind == 0 or not (dynamic or kind == _IRELATIVE):
            return
        addend = entry.get("r_addend", int.from_bytes(self.read(word, 8), "little"))
        target: Target | None = self._unsupported(kind)
        if kind == _R_RELATIVE:
            target = self.target(addend)
        elif kind in (_R_64, _R_COPY, _R_GLOB_DAT, _R_JUMP_SLOT):
            symbol = dynamic.get_symbol(entry["r_info_sym"])
            if kind == _R_COPY:
                copied = range(place, place + symbol["st_size"])
                self.copies.append((copied, self._external(symbol.name).region))
                return
            if symbol["st_shndx"] == "SHN_UNDEF":
                target = self._external(symbol.name)
            elif symbol["st_info"]["type"] == "STT_LOOS":
                target = self._unsupported(_IRELATIVE)
            else:
                target = self.target(symbol["st_value"])
            target = target and Target(target.region, target.address + addend)
        self.pointers[place] = target or self._unsupported(kind)
        if kind not in (_R_64, _R_RELATIVE):
            self.fixed.append(range(place, place + 8))
        if self.is_code(place):
            self.references[place] = self._unsupported(kind), True


def _alignment(stated: int) -> int:
    """No instruction needs more than a cache line's."""
    return min(stated & -stated or 1, 64)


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
