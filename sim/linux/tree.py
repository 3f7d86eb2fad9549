"""One run's view of the file system: the real one, under the names that the run has changed."""

import errno
import os
import stat
from collections.abc import Callable
from functools import partial
from pathlib import Path

from cgra.sim.host_world import World
from cgra.sim.linux.commit import Move
from cgra.sim.linux.errors import Refusal, cannot, failure
from cgra.sim.linux.nodes import Device, File, Node, Pipe, Status, new_devices

_MOST_LINKS = 40
_FIRST_NEW_NUMBER = 1 << 56  # above the inode numbers of real files


class Tree:
    def __init__(self, world: World, opened: Callable[[int], Node | None]) -> None:
        """`opened` gives what a descriptor stands for, since /dev/fd has a name for each."""
        self._world = world
        self._opened = opened
        self._simulator = Path("/proc", str(os.getpid()))
        self.devices = new_devices()
        self.names: dict[Path, Node | None] = dict(self.devices)
        self.real: dict[tuple[int, int], Node] = {}  # by device and number, for hard links
        self.moves: list[Move] = []
        self._made = 0

    def find(
        self, folder: Path, name: str, follows: bool, writes: bool
    ) -> tuple[Path, Node | None]:
        """Where a name leads and what is there, if the user allows the program to know."""
        if not name:
            raise failure(errno.ENOENT)
        try:
            path = self._walk(folder, name, follows)
        except OSError:
            self._world.permit(Path(os.path.realpath(folder / name)), name, writes)
            raise
        if path in self.devices:
            return path, self.devices[path]
        if self._is_descriptor(path) and (int(path.name) < 3 or path not in self._world.named):
            node = self._opened(int(path.name))
            if node is None:
                raise failure(errno.ENOENT)
            if writes and node.origin:
                self._world.permit(node.origin, name, writes)
            return path, node
        if path.is_relative_to(self._simulator) and not self._is_descriptor(path):
            raise Refusal(errno.EACCES, f"{name} would describe the simulator, not the program")
        self._world.permit(path, name, writes)
        return path, self._at(path)

    def _is_descriptor(self, path: Path) -> bool:
        return path.parent == self._simulator / "fd" and path.name.isascii() and path.name.isdigit()

    def _walk(self, folder: Path, name: str, follows: bool) -> Path:
        """As path_resolution(7) has it. Only the last part of the name may be missing."""
        path = Path("/") if name.startswith("/") else folder
        parts, links = name.split("/")[::-1], 0
        while parts:
            part = parts.pop()
            node = self._at(path)
            if node is None and (part or any(parts)):
                raise failure(errno.ENOENT)
            if node and not node.is_folder:
                raise failure(errno.ENOTDIR)
            path = path.parent if part == ".." else path / part
            node = None if self._is_descriptor(path) else self._at(path)
            if node and node.is_link and (parts or follows):
                links += 1
                if links > _MOST_LINKS:
                    raise failure(errno.ELOOP)
                target = self._world.link_target(node.origin)
                path = Path("/") if target.startswith("/") else path.parent
                parts += target.split("/")[::-1]
        return path

    def _at(self, path: Path) -> Node | None:
        if path not in self.names:
            real = self._world.status(path, self._is_descriptor(path))
            self.names[path] = self.adopt(real, path) if real else None
        return self.names[path]

    def adopt(self, real: os.stat_result, source: Path | int) -> Node:
        """The one node for something real, which a path or a descriptor of this process reaches."""
        identity, status = (real.st_dev, real.st_ino), Status.of(real)
        origin = source if isinstance(source, Path) else self._simulator / "fd" / str(source)
        if identity in self.real:
            node = self.real[identity]
            if node.origin and self._is_descriptor(node.origin):
                node.origin = origin  # a path serves for writing too
        elif stat.S_ISREG(real.st_mode):
            node = File(status, origin, partial(self._world.content, source))
        elif stat.S_ISDIR(real.st_mode) or stat.S_ISLNK(real.st_mode):
            node = Node(status, origin)
        else:
            node = Pipe(status, origin, partial(self._world.feed, origin))
        node.granted = self._world.granted(origin)
        self.real[identity] = node
        return node

    def new_file(self, mode: int, device: int = 0) -> File:
        """A file that has no name yet."""
        self._made += 1
        number = _FIRST_NEW_NUMBER + self._made
        return File(Status(stat.S_IFREG | mode, device, number, 0, os.geteuid(), os.getegid()))

    def create(self, path: Path, mode: int, is_exclusive: bool) -> File:
        file = self.new_file(mode, self._check_folder(path).status.device)
        file.status.links = 1
        self.names[path] = file
        self.moves.append(Move(file, path, may_replace=not is_exclusive))
        return file

    def entry(self, folder: Path, name: str) -> tuple[Path, Node | None]:
        """Like `find`, for a name that is itself to change, even if it is a link."""
        return self.find(folder, name.rstrip("/") or name, follows=False, writes=True)

    def remove(self, folder: Path, name: str) -> None:
        path, node = self.entry(folder, name)
        if node is None:
            raise failure(errno.ENOENT)
        if name.endswith("/") and not node.is_folder:
            raise failure(errno.ENOTDIR)
        self._check_removal(path, node)
        node.status.links -= 1
        self.names[path] = None
        self.moves.append(Move(path, None))

    def rename(self, old: tuple[Path, str], new: tuple[Path, str], may_replace: bool) -> None:
        """Each name comes with the folder in which it starts."""
        (source, node), (target, replaced) = self.entry(*old), self.entry(*new)
        if self._folder_of(target).status.device != self._folder_of(source).status.device:
            raise failure(errno.EXDEV)
        if node is None:
            raise failure(errno.ENOENT)
        if replaced and not may_replace:
            raise failure(errno.EEXIST)
        if node.is_folder:
            raise cannot(errno.EPERM, "rename a folder")
        if old[1].endswith("/") or new[1].endswith("/"):
            raise failure(errno.ENOTDIR)
        if replaced is node:
            return
        self._check_removal(source, node)
        self._check_folder(target)
        if replaced:
            self._check_removal(target, replaced)
            replaced.status.links -= 1
        self.names[source], self.names[target] = None, node
        self.moves.append(Move(source, target, may_replace))

    def _check_removal(self, path: Path, node: Node) -> None:
        if self._is_descriptor(path) or isinstance(node, Device | Pipe):
            raise cannot(errno.EPERM, "remove or rename a device or a pipe")
        parent = self._check_folder(path).status
        if parent.mode & stat.S_ISVTX and os.geteuid() not in (0, parent.owner, node.status.owner):
            raise failure(errno.EPERM)
        if node.is_folder:
            raise failure(errno.EISDIR)

    def _folder_of(self, path: Path) -> Node:
        folder = self._at(path.parent)
        assert folder is not None, "the walk came through it"
        return folder

    def _check_folder(self, path: Path) -> Node:
        """The folder around a path, in which names must be free to change."""
        folder = self._folder_of(path)
        if not folder.allows(os.W_OK | os.X_OK):
            raise failure(errno.EACCES)
        return folder
