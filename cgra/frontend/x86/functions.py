"""Where the functions of a program are, found without its symbols."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from cgra.frontend.x86.layout import Layout
from cgra.frontend.x86.unwinding import Extent, Landing, read_extents, read_landings

PERSONALITY = "__gxx_personality_v0"  # which reads the tables of C++
# Instructions that end in a distance. Bytes that only look like one seldom lead anywhere.
_CALL = re.compile(rb"\xe8(?=(....))", re.DOTALL)
_LEA = re.compile(rb"[\x48\x4c]\x8d[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](?=(....))", re.DOTALL)


class Functions:
    """Holds the addresses at which a function may start, as opposed to a label inside one."""

    def __init__(self, layout: Layout, elf: Any) -> None:
        self.layout, self.extents = layout, read_extents(elf)
        self._starts = [extent.start for extent in self.extents]
        self._stubs = [
            range(section["sh_addr"], section["sh_addr"] + section["sh_size"])
            for section in elf.iter_sections()
            if section.name.startswith(".plt")
        ]
        self.landings: dict[int, list[tuple[range, Landing]]] = {}  # by function
        self._named = {
            x.address for x in layout.symbols if x.kind == "FUNC" and ".cold" not in x.name
        }
        self.taken = sorted(set(self._reached(_LEA)))  # the addresses that the code computes
        # A part that the compiler moved away as cold has an extent too, but is only jumped to.
        self.called = self._named | set(self._reached(_CALL)).intersection(self._starts)
        self.labels = cache(self._labels)

    def __contains__(self, address: object) -> bool:
        assert isinstance(address, int)
        if address in self.layout.imported_functions:
            return True
        extent = self.extent_at(address)
        is_start = extent is None or extent.start == address or address in self._named
        return self.layout.is_code(address) and (is_start or any(address in x for x in self._stubs))

    def extent_at(self, address: int) -> Extent | None:
        before = self.extents[: bisect_right(self._starts, address)][-1:]
        return before[0] if before and address < before[0].end else None

    def ends_at(self, address: int) -> bool:
        extent = self.extent_at(address - 1)
        return extent.end == address if extent else address in self.called

    def find_landings(self) -> None:
        """Read the tables of exceptions, once the layout has all its pointers."""
        for extent in self.extents if PERSONALITY in self.layout.outside else ():
            if found := read_landings(self.layout, extent):
                self.landings[extent.start] = found

    def landing(self, call_end: int) -> Landing | None:
        extent = self.extent_at(call_end - 1)
        for calls, landing in self.landings.get(extent.start, ()) if extent else ():
            if extent and call_end - 1 in calls:
                pushed = [size for address, size in extent.pushes if address < call_end]
                return replace(landing, pushed=pushed[-1] if pushed else 0)
        return None

    def _labels(self, extent: Extent) -> list[int]:
        """The places inside a function whose addresses are known to the data or the code."""
        known = (*self.taken, *(target.address for target in self.layout.pointers.values()))
        return sorted({address for address in known if extent.start < address < extent.end})

    def _reached(self, instruction: re.Pattern[bytes]) -> Iterator[int]:
        for span in self.layout.code:
            if target := self.layout.target(span.start):
                for match in instruction.finditer(self.layout.read(target, len(span))):
                    yield (
                        span.start + match.end(1) + int.from_bytes(match[1], "little", signed=True)
                    )
