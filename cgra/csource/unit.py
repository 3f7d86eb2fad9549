"""What the functions of one C file share: names, types and helpers."""

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace

from cgra.csource import types
from cgra.csource.expressions import Expr, call
from cgra.csource.spelling import identifier, is_identifier
from cgra.csource.types import CType
from cgra.llvm.listing import unquote
from cgra.llvm.module import Passed, Prototype
from cgra.llvm.types import IrType
from cgra.llvm.whole import Symbol, WholeModule

# The C compiler calls these by itself, so a static function or variable must not hide one.
_LIBRARY = re.compile(
    r"""(a?(sin|cos|tan)h?|atan2|sincos|c?exp(2|10|m1)?|log(2|10|1p|b)?|pow|sqrt|cbrt|hypot|erfc?
    |[lt]gamma|fabs|floor|ceil|trunc|l?l?round|roundeven|l?l?rint|nearbyint|f(ma|max|min|mod|dim)
    |copysign|ldexp|frexp|modf|scalbn|remainder)[fl]?|mem(cpy|pcpy|move|set|cmp|chr)|bcmp|abort
    |st[rp](len|cpy|chr|cmp)|f?put[sc]|putchar|fwrite|[cm]alloc|free|main""",
    re.VERBOSE,
)
PART = "_at_"  # in the names of macros, and so in no local one
_RESERVED_PREFIX = "cgra_"
_REGISTER_BYTES = (8, 16)


@dataclass(frozen=True)
class Signature:
    result: CType
    parameters: tuple[CType, ...]
    is_variadic: bool

    def declare(self, name: str, parameters: tuple[str, ...] = ()) -> str:
        names = parameters or ("",) * len(self.parameters)
        listed = [x.declare(y).strip() for x, y in zip(self.parameters, names, strict=True)]
        rest = ["..."] * bool(listed) if self.is_variadic else ["void"] * (not listed)
        return self.result.declare(f"{name}({', '.join(listed + rest)})")


def is_static(symbol: Symbol) -> bool:
    """Every module that needs a C++ inline function has its own copy."""
    is_inline = symbol.prototype is not None and "linkonce_odr" in symbol.words
    return is_inline or not symbol.words.isdisjoint(("private", "internal"))


def source_name(symbol: Symbol) -> str:
    return unquote(symbol.name[1:]).removeprefix("\x01")


