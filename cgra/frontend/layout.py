"""Keep a module's objects where its own data layout has them, once it has the host's layout.

Before LLVM 18, x86-64 aligned integers of more than 64 bits to 8 bytes, and the host aligns them to
16. So the same type can have other offsets and another size. Values keep their types, and with them
their calling convention. Wherever such a type describes memory, a packed stand-in takes its place,
in which member i of a structure is member 2i + 1, after its padding.
"""

import math
import re
from dataclasses import dataclass
from functools import cache

import llvmlite.binding as llvm

from cgra.arch.errors import InputError
from cgra.frontend.load import parse_module
from cgra.frontend.toolchain import DATA_LAYOUT
from cgra.llvm.listing import NAME, Listing, split_list, split_result

_SCALAR = r"i\d+|half|bfloat|float|double|fp128|ptr(?: addrspace\(\d+\))?"
_LEAF = re.compile(rf'"[^"]*"|(?<![-\w$.%@!])(<\d+ x (?:{_SCALAR})>|(?:{_SCALAR})(?![-\w$.:]))')
_WORD = re.compile(rf"%{NAME}|ptr addrspace\(\d+\)|\w+")
_ADDRESS = re.compile(
    r'"[^"]*"|(?<![-\w$.%@])getelementptr (?:inbounds |nusw |nuw |inrange\S+ \S+ )*\(?'
)
_BY_VALUE = re.compile(r'"[^"]*"|(?<= )(?:byval|byref|sret)\(')
_VARIABLE = re.compile(rf"@{NAME} = (?:[\w()]+ )*?(?:global|constant) ")
_ALLOCA = re.compile(rf"\s+%{NAME} = alloca ")
_ACCESS = re.compile(r"(load|store) (volatile )?")
_UNSPECIFIC = ("zeroinitializer", "undef", "poison")


def keep_layout(listing: Listing) -> None:
    stated = [line.split('"')[1] for line in listing.top if line.startswith("target datalayout")]
    if not stated or stated[0] in ("", DATA_LAYOUT):
        return
    if "E" in stated[0].split("-"):
        raise InputError("its data layout is big-endian, and the host is little-endian")
    named = dict(line.split(" = type ", 1) for line in listing.top if line.startswith("%"))
    own, host = _Layout(stated[0], named), _Layout(DATA_LAYOUT, named)
    leaves = {"{}", *filter(None, _LEAF.findall(str(listing)))}
    differing = [leaf for leaf in sorted(leaves) if own.shape(leaf) != host.shape(leaf)]
    for leaf in differing:
        if "ptr" in leaf and own.shape(leaf).size != host.shape(leaf).size:
            raise InputError(
                f"its data layout gives `{leaf}` another size than the host's pointers"
            )
    if differing:
        _Rewriter(own, host).rewrite(listing)


def _split_type(text: str) -> tuple[str, str]:
    """The type with which the text begins, and the rest."""
    word = _WORD.match(text)
    end = word.end() if word else split_list(text, 1)[1] + 1
    return text[:end], text[end:]


def _round_up(number: int, multiple: int) -> int:
    return number + -number % multiple


@dataclass(frozen=True)
class _Shape:
    size: int
    alignment: int
    members: tuple[str, ...] = ()  # a structure's types, or the one type of an array's elements
    offsets: tuple[int, ...] = ()  # of a structure's members
    length: int | None = None  # of an array


class _Layout:
    def __init__(self, text: str, named: dict[str, str]) -> None:
        self._text = text
        self._named = named
        self.shape = cache(self._shape)

    def _shape(self, kind: str) -> _Shape:
        kind = self._named.get(kind, kind)
        if array := re.fullmatch(r"\[(\d+) x (.*)\]", kind):
            element, length = self.shape(array[2]), int(array[1])
            return _Shape(length * element.size, element.alignment, (array[2],), length=length)
        if kind in ("opaque", "{}") or not kind.startswith(("{", "<{")):
            return _measure(self._text, kind.replace("opaque", "{}"))
        is_packed = kind.startswith("<")
        members = split_list(kind, 1 + is_packed)[0]
        size, alignment, offsets = 0, 1 if is_packed else self.shape("{}").alignment, []
        for member in map(self.shape, members):
            step = 1 if is_packed else member.alignment
            offsets.append(_round_up(size, step))
            size, alignment = offsets[-1] + member.size, max(alignment, step)
        return _Shape(_round_up(size, alignment), alignment, tuple(members), tuple(offsets))


@cache
def _measure(layout: str, leaf: str) -> _Shape:
    module = parse_module(f"@leaf = external global {leaf}")
    kind = module.get_global_variable("leaf").global_value_type
    target = llvm.create_target_data(layout)
    return _Shape(target.get_abi_size(kind), target.get_abi_alignment(kind))


