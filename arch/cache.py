"""The user's cache of what is slow to build: libraries, Verilator's models and numba's code."""

import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cgra.arch.errors import InputError

_announced: set[tuple[str, Path]] = set()


def _root() -> Path:
    if chosen := os.environ.get("CGRA_CACHE"):
        return Path(chosen).absolute()
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "cgra"
    except RuntimeError:
        raise InputError("there is no home folder for the cache; set CGRA_CACHE") from None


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


def announce(what: str, folder: Path) -> None:
    """Say why the user is waiting, once in a process, above any progress that is showing."""
    if (what, folder) not in _announced:
        from tqdm import tqdm

        _announced.add((what, folder))
        tqdm.write(f"building {what}, once, in {folder}", file=sys.stderr)


@contextmanager
def locked(folder: Path, name: str = "lock") -> Iterator[None]:
    """Keep other processes from building the same thing in the folder at the same time."""
    try:
        descriptor = os.open(folder / name, os.O_WRONLY | os.O_CREAT, 0o666)
    except OSError as error:
        raise _unusable(error) from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
