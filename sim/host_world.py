"""What lies outside a simulated program: its input, its files and the time.

The three runs of a package must see the same world. So input is remembered as it is read, the
first run's clock readings are played back to the others, and each run changes only its own copy
of the files. The real ones are written afterwards, once.
"""

import errno
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from cgra.arch.errors import InputError
from cgra.arch.files import write_file

LARGEST_FILE_BYTES = 1 << 31
_CHUNK_BYTES = 1 << 16


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


class World:
    def __init__(
        self,
        stdin: bytes | None,
        named: Sequence[str],
        allow: Sequence[str | Path],
        allow_read: Sequence[str | Path],
        notify: Callable[[str], object],
    ) -> None:
        """`named` are the program's arguments. Without `stdin`, this process's own is read."""
        self._input = bytearray(stdin or b"")
        self._input_is_open = stdin is None
        # An argument allows the one file that it names, also as in --output=FILE.
        names = (text for word in named for text in (word, word.partition("=")[2]))
        self._files = {_real(name) for name in names if name}
        if "" in (*allow, *allow_read):  # an unset variable must not open the current folder
            raise InputError("--allow and --allow-read need a path, and one is empty")
        self._writable = [_real(path) for path in allow]
        self._readable = self._writable + [_real(path) for path in allow_read]
        self._originals: dict[Path, bytes | None] = {}
        self._notify = notify
        self._noticed: set[str] = set()
        self.clock_readings: list[int] = []

    def notice(self, text: str) -> None:
        if text not in self._noticed:
            self._noticed.add(text)
            self._notify(text)

    def read_input(self, position: int, size: int) -> bytes:
        """A line or `size` bytes, so that counts do not depend on how a pipe delivers them."""
        while True:
            data = bytes(self._input[position : position + size])
            line, newline, _ = data.partition(b"\n")
            if newline or len(data) == size or not self._input_is_open:
                return line + newline
            try:
                more = os.read(0, _CHUNK_BYTES)
            except OSError:
                more = b""
            self._input += more
            self._input_is_open = bool(more)

    def resolve(self, name: str, writes: bool) -> Path:
        """The real path behind a name, if the user allows its use."""
        if not name:
            raise failure(errno.ENOENT)
        path = _real(name)
        roots = self._writable if writes else self._readable
        if path not in self._files and not any(path.is_relative_to(root) for root in roots):
            verb, flag = ("write", "--allow") if writes else ("read", "--allow-read")
            self.notice(f"the program may not {verb} {name!r}; {flag} PATH lets it")
            raise failure(errno.EACCES)
        return path

    def original(self, path: Path) -> bytes | None:
        """What the file held before any run, or None if there was none."""
        if path not in self._originals:
            try:
                with path.open("rb") as file:
                    if os.fstat(file.fileno()).st_size > LARGEST_FILE_BYTES:
                        self.notice(f"{path} passes the limit of {LARGEST_FILE_BYTES >> 30} GiB")
                        raise failure(errno.EFBIG)
                    content = file.read() if path.is_file() else file.read(LARGEST_FILE_BYTES)
            except FileNotFoundError:
                content = None
            self._originals[path] = content
        return self._originals[path]

    def commit(self, changed: dict[Path, bytearray | None]) -> None:
        """Write first and remove last, so that a failure loses no file that was renamed."""
        for path, content in changed.items():
            if content is not None:
                write_file(path, bytes(content))
        for path in (path for path, content in changed.items() if content is None):
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                raise InputError(f"{path}: cannot remove: {error.strerror}") from None


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


class Clock:
    """One run's time, in nanoseconds, of which each cycle is one."""

    def __init__(self, world: World, leads: bool) -> None:
        self._readings = world.clock_readings
        self._leads = leads
        self._taken = 0
        self._ahead = 0

    def read(self, cycles: int) -> int:
        if self._leads:
            self._readings.append(cycles + self._ahead)
        elif self._taken < len(self._readings):
            self._ahead = self._readings[self._taken] - cycles
            self._taken += 1
        return cycles + self._ahead

    def sleep(self, nanoseconds: int) -> None:
        self._ahead += nanoseconds
