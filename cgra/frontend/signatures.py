"""How each function can be called, as the JSON that `cgra.arch.signatures` describes."""

import re
from collections.abc import Iterator
from typing import Any

from cgra.arch.signatures import DTYPES
from cgra.frontend.names import source_name
from cgra.llvm.listing import Function, Listing, unquote

_SCALARS = {"i1": "bool", "float": "float32", "double": "float64"} | {
    f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)
}
_ENCODINGS = {
    "signed": "int",
    "signed_char": "int",
    "unsigned": "uint",
    "unsigned_char": "uint",
    "UTF": "uint",
    "float": "float",
    "complex_float": "complex",
}
_POINTERS = {"pointer_type": "*", "reference_type": "&", "rvalue_reference_type": "&&"}
_AGGREGATES = ("structure_type", "class_type", "union_type", "array_type")
_ACCESS = re.compile(r"(?:= load|  store) (?:volatile )?(?:<\d+ x )?(\w+)")
_MEMBERS = ("member", "inheritance")
_TRANSPARENT = ("typedef", "const_type", "volatile_type", "restrict_type", "atomic_type", *_MEMBERS)
_LONGEST_SPELLING = 32  # pointers, qualifiers and dimensions


def read_signatures(listing: Listing) -> dict[str, Any]:
    names = {}  # by function and position
    for key, node in listing.metadata.items():
        if node.startswith("!DILocalVariable(name: ") and " arg: " in node:
            variable = listing.fields(key)
            names[variable["scope"], int(variable["arg"])] = unquote(variable["name"])
    return {
        function.name: {"name": source_name(function.name)} | _signature(listing, function, names)
        for function in listing.definitions()
        if function.is_exported
    }


def infer_elements(signatures: dict[str, Any], clean: Listing) -> None:
    """Infer, without debug information, each pointer's element type from its loads and stores.

    Bytes and 64-bit integers prove nothing, since the optimiser copies anything as those.
    """
    for function in clean.definitions():
        parameters = signatures.get(function.name, {}).get("parameters", ())
        for parameter, argument in zip(parameters, function.header.arguments, strict=False):
            if not parameter["pointer"] or "c_type" in parameter:
                continue
            users = function.derived_pointers(argument.split()[-1])[1]
            accesses = (_ACCESS.search(function.body[index]) for index in users)
            kinds = {access[1] for access in accesses if access}
            if len(kinds) == 1 and kinds < {"float", "double", "i16", "i32"}:
                parameter["dtype"] = _SCALARS[kinds.pop()]


def _signature(
    listing: Listing, function: Function, names: dict[tuple[str, int], str]
) -> dict[str, Any]:
    header = function.header
    if "..." in header.arguments:
        return {"unsupported": "it takes a variable number of arguments"}
    if re.search(r"\bfastcc\b", header.before):
        return {"unsupported": "it was static when its IR was optimised"}
    subprogram = "".join(re.findall(r"!dbg (!\d+)", header.after))
    declared = listing.elements(listing.fields(listing.fields(subprogram).get("type")).get("types"))
    lowered = [header.before, *header.arguments]
    kinds = [header.before.split()[-1], *(argument.split()[0] for argument in header.arguments)]
    if (
        any(kind not in (*_SCALARS, "ptr", "void") for kind in kinds)
        or re.search(r"\b(byval|sret)\(", str(header))
        or len(declared) not in (0, len(kinds))
        or any(_tag(DebugType(listing, key).fields) in _AGGREGATES for key in declared)
    ):
        return {"unsupported": "it passes a structure, a vector or a long double by value"}
    described: list[dict[str, Any] | None] = []
    for position, (kind, text) in enumerate(zip(kinds, lowered, strict=True)):
        value: dict[str, Any] = {"pointer": kind == "ptr", "dtype": _SCALARS.get(kind)}
        if "zeroext" in text and kind != "i1":
            value["dtype"] = f"u{value['dtype']}"
        if declared:
            value |= DebugType(listing, declared[position]).describe()
        if (subprogram, position) in names:
            value["name"] = names[subprogram, position]
        elif position and (named := re.search(r" %([A-Za-z_]\w*)$", text)):
            value["name"] = named[1]
        described.append(None if kind == "void" else value)
    return {"result": described[0], "parameters": described[1:]}


