"""C's types on x86-64."""

from dataclasses import dataclass, replace
from typing import Literal

from cgra.llvm.types import IrType
from cgra.nest.tree import Unsupported

WIDTHS = (8, 16, 32, 64, 128)


@dataclass(frozen=True)
class CType:
    kind: Literal["int", "float", "pointer", "other"]
    name: str
    bits: int = 0
    signed: bool = False
    target: "CType | None" = None
    is_const: bool = False  # of a pointer: what it points to is
    is_unaligned: bool = False
    is_volatile: bool = False
    fields: tuple[tuple[int, "CType"], ...] = ()  # a structure's scalars, by offset

    @property
    def size(self) -> int:
        """In bytes, or 0 for a type that is never indexed."""
        return 16 if self.bits == 80 else (self.bits + 7) // 8

    @property
    def low(self) -> int:
        return -1 << self.bits - 1 if self.signed else 0

    @property
    def high(self) -> int:
        return (1 << self.bits - self.signed) - 1

    @property
    def pointee(self) -> "CType":
        assert self.target is not None, self
        return self.target

    def declare(self, name: str) -> str:
        return self.name + name if self.name.endswith("*") else f"{self.name} {name}"

    def qualified(self, word: str) -> "CType":
        is_pointer = self.name.endswith("*")
        name = self.name + word if is_pointer else f"{word} {self.name}"
        return replace(self, name=name, is_volatile=self.is_volatile or word == "volatile")


def integer(bits: int, signed: bool) -> CType:
    """The narrowest that has this many bits."""
    if bits > WIDTHS[-1]:
        raise Unsupported(f"C has no integers of {bits} bits")
    return _INTEGERS[next(width for width in WIDTHS if width >= bits), signed]


def pointer(target: CType, is_const: bool = False) -> CType:
    name = (target.qualified("const") if is_const else target).declare("*")
    return CType("pointer", name, 64, target=target, is_const=is_const)


def scalar(type_: IrType, signed: bool = True) -> CType:
    """What holds a value of a type. One of an odd width is held zero-extended."""
    if type_.kind == "int":
        return BOOL if type_.bits == 1 else integer(type_.bits, signed and type_.bits in WIDTHS)
    if type_.text not in _OTHERS:
        raise Unsupported(f"C has no type for {type_.text}")
    return _OTHERS[type_.text]


def floating(bits: int) -> CType:
    return next(type_ for type_ in _OTHERS.values() if (type_.kind, type_.bits) == ("float", bits))


def promoted(type_: CType) -> CType:
    return INT if type_.bits < 32 else _INTEGERS[type_.bits, type_.signed]


def common(first: CType, second: CType) -> CType:
    """Of two integers, by the usual arithmetic conversions."""
    return max(promoted(first), promoted(second), key=lambda type_: (type_.bits, not type_.signed))


_NAMES = {(8, True): "char", (128, True): "__int128", (128, False): "unsigned __int128"}
_INTEGERS = {
    (bits, signed): CType(
        "int", _NAMES.get((bits, signed), f"{'u' * (not signed)}int{bits}_t"), bits, signed
    )
    for bits in WIDTHS
    for signed in (False, True)
}
BOOL = CType("int", "bool", 1)
CHAR, INT, LONG, ULONG = integer(8, True), integer(32, True), integer(64, True), integer(64, False)
FLOAT, DOUBLE = CType("float", "float", 32), CType("float", "double", 64)
VOID = CType("other", "void")
ADDRESS = pointer(VOID)
_OTHERS = {
    "half": CType("float", "_Float16", 16),
    "float": FLOAT,
    "double": DOUBLE,
    "x86_fp80": CType("float", "__float80", 80),
    "fp128": CType("float", "__float128", 128),
    "ptr": ADDRESS,
    "void": VOID,
}
