"""How the chip's inner loops are compiled.

They allocate nothing, so reference counting is off. Numba's cache notices only edits to the file
of the function that it stores, so an entry point is stored under a digest of all that it calls.
"""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit

from cgra.arch import abi, control, machine, ops
from cgra.arch.cache import with_cached_code

Function = TypeVar("Function", bound=Callable[..., Any])

_COMPILED = "alu banks clock compiled controller direct dma faults jit sequencer state"
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def _digest() -> str:
    sources = [Path(__file__).with_name(f"{name}.py").read_bytes() for name in _COMPILED.split()]
    constants = (
        list(ops.OPS),
        list(control.Control),
        list(control.Shape),
        (control.LEAD, control.BASE, control.STRIDE, control.SHAPE, control.SETTINGS),
        (abi.MEMORY_START, abi.MEMORY_END, machine.LINE_BYTES, machine.BANK_WORD_BYTES),
    )
    return hashlib.sha256(b"".join(sources) + repr(constants).encode()).hexdigest()[:12]


_DIGEST = _digest()


def entry(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk."""
    function.__qualname__ += f"_{_DIGEST}"
    return cast(Function, with_cached_code(njit(cache=True, nogil=True, **_OPTIONS), function))


def inner(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    return cast(Function, njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def macro(function: Function) -> Function:
    """Paste a function into its callers. Only so can one return a slice."""
    return cast(Function, njit(inline="always", **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Like `inner`, where a call would cost more than the work."""
    return cast(Function, njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))
