"""The host's address space: one array indexed by address, which the emulator and the chip share.

From low to high: the executable, the heap, then mappings that grow down towards it, the stack, the
launch workspace and the images. Only what is in use is mapped, so wild pointers fault.
"""

import errno
import mmap
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cgra.arch import abi, address_limit
from cgra.arch.errors import RunError
from cgra.sim.host_program import PAGE_BYTES, HostProgram
from cgra.sim.linux.errors import Refusal, failure
from cgra.sim.linux.pages import EXECUTE, MAPPED, READ, WRITE, PageTable, page_up

GUARD_BYTES = 1 << 20
STACK_END = abi.WORKSPACE_START - GUARD_BYTES
STACK_START = STACK_END - (256 << 20)
MAPPINGS_END = STACK_START - GUARD_BYTES
_LEAST_GROWTH = 1 << 18
_CHUNK_BYTES = 1 << 16
# For the emulator's translations and the chip's code, whose libraries abort if they find no room.
_SPARE_BYTES = 256 << 20
_DATA = MAPPED | READ | WRITE


def out_of_memory() -> Refusal:
    room = f"{MAPPINGS_END >> 20:,} MiB"
    return Refusal(errno.ENOMEM, f"the program asked for more memory than the host's {room}")


def reserve_memory() -> NDArray[np.uint8]:
    """Main memory. Pages cost nothing until touched; numpy's allocator would ask for huge ones."""
    flags = mmap.MAP_PRIVATE | getattr(mmap, "MAP_NORESERVE", 0)
    try:
        with mmap.mmap(-1, _SPARE_BYTES, flags):
            return np.frombuffer(mmap.mmap(-1, abi.MEMORY_END, flags), np.uint8)
    except OSError:
        cause = f"no room for the simulated memory's {abi.MEMORY_END >> 30} GiB of addresses"
        raise RunError(address_limit.out_of_memory(cause)) from None


class AddressSpace:
    def __init__(self, emulator: Any, program: HostProgram) -> None:
        self.bytes = reserve_memory()
        self.pages = PageTable(emulator, self.bytes.ctypes.data)
        self._program = program
        self._remains: dict[int, NDArray[np.uint8]] | None = None  # chunks, by their address
        self.heap_start = self.heap_end = self.heap_mapped = page_up(program.end) + PAGE_BYTES
        self.mappings_start = MAPPINGS_END  # of the lowest that there has been
        if self.heap_start > MAPPINGS_END:
            raise RunError(
                f"the program's globals take {program.end >> 20:,} MiB, and the host has room "
                f"for {MAPPINGS_END >> 20:,} MiB"
            )
        for segment in program.segments:
            self.put(segment.address, segment.content)
            access = _DATA if segment.writable else MAPPED | READ | EXECUTE * segment.executable
            self.pages.set(segment.address, segment.address + segment.size, access)
        self.pages.set(STACK_START, STACK_END, _DATA)
        self.pages.set(abi.WORKSPACE_START, abi.IMAGE_START, _DATA)

    def put(self, address: int, content: bytes) -> None:
        self.view(address, len(content))[:] = np.frombuffer(content, np.uint8)

    def view(self, address: int, size: int) -> Any:
        if size and not abi.MEMORY_START <= address <= abi.MEMORY_END - size:
            raise failure(errno.EFAULT)
        if self._remains is None:
            return self.bytes[address : address + size]
        first = address - address % _CHUNK_BYTES
        copy = np.zeros(address + size + _CHUNK_BYTES - first, np.uint8)
        for start in self._remains.keys() & range(first, address + size, _CHUNK_BYTES):
            copy[start - first :][:_CHUNK_BYTES] = self._remains[start]
        return copy[address - first :][:size]

    def take(self, addresses: NDArray[np.intp]) -> NDArray[np.uint8]:
        """The bytes at these addresses."""
        low, high = (int(addresses.min()), int(addresses.max()) + 1) if len(addresses) else (0, 0)
        found: NDArray[np.uint8] = self.view(low, high - low)[addresses - low]
        return found

    def clear(self, start: int, end: int) -> None:
        for _, chunk in self._chunks_in_use(start, end):
            chunk[:] = 0

    def retire(self) -> None:
        """After a run, keep only its globals, heap and mappings, and free the addresses."""
        if self._remains is not None:
            return
        self._remains = {
            address: chunk.copy()
            for start, end in ((0, self.heap_end), (self.mappings_start, MAPPINGS_END))
            for address, chunk in self._chunks_in_use(
                start - start % _CHUNK_BYTES, end + -end % _CHUNK_BYTES
            )
        }
        self.pages.set(0, abi.MEMORY_END, 0)  # the emulator has only a bare pointer to it
        del self.bytes

    def _chunks_in_use(self, start: int, end: int) -> Iterator[tuple[int, NDArray[np.uint8]]]:
        """Those that are not all zero. Reading the others costs no memory, where writing would."""
        for address in range(start, end, _CHUNK_BYTES):
            chunk = self.bytes[address : min(address + _CHUNK_BYTES, end)]
            if chunk.max():
                yield address, chunk

    def describe(self, address: int) -> str:
        """What lies at an address that the program may not use."""
        if address < abi.MEMORY_START:
            return "a null pointer"
        if name := self.absent_variable(address):
            return f"in {name}, which no input defines"
        if not self.pages.are_mapped(address, 1):
            return "a wild pointer"
        if address < self._program.end and self.pages.usable_bytes(address, 1, READ):
            return "a constant"
        return "a page that is protected or past the end of its file"

    def absent_variable(self, address: int) -> str | None:
        table = self._program.find(abi.ABSENT_SYMBOL) if address >= abi.MEMORY_END else None
        pairs = struct.iter_unpack("<QQ", self.view(table.address, table.size)) if table else ()
        names = [name for start, name in pairs if start <= address]
        text = self.view(names[-1], PAGE_BYTES).tobytes() if names else b""
        return text.partition(b"\0")[0].decode(errors="replace") or None

    @property
    def size_in_use(self) -> int:
        """Of the executable, the heap and the mappings, in bytes."""
        return (
            self.heap_end - self._program.segments[0].address + MAPPINGS_END - self.mappings_start
        )

    def set_heap_end(self, end: int) -> None:
        """Mapping is slow in the emulator, so it runs ahead of the need."""
        if end > self.heap_mapped:
            limit = self.pages.next_mapped(self.heap_mapped, MAPPINGS_END)
            if end > limit:
                raise out_of_memory()
            ahead = min(limit, page_up(end + max(_LEAST_GROWTH, (end - self.heap_start) // 4)))
            self.pages.set(self.heap_mapped, ahead, _DATA)
            self.heap_mapped = ahead
        self.clear(page_up(end), page_up(self.heap_end))
        self.heap_end = end
