"""The C types of functions, read from DWARF.

A prototype that the user writes, or that the C library's headers hold, is compiled by clang and
then read in the same way.
"""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

from elftools.elf.elffile import ELFFile

from cgra.arch.errors import InputError
from cgra.frontend.toolchain import header_flags, run_zig
from cgra.frontend.x86.image import Image, reading

_ENCODINGS = {2: "boolean", 4: "float", 5: "signed", 6: "signed", 7: "unsigned", 8: "unsigned"}
_ENCODINGS[16] = "unsigned"  # char16_t and its kin
_COMPLEX, _NO_CALL = 3, 3  # DW_ATE_complex_float, DW_CC_nocall
_TRANSPARENT = ("typedef", "const_type", "volatile_type", "atomic_type", "enumeration_type")
_POINTERS = ("pointer_type", "reference_type", "rvalue_reference_type")
_NO_FUNCTION = re.compile(r"\btypedef\b|\}\s*__attribute__")
_TYPE_HEADERS = "stddef stdint sys/types"


@dataclass(frozen=True)
class CType:
    kind: str  # signed, unsigned, boolean, float, pointer, or other
    bits: int
    name: str
    alignment: int = 1
    element: "CType | None" = None  # what a pointer points to, or an aggregate is made of
    is_restrict: bool = False
    pointers: tuple[tuple[int, "CType"], ...] = ()  # the members that are, by offset

    @property
    def llvm(self) -> str:
        if self.kind == "float":
            return "float" if self.bits == 32 else "double"
        return {"pointer": "ptr", "boolean": "i1"}.get(self.kind, f"i{self.bits}")


BOOL = CType("boolean", 8, "bool")
INT = CType("signed", 32, "int", 4)
LONG = CType("signed", 64, "long", 8)
FLOAT = CType("float", 32, "float", 4)
DOUBLE = CType("float", 64, "double", 8)
POINTER = CType("pointer", 64, "void *", 8)


@dataclass(frozen=True)
class Signature:
    name: str
    result: CType | None
    parameters: tuple[CType, ...]
    names: tuple[str | None, ...]
    is_variadic: bool = False
    more_results: tuple[CType, ...] = ()  # in further registers
    # Nothing declares an `inferred` function, whose code shows what it takes and gives, or an
    # `unknown` one, which gets every register. Variable arguments are `unordered` if it is not
    # known how their integers and floats alternate.
    kind: Literal["declared", "inferred", "unknown", "unordered"] = "declared"

    @property
    def results(self) -> tuple[CType, ...]:
        return (self.result, *self.more_results) if self.result else ()

    @property
    def takes_list(self) -> bool:
        elements = filter(None, (type_.element for type_ in self.parameters))
        return any(element.name.endswith("__va_list_tag") for element in elements)

    def obstacle(self) -> str | None:
        """Why no call of it can be translated."""
        for type_ in (*self.parameters, *self.results):
            if type_.kind == "other":
                return f"{self.name} passes a {type_.name} by value"
        return None


def parse_prototypes(text: str) -> list[Signature]:
    """The signatures of C prototypes.

    Declarations of types, and #include lines, may stand among them.
    """
    source = f"{_includes(_TYPE_HEADERS)}{_with_bodies(text)}\n"
    flags = ["-I.", "-femit-all-decls", "-fgnu89-inline", *header_flags(cxx=False)]
    elf, complaint = compile_c(source, "x86_64-linux-musl", flags)
    if elf is None:
        lines = [line for line in complaint.splitlines() if "error: " in line]
        cause = lines[0].split("error: ", 1)[1] if lines else complaint
        hint = "; declare it first, as in 'typedef float real; void f(real *x)'"
        raise InputError(f"--signature {text!r}: {cause}{hint * ('unknown type' in cause)}")
    defined = [die for die in _entries(elf, "subprogram") if "DW_AT_low_pc" in die.attributes]
    found = [_signature(die, _name(die)) for die in defined if _name(die) in text]
    if not found:
        raise InputError(f"--signature {text!r}: not a prototype, such as 'int f(int n, float *x)'")
    return found


def _with_bodies(text: str) -> str:
    """The prototypes as definitions. Only a definition has the names of its parameters recorded."""
    result, declaration, depth = "", "", 0
    for piece in re.split(r"([{};])", f"{text};"):
        depth += {"{": 1, "}": -1}.get(piece, 0)
        declaration += piece
        if piece == ";" and not depth:
            is_function = re.search(r"\)\s*;$", declaration) and not _NO_FUNCTION.search(
                declaration
            )
            result += declaration[:-1] + " {}" if is_function else declaration
            declaration = ""
    return result + declaration


def probed_functions(elf: Any, prefix: str) -> Iterator[Signature]:
    """The functions that variables point to. Each is named as its variable, less the prefix."""
    for probe in _entries(elf, "variable"):
        function = _follow(_follow(probe, "type"), "type")
        while function and _tag(function) == "typedef":
            function = _follow(function, "type")
        if function and _tag(function) == "subroutine_type":
            yield _signature(function, _name(probe).removeprefix(prefix))


def recorded_signature(image: Image, name: str, address: int | None) -> Signature | None:
    """The signature in the file's own DWARF.

    It is that of the function at an address, or else of one that it imports.
    """
    # A clone such as f.constprop.0 has the description of f, but not its parameters.
    if "." in name or not image.elf.get_section_by_name(".debug_info"):
        return None
    with reading(image.path, "the debug information"):
        by_name = []
        for die in _subprograms(image):
            start = _attribute(die, "low_pc", inherited=False)
            if not image.is_object and address is not None and start == address:
                by_name = [die]
                break
            is_elsewhere = start is not None and not image.is_object
            is_declaration = "DW_AT_declaration" in die.attributes
            if _name(die) == name and not is_elsewhere and is_declaration == (address is None):
                by_name.append(die)
        for die in by_name:
            # Assemblers and -g1 describe functions without their types.
            is_typed = _attribute(die, "prototyped") or _attribute(die, "type") or _parameters(die)
            if is_typed and _attribute(die, "calling_convention") != _NO_CALL:
                return _signature(die, name)
    return None


