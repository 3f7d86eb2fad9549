"""Writes a base and offsets as a subscript where the sizes allow, and in bytes otherwise."""

from dataclasses import dataclass, replace

from cgra.csource import integers
from cgra.csource.expressions import PRIMARY, UNARY, Expr, binary, cast, literal, unary
from cgra.csource.types import CHAR, LONG, CType, pointer


@dataclass(frozen=True)
class Address:
    base: Expr
    terms: tuple[tuple[Expr, int], ...] = ()  # each an index of 64 bits, and its stride in bytes
    offset: int = 0
    in_bounds: bool = True  # so no sum overflows

    def moved(self, distance: int) -> "Address":
        return replace(self, offset=self.offset + distance)

    def _counts(self, size: int) -> bool:
        strides = (self.offset, *(stride for _, stride in self.terms))
        return size > 0 and all(stride % size == 0 for stride in strides)

    def _index(self, size: int) -> Expr:
        """Signed, unless it is small: C has no pointer arithmetic that wraps."""
        offset = integers.constant(self.offset % (1 << 64), 64).low // size
        total = None
        for index, stride in sorted(self.terms, key=lambda x: (-abs(x[1]), x[0].op != "*")):
            op = "-" if stride < 0 and total else "+"
            factor = abs(stride // size) if total else stride // size
            if factor != 1:
                index = integers.arithmetic("*", literal(factor), index, 64, self.in_bounds)
            total = integers.arithmetic(op, total, index, 64, self.in_bounds) if total else index
        if total and offset:
            total = integers.arithmetic("+", total, literal(offset), 64, self.in_bounds)
        index = integers.view(total or literal(offset), 64, True)
        return cast(index, LONG) if index.type == CHAR else index

    def _from(self, element: CType) -> Expr:
        return cast(self.base, pointer(element, self.base.type.is_const))

    def pointer(self) -> Expr:
        if not (self.terms or self.offset):
            return self.base
        own = self.base.type.pointee
        base = self._from(own if self._counts(own.size) else CHAR)
        index = self._index(base.type.pointee.size)
        if base.op == "string":  # clang takes a sum for an attempt to append
            return unary("&", _subscript(base, index), base.type)
        if index.constant is not None and LONG.low < index.low < 0:
            return binary("-", base, literal(-index.low), base.type)
        return binary("+", base, index, base.type)

    def element(self, type_: CType) -> Expr:
        """What lies there. Of an integer, the pointer's own signedness is as good."""
        own = self.base.type.pointee
        field = dict(own.fields).get(self.offset)
        if field and not self.terms and self.base.op == "unary &" and _suits(field, type_):
            return Expr(f"{self.base.parts[0].text}.f{self.offset}", field)
        type_ = own if _suits(own, type_) else type_
        if not self._counts(type_.size):
            return Address(self.pointer()).element(type_)
        base = self._from(type_)
        if self.terms or self.offset or base.op == "array":
            return _subscript(base, self._index(type_.size))
        if base.op == "unary &":
            return replace(base.parts[0], type=type_)
        return Expr(f"*{base.at(UNARY)}", type_, UNARY)


def _subscript(base: Expr, index: Expr) -> Expr:
    return Expr(f"{base.at(PRIMARY)}[{index.text}]", base.type.pointee)


def _suits(own: CType, wanted: CType) -> bool:
    """Whether an access of the one type can stand for that of the other."""
    is_same = (own.kind, own.bits) == (wanted.kind, wanted.bits)
    return (
        is_same
        and own.is_unaligned >= wanted.is_unaligned
        and own.is_volatile == wanted.is_volatile
    )
