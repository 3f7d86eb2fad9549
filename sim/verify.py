"""Did a run leave what the same executable leaves with offloading off?

Memory has no types, so two NaNs are equal only if one is RISC-V's canonical NaN, which no small
integer resembles. A tolerance is for the packages that `cgra.sim.verify_tolerance` describes.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cgra.arch import abi
from cgra.sim.host import Host
from cgra.sim.host_call import Outcome
from cgra.sim.host_memory import MAPPINGS_END
from cgra.sim.host_program import PAGE_BYTES
from cgra.sim.verify_text import text_difference
from cgra.sim.verify_tolerance import differ_by_rounding, is_text

# The runtime's and the launchers' own variables are not the program's data.
_PRIVATE_PREFIX = "__cgra_"
_STREAM_BUFFER = "buf"  # as musl names those of the standard streams
_CHUNK_BYTES = 1 << 22
_CHECKSUM = re.compile(rb"(?<![\w.])(?:0x)?(?=\d*[a-fA-F]|\d{16}\b)[0-9a-fA-F]{8,}\b")
_LITTER = (0x55, 0xAA)


class Ending(NamedTuple):
    """A run that is over."""

    host: Host
    outcome: Outcome


def first_difference(
    run: Host, reference: Host, tolerance: float, run_littered: Callable[[int], Host]
) -> str | None:
    """Memory comes first, since it says where a wrong answer began.

    Copying a structure copies its padding, which holds whatever was on the stack before, and
    launches leave other things there than loops do. Such bytes are no results. They are told by
    `run_littered`, which repeats the reference run with a given byte in all unused stack.
    """
    comparison = _Comparison(run, reference, tolerance, cache(run_littered))
    # Output that differs leaves its trace in the streams' buffers, which explain nothing.
    symbols = run.program.symbols
    buffers = [(s.address, s.address + s.size) for s in symbols if s.name == _STREAM_BUFFER]
    private = [
        (s.address, s.address + s.size) for s in symbols if s.name.startswith(_PRIVATE_PREFIX)
    ]
    return (
        comparison.in_memory(data_ranges(run, reference, sorted(buffers + private)))
        or next(_output_differences(run, reference, tolerance, comparison.is_rounded), None)
        or comparison.in_memory(buffers)
    )


@dataclass
class _Comparison:
    run: Host
    reference: Host
    tolerance: float
    run_littered: Callable[[int], Host]
    is_rounded: bool = False  # whether some difference so far has passed as rounding

    def in_memory(self, ranges: Iterable[tuple[int, int]]) -> str | None:
        for start, end in ranges:
            for low in range(start, end, _CHUNK_BYTES):
                if (address := self._first_address(low, min(low + _CHUNK_BYTES, end))) is not None:
                    words = f"{_word(self.run, address)}, and {_word(self.reference, address)}"
                    place = describe(self.reference, address)
                    return f"{place}: its 32-bit word is {words} with offloading off"
        return None

    def _first_address(self, start: int, end: int) -> int | None:
        first = start - start % 8
        words = first, end + -end % 8 - first
        found, wanted = self.run.memory.view(*words), self.reference.memory.view(*words)
        if self.tolerance and not np.array_equal(found, wanted):
            by_rounding = differ_by_rounding(found, wanted, self.tolerance)
            self.is_rounded |= bool(by_rounding[found != wanted].any())
        addresses = first + differing_bytes(found, wanted, self.tolerance)
        addresses = addresses[(start <= addresses) & (addresses < end)]
        if len(addresses):
            one, other = (self.run_littered(byte).memory.take(addresses) for byte in _LITTER)
            addresses = addresses[(one != _LITTER[0]) | (other != _LITTER[1])]
        return int(addresses[0]) if len(addresses) else None


def _output_differences(
    run: Host, reference: Host, tolerance: float, is_rounded: bool
) -> Iterator[str]:
    outputs: dict[str, tuple[bytearray | None, bytearray | None]] = {
        "standard output": (run.files.stdout.content, reference.files.stdout.content),
        "standard error": (run.files.stderr.content, reference.files.stderr.content),
    }
    written, expected = run.files.changed(), reference.files.changed()
    for path in written | expected:
        outputs[str(path)] = (written.get(path), expected.get(path))
    for name, (content, other) in outputs.items():
        if content is None or other is None:
            if content != other:
                yield f"{name} is written in only one of the runs"
            continue
        texts = bytes(content), bytes(other)
        if is_rounded:  # a checksum of numbers that have passed cannot be expected to agree
            texts = _CHECKSUM.sub(b"checksum", content), _CHECKSUM.sub(b"checksum", other)
        if difference := text_difference(*texts, tolerance):
            yield f"{name}, {difference}"
    if run.exit_status != reference.exit_status:
        status, other_status = run.exit_status, reference.exit_status
        yield f"the exit status is {status}, and {other_status} with offloading off"


def data_ranges(
    run: Host, reference: Host, skipped: Sequence[tuple[int, int]] = ()
) -> Iterator[tuple[int, int]]:
    for segment in run.program.segments:
        start, end = segment.address, segment.address + segment.size
        for low, high in skipped:
            if start <= low < end:
                yield start, low
                start = high
        yield start, end
    yield run.memory.heap_start, max(run.memory.heap_end, reference.memory.heap_end)
    yield min(run.memory.mappings_start, reference.memory.mappings_start), MAPPINGS_END


def differing_bytes(
    found: NDArray[np.uint8], wanted: NDArray[np.uint8], tolerance: float
) -> NDArray[np.intp]:
    """The offsets at which two pieces of memory, of whole 8-byte words, differ in earnest."""
    if np.array_equal(found.view(np.uint64), wanted.view(np.uint64)):
        return np.empty(0, np.intp)
    differs = found != wanted
    for dtype in (np.float32, np.float64):
        same = _are_nans(found.view(dtype), wanted.view(dtype))
        differs &= ~np.repeat(same, np.dtype(dtype).itemsize)
    if tolerance:
        differs &= ~differ_by_rounding(found, wanted, tolerance)
        # Printed numbers linger in the buffers of streams; the output itself is compared later.
        differs &= ~(is_text(found) & is_text(wanted))
    return np.flatnonzero(differs)


def _are_nans(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.bool_]:
    bits = f"u{a.itemsize}"
    canonical = np.array(np.nan, a.dtype).view(bits) << 1  # without the sign
    one_is_canonical = (a.view(bits) << 1 == canonical) | (b.view(bits) << 1 == canonical)
    both: NDArray[np.bool_] = np.isnan(a) & np.isnan(b) & one_is_canonical
    return both


def _word(host: Host, address: int) -> str:
    return f"{host.memory.view(address - address % 4, 4).view(np.uint32)[0]:#010x}"


def describe(host: Host, address: int) -> str:
    if symbol := host.program.symbol_at(address):
        return f"byte {address - symbol.address:,} of {symbol.name}"
    # The runtime's heap.h: a table of (start, stride) by page, and slots headed by (data, size).
    if spans := host.program.find("__cgra_spans"):
        entry = host.memory.view(spans.address + address // PAGE_BYTES * 8, 8)
        start, stride = entry.view(np.uint32).tolist()
        if stride and abi.MEMORY_START <= start <= address:  # the program may have overwritten it
            head = host.memory.view(address - (address - start) % stride, 8)
            data, size = head.view(np.uint32).tolist()
            if 0 <= address - data < size:
                return f"byte {address - data:,} of the heap block of {size:,} bytes at {data:#x}"
    return f"the byte at {address:#x}"
