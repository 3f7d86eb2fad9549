"""Make the real files what a run's private copies have become.

New files are written under scratch names, then existing ones are edited, and only then do names
change, in the program's order. So a full disk stops it before anything has been removed.
"""

import errno
import os
import secrets
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cgra.arch.errors import InputError
from cgra.arch.files import SCRATCH_IN_USE, write_file
from cgra.sim.linux.errors import failure
from cgra.sim.linux.nodes import File, Node, Pipe


@dataclass(frozen=True)
class Move:
    """A new file gets its name, or a name is changed, or without a target it is removed."""

    source: File | Path
    target: Path | None
    may_replace: bool = True


def commit(existing: Iterable[Node], moves: Sequence[Move]) -> None:
    changed = [(node, node.origin) for node in existing if node.is_changed and node.origin]
    with SCRATCH_IN_USE, ExitStack() as scratch:
        staged = {
            move.source: scratch.enter_context(_staged(move.source, move.target))
            for move in moves
            if isinstance(move.source, File) and move.target
        }
        for node, path in changed:
            if isinstance(node, File) and node.status.links:
                with _trying_to("write", path):
                    _edit(node, path)
        for move in moves:
            _apply(move, staged[move.source] if isinstance(move.source, File) else move.source)
    for node, path in changed:
        if isinstance(node, Pipe):  # last, since it waits for its reader
            write_file(path, bytes(node.content))


@contextmanager
def _trying_to(verb: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot {verb}: {error.strerror}") from None


@contextmanager
def _staged(file: File, target: Path) -> Iterator[Path]:
    scratch = target.with_name(f".cgra-{secrets.token_hex(8)}.part")
    try:
        with _trying_to("write", target):
            mode = stat.S_IMODE(file.status.mode)
            with open(scratch, "xb", opener=partial(os.open, mode=mode)) as stream:
                stream.write(file.content if file.status.links else b"")
                os.fchmod(stream.fileno(), mode)  # the program may have set its own umask
        yield scratch
    finally:
        scratch.unlink(missing_ok=True)


def _edit(file: File, path: Path) -> None:
    """In one step if nobody could tell the new file from the old one, and else in place."""
    real = path.stat()
    is_ours = (real.st_uid, real.st_gid) == (os.geteuid(), os.getegid())
    if file.is_emptied and real.st_nlink == 1 and is_ours and os.access(path.parent, os.W_OK):
        write_file(path, bytes(file.content))
        return
    content = memoryview(file.content)
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND * file.is_only_appended)
    try:
        if not file.is_only_appended and len(content) > real.st_size and sys.platform == "linux":
            # Room first, so that a full disk leaves the old bytes. macOS has no such call.
            os.posix_fallocate(descriptor, real.st_size, len(content) - real.st_size)
        for span in file.written:
            start, end = span.start, min(span.stop, len(content))
            while start < end:
                start += os.pwrite(descriptor, content[start:end], start)
        if file.is_resized:
            os.ftruncate(descriptor, len(content))
    except OSError:
        os.ftruncate(descriptor, real.st_size)
        raise
    finally:
        os.close(descriptor)


def _apply(move: Move, source: Path) -> None:
    if move.target is None:
        with _trying_to("remove", source):
            source.unlink(missing_ok=True)
        return
    with _trying_to("write", move.target):
        # Another program may have made the file meanwhile, as when many jobs share one log.
        is_taken = os.path.lexists(move.target)
        if is_taken and not move.may_replace:
            raise failure(errno.EEXIST)
        if is_taken and isinstance(move.source, File) and move.source.is_only_appended:
            _edit(move.source, move.target)
        else:
            source.replace(move.target)
