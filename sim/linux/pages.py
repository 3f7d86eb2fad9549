"""What a program may do with each page, and the emulator's regions that enforce it."""

import errno
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cgra.arch import abi
from cgra.sim.host_program import PAGE_BYTES
from cgra.sim.linux.errors import cannot

READ, WRITE, EXECUTE = 1, 2, 4  # as both Linux and the emulator number them
PROTECTION = READ | WRITE | EXECUTE
MAPPED, SHARED, PAST_END = 8, 16, 32  # the last is of its file
_DENIES = {
    access: bytes(flags >= PAST_END or not flags & access for flags in range(256))
    for access in (READ, WRITE)
}
# The emulator slows with the number of its regions, and aborts at a few thousand.
_MOST_STRETCHES = 512


def page_up(address: int) -> int:
    return -(-address // PAGE_BYTES) * PAGE_BYTES


def _pages(start: int, end: int) -> slice:
    return slice(start // PAGE_BYTES, page_up(end) // PAGE_BYTES)


def _usable(flags: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return flags * (flags < PAST_END) & np.uint8(PROTECTION)


def _borders(flags: NDArray[np.uint8]) -> NDArray[np.intp]:
    usable = _usable(flags)
    return np.flatnonzero(usable[1:] != usable[:-1]) + 1


class PageTable:
    def __init__(self, emulator: Any, origin: int) -> None:
        """`origin` is where this process has the program's address 0."""
        self._emulator = emulator
        self._origin = origin
        self._flags = np.zeros(abi.MEMORY_END // PAGE_BYTES, np.uint8)
        self._regions: list[tuple[int, int]] = []  # first and last page, the last excluded

    def flags(self, start: int, end: int) -> NDArray[np.uint8]:
        return self._flags[_pages(start, end)].copy()

    def are_mapped(self, address: int, size: int) -> bool:
        return address + size <= abi.MEMORY_END and bool(self.flags(address, address + size).all())

    def usable_bytes(self, address: int, size: int, access: int) -> int:
        """How many bytes lie before the first page that denies this access."""
        denied = self._flags[_pages(address, address + size)].tobytes().translate(_DENIES[access])
        page = address // PAGE_BYTES + (denied + b"\1").index(1)
        return max(0, min(size, page * PAGE_BYTES - address))

    def next_mapped(self, start: int, end: int) -> int:
        """The first page in use between two addresses, or else `end`."""
        used = np.flatnonzero(self._flags[_pages(start, end)])
        return start + int(used[0]) * PAGE_BYTES if len(used) else end

    def highest_gap(self, start: int, end: int, size: int) -> int | None:
        offset = self._flags[_pages(start, end)].tobytes().rfind(bytes(size // PAGE_BYTES))
        return start + offset * PAGE_BYTES if offset >= 0 else None

    def set(self, start: int, end: int, flags: int | NDArray[np.uint8]) -> None:
        pages = _pages(start, end)
        before = self.flags(start, end)
        self._flags[pages] = flags
        if len(self._regions) > _MOST_STRETCHES and len(_borders(self._flags)) > _MOST_STRETCHES:
            self._flags[pages] = before
            action = f"split its memory into more than {_MOST_STRETCHES} stretches"
            raise cannot(errno.ENOMEM, action)
        if len(self._regions) > 2 * _MOST_STRETCHES:
            pages = _pages(0, abi.MEMORY_END)  # which joins neighbours that are alike
        self._remap(pages.start, pages.stop)

    def _remap(self, first: int, last: int) -> None:
        for low, high in [(a, b) for a, b in self._regions if a < last and first < b]:
            self._emulator.mem_unmap(low * PAGE_BYTES, (high - low) * PAGE_BYTES)
            self._regions.remove((low, high))
            first, last = min(first, low), max(last, high)
        borders = first + _borders(self._flags[first:last])
        for low, high in pairwise([first, *borders.tolist(), last]):
            if access := int(_usable(self._flags[low:high]).max(initial=0)):
                start, size = low * PAGE_BYTES, (high - low) * PAGE_BYTES
                self._emulator.mem_map_ptr(start, size, access, self._origin + start)
                self._regions.append((low, high))
