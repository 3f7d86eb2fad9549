"""One run's descriptors, over its private view of the files."""

import errno
import os
import re
import stat
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from cgra.sim.host_world import World
from cgra.sim.linux.commit import commit
from cgra.sim.linux.errors import cannot, failure
from cgra.sim.linux.nodes import File, Node, Pipe, Sink, Status
from cgra.sim.linux.tree import Tree

__all__ = ["Files", "Opening", "Sink"]

# Linux's values for RISC-V, whatever this machine's are.
READ_ONLY, WRITE_ONLY, READ_WRITE, _ACCESS = 0, 1, 2, 3
_CREATE, _EXCLUSIVE, TRUNCATE, APPEND, NONBLOCK = 0o100, 0o200, 0o1000, 0o2000, 0o4000
_LARGE_FILE, _DIRECTORY, _NO_FOLLOW, CLOSE_ON_EXEC = 0o100000, 0o200000, 0o400000, 0o2000000
_UNNAMED = 0o20000000
_REMEMBERED = 0o25726003  # the flags that F_GETFL gives back
_UNSUPPORTED_FLAGS = {0o20000: "O_ASYNC", 0o40000: "O_DIRECT", 0o10000000: "O_PATH"}

MOST_DESCRIPTORS = 1024
CURRENT_FOLDER = -100
_TMPFILE = re.compile("/tmp/tmpfile_[A-Za-z]{6}")  # how the C library's tmpfile() names its own


@dataclass
class Opening:
    """An open file description, which duplicated descriptors share."""

    node: Node
    flags: int
    position: int = 0

    @property
    def reads(self) -> bool:
        return self.flags & _ACCESS in (READ_ONLY, READ_WRITE)

    @property
    def writes(self) -> bool:
        return self.flags & _ACCESS in (WRITE_ONLY, READ_WRITE)


def check_flags(flags: int) -> None:
    for flag, name in _UNSUPPORTED_FLAGS.items():
        if flags & flag:
            raise cannot(errno.EINVAL, f"use a file with {name}")


