"""The system calls that work on an open descriptor."""

import errno
import stat
import struct
import sys
import termios
from collections.abc import Sequence
from pathlib import Path

from cgra.sim.host_files import (
    APPEND,
    CLOSE_ON_EXEC,
    MOST_DESCRIPTORS,
    NONBLOCK,
    Opening,
    check_flags,
)
from cgra.sim.linux.errors import Refusal, cannot, failure
from cgra.sim.linux.nodes import Device, File, Pipe, check_size
from cgra.sim.linux.pages import READ, WRITE
from cgra.sim.linux.process import CallTable, Int, Long, Process

CALLS = CallTable()

_MOST_BUFFERS = 1024  # IOV_MAX
_MOST_OFFSET = (1 << 63) - 1
_SEEK_DATA, _SEEK_HOLE = 3, 4
_F_DUPFD, _F_GETFD, _F_SETFD, _F_GETFL, _F_SETFL, _F_DUPFD_CLOEXEC = 0, 1, 2, 3, 4, 1030
_F_LOCKS = (5, 6, 7, 36, 37, 38)
_SETTABLE = APPEND | NONBLOCK | 0o1000000  # the last is O_NOATIME
_FIONREAD = 0x541B
_TCGETS = 0x5401
# This machine's number for each question to a terminal, and the size of the answer.
_TERMINAL_QUESTIONS = {0x5413: (termios.TIOCGWINSZ, 8)}
if sys.platform == "linux":  # other systems lay the settings out differently
    _TERMINAL_QUESTIONS[_TCGETS] = termios.TCGETS, 36
_TERMINAL_SETTINGS = (0x5402, 0x5403, 0x5404, 0x5414)

Buffers = Sequence[tuple[int, int]]  # addresses and sizes


def _buffers(process: Process, address: int, count: int) -> Buffers:
    if not 0 <= count <= _MOST_BUFFERS:
        raise failure(errno.EINVAL)
    buffers = list(struct.iter_unpack("<Qq", process.get(address, 16 * count)))
    if any(size < 0 for _, size in buffers):
        raise failure(errno.EINVAL)
    return buffers


def _usable(process: Process, buffers: Buffers, access: int) -> Buffers:
    """A transfer stops short at the first bad page, and fails if that is where it begins."""
    usable = []
    for address, size in buffers:
        usable.append((address, process.usable(address, size, access)))
        if usable[-1][1] < size:
            if not any(size for _, size in usable):
                raise failure(errno.EFAULT)
            break
    return usable


def _positioned(process: Process, descriptor: int) -> Opening:
    opening = process.files[descriptor]
    if isinstance(pipe := opening.node, Pipe):
        real = process.world.standard.get(pipe.standard) if pipe.standard else None
        if real and not stat.S_ISFIFO(real.st_mode) and stat.S_ISFIFO(pipe.status.mode):
            note = "the program's output passes through a pipe, in which it cannot seek"
            raise Refusal(errno.ESPIPE, f"{note}; give it the file's name instead")
        raise failure(errno.ESPIPE)
    return opening


def _at(process: Process, descriptor: int, offset: int) -> Opening:
    """A stand-in for a transfer that leaves the descriptor's own position alone."""
    if offset < 0:
        raise failure(errno.EINVAL)
    opening = _positioned(process, descriptor)
    return Opening(opening.node, opening.flags, offset)


def _scatter(process: Process, opening: Opening, buffers: Buffers) -> int:
    node = opening.node
    if not opening.reads:
        raise failure(errno.EBADF)
    if isinstance(node, Pipe) and opening.flags & NONBLOCK:
        raise cannot(errno.EINVAL, "read a pipe or a terminal without waiting")
    if isinstance(node, File) and opening.position >= len(node.content):
        return 0
    buffers = _usable(process, buffers, WRITE)
    data, start = node.read(opening.position, sum(size for _, size in buffers)), 0
    for address, size in buffers:
        process.memory.put(address, data[start : start + size])
        start += size
    opening.position += len(data)
    return len(data)


def _gather(process: Process, opening: Opening, buffers: Buffers) -> int:
    node = opening.node
    if not opening.writes:
        raise failure(errno.EBADF)
    buffers = _usable(process, buffers, READ)
    size = sum(size for _, size in buffers)
    check_size(size, "one write")
    if not size:
        return 0
    appends = bool(opening.flags & APPEND)
    start = opening.position
    if isinstance(node, File):
        start = len(node.content) if appends else start
        process.mappings.check_unmapped(node, min(start, len(node.content)))
        node.touch(process.file_time_ns)
    data = b"".join(process.memory.view(*buffer).tobytes() for buffer in buffers)
    node.write(None if appends else start, data)
    opening.position = start + size
    return size


@CALLS.serves(63)
def _read(process: Process, descriptor: Int, address: int, size: int) -> int:
    return _scatter(process, process.files[descriptor], [(address, size)])


@CALLS.serves(64)
def _write(process: Process, descriptor: Int, address: int, size: int) -> int:
    return _gather(process, process.files[descriptor], [(address, size)])


@CALLS.serves(65)
def _readv(process: Process, descriptor: Int, table: int, count: Int) -> int:
    return _scatter(process, process.files[descriptor], _buffers(process, table, count))


@CALLS.serves(66)
def _writev(process: Process, descriptor: Int, table: int, count: Int) -> int:
    return _gather(process, process.files[descriptor], _buffers(process, table, count))


@CALLS.serves(67)
def _pread(process: Process, descriptor: Int, address: int, size: int, offset: Long) -> int:
    return _scatter(process, _at(process, descriptor, offset), [(address, size)])


@CALLS.serves(68)
def _pwrite(process: Process, descriptor: Int, address: int, size: int, offset: Long) -> int:
    return _gather(process, _at(process, descriptor, offset), [(address, size)])


