"""The timing of a host that is not ideal: single issue, in order, with a scoreboard.

The emulator computes; `_step` is told of each instruction just before, and says how long it takes.
docs/host.md has the rules. Times here are the host's own cycles, but for `elapsed`.
"""

from typing import Any

import numpy as np
from numba import types
from unicorn.riscv_const import UC_RISCV_REG_A7, UC_RISCV_REG_X0

from cgra.arch.abi import LAUNCH_CALL
from cgra.arch.host import CACHES
from cgra.arch.host_timing import HostTiming
from cgra.arch.jit import callback, macro
from cgra.arch.machine import LINE_BYTES
from cgra.sim import host_caches as caches
from cgra.sim import host_decode
from cgra.sim.host_decode import DECODED, REGISTERS, Kind
from cgra.sim.host_native import (
    STEP_FIELDS,
    call,
    element,
    function_address,
    record,
)
from cgra.sim.host_program import Segment

_STATE = np.dtype(
    record(
        "word",  # a register on its way in; first, so that it lies at the state's address
        "uc_reg_read",
        # Addresses. `decoded` is where address 0 of the code would have its row.
        *("decoded", "memory", "counters"),
        *("cycles_per_instruction", "last_counter", "penalty", "memory_latency", "line_cycles"),
        # `host_cycles` take as long as `array_cycles`. `phase` is what is left of the last.
        *("host_cycles", "array_cycles", "phase"),
        "now",  # the first cycle in which the next instruction can issue
        "fetched",  # the line of the last one
        *("branch", "after_branch"),  # its address and the next, if it was a conditional branch
        *("instructions", "mispredictions", "flush_cycles"),  # of the measured code
    ).descr
    # `ready` and `free` are the first cycles with each register's result, and a divider's room.
    + [(name, np.int64, len(Kind)) for name in ("latency", "free")]
    + [("ready", np.int64, REGISTERS)]
)
_STEP = record(*STEP_FIELDS)
_COUNTER = record("count")  # of the branch predictor
_WEAKLY_TAKEN, _STRONGLY_TAKEN = 2, 3
_LINE_BITS = LINE_BYTES.bit_length() - 1
_ANY_LINE = (1 << 64 - _LINE_BITS) - 1  # so that a wild pointer is no empty tag


@macro
def _register(engine: int, data: int, number: int) -> Any:
    state = element(data, 0, _STATE)
    call(state.uc_reg_read, engine, number, data)
    return state.word


@macro
def _was_mispredicted(state: Any, address: int) -> Any:
    """The branch before the instruction at `address`."""
    counter = element(state.counters, state.branch >> 1 & state.last_counter, _COUNTER)
    taken = address != state.after_branch
    wrong = taken != (counter.count >= _WEAKLY_TAKEN)
    counter.count = min(counter.count + 1, _STRONGLY_TAKEN) if taken else max(counter.count - 1, 0)
    return wrong


@macro
def _fetch(state: Any, memory: Any, address: int, size: int) -> Any:
    cycles = 0
    if state.branch and state.penalty and _was_mispredicted(state, address):
        state.mispredictions += memory.counts
        cycles += state.penalty
    for line in range(address >> _LINE_BITS, (address + size - 1 >> _LINE_BITS) + 1):
        if line != state.fetched:
            state.fetched = line
            cycles += caches.access(memory, caches.INSTRUCTIONS, line, 0)
    return cycles


@macro
def _access(memory: Any, address: int, size: int, writes: int) -> Any:
    line = address >> _LINE_BITS & _ANY_LINE
    cycles = caches.access(memory, caches.DATA, line, writes)
    if address % LINE_BYTES + size > LINE_BYTES:
        cycles += caches.access(memory, caches.DATA, line + 1, writes)
    return cycles


@macro
def _flush(state: Any, memory: Any) -> Any:
    lines = caches.flush(memory)
    on_path = lines * state.line_cycles + state.memory_latency if lines else 0
    cycles = max(-(-on_path * state.host_cycles // state.array_cycles), lines)
    state.flush_cycles += memory.counts * cycles
    return cycles


@callback(types.void, types.int64, types.int64, types.int64)
def _step(engine: int, address: int, data: int) -> None:
    step = element(data, 0, _STEP)
    state = element(step.pipeline, 0, _STATE)
    memory = element(state.memory, 0, caches.MEMORY)
    memory.counts = step.measuring
    row, ready = element(state.decoded, address >> 1, DECODED), state.ready
    issue = state.now + _fetch(state, memory, address, step.size)
    issue = max(issue, ready[row.first], ready[row.second], ready[row.third])
    issue = max(issue, ready[row.target], state.free[row.kind])
    if row.bytes:
        base = _register(engine, step.pipeline, UC_RISCV_REG_X0 + row.first)
        issue += _access(memory, base + row.offset, row.bytes, int(row.kind == Kind.STORE.value))
    elif row.kind == Kind.SYSTEM_CALL.value:
        for number in range(REGISTERS):
            issue = max(issue, ready[number])
        if _register(engine, step.pipeline, UC_RISCV_REG_A7) == LAUNCH_CALL:
            issue += _flush(state, memory)
    elif row.kind == Kind.DIVIDE.value or row.kind == Kind.FLOAT_DIVIDE.value:
        state.free[row.kind] = issue + state.latency[row.kind]
    if row.target:
        ready[row.target] = issue + state.latency[row.kind]
    state.branch = address if row.kind == Kind.BRANCH.value else 0
    state.after_branch = address + step.size

    cycles = issue + state.cycles_per_instruction - state.now
    state.now += cycles
    state.instructions += step.measuring
    step.elapsed, state.phase = divmod(state.phase + cycles * state.array_cycles, state.host_cycles)


class Pipeline:
    """The state of one run, at `address`, for the native function at `step`."""

    def __init__(self, timing: HostTiming, code: Segment) -> None:
        host, predictor = timing.host, timing.host.branch_predictor
        self._host = host
        self._decoded = host_decode.decode(code.content)
        self._counters = np.full(predictor.entries if predictor else 1, _WEAKLY_TAKEN, _COUNTER)
        self._memory, self._caches, self._tags = caches.new_memory(timing)
        state = self._state = np.zeros(1, _STATE)
        state["uc_reg_read"] = function_address("uc_reg_read")
        state["decoded"] = self._decoded.ctypes.data - code.address // 2 * DECODED.itemsize
        state["memory"], state["counters"] = self._memory.ctypes.data, self._counters.ctypes.data
        state["cycles_per_instruction"] = host.cycles_per_instruction
        state["last_counter"] = len(self._counters) - 1
        state["penalty"] = predictor.penalty if predictor else 0
        state["memory_latency"], state["line_cycles"] = timing.memory_latency, timing.line_cycles
        state["host_cycles"], state["array_cycles"] = host.clock.as_integer_ratio()
        for name, cycles in host.latency:
            state["latency"][0, Kind[name.upper()]] = cycles
        state["latency"][0, Kind.STORE] = host.latency.load
        self.address: int = state.ctypes.data
        self.step: int = _step.address

    def counts(self) -> dict[str, Any]:
        """The report's "host"."""
        rows = {name: self._caches[CACHES.index(name)] for name in self._host.caches}
        state = self._state[0]
        return {
            "instructions": int(state["instructions"]),
            "mispredictions": int(state["mispredictions"]),
            "flush_cycles": int(state["flush_cycles"]) // self._host.clock,
            "main_memory_lines": int(self._memory[0]["lines"]),
            "caches": {name: {x: int(rows[name][x]) for x in caches.COUNTS} for name in rows},
        }
