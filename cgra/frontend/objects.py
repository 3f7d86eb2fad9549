"""Our object files: RISC-V ELF, with each module's bitcode in a section of its own.

Bare bitcode would not do. The system's ar, ranlib and nm hand that to an LLVM of their own, which
is usually too old for it, whereas any of them can index ELF. Configure scripts also search objects
for strings. Only the section is linked; docs/builds.md gives its layout.
"""

import io
import json
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

from cgra.arch.errors import InputError
from cgra.frontend.symbols import Symbols

ELF_MAGIC = b"\x7fELF"
SECTION = ".cgra"
_VERSION = 1
_FIELDS = struct.Struct("<III")  # version, CRC-32 of what follows, bytes of the JSON
_SECTION_HEADER = struct.Struct("<IIQQQQIIQQ")
_TABLE_OFFSET_AT, _COUNT_AT = 0x28, 0x3C  # in ELF's header
_PROGBITS, _EXCLUDE = 1, 1 << 31
_PROCESSORS = {"EM_X86_64": "x86-64", "EM_386": "x86", "EM_AARCH64": "ARM", "EM_RISCV": "RISC-V"}


@dataclass(frozen=True)
class Unit:
    """What one source became."""

    name: str
    bitcode: bytes
    symbols: Symbols
    notes: tuple[str, ...] = ()
    library: str = ""  # the shared library that it went into
    is_ours: bool = True  # our clang wrote it, so LLVM's reader can be trusted with it


def with_units(elf: bytes, units: Sequence[Unit]) -> bytes:
    """An object that clang wrote, with our section after the others."""
    entries = [asdict(unit) | {"bitcode": len(unit.bitcode)} for unit in units]
    index = json.dumps(entries, separators=(",", ":")).encode()
    body = b"".join([index, *(unit.bitcode for unit in units)])
    section = _FIELDS.pack(_VERSION, zlib.crc32(body), len(index)) + body

    (start,) = struct.unpack_from("<Q", elf, _TABLE_OFFSET_AT)
    count, names_index = struct.unpack_from("<HH", elf, _COUNT_AT)
    table = elf[start : start + count * _SECTION_HEADER.size]
    headers = [list(header) for header in _SECTION_HEADER.iter_unpack(table)]
    names_start, names_bytes = headers[names_index][4:6]
    names = elf[names_start : names_start + names_bytes] + SECTION.encode() + b"\0"
    headers[names_index][4:6] = len(elf), len(names)
    place = len(elf) + len(names), len(section)
    headers.append([names_bytes, _PROGBITS, _EXCLUDE, 0, *place, 0, 0, 1, 0])
    result = bytearray(elf + names + section)
    result += bytes(-len(result) % 8)
    struct.pack_into("<Q", result, _TABLE_OFFSET_AT, len(result))
    struct.pack_into("<H", result, _COUNT_AT, count + 1)
    return b"".join([result, *(_SECTION_HEADER.pack(*header) for header in headers)])


def read_units(section: bytes) -> list[Unit]:
    version, checksum, at = _FIELDS.unpack_from(section.ljust(_FIELDS.size, b"\0"))
    body = section[_FIELDS.size :]
    if version > _VERSION:
        raise InputError("a later release of cgra wrote it; upgrade cgra, or compile it again")
    if not body or zlib.crc32(body) != checksum:
        raise InputError(
            "its bitcode is damaged; compile it again, and join objects only with ar or cgra-cc -r"
        )
    units = []
    for entry in json.loads(body[:at], object_hook=_with_tuples):
        bitcode, at = body[at : at + entry["bitcode"]], at + entry["bitcode"]
        units.append(Unit(**entry | {"bitcode": bitcode, "symbols": Symbols(**entry["symbols"])}))
    return units


def _with_tuples(entry: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in entry.items()}


def read_sections(elf: bytes, names: Sequence[str]) -> dict[str, bytes]:
    """Those of the sections that an ELF file has."""
    with _opened(elf) as file:
        return {part.name: part.data() for part in file.iter_sections() if part.name in names}


def processor_of(elf: bytes) -> str:
    with _opened(elf) as file:
        return _PROCESSORS.get(file["e_machine"]) or str(file.get_machine_arch())


def elf_symbols(elf: bytes) -> Symbols:
    strong, weak, needed = (list[str]() for _ in range(3))
    with _opened(elf) as file:
        for table in file.iter_sections("SHT_SYMTAB"):
            for symbol in table.iter_symbols():
                binding, is_defined = symbol["st_info"]["bind"], symbol["st_shndx"] != "SHN_UNDEF"
                if binding == "STB_GLOBAL":
                    (strong if is_defined else needed).append(symbol.name)
                elif binding == "STB_WEAK" and is_defined:
                    weak.append(symbol.name)
    return Symbols(tuple(strong), tuple(weak), tuple(needed))


@contextmanager
def _opened(elf: bytes) -> Iterator[Any]:
    from elftools.elf.elffile import ELFFile

    try:
        yield ELFFile(io.BytesIO(elf))
    except Exception:  # pyelftools meets damage with errors of every kind
        raise InputError("a damaged or truncated object; compile it again") from None
