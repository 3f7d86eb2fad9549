"""Finds the shared libraries that a native executable is linked against."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from cgra.arch.errors import InputError

_USUAL_FOLDERS = (
    "/usr/lib/x86_64-linux-gnu",
    "/lib/x86_64-linux-gnu",
    "/usr/lib64",
    "/lib64",
    "/usr/lib",
    "/usr/local/lib",
)
_HELPERS = "libgcc_s.so.1"  # for 128-bit division and the like, which few programs need
# The linker has these itself.
_GLIBC = re.compile(r"(lib(c|m|dl|rt|pthread|util|resolv)|ld-linux-x86-64)\.so.*")


def find_libraries(names: Sequence[str], folders: Sequence[str]) -> list[Path]:
    """By their file names, in those folders and then where the loader would look."""
    searched = [
        *folders,
        *filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")),
        *_USUAL_FOLDERS,
    ]
    found = []
    for name in (x for x in dict.fromkeys([*names, _HELPERS]) if not _GLIBC.fullmatch(x)):
        path = next((path for x in searched if (path := Path(x, name)).is_file()), None)
        if path is None and name != _HELPERS:
            raise InputError(f"the program needs the library {name}; name its folder with -L")
        found += [path.absolute()] if path else []
    return found


def is_usual(library: Path) -> bool:
    """Whether the loader finds it unaided."""
    return str(library.parent) in _USUAL_FOLDERS
