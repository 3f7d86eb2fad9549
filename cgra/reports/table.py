"""Plain-text tables."""

from collections.abc import Sequence
from itertools import zip_longest


def table(headings: Sequence[str], rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """The first `left` columns are aligned left and the others right. Rows may be short."""
    widths = [max(map(len, column)) for column in zip_longest(headings, *rows, fillvalue="")]
    return [
        "  ".join(
            cell.ljust(width) if number < left else cell.rjust(width)
            for number, (cell, width) in enumerate(zip(row, widths, strict=False))
        ).rstrip()
        for row in (headings, *rows)
    ]