class Unit:
    def __init__(self, module: WholeModule, given: Container[str]) -> None:
        self.module = module
        self.names: dict[str, str] = {}
        self.signatures: dict[str, Signature] = {}
        self.addresses: dict[str, Expr] = {}  # of variables
        self.segments: dict[str, str] = {}  # names, by the text of the address
        self._parts: dict[object, Expr] = {}
        self.types: dict[str, str] = {}  # definitions, each after those that it uses
        self.helpers: dict[str, str] = {}
        self.accessed: set[CType] = set()
        self._given = given
        self._taken: set[str] = set()
        self._claims: dict[str, str] = {}
        self._block_numbers: dict[tuple[str, str], int] = {}
        for symbol in sorted(module.symbols.values(), key=is_static):
            self.names[symbol.name] = self._name(symbol)

    def __contains__(self, name: object) -> bool:
        return name in self._taken or name in self._given or bool(_LIBRARY.fullmatch(str(name)))

    def _name(self, symbol: Symbol) -> str:
        name = source_name(symbol)
        if name in self._given and not symbol.is_defined:
            return name
        is_free = not (name in self._taken or name in self._given)
        is_free &= is_identifier(name) and not name.startswith(_RESERVED_PREFIX)
        if is_free and not is_static(symbol):
            self._taken.add(name)
            return name
        return self.fresh(_plain(name).removeprefix("__const."))

    def resolved(self, name: str) -> Symbol | None:
        """The symbol of a name, or the one for which that is an alias."""
        symbol = self.module.symbols.get(name)
        while symbol and "alias" in symbol.words and symbol.initial:
            symbol = self.module.symbols.get(symbol.initial.name)
        return symbol

    def is_relabelled(self, symbol: Symbol) -> bool:
        return not is_static(symbol) and self.names[symbol.name] != source_name(symbol)

    def fresh(self, stem: str) -> str:
        stem = identifier(stem)
        name = identifier(f"own_{stem}" if f"{stem}_".startswith(_RESERVED_PREFIX) else stem, self)
        self._taken.add(name)
        return name

    def block_number(self, function: str, label: str) -> int:
        """What stands for the address of a label."""
        return self._block_numbers.setdefault((function, label), len(self._block_numbers) + 1)

    def _claim(self, stem: str, definition: str, section: dict[str, str]) -> str:
        key = stem + definition
        if key not in self._claims:
            name = self._claims[key] = self.fresh(stem)
            section[name] = definition.replace("$", name)
        return self._claims[key]

    def helper(self, stem: str, definition: str) -> str:
        """The name that a definition has got in place of its `$`."""
        return self._claim(stem, definition, self.helpers)

    def named_type(self, stem: str, definition: str) -> str:
        return self._claim(stem, definition, self.types)

    def inline(
        self, stem: str, result: CType, parameters: Mapping[str, CType], *statements: str
    ) -> str:
        header = Signature(result, tuple(parameters.values()), False)
        lines = [f"static inline {header.declare('$', tuple(parameters))} {{"]
        return self.helper(stem, "\n    ".join([*lines, *statements]) + "\n}")

    def library(self, name: str, signature: Signature, *arguments: Expr) -> Expr:
        """A call of a function that the C compiler knows, however the module declares it."""
        if f"@{name}" in self.module.symbols or not _LIBRARY.fullmatch(name):
            return call(f"__builtin_{name}", signature.result, *arguments)
        self.helpers[name] = signature.declare(name) + ";"
        return call(name, signature.result, *arguments)

    def part(self, segment: str, offset: int, place: Expr) -> Expr:
        """A name for what lies at a fixed place in a segment. It was once a variable."""
        type_ = place.type
        key = (segment, offset, type_.kind, type_.bits, type_.is_unaligned)
        if key not in self._parts:
            stem = f"{self.segments[segment]}{PART}{offset:x}"
            self._parts[key] = Expr(self.helper(stem, f"#define $ ({place.text})"), type_)
        return self._parts[key]

    def unaligned(self, type_: CType) -> CType:
        stem = "unaligned " + ("pointer" if type_.kind == "pointer" else type_.name)
        definition = f"typedef {type_.declare('$')} __attribute__((aligned(1), may_alias));"
        name = self.named_type(stem.removesuffix("_t"), definition)
        return replace(type_, name=name, is_unaligned=True)

    def value_type(self, type_: IrType, signed: bool = True) -> CType:
        """Of a parameter or a result. It travels in the registers that LLVM would use."""
        if type_.kind not in ("vector", "array", "struct"):
            return types.scalar(type_, signed)
        if is_vector_register(type_):
            element = types.scalar(type_.element).name
            definition = f"typedef {element} $ __attribute__((vector_size({type_.size})));"
            stem = f"{element.removesuffix('_t')}x{type_.length}"
            return CType("other", self.named_type(stem, definition))
        members = (self.value_type(type_.member(index)) for index in range(type_.member_count))
        fields = " ".join(member.declare(f"f{index};") for index, member in enumerate(members))
        return CType("other", "struct " + self.named_type("tuple", f"struct $ {{ {fields} }};"))

    def passed_type(self, passed: Passed, signed: bool = True) -> CType:
        if passed.copied is None:
            signed = "signext" in passed.attributes or (
                signed and "zeroext" not in passed.attributes
            )
            return self.value_type(passed.type, signed)
        size = passed.copied.size
        fields = f"char bytes[{size}];"
        if 3 <= size <= 16:  # a misaligned member keeps it out of the registers
            fields = f"char a; short b __attribute__((packed)); char rest[{size - 3}];"
        alignment = min(passed.alignment or passed.copied.alignment, size & -size or 1)
        definition = f"struct $ {{ {fields} }} __attribute__((aligned({alignment}), may_alias));"
        return CType("other", "struct " + self.named_type(f"bytes{size}", definition))

    def signature(self, prototype: Prototype) -> Signature:
        parameters = tuple(map(self.passed_type, prototype.parameters))
        return Signature(self.passed_type(prototype.result), parameters, prototype.is_variadic)


def is_vector_register(type_: IrType) -> bool:
    element = type_.element
    is_plain = element.kind != "ptr" and element.bits in (8, 16, 32, 64)
    return type_.kind == "vector" and is_plain and type_.size in _REGISTER_BYTES


def _plain(name: str) -> str:
    """A C++ symbol as its scopes and its name, without its types."""
    start = re.match(r"_ZZ?L?N?K?(St)?", name)
    parts, position = [], start.end() if start else len(name)
    while found := re.match(r"L?(\d+)", name[position:]):
        position += found.end() + int(found[1])
        parts.append(name[position - int(found[1]) : position])
    return "_".join(parts[-2:]) or name
