"""How each function can be called from outside, as JSON for the package.

A signature has the function's source `name`, its `parameters` and its `result`, or `unsupported`
with the reason. A parameter or result has a numpy `dtype`, whether it is a `pointer`, and where
debug information tells, its `name` and its `c_type`. A pointer's dtype is that of its elements, or
null if unknown or mixed; `element_bytes` is the size of what it points to and `const` says that
the function only reads it.
"""

import re
from typing import Any

from cgra.frontend.listing import Function, Listing, unquote
from cgra.frontend.names import source_name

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
_TRANSPARENT = ("typedef", "const_type", "volatile_type", "restrict_type", "atomic_type", "member")


def read_signatures(listing: Listing) -> dict[str, Any]:
    return {
        function.name: {"name": source_name(function.name)} | _signature(listing, function)
        for function in listing.definitions()
        if not re.search(r"\b(internal|private|linkonce\w*|available_externally) ", function.header.before)
    }


def _signature(listing: Listing, function: Function) -> dict[str, Any]:
    header = function.header
    if "..." in header.arguments:
        return {"unsupported": "it takes a variable number of arguments"}
    if re.search(r"\bfastcc\b", header.before):
        return {"unsupported": "it was static when its IR was optimised"}
    subprogram = listing.debug_fields(header.after)
    declared = listing.elements(listing.fields(subprogram.get("type")).get("types"))
    lowered = [header.before, *header.arguments]
    kinds = [header.before.split()[-1], *(argument.split()[0] for argument in header.arguments)]
    if any(kind not in (*_SCALARS, "ptr", "void") for kind in kinds) or (
        re.search(r"\b(byval|sret)\(", str(header))
        or (declared and len(declared) != len(kinds))
        or any("elements" in _Type(listing, key).fields and not _Type(listing, key).dtype_is_enum for key in declared)
    ):
        return {"unsupported": "it passes a structure, a vector or a long double by value"}
    variables = [listing.fields(key) for key in listing.elements(subprogram.get("retainedNodes"))]
    names = {int(each["arg"]): each.get("name", "") for each in variables if "arg" in each}
    described: list[dict[str, Any] | None] = []
    for position, (kind, text) in enumerate(zip(kinds, lowered, strict=True)):
        value: dict[str, Any] = {"pointer": kind == "ptr", "dtype": _SCALARS.get(kind)}
        if kind == "ptr":
            value["const"] = bool(re.search(r"\b(readonly|readnone)\b", text))
        elif "zeroext" in text and kind != "i1":
            value["dtype"] = f"u{value['dtype']}"
        if declared:
            value |= _Type(listing, declared[position]).describe()
        if names.get(position):
            value["name"] = unquote(names[position])
        described.append(None if kind == "void" else value)
    return {"result": described[0], "parameters": described[1:]}


class _Type:
    """A type in the debug information, seen through its typedefs and qualifiers."""

    def __init__(self, listing: Listing, key: str | None) -> None:
        self.listing = listing
        self.key = key
        self.is_const = False
        self.fields = listing.fields(key)
        while _tag(self.fields) in _TRANSPARENT:
            self.is_const |= _tag(self.fields) == "const_type"
            self.fields = listing.fields(self.fields.get("baseType"))

    @property
    def dtype_is_enum(self) -> bool:
        return _tag(self.fields) == "enumeration_type"

    def base(self) -> "_Type":
        return _Type(self.listing, self.fields.get("baseType"))

    def describe(self) -> dict[str, Any]:
        spelling = _spell(self.listing, self.key)
        if _tag(self.fields) not in _POINTERS:
            return {"c_type": spelling} | ({"dtype": self.dtype()} if self.dtype() else {})
        element = self.base()
        return {
            "c_type": spelling,
            "dtype": element.dtype(),
            "element_bytes": int(element.fields.get("size", 0)) // 8,
            "const": element.is_const or (_tag(element.fields) == "array_type" and element.base().is_const),
            "holds_pointers": element.holds_pointers(),
        }

    def members(self) -> list["_Type"]:
        if _tag(self.fields) in ("array_type", "enumeration_type"):
            return [self.base()]
        keys = self.listing.elements(self.fields.get("elements"))
        return [_Type(self.listing, key) for key in keys if _tag(self.listing.fields(key)) == "member"]

    def holds_pointers(self) -> bool:
        is_pointer = _tag(self.fields) in _POINTERS or "types" in self.fields
        return is_pointer or any(member.holds_pointers() for member in self.members())

    def dtype(self) -> str | None:
        """The one kind of number that the type is made of, if there is one."""
        encoding = self.fields.get("encoding", "").removeprefix("DW_ATE_")
        if encoding == "boolean":
            return "bool"
        if encoding in _ENCODINGS:
            return _ENCODINGS[encoding] + self.fields["size"]
        found = {member.dtype() for member in self.members()}
        return found.pop() if len(found) == 1 else None


def _tag(fields: dict[str, str]) -> str:
    return fields.get("tag", "").removeprefix("DW_TAG_")


def _spell(listing: Listing, key: str | None) -> str:
    fields = listing.fields(key)
    if not fields:
        return "void"
    if "name" in fields:
        return unquote(fields["name"])
    if "baseType" not in fields:
        return "function" if "types" in fields else "struct"
    base, tag = _spell(listing, fields["baseType"]), _tag(fields)
    if tag in _POINTERS:
        return f"{base} {_POINTERS[tag]}"
    if tag == "const_type":
        return f"{base}const" if base.endswith("*") else f"const {base}"
    if tag == "array_type":
        counts = [listing.fields(each).get("count", "") for each in listing.elements(fields["elements"])]
        return base + "".join(f"[{count if count.isdigit() else ''}]" for count in counts)
    return base
