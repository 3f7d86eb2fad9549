"""LLVM's types, laid out as on the 64-bit host."""

from dataclasses import dataclass
from typing import Literal

from cgra.nest.tree import Unsupported
from cgra.nest.value import I64, Type

# Wider values are tables, not registers.
_MAX_LANES = 1024


@dataclass(frozen=True)
class IrType:
    kind: Literal["int", "float", "ptr", "vector", "array", "struct", "other"]
    text: str
    bits: int = 0
    members: tuple["IrType", ...] = ()  # a struct's fields, or the one type of the elements
    length: int = 0
    packed: bool = False

    @property
    def element(self) -> "IrType":
        return self.members[0] if self.kind == "vector" else self

    @property
    def alignment(self) -> int:
        if self.kind in ("array", "struct"):
            return 1 if self.packed else max((m.alignment for m in self.members), default=1)
        natural = 1 << (self.stored_bytes - 1).bit_length()
        return natural if self.kind == "vector" else min(natural, 16)

    @property
    def stored_bytes(self) -> int:
        if self.kind == "other":
            raise Unsupported(f"it uses the type {self.text}, which the array does not have")
        if self.kind == "array":
            return self.length * self.members[0].size
        if self.kind == "struct":
            return self.offset(len(self.members))
        return (self.element.bits * max(self.length, 1) + 7) // 8

    @property
    def size(self) -> int:
        """The distance between two of these in an array."""
        return _round_up(self.stored_bytes, self.alignment)

    @property
    def stride(self) -> int:
        """The distance between two of its elements. Those of a vector have no padding."""
        element = self.members[0]
        return element.stored_bytes if self.kind == "vector" else element.size

    def member(self, index: int) -> "IrType":
        return self.members[index if self.kind == "struct" else 0]

    def offset(self, index: int) -> int:
        if self.kind != "struct":
            return index * self.stride
        offset = 0
        for position, member in enumerate(self.members):
            offset = offset if self.packed else _round_up(offset, member.alignment)
            if position == index:
                break
            offset += member.size
        return offset

    @property
    def member_count(self) -> int:
        return len(self.members) if self.kind == "struct" else self.length

    def lanes(self) -> list["Lane"]:
        """The scalars of which a value of this type consists."""
        if self.kind not in ("vector", "array", "struct"):
            return [Lane(self, 0, ())]
        if self.member_count > _MAX_LANES:
            raise Unsupported(f"it holds a whole {self.text} in one value")
        return [
            Lane(lane.type, self.offset(index) + lane.offset, (index, *lane.path))
            for index in range(self.member_count)
            for lane in self.member(index).lanes()
        ]

    @property
    def is_machine_scalar(self) -> bool:
        if self.kind == "float":
            return self.bits in (32, 64) or self.text == "half"
        return self.kind in ("int", "ptr") and self.bits <= 64

    @property
    def scalar(self) -> Type:
        """The type of the value that holds this scalar. Odd widths are held zero-extended,
        and a half as its bits."""
        if not self.is_machine_scalar:
            raise Unsupported(
                f"it computes with {self.text}; the array has integers of up to 64 bits, "
                "float and double"
            )
        if self.kind == "ptr":
            return I64
        bits = next(width for width in (1, 8, 16, 32, 64) if width >= self.bits)
        return Type(bits, self.kind == "float" and bits > 16)


@dataclass(frozen=True)
class Lane:
    type: IrType
    offset: int  # in memory, in bytes
    path: tuple[int, ...]  # the indices that lead to it


def integer(bits: int) -> IrType:
    return IrType("int", f"i{bits}", bits)


def vector(length: int, element: IrType) -> IrType:
    return IrType("vector", f"<{length} x {element.text}>", 0, (element,), length)


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


FLOAT = IrType("float", "float", 32)
POINTER = IrType("ptr", "ptr", 64)
VOID = IrType("other", "void")
