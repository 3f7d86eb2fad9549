"""The user's cache of what is slow to build: libraries, Verilator's models and numba's code."""

import errno
import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cgra.arch.errors import InputError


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


def with_cached_code(decorator: Callable[[Any], Any], function: Callable[..., Any]) -> Any:
    """Apply a numba decorator that has `cache=True`.

    numba keeps code beside its source, or else under the home folder, and fails if it can write
    to neither. Here the second choice is our own cache, which the user can move.
    """
    from numba import config

    folder = Path(function.__code__.co_filename).with_name("__pycache__")
    if config.CACHE_DIR or os.access(folder if folder.exists() else folder.parent, os.W_OK):
        return decorator(function)
    ours = cache_folder("numba")
    if not os.access(ours, os.W_OK):
        raise _unusable(OSError(errno.EACCES, os.strerror(errno.EACCES)))
    config.CACHE_DIR = str(ours)
    try:
        return decorator(function)
    finally:
        config.CACHE_DIR = ""
