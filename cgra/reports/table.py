"""Plain-text tables."""

from collections.abc import Collection, Sequence
from itertools import zip_longest


def table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], left: int | Collection[int] = 1
) -> list[str]:
    """The first `left` columns, or those that it lists, are aligned left. Rows may be short."""
    lefts = range(left) if isinstance(left, int) else left
    widths = [max(map(len, column)) for column in zip_longest(headings, *rows, fillvalue="")]
    return [
        "  ".join(
            cell.ljust(width) if number in lefts else cell.rjust(width)
            for number, (cell, width) in enumerate(zip(row, widths, strict=False))
        ).rstrip()
        for row in (headings, *rows)
    ]
