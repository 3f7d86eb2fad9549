"""The system calls that take the name of a file."""

import errno
import os

from cgra.sim.host_files import CURRENT_FOLDER, TRUNCATE
from cgra.sim.host_world import NANOSECONDS
from cgra.sim.linux.descriptor_calls import resize
from cgra.sim.linux.errors import cannot, failure
from cgra.sim.linux.nodes import File, Status
from cgra.sim.linux.process import CallTable, Int, Long, Process

CALLS = CallTable()

_NO_FOLLOW, _REMOVE_FOLDER, _EMPTY_PATH = 0x100, 0x200, 0x1000
_STAT_FLAGS = _NO_FOLLOW | _EMPTY_PATH | 0x6800  # the rest are about mounts and network caches
_NO_REPLACE = 1
_STAT = "QQIIIIQ8xqi4xq6q8x"


@CALLS.serves(56)
def _openat(process: Process, folder: Int, name: int, flags: Int, mode: Int) -> int:
    files = process.files
    descriptor = files.open(folder, process.name(name), flags, mode, process.file_time_ns)
    if flags & TRUNCATE and isinstance(file := files[descriptor].node, File):
        try:
            resize(process, file, 0)
        except OSError:
            files.close(descriptor)
            raise
    return descriptor


@CALLS.serves(45)
def _truncate(process: Process, name: int, size: Long) -> None:
    if size < 0:
        raise failure(errno.EINVAL)
    node = process.files.existing(CURRENT_FOLDER, process.name(name), writes=True)
    if not isinstance(node, File):
        raise failure(errno.EISDIR if node.is_folder else errno.EINVAL)
    if not node.allows(os.W_OK):
        raise failure(errno.EACCES)
    resize(process, node, size)


def _describe(process: Process, status: Status, address: int) -> None:
    identity = (status.device, status.number, status.mode, status.links, status.owner, status.group)
    sizes = (status.special_device, status.size, status.block_bytes, status.sectors)
    times = (status.accessed_ns, status.modified_ns, status.changed_ns)
    parts = (part for time in times for part in divmod(time, NANOSECONDS))
    process.pack(address, _STAT, *identity, *sizes, *parts)


@CALLS.serves(80)
def _fstat(process: Process, descriptor: Int, address: int) -> None:
    _describe(process, process.files[descriptor].node.status, address)


@CALLS.serves(79)
def _fstatat(process: Process, folder: Int, name: int, address: int, flags: Int) -> None:
    if flags & ~_STAT_FLAGS:
        raise failure(errno.EINVAL)
    files, text = process.files, process.name(name)
    if flags & _EMPTY_PATH and not text:
        node = files.existing(folder, ".") if folder == CURRENT_FOLDER else files[folder].node
    else:
        node = files.existing(folder, text, follows=not flags & _NO_FOLLOW)
    _describe(process, node.status, address)


@CALLS.serves(48)
def _faccessat(process: Process, folder: Int, name: int, access: Int) -> None:
    if access & ~(os.R_OK | os.W_OK | os.X_OK):
        raise failure(errno.EINVAL)
    node = process.files.existing(folder, process.name(name), writes=bool(access & os.W_OK))
    if not node.allows(access):
        raise failure(errno.EACCES)


@CALLS.serves(35)
def _unlinkat(process: Process, folder: Int, name: int, flags: Int) -> None:
    if flags & ~_REMOVE_FOLDER:
        raise failure(errno.EINVAL)
    if not flags:
        process.files.remove(folder, process.name(name))
    elif process.files.existing(folder, process.name(name), follows=False, writes=True).is_folder:
        raise cannot(errno.EPERM, "remove a folder")
    else:
        raise failure(errno.ENOTDIR)


@CALLS.serves(276)
def _renameat2(
    process: Process, old_folder: Int, old: int, new_folder: Int, new: int, flags: Int
) -> None:
    if flags & ~_NO_REPLACE:
        raise cannot(errno.EINVAL, "rename with a flag other than RENAME_NOREPLACE")
    files, old_name, new_name = process.files, process.name(old), process.name(new)
    source = files.folder(old_folder, old_name), old_name
    target = files.folder(new_folder, new_name), new_name
    files.tree.rename(source, target, may_replace=not flags)


@CALLS.serves(166)
def _umask(process: Process, mask: Int) -> int:
    before, process.files.umask = process.files.umask, mask & 0o777
    return before


@CALLS.serves(17)
def _getcwd(process: Process, address: int, size: int) -> int:
    name = os.getcwdb() + b"\0"
    if len(name) > size:
        raise failure(errno.ERANGE)
    process.put(address, name)
    return len(name)
