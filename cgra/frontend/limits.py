"""Limits on IR, far above what compilers write, so that no later stage recurses without end."""

import re
from graphlib import CycleError, TopologicalSorter

from cgra.arch.errors import InputError
from cgra.frontend.listing import LOCAL, Listing

MAX_INPUT_BYTES = 256 << 20
MAX_NESTING = 100  # of types and constants
MAX_FIELDS = 1_000_000  # of a type, with the structures in it written out
TOO_DEEP = f"a type or constant nests deeper than the limit of {MAX_NESTING}"

_BRACKET = re.compile(r'"[^"]*"|;.*|[][(){}<>]')


def is_too_deep(line: str) -> bool:
    return sum(map(line.count, "([{<")) > MAX_NESTING and _depth(line) > MAX_NESTING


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
            raise InputError(f"{name}: {TOO_DEEP}")
        if fields[name] > MAX_FIELDS:
            raise InputError(f"{name} has more than the limit of {MAX_FIELDS:,} fields")
