"""The part of Linux that a single-threaded program needs from its C library."""

import errno
import inspect
import os
import stat
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress

from cgra.sim.host_files import File, Files, Stream
from cgra.sim.host_memory import AddressSpace
from cgra.sim.host_program import PAGE_BYTES
from cgra.sim.host_world import LARGEST_FILE_BYTES, Clock, World, failure

# The calendar starts here in every run, so that even srand(time(0)) repeats.
_EPOCH_SECONDS = 1_700_000_000
_NANOSECONDS = 10**9
_PROCESS = 100
_MAP_SHARED, _MAP_FIXED, _MAP_ANONYMOUS, _PROT_WRITE = 1, 0x10, 0x20, 2
_MOST_BUFFERS = 1024  # IOV_MAX
_EMPTY_PATH = 0x1000
_ENOSYS = 38  # the other error numbers in use here are the same on every Unix
_SIGNALS = {6: "aborted"}
_UNSUPPORTED = {
    34: "make a folder",
    49: "change its folder",
    59: "make a pipe",
    61: "list a folder",
    198: "open a socket",
    220: "start a thread or process",
    221: "run another program",
}
# These succeed and do nothing: fsync, fdatasync, sched_yield, sigaltstack, sigaction,
# sigprocmask, getuid and its kin, mprotect, madvise, membarrier.
_IGNORED = (82, 83, 124, 132, 134, 135, 174, 175, 176, 177, 226, 233, 283)

_Handler = Callable[..., int | None]
_HANDLERS: dict[int, tuple[_Handler, int]] = {}


def _syscall(*numbers: int) -> Callable[[_Handler], _Handler]:
    def register(handler: _Handler) -> _Handler:
        argument_count = len(inspect.signature(handler).parameters) - 1
        _HANDLERS.update(dict.fromkeys(numbers, (handler, argument_count)))
        return handler

    return register


class Killed(Exception):
    """The program sent itself a signal."""


def _signed(word: int) -> int:
    return word - (word >> 63 << 64)


