"""Typed values from a YAML tree. Each complaint gives the file, the line and the key."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError, confloat

from cgra.arch.document import Node, fold
from cgra.arch.errors import InputError
from cgra.arch.problems import likely_fix

Value = TypeVar("Value")

_TRUTH = TypeAdapter(bool)


@dataclass(frozen=True)
class Field:
    node: Node
    key: str = ""  # the way here from the top of the file

    def error(self, cause: str) -> InputError:
        return InputError(": ".join(filter(None, (self.node.place, self.key, cause))))

    def unexpected(self, expected: str) -> InputError:
        value = self.node.value
        kinds: dict[type, str] = {dict: "a mapping", list: "a list"}
        found = kinds.get(type(value)) or (repr(str(value)[:60]) if value else "nothing")
        return self.error(f"expected {expected}, found {found}")

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node.value, dict)

    def entries(
        self, allowed: Collection[str] | None = None, required: Collection[str] = ()
    ) -> dict[str, "Field"]:
        if not isinstance(self.node.value, dict):
            raise self.unexpected("`key: value` lines")
        prefix = f"{self.key}." if self.key else ""
        found = {name: Field(node, prefix + name) for name, node in self.node.value.items()}
        for name, field in found.items():
            if allowed is not None and name not in allowed:
                raise field.error(f"unknown key; {likely_fix(name, allowed)}")
        for name in required:
            if name not in found:
                raise Field(self.node, prefix + name).error("missing")
        return found

    def several(self) -> list["Field"]:
        """A list's items. One value may stand for a list of one."""
        if not isinstance(self.node.value, list):
            return [self]
        return [Field(node, f"{self.key}[{n}]") for n, node in enumerate(self.node.value)]

    def text(self) -> str:
        if not isinstance(self.node.value, str) or not self.node.value or "\0" in self.node.value:
            raise self.unexpected("text")
        return self.node.value

    def texts(self) -> tuple[str, ...]:
        return tuple(element.text() for element in self.several())

    def choice(self, choices: Collection[str]) -> str:
        name = fold(self.text())
        if name not in choices:
            raise self.error(f"there is no {self.text()!r}; {likely_fix(name, choices)}")
        return name

    def truth(self) -> bool:
        return self._read(_TRUTH, "true or false")

    def number(self, least: float = 0, most: float = math.inf) -> float:
        return self._read(_number(least, most), f"a number {_span(least, most)}")

    def whole(self, least: int = 0, most: float = math.inf) -> int:
        """It may be written as 1e6."""
        expected = f"a whole number {_span(least, most)}"
        if not (value := self._read(_number(least, most), expected)).is_integer():
            raise self.unexpected(expected)
        return int(value)

    def _read(self, kind: TypeAdapter[Value], expected: str) -> Value:
        try:
            return kind.validate_python(self.node.value)
        except ValidationError:
            raise self.unexpected(expected) from None

    def label(self) -> str:
        """The value on one line, as YAML's flow style would have it."""
        if isinstance(self.node.value, dict):
            pairs = (f"{name}: {each.label()}" for name, each in self.entries().items())
            return f"{{{', '.join(pairs)}}}"
        if isinstance(self.node.value, list):
            return f"[{', '.join(element.label() for element in self.several())}]"
        return "null" if self.node.value is None else self.node.value


@cache
def _number(least: float, most: float) -> TypeAdapter[float]:
    return TypeAdapter(confloat(ge=least, le=most, allow_inf_nan=False))


def _span(least: float, most: float) -> str:
    return f"from {least:,} up" if most == math.inf else f"from {least:,} to {most:,}"