@CALLS.serves(69)
def _preadv(process: Process, descriptor: Int, table: int, count: Int, offset: Long) -> int:
    return _scatter(process, _at(process, descriptor, offset), _buffers(process, table, count))


@CALLS.serves(70)
def _pwritev(process: Process, descriptor: Int, table: int, count: Int, offset: Long) -> int:
    return _gather(process, _at(process, descriptor, offset), _buffers(process, table, count))


@CALLS.serves(278)
def _getrandom(process: Process, address: int, size: int, flags: Int) -> int:
    if flags & ~7 or flags & 6 == 6:
        raise failure(errno.EINVAL)
    noise = process.files.tree.devices[Path("/dev/urandom")]
    return _scatter(process, Opening(noise, 0), [(address, size)])


@CALLS.serves(62)
def _lseek(process: Process, descriptor: Int, offset: Long, whence: Int) -> int:
    opening = _positioned(process, descriptor)
    if not 0 <= whence <= _SEEK_HOLE:
        raise failure(errno.EINVAL)
    if isinstance(opening.node, Device):
        return 0
    if opening.node.is_folder:
        raise cannot(errno.EINVAL, "list a folder")
    size = opening.node.status.size
    if whence in (_SEEK_DATA, _SEEK_HOLE) and not 0 <= offset < size:
        raise failure(errno.ENXIO)
    # A file system is free to report no hole but the one at the end.
    position = (offset, opening.position + offset, size + offset, offset, size)[whence]
    if not 0 <= position <= _MOST_OFFSET:
        raise failure(errno.EINVAL)
    opening.position = position
    return position


def resize(process: Process, file: File, size: int) -> None:
    process.mappings.check_unmapped(file, min(size, file.status.size))
    file.resize(size)
    file.touch(process.file_time_ns)


@CALLS.serves(46)
def _ftruncate(process: Process, descriptor: Int, size: Long) -> None:
    if size < 0:
        raise failure(errno.EINVAL)
    opening = process.files[descriptor]
    if isinstance(opening.node, Pipe) and opening.node.standard:
        raise cannot(errno.EINVAL, "truncate its standard output or error")
    if not opening.writes or not isinstance(opening.node, File):
        raise failure(errno.EINVAL)
    resize(process, opening.node, size)


@CALLS.serves(82, 83)
def _fsync(process: Process, descriptor: Int) -> None:
    if isinstance(process.files[descriptor].node, Pipe | Device):
        raise failure(errno.EINVAL)


@CALLS.serves(223)
def _fadvise(process: Process, descriptor: Int, offset: Long, size: Long, advice: Int) -> None:
    _positioned(process, descriptor)
    if size < 0 or not 0 <= advice <= 5:
        raise failure(errno.EINVAL)


@CALLS.serves(57)
def _close(process: Process, descriptor: Int) -> None:
    process.files.close(descriptor)


@CALLS.serves(23)
def _dup(process: Process, descriptor: Int) -> int:
    opening = process.files[descriptor]
    return process.files.install(process.files.lowest_free(), opening, closes_on_exec=False)


def _check_number(descriptor: int, error: int) -> None:
    if descriptor < 0:
        raise failure(error)
    if descriptor >= MOST_DESCRIPTORS:
        raise cannot(error, f"have more than {MOST_DESCRIPTORS:,} descriptors")


@CALLS.serves(24)
def _dup3(process: Process, descriptor: Int, new: Int, flags: Int) -> int:
    if descriptor == new or flags & ~CLOSE_ON_EXEC:
        raise failure(errno.EINVAL)
    _check_number(new, errno.EBADF)
    return process.files.install(new, process.files[descriptor], bool(flags))


@CALLS.serves(25)
def _fcntl(process: Process, descriptor: Int, command: Int, argument: Int) -> int:
    files = process.files
    opening = files[descriptor]
    if command in (_F_DUPFD, _F_DUPFD_CLOEXEC):
        _check_number(argument, errno.EINVAL)
        return files.install(files.lowest_free(argument), opening, command == _F_DUPFD_CLOEXEC)
    if command == _F_GETFD:
        return int(descriptor in files.closed_on_exec)
    if command == _F_GETFL:
        return opening.flags
    if command == _F_SETFD:
        files.install(descriptor, opening, bool(argument & 1))
    elif command == _F_SETFL:
        check_flags(argument)
        opening.flags = opening.flags & ~_SETTABLE | argument & _SETTABLE
    elif command in _F_LOCKS:
        raise cannot(errno.ENOLCK, "lock a file")
    else:
        raise cannot(errno.EINVAL, f"use fcntl's command {command}")
    return 0


@CALLS.serves(29)
def _ioctl(process: Process, descriptor: Int, request: Int, address: int) -> None:
    opening = process.files[descriptor]
    node = opening.node
    is_terminal = isinstance(node, Pipe) and stat.S_ISCHR(node.status.mode)
    if request == _FIONREAD and isinstance(node, File):
        process.pack(address, "I", (node.status.size - opening.position) % (1 << 32))
    elif not is_terminal and request in (_TCGETS, *_TERMINAL_QUESTIONS, *_TERMINAL_SETTINGS):
        raise failure(errno.ENOTTY)
    elif request in _TERMINAL_QUESTIONS and isinstance(node, Pipe) and node.standard is not None:
        process.put(
            address, process.world.ask_terminal(node.standard, *_TERMINAL_QUESTIONS[request])
        )
    elif request in _TERMINAL_SETTINGS:
        raise cannot(errno.ENOTTY, "change the terminal's settings")
    else:
        raise cannot(errno.ENOTTY, f"use ioctl's request {request & 0xFFFF_FFFF:#x}")
