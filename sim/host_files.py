"""One run's descriptors, and its private copy of the files that it changes."""

import errno
import os
import random
from collections.abc import Callable
from pathlib import Path

from cgra.sim.host_world import LARGEST_FILE_BYTES, World, failure

# Linux's values for RISC-V, whatever this machine's are.
_ACCESS, _READ_ONLY, _WRITE_ONLY = 3, 0, 1
_CREATE, _EXCLUSIVE, _TRUNCATE, _APPEND = 0o100, 0o200, 0o1000, 0o2000
_MOST_DESCRIPTORS = 1024
_MOST_NOISE_BYTES = (32 << 20) - 1  # in one read, as on Linux
_TMPFILE = "/tmp/tmpfile_"  # how the C library's tmpfile() names its own

Sink = Callable[[bytes], object]


class Stream:
    """/dev/null, and what other streams do unless they say otherwise."""

    flags = 2

    def read(self, size: int) -> bytes:
        return b""

    def write(self, data: bytes) -> None:
        pass


class Input(Stream):
    def __init__(self, world: World) -> None:
        self._world = world
        self._position = 0

    def read(self, size: int) -> bytes:
        data = self._world.read_input(self._position, size)
        self._position += len(data)
        return data


class Output(Stream):
    def __init__(self, sink: Sink | None) -> None:
        self.content = bytearray()
        self._sink = sink

    def write(self, data: bytes) -> None:
        if len(self.content) + len(data) > LARGEST_FILE_BYTES:
            raise failure(errno.EFBIG)
        self.content += data
        if self._sink:
            self._sink(data)


class Noise(Stream):
    """Random bytes, the same in every run."""

    def __init__(self) -> None:
        self._generator = random.Random(0)

    def read(self, size: int) -> bytes:
        return self._generator.randbytes(min(size, _MOST_NOISE_BYTES))


class File(Stream):
    def __init__(self, content: bytearray, flags: int) -> None:
        self.content = content
        self.flags = flags
        self.position = 0

    def read(self, size: int) -> bytes:
        if self.flags & _ACCESS == _WRITE_ONLY:
            raise failure(errno.EBADF)
        data = bytes(self.content[self.position : self.position + size])
        self.position += len(data)
        return data

    def write(self, data: bytes) -> None:
        if self.flags & _APPEND:
            self.position = len(self.content)
        end = self.position + len(data)
        self.resize(max(end, len(self.content)))
        self.content[self.position : end] = data
        self.position = end

    def resize(self, size: int) -> None:
        if self.flags & _ACCESS == _READ_ONLY:
            raise failure(errno.EBADF)
        if size > LARGEST_FILE_BYTES:
            raise failure(errno.EFBIG)
        del self.content[size:]
        self.content += bytes(size - len(self.content))


class Files:
    def __init__(self, world: World, stdout: Sink | None, stderr: Sink | None) -> None:
        self._world = world
        self.stdout, self.stderr, self.noise = Output(stdout), Output(stderr), Noise()
        self._open: dict[int, Stream] = {0: Input(world), 1: self.stdout, 2: self.stderr}
        self._devices = {
            "/dev/null": Stream(),
            "/dev/stdin": self._open[0],
            "/dev/stdout": self.stdout,
            "/dev/stderr": self.stderr,
            "/dev/random": self.noise,
            "/dev/urandom": self.noise,
        }
        self._copies: dict[Path, bytearray | None] = {}
        self._touched: list[Path] = []

    def changed(self) -> dict[Path, bytearray | None]:
        """The files that were written, and as None those that were removed."""
        return {path: self._copies[path] for path in self._touched}

    def commit(self) -> None:
        self._world.commit(self.changed())

    def __getitem__(self, descriptor: int) -> Stream:
        if descriptor not in self._open:
            raise failure(errno.EBADF)
        return self._open[descriptor]

    def seekable(self, descriptor: int) -> File:
        stream = self[descriptor]
        if not isinstance(stream, File):
            raise failure(errno.ESPIPE)
        return stream

    def add(self, stream: Stream, descriptor: int | None = None) -> int:
        if descriptor is None:
            descriptor = next(n for n in range(len(self._open) + 1) if n not in self._open)
        if descriptor >= _MOST_DESCRIPTORS:
            raise failure(errno.EMFILE)
        self._open[descriptor] = stream
        return descriptor

    def close(self, descriptor: int) -> None:
        if self._open.pop(descriptor, None) is None:
            raise failure(errno.EBADF)

    def open(self, name: str, flags: int) -> Stream:
        if name in self._devices:
            return self._devices[name]
        if name.startswith(_TMPFILE) and flags & _EXCLUSIVE:
            return File(bytearray(), flags)
        writes = flags & _ACCESS != _READ_ONLY or bool(flags & (_CREATE | _TRUNCATE))
        path = self._world.resolve(name, writes)
        # A pipe that is only to be written must not be read first.
        content = bytearray() if flags & _TRUNCATE and path.is_fifo() else self._content(path)
        if content is None and not flags & _CREATE:
            raise failure(errno.ENOENT)
        if content is not None and flags & _CREATE and flags & _EXCLUSIVE:
            raise failure(errno.EEXIST)
        if content is None:
            content = bytearray()
        if writes:
            self._change(path, content)
        if flags & _TRUNCATE:
            content.clear()
        return File(content, flags)

    def remove(self, name: str) -> None:
        if not name.startswith(_TMPFILE):
            self._change(self._existing(name)[0], None)

    def rename(self, old: str, new: str) -> None:
        source, content = self._existing(old)
        target = self._world.resolve(new, writes=True)
        if target != source:
            self._change(target, content)
            self._change(source, None)

    def _existing(self, name: str) -> tuple[Path, bytearray]:
        path = self._world.resolve(name, writes=True)
        if os.path.islink(name):  # the link would be meant, and only its target is known here
            raise failure(errno.EPERM)
        content = self._content(path)
        if content is None:
            raise failure(errno.ENOENT)
        return path, content

    def _content(self, path: Path) -> bytearray | None:
        if path not in self._copies:
            original = self._world.original(path)
            self._copies[path] = None if original is None else bytearray(original)
        return self._copies[path]

    def _change(self, path: Path, content: bytearray | None) -> None:
        if path.is_dir():
            raise failure(errno.EISDIR)
        if not path.parent.is_dir():
            raise failure(errno.ENOENT)
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise failure(errno.EACCES)
        self._copies[path] = content
        if path not in self._touched:
            self._touched.append(path)