@lru_cache(maxsize=1)
def _subprograms(image: Image) -> list[Any]:
    return list(_entries(image.elf, "subprogram"))


def _includes(headers: str) -> str:
    return "".join(f"#include <{name}.h>\n" for name in headers.split())


def compile_c(source: str, target: str, flags: Sequence[str]) -> tuple[Any, str]:
    """The object file with its debug information, or None; and clang's complaints."""
    options = ["-target", target, "-std=gnu23", "-g", "-w", "-fno-builtin", *flags]
    arguments = ["clang", *options, "-c", "-x", "c", "-", "-o", "-"]
    result = run_zig(arguments, source.encode(errors="replace"))
    elf = None if result.returncode else ELFFile(io.BytesIO(result.stdout))
    return elf, result.stderr.decode(errors="replace")


def _entries(elf: Any, tag: str) -> Iterator[Any]:
    if elf.get_section_by_name(".debug_info"):
        for unit in elf.get_dwarf_info(follow_links=False).iter_CUs():
            yield from (die for die in unit.iter_DIEs() if _tag(die) == tag)


def _tag(die: Any) -> str:
    return str(die.tag).removeprefix("DW_TAG_")


def _origin(die: Any) -> Any:
    for link in ("DW_AT_abstract_origin", "DW_AT_specification"):
        if link in die.attributes:
            return die.get_DIE_from_attribute(link)
    return None


def _owner(die: Any, name: str) -> Any:
    """The entry that states an attribute: this one, or the one that it completes."""
    return die if die is None or f"DW_AT_{name}" in die.attributes else _owner(_origin(die), name)


def _attribute(die: Any, name: str, inherited: bool = True) -> Any:
    owner = _owner(die, name)
    is_stated = owner is die or (inherited and owner is not None)
    return owner.attributes[f"DW_AT_{name}"].value if is_stated else None


def _follow(die: Any, name: str) -> Any:
    owner = _owner(die, name)
    return owner and owner.get_DIE_from_attribute(f"DW_AT_{name}")


def _name(die: Any) -> str:
    name = _attribute(die, "linkage_name") or _attribute(die, "name") or b""
    return str(name.decode(errors="replace"))


def _parameters(die: Any) -> list[Any]:
    """An abstract instance lists them all and in order, which a concrete one need not."""
    if "DW_AT_abstract_origin" in die.attributes:
        return _parameters(_origin(die))
    found = []
    for child in die.iter_children():
        if _tag(child) == "formal_parameter":
            found.append(child)
        elif _tag(child) == "GNU_formal_parameter_pack":
            found += _parameters(child)
    return found


def _signature(die: Any, name: str) -> Signature:
    parameters = _parameters(die)
    return Signature(
        name,
        _type(_follow(die, "type")),
        tuple(_type(_follow(parameter, "type")) or POINTER for parameter in parameters),
        tuple(_name(parameter) or None for parameter in parameters),
        any(_tag(child) == "unspecified_parameters" for child in die.iter_children()),
    )


def _type(die: Any, depth: int = 2) -> CType | None:
    """The C type of a DWARF entry.

    `depth` is how many pointers are followed, which ends a type that contains itself.
    """
    if die is None:
        return None
    tag, inner = _tag(die), _follow(die, "type")
    if tag in _POINTERS:
        element = _type(inner, depth - 1) if depth else None
        return replace(POINTER, element=element)
    if tag in (*_TRANSPARENT, "restrict_type", "array_type") and inner is not None:
        type_ = _type(inner, depth)
        if type_ and tag == "array_type":
            return replace(type_, kind="other", name="vector", element=type_.element or type_)
        if type_ and _attribute(die, "alignment"):
            return replace(type_, alignment=min(type_.alignment, _attribute(die, "alignment")))
        return replace(type_, is_restrict=True) if type_ and tag == "restrict_type" else type_
    if tag in _TRANSPARENT and tag != "enumeration_type":
        return None
    size = _attribute(die, "byte_size") or 0
    if tag == "base_type":
        encoding = _attribute(die, "encoding")
        kind = _ENCODINGS.get(encoding, "other") if size <= 8 else "other"
        if kind == "float" and size < 4:
            kind = "other"
        alignment = size // 2 if encoding == _COMPLEX else size
        return CType(kind, 8 * size, _name(die), max(1, min(alignment, 8)))
    return _aggregate(die, size, depth)


def _aggregate(die: Any, size: int, depth: int) -> CType:
    alignment, is_packed, elements, pointers = 1, False, [], []
    for member in die.iter_children():
        if _tag(member) != "member" or _attribute(member, "external"):
            continue
        if type_ := _type(_follow(member, "type"), depth):
            offset = _attribute(member, "data_member_location") or 0
            is_packed |= not isinstance(offset, int) or offset % type_.alignment != 0
            alignment = max(alignment, type_.alignment)
            if type_.kind == "pointer" and _tag(die) != "union_type" and not is_packed:
                pointers.append((offset, type_))
            elements.append(type_.element if type_.kind == "other" else type_)
    element = elements[0] if len(set(elements)) == 1 else None
    name = f"{_tag(die).removesuffix('_type')} {_name(die)}".strip()
    alignment = 1 if is_packed or size % alignment else alignment
    return CType("other", 8 * size, name, alignment, element, pointers=tuple(pointers))
