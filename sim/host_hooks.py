"""Native hooks that count what the host executes; Python hooks would be twenty times slower.

The hooks only ever stop the emulator and say why. Everything else happens in `cgra.sim.host`
between runs of it, where an exception or a Ctrl-C cannot be lost inside a callback.
"""

from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray
from unicorn import UC_HOOK_BLOCK, UC_HOOK_CODE, UC_HOOK_INTR, UC_HOOK_MEM_INVALID
from unicorn.riscv_const import UC_RISCV_REG_RA, UC_RISCV_REG_SP

from cgra.arch.abi import Mark
from cgra.arch.jit import callback, macro
from cgra.sim.host_memory import STACK_END, STACK_START
from cgra.sim.host_native import (
    STEP_FIELDS,
    add_hook,
    array_at,
    call,
    element,
    function_address,
    record,
)

_FIELDS = (
    *STEP_FIELDS,
    "step",  # the address of the pipeline's function, or 0 on an ideal host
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
    "checks",
    # The profile, which only a run with `passes` keeps. A measured instruction counts for the nest
    # that is under way, or else for the library call that is, or else for its own address.
    "passes",  # by parcel, how many more cycles it took than the one before
    "library_calls",
    "links",  # by parcel: a call site's newest library call, or the call that a callback left
    "nest",  # its number + 1
    "library_call",
    "library_call_count",
    "last_end",  # of the block before
    # The outermost call of the measured function, which is under way while `measuring`.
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


STATE = record(*_FIELDS)
EVENT = record("address", "kind", "nest", "check")
NEST = record(
    *("entered", "on_host", "cycles", "entered_at"),
    *("launching", "looping"),  # cycles of its launcher, and of the original loop
    *("is_looping", "outer", "check"),  # now; the last two are numbers + 1
)
CHECK = record("declined", "reached_in")  # and the latest of its nest's runs to reach it
LIBRARY_CALL = record("site", "entry", "cycles", "older")
# Any more count for the first, which has no site.
MOST_LIBRARY_CALLS = 1 << 16
FUNCTION_START = -1  # in `links`

# Kinds of event beside the marks.
CALLED = len(Mark)  # the first instruction of the measured function
JUMPS = CALLED + 1  # the last instruction of longjmp, or of the unwinder
CHECKS = JUMPS + 1  # a launcher's label

_LOW_HALF = (1 << 32) - 1
# A function of one block comes and goes unseen, and its saved registers lie this far down.
_UNSEEN_FRAME_BYTES = 256


class Stop(IntEnum):
    NONE = 0
    PAUSE = 1
    BREAKPOINT = 2
    EXCEPTION = 3
    BAD_ACCESS = 4


@macro
def _parcel(state: Any, address: int) -> Any:
    return (address - state.code_start) >> 1


@macro
def _by_parcel(state: Any, table: int) -> Any:
    return array_at(table, _parcel(state, state.code_end) + 1, np.int64)


@macro
def _counts_before(state: Any, address: int) -> Any:
    return element(state.counts, _parcel(state, address), np.int64)


@macro
def _register(engine: int, state: Any, number: int) -> Any:
    call(state.uc_reg_read, engine, number, state.register_at)
    return element(state.register_at, 0, np.int64)


@macro
def _stop(engine: int, state: Any, reason: int) -> None:
    state.reason = reason
    call(state.uc_emu_stop, engine, 0, 0)


@macro
def _litter_stack(engine: int, state: Any) -> None:
    stack = _register(engine, state, UC_RISCV_REG_SP)
    low = min(stack, state.last_stack) - _UNSEEN_FRAME_BYTES
    state.last_stack = stack
    if low >= STACK_START and stack <= STACK_END:
        array_at(state.memory + low, stack - low, np.uint8)[:] = state.litter


@macro
def _cross_library_border(state: Any, address: int) -> None:
    links = _by_parcel(state, state.links)
    if address < state.library_start:
        if links[_parcel(state, state.last_end)] != FUNCTION_START:
            links[_parcel(state, state.last_end)] = state.library_call
    elif links[_parcel(state, address)] != FUNCTION_START:
        state.library_call = links[_parcel(state, address)]
    else:
        site = state.last_end - 2
        number = newest = links[_parcel(state, site)]
        while number and element(state.library_calls, number, LIBRARY_CALL).entry != address:
            number = element(state.library_calls, number, LIBRARY_CALL).older
        if not number and state.library_call_count + 1 < MOST_LIBRARY_CALLS:
            state.library_call_count += 1
            number = links[_parcel(state, site)] = state.library_call_count
            made = element(state.library_calls, number, LIBRARY_CALL)
            made.site, made.entry, made.older = site, address, newest
        state.library_call = number


@macro
def _charge(state: Any, start: int, end: int, cycles_each: int) -> None:
    if not (state.passes and state.measuring):
        return
    if state.nest or start >= state.library_start:
        instructions = (_counts_before(state, end) - _counts_before(state, start)) & _LOW_HALF
        cycles = instructions * cycles_each
        if not state.nest:
            library_call = element(state.library_calls, state.library_call, LIBRARY_CALL)
            library_call.cycles += cycles
        elif element(state.nests, state.nest - 1, NEST).is_looping:
            element(state.nests, state.nest - 1, NEST).looping += cycles
        else:
            element(state.nests, state.nest - 1, NEST).launching += cycles
    else:
        passes = _by_parcel(state, state.passes)
        passes[_parcel(state, start)] += cycles_each
        passes[_parcel(state, end)] -= cycles_each


@macro
def _handle(engine: int, state: Any, event: Any, now: int) -> None:
    """`now` is the start of its instruction, or the end if that is a nest's last mark."""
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
        nest = element(state.nests, event.nest, NEST)
        if event.kind == Mark.ENTER.value:
            nest.entered += 1
            nest.entered_at = now
            nest.is_looping = nest.check = 0
            nest.outer, state.nest = state.nest, event.nest + 1
        elif event.kind == CHECKS:
            nest.check = max(nest.check, event.check + 1)  # an early label may have slid here
            element(state.checks, event.check, CHECK).reached_in = nest.entered
        elif event.kind == Mark.ON_HOST.value:
            nest.on_host += 1
            nest.is_looping = 1
            if nest.check:
                element(state.checks, nest.check - 1, CHECK).declined += 1
        else:
            nest.cycles += now - nest.entered_at
            state.nest = nest.outer


@callback(types.void, types.int64, types.int64, types.uint32, types.int64)
def _on_block(engine: int, address: int, size: int, data: int) -> None:
    state = element(data, 0, STATE)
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
    if state.passes:
        if (address >= state.library_start) != (state.last_end > state.library_start):
            _cross_library_border(state, address)
        state.last_end = end
    if state.step:
        return
    first, last = _counts_before(state, address), _counts_before(state, end)
    charged, each = address, state.cycles_per_instruction
    for number in range(first >> 32, last >> 32):
        event = element(state.events, number, EVENT)
        # A nest's last mark is one of its own instructions.
        leaves = event.kind == Mark.LEAVE.value
        border = max(charged, event.address + 2 * leaves)
        _charge(state, charged, border, each)
        charged = border
        into_block = (_counts_before(state, event.address) - first) & _LOW_HALF
        _handle(engine, state, event, state.cycles + (into_block + leaves) * each)
    _charge(state, charged, end, each)
    state.cycles += ((last - first) & _LOW_HALF) * each


def _on_instruction(engine: int, address: int, size: int, data: int) -> None:
    """Counts in place of `_on_block`, where each instruction takes its own time."""
    state = element(data, 0, STATE)
    number, last = _counts_before(state, address) >> 32, _counts_before(state, address + 2) >> 32
    while number < last and element(state.events, number, EVENT).kind != Mark.LEAVE.value:
        _handle(engine, state, element(state.events, number, EVENT), state.cycles)
        number += 1
    state.size = size
    call(state.step, engine, address, data)
    _charge(state, address, address + 2, state.elapsed)
    state.cycles += state.elapsed
    for leaving in range(number, last):
        _handle(engine, state, element(state.events, leaving, EVENT), state.cycles)


@cache
def _instruction_hook() -> Any:
    """Compiled only for a machine that needs it."""
    return callback(types.void, types.int64, types.int64, types.uint32, types.int64)(
        _on_instruction
    )


@callback(types.void, types.int64, types.uint32, types.int64)
def _on_exception(engine: int, number: int, data: int) -> None:
    state = element(data, 0, STATE)
    state.detail = number
    _stop(engine, state, Stop.EXCEPTION.value)


@callback(
    types.boolean, types.int64, types.int32, types.int64, types.int32, types.int64, types.int64
)
def _on_bad_access(engine: int, kind: int, address: int, size: int, value: int, data: int) -> bool:
    state = element(data, 0, STATE)
    if state.reason != Stop.BAD_ACCESS.value:  # a split access faults byte by byte
        state.reason = Stop.BAD_ACCESS.value
        state.detail = kind
        state.address = address
    return False


def install_hooks(emulator: Any, state: NDArray[Any]) -> None:
    for name in ("uc_reg_read", "uc_emu_stop"):
        state[name] = function_address(name)
    add_hook(emulator, UC_HOOK_BLOCK, _on_block, state)
    add_hook(emulator, UC_HOOK_INTR, _on_exception, state)
    add_hook(emulator, UC_HOOK_MEM_INVALID, _on_bad_access, state)
    if state["step"][0]:
        span = int(state["code_start"][0]), int(state["code_end"][0]) - 1
        add_hook(emulator, UC_HOOK_CODE, _instruction_hook(), state, span)
