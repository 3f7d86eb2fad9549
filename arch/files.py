"""Reading and writing the user's files: a failure names the file and leaves no half of one."""

import codecs
import os
import re
import secrets
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cgra.arch.errors import InputError

# Held while a half-written file exists, so that nothing ends the process just then.
SCRATCH_IN_USE = threading.RLock()

# What `decode_text` leaves for a byte of another encoding, with errors="replace".
UNDECODED = "\N{REPLACEMENT CHARACTER}"
NOT_UTF8 = "not UTF-8 text; save it as UTF-8"

_DESCRIPTOR = re.compile(r"/dev/(stdout|stderr|fd/\d+)|/proc/self/fd/\d+")


def read_file(path: str | Path, limit_bytes: int) -> bytes:
    """The bytes of a file. The limit also ends a read from an endless device."""
    try:
        with open(path, "rb") as file:
            data = file.read(limit_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read: {error.strerror}") from None
    except ValueError:
        raise InputError(f"{str(path)!r}: cannot read: no file can have this name") from None
    if len(data) > limit_bytes:
        limit = f"{limit_bytes >> 20:,} MiB" if limit_bytes >> 20 else f"{limit_bytes >> 10} KiB"
        raise InputError(f"{path}: larger than the limit of {limit}")
    return data


def read_text(path: str | Path, limit_bytes: int) -> str:
    try:
        return decode_text(read_file(path, limit_bytes))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: {NOT_UTF8}") from None


def decode_text(data: bytes, errors: str = "strict") -> str:
    """UTF-8, or UTF-16 with a byte-order mark, with any line ending."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_wide else "utf-8-sig", errors)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot make the folder: {error.strerror}") from None


def write_file(path: str | Path, content: bytes | str, executable: bool = False) -> None:
    """Replace the file in one step, so that readers find the old content or all of the new."""
    data = content.encode() if isinstance(content, str) else content
    with _writing(path):
        if _is_stream(path):
            with open(path, "ab") as stream:
                stream.write(data)
            return
        target = _target(path)
        with _scratch_beside(target) as scratch:
            scratch.write_bytes(data)
            if target.exists():
                shutil.copymode(target, scratch)
            if executable:  # for whoever may read it
                mode = scratch.stat().st_mode
                scratch.chmod(mode | (mode & 0o444) >> 2)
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
    """A pipe, a device, or a file that the shell opened, is written through and never replaced."""
    file = Path(path)
    return bool(_DESCRIPTOR.fullmatch(str(path))) or file.is_fifo() or file.is_char_device()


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
    with SCRATCH_IN_USE:
        try:
            scratch.touch(exist_ok=False)
            yield scratch
        finally:
            if scratch.exists():
                scratch.unlink()
