"""How kernels are compiled and cached."""

import re
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit

from cgra.arch.cache import with_cached_code

F = TypeVar("F", bound=Callable[..., Any])

# Reference counting would touch every array of the state in every call.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


@cache
def _digest(module: str) -> int:
    """Of a kernel module's source, and of the others that it imports."""
    source = Path(__file__).with_name(f"{module}.py").read_bytes()
    imported = re.findall(rb"^from cgra.mapper.kernels.(\w+) import", source, re.MULTILINE)
    return zlib.crc32(source + str([_digest(name.decode()) for name in imported]).encode())


def entry(function: F) -> F:
    """A kernel that Python calls."""
    # numba watches only a function's own file, so the cached name covers its callees' files too.
    function.__qualname__ += f"_{_digest(function.__module__.rpartition('.')[2]):08x}"
    return cast(F, with_cached_code(njit(cache=True, nogil=True, **_OPTIONS), function))


def inner(function: F) -> F:
    """A kernel that only other kernels call."""
    return cast(F, njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: F) -> F:
    """Like `inner`, where passing the state would cost more than the work."""
    return cast(F, njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))
