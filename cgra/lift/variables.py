"""What the source calls a value, from an input's debug information before any pass has run.

Our passes keep only the places of instructions. A place leads back to the input's own
instruction, and that to a variable, or to a member or an element of one.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from cgra.frontend.signatures import DebugType
from cgra.llvm.debug import field, subprogram
from cgra.llvm.listing import NAME, unquote
from cgra.llvm.module import Function, Instruction, Module, Operand
from cgra.llvm.reader import read_module

Place = tuple[str, str | None]  # "file:line", and the column

_RECORD = re.compile(rf"#dbg_(declare|value)\(.*? (%{NAME}), (!\d+), !DIExpression\((.*?)\)")
_FRAGMENT = re.compile(r"(?:DW_OP_LLVM_fragment, (\d+), \d+)?")
_MOST_STEPS = 8  # from a value to the variable that it starts from


def place_of(module: Module, instruction: Instruction) -> Place:
    location = instruction.metadata("dbg")
    return module.location(location), field(module, location, "column")


def address_of(access: Instruction) -> Operand | None:
    is_access = access.op in ("load", "store") and access.understood
    return access.operands[access.op == "store"] if is_access else None


@dataclass(frozen=True)
class _Object:
    """So many bytes into what `text` stands for, or into what it points at."""

    text: str
    type: DebugType
    offset: int = 0
    is_pointee: bool = False

    def scalar(self) -> "_Object":
        """The innermost member or element at the offset."""
        text, type_, offset = self.text, self.type, self.offset
        joint = "->" if self.is_pointee else "."
        for _ in range(_MOST_STEPS):
            if type_.fields.get("tag") == "DW_TAG_array_type":
                text, type_, joint = f"{text}[]", type_.base(), "."
                offset %= _bytes(type_.fields, "size") or 1
            elif member := _member_at(type_, offset):
                own = type_.listing.fields(member)
                if "name" in own:
                    text, joint = f"{text}{joint}{unquote(own['name'])}", "."
                type_, offset = DebugType(type_.listing, member), offset - _bytes(own, "offset")
        return _Object(f"*{text}" if joint == "->" else text, type_)

    def read(self, offset: int, is_indexed: bool) -> "_Object":
        """What a load through this pointer gives."""
        element = self.type.base()
        size = _bytes(element.fields, "size") or 1
        if is_indexed or not 0 <= offset < size:
            return _Object(f"{self.text}[]", element, offset % size).scalar()
        return _Object(self.text, element, offset, is_pointee=True).scalar()


def _bytes(fields: dict[str, str], name: str) -> int:
    bits = fields.get(name, "")
    return int(bits) // 8 if bits.isdecimal() else 0


def _member_at(type_: DebugType, offset: int) -> str | None:
    listing, starts = type_.listing, {}
    for key in listing.elements(type_.fields.get("elements")):
        fields = listing.fields(key)
        is_part = fields.get("tag") in ("DW_TAG_member", "DW_TAG_inheritance")
        if is_part and "StaticMember" not in fields.get("flags", ""):
            starts[_bytes(fields, "offset")] = key
    return starts.get(max((start for start in starts if start <= offset), default=-1))


class Variables:
    """Those of one input. Nothing is read until a name is asked for."""

    def __init__(self, printed: str) -> None:
        self._printed = printed
        self._records: dict[Function, dict[tuple[str, str], list[tuple[str, int]]]] = {}

    @cached_property
    def _module(self) -> Module:
        return read_module(self._printed)

    @cached_property
    def _functions_at(self) -> dict[str, dict[Function, None]]:
        """By the "line: column:" of a location."""
        module, found = self._module, defaultdict[str, dict[Function, None]](dict)
        for function in module.functions.values():
            body = "\n".join(module.lines[function.lines.start + 1 : function.lines.stop])
            for location in set(re.findall(r"!dbg (!\d+)", body)):
                line, column = (field(module, location, name) for name in ("line", "column"))
                found[f"{line}:{column}"][function] = None
        return found

    def _originals(self, place: Place, like: Instruction) -> list[tuple[Function, Instruction]]:
        """The last first: `a[i]` loads `a` and then its element, both at one place."""
        location, column = place
        return [
            (function, instruction)
            for function in self._functions_at.get(f"{location.rpartition(':')[2]}:{column}", ())
            for instruction in reversed(list(function.instructions()))
            if instruction.op == like.op and place_of(self._module, instruction) == place
        ]

    def pointer(self, place: Place, access: Instruction) -> str | None:
        """The pointer or the array through which the access at a place goes."""
        for function, original in self._originals(place, access):
            if address := address_of(original):
                scope = subprogram(self._module, original.metadata("dbg"))
                base, offset, _ = split_address(function, address)
                declared = self._declared(function, base)
                found = declared or self._value(function, base, scope)
                if declared and offset:
                    found = replace(declared, offset=offset).scalar()
                return found.text.removesuffix("[]") if found else None
        return None

    def result(self, place: Place, instruction: Instruction) -> str | None:
        for function, original in self._originals(place, instruction):
            if original.type == instruction.type:
                scope = subprogram(self._module, original.metadata("dbg"))
                found = self._value(function, original.name, scope)
                return found.text if found else None
        return None

    def parameter(
        self, like: Function, position: int, offset: int, loads: Sequence[tuple[int, bool]] = ()
    ) -> str | None:
        """Or what `loads` read through it, one after the other.

        A structure arrives in words, and `offset` picks its member.
        """
        function = self._module.functions.get(like.name)
        if function is None or len(function.parameters) != len(like.parameters):
            return None
        parts = _parts(function, function.parameters[position].name)
        held = [(start, self._holder(function, name, None)) for name, start in parts]
        holders = {start: holder for start, holder in held[::-1] if holder and start <= offset}
        if not holders:
            return None
        start, found = max(holders.items(), key=lambda entry: entry[0])
        found = replace(found, offset=found.offset + offset - start).scalar()
        for step in loads:
            found = found.read(*step)
        return found.text

    def _variables(self, function: Function, kind: str, name: str) -> list[tuple[str, int]]:
        """Each variable that a record ties to a value, with the offset of the part it means."""
        if function not in self._records:
            records = self._records[function] = {}
            for number in function.lines:
                record = _RECORD.search(self._module.lines[number])
                if record and (part := _FRAGMENT.fullmatch(record[4])):
                    entry = record[3], int(part[1] or 0) // 8
                    records.setdefault((record[1], record[2]), []).append(entry)
        return self._records[function].get((kind, name), [])

    def _object(self, variable: str, offset: int = 0) -> _Object | None:
        fields = self._module.listing.fields(variable)
        type_ = DebugType(self._module.listing, fields.get("type"))
        return _Object(unquote(fields["name"]), type_, offset) if "name" in fields else None

    def _declared(self, function: Function, address: str) -> _Object | None:
        if address.startswith("@"):
            pattern = rf"^{re.escape(address)} = .*!dbg (!\d+)"
            node = re.search(pattern, self._printed, re.MULTILINE)
            return node and self._object(field(self._module, node[1], "var") or "")
        found = self._variables(function, "declare", address)
        return self._object(*found[0]) if found else None

    def _holder(self, function: Function, name: str, scope: str | None) -> _Object | None:
        """A variable that is given the value, if possible one of the function `scope`."""
        if found := self._variables(function, "value", name):
            own = [entry for entry in found if subprogram(self._module, entry[0]) == scope]
            return self._object(*(own or found)[0])
        for user in function.users.get(name, ()):
            if user.op == "store" and user.understood and user.operands[0].name == name:
                base, offset, _ = split_address(function, user.operands[1])
                if declared := self._declared(function, base):
                    return replace(declared, offset=declared.offset + offset)
        return None

    def _value(
        self, function: Function, name: str, scope: str | None, steps: int = _MOST_STEPS
    ) -> _Object | None:
        definition = function.definitions.get(name)
        address = definition and address_of(definition)
        if not address or self._variables(function, "value", name):
            holder = self._holder(function, name, scope)
            return holder and holder.scalar()
        base, offset, is_indexed = split_address(function, address)
        if declared := self._declared(function, base):
            return replace(declared, offset=declared.offset + offset).scalar()
        pointer = self._value(function, base, scope, steps - 1) if steps else None
        return pointer and pointer.read(offset, is_indexed)


def _parts(function: Function, name: str, start: int = 0) -> Iterator[tuple[str, int]]:
    """A value and the pieces that are cut from it, each with the byte at which it starts."""
    yield name, start
    for user in function.users.get(name, ()):
        if not user.understood:
            continue
        if user.op in ("trunc", "inttoptr"):
            yield from _parts(function, user.name, start)
        elif user.op in ("lshr", "ashr") and (bits := user.operands[1].bits):
            yield from _parts(function, user.name, start + bits // 8)
        elif user.op == "extractvalue":
            skipped = user.operands[0].type.offset(user.indices[0])
            yield from _parts(function, user.name, start + skipped)


def split_address(function: Function, address: Operand) -> tuple[str, int, bool]:
    """An address as a base, the constant bytes added to it, and whether an index is added too."""
    offset, is_indexed = 0, False
    for _ in range(_MOST_STEPS):
        step = address.expression or function.definitions.get(address.name)
        if step is None or step.op != "getelementptr" or not step.understood:
            break
        type_ = step.element
        for position, index in enumerate(step.operands[1:]):
            if index.bits is None:
                is_indexed = True
            else:
                offset += type_.offset(index.bits) if position else index.bits * type_.size
            if position:
                type_ = type_.member(index.bits or 0)
        address = step.operands[0]
    return address.name, offset, is_indexed
