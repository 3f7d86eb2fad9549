"""Register allocation for one tile.

With rotation, (register, slot) pairs form one circle of `rotating * ii` cycles, and a waiting word
is an arc of it that may start at any register (Rau et al., "Register allocation for software
pipelined loops", 1992). Without, each register is a circle of `ii` cycles.
"""

from collections.abc import Sequence
from typing import NamedTuple


class Stay(NamedTuple):
    """A word is written in cycle `written` and last read in cycle `read`."""

    written: int
    read: int


def register_name(home: int, cycle: int, ii: int, rotating: int) -> int:
    """How a context word names, in `cycle`, the register that it calls `home` in period 0."""
    return (home - cycle // ii) % rotating if home < rotating else home


def allocate(
    stays: Sequence[Stay], ii: int, available: int, rotates: bool
) -> tuple[int, list[int]] | None:
    """How many registers rotate and each stay's home, or None if they do not fit."""
    if all(stay.read - stay.written <= ii for stay in stays):
        homes = _static(stays, ii)
        if max(homes, default=-1) < available:
            return 0, homes
    if rotates:
        for first in range(len(stays)):
            rotating, homes = _chained(stays, ii, first)
            if rotating <= available:
                return rotating, homes
    return None


def _static(stays: Sequence[Stay], ii: int) -> list[int]:
    """First fit: those that wrap round the period, then the others from left to right."""

    def rank(number: int) -> tuple[bool, int]:
        written, read = stays[number]
        return written % ii + read - written <= ii, written % ii

    busy: list[set[int]] = [set() for _ in stays]
    homes = [0] * len(stays)
    for number in sorted(range(len(stays)), key=rank):
        slots = {cycle % ii for cycle in range(*stays[number])}
        homes[number] = next(home for home, taken in enumerate(busy) if taken.isdisjoint(slots))
        busy[homes[number]] |= slots
    return homes


def _chained(stays: Sequence[Stay], ii: int, first: int) -> tuple[int, list[int]]:
    """Lay the stays end to end round the circle, always taking the one that leaves least gap."""
    left = list(range(len(stays)))
    origin = position = stays[first].written
    turns = [0] * len(stays)
    while left:
        gap, number = min(((stays[number].written - position) % ii, number) for number in left)
        left.remove(number)
        written, read = stays[number]
        turns[number] = (written - position - gap) // ii
        position += gap + read - written
    rotating = -(-(position - origin) // ii)
    return rotating, [turn % rotating for turn in turns]
