"""The ranges of a memory operation's fields, for graphs that come from outside."""

from collections.abc import Iterator

from cgra.arch.context import BASES, MAX_LANES, PATTERNS, STREAM_OFFSET_BITS, Stream
from cgra.arch.control import MAX_LEVELS
from cgra.mapper.graph import BankUse, Node

_OFFSET_LIMIT = 1 << STREAM_OFFSET_BITS - 1
_BANK_LIMIT = 1 << 40
_LARGEST_SHIFT = 7

_Field = tuple[str, float, int, int]  # its name, its value, and the least and most that it may be


def access_problem(node: Node) -> str | None:
    if node.stream and node.stream.size not in (1, 2, 4, 8):
        return f"stream size must be 1, 2, 4 or 8, not {node.stream.size}"
    if node.stream and len(node.stream.lanes) > MAX_LEVELS:
        return f"stream lanes must be at most {MAX_LEVELS} numbers"
    fields = [*_stream_fields(node.stream)] if node.stream else []
    fields += _bank_fields(node.bank) if node.bank else ()
    for name, value, least, most in fields:
        if not least <= value <= most:
            return f"{name} must be from {least} to {most}, not {value}"
    return None


def _stream_fields(stream: Stream) -> Iterator[_Field]:
    yield "stream base", stream.base, 0, BASES - 1
    yield "stream pattern", stream.pattern, 0, PATTERNS - 1
    yield "stream offset", stream.offset, -_OFFSET_LIMIT, _OFFSET_LIMIT - 1
    yield "stream shift", stream.shift, 0, _LARGEST_SHIFT
    yield "stream first", stream.first, 0, MAX_LEVELS
    yield "stream last", stream.last, 0, MAX_LEVELS
    for lane in stream.lanes:
        yield "stream lanes", lane, 0, MAX_LANES - 1


def _bank_fields(bank: BankUse) -> Iterator[_Field]:
    yield "bank group", bank.group or 0, -_BANK_LIMIT, _BANK_LIMIT
    yield "bank offset", bank.offset, -_BANK_LIMIT, _BANK_LIMIT
    yield "bank stride", bank.stride, -_BANK_LIMIT, _BANK_LIMIT
    yield "bank granule", bank.granule, -_BANK_LIMIT, _BANK_LIMIT
    yield "bank activity", bank.activity, 0, 1