class _Rewriter:
    def __init__(self, own: _Layout, host: _Layout) -> None:
        self._own = own
        self._host = host
        self._definitions: list[str] = []
        self._temporaries = 0
        self._stand_in = cache(self._make_stand_in)

    def rewrite(self, listing: Listing) -> None:
        top = [self._variable(self._addresses(line)) for line in listing.top]
        for function in listing.functions.values():
            function.header.arguments = list(map(self._by_value, function.header.arguments))
            lines = (self._by_value(self._addresses(line)) for line in function.body)
            function.body = [new for line in lines for new in self._instruction(line)]
        # A type must be known before its first constant.
        first = next((at for at, line in enumerate(top) if line.startswith("@")), len(top))
        listing.top = [*top[:first], *self._definitions, *top[first:]]

    def _make_stand_in(self, kind: str) -> str:
        """A type that the host lays out as the module does this one; if it can, this one."""
        own, host = self._own.shape(kind), self._host.shape(kind)
        members = tuple(map(self._stand_in, own.members))
        if (own.size, own.offsets, members) == (host.size, host.offsets, host.members):
            return kind
        if own.length is not None:
            return f"[{own.length} x {members[0]}]"
        if not members:
            return f"[{own.size} x i8]"
        name = f"%cgra.layout.{len(self._definitions)}"
        self._definitions.append(f"{name} = type {self._padded(own, list(members), '')}")
        return name

    def _padded(self, shape: _Shape, members: list[str], filler: str) -> str:
        items, end = [], 0
        for member, kind, offset in zip(members, shape.members, shape.offsets, strict=True):
            items += [f"[{offset - end} x i8]{filler}", member]
            end = offset + self._own.shape(kind).size
        return f"<{{ {', '.join(items)}, [{shape.size - end} x i8]{filler} }}>"

    def _moves(self, kind: str) -> bool:
        return self._stand_in(kind) != kind

    def _addresses(self, line: str) -> str:
        # From the right, so that the places of those to the left stay true.
        for match in reversed(list(_ADDRESS.finditer(line))) if "getelementptr" in line else ():
            if match[0].startswith('"'):
                continue
            operands, end = split_list(line, match.end())
            kind = operands[0]
            operands[0] = self._stand_in(kind)
            for position, operand in enumerate(operands[3:], 3):
                if operand.startswith("!") or not self._moves(kind):
                    break
                kind, operands[position] = self._step(kind, operand)
            line = f"{line[: match.end()]}{', '.join(operands)}{line[end:]}"
        return line

    def _step(self, kind: str, index: str) -> tuple[str, str]:
        """The member that an index picks, and the index that picks it in the stand-in."""
        shape = self._own.shape(kind)
        if not shape.members:
            raise InputError(f"its data layout pads {kind}, whose lanes it addresses")
        if shape.length is not None:
            return shape.members[0], index
        number = 0 if "zeroinitializer" in index else int(re.findall(r"\d+", index)[-1])
        return shape.members[number], f"i32 {2 * number + 1}"

    def _by_value(self, line: str) -> str:
        for match in reversed(list(_BY_VALUE.finditer(line))):
            if not match[0].startswith('"'):
                kind, rest = _split_type(line[match.end() :])
                if self._moves(kind) and not rest.startswith(") align "):
                    rest = f") align {self._own.shape(kind).alignment}{rest[1:]}"
                line = line[: match.end()] + self._stand_in(kind) + rest
        return line

    def _variable(self, line: str) -> str:
        start = _VARIABLE.match(line)
        if start is None:
            return line
        value, *rest = split_list(line, start.end())[0]
        kind = _split_type(value)[0]
        if not self._moves(kind):
            return line
        if not any(item.startswith("align ") for item in rest):
            rest.insert(0, f"align {self._own.shape(kind).alignment}")
        return start[0] + ", ".join([self._constant(value), *rest])

    def _constant(self, typed: str) -> str:
        kind, value = _split_type(typed)
        shape, value = self._own.shape(kind), value.strip()
        if not self._moves(kind):
            return typed
        if not value or value in _UNSPECIFIC:
            return f"{self._stand_in(kind)} {value}"
        if shape.members:
            members = list(map(self._constant, split_list(value, 1 + value.startswith("<"))[0]))
            if shape.length is not None:
                return f"{self._stand_in(kind)} [{', '.join(members)}]"
            return f"{self._stand_in(kind)} {self._padded(shape, members, ' zeroinitializer')}"
        if not re.fullmatch(r"i\d+ -?\d+", typed):
            raise InputError(f"its data layout gives {kind} another size than the host's does")
        content = (int(value) % (1 << int(kind[1:]))).to_bytes(shape.size, "little")
        return f"{self._stand_in(kind)} [{', '.join(f'i8 {byte}' for byte in content)}]"

    def _instruction(self, line: str) -> list[str]:
        if start := _ALLOCA.match(line):
            kind, after = _split_type(line[start.end() :])
            return [start[0] + self._stand_in(kind) + after]
        result, instruction = split_result(line)
        access = _ACCESS.match(instruction)
        if access is None or instruction.startswith("atomic ", access.end()):
            return [line]
        value, pointer, *rest = split_list(instruction, access.end())[0]
        kind = _split_type(value)[0]
        if not self._own.shape(kind).members or not self._moves(kind):
            return [line]
        # A whole structure or array moves member by member.
        alignment = int(rest[0].removeprefix("align "))
        place = "".join(f", {item}" for item in rest if item.startswith("!dbg "))
        shape, lines, whole = self._own.shape(kind), [], "poison"
        for index in range(len(shape.members) if shape.length is None else shape.length):
            member = shape.members[index if shape.length is None else 0]
            offset = shape.offsets[index] if shape.offsets else index * self._own.shape(member).size
            self._temporaries += 1
            name = f"%cgra.member.{self._temporaries}"
            at = f"ptr {name}.at, align {math.gcd(alignment, offset)}{place}"
            lines.append(f"  {name}.at = getelementptr i8, {pointer}, i64 {offset}")
            if result:
                lines += self._instruction(f"  {name} = {access[0]}{member}, {at}")
                lines.append(f"  {name}.all = insertvalue {kind} {whole}, {member} {name}, {index}")
                whole = f"{name}.all"
            else:
                lines.append(f"  {name} = extractvalue {value}, {index}")
                lines += self._instruction(f"  {access[0]}{member} {name}, {at}")
        return lines + ([f"  {result} = freeze {kind} {whole}"] if result else [])
