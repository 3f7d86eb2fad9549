"""Register allocation for one tile.

With rotation, (register, slot) pairs form one circle of `rotating * ii` cycles, and a waiting word
is an arc of it that may start at any register (Rau et al., "Register allocation for software
pipelined loops", 1992). Without, each register is a circle of `ii` cycles.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from cgra.arch.fabric import Fabric
from cgra.mapper.mapping import Mapping, Step

# The share of a tile's registers that may rotate when it has some to spare.
ROTATING_SHARE = 5 / 8


class Stay(NamedTuple):
    """A word is written in cycle `written` and last read in cycle `read`."""

    written: int
    read: int


def register_name(home: int, cycle: int, ii: int, rotating: int) -> int:
    """How a context word names, in `cycle`, the register that it calls `home` in period 0."""
    return (home - cycle // ii) % rotating if home < rotating else home


class Wait(NamedTuple):
    """A stay as the steps of a node's route, by their numbers: the write, then the reads."""

    net: int
    steps: dict[int, Step]

    @property
    def stay(self) -> Stay:
        cycles = [step.cycle for step in self.steps.values()]
        return Stay(cycles[0], max(cycles))

    def home(self, ii: int, rotating: int) -> int:
        write = next(iter(self.steps.values()))
        return register_name(write.register, -(write.cycle // ii) * ii, ii, rotating)


def waits_by_tile(routes: Sequence[Sequence[Step]]) -> dict[int, list[Wait]]:
    waits: dict[int, list[Wait]] = {}
    for net, route in enumerate(routes):
        by_write: dict[int, Wait] = {}
        for number, step in enumerate(route):
            if step.kind == "write":
                by_write[number] = Wait(net, {number: step})
                waits.setdefault(step.tile, []).append(by_write[number])
            elif step.kind == "read":
                by_write[step.parent].steps[number] = step
    return waits


def allocate(
    stays: Sequence[Stay], ii: int, available: int, rotates: bool
) -> tuple[int, list[int]] | None:
    """How many registers rotate and each stay's home, or None if they do not fit.

    Stays of at most a period get static registers if there is room, since those keep their names.
    """
    is_long = [stay.read - stay.written > ii for stay in stays]
    rotating, turning = _chained([s for s, long in zip(stays, is_long, strict=True) if long], ii, 0)
    static = _static([stay for stay, long in zip(stays, is_long, strict=True) if not long], ii)
    if rotating + max(static, default=-1) < available:
        return rotating, [turning.pop(0) if long else rotating + static.pop(0) for long in is_long]
    for first in range(len(stays) if rotates else 0):
        rotating, homes = _chained(stays, ii, first)
        if rotating <= available:
            return rotating, homes
    return None


def with_more_rotating(mapping: Mapping, fabric: Fabric) -> Mapping:
    """Let some spare registers rotate too, so that long waits can move to any tile."""
    if not any(mapping.rotating.values()):
        return mapping
    routes, rotating = [list(route) for route in mapping.routes], {}
    by_tile, ii = waits_by_tile(mapping.routes), mapping.ii
    for tile in fabric.tiles:
        waits, before = by_tile.get(tile.index, []), mapping.rotating.get(tile.index, 0)
        homes = [wait.home(ii, before) for wait in waits]
        available = tile.registers - len(mapping.parameters.get(tile.index, ()))
        spare = available - max(before, max(homes, default=-1) + 1)
        turning = [wait.stay for wait, home in zip(waits, homes, strict=True) if home < before]
        after = max(min(before + spare - 1, int(ROTATING_SHARE * tile.registers)), before)
        turned = _turns(turning, ii, 0)
        if after == before or turned[0] > after:
            rotating[tile.index] = before
            continue
        rotating[tile.index] = after
        for wait, home in zip(waits, homes, strict=True):
            home = turned[1].pop(0) % after if home < before else home + after - before
            for at, step in wait.steps.items():
                name = register_name(home, step.cycle, ii, after)
                routes[wait.net][at] = step._replace(register=name)
    return replace(mapping, routes=tuple(map(tuple, routes)), rotating=rotating)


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
    rotating, turns = _turns(stays, ii, first)
    return rotating, [turn % rotating for turn in turns]


def _turns(stays: Sequence[Stay], ii: int, first: int) -> tuple[int, list[int]]:
    """Lay the stays end to end round the circle, always taking the one that leaves least gap."""
    left = list(range(len(stays)))
    origin = position = stays[first].written if stays else 0
    turns = [0] * len(stays)
    while left:
        gap, number = min(((stays[number].written - position) % ii, number) for number in left)
        left.remove(number)
        written, read = stays[number]
        turns[number] = (written - position - gap) // ii
        position += gap + read - written
    return -(-(position - origin) // ii), turns