class Files:
    def __init__(self, world: World, stdout: Sink | None, stderr: Sink | None) -> None:
        self._world = world
        self._open: dict[int, Opening] = {}
        self.tree = Tree(world, self._node_of)
        self.umask = world.umask
        self.closed_on_exec: set[int] = set()
        self.stdout, self.stderr = self._standard(1, stdout), self._standard(2, stderr)
        self._input = self._standard_input()
        if world.has_input:
            self._open[0] = self._input
        self._open[1] = Opening(self.stdout, WRITE_ONLY)
        self._open[2] = Opening(self.stderr, WRITE_ONLY)
        self._temporary: set[str] = set()

    def _standard(self, descriptor: int, sink: Sink | None = None) -> Pipe:
        """A terminal if this process has one there, and else a pipe."""
        real = self._world.standard.get(descriptor)
        status = Status(stat.S_IFIFO | 0o600, number=1000 + descriptor)
        if real and (os.isatty(descriptor) or descriptor == 0):
            status = Status.of(real)
        world = self._world
        pipe = Pipe(status, None, (lambda: world.input) if descriptor == 0 else None, sink)
        pipe.standard = descriptor
        return pipe

    def _standard_input(self) -> Opening:
        real, position = self._world.standard.get(0), self._world.input_position
        if real and position is not None:
            return Opening(self.tree.adopt(real, 0), READ_ONLY | _LARGE_FILE, position)
        for device in self.tree.devices.values():
            if real and real.st_rdev == device.status.special_device:
                return Opening(device, READ_ONLY | _LARGE_FILE)
        return Opening(self._standard(0), READ_WRITE if real and os.isatty(0) else READ_ONLY)

    def changed(self) -> dict[Path, bytearray | None]:
        """What each changed name now holds, and None for those that were removed."""
        moved = {path for move in self.tree.moves for path in (move.source, move.target)}
        return {
            path: _summary(node) if node else None
            for path, node in self.tree.names.items()
            if path in moved or (node and node.is_changed)
        }

    def commit(self) -> None:
        """Change the real files as this run has changed its own."""
        commit(self.tree.real.values(), self.tree.moves)
        if self._world.input_position is not None:  # the next command reads on from there
            os.lseek(0, self._input.position, os.SEEK_SET)
        for name in sorted(self._temporary):
            self._world.notice(f"{name} is named like a temporary file, and is not kept")

    def _node_of(self, descriptor: int) -> Node | None:
        return self._open[descriptor].node if descriptor in self._open else None

    def __getitem__(self, descriptor: int) -> Opening:
        if descriptor not in self._open:
            raise failure(errno.EBADF)
        return self._open[descriptor]

    def lowest_free(self, least: int = 0) -> int:
        descriptor = next(number for number in count(least) if number not in self._open)
        if descriptor >= MOST_DESCRIPTORS:
            raise cannot(errno.EMFILE, f"have more than {MOST_DESCRIPTORS:,} descriptors")
        return descriptor

    def install(self, descriptor: int, opening: Opening, closes_on_exec: bool) -> int:
        self._open[descriptor] = opening
        (self.closed_on_exec.add if closes_on_exec else self.closed_on_exec.discard)(descriptor)
        return descriptor

    def close(self, descriptor: int) -> None:
        if self._open.pop(descriptor, None) is None:
            raise failure(errno.EBADF)

    def folder(self, descriptor: int, name: str) -> Path:
        """Where a name starts, in the calls that take a folder's descriptor before it."""
        if name.startswith("/") or not name:
            return Path("/")
        if descriptor == CURRENT_FOLDER:
            return Path.cwd()
        node = self[descriptor].node
        if not node.is_folder or node.origin is None:
            raise failure(errno.ENOTDIR)
        return node.origin

    def existing(self, folder: int, name: str, follows: bool = True, writes: bool = False) -> Node:
        node = self.tree.find(self.folder(folder, name), name, follows, writes)[1]
        if node is None:
            raise failure(errno.ENOENT)
        return node

    def open(self, folder: int, name: str, flags: int, mode: int, now_ns: int) -> int:
        """All of `openat` but the truncation, which a mapping may forbid."""
        check_flags(flags)
        descriptor = self.lowest_free()
        mode &= 0o7777 & ~self.umask
        if _TMPFILE.fullmatch(name) and flags & _CREATE and flags & _EXCLUSIVE:
            self._temporary.add(name)
            node: Node = self.tree.new_file(mode)
        elif flags & _UNNAMED:
            node = self._unnamed(folder, name, flags, mode)
        else:
            node = self._named(folder, name, flags, mode, now_ns)
        opening = Opening(node, flags & _REMEMBERED | _LARGE_FILE)
        return self.install(descriptor, opening, bool(flags & CLOSE_ON_EXEC))

    def _unnamed(self, folder: int, name: str, flags: int, mode: int) -> File:
        if flags & (_DIRECTORY | _CREATE) != _DIRECTORY or flags & _ACCESS == READ_ONLY:
            raise failure(errno.EINVAL)
        parent = self.existing(folder, name, writes=True)
        if not parent.is_folder:
            raise failure(errno.ENOTDIR)
        if not parent.allows(os.W_OK | os.X_OK):
            raise failure(errno.EACCES)
        return self.tree.new_file(mode, parent.status.device)

    def _named(self, folder: int, name: str, flags: int, mode: int, now_ns: int) -> Node:
        creates = bool(flags & _CREATE)
        is_exclusive = creates and bool(flags & _EXCLUSIVE)
        writes = flags & _ACCESS != READ_ONLY or bool(flags & TRUNCATE)
        if creates and flags & _DIRECTORY:
            raise failure(errno.EINVAL)
        follows = not (is_exclusive or flags & _NO_FOLLOW)
        start = self.folder(folder, name)
        if creates and name.endswith("/"):
            self.tree.entry(start, name)
            raise failure(errno.EISDIR)
        path, node = self.tree.find(start, name, follows, writes or creates)
        if node is None:
            if not creates:
                raise failure(errno.ENOENT)
            node = self.tree.create(path, mode, is_exclusive)
            node.touch(now_ns)
            return node
        if is_exclusive:
            raise failure(errno.EEXIST)
        if flags & _DIRECTORY and not node.is_folder:
            raise failure(errno.ENOTDIR)
        if node.is_link:
            raise failure(errno.ELOOP)
        if node.is_folder and (writes or creates):
            raise failure(errno.EISDIR)
        if not node.allows(os.W_OK * writes | os.R_OK * (flags & _ACCESS != WRITE_ONLY)):
            raise failure(errno.EACCES)
        if isinstance(node, Pipe) and node.origin:
            _open_special(node, writes)
        return node

    def remove(self, folder: int, name: str) -> None:
        if name in self._temporary:
            self._temporary.remove(name)
        else:
            self.tree.remove(self.folder(folder, name), name)


def _open_special(pipe: Pipe, writes: bool) -> None:
    if stat.S_IFMT(pipe.status.mode) not in (stat.S_IFIFO, stat.S_IFCHR):
        raise cannot(errno.ENXIO, "open a disk or a socket")
    pipe.is_changed |= writes  # its reader waits for an end, even if nothing comes before


def _summary(node: Node) -> bytearray:
    if isinstance(node, File | Pipe) and (node.is_changed or node.origin is None):
        return bytearray(node.content)
    return bytearray(os.fsencode(f"what was at {node.origin}"))
