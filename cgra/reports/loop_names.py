"""What the summaries call each loop, so that no two have one name."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from cgra.arch.loops import LoopEntry
from cgra.frontend.names import source_name
from cgra.reports.plain import one_line

_LONGEST_NAME = 40


def loop_names(loops: Sequence[LoopEntry]) -> list[str]:
    """`fir.c:8 in dot, from :46`. Copies that no call tells apart are numbered."""
    copies = defaultdict(list)
    for loop in loops:
        copies[loop.location].append(loop)
    names = [_name(loop, copies[loop.location], number) for number, loop in enumerate(loops)]
    totals, seen, unique = Counter(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        unique.append(f"{name}, copy {seen[name]}" if totals[name] > 1 else name)
    return unique


def _name(loop: LoopEntry, copies: Sequence[LoopEntry], number: int) -> str:
    if loop.layers:
        return f"{loop.location} in {layer_name(loop)}"
    name = loop.location or f"loop {number}"
    # Without debug information, a location is the function and a block.
    if loop.function and not name.startswith(f"{loop.function}:"):
        name += f" in {function_name(loop.source_function)}"
    # The user's own call, and those on the way to it in which the copies differ.
    calls = []
    for depth, frame in enumerate(loop.inlined):
        others = [x for other in copies for x in other.inlined[depth : depth + 1] if x != frame]
        if others or depth == len(loop.inlined) - 1:
            shares_line = any(other.call == frame.call for other in others)
            calls.append(beside(frame.call, loop.location) + f":{frame.column}" * shares_line)
    return one_line(f"{name}, from {' '.join(calls)}" if calls else name)


def layer_name(loop: LoopEntry) -> str:
    """`Conv features.0 and 3 more`. A long name is a path, whose end says the most."""
    first, *others = loop.layers
    name = first.removesuffix(f"/{loop.operator}")
    name = name if len(name) <= _LONGEST_NAME else f"...{name[3 - _LONGEST_NAME :]}"
    return one_line(f"{loop.operator} {name}" + f" and {len(others)} more" * bool(others))


def function_name(symbol: str) -> str:
    """Short enough for a column: without a template's arguments, and cut if it stays mangled."""
    name = source_name(symbol.replace("_ZNSt3__1", "_ZN3std", 1))
    name = one_line(re.sub(r"(?<=\w)(?<!operator)<.*", "", name))
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..."


def beside(location: str, other: str) -> str:
    """`:46` for a line in the same file as the other."""
    file, _, line = location.rpartition(":")
    return f":{line}" if file and other.startswith(f"{file}:") else location
