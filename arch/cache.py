"""The user's cache of what is slow to build: the host's libraries and Verilator's models."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cgra.arch.errors import InputError


def _root() -> Path:
    if chosen := os.environ.get("CGRA_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cgra"


def _unusable(error: OSError) -> InputError:
    return InputError(
        f"{_root()}: cannot write the cache: {error.strerror}; "
        "set CGRA_CACHE to a folder that can be written"
    )


def cache_folder(name: str) -> Path:
    folder = _root() / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _unusable(error) from None
    return folder


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other processes from building in the folder at the same time."""
    try:
        descriptor = os.open(folder / "lock", os.O_WRONLY | os.O_CREAT, 0o666)
    except OSError as error:
        raise _unusable(error) from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
