"""Reading and writing the user's files: a failure names the file and leaves no half of one."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cgra.arch.errors import InputError


def read_file(path: str | Path, limit_bytes: int) -> bytes:
    """The bytes of a file. The limit also ends a read from an endless device."""
    try:
        with open(path, "rb") as file:
            data = file.read(limit_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read: {error.strerror}") from None
    if len(data) > limit_bytes:
        raise InputError(f"{path}: larger than the limit of {limit_bytes >> 10:,} KiB")
    return data


def write_file(path: str | Path, content: bytes | str) -> None:
    """Replace the file in one step, so that readers find the old content or all of the new."""
    data = content.encode() if isinstance(content, str) else content
    with _writing(path):
        if _is_stream(path):
            Path(path).write_bytes(data)
            return
        target = _target(path)
        with _scratch_beside(target) as scratch:
            scratch.write_bytes(data)
            if target.exists():
                shutil.copymode(target, scratch)
            scratch.replace(target)


def check_writable(path: str | Path) -> None:
    """Fail as `write_file` would, before the work that makes the content."""
    with _writing(path):
        if not _is_stream(path):
            with _scratch_beside(_target(path)):
                pass


@contextmanager
def _writing(path: str | Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror}") from None


def _is_stream(path: str | Path) -> bool:
    """A pipe or a device, such as /dev/stdout, is written through and never replaced."""
    return Path(path).is_fifo() or Path(path).is_char_device()


def _target(path: str | Path) -> Path:
    """The file behind any symbolic links, which must be one that may be replaced."""
    target = Path(os.path.realpath(path))
    if target.is_dir() or str(path).endswith(os.sep):
        raise InputError(f"{path}: cannot write: it is a folder; give a file name")
    if not target.parent.is_dir():
        raise InputError(f"{path}: cannot write: there is no folder {target.parent}")
    if target.exists() and not os.access(target, os.W_OK):
        raise InputError(f"{path}: cannot write: the file is read-only")
    return target


@contextmanager
def _scratch_beside(target: Path) -> Iterator[Path]:
    # Not `tempfile`, whose files are private whatever the umask says.
    scratch = target.with_name(f".cgra-{secrets.token_hex(8)}.part")
    scratch.touch(exist_ok=False)
    try:
        yield scratch
    finally:
        scratch.unlink(missing_ok=True)
