"""Do two runs print the same, where their numbers may be rounded differently?"""

import re
from decimal import Decimal
from itertools import zip_longest

_NUMBER = re.compile(rb"([-+]?(?:\d+\.\d*|\.\d+|\d+)(?:[eE][-+]?\d{1,4})?)")
_SHOWN_BYTES = 70


def text_difference(
    found: bytes, wanted: bytes, tolerance: float, other_run: str = "with offloading off"
) -> str | None:
    if found == wanted:
        return None
    lines = zip_longest(found.split(b"\n"), wanted.split(b"\n"))
    for number, (line, other) in enumerate(lines, 1):
        if line is None or other is None:
            return f"line {number}: it ends in only one of the runs"
        if line != other and not _say_the_same(line, other, tolerance):
            shown, expected = (repr(version[:_SHOWN_BYTES])[1:] for version in (line, other))
            return f"line {number}: {shown}, and {expected} {other_run}"
    return None


def _say_the_same(line: bytes, other: bytes, tolerance: float) -> bool:
    parts, others = (_NUMBER.split(version.replace(b"-nan", b"nan")) for version in (line, other))
    if not tolerance or len(parts) != len(others):
        return parts == others
    words = all(a.split() == b.split() for a, b in zip(parts[::2], others[::2], strict=True))
    numbers = zip(parts[1::2], others[1::2], strict=True)
    return words and all(_are_close(a, b, tolerance) for a, b in numbers)


def _are_close(text: bytes, other: bytes, tolerance: float) -> bool:
    if not re.search(rb"[.eE]", text + other):
        return text == other
    a, b = Decimal(text.decode()), Decimal(other.decode())
    last_digit = Decimal(10) ** min(int(a.as_tuple().exponent), int(b.as_tuple().exponent))
    return abs(a - b) <= Decimal(tolerance) * max(abs(a), abs(b)) + last_digit
