"""How the inner loops of the mapper and the simulator are compiled and cached.

They allocate nothing, so reference counting is off: it would touch every array in every call.
"""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit

from cgra.arch.cache import with_cached_code

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def cached_entry(function: Function, callees: bytes) -> Function:
    """Compile a function that Python calls, and cache it on disk.

    numba watches only the function's own file, so the cached name has a digest of `callees`.
    """
    function.__qualname__ += f"_{zlib.crc32(callees + Path(__file__).read_bytes()):08x}"
    return cast(Function, with_cached_code(njit(cache=True, nogil=True, **_OPTIONS), function))


def inner(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    return cast(Function, njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Like `inner`, where a call would cost more than the work."""
    return cast(Function, njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def macro(function: Function) -> Function:
    """Paste a function into its callers. Only so can one return a slice."""
    return cast(Function, njit(inline="always", **_OPTIONS)(function))
