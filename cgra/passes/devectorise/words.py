"""Cuts the words that a vector loop copies or masks into the elements of its scalar copy.

A vector move or a bitwise operation has no lanes, so machine code is translated in whole words.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, reduce

from cgra.analysis.aliasing import Aliasing
from cgra.nest.build import Substitution, cast, op, resize, select
from cgra.nest.poly import Poly
from cgra.nest.tree import Load, Loop, Statement, Store, accesses, rewrite, rewrite_loop
from cgra.nest.value import Type, Value, const, symbol, walk


class _Narrowing(Substitution):
    """Also takes a low part of a word that has been cut from the elements that hold it."""

    def __call__(self, root: Value) -> Value:
        for value in walk([root], self.known.__contains__):
            new = super().__call__(value)
            if new is not value and new.op == "and" and new.args[1].bits in (0xFF, 0xFFFF):
                low = _part(new.args[0], 0, Type(new.args[1].bits.bit_length()))
                self[value] = cast("zext", low, new.type)
            elif new is not value and new.op == "trunc" and new.type.bits >= 8:
                self[value] = _part(new.args[0], 0, new.type)
        return self.known[root]


def in_elements(
    body: Sequence[Statement], tail: Sequence[Value], aliasing: Aliasing
) -> tuple[list[Statement], list[Value]] | None:
    """The statements and the values read after them, if any access was wider than an element."""
    sizes: dict[Value | None, Type] = {}
    for access in sorted(accesses(body), key=lambda x: -x.value.type.bits):
        sizes[aliasing.place(access).base] = access.value.type
    change = _Narrowing()

    def cut(statement: Statement) -> list[Statement]:
        if isinstance(statement, Loop):
            inner = tuple(piece for x in statement.body for piece in cut(x))
            return [replace(rewrite_loop(replace(statement, body=()), change), body=inner)]
        base = aliasing.place(statement).base if isinstance(statement, Load | Store) else None
        statement = rewrite(statement, change)
        if not isinstance(statement, Load | Store) or statement.value in aliasing.pointers:
            return [statement]
        whole, element = statement.value, sizes[base]
        if whole.type.is_float or (isinstance(statement, Load) and whole.type.bits == element.bits):
            return [statement]
        starts, bits = range(0, whole.type.bits, element.bits), Type(element.bits)
        if isinstance(statement, Store):
            values = [_part(whole, start, bits) for start in starts]
        else:
            values = [symbol(element, whole.name) for _ in starts]
            wide = (cast("zext", cast("bitcast", x, bits), whole.type) for x in values)
            placed = (op("shl", x, start) for x, start in zip(wide, starts, strict=True))
            change[whole] = reduce(lambda a, b: op("or", a, b), placed)
        address = Poly.of(statement.address)
        return [
            replace(statement, value=value, address=(address + start // 8).value())
            for value, start in zip(values, starts, strict=True)
        ]

    inner = [x for loop in body if isinstance(loop, Loop) for x in loop.body]
    plain = (x for x in inner if isinstance(x, Load | Store) and x.value not in aliasing.pointers)
    if not any(_is_word(x.value, sizes[aliasing.place(x).base]) for x in plain):
        return None
    return [piece for x in body for piece in cut(x)], [*map(change, tail)]


def _is_word(value: Value, element: Type) -> bool:
    """Whether a loaded or stored value is several elements, or a part of a word that is."""
    if value.type.is_float:
        return False
    if value.type.bits > element.bits:
        return True
    is_part = value.op == "trunc" and value.args[0].op == "lshr"
    return is_part and value.args[0].args[0].op in ("and", "or", "xor") and _is_joined(value)


def _is_joined(value: Value) -> bool:
    return any(x.op == "shl" and x.args[0].op == "zext" for x in walk([value]))


@lru_cache(maxsize=1 << 12)
def _part(value: Value, start: int, type_: Type) -> Value:
    """Some bits of a value, taken from the operands that hold them."""
    name, args, end = value.op, value.args, start + type_.bits
    shift = args[1].bits % value.type.bits if len(args) == 2 and args[1].is_const else None
    if name in ("and", "or", "xor"):
        return op(name, _part(args[0], start, type_), _part(args[1], start, type_))
    if name == "select":
        return select(args[0], _part(args[1], start, type_), _part(args[2], start, type_))
    if name in ("zext", "sext", "trunc") and end <= args[0].type.bits:
        return _part(args[0], start, type_)
    if (name == "zext" and start >= args[0].type.bits) or (name == "shl" and end <= (shift or 0)):
        return const(type_, 0)
    if name == "shl" and shift is not None and start >= shift:
        return _part(args[0], start - shift, type_)
    if name == "lshr" and shift is not None and end + shift <= value.type.bits:
        return _part(args[0], start + shift, type_)
    return resize(op("lshr", value, start), type_, signed=False)
