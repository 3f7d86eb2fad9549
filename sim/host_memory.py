"""The host's address space: one array indexed by address, which the emulator and the chip share.

From low to high: the executable, the heap, then anonymous mappings that grow down towards it, the
stack, the launch workspace and the images. Only what is in use is mapped, so wild pointers fault.
"""

import errno
import mmap
from typing import Any

import numpy as np
from unicorn import UC_PROT_EXEC, UC_PROT_READ, UC_PROT_WRITE

from cgra.arch import abi
from cgra.arch.errors import RunError
from cgra.sim.host_program import PAGE_BYTES, HostProgram

GUARD_BYTES = 1 << 20
STACK_END = abi.WORKSPACE_START - GUARD_BYTES
STACK_START = STACK_END - (256 << 20)
MAPPINGS_END = STACK_START - GUARD_BYTES
_LEAST_GROWTH = 1 << 18
_DATA = UC_PROT_READ | UC_PROT_WRITE


def page_up(address: int) -> int:
    return -(-address // PAGE_BYTES) * PAGE_BYTES


class AddressSpace:
    def __init__(self, emulator: Any, program: HostProgram) -> None:
        # Pages cost nothing until touched. numpy's own allocator would ask for huge ones.
        flags = mmap.MAP_PRIVATE | getattr(mmap, "MAP_NORESERVE", 0)
        self.bytes = np.frombuffer(mmap.mmap(-1, abi.MEMORY_END, flags), np.uint8)
        self._emulator = emulator
        self.heap_start = self.heap_end = self._heap_mapped = page_up(program.end) + PAGE_BYTES
        self.mappings_start = self._mappings_mapped = MAPPINGS_END
        self._unmapped: list[tuple[int, int]] = []
        if self.heap_start > MAPPINGS_END:
            raise RunError(
                f"the program's globals take {program.end >> 20:,} MiB, and the host has room "
                f"for {MAPPINGS_END >> 20:,} MiB"
            )
        for segment in program.segments:
            self.put(segment.address, segment.content)
            access = _DATA if segment.writable else UC_PROT_READ | UC_PROT_EXEC * segment.executable
            start = segment.address - segment.address % PAGE_BYTES
            self._map(start, page_up(segment.address + segment.size), access)
        self._map(STACK_START, STACK_END, _DATA)
        self._map(abi.WORKSPACE_START, abi.IMAGE_START, _DATA)

    def _map(self, start: int, end: int, access: int) -> None:
        self._emulator.mem_map_ptr(start, end - start, access, self.bytes.ctypes.data + start)

    def put(self, address: int, content: bytes) -> None:
        self.view(address, len(content))[:] = np.frombuffer(content, np.uint8)

    def view(self, address: int, size: int) -> Any:
        if size and not abi.MEMORY_START <= address <= abi.MEMORY_END - size:
            raise OSError(errno.EFAULT, "bad address")
        return self.bytes[address : address + size]

    def string(self, address: int) -> bytes:
        content: bytes = self.view(address, PAGE_BYTES).tobytes()
        return content.partition(b"\0")[0]

    def set_heap_end(self, end: int) -> int:
        """`brk`. Mapping is slow in the emulator, so it runs ahead of the need."""
        if not self.heap_start <= end <= self._mappings_mapped:
            return self.heap_end
        if end > self._heap_mapped:
            ahead = page_up(end + max(_LEAST_GROWTH, (end - self.heap_start) // 4))
            ahead = min(ahead, self._mappings_mapped)
            self._map(self._heap_mapped, ahead, _DATA)
            self._heap_mapped = ahead
        self.bytes[end : self.heap_end] = 0
        self.heap_end = end
        return end

    def map_anonymous(self, size: int) -> int:
        size = page_up(size)
        for start, length in self._unmapped:
            if length == size:
                self._unmapped.remove((start, length))
                self.bytes[start : start + size] = 0
                return start
        start = self.mappings_start - size
        if size == 0 or start < self._heap_mapped:
            raise OSError(errno.ENOMEM, "out of memory")
        if start < self._mappings_mapped:
            ahead = start - page_up(max(_LEAST_GROWTH, (MAPPINGS_END - start) // 4))
            ahead = max(ahead, self._heap_mapped)
            self._map(ahead, self._mappings_mapped, _DATA)
            self._mappings_mapped = ahead
        self.mappings_start = start
        return start

    def unmap(self, start: int, size: int) -> None:
        area = (start, page_up(size))
        if self.mappings_start <= start <= MAPPINGS_END - size and area not in self._unmapped:
            self._unmapped.append(area)