class DebugType:
    """A type in the debug information, seen through its typedefs and qualifiers."""

    def __init__(self, listing: Listing, key: str | None) -> None:
        self.listing = listing
        self.key = key
        self.fields = listing.fields(key)
        passed = set()  # LLVM's verifier accepts a typedef of itself
        while _tag(self.fields) in _TRANSPARENT and key not in passed:
            passed.add(key)
            key = self.fields.get("baseType")
            self.fields = listing.fields(key)

    def base(self) -> "DebugType":
        return DebugType(self.listing, self.fields.get("baseType"))

    def describe(self) -> dict[str, Any]:
        spelling = _spell(self.listing, self.key)
        if _tag(self.fields) not in _POINTERS:
            return {"c_type": spelling} | ({"dtype": self.dtype()} if self.dtype() else {})
        element = self.base()
        return {
            "c_type": spelling,
            "dtype": element.dtype(),
            "element_bytes": int(element.fields.get("size", 0)) // 8,
            "holds_pointers": element.holds_pointers(),
        }

    def _members(self) -> list["DebugType"]:
        if _tag(self.fields) in ("array_type", "enumeration_type"):
            return [self.base()]
        listing = self.listing
        keys = listing.elements(self.fields.get("elements"))
        return [DebugType(listing, key) for key in keys if _is_stored(listing.fields(key))]

    def _leaves(self) -> Iterator[dict[str, str]]:
        """The fields of each type in it that has no members."""
        pending, seen = [self], {self.key}
        while pending:
            part = pending.pop()
            if not (members := part._members()):
                yield part.fields
            pending += (member for member in members if member.key not in seen)
            seen.update(member.key for member in members)

    def holds_pointers(self) -> bool:
        return any(_tag(leaf) in _POINTERS or "types" in leaf for leaf in self._leaves())

    def dtype(self) -> str | None:
        """The one kind of number that the type is made of, if there is one."""
        found = set(map(_dtype, self._leaves()))
        return found.pop() if len(found) == 1 else None


def _is_stored(fields: dict[str, str]) -> bool:
    """Whether an element of a class takes room in its objects."""
    return _tag(fields) in _MEMBERS and "DIFlagStaticMember" not in fields.get("flags", "")


def _dtype(fields: dict[str, str]) -> str | None:
    encoding = fields.get("encoding", "").removeprefix("DW_ATE_")
    if encoding == "boolean":
        return "bool"
    # numpy has no __int128, and its long double is not the host's.
    name = _ENCODINGS.get(encoding, "") + fields.get("size", "")
    return name if name in DTYPES else None


def _tag(fields: dict[str, str]) -> str:
    return fields.get("tag", "").removeprefix("DW_TAG_")


def _spell(listing: Listing, key: str | None, depth: int = 0) -> str:
    fields = listing.fields(key)
    if not fields:
        return "void"
    if "name" in fields:
        return unquote(fields["name"])
    if depth > _LONGEST_SPELLING:
        return "..."
    if "baseType" not in fields:
        return "function" if "types" in fields else "struct"
    base, tag = _spell(listing, fields["baseType"], depth + 1), _tag(fields)
    if tag in _POINTERS:
        return f"{base} {_POINTERS[tag]}"
    if tag == "const_type":
        return f"{base}const" if base.endswith("*") else f"const {base}"
    if tag == "array_type":
        ranges = listing.elements(fields.get("elements"))
        counts = [listing.fields(subrange).get("count", "") for subrange in ranges]
        return base + "".join(f"[{count if count.isdigit() else ''}]" for count in counts)
    return base
