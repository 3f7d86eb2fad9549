"""Addresses in a program that is not position-independent, where no relocation marks them.

A number that lies among the program's own addresses is taken for one, unless its use or its look
says otherwise. Chance seldom puts a number there, except in a large array of zeros.
"""

import re
from typing import Any

from elftools.elf.constants import SH_FLAGS

from cgra.frontend.x86.layout import Layout, Target

_DATA_SECTIONS = re.compile(r"\.(l?(ro)?data|tdata|got$|(preinit|init|fini)_array)")
_NEAR = 1 << 16  # how far into the zeros any number may be an address
_ROUND_DIGITS = 3


def may_be_address(layout: Layout, number: int) -> bool:
    """The file's headers lie at a round number, and nothing points to them."""
    whole = layout.regions[0]
    return min(span.start for span in layout.code) <= number <= whole.start + whole.size


def is_round(number: int) -> bool:
    """Whether it looks like a size, a limit or a mask."""
    spellings = (f"{x:{base}}" for x in (number, number + 1) for base in "dx")
    return any(
        len(digits.rstrip("0")) <= _ROUND_DIGITS - (digits != str(number)) for digits in spellings
    )


def guess_pointers(layout: Layout, elf: Any) -> dict[int, Target]:
    """The words of the data that hold addresses."""
    whole = layout.regions[0]
    zeros = whole.start + len(whole.content)
    named = {symbol.address for symbol in layout.symbols}

    def is_address(number: int) -> bool:
        if not may_be_address(layout, number):
            return False
        if number <= zeros + _NEAR or number in named:
            return True
        # Three letters and their padding make such a number too.
        is_text = number.to_bytes(8, "little").rstrip(b"\0").isalnum()
        return number % 4 == 0 and not is_text and not is_round(number)

    found = {}
    for section in elf.iter_sections():
        if section["sh_flags"] & SH_FLAGS.SHF_ALLOC and _DATA_SECTIONS.match(section.name):
            start, end = section["sh_addr"], section["sh_addr"] + section["sh_size"]
            for place in range(start + -start % 8, end - 7, 8):
                number = int.from_bytes(layout.read(Target(whole, place), 8), "little")
                if is_address(number) and (target := layout.target(number)):
                    found[place] = target
    return found
