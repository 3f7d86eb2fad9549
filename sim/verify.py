"""Did a run leave what the same executable leaves with offloading off?

Memory has no types, so a word counts as a floating-point number only under strict conditions: two
NaNs are equal if one is RISC-V's canonical NaN, which no small integer resembles, and a tolerance
applies only to normal numbers.
"""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cgra.sim.host import Host
from cgra.sim.host_memory import MAPPINGS_END, PAGE_BYTES

# The runtime's and the launchers' own variables are not the program's data.
_PRIVATE_PREFIX = "__cgra_"
_CHUNK_BYTES = 1 << 22
_NUMBER = re.compile(rb"([-+]?(?:\d+\.\d*|\.\d+|\d+)(?:[eE][-+]?\d{1,4})?)")
_SHOWN_BYTES = 70


def first_difference(run: Host, reference: Host, tolerance: float) -> str | None:
    """Memory comes first, since it says where a wrong answer began."""
    return next(_differences(run, reference, tolerance), None)


def _differences(run: Host, reference: Host, tolerance: float) -> Iterator[str]:
    for start, end in _data_ranges(run, reference):
        for low in range(start - start % 8, end, _CHUNK_BYTES):
            high = min(low + _CHUNK_BYTES, end + -end % 8)
            found, wanted = run.memory.bytes[low:high], reference.memory.bytes[low:high]
            for offset in differing_bytes(found, wanted, tolerance):
                if start <= low + offset < end:
                    word = slice(offset - offset % 4, offset - offset % 4 + 4)
                    yield (
                        f"{_describe(reference, low + int(offset))}: its 32-bit word is "
                        f"{_show(found[word])}, and {_show(wanted[word])} with offloading off"
                    )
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
        elif difference := text_difference(bytes(content), bytes(other), tolerance):
            yield f"{name}, {difference}"
    if run.exit_status != reference.exit_status:
        status, other_status = run.exit_status, reference.exit_status
        yield f"the exit status is {status}, and {other_status} with offloading off"


def _data_ranges(run: Host, reference: Host) -> Iterator[tuple[int, int]]:
    program = run.program
    private = sorted(
        (symbol.address, symbol.address + symbol.size)
        for symbol in program.symbols
        if symbol.name.startswith(_PRIVATE_PREFIX)
    )
    for segment in program.segments:
        start, end = segment.address, segment.address + segment.size
        for low, high in private:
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
        same = _are_equal_numbers(found.view(dtype), wanted.view(dtype), tolerance)
        differs &= ~np.repeat(same, np.dtype(dtype).itemsize)
    if tolerance:
        # Printed numbers linger in the buffers of streams; the output itself is compared later.
        differs &= ~(_is_text(found) & _is_text(wanted))
    return np.flatnonzero(differs)


def _are_equal_numbers(a: NDArray[Any], b: NDArray[Any], tolerance: float) -> NDArray[np.bool_]:
    bits = f"u{a.itemsize}"
    canonical = np.array(np.nan, a.dtype).view(bits) << 1  # without the sign
    with np.errstate(all="ignore"):
        same: NDArray[np.bool_] = np.isnan(a) & np.isnan(b)
        same &= (a.view(bits) << 1 == canonical) | (b.view(bits) << 1 == canonical)
        if tolerance:
            error, size = np.abs(a - b), np.maximum(np.abs(a), np.abs(b))
            is_normal = np.isfinite(error) & (size >= np.finfo(a.dtype).tiny)
            close = is_normal & (error <= tolerance * size)
            # A sum that cancels has the error of its neighbours, which did not, but not their size.
            rounded = size[close & (error > 0)]
            usual = np.median(rounded) if len(rounded) else 0
            same |= close | (is_normal & (error <= tolerance * usual))
    return same


def _is_text(memory: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Bytes in a stretch of nothing but digits and lower-case text, which numbers seldom are."""
    alphabet = np.frombuffer(b"\0\t\n 0123456789+-.,:=()[]abcdefghijklmnopqrstuvwxyz", np.uint8)
    is_textual = np.isin(memory, alphabet)
    is_digit = (memory >= ord("0")) & (memory <= ord("9"))
    digits_nearby = np.convolve(is_digit & np.roll(is_digit, 1), np.ones(5), "same") >= 2
    result: NDArray[np.bool_] = is_textual & (memory != 0) & digits_nearby
    return result


def text_difference(found: bytes, wanted: bytes, tolerance: float) -> str | None:
    if found == wanted:
        return None
    lines = zip_longest(found.split(b"\n"), wanted.split(b"\n"))
    for number, (line, other) in enumerate(lines, 1):
        if line is None or other is None:
            return f"line {number}: it ends in only one of the runs"
        if line != other and not _say_the_same(line, other, tolerance):
            shown, expected = (repr(each[:_SHOWN_BYTES])[1:] for each in (line, other))
            return f"line {number}: {shown}, and {expected} with offloading off"
    return None


def _say_the_same(line: bytes, other: bytes, tolerance: float) -> bool:
    parts, others = (_NUMBER.split(each.replace(b"-nan", b"nan")) for each in (line, other))
    if not tolerance or len(parts) != len(others):
        return parts == others
    words = all(a.split() == b.split() for a, b in zip(parts[::2], others[::2], strict=True))
    numbers = zip(parts[1::2], others[1::2], strict=True)
    return words and all(_are_close(a, b, tolerance) for a, b in numbers)


def _are_close(text: bytes, other: bytes, tolerance: float) -> bool:
    if not re.search(rb"[.eE]", text + other):
        return text == other
    a, b = Decimal(text.decode()), Decimal(other.decode())
    last_digit = Decimal(10) ** min(int(a.as_tuple().exponent), int(b.as_tuple().exponent))
    return abs(a - b) <= Decimal(tolerance) * max(abs(a), abs(b)) + last_digit


def _show(word: NDArray[np.uint8]) -> str:
    return f"{word.view(np.uint32)[0]:#010x}"


def _describe(host: Host, address: int) -> str:
    if symbol := host.program.symbol_at(address):
        return f"byte {address - symbol.address:,} of {symbol.name}"
    # The runtime's heap.h: a table of (start, stride) by page, and slots headed by (data, size).
    if spans := host.program.find("__cgra_spans"):
        entry = host.memory.view(spans.address + address // PAGE_BYTES * 8, 8)
        start, stride = entry.view(np.uint32).tolist()
        if stride:
            head = host.memory.view(address - (address - start) % stride, 8)
            data, size = head.view(np.uint32).tolist()
            if 0 <= address - data < size:
                return f"byte {address - data:,} of the heap block of {size:,} bytes at {data:#x}"
    return f"the byte at {address:#x}"
