"""The host's `fmin` and `fmax` as the ISA has them: a NaN loses to a number, even if it signals.

The emulator follows version 2.1 of the F extension, in which a signalling NaN wins. So a hook looks
at the operands before each such instruction, and corrects the result before the next one. The code
itself is untouched, and so are its counts and its exception flags.
"""

from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray
from unicorn import UC_HOOK_CODE
from unicorn.riscv_const import UC_RISCV_REG_F0

from cgra.arch.jit import callback, macro
from cgra.sim.host_native import add_hook, call, element, function_address, record
from cgra.sim.host_program import HostProgram

_FIELDS = (
    "word",  # a register on its way in or out; first, so that it lies at the state's address
    "target",  # the register to correct, or 0
    "parcels",  # where address 0 of the code would lie in this process
    "uc_reg_read",
    "uc_reg_write",
)
_STATE = record(*_FIELDS)
# The bits that the four instructions share.
_MASK, _MATCH = 0xFC00_607F, 0x2800_0053
# The emulator searches all its hooks each time, so instructions this close share one.
_NEAR_BYTES = 64


@macro
def _operand(engine: int, data: int, number: int) -> Any:
    state = element(data, 0, _STATE)
    call(state.uc_reg_read, engine, UC_RISCV_REG_F0 + (number & 31), data)
    return state.word


@macro
def _is_nan(word: int, is_double: int) -> bool:
    return word & (1 << 63) - 1 > 0x7FF << 52 if is_double else word & (1 << 31) - 1 > 0xFF << 23


@callback(types.void, types.int64, types.int64, types.uint32, types.int64)
def _on_instruction(engine: int, address: int, size: int, data: int) -> None:
    state = element(data, 0, _STATE)
    if state.target:
        call(state.uc_reg_write, engine, state.target, data)
        state.target = 0
    if size != 4:
        return
    at = state.parcels + address
    code: Any = np.int64(element(at, 0, np.uint16)) | np.int64(element(at, 1, np.uint16)) << 16
    if code & _MASK == _MATCH:
        a, b = _operand(engine, data, code >> 15), _operand(engine, data, code >> 20)
        a_is_nan = _is_nan(a, code >> 25 & 1)
        if a_is_nan != _is_nan(b, code >> 25 & 1):
            state.word = b if a_is_nan else a
            state.target = UC_RISCV_REG_F0 + (code >> 7 & 31)


def correct_minima(emulator: Any, program: HostProgram) -> NDArray[Any]:
    """Install the hooks. They use the array that is returned for as long as the emulator runs."""
    state, code = np.zeros(1, _STATE), program.code
    state["parcels"] = np.frombuffer(code.content, np.uint8).ctypes.data - code.address
    for name in ("uc_reg_read", "uc_reg_write"):
        state[name] = function_address(name)
    places = find_instructions(program, _MASK, _MATCH)
    for group in np.split(places, np.flatnonzero(np.diff(places) > _NEAR_BYTES) + 1):
        if len(group):
            span = int(group[0]), int(group[-1]) + 4
            add_hook(emulator, UC_HOOK_CODE, _on_instruction, state, span)
    return state


def find_instructions(program: HostProgram, mask: int, match: int) -> NDArray[np.intp]:
    """The addresses of the 4-byte instructions that have the bits of `match` under `mask`."""
    starts = program.instruction_starts()
    parcels = np.frombuffer(program.code.content, "<u2", len(starts)).astype(np.uint32)
    matches = (parcels[:-1] | parcels[1:] << 16) & mask == match
    return program.code.address + 2 * np.flatnonzero(starts[:-1] & matches)
