"""Compiled code in the user's cache, under a digest of all that went into it.

numba's own cache watches one source file, and so misses a changed callee or constant. The digest
has no path and no time in it, so installations share the code that they have in common.
"""

import hashlib
import pickle
import sys
from collections.abc import Iterator, Sequence
from enum import EnumMeta
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from numba.core.serialize import dumps
from numba.core.sigutils import normalize_signature

from cgra.arch.cache import announce, cache_folder, locked
from cgra.arch.files import make_folder, write_file

# Those of numba's settings that change the code. The processor's are in its `magic_tuple`.
_SETTINGS = "OPT BOUNDSCHECK LOOP_VECTORIZE SLP_VECTORIZE DEBUGINFO_DEFAULT DEBUG_JIT USING_SVML"


class CodeCache(NullCache):  # type: ignore[misc]
    """A file for each signature, and no index for two processes to race on."""

    def __init__(self, compiled: Any) -> None:
        self._compiled = compiled
        self._function = compiled.__wrapped__

    def announce_if_missing(self) -> bool:
        if is_missing := not any(_folder().glob(f"{self._stem}-*.nbc")):
            self._announce()
        return is_missing

    def _announce(self) -> None:
        part = "simulator" if self._function.__module__.startswith("cgra.sim.") else "mapper"
        announce(f"the {part}'s native code", _folder())

    def load_overload(self, signature: Any, context: Any) -> Any:
        """What is missing is compiled here, so that other processes can wait for it."""
        path = _folder() / f"{self._stem}-{_digest(signature)}.nbc"
        if loaded := _load(path, context):
            return loaded
        self._announce()
        with locked(path.parent, f"{self._stem}.lock"):
            if loaded := _load(path, context):
                return loaded
            result = self._compiled._compiler.compile(*normalize_signature(signature))
            assert not result.library.has_dynamic_globals, "an address holds in one process only"
            write_file(path, dumps(result._reduce()))
            return result

    @cached_property
    def _stem(self) -> str:
        """Not before the first call, when all that the function names has been defined."""
        tools = (
            sys.implementation.cache_tag,
            numba.__version__,
            llvmlite.__version__,
            np.__version__,
        )
        settings = [getattr(numba.config, name, None) for name in _SETTINGS.split()]
        processor = cpu_target.target_context.codegen().magic_tuple()
        compiler = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("jit*.py"))]
        code = list(_contents(self._function, (), {}))
        digest = _digest((tools, settings, processor, compiler, code))
        return f"{self._function.__module__}.{self._function.__name__}-{digest}"


def _folder() -> Path:
    if not numba.config.CACHE_DIR:
        return cache_folder("numba")
    make_folder(folder := Path(numba.config.CACHE_DIR, "cgra"))
    return folder


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def _load(path: Path, context: Any) -> Any:
    """None also for a file that a crash has cut short."""
    try:
        parts = pickle.loads(path.read_bytes())
    except (OSError, EOFError, pickle.UnpicklingError):
        return None
    return CompileResult._rebuild(context, *parts)


def _contents(value: Any, names: Sequence[str], seen: dict[object, int]) -> Iterator[object]:
    """All that compiling can read of a value, given the `names` in the code that uses it."""
    if isinstance(value, FunctionType) and value.__module__.partition(".")[0] != "numba":
        yield from _function_contents(value, seen)
    elif hasattr(value, "__wrapped__"):  # a compiled function, or an intrinsic
        yield getattr(value, "targetoptions", None)
        yield from _contents(value.__wrapped__, (), seen)
    elif isinstance(value, ModuleType):
        yield value.__name__
        if value.__name__.partition(".")[0] not in ("numba", "llvmlite", "numpy", "math"):
            for name in names:
                if name in vars(value) and not isinstance(vars(value)[name], ModuleType):
                    yield from _contents(vars(value)[name], (), seen)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_varnames, value.co_exceptiontable
        yield from _contents(value.co_consts, (), seen)
    elif isinstance(value, tuple):
        yield len(value), getattr(value, "_fields", None)
        for element in value:
            yield from _contents(element, (), seen)
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, EnumMeta):
        yield dict(value.__members__)
    elif isinstance(value, FunctionType):
        yield value.__module__, value.__qualname__
    else:
        assert " at 0x" not in repr(value), f"{value!r} does not show what it holds"
        yield value


def _function_contents(function: FunctionType, seen: dict[object, int]) -> Iterator[object]:
    is_new = function not in seen
    yield seen.setdefault(function, len(seen))
    if is_new:
        names = list(dict.fromkeys(_names(function.__code__)))
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        named = [function.__globals__[name] for name in names if name in function.__globals__]
        for value in function.__code__, function.__defaults__, *cells, *named:
            yield from _contents(value, names, seen)


def _names(code: CodeType) -> Iterator[str]:
    """Of globals and attributes."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
