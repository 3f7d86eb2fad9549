"""The things that a name or a descriptor can stand for, as one run sees them."""

import errno
import os
import random
import stat
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from cgra.sim.host_program import PAGE_BYTES
from cgra.sim.linux.errors import Refusal, failure
from cgra.sim.linux.feed import Feed

LARGEST_FILE_BYTES = 1 << 31
_MOST_NOISE_BYTES = (32 << 20) - 1  # in one read

Sink = Callable[[bytes], object]


def check_size(size: int, name: object = "a file") -> None:
    if size > LARGEST_FILE_BYTES:
        raise Refusal(errno.EFBIG, f"{name} passes the limit of {LARGEST_FILE_BYTES >> 30} GiB")


@dataclass
class Status:
    """The fields of `struct stat`."""

    mode: int
    device: int = 0
    number: int = 0
    links: int = 1
    owner: int = 0
    group: int = 0
    special_device: int = 0
    size: int = 0
    block_bytes: int = PAGE_BYTES
    sectors: int = 0
    accessed_ns: int = 0
    modified_ns: int = 0
    changed_ns: int = 0

    @staticmethod
    def of(real: os.stat_result) -> "Status":
        identity = (real.st_dev, real.st_ino, real.st_nlink, real.st_uid, real.st_gid, real.st_rdev)
        sizes = (real.st_size, real.st_blksize, real.st_blocks)
        times = (real.st_atime_ns, real.st_mtime_ns, real.st_ctime_ns)
        return Status(real.st_mode, *identity, *sizes, *times)


class Node:
    """A folder or a symbolic link, and what the others do unless they say otherwise."""

    def __init__(self, status: Status, origin: Path | None = None) -> None:
        """`origin` is where it really lies, if it does."""
        self.status = status
        self.origin = origin
        self.granted: int | None = None  # what the real one allows
        self.is_changed = False

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.status.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.status.mode)

    def allows(self, access: int) -> bool:
        """Whether its permissions grant all of os.R_OK, W_OK and X_OK in `access`."""
        if self.granted is not None:
            return self.granted & access == access
        if os.geteuid() == 0:
            return not access & os.X_OK or bool(self.status.mode & 0o111)
        return self.status.mode >> 6 & access == access

    def touch(self, now_ns: int) -> None:
        # The simulated calendar may lie behind the real one, and a change must still show.
        self.status.modified_ns = self.status.changed_ns = max(now_ns, self.status.modified_ns + 1)

    def read(self, position: int, size: int) -> bytes:
        raise failure(errno.EISDIR)

    def write(self, position: int | None, data: bytes) -> None:
        """No position stands for the end."""
        raise failure(errno.EISDIR)


class Device(Node):
    """One of those that every program may use, such as /dev/null."""

    def __init__(self, minor: int, source: Callable[[int], bytes], is_full: bool = False) -> None:
        super().__init__(Status(stat.S_IFCHR | 0o666, number=minor, special_device=256 + minor))
        self._source = source
        self._is_full = is_full

    def read(self, position: int, size: int) -> bytes:
        return self._source(size)

    def write(self, position: int | None, data: bytes) -> None:
        if self._is_full:
            raise failure(errno.ENOSPC)


def new_devices() -> dict[Path, Device]:
    generator = random.Random(0)

    def noise(size: int) -> bytes:
        return generator.randbytes(min(size, _MOST_NOISE_BYTES))

    return {
        Path("/dev/null"): Device(3, lambda size: b""),
        Path("/dev/zero"): Device(5, bytes),
        Path("/dev/full"): Device(7, bytes, is_full=True),
        Path("/dev/random"): Device(8, noise),
        Path("/dev/urandom"): Device(9, noise),
    }


class Pipe(Node):
    """A pipe, or a terminal or another device that has no positions."""

    def __init__(
        self,
        status: Status,
        origin: Path | None = None,
        feed: Callable[[], Feed] | None = None,
        sink: Sink | None = None,
    ) -> None:
        super().__init__(status, origin)
        self.content = bytearray()  # what the program has written
        self.standard: int | None = None  # the descriptor that it is at the start
        self._feed = feed
        self._sink = sink
        self._pieces_taken = 0
        self._unread = memoryview(b"")

    def read(self, position: int, size: int) -> bytes:
        if self._feed is None or self.is_changed:
            raise Refusal(errno.EIO, "the program cannot read back what it sends to a pipe")
        if size and not self._unread:
            self._unread = memoryview(self._feed().piece(self._pieces_taken, size))
            self._pieces_taken += 1
        data, self._unread = self._unread[:size], self._unread[size:]
        return bytes(data)

    def write(self, position: int | None, data: bytes) -> None:
        if self.standard == 0:
            raise Refusal(errno.EBADF, "the program cannot write to its standard input")
        check_size(len(self.content) + len(data), "the program's output")
        self.content += data
        if self._sink:
            self._sink(data)


class File(Node):
    """A regular file. It keeps account of its changes, so that only those reach the real one."""

    def __init__(
        self, status: Status, origin: Path | None = None, load: Callable[[], bytes] = bytes
    ) -> None:
        super().__init__(status, origin)
        self._load = load
        self._copy: bytearray | None = None
        self.written: list[range] = []
        self.is_resized = False  # other than by writing
        self.is_emptied = False
        self.is_only_appended = True

    @property
    def content(self) -> bytes | bytearray:
        return self._load() if self._copy is None else self._copy

    def read(self, position: int, size: int) -> bytes:
        return bytes(self.content[position : position + size])

    def write(self, position: int | None, data: bytes) -> None:
        start = len(self.content) if position is None else position
        end = start + len(data)
        self._edit(max(end, len(self.content)))[start:end] = data
        self.is_only_appended &= position is None
        self._note_written(start, end)

    def resize(self, size: int) -> None:
        if size == 0:  # so what it held is never read
            self._copy, self.written, self.is_emptied = bytearray(), [], True
        self._edit(size)
        self.is_resized, self.is_only_appended = True, False

    def _edit(self, size: int) -> bytearray:
        check_size(size)
        if self._copy is None:
            self._copy = bytearray(self._load())
        del self._copy[size:]
        if self.is_resized:  # the real file may have other bytes in this hole
            self._note_written(len(self._copy), size)
        self._copy += bytes(size - len(self._copy))
        self.status.size = size
        self.status.sectors = -(-size // PAGE_BYTES) * (PAGE_BYTES // 512)
        self.is_changed = True
        return self._copy

    def _note_written(self, start: int, end: int) -> None:
        if self.written and self.written[-1].start <= start <= self.written[-1].stop:
            last = self.written.pop()
            start, end = last.start, max(last.stop, end)
        if start < end:
            self.written.append(range(start, end))
