"""Limits on IR, far above what compilers write, so that no later stage fails or runs for hours."""

import re
from graphlib import CycleError, TopologicalSorter

from cgra.arch.errors import InputError
from cgra.llvm.listing import LOCAL, Listing

MAX_INPUT_BYTES = 256 << 20
MAX_NESTING = 100  # of types and constants
MAX_FIELDS = 1_000_000  # of a type, with the structures in it written out
MAX_WIDTH = 16_384  # bits of an integer, or lanes of a vector; LLVM takes hours over millions

_TOO_DEEP = f"a type or constant nests deeper than the limit of {MAX_NESTING}"
_MANY_DIGITS = re.compile(r"[i<]\d{5}")
_WIDE = re.compile(r'"[^"]*"|;.*|(?<![-\w$.%@!])i(?P<bits>\d+)(?![-\w$.:])|<(?P<lanes>\d+) x ')
_BRACKET = re.compile(r'"[^"]*"|;.*|[][(){}<>]')


def limit_passed(line: str) -> str | None:
    """What is wrong with a line of IR, if it passes a limit."""
    if sum(map(line.count, "([{<")) > MAX_NESTING and _depth(line) > MAX_NESTING:
        return _TOO_DEEP
    for match in _WIDE.finditer(line) if _MANY_DIGITS.search(line) else ():
        if (width := match["bits"] or match["lanes"]) and float(width) > MAX_WIDTH:
            unit = "bits" if match["bits"] else "lanes"
            return f"a type has {width} {unit}, more than the limit of {MAX_WIDTH:,}"
    return None


def _depth(line: str) -> int:
    depth = deepest = 0
    for token in _BRACKET.findall(line):
        depth += (token in "([{<") - (token in ")]}>")
        deepest = max(deepest, depth)
    return deepest


def check_named_types(listing: Listing) -> None:
    bodies = dict(line.split(" = type ", 1) for line in listing.top if line.startswith("%"))
    inner = {name: LOCAL.findall(body) for name, body in bodies.items()}
    try:
        innermost_first = list(TopologicalSorter(inner).static_order())
    except CycleError as error:
        raise InputError(f"invalid IR: {error.args[1][0]} holds itself") from None
    depths: dict[str, int] = {}
    fields: dict[str, int] = {}
    for name in innermost_first:
        depths[name] = _depth(bodies[name]) + max((depths[x] for x in inner[name]), default=0)
        fields[name] = bodies[name].count(",") + 1 + sum(fields[x] - 1 for x in inner[name])
        if depths[name] > MAX_NESTING:
            raise InputError(f"{name}: {_TOO_DEEP}")
        if fields[name] > MAX_FIELDS:
            raise InputError(f"{name} has more than the limit of {MAX_FIELDS:,} fields")
