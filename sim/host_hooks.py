"""Native hooks that count what the host executes; Python hooks would be twenty times slower.

The hooks only ever stop the emulator and say why. Everything else happens in `cgra.sim.host`
between runs of it, where an exception or a Ctrl-C cannot be lost inside a callback.
"""

import ctypes
from collections.abc import Callable
from enum import IntEnum
from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray
from unicorn import UC_HOOK_BLOCK, UC_HOOK_INTR, UC_HOOK_MEM_INVALID
from unicorn.riscv_const import UC_RISCV_REG_RA, UC_RISCV_REG_SP
from unicorn.unicorn_py3.unicorn import uclib

from cgra.arch.abi import Mark
from cgra.arch.cache import with_cached_code
from cgra.sim.host_memory import STACK_END, STACK_START

_FIELDS = (
    "cycles",  # since the start, launches included
    "pause_at",  # stop at the first block after this many cycles
    "breakpoint",  # or at this block
    "cycles_per_instruction",
    "code_start",
    "code_end",
    "library_start",
    # Addresses of tables. `counts` has for each 2-byte parcel of code the number of instructions
    # before it, plus the number of events before it << 32.
    "counts",
    "events",
    "nests",
    # The outermost call of the measured function.
    "measuring",
    "return_address",
    "stack_at_entry",
    "entered_at",
    "jumped",
    "measured",  # cycles in the calls that have ended
    "calls",
    # Why the emulator stopped, and where.
    "reason",
    "detail",
    "address",
    "program_place",  # the end of the last block outside the libraries
    # With `litter` other than 0, whatever the stack gives up is filled with that byte.
    "litter",
    "memory",
    "last_stack",
    # The addresses of unicorn's functions, and room for an answer.
    "uc_reg_read",
    "uc_emu_stop",
    "register_at",
)
STATE = np.dtype([(name, np.int64) for name in _FIELDS])
EVENT = np.dtype([("address", np.int64), ("kind", np.int64), ("nest", np.int64)])
NEST = np.dtype([(name, np.int64) for name in ("entered", "on_host", "cycles", "entered_at")])

# Kinds of event beside the marks.
CALLED = len(Mark)  # the first instruction of the measured function
JUMPS = CALLED + 1  # the last instruction of longjmp, or of the unwinder

_LOW_HALF = (1 << 32) - 1
# A function of one block comes and goes unseen, and its saved registers lie this far down.
_UNSEEN_FRAME_BYTES = 256


class Stop(IntEnum):
    NONE = 0
    PAUSE = 1
    BREAKPOINT = 2
    EXCEPTION = 3
    BAD_ACCESS = 4


_intrinsic: Callable[[Any], Any] = intrinsic
_inlined: Callable[[Any], Any] = numba.njit(inline="always")


def _native(result: Any, *parameters: Any) -> Callable[[Any], Any]:
    return partial(with_cached_code, numba.cfunc(result(*parameters), cache=True))


@_intrinsic
def _pointer(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.int64), generate


