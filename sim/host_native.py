"""What it takes to write the emulator's hooks in numba, and to install them."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray
from unicorn.unicorn_py3.unicorn import uclib

from cgra.arch.jit import macro

# A range that ends before it begins is every address.
_EVERYWHERE = (1, 0)
# How the hooks' state begins, which is all that a pipeline sees of it. It is told of an instruction
# of `size` bytes, and answers with the array's cycles that have `elapsed` by its end.
STEP_FIELDS = ("pipeline", "measuring", "size", "elapsed")

_intrinsic: Callable[[Any], Any] = intrinsic


def record(*names: str) -> np.dtype[Any]:
    return np.dtype([(name, np.int64) for name in names])


@_intrinsic
def array_at(typing: Any, address: Any, length: Any, dtype: Any) -> Any:
    """As `numba.carray`, which needs the reference counting that is off here."""
    kind = types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(kind)(context, builder)
        size = context.get_constant(types.intp, context.get_abi_sizeof(array.data.type.pointee))
        data = builder.inttoptr(arguments[0], array.data.type)
        context.populate_array(
            array, data=data, shape=[arguments[1]], strides=[size], itemsize=size, meminfo=None
        )
        return array._getvalue()

    return kind(types.int64, types.int64, dtype), generate


@_intrinsic
def call(typing: Any, function: Any, first: Any, second: Any, third: Any) -> Any:
    """Call a C function by its address; numba cannot cache code that names one through ctypes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        prototype = ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 3)
        builder.call(builder.inttoptr(arguments[0], prototype.as_pointer()), arguments[1:])
        return context.get_dummy_value()

    return types.void(types.int64, types.int64, types.int64, types.int64), generate


@macro
def element(table: int, index: int, dtype: Any) -> Any:
    return array_at(table, index + 1, dtype)[index]


def function_address(name: str) -> int | None:
    """Of one of unicorn's functions."""
    return ctypes.cast(getattr(uclib, name), ctypes.c_void_p).value


def add_hook(
    emulator: Any, kind: int, hook: Any, state: NDArray[Any], span: tuple[int, int] = _EVERYWHERE
) -> None:
    """The binding only takes Python callbacks, so this goes through its handle on the library."""
    status = uclib.uc_hook_add(
        emulator._uch,
        ctypes.byref(ctypes.c_size_t()),
        kind,
        ctypes.c_void_p(hook.address),
        ctypes.c_void_p(state.ctypes.data),
        *map(ctypes.c_uint64, span),
    )
    assert status == 0, f"uc_hook_add failed with {status}"