class Kernel:
    def __init__(self, memory: AddressSpace, world: World, files: Files, clock: Clock) -> None:
        self._memory = memory
        self._world = world
        self._files = files
        self._clock = clock
        self._cycles = 0
        self.exit_status: int | None = None

    def serve(self, number: int, argument: Callable[[int], int], cycles: int) -> int:
        """The result of a system call, or minus its error number."""
        if number in _IGNORED:
            return 0
        if number not in _HANDLERS:
            action = _UNSUPPORTED.get(number, f"make system call {number}")
            self._world.notice(f"the program tried to {action}, which the host cannot do")
            return -_ENOSYS
        self._cycles = cycles
        handler, argument_count = _HANDLERS[number]
        try:
            return handler(self, *map(argument, range(argument_count))) or 0
        except BrokenPipeError:
            raise
        except OSError as error:
            return -(error.errno or errno.EIO)

    def _name(self, address: int) -> str:
        return os.fsdecode(self._memory.view(address, PAGE_BYTES).tobytes().partition(b"\0")[0])

    def _pack(self, address: int, layout: str, *values: int) -> None:
        self._memory.put(address, struct.pack(f"<{layout}", *values))

    def _pairs(self, address: int, count: int) -> Sequence[tuple[int, int]]:
        if count > _MOST_BUFFERS:
            raise failure(errno.EINVAL)
        return list(struct.iter_unpack("<QQ", self._memory.view(address, 16 * count).tobytes()))

    @_syscall(93, 94)
    def _exit(self, status: int) -> None:
        self.exit_status = status & 255

    @_syscall(129, 130)
    def _kill(self, process: int, signal: int) -> None:
        if signal:
            raise Killed(_SIGNALS.get(signal, f"raised signal {signal}"))

    @_syscall(96, 172, 173, 178)
    def _identify(self) -> int:
        return _PROCESS

    @_syscall(98)
    def _futex(self, address: int, operation: int) -> None:
        if operation & 127 == 0:
            raise Killed("deadlocked, waiting for a thread that does not exist,")

    @_syscall(123)
    def _sched_getaffinity(self, process: int, size: int, mask: int) -> int:
        self._pack(mask, "Q", 1)
        return 8

    @_syscall(160)
    def _uname(self, address: int) -> None:
        fields = (b"Linux", b"cgra", b"6.1.0", b"1", b"riscv64", b"")
        self._memory.put(address, b"".join(field.ljust(65, b"\0") for field in fields))

    @_syscall(278)
    def _getrandom(self, address: int, size: int) -> int:
        return self._scatter(self._files.noise, [(address, size)])

    @_syscall(214)
    def _brk(self, end: int) -> int:
        if end >= self._memory.heap_start:
            with suppress(OSError):
                self._memory.set_heap_end(end)
        return self._memory.heap_end

    @_syscall(222)
    def _mmap(self, hint: int, size: int, access: int, flags: int, file: int, offset: int) -> int:
        is_file = not flags & _MAP_ANONYMOUS
        if flags & _MAP_FIXED or (is_file and flags & _MAP_SHARED and access & _PROT_WRITE):
            self._world.notice("the host cannot map memory at a fixed place, or a file to write it")
            raise failure(errno.EINVAL)
        content = self._files.seekable(file).content[offset : offset + size] if is_file else b""
        address = self._memory.map_anonymous(size)
        self._memory.put(address, bytes(content))
        return address

    @_syscall(215)
    def _munmap(self, address: int, size: int) -> None:
        self._memory.unmap(address, size)

    @_syscall(216)
    def _mremap(self, old: int, old_size: int, size: int, may_move: int) -> int:
        if not may_move & 1:
            raise failure(errno.ENOMEM)
        new = self._memory.map_anonymous(size)
        self._memory.put(new, self._memory.view(old, min(size, old_size)).tobytes())
        self._memory.unmap(old, old_size)
        return new

    def _now(self, is_calendar: bool = False) -> tuple[int, int]:
        seconds, nanoseconds = divmod(self._clock.read(self._cycles), _NANOSECONDS)
        return seconds + _EPOCH_SECONDS * is_calendar, nanoseconds

    @_syscall(113)
    def _clock_gettime(self, clock: int, address: int) -> None:
        self._pack(address, "qq", *self._now(is_calendar=clock in (0, 5)))

    @_syscall(114)
    def _clock_getres(self, clock: int, address: int) -> None:
        if address:
            self._pack(address, "qq", 0, 1)

    @_syscall(153)
    def _times(self, address: int) -> int:
        seconds, nanoseconds = self._now()
        ticks = seconds * 100 + nanoseconds // 10**7
        if address:
            self._pack(address, "q24x", ticks)
        return ticks

    @_syscall(165)
    def _getrusage(self, who: int, address: int) -> None:
        seconds, nanoseconds = self._now()
        self._pack(address, "qq128x", seconds, nanoseconds // 1000)

    @_syscall(101)
    def _nanosleep(self, address: int) -> None:
        ((seconds, nanoseconds),) = self._pairs(address, 1)
        self._clock.sleep(seconds % (1 << 32) * _NANOSECONDS + nanoseconds % _NANOSECONDS)

    @_syscall(115)
    def _clock_nanosleep(self, clock: int, is_absolute: int, address: int) -> None:
        ((seconds, nanoseconds),) = self._pairs(address, 1)
        if is_absolute:
            now = self._now(is_calendar=clock == 0)
            seconds, nanoseconds = seconds - now[0], nanoseconds - now[1]
        self._clock.sleep(min(max(0, seconds * _NANOSECONDS + nanoseconds), 1 << 60))

    @_syscall(56)
    def _openat(self, folder: int, name: int, flags: int) -> int:
        return self._files.add(self._files.open(self._name(name), flags))

    @_syscall(57)
    def _close(self, descriptor: int) -> None:
        self._files.close(descriptor)

    @_syscall(23)
    def _dup(self, descriptor: int) -> int:
        return self._files.add(self._files[descriptor])

    @_syscall(24)
    def _dup3(self, descriptor: int, new: int) -> int:
        return self._files.add(self._files[descriptor], new)

    @_syscall(25)
    def _fcntl(self, descriptor: int, command: int) -> int:
        stream = self._files[descriptor]
        if command in (0, 1030):  # F_DUPFD, with and without close-on-exec
            return self._files.add(stream)
        return stream.flags if command == 3 else 0  # F_GETFL

    @_syscall(29)
    def _ioctl(self) -> None:
        raise failure(errno.ENOTTY)

    def _scatter(self, stream: Stream, buffers: Sequence[tuple[int, int]]) -> int:
        room = sum(len(self._memory.view(*buffer)) for buffer in buffers)
        data, start = stream.read(room), 0
        for address, size in buffers:
            self._memory.put(address, data[start : start + size])
            start += size
        return len(data)

    def _gather(self, stream: Stream, buffers: Sequence[tuple[int, int]]) -> int:
        if sum(size for _, size in buffers) > LARGEST_FILE_BYTES:
            raise failure(errno.EINVAL)
        data = b"".join(self._memory.view(*buffer).tobytes() for buffer in buffers)
        stream.write(data)
        return len(data)

    def _at(self, descriptor: int, offset: int) -> File:
        file = self._files.seekable(descriptor)
        other = File(file.content, file.flags)
        other.position = offset
        return other

    @_syscall(63)
    def _read(self, descriptor: int, address: int, size: int) -> int:
        return self._scatter(self._files[descriptor], [(address, size)])

    @_syscall(64)
    def _write(self, descriptor: int, address: int, size: int) -> int:
        return self._gather(self._files[descriptor], [(address, size)])

    @_syscall(65)
    def _readv(self, descriptor: int, buffers: int, count: int) -> int:
        return self._scatter(self._files[descriptor], self._pairs(buffers, count))

    @_syscall(66)
    def _writev(self, descriptor: int, buffers: int, count: int) -> int:
        return self._gather(self._files[descriptor], self._pairs(buffers, count))

    @_syscall(67)
    def _pread(self, descriptor: int, address: int, size: int, offset: int) -> int:
        return self._scatter(self._at(descriptor, offset), [(address, size)])

    @_syscall(68)
    def _pwrite(self, descriptor: int, address: int, size: int, offset: int) -> int:
        return self._gather(self._at(descriptor, offset), [(address, size)])

    @_syscall(62)
    def _lseek(self, descriptor: int, offset: int, whence: int) -> int:
        file = self._files.seekable(descriptor)
        origins = (0, file.position, len(file.content))
        if whence >= len(origins) or not 0 <= origins[whence] + _signed(offset) < 1 << 62:
            raise failure(errno.EINVAL)
        file.position = origins[whence] + _signed(offset)
        return file.position

    @_syscall(46)
    def _ftruncate(self, descriptor: int, size: int) -> None:
        self._files.seekable(descriptor).resize(size)

    def _describe(self, stream: Stream | None, address: int) -> None:
        """A `struct stat`; no stream stands for a folder."""
        kind = stat.S_IFDIR | 0o111 if stream is None else stat.S_IFIFO
        kind, size = (stat.S_IFREG, len(stream.content)) if isinstance(stream, File) else (kind, 0)
        self._pack(address, "16xII24xqi4xq56x", kind | 0o644, 1, size, PAGE_BYTES, -(-size // 512))

    def _look_up(self, name: int) -> Stream | None:
        try:
            return self._files.open(self._name(name), 0)
        except IsADirectoryError:
            return None

    @_syscall(80)
    def _fstat(self, descriptor: int, address: int) -> None:
        self._describe(self._files[descriptor], address)

    @_syscall(79)
    def _fstatat(self, folder: int, name: int, address: int, flags: int) -> None:
        is_descriptor = flags & _EMPTY_PATH and not self._name(name)
        self._describe(self._files[folder] if is_descriptor else self._look_up(name), address)

    @_syscall(48)
    def _faccessat(self, folder: int, name: int, mode: int) -> None:
        self._world.resolve(self._name(name), writes=bool(mode & os.W_OK))
        self._look_up(name)

    @_syscall(35)
    def _unlinkat(self, folder: int, name: int) -> None:
        self._files.remove(self._name(name))

    @_syscall(276)
    def _renameat2(self, old_folder: int, old: int, new_folder: int, new: int) -> None:
        self._files.rename(self._name(old), self._name(new))

    @_syscall(17)
    def _getcwd(self, address: int, size: int) -> int:
        name = os.getcwdb() + b"\0"
        if len(name) > size:
            raise failure(errno.ERANGE)
        self._memory.put(address, name)
        return len(name)
