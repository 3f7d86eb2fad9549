"""The system calls that change the address space."""

import errno

from cgra.sim.host_program import PAGE_BYTES
from cgra.sim.linux.errors import Refusal, cannot, failure
from cgra.sim.linux.nodes import Device, File
from cgra.sim.linux.pages import PROTECTION, WRITE, page_up
from cgra.sim.linux.process import CallTable, Int, Process

CALLS = CallTable()

_SHARED, _PRIVATE, _SHARED_VALIDATE, _KIND = 1, 2, 3, 0xF
_FIXED, _ANONYMOUS, _FIXED_NOREPLACE = 0x10, 0x20, 0x100000
_UNSUPPORTED_FLAGS = {0x100: "MAP_GROWSDOWN", 0x40000: "MAP_HUGETLB", 0x80000: "MAP_SYNC"}
_MAY_MOVE = 1
_DONT_NEED = 4
# Advice about paging, forks and core dumps, which a program cannot tell from none. With MADV_FREE,
# number 8, pages may keep what they hold.
_HINTS = (0, 1, 2, 3, 8, 10, 11, 12, 13, 14, 15, 16, 17, 20, 21)
_ZERO_DEVICE = 256 + 5


def _check_aligned(address: int) -> None:
    if address % PAGE_BYTES:
        raise failure(errno.EINVAL)


@CALLS.serves(214)
def _brk(process: Process, end: int) -> int:
    try:
        if end >= process.memory.heap_start:
            process.memory.set_heap_end(end)
    except Refusal as refusal:  # it fails by returning the old end
        process.world.notice(str(refusal.strerror))
    return process.memory.heap_end


def _mapped_file(process: Process, descriptor: int, writes: bool) -> File | None:
    opening = process.files[descriptor]
    node = opening.node
    if not opening.reads or (writes and not opening.writes):
        raise failure(errno.EACCES)
    if isinstance(node, Device) and node.status.special_device == _ZERO_DEVICE:
        return None
    if not isinstance(node, File):
        raise failure(errno.ENODEV)
    return node


@CALLS.serves(222)
def _mmap(
    process: Process, at: int, size: int, protection: Int, flags: Int, descriptor: Int, offset: int
) -> int:
    _check_aligned(offset)
    shares, file = flags & _KIND != _PRIVATE, None
    if not flags & _ANONYMOUS:
        file = _mapped_file(process, descriptor, writes=shares and bool(protection & WRITE))
    if not size or flags & _KIND not in (_SHARED, _PRIVATE, _SHARED_VALIDATE):
        raise failure(errno.EINVAL)
    for flag, name in _UNSUPPORTED_FLAGS.items():
        if flags & flag:
            raise cannot(errno.EINVAL, f"map memory with {name}")
    size = page_up(size)
    if flags & (_FIXED | _FIXED_NOREPLACE):
        _check_aligned(at)
        if flags & _FIXED_NOREPLACE and process.memory.pages.flags(at, at + size).any():
            raise failure(errno.EEXIST)
    elif at % PAGE_BYTES or not process.mappings.is_free(at, size):
        at = process.mappings.room_for(size)
    process.mappings.map(at, size, protection, shares, file, offset)
    return at


@CALLS.serves(215)
def _munmap(process: Process, address: int, size: int) -> None:
    if address % PAGE_BYTES or not 0 < size < 1 << 47:
        raise failure(errno.EINVAL)
    process.mappings.unmap(address, page_up(size))


@CALLS.serves(216)
def _mremap(process: Process, old: int, old_size: int, size: int, flags: Int) -> int:
    if flags & ~_MAY_MOVE or not old_size:
        raise cannot(errno.EINVAL, "copy a mapping or move it to a given place")
    if old % PAGE_BYTES or not size:
        raise failure(errno.EINVAL)
    return process.mappings.remap(old, page_up(old_size), page_up(size), may_move=bool(flags))


@CALLS.serves(226)
def _mprotect(process: Process, address: int, size: int, protection: Int) -> None:
    _check_aligned(address)
    if protection & ~PROTECTION:
        raise cannot(errno.EINVAL, f"give memory the protection {protection:#x}")
    if size:
        process.mappings.protect(address, page_up(size), protection)


@CALLS.serves(233)
def _madvise(process: Process, address: int, size: int, advice: Int) -> None:
    _check_aligned(address)
    if advice not in (*_HINTS, _DONT_NEED):
        raise cannot(errno.EINVAL, f"use madvise's advice {advice}")
    if size and advice == _DONT_NEED:
        process.mappings.discard(address, page_up(size))
    elif size:
        process.mappings.check_mapped(address, size)
