"""One line of a printed nest, as tokens."""

import json
import re
from typing import NamedTuple

from cgra.arch.errors import InputError
from cgra.nest.syntax import KEYWORDS, PLAIN_NAME

_STRING = r'"(?:[^"\\]|\\.)*"'
_TOKEN = re.compile(
    rf"""\s*(?:
        (?P<comment>\#.*)
      | (?P<number>0x[0-9a-fA-F]+|[0-9]+(?:\.[0-9]*)?(?:e[-+]?[0-9]+)?)
      | (?P<name>(?:{PLAIN_NAME}|{_STRING})(?:'[0-9]+)?)
      | (?P<sign><<|>>|[<>=!]=|[-+*/&|^<>=()\[\],:])
      | (?P<stray>\S)
    )""",
    re.VERBOSE,
)


class Token(NamedTuple):
    kind: str
    text: str


class Name(NamedTuple):
    """A symbol's name: `x'2` is the second symbol that is called x."""

    base: str
    suffix: str = ""

    def __str__(self) -> str:
        return f"{self.base}'{self.suffix}" if self.suffix else self.base


_END = Token("end", "")


class Line:
    def __init__(self, number: int, text: str) -> None:
        self.number = number
        self.indent = len(text) - len(text.lstrip())
        tokens = (Token(str(x.lastgroup), x[0].strip()) for x in _TOKEN.finditer(text.rstrip()))
        self._tokens = [token for token in tokens if token.kind != "comment"][::-1]

    def error(self, cause: str) -> InputError:
        return InputError(f"line {self.number}: {cause}")

    def unexpected(self, wanted: str) -> InputError:
        found = f"`{self.peek().text}`" if self._tokens else "the end of the line"
        return self.error(f"expected {wanted}, not {found}")

    @property
    def is_over(self) -> bool:
        return not self._tokens

    def peek(self, ahead: int = 0) -> Token:
        return self._tokens[-1 - ahead] if ahead < len(self._tokens) else _END

    def take(self) -> str:
        return self._tokens.pop().text

    def accept(self, text: str) -> bool:
        return self.peek().text == text and bool(self.take())

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.unexpected(f"`{text}`")

    def end(self) -> None:
        if self._tokens:
            raise self.unexpected("the end of the line")

    def name(self, wanted: str = "a name") -> Name:
        if self.peek().kind != "name" or self.peek().text in KEYWORDS:
            raise self.unexpected(wanted)
        text = self.take()
        base, _, suffix = text.rpartition("'") if re.search(r"'\d+$", text) else (text, "", "")
        try:
            return Name(json.loads(base) if base.startswith('"') else base, suffix)
        except ValueError:
            raise self.error(f"{base} is not a string as JSON writes it") from None

    def string(self) -> str:
        if not self.peek().text.endswith('"'):
            raise self.unexpected("a string in double quotes")
        return self.name("a string in double quotes").base

    def integer(self) -> int:
        sign = -1 if self.accept("-") else 1
        if not re.fullmatch("[0-9]{1,20}", self.peek().text):
            raise self.unexpected("a whole number")
        return sign * int(self.take())
