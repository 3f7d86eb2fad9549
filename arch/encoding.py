"""Configurations as bits: a header, a directory, then one segmented record for each tile in use.

A record stores a segment only in the slots where it differs from the slot before, cyclically. The
header narrows the fields that a configuration does not fill. Each tile can find its record from
the directory and unpack it a slot a cycle. Bits are packed from the low end of byte 0.
"""

from collections.abc import Iterable
from dataclasses import astuple, dataclass

from cgra.arch.context import (
    BASES,
    MAX_LANES,
    PARAMETERS,
    PATTERNS,
    STREAM_OFFSET_BITS,
    Configuration,
    Stream,
    TileConfig,
    WordLayout,
    bits_for,
    word_layout,
)
from cgra.arch.control import MAX_LEVELS
from cgra.arch.errors import InputError
from cgra.arch.fabric import Fabric, Tile
from cgra.arch.liveness import without_filling
from cgra.arch.ops import OP_BY_CODE, OPCODE_BITS, OPS

# Then a bit for each tile, set if it is in use; the opcodes, for which the op field's 1, 2, ...
# stand; and for each tile in use the bit position of its record.
HEADER = {
    "ii": 11,
    "stages": 13,
    "stage_bits": 4,
    "imm_bits": 5,
    "tag_bits": 4,
    "position_bits": 5,
    "opcodes": OPCODE_BITS,
}
# Each group follows a bit that says whether it is there. A missing group is all zeros.
STREAM_GROUPS = (
    {"log_size": 2, "signed": 1, "base": bits_for(BASES), "pattern": bits_for(PATTERNS)},
    {"offset": STREAM_OFFSET_BITS},
    {"shift": 3, "first": 3, "last": 3, "early": 1},
    {f"lane{level}": bits_for(MAX_LANES) for level in range(MAX_LEVELS)},
)
_SIGNED_FIELDS = ("imm", "offset")

Fields = dict[str, int]


