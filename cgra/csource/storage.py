"""The C type of a variable that lives in memory, and its initialiser.

Nested arrays are flat, because LLVM lets an index run on into the next row and C does not.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from cgra.csource.expressions import Expr, unary
from cgra.csource.guesses import Accesses
from cgra.csource.spelling import string_literal
from cgra.csource.types import CType, pointer
from cgra.csource.unit import Unit
from cgra.llvm.module import Operand
from cgra.llvm.types import IrType, integer
from cgra.nest.tree import Unsupported

_SCALARS = ("int", "float", "ptr")
_MAX_GAP = 8  # zeros that are written out
_STRING_BYTES = 64  # on one line
_TEXT = bytes([0, 9, 10, *range(32, 127)])
# The text of a scalar, given its offset in the variable.
ScalarWriter = Callable[[Operand, CType, int], str]


@dataclass(frozen=True)
class Storage:
    element: CType
    count: int | None = None  # of an array
    alignment: int = 1  # that C gives it

    def declare(self, name: str, alignment: int = 0, is_const: bool = False) -> str:
        element = self.element.qualified("const") if is_const else self.element
        text = element.declare(name if self.count is None else f"{name}[{self.count}]")
        return f"_Alignas({alignment}) {text}" if alignment > self.alignment else text

    def address(self, name: str, is_const: bool = False) -> Expr:
        type_ = pointer(self.element, is_const)
        if self.count is None:
            return unary("&", Expr(name, self.element), type_)
        return Expr(name, type_, op="array")


def blank_storage(unit: Unit, type_: IrType, accesses: Accesses, count: int = 1) -> Storage:
    """For what starts as zeros or undefined, which any type can hold."""
    if type_.kind in _SCALARS and count == 1:
        return storage(unit, type_, accesses)
    size = 0 if type_.kind == "other" else type_.size * count
    element = (accesses.commonest() or (_uniform(type_) or integer(8),))[0]
    if size % element.size:
        element = integer(8)
    return Storage(accesses.held(element), size // element.size, element.alignment)


def storage(unit: Unit, type_: IrType, accesses: Accesses) -> Storage:
    """For what has an initialiser of this type."""
    if element := _uniform(type_):
        count = None if type_.kind in _SCALARS else type_.size // element.size
        return Storage(accesses.held(element), count, element.alignment)
    if type_.kind == "array":
        inner = storage(unit, type_.members[0], accesses)
        return Storage(inner.element, type_.length * (inner.count or 1), inner.alignment)
    if type_.kind == "other" or (type_.kind == "vector" and type_.stride != type_.element.size):
        raise Unsupported(f"C cannot lay out {type_.text}")
    is_packed, fields, end = _is_packed(type_), [], 0
    scalars: list[tuple[int, CType]] = []
    for index in range(type_.member_count):
        member, offset = type_.member(index), type_.offset(index)
        if is_packed and offset > end:
            fields.append(f"char pad{end}[{offset - end}];")
        if member.size:
            inner = storage(unit, member, Accesses())
            fields.append(inner.declare(f"f{offset}") + ";")
            scalars += [(offset, inner.element)] * (member.kind in _SCALARS)
        end = offset + member.size
    if is_packed and type_.size > end:
        fields.append(f"char pad{end}[{type_.size - end}];")
    closing = "\n} __attribute__((packed));" if is_packed else "\n};"
    stem = type_.text.split(".", 1)[-1] if type_.text[0] == "%" else "layout"
    name = unit.named_type(stem, "\n    ".join(["struct $ {", *fields]) + closing)
    whole = CType("other", f"struct {name}", fields=tuple(scalars))
    return Storage(whole, None, 1 if is_packed else type_.alignment)


def _is_packed(type_: IrType) -> bool:
    """Whether C, left to itself, might put a member elsewhere."""
    return type_.packed or type_.kind == "vector" or any(map(_is_packed, type_.members))


def _uniform(type_: IrType) -> IrType | None:
    """The one scalar type that fills it."""
    if type_.kind in _SCALARS:
        return type_
    elements = {_uniform(member) for member in type_.members}
    if len(elements) != 1 or type_.kind == "other":
        return None
    members = type_.members if type_.kind == "struct" else type_.members[:1]
    filled = sum(member.size for member in members) * (
        type_.length if type_.kind != "struct" else 1
    )
    is_dense = type_.kind != "vector" or type_.element.bits == 8 * type_.element.size
    return elements.pop() if filled == type_.size and is_dense else None


def is_blank(value: Operand) -> bool:
    has_contents = value.name or value.bits or value.expression or any(value.string or b"")
    return not has_contents and all(map(is_blank, value.members))


def initialiser(unit: Unit, value: Operand, kept: Storage, write: ScalarWriter, at: int = 0) -> str:
    """Long ones have a line for each item that is not a scalar."""
    type_ = value.type
    if type_.kind in _SCALARS:
        return write(value, kept.element, at)
    if kept.count is None:
        fields = []
        for index, member in enumerate(value.members):
            if not is_blank(member):
                offset, inner = type_.offset(index), storage(unit, member.type, Accesses())
                fields.append(
                    f".f{offset} = {initialiser(unit, member, inner, write, at + offset)}"
                )
        return _braced(fields)
    element = _uniform(type_) or _innermost(type_)
    items = [pair for pair in _elements(value, element, 0) if not is_blank(pair[1])]
    if element == integer(8) and (text := _as_text(items, kept)):
        return text
    one, texts, following = Storage(kept.element), [], 0
    for offset, item in items:
        index, text = offset // element.size, initialiser(unit, item, one, write, at + offset)
        if index - following > _MAX_GAP or (index > following and element.kind not in _SCALARS):
            text = f"[{index}] = {text}"
        else:
            texts += ["0"] * (index - following)
        texts.append(text)
        following = index + 1
    return _braced(texts)


def _innermost(type_: IrType) -> IrType:
    return _innermost(type_.members[0]) if type_.kind == "array" else type_


def _elements(value: Operand, element: IrType, offset: int) -> Iterator[tuple[int, Operand]]:
    if value.type == element:
        yield offset, value
    for index, byte in enumerate(value.string or b""):
        if byte:
            yield offset + index, Operand(element, bits=byte)
    for index, member in enumerate(value.members if value.type != element else ()):
        yield from _elements(member, element, offset + value.type.offset(index))


def _as_text(items: list[tuple[int, Operand]], kept: Storage) -> str | None:
    if not items or any(item.bits is None for _, item in items):
        return None
    contents = bytearray(items[-1][0] + 1)
    for offset, item in items:
        contents[offset] = item.bits or 0
    if 4 * len(contents.translate(None, _TEXT)) > len(items) or len(contents) > 4 * len(items):
        return None
    starts = range(0, len(contents), _STRING_BYTES)
    return "\n    ".join(string_literal(bytes(contents[x : x + _STRING_BYTES])) for x in starts)


def _braced(items: list[str]) -> str:
    text = ", ".join(items)
    if len(text) <= 60 and "\n" not in text:
        return f"{{{text}}}"
    lines = [""]
    for item in items:
        if lines[-1] and (len(lines[-1]) + len(item) > 90 or item[0] in ".{" or "\n" in item):
            lines.append("")
        lines[-1] += f" {item},"
    return "{" + "".join(f"\n{line.strip()}" for line in lines).replace("\n", "\n    ") + "\n}"
