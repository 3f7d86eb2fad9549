"""How the inner loops of the mapper and the simulator are compiled.

They allocate nothing, so reference counting is off: it would touch every array in every call.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba.core.ccallback import CFunc
from numba.core.registry import CPUDispatcher

from cgra.arch.jit_cache import CodeCache
from cgra.arch.jit_compiler import EntryCompiler, InnerDispatcher
from cgra.arch.jit_tuples import by_reference

__all__ = ["announce_if_missing", "by_reference", "callback", "entry", "inlined", "inner", "macro"]

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nopython": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def entry(function: Function) -> Function:
    """Compile a function that Python calls, and keep its code in the cache."""
    compiled = CPUDispatcher(function, {}, _OPTIONS | {"nogil": True}, EntryCompiler)
    compiled._cache = CodeCache(compiled)
    return cast(Function, compiled)


def announce_if_missing(compiled_entry: Any) -> bool:
    """Whether the cache lacks an entry's code. If so, the user is told that it will be built."""
    return bool(compiled_entry._cache.announce_if_missing())


def callback(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Like `entry`, for a function that C calls at its `address`. It is compiled at once."""

    def compile_now(function: Callable[..., Any]) -> Any:
        options = {"_nrt": False, "error_model": "numpy"}
        compiled: Any = CFunc(function, (parameters, result), {}, options, EntryCompiler)
        compiled._cache = CodeCache(compiled)
        compiled.compile()
        return compiled

    return compile_now


def inner(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    return cast(Function, InnerDispatcher(function, _OPTIONS))


def inlined(function: Function) -> Function:
    """Like `inner`, where a call would cost more than the work."""
    return cast(Function, InnerDispatcher(function, _OPTIONS | {"forceinline": True}))


def macro(function: Function) -> Function:
    """Paste a function into its callers. Only so can one return a slice."""
    return cast(Function, CPUDispatcher(function, {}, _OPTIONS | {"inline": "always"}))
