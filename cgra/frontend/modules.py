"""The modules in an input file: its own, or those of an object, a library or an archive."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import llvmlite.binding as llvm

from cgra.arch.errors import InputError, blaming
from cgra.frontend import bitcode, objects
from cgra.frontend.archives import ARCHIVE_MAGIC, read_members
from cgra.frontend.load import as_input, read_bitcode
from cgra.frontend.objects import ELF_MAGIC, Unit
from cgra.frontend.source import NOTE
from cgra.frontend.symbols import Symbols, read_symbols

_BITCODE_MAGIC = (bitcode.MAGIC, bitcode.WRAPPER_MAGIC)
_NATIVE_MAGIC = {b"\xcf\xfa\xed\xfe": "macOS", b"\xca\xfe\xba\xbe": "macOS", b"\x64\x86": "Windows"}
_OBJECT_MAGIC = (ELF_MAGIC, *_NATIVE_MAGIC)
# Where clang's -ffat-lto-objects and -fembed-bitcode, and rustc, keep bitcode.
_EMBEDDED = (".llvm.lto", ".llvmbc")


class NativeError(InputError):
    """A file has machine code alone."""


@dataclass(frozen=True, eq=False)
class Module:
    name: str  # for messages
    symbols: Symbols
    read: Callable[[], str]  # gives its IR; a member that no one needs is never read
    is_optional: bool = False  # it is linked only if it defines something that is needed
    unit: Unit | None = None  # if it came as bitcode
    is_built: bool = False  # from a build, whose files a linker would have taken unchecked

    @property
    def library(self) -> str:
        return self.unit.library if self.unit else ""

    @property
    def identity(self) -> object:
        """The same for an object that comes by way of two libraries."""
        return hashlib.sha256(self.unit.bitcode).digest() if self.unit else self


def is_linkable(content: bytes) -> bool:
    """Whether it is an object or an archive."""
    return content.startswith((*_OBJECT_MAGIC, *ARCHIVE_MAGIC))


def module_of(name: str, text: str, is_optional: bool = False, is_built: bool = False) -> Module:
    return Module(name, read_symbols(text), lambda: text, is_optional, is_built=is_built)


def modules_in(path: Path, content: bytes) -> Sequence[Module]:
    """Those of an object, an archive or bitcode."""
    if not content.startswith(ARCHIVE_MAGIC):
        return _object(str(path), content, is_member=False)
    modules, natives = list[Module](), list[tuple[str, bytes, NativeError]]()
    for member, data in read_members(path, content):
        name = f"{path}({member})"
        try:
            if data.startswith((*_OBJECT_MAGIC, *_BITCODE_MAGIC)):
                modules += _object(name, data, is_member=True)
        except NativeError as refusal:
            natives.append((name, data, refusal))
    if natives and not modules:
        raise natives[0][2]
    for name, data, reason in natives:  # among others, they matter only if they are needed
        with blaming(name):
            symbols = objects.elf_symbols(data) if data.startswith(ELF_MAGIC) else Symbols()
        modules.append(Module(name, symbols, partial(_refuse, reason), is_optional=True))
    return modules


def module_from(name: str, unit: Unit, is_member: bool = False) -> Module:
    # A shared library is loaded whole, but that shows only in what runs by itself.
    is_optional = not unit.symbols.runs_itself if unit.library else is_member
    return Module(name, unit.symbols, partial(_text, name, unit), is_optional, unit, True)


def _object(name: str, content: bytes, is_member: bool) -> list[Module]:
    if content.startswith(ELF_MAGIC):
        with blaming(name):
            sections = objects.read_sections(content, (objects.SECTION, *_EMBEDDED))
            units = (
                objects.read_units(sections[objects.SECTION])
                if objects.SECTION in sections
                else None
            )
        if units is not None:
            names = [f"{name}({unit.name})" if len(units) > 1 else name for unit in units]
            return [module_from(*pair, is_member) for pair in zip(names, units, strict=True)]
        embedded = (data for data in sections.values() if data.startswith(_BITCODE_MAGIC))
        content = next(embedded, content)
    if not content.startswith(_BITCODE_MAGIC):
        raise _native(name, content)
    text = as_input(Path(name), read_bitcode(Path(name), content))
    unit = Unit(name, content, read_symbols(text), is_ours=False)
    return [Module(name, unit.symbols, lambda: text, is_member, unit)]


def _text(name: str, unit: Unit) -> str:
    path = Path(name)
    if not unit.is_ours:
        return as_input(path, read_bitcode(path, unit.bitcode))
    try:
        printed = str(llvm.parse_bitcode(unit.bitcode, llvm.create_context()))
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[-1]
        raise InputError(f"{name}: its bitcode is too new ({cause}); compile it again") from None
    return as_input(path, printed) + "".join(f"{NOTE}{note}\n" for note in unit.notes)


def _native(name: str, content: bytes) -> NativeError:
    systems = (system for magic, system in _NATIVE_MAGIC.items() if content.startswith(magic))
    kind = next(systems, None) or objects.processor_of(content)
    advice = "build it from source with cgra-cc, as in `make clean all CC=cgra-cc`"
    if kind == "x86-64" and b"__libc_start_main" in content:
        advice += ", or give the executable to cgra-translate"
    return NativeError(f"{name}: it holds {kind} machine code and no bitcode; {advice}")


def _refuse(refusal: NativeError) -> str:
    raise refusal
