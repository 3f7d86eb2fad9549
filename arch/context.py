"""The PE layer: context words, streams and configurations. `cgra.arch.encoding` stores them.

In one cycle a tile reads its sources, issues one operation, and latches words into its outgoing
links and registers. An operation of latency L issued in cycle t is the RESULT that links and
write ports can latch in cycle t + L - 1, and the SELF that an operand can read in cycle t + L.

A run is cut into periods of II cycles, and an iteration moves one stage on in each. Level 0 is
the innermost hardware loop. Each of its rows opens with `lead` warm-up iterations, whose counter
is negative, in which `first` already holds and only early streams act.

    counter   the counter of level `imm`
    first     1 when the `imm` innermost levels are all in their first iteration
    last      likewise, in their last
    live      0 in warm-up, or when lane `imm >> 2` of level `imm & 3` is past that level's tail
    exit      when its operand is not 0, younger iterations are void from the next cycle on
    end_row   when its operand is not 0 and its row has not yet started its last iteration,
              the next iteration to start is the last of that row
"""

from dataclasses import dataclass
from functools import cached_property

from cgra.arch.fabric import Fabric
from cgra.arch.ops import OPCODE_BITS

# Operand sources. The tile's incoming links follow, then its read ports.
ZERO, ONE, IMMEDIATE, SELF, OPERAND_LINKS = range(5)
# Sources of outgoing links and write ports, followed in the same way.
IDLE, RESULT, SWITCH_LINKS = range(3)

OPERANDS = ("a", "b", "c")
PARAMETERS = 256
BASES = 128
PATTERNS = 32
MAX_LANES = 32
STREAM_OFFSET_BITS = 20


@dataclass(frozen=True)
class Stream:
    """The address and timing of one memory operation, whose immediate picks it in its tile.

    address = bases[base] + offset + sum(counter[l] * strides[pattern][l]) + (index << shift)

    The operation acts when its guard is not 0 and the conditions below hold. A load that does
    not act delivers 0.
    """

    size: int  # bytes: 1, 2, 4 or 8
    signed: bool = False
    base: int = 0
    pattern: int = 0
    offset: int = 0
    shift: int = 0  # 0 to 7
    first: int = 0  # only when this many innermost levels are in their first iteration
    last: int = 0  # only when this many are in their last
    early: bool = False  # in warm-up iterations too
    lanes: tuple[int, ...] = (0, 0, 0, 0)  # not in a level's last iteration if lane >= its tail


@dataclass(frozen=True)
class TileConfig:
    """Register r < rotating is, in period p, the physical register (r + p) % rotating."""

    tile: int
    words: tuple[tuple[int, ...], ...]  # by slot, then in the order of `WordLayout.fields`
    rotating: int = 0
    parameters: tuple[int, ...] = ()  # what the last register holds, the one before it, ...
    streams: tuple[Stream, ...] = ()


@dataclass(frozen=True)
class Configuration:
    """A run of n iterations, warm-up included, lasts (n + stages - 1) * ii cycles unstalled."""

    ii: int
    stages: int
    tiles: tuple[TileConfig, ...]  # those in use, in order


def bits_for(choices: int) -> int:
    return (choices - 1).bit_length()


@dataclass(frozen=True, eq=False)
class WordLayout:
    """The fields of a context word and the segments in which they are stored.

    op        the code from the operation table
    imm       signed
    a, b, c   operand sources
    init      0, or 1 + operand * loop_levels + (depth - 1): operand a (0) or b (1) is replaced by
              c while the `depth` innermost levels are in their first iteration
    stage     0 to issue in every period, or 1 + the stage whose iteration must be valid and whose
              loop state is read; a gated-off operation delivers 0
    outN      the source of outgoing link N
    readN     the register at read port N
    writeN    the source of write port N, and toN its register, which is 0 if the port is idle
    """

    inputs: int
    outputs: int
    read_ports: int
    write_ports: int
    loop_levels: int
    widths: dict[str, int]
    segments: tuple[tuple[str, ...], ...]

    @cached_property
    def fields(self) -> tuple[str, ...]:
        return tuple(self.widths)

    @property
    def word_bits(self) -> int:
        return sum(self.widths.values())

    @property
    def operand_ports(self) -> int:
        """The operand source that means read port 0."""
        return OPERAND_LINKS + self.inputs

    @property
    def switch_ports(self) -> int:
        """The switch source that means read port 0."""
        return SWITCH_LINKS + self.inputs

    def init_code(self, operand: int, depth: int) -> int:
        return operand * self.loop_levels + depth


def word_layout(fabric: Fabric, is_pe: bool) -> WordLayout:
    """The layout for PEs or for memory units, no field wider than the fabric needs."""
    machine, pe = fabric.machine, fabric.machine.pe
    tiles = [tile for tile in fabric.tiles if tile.is_pe == is_pe]
    inputs = max((len(tile.inputs) for tile in tiles), default=0)
    outputs = max((len(tile.outputs) for tile in tiles), default=0)
    levels = machine.controller.loop_levels
    register = bits_for(pe.registers if is_pe else machine.memory_units.registers)
    switch = bits_for(SWITCH_LINKS + inputs + pe.read_ports)
    operand = bits_for(OPERAND_LINKS + inputs + pe.read_ports)
    groups = [
        {"op": OPCODE_BITS, "imm": pe.immediate_bits},
        {"a": operand},
        {"b": operand},
        {"c": operand, "init": bits_for(2 * levels + 1), "stage": bits_for(pe.stages)},
        *({f"out{n}": switch} for n in range(outputs)),
        *({f"read{n}": register} for n in range(pe.read_ports)),
        *({f"write{n}": switch, f"to{n}": register} for n in range(pe.write_ports)),
    ]
    widths = {name: bits for group in groups for name, bits in group.items()}
    segments = tuple(tuple(group) for group in groups)
    return WordLayout(inputs, outputs, pe.read_ports, pe.write_ports, levels, widths, segments)


def word_layouts(fabric: Fabric) -> dict[bool, WordLayout]:
    """By `Tile.is_pe`."""
    return {is_pe: word_layout(fabric, is_pe) for is_pe in (True, False)}


def named_words(config: TileConfig, layout: WordLayout) -> list[dict[str, int]]:
    return [dict(zip(layout.fields, word, strict=True)) for word in config.words]
