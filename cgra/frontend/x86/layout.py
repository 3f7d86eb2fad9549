"""A file as it would lie in memory: regions, symbols, and the words that hold addresses."""

from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any, Literal

from elftools.elf.enums import ENUM_RELOC_TYPE_x64

_PAGE = 4096
_LARGEST_ALIGNMENT = 1 << 24
_OBJECT_BASE = 1 << 28  # where an object file's sections are laid out
_RELOCATIONS = {number: name for name, number in ENUM_RELOC_TYPE_x64.items() if name[0] == "R"}
_RELOCATIONS |= {32: "R_X86_64_SIZE32", 33: "R_X86_64_SIZE64"}
_THREAD_LOCAL = (*range(16, 24), 34, 35, 36)
_LARGE_MODEL = range(25, 32)
IRELATIVE = 37
USUAL_PRIORITY = 65535


@dataclass(eq=False)
class Region:
    """What moves as a whole, so that an address within it may be used to reach the rest.

    That is a section of an object file, and a segment of a linked file, or several of them if one
    is reached from another.
    """

    name: str
    kind: Literal["code", "constant", "writable", "thread", "import", "unsupported"]
    start: int
    size: int = 0
    content: bytearray = field(default_factory=bytearray)  # zeros follow
    alignment: int = 1
    is_weak: bool = False  # an import may be absent, and a variable may be defined again
    flaw: str | None = None  # what it holds that cannot be translated
    functions: Container[int] = ()  # in a whole program, where one starts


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


@dataclass(frozen=True)
class Routine:
    """A constructor or a destructor. Lower priorities start earlier and finish later."""

    target: Target
    priority: int


def describe_relocation(kind: int) -> str:
    if kind in _THREAD_LOCAL:
        return "thread-local storage"
    if kind == IRELATIVE:
        return "a function picked by processor (ifunc)"
    model = " of -mcmodel=medium or large" * (kind in _LARGE_MODEL)
    return f"the relocation {_RELOCATIONS.get(kind, f'of type {kind}')}{model}"


def usable_alignment(stated: int) -> int:
    """The whole stated alignment, since code may mask an address, or add to it with `or`."""
    alignment = stated & -stated or 1
    if alignment > _LARGEST_ALIGNMENT:
        raise ValueError(f"it asks for an alignment of {alignment:,} bytes")
    return alignment


class Layout:
    def __init__(self) -> None:
        self.regions: list[Region] = []
        self.symbols: list[Symbol] = []
        self.pointers: dict[int, Target] = {}  # by the address of the word
        self.references: dict[int, tuple[Target, bool]] = {}  # in code; whether it is absolute
        self.fixed: list[range] = []  # writable only until the program starts
        self.copies: list[tuple[range, Region]] = []  # what stands for a library's own
        self.code: list[range] = []
        self.dynamic: list[range] = []  # the dynamic linker's own tables
        self.constructors: list[Routine] = []  # in the order in which they run
        self.destructors: list[Routine] = []
        self.weak_functions: set[str] = set()  # defined here, and called as imports
        self.outside: dict[str, Region] = {}
        self.imported_functions: set[int] = set()  # the starts of their regions
        self.exported: list[Symbol] = []  # what libraries may refer to
        self.thread: Region | None = None  # a program's thread-local variables
        self.end = _OBJECT_BASE  # the next free address

    def region_at(self, address: int) -> Region | None:
        inside = (region for region in self.regions if 0 <= address - region.start < region.size)
        at_end = (region for region in self.regions if address == region.start + region.size)
        return next(inside, None) or next(at_end, None)

    def target(self, address: int) -> Target | None:
        for place, region in self.copies:
            if address in place:
                return Target(region, region.start + address - place.start)
        found = self.region_at(address)
        return Target(found, address) if found else None

    def is_code(self, address: int) -> bool:
        return any(address in span for span in self.code)

    def is_constant(self, target: Target, size: int) -> bool:
        region, address = target.region, target.address
        if not 0 <= address - region.start <= region.size - size:
            return False
        is_fixed = any(address in span and address + size - 1 in span for span in self.fixed)
        return is_fixed or region.kind in ("code", "constant")

    def read(self, target: Target, size: int) -> bytes:
        offset = target.address - target.region.start
        return bytes(target.region.content[offset : offset + size]).ljust(size, b"\0")

    def next_start(self, alignment: int) -> int:
        return self.end + -self.end % alignment

    def add(self, region: Region) -> Region:
        self.regions.append(region)
        self.end = max(self.end, (region.start + region.size) // _PAGE * _PAGE + 2 * _PAGE)
        return region

    def imported(self, symbol: Any) -> Target:
        target = self._outside(symbol.name, "import")
        target.region.is_weak = symbol["st_info"]["bind"] == "STB_WEAK"
        return target

    def near_null(self, address: int) -> Target | None:
        """A linker puts a weak variable that is absent at zero. So does the next one, with this."""
        if address >= _PAGE:
            return None
        region = self._outside("elf.absent", "import").region
        region.is_weak = True
        return Target(region, region.start + address)

    def unsupported(self, what: str) -> Target:
        return self._outside(what, "unsupported")

    def _outside(self, name: str, kind: Literal["import", "unsupported"]) -> Target:
        if name not in self.outside:
            self.outside[name] = self.add(Region(name, kind, self.end))
        return Target(self.outside[name], self.outside[name].start)

    def note(self, symbol: Any, address: int) -> None:
        kind = symbol["st_info"]["type"].removeprefix("STT_")
        if symbol.name and kind in ("FUNC", "OBJECT", "NOTYPE", "LOOS"):
            is_global = symbol["st_info"]["bind"] != "STB_LOCAL"
            name = symbol.name.split("@")[0]
            self.symbols.append(Symbol(name, address, symbol["st_size"], kind, is_global))
