"""How kernels are compiled and cached."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit

F = TypeVar("F", bound=Callable[..., Any])

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
# Reference counting would touch every array of the state in every call.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def entry(function: F) -> F:
    """A kernel that Python calls."""
    # numba watches only a function's own file, so the cached name covers its callees' files too.
    function.__qualname__ += f"_{zlib.crc32(_SOURCES):08x}"
    return cast(F, njit(cache=True, **_OPTIONS)(function))


def inner(function: F) -> F:
    """A kernel that only other kernels call."""
    return cast(F, njit(no_cpython_wrapper=True, **_OPTIONS)(function))
