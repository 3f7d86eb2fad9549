"""Calling one function of a package with numbers and numpy arrays, by the RISC-V convention."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from cgra.arch.errors import InputError, RunError
from cgra.sim.host import Host

_FLOAT_REGISTERS = 8
_NAN_BOX = 0xFFFF_FFFF << 32
# Behind each array, to catch a size argument that is larger than the array.
_CANARY = bytes(range(0x80, 0xC0))


@dataclass(frozen=True)
class Argument:
    name: str
    value: np.generic | NDArray[Any]  # an array is passed as a pointer
    is_scratch: bool = False  # what the function leaves in it is no result


@dataclass(frozen=True)
class Call:
    symbol: str
    arguments: Sequence[Argument]
    result: str | None  # a dtype


@dataclass
class Outcome:
    value: bool | int | float | None = None
    # The arrays as the function left them, by position among the arguments.
    arrays: dict[int, NDArray[Any]] = field(default_factory=dict)


@dataclass
class _Block:
    """Arrays that share memory in Python, and so must share it on the host."""

    low: int
    high: int
    offsets: dict[int, int]  # of each array, by position
    address: int = 0


def perform_call(host: Host, call: Call) -> Outcome:
    """Start the program, call the function in place of main, and exit."""
    host.run(until=host.program.address_of("main"))
    arrays = {
        position: argument.value
        for position, argument in enumerate(call.arguments)
        if isinstance(argument.value, np.ndarray)
    }
    blocks = _blocks(call, arrays)
    addresses = {}
    for block in blocks:
        block.address = _allocate(host, block.high - block.low)
        for position, offset in block.offsets.items():
            addresses[position] = block.address + offset
            _array_at(host, addresses[position], arrays[position])[...] = arrays[position]
    integers: list[int] = []
    floats: list[int] = []
    for position, argument in enumerate(call.arguments):
        value = argument.value
        if isinstance(value, np.ndarray):
            integers.append(addresses[position])
        elif value.dtype.kind == "f":
            bits = int.from_bytes(value.tobytes(), "little") | _NAN_BOX * (value.itemsize == 4)
            (floats if len(floats) < _FLOAT_REGISTERS else integers).append(bits)
        else:  # even an unsigned 32-bit number travels sign-extended
            integers.append((value.view(np.int32) if value.itemsize == 4 else value).item())
    words = host.call(call.symbol, integers, floats)
    if host.exit_status is not None:
        raise RunError(f"the program exited with status {host.exit_status} instead of returning")
    _check_canaries(host, call, blocks)
    outcome = Outcome(_result(call.result, *words))
    for position, array in arrays.items():
        if call.arguments[position].is_scratch:
            _array_at(host, addresses[position], array)[...] = 0
        outcome.arrays[position] = _array_at(host, addresses[position], array).copy()
    host.call("exit", [0])
    return outcome


def _blocks(call: Call, arrays: dict[int, NDArray[Any]]) -> list[_Block]:
    packed = {position: array for position, array in arrays.items() if array.flags.c_contiguous}
    blocks: list[_Block] = []
    for (low, high), position in sorted((byte_bounds(a), at) for at, a in packed.items()):
        if not blocks or low >= blocks[-1].high:
            blocks.append(_Block(low, high, {}))
        blocks[-1].high = max(blocks[-1].high, high)
        blocks[-1].offsets[position] = low - blocks[-1].low
    for position, array in arrays.items():
        if position in packed:
            continue
        for other in arrays:
            if other != position and np.shares_memory(array, arrays[other]):
                raise InputError(
                    f"{call.arguments[position].name} is not contiguous and overlaps "
                    f"{call.arguments[other].name}; pass a copy"
                )
        blocks.append(_Block(0, array.nbytes, {position: 0}))
    # In the arguments' order, so that cycles do not depend on where Python put the arrays.
    return sorted(blocks, key=lambda block: min(block.offsets))


def _allocate(host: Host, size: int) -> int:
    address = host.call("malloc", [size + len(_CANARY)])[0]
    if not address:
        raise RunError(f"an array of {size >> 20:,} MiB does not fit in the host's memory")
    address = host.call("realloc", [address, max(size, 1)])[0]  # shrinks in place
    host.memory.put(address + size, _CANARY)
    return address


def _check_canaries(host: Host, call: Call, blocks: Sequence[_Block]) -> None:
    for block in blocks:
        size = block.high - block.low
        if host.memory.view(block.address + size, len(_CANARY)).tobytes() != _CANARY:
            last = call.arguments[max(block.offsets, key=block.offsets.__getitem__)]
            raise RunError(
                f"the function wrote past the end of {last.name}, which has "
                f"{last.value.size:,} elements"
            )


def _array_at(host: Host, address: int, like: NDArray[Any]) -> NDArray[Any]:
    return np.ndarray(like.shape, like.dtype, host.memory.bytes, address)


def _result(dtype: str | None, integer: int, floating: int) -> bool | int | float | None:
    if dtype is None:
        return None
    if dtype == "bool":
        return bool(integer & 1)
    bits = floating if dtype.startswith("float") else integer
    value: int | float = np.frombuffer(bits.to_bytes(8, "little"), dtype)[0].item()
    return value
