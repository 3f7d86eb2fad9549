"""Where the loops of a program for threads and a GPU can run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from cgra.reports.table import table


@dataclass(frozen=True)
class LoopPlaces:
    function: str
    location: str
    places: tuple[str, ...]  # "threads" and "GPU"; with neither it runs in order
    remark: str  # why it has no further place, or how its loops were reordered


def places_text(loops: Sequence[LoopPlaces]) -> str:
    """The copies that inlining has made of a loop share a line."""
    rows = [
        (
            loop.function,
            loop.location + f" ×{copies}" * (copies > 1),
            ", ".join(loop.places) or "in order",
            loop.remark,
        )
        for loop, copies in Counter(loops).items()
    ]
    lines = table(("function", "loop", "runs", ""), rows, left=4) if rows else ["It has no loops."]
    return "\n".join("".join(x if x.isprintable() else "?" for x in line) for line in lines)
