"""Resolves the name that a user types to a symbol."""

import difflib
import re
from collections.abc import Sequence

from cgra.arch.errors import InputError

_LISTED = 8


def source_name(symbol: str) -> str:
    """`dsp::fir` for `_ZN3dsp3firEPfi`. Operators and template arguments are left mangled."""
    start = re.match(r"_Z(N[rVKRO]*)?", symbol)
    if start is None:
        return symbol
    parts, at = [], start.end()
    while match := re.match(r"L?(\d+)", symbol[at:]):
        at += match.end() + int(match[1])
        parts.append(symbol[at - int(match[1]) : at])
        if not start[1]:
            break
    is_whole = not start[1] or symbol[at : at + 1] in ("E", "I", "B")
    if start[1] and symbol[at : at + 1] == "I":
        # A member of a class template: its own name follows the class's arguments.
        members = [
            m[2]
            for m in re.finditer(r"E(\d+)([a-z_]\w*?)(?=E)", symbol[at:])
            if len(m[2]) == int(m[1])
        ]
        parts += members[:1]
    named = [part for part in parts if not part.startswith("_GLOBAL__N")]
    return "::".join(named) if named and is_whole else symbol


def resolve_function(name: str, symbols: Sequence[str], where: str) -> str:
    """The symbol that is `name`, or whose C++ name is or ends with it."""
    if name in symbols:
        return name
    matches = [symbol for symbol in symbols if source_name(symbol) == name]
    matches = matches or [symbol for symbol in symbols if source_name(symbol).endswith(f"::{name}")]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InputError(f"{where}: {name} is ambiguous; name one of {', '.join(matches)}")
    known = sorted({source_name(symbol) for symbol in symbols})
    if near := difflib.get_close_matches(name, known):
        raise InputError(f"{where}: no function is named {name}; did you mean {' or '.join(near)}?")
    listed = ", ".join(known[:_LISTED]) + (", ..." if len(known) > _LISTED else "")
    raise InputError(
        f"{where}: no function is named {name}; there is {listed or 'none'}. A static function "
        "vanishes if it is unused or was inlined; mark it __attribute__((used, noinline))"
    )
