"""The names that a module gives a linker and asks of it, read from and changed in its IR."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from cgra.llvm.listing import NAME, unquote

_GLOBAL = re.compile(
    rf"^(?:(?P<head>(?:define|declare) [^@\n]*)@(?P<function>{NAME})\("
    rf"|@(?P<variable>{NAME}) = (?P<words>(?:[a-z_()]+ )*?)(?:global|constant|alias|ifunc) )",
    re.MULTILINE,
)
_REFERENCE = re.compile(rf'"[^"\n]*"|@({NAME})')
_LOCAL = {"private", "internal", "appending", "extern_weak"}
_ELSEWHERE = {"declare", "external", "available_externally"}
_REPLACEABLE = {"weak", "weak_odr", "linkonce", "linkonce_odr", "common"}


@dataclass(frozen=True)
class Symbols:
    strong: tuple[str, ...] = ()  # two definitions of one of these clash
    weak: tuple[str, ...] = ()
    needed: tuple[str, ...] = ()  # without weak references, for which no member is taken
    hidden: tuple[str, ...] = ()  # those of `strong` that a shared library keeps to itself
    runs_itself: bool = False  # it has constructors or destructors

    @property
    def defined(self) -> tuple[str, ...]:
        return (*self.strong, *self.weak)


def symbol_of(name: str) -> str:
    """For a name as it follows an @."""
    return unquote(name).removeprefix("\x01") if name.startswith('"') else name


def read_symbols(text: str) -> Symbols:
    strong, weak, needed, hidden = (list[str]() for _ in range(4))
    for found in _GLOBAL.finditer(text):
        symbol, words = _described(found)
        if words & _LOCAL or symbol.startswith("llvm."):
            continue
        kind = needed if words & _ELSEWHERE else weak if words & _REPLACEABLE else strong
        kind.append(symbol)
        if kind is strong and "hidden" in words:
            hidden.append(symbol)
    runs_itself = bool(re.search(r"^@llvm\.global_[cd]tors = appending global \[[1-9]", text, re.M))
    return Symbols(tuple(strong), tuple(weak), tuple(needed), tuple(hidden), runs_itself)


def functions_in(text: str) -> list[str]:
    """Those that it defines, the static ones too."""
    return [_described(x)[0] for x in _GLOBAL.finditer(text) if x[0].startswith("define ")]


def references(text: str) -> set[str]:
    return {symbol_of(name) for name in _REFERENCE.findall(text) if name}


def with_linkage(text: str, symbols: Collection[str], linkage: str) -> str:
    """The module with its strong definitions of these made `weak` or `internal`."""

    def change(found: re.Match[str]) -> str:
        symbol, words = _described(found)
        if symbol not in symbols or words & (_LOCAL | _ELSEWHERE | _REPLACEABLE):
            return found[0]
        start = r"^(define |@.*? = )(?:dso_local )?(?:hidden |protected )?"
        return re.sub(start, rf"\1{linkage} ", found[0])

    return _GLOBAL.sub(change, text) if symbols else text


def renamed(text: str, names: Mapping[str, str]) -> str:
    """The module with other names, and without the declarations that this makes superfluous."""
    if not names:
        return text

    def rename(found: re.Match[str]) -> str:
        new = names.get(symbol_of(found[1] or ""))
        return f"@{new}" if new else found[0]

    lines = _REFERENCE.sub(rename, text).split("\n")
    heads = [(number, found) for number, x in enumerate(lines) if (found := _GLOBAL.match(x))]
    seen = set()
    for number, found in sorted(heads, key=lambda head: head[1][0].startswith("declare ")):
        if (symbol := _described(found)[0]) in seen and found[0].startswith("declare "):
            lines[number] = ""
        seen.add(symbol)
    return "\n".join(lines)


def _described(found: re.Match[str]) -> tuple[str, set[str]]:
    words = (found["head"] or found["words"]).split()
    return symbol_of(found["function"] or found["variable"]), set(words)