@_intrinsic
def _call(typing: Any, function: Any, first: Any, second: Any, third: Any) -> Any:
    """Call a C function by its address; numba cannot cache code that names one through ctypes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        prototype = ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 3)
        builder.call(builder.inttoptr(arguments[0], prototype.as_pointer()), arguments[1:])
        return context.get_dummy_value()

    return types.void(types.int64, types.int64, types.int64, types.int64), generate


@_inlined
def _element(table: int, index: int, dtype: Any) -> Any:
    return numba.carray(_pointer(table), index + 1, dtype)[index]


@_inlined
def _counts_before(state: Any, address: int) -> Any:
    return _element(state.counts, (address - state.code_start) >> 1, np.int64)


@_inlined
def _register(engine: int, state: Any, number: int) -> Any:
    _call(state.uc_reg_read, engine, number, state.register_at)
    return _element(state.register_at, 0, np.int64)


@_inlined
def _stop(engine: int, state: Any, reason: int) -> None:
    state.reason = reason
    _call(state.uc_emu_stop, engine, 0, 0)


@_inlined
def _litter_stack(engine: int, state: Any) -> None:
    stack = _register(engine, state, UC_RISCV_REG_SP)
    low = min(stack, state.last_stack) - _UNSEEN_FRAME_BYTES
    state.last_stack = stack
    if low >= STACK_START and stack <= STACK_END:
        numba.carray(_pointer(state.memory + low), stack - low, np.uint8)[:] = state.litter


@_inlined
def _handle(engine: int, state: Any, event: Any, now: int) -> None:
    if event.kind == CALLED:
        if not state.measuring:
            state.measuring = 1
            state.calls += 1
            state.entered_at = now
            state.return_address = _register(engine, state, UC_RISCV_REG_RA)
            state.stack_at_entry = _register(engine, state, UC_RISCV_REG_SP)
    elif event.kind == JUMPS:
        state.jumped = state.stack_at_entry != 0
    elif state.measuring:
        nest = _element(state.nests, event.nest, NEST)
        if event.kind == Mark.ENTER.value:
            nest.entered += 1
            nest.entered_at = now
        elif event.kind == Mark.ON_HOST.value:
            nest.on_host += 1
        else:
            nest.cycles += now + state.cycles_per_instruction - nest.entered_at


@_native(types.void, types.int64, types.int64, types.uint32, types.int64)
def _on_block(engine: int, address: int, size: int, data: int) -> None:
    state = _element(data, 0, STATE)
    if address == state.return_address or state.jumped:
        state.jumped = 0
        # A recursive call can return to the same place, but with less of the stack left.
        if _register(engine, state, UC_RISCV_REG_SP) >= state.stack_at_entry:
            state.measured += state.cycles - state.entered_at
            state.measuring = state.return_address = state.stack_at_entry = 0
    if address == state.breakpoint:
        _stop(engine, state, Stop.BREAKPOINT.value)
        return
    if state.cycles >= state.pause_at:
        _stop(engine, state, Stop.PAUSE.value)
        return
    end = address + size
    if address < state.code_start or end > state.code_end:
        state.address = address
        _stop(engine, state, Stop.BAD_ACCESS.value)
        return
    if state.litter:
        _litter_stack(engine, state)
    if address < state.library_start:
        state.program_place = end
    first, last = _counts_before(state, address), _counts_before(state, end)
    for number in range(first >> 32, last >> 32):
        event = _element(state.events, number, EVENT)
        into_block = (_counts_before(state, event.address) - first) & _LOW_HALF
        _handle(engine, state, event, state.cycles + into_block * state.cycles_per_instruction)
    state.cycles += ((last - first) & _LOW_HALF) * state.cycles_per_instruction


@_native(types.void, types.int64, types.uint32, types.int64)
def _on_exception(engine: int, number: int, data: int) -> None:
    state = _element(data, 0, STATE)
    state.detail = number
    _stop(engine, state, Stop.EXCEPTION.value)


@_native(
    types.boolean, types.int64, types.int32, types.int64, types.int32, types.int64, types.int64
)
def _on_bad_access(engine: int, kind: int, address: int, size: int, value: int, data: int) -> bool:
    state = _element(data, 0, STATE)
    if state.reason != Stop.BAD_ACCESS.value:  # a split access faults byte by byte
        state.reason = Stop.BAD_ACCESS.value
        state.detail = kind
        state.address = address
    return False


def install_hooks(emulator: Any, state: NDArray[Any]) -> None:
    """The binding only takes Python callbacks, so this goes through its handle on the library."""
    for name in ("uc_reg_read", "uc_emu_stop"):
        state[name] = ctypes.cast(getattr(uclib, name), ctypes.c_void_p).value
    hooks = {
        UC_HOOK_BLOCK: _on_block,
        UC_HOOK_INTR: _on_exception,
        UC_HOOK_MEM_INVALID: _on_bad_access,
    }
    for kind, hook in hooks.items():
        status = uclib.uc_hook_add(
            emulator._uch,
            ctypes.byref(ctypes.c_size_t()),
            kind,
            ctypes.c_void_p(hook.address),
            ctypes.c_void_p(state.ctypes.data),
            ctypes.c_uint64(1),  # a range that ends before it begins is every address
            ctypes.c_uint64(0),
        )
        assert status == 0, f"uc_hook_add failed with {status}"
