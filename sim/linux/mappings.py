"""mmap and its kin. A mapped file is copied in, so neither may then change the other."""

import errno
from dataclasses import dataclass, replace

import numpy as np

from cgra.arch import abi
from cgra.sim.host_memory import MAPPINGS_END, AddressSpace, out_of_memory
from cgra.sim.host_program import PAGE_BYTES
from cgra.sim.linux.errors import cannot, failure
from cgra.sim.linux.nodes import File
from cgra.sim.linux.pages import EXECUTE, MAPPED, PAST_END, PROTECTION, READ, SHARED, WRITE, page_up


@dataclass(frozen=True)
class Window:
    """The addresses at which a file shows, from `offset` on."""

    start: int
    end: int
    file: File
    offset: int

    def within(self, start: int, end: int) -> "Window | None":
        start, end = max(start, self.start), min(end, self.end)
        part = replace(self, start=start, end=end, offset=self.offset + start - self.start)
        return part if start < end else None


def _access(protection: int) -> int:
    """On RISC-V any access includes reading."""
    return protection & PROTECTION | READ * bool(protection & PROTECTION)


def _refuse_shared_writing() -> OSError:
    return cannot(errno.EINVAL, "write a file through a shared mapping")


class Mappings:
    def __init__(self, memory: AddressSpace) -> None:
        self._memory = memory
        self._pages = memory.pages
        self._windows: list[Window] = []

    def is_free(self, start: int, size: int) -> bool:
        end = start + size
        in_range = self._memory.heap_mapped <= start and end <= MAPPINGS_END
        return in_range and self._pages.next_mapped(start, end) == end

    def room_for(self, size: int) -> int:
        low = self._memory.heap_mapped
        start = self._pages.highest_gap(low, MAPPINGS_END, size) if size <= MAPPINGS_END else None
        if start is None:
            raise out_of_memory()
        return start

    def map(
        self, start: int, size: int, protection: int, shares: bool, file: File | None, offset: int
    ) -> None:
        if file and shares and protection & WRITE:
            raise _refuse_shared_writing()
        window = Window(start, start + size, file, offset) if file else None
        self._place(start, size, MAPPED | SHARED * shares | _access(protection), window)

    def _place(self, start: int, size: int, flags: int, window: Window | None) -> None:
        if start < self._memory.heap_mapped or start + size > MAPPINGS_END:
            raise cannot(errno.ENOMEM, f"map memory at {start:#x}")
        pages = np.full(size // PAGE_BYTES, flags, np.uint8)
        if window:
            pages[page_up(max(0, len(window.file.content) - window.offset)) // PAGE_BYTES :] |= (
                PAST_END
            )
        self.unmap(start, size)
        self._pages.set(start, start + size, pages)
        self._memory.mappings_start = min(self._memory.mappings_start, start)
        if window:
            self._windows.append(window)
            self._load(window)

    def _load(self, window: Window) -> None:
        self._memory.put(window.start, window.file.read(window.offset, window.end - window.start))

    def _windows_in(self, start: int, end: int) -> list[Window]:
        parts = (part for window in self._windows if (part := window.within(start, end)))
        return sorted(parts, key=lambda part: part.start)

    def unmap(self, start: int, size: int) -> None:
        start, end = min(start, abi.MEMORY_END), min(start + size, abi.MEMORY_END)
        low, high = max(start, self._memory.heap_mapped), min(end, MAPPINGS_END)
        if (
            self._pages.flags(start, min(low, end)).any()
            or self._pages.flags(max(high, start), end).any()
        ):
            raise cannot(errno.EINVAL, "unmap memory that mmap did not give it")
        if low < high and self._pages.flags(low, high).any():
            self._pages.set(low, high, 0)
            self._memory.clear(max(low, self._memory.mappings_start), high)
            self._windows = self._windows_in(0, low) + self._windows_in(high, MAPPINGS_END)

    def remap(self, old: int, old_size: int, size: int, may_move: bool) -> int:
        if not self._pages.are_mapped(old, PAGE_BYTES):
            raise failure(errno.EFAULT)
        if size <= old_size:
            self.unmap(old + size, old_size - size)
            return old
        kinds = set((self._pages.flags(old, old + old_size) & ~np.uint8(PAST_END)).tolist())
        windows = self._windows_in(old, old + old_size)
        if len(kinds) != 1:
            raise failure(errno.EFAULT)
        (flags,) = kinds
        # Pieces of one file, as growing in place leaves them, are one mapping.
        sources = {(window.file, window.offset - window.start) for window in windows}
        shown = sum(window.end - window.start for window in windows)
        is_whole = len(sources) == 1 and shown == old_size if windows else not flags & SHARED
        if not is_whole or old < self._memory.heap_mapped:
            raise cannot(errno.EINVAL, "grow a mapping that is shared or made of several")
        grows_in_place = self.is_free(old + old_size, size - old_size)
        if not grows_in_place and not may_move:
            raise failure(errno.ENOMEM)
        new = old if grows_in_place else self.room_for(size)
        start = old + old_size if grows_in_place else new
        window = replace(windows[0], start=new, end=new + size) if windows else None
        self._place(start, new + size - start, flags, window and window.within(start, new + size))
        if not grows_in_place:
            self._memory.view(new, old_size)[:] = self._memory.view(old, old_size)
            self.unmap(old, old_size)
        return new

    def protect(self, start: int, size: int, protection: int) -> None:
        self.check_mapped(start, size)
        end = start + size
        flags = self._pages.flags(start, end)
        if start < self._memory.heap_start and (flags & EXECUTE).any():
            raise cannot(errno.EACCES, "change the protection of its code")
        for window in self._windows_in(start, end) if protection & WRITE else ():
            if self._pages.flags(window.start, window.end)[0] & SHARED:
                raise _refuse_shared_writing()
        self._pages.set(start, end, flags & ~np.uint8(PROTECTION) | np.uint8(_access(protection)))

    def discard(self, start: int, size: int) -> None:
        """MADV_DONTNEED: private pages become what they were when mapped."""
        self.check_mapped(start, size)
        if start < self._memory.heap_start:
            raise cannot(errno.EINVAL, "discard pages of its globals")
        for page in np.flatnonzero(~self._pages.flags(start, start + size) & SHARED).tolist():
            self._memory.clear(start + page * PAGE_BYTES, start + (page + 1) * PAGE_BYTES)
        for window in self._windows_in(start, start + size):
            self._load(window)

    def check_mapped(self, start: int, size: int) -> None:
        if not self._pages.are_mapped(start, size):
            raise failure(errno.ENOMEM)

    def check_unmapped(self, file: File, start: int) -> None:
        """Before a change to a file from `start` on, which a mapping would have to show."""
        for window in self._windows:
            if window.file is file and start < window.offset + window.end - window.start:
                raise cannot(errno.ETXTBSY, "change a file while it is mapped")
