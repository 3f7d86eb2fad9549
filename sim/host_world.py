"""What lies outside a simulated program: its input, its files and the time.

The runs of a package must see the same world. So input and files are remembered as they are read,
the first run's clock readings are played back to the others, and each run changes only its own
copy of the files. The real ones are written afterwards, once.
"""

import errno
import fcntl
import os
import stat
import sys
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path

from cgra.arch.errors import InputError
from cgra.sim.followers import await_turn, recorded
from cgra.sim.linux.errors import Refusal
from cgra.sim.linux.feed import Feed
from cgra.sim.linux.nodes import check_size

NANOSECONDS = 10**9
# The calendar starts here in every run, so that even srand(time(0)) repeats.
EPOCH_NS = 1_700_000_000 * NANOSECONDS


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
        if "" in (*allow, *allow_read):  # an unset variable must not open the current folder
            raise InputError("--allow and --allow-read need a path, and one is empty")
        # An argument allows the one file that it names, also as in --output=FILE.
        names = (text for word in named for text in (word, word.partition("=")[2]))
        self.named = {path for name in names if name for path in _meanings(name)}
        self._writable = [path for name in allow for path in _meanings(name)]
        self._readable = self._writable + [path for name in allow_read for path in _meanings(name)]
        self._notify = notify
        self._noticed: set[str] = set()
        self.clock_readings: list[int] = []
        self.umask = os.umask(0o077)  # setting it is the only way to read it
        os.umask(self.umask)
        # This process's standard descriptors, where they stand behind the program's.
        streams = (sys.__stdin__, sys.__stdout__, sys.__stderr__) if stdin is None else ()
        self.standard = {
            number: os.fstat(number) for number, stream in enumerate(streams) if stream
        }
        self.has_input = stdin is not None or 0 in self.standard
        self.input = Feed(0 if 0 in self.standard else stdin or b"")
        is_file = 0 in self.standard and stat.S_ISREG(self.standard[0].st_mode)
        self.input_position = os.lseek(0, 0, os.SEEK_CUR) if is_file else None
        self.status = recorded(_status)
        self.granted = recorded(_granted)
        self.link_target = recorded(os.readlink)
        self.content = recorded(_content)
        self.feed = recorded(_feed)
        self.ask_terminal = recorded(_ask_terminal)

    def notice(self, text: str) -> None:
        await_turn(unless=lambda: text in self._noticed)
        if text not in self._noticed:
            self._noticed.add(text)
            self._notify(text)

    def permit(self, path: Path, name: str, writes: bool) -> None:
        """Fail unless the user allows this use of a real path, which the program calls `name`."""
        roots = self._writable if writes else self._readable
        if path not in self.named and not any(path.is_relative_to(root) for root in roots):
            verb, flag = ("write", "--allow") if writes else ("read", "--allow-read")
            raise Refusal(errno.EACCES, f"the program may not {verb} {name!r}; {flag} PATH lets it")


def _meanings(name: str | Path) -> set[Path]:
    """The real path of a name, and that of the symbolic link if it is one."""
    folder, last = os.path.split(name)
    link = {Path(os.path.realpath(folder), last)} if os.path.islink(name) else set()
    return {Path(os.path.realpath(name)), *link}


def _status(path: Path, follows: bool) -> os.stat_result | None:
    try:
        return os.stat(path, follow_symlinks=follows)
    except FileNotFoundError:
        return None


def _granted(path: Path) -> int:
    return sum(access for access in (os.R_OK, os.W_OK, os.X_OK) if os.access(path, access))


def _content(source: Path | int) -> bytes:
    is_path = isinstance(source, Path)
    if is_path and not os.access(source, os.R_OK):
        raise Refusal(errno.EACCES, f"{source} cannot be read, so the program may only replace it")
    with open(source, "rb", buffering=0, closefd=is_path) as file:
        check_size(os.fstat(file.fileno()).st_size, source if is_path else "standard input")
        position = file.tell()
        if position:
            file.seek(0)
        content = file.readall()
        if not is_path:
            file.seek(position)
        return content


def _feed(path: Path) -> Feed:
    descriptor = os.open(path, os.O_RDONLY | os.O_NOCTTY)
    feed = Feed(descriptor)
    weakref.finalize(feed, os.close, descriptor)
    return feed


def _ask_terminal(descriptor: int, request: int, size: int) -> bytes:
    return fcntl.ioctl(descriptor, request, bytes(64))[:size]


class Clock:
    """One run's time, in nanoseconds, of which each cycle is one."""

    def __init__(self, world: World, leads: bool) -> None:
        self._readings = world.clock_readings
        self._leads = leads
        self._taken = 0
        self._ahead = 0
        self.slept = 0
        self.latest = 0  # the last reading and the sleep since, which all runs agree on

    def read(self, cycles: int) -> int:
        await_turn(unless=lambda: self._taken < len(self._readings))
        if self._leads:
            self._readings.append(cycles + self._ahead)
        elif self._taken < len(self._readings):
            self._ahead = self._readings[self._taken] - cycles
            self._taken += 1
        self.latest = cycles + self._ahead
        return self.latest

    def sleep(self, nanoseconds: int) -> None:
        self._ahead += nanoseconds
        self.slept += nanoseconds
        self.latest += nanoseconds