class _Writer:
    def __init__(self) -> None:
        self.value = 0
        self.length = 0

    def put(self, value: int, bits: int, name: str) -> None:
        signed = name in _SIGNED_FIELDS
        if _width(value, signed) > bits or (value < 0 and not signed):
            raise ValueError(f"{name} = {value} does not fit in {bits} bits")
        self.value |= (value & ((1 << bits) - 1)) << self.length
        self.length += bits

    def put_fields(self, values: Fields, widths: Fields) -> None:
        for name, bits in widths.items():
            self.put(values[name], bits, name)

    def put_optional(self, present: bool, values: Fields, widths: Fields) -> None:
        self.put(present, 1, "flag")
        if present:
            self.put_fields(values, widths)


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.position = 0

    def take(self, bits: int, signed: bool = False) -> int:
        start, self.position = self.position, self.position + bits
        self.require(self.position <= 8 * len(self.data), "it ends too early")
        window = int.from_bytes(self.data[start // 8 : self.position // 8 + 1], "little")
        value = (window >> start % 8) & ((1 << bits) - 1)
        return value - (1 << bits) if signed and bits and value >> (bits - 1) else value

    def take_fields(self, widths: Fields) -> Fields:
        return {name: self.take(bits, name in _SIGNED_FIELDS) for name, bits in widths.items()}

    def require(self, holds: bool, problem: str) -> None:
        if not holds:
            raise InputError(f"bad configuration at bit {self.position}: {problem}")


def _width(value: int, signed: bool) -> int:
    if not signed or value == 0:
        return value.bit_length()
    return (~value if value < 0 else value).bit_length() + 1


def _layouts(fabric: Fabric) -> dict[bool, WordLayout]:
    return {is_pe: word_layout(fabric, is_pe) for is_pe in (True, False)}


def _stored_segments(layout: WordLayout, header: Fields) -> list[Fields]:
    """The widths of each segment's fields in a configuration with this header."""
    widths = layout.widths | {
        "op": header["opcodes"].bit_length(),
        "stage": header["stage_bits"],
        "imm": header["imm_bits"],
    }
    return [{name: widths[name] for name in segment} for segment in layout.segments]


def _count_widths(tile: Tile, fabric: Fabric, ii: int) -> Fields:
    """The fields that open a tile's record."""
    count_bits = bits_for(tile.registers + 1)
    accesses_memory = any(OPS[name].is_memory for name in tile.ops)
    return {
        "rotating": count_bits if fabric.machine.pe.rotating_registers else 0,
        "parameters": count_bits,
        "streams": bits_for(ii + 1) if accesses_memory else 0,
    }


def _named_words(config: TileConfig, layout: WordLayout) -> list[Fields]:
    return [dict(zip(layout.fields, word, strict=True)) for word in config.words]


def _changes(words: list[Fields], layout: WordLayout) -> list[list[bool]]:
    """By slot and segment: does it differ from the slot before?"""
    return [
        [any(word[name] != words[slot - 1][name] for name in names) for names in layout.segments]
        for slot, word in enumerate(words)
    ]


def _put_stream(out: _Writer, stream: Stream) -> None:
    values = vars(stream) | {"log_size": (1, 2, 4, 8).index(stream.size)}
    lanes = (*stream.lanes, *(0,) * MAX_LEVELS)
    values |= {f"lane{level}": lanes[level] for level in range(MAX_LEVELS)}
    for group in STREAM_GROUPS:
        out.put_optional(any(values[name] for name in group), values, group)


def _take_stream(source: _Reader) -> Stream:
    values: Fields = {}
    for group in STREAM_GROUPS:
        values |= source.take_fields(group) if source.take(1) else dict.fromkeys(group, 0)
    size = 1 << values.pop("log_size")
    signed, early = bool(values.pop("signed")), bool(values.pop("early"))
    lanes = tuple(values.pop(f"lane{level}") for level in range(MAX_LEVELS))
    return Stream(size=size, signed=signed, early=early, lanes=lanes, **values)


def _record(
    config: TileConfig, fabric: Fabric, layout: WordLayout, header: Fields, opcodes: list[int]
) -> _Writer:
    """Counts, parameter tags, a bit for each segment that varies, then slot k after stream k.

    A slot has a flag for each varying segment, and the segment's fields where that is set. Slot 0
    also has a flag for each constant segment, which is clear if the constant is zero.
    """
    ii, out = header["ii"], _Writer()
    if len(config.words) != ii or len(config.streams) > ii:
        raise ValueError(f"tile {config.tile} needs {ii} words and at most as many streams")
    counts = {
        "rotating": config.rotating,
        "parameters": len(config.parameters),
        "streams": len(config.streams),
    }
    out.put_fields(counts, _count_widths(fabric.tiles[config.tile], fabric, ii))
    for tag in config.parameters:
        out.put(tag, header["tag_bits"], "parameter")

    words = [word | {"op": opcodes.index(word["op"])} for word in _named_words(config, layout)]
    changes = _changes(words, layout)
    varies = [any(column) for column in zip(*changes, strict=True)]
    for flag in varies if ii > 1 else ():
        out.put(flag, 1, "flag")
    segments = _stored_segments(layout, header)
    for slot, word in enumerate(words):
        if slot < len(config.streams):
            _put_stream(out, config.streams[slot])
        for number, widths in enumerate(segments):
            if varies[number]:
                out.put_optional(changes[slot][number], word, widths)
            elif slot == 0:
                out.put_optional(any(word[name] for name in widths), word, widths)
    return out


def _take_record(
    source: _Reader, tile: Tile, fabric: Fabric, layout: WordLayout, header: Fields, ops: list[int]
) -> TileConfig:
    ii = header["ii"]
    counts = source.take_fields(_count_widths(tile, fabric, ii))
    for name, limit in (
        ("rotating", tile.registers),
        ("parameters", tile.registers),
        ("streams", ii),
    ):
        source.require(counts[name] <= limit, f"{tile.name} has {name} = {counts[name]}")
    parameters = tuple(source.take(header["tag_bits"]) for _ in range(counts["parameters"]))

    segments = _stored_segments(layout, header)
    varies = [ii > 1 and source.take(1) for _ in segments]
    streams = []
    stored: list[Fields] = [{} for _ in range(ii)]
    for slot in range(ii):
        if slot < counts["streams"]:
            streams.append(_take_stream(source))
        for number, widths in enumerate(segments):
            if (varies[number] or slot == 0) and source.take(1):
                stored[slot] |= source.take_fields(widths)

    word = dict.fromkeys(layout.fields, 0)
    for fields in stored:  # slot 0 inherits from the last slot
        word |= fields
    words = []
    for fields in stored:
        word |= fields
        source.require(word["op"] < len(ops), f"{tile.name} uses an opcode that is not listed")
        words.append(tuple((word | {"op": ops[word["op"]]}).values()))
    return TileConfig(tile.index, tuple(words), counts["rotating"], parameters, tuple(streams))


def _encode(config: Configuration, fabric: Fabric) -> tuple[_Writer, list[int]]:
    """The bits, and how many of them each tile's record and directory entry take."""
    numbers = [tile.tile for tile in config.tiles]
    if numbers != sorted(set(numbers)):
        raise ValueError("a configuration lists each tile once, in order")
    by_kind = _layouts(fabric)
    layouts = [by_kind[fabric.tiles[number].is_pe] for number in numbers]
    pairs = list(zip(config.tiles, layouts, strict=True))
    words = [word for tile, layout in pairs for word in _named_words(tile, layout)]
    opcodes = sorted({0, *(word["op"] for word in words)})
    needed = {
        "stage_bits": max((_width(word["stage"], False) for word in words), default=0),
        "imm_bits": max((_width(word["imm"], True) for word in words), default=0),
        "tag_bits": max(
            (t for tile in config.tiles for t in tile.parameters), default=0
        ).bit_length(),
    }
    # A value beyond the machine's field then fails to fit.
    header = {name: min(needed[name], bits) for name, bits in _widest(by_kind[True]).items()}
    header |= {"ii": config.ii, "stages": config.stages, "opcodes": len(opcodes) - 1}
    records = [_record(tile, fabric, layout, header, opcodes) for tile, layout in pairs]

    position = sum(HEADER.values()) + len(fabric.tiles) + OPCODE_BITS * header["opcodes"]
    length = position + sum(record.length for record in records)
    position_bits = next(bits for bits in range(32) if length + bits * len(records) < 1 << bits)
    out = _Writer()
    out.put_fields(header | {"position_bits": position_bits}, HEADER)
    out.put(sum(1 << number for number in numbers), len(fabric.tiles), "tiles")
    for code in opcodes[1:]:
        out.put(code, OPCODE_BITS, "op")
    position += position_bits * len(records)
    for record in records:
        out.put(position, position_bits, "position")
        position += record.length
    for record in records:
        out.put(record.value, record.length, "record")
    return out, [position_bits + record.length for record in records]


def _widest(layout: WordLayout) -> Fields:
    return {
        "stage_bits": layout.widths["stage"],
        "imm_bits": layout.widths["imm"],
        "tag_bits": bits_for(PARAMETERS),
    }


def encode_configuration(config: Configuration, fabric: Fabric) -> bytes:
    out, _ = _encode(config, fabric)
    return out.value.to_bytes((out.length + 7) // 8, "little")


def record_bits(config: Configuration, fabric: Fabric) -> list[int]:
    """What each tile in use stores, with its directory entry."""
    return _encode(config, fabric)[1]


def decode_configuration(bits: bytes, fabric: Fabric) -> Configuration:
    """Raises InputError unless the bits are well formed. What the words ask is not checked."""
    source, pe, layouts = _Reader(bits), fabric.machine.pe, _layouts(fabric)
    header = source.take_fields(HEADER)
    for name, limit in ("ii", pe.contexts), ("stages", pe.stages):
        source.require(1 <= header[name] <= limit, f"{name} = {header[name]} is not 1 to {limit}")
    for name, limit in _widest(layouts[True]).items():
        source.require(header[name] <= limit, f"{name} = {header[name]} is over {limit}")
    in_use = [tile for tile in fabric.tiles if source.take(1)]
    opcodes = [0, *(source.take(OPCODE_BITS) for _ in range(header["opcodes"]))]
    source.require(max(opcodes) < len(OP_BY_CODE), f"there is no opcode {max(opcodes)}")
    positions = [source.take(header["position_bits"]) for _ in in_use]
    tiles = []
    for tile, position in zip(in_use, positions, strict=True):
        source.require(position == source.position, f"the directory misplaces {tile.name}")
        tiles.append(_take_record(source, tile, fabric, layouts[tile.is_pe], header, opcodes))
    return Configuration(header["ii"], header["stages"], tuple(tiles))


@dataclass(frozen=True)
class Storage:
    """What the PEs in use take, with the header; then the memory units. Storages add up."""

    plain_bits: int = 0
    stored_bits: int = 0
    segments: int = 0  # one for each PE, slot and segment
    equal_segments: int = 0  # those that equal the slot before
    busy_segments: int = (
        0  # the same two, over the slots that issue an operation whose result is needed
    )
    busy_equal_segments: int = 0
    unit_plain_bits: int = 0
    unit_stored_bits: int = 0  # with their streams

    def __add__(self, other: "Storage") -> "Storage":
        return Storage(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    @property
    def similarity(self) -> float:
        return self.equal_segments / max(self.segments, 1)

    @property
    def busy_similarity(self) -> float:
        return self.busy_equal_segments / max(self.busy_segments, 1)


def storage(config: Configuration, fabric: Fabric) -> Storage:
    out, tile_bits = _encode(config, fabric)
    layouts = _layouts(fabric)
    total = Storage(stored_bits=(out.length + 7) // 8 * 8 - sum(tile_bits))
    bare = {tile.tile: tile for tile in without_filling(config, fabric).tiles}
    for tile, stored in zip(config.tiles, tile_bits, strict=True):
        is_pe = fabric.tiles[tile.tile].is_pe
        plain = config.ii * layouts[is_pe].word_bits
        if not is_pe:
            total += Storage(unit_plain_bits=plain, unit_stored_bits=stored)
            continue
        changes = _changes(_named_words(tile, layouts[is_pe]), layouts[is_pe])
        words = _named_words(bare[tile.tile], layouts[is_pe])
        every = [changed for slot in changes for changed in slot]
        busy = [c for slot, word in zip(changes, words, strict=True) if word["op"] for c in slot]
        total += Storage(
            plain, stored, len(every), every.count(False), len(busy), busy.count(False)
        )
    return total


def total_storage(configs: Iterable[Configuration], fabric: Fabric) -> Storage:
    """The published figures: each configuration once, and only those with II > 1."""
    counted = (config for config in dict.fromkeys(configs) if config.ii > 1)
    return sum((storage(config, fabric) for config in counted), Storage())
