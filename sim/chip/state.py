"""Everything that the chip remembers, as arrays of records that numba and numpy both read.

An array's first index is the cluster, unless it is a table. Unless noted, a field is an int64.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cgra.arch.context import BASES, PATTERNS
from cgra.arch.control import MAX_LEVELS, SETTINGS
from cgra.arch.fabric import Fabric
from cgra.arch.jit import by_reference
from cgra.arch.machine import BANK_WORD_BYTES, LINE_BYTES

Array = NDArray[Any]
Record = Any  # one element of an array of records

NEVER = 1 << 62
STRETCH_CYCLES = 4096  # the most that compiled code runs before Python can see an interrupt
WRITTEN, POISON = 1, 2  # the flags of a scratchpad byte
# A stream's conditions are checked in one subtraction. Each has a byte of `needs`, which must not
# exceed that of the iteration's `offers`, whose top bit then survives: the lanes of each level,
# then first, last and being past warm-up.
MET = 0x80_8080_8080_8080
_MAX_REGISTERS = 64
_MAX_BANKS = 256
_MAX_PATHS = 16


class Doing(IntEnum):
    """What a cluster spends a cycle on."""

    CONFIG = 0
    DMA = 1
    COMPUTE = 2
    STALL = 3
    SYNC = 4


class Traffic(IntEnum):
    """Who used a line of the chip's bandwidth."""

    LAUNCH = 0
    CONFIGURATION = 1
    FETCH = 2
    WRITE_BACK = 3
    SEND = 4
    DIRECT = 5


def _record(names: str, kind: str = "i8", **others: Any) -> np.dtype[np.void]:
    return np.dtype([*((name, kind) for name in names.split()), *others.items()], align=True)


CHIP = _record(
    # From the machine.
    "tiles spare_bits levels banks scratchpad_bytes memory_latency lines_per_cycle path_bytes "
    "dimensions "
    "multicast queue port_bytes barrier_cycles direct_queue "
    # From `Cells`.
    "result_cells replaced_cells link_cells next_cells ring_cells ring_mask constant_cells "
    # The launch.
    "clusters instructions cycle stretch_start turn halted at_barrier progress wants_decode "
    "fault fault_cluster fault_place fault_value",
    lines=("i8", len(Traffic)),
    paths_free_at=("i8", _MAX_PATHS),  # to main memory
)
INSTRUCTION = _record("opcode d a b imm cycles needs_idle fault", "i4")
CONTROLLER = _record(
    "pc hold halted at_barrier doing executed",
    registers=("i8", 256),
    settings=("i8", SETTINGS),
    spent=("i8", len(Doing)),
)

# The loop sequencer, and the array's side of the memory system. Iteration i is in stage s during
# period i + s, and is valid if 0 <= i < limit. A tick is a cycle that is not stalled.
RUN = _record(
    "entry running busy issuing stalled completes tainted first_slot ii stages rotating "
    "tick slot period limit more lead row_start row_ending exit_at doubt doubt_tile "
    "pieces round rounds directs_waiting directs_in directs_out direct_room direct_done_at "
    "conflict_stalls late_stalls",
    counts=("i8", MAX_LEVELS),
    tails=("i8", MAX_LEVELS),
    counters=("i8", MAX_LEVELS),
    bases=("i8", BASES),
    strides=("i8", (PATTERNS + 1, MAX_LEVELS)),  # the last stays 0, for machines without streams
    rotation=("i8", _MAX_REGISTERS + 1),  # the period modulo the index
    bank_load=("i8", _MAX_BANKS),
    bank_word=("i8", _MAX_BANKS),  # what it serves in the first round
    bank_accesses=("i8", _MAX_BANKS),
)
# `first` and `last` count innermost levels. `lanes` is the tail, in a level's last iteration.
ITERATION = _record("first last offers", counters=("i8", MAX_LEVELS), lanes=("i8", MAX_LEVELS))
REQUEST = _record("acts poison address value")
# The part of a request that lies in one word and has to wait: its bytes from `position` on.
PIECE = _record("request position word turn")
DIRECT = _record("address size position signed stores value cell due")
DUE = _record("waiting ready_at")  # the direct loads whose results one tick delivers

DMA = _record(
    "queued left done ready gone full skips offset row plane member started in_flight fetching "
    "port_free_at loading loading_number loader_free_at"
)
TRANSFER = _record(
    "kind pc far near bytes rows planes far_row_pitch far_plane_pitch near_row_pitch "
    "near_plane_pitch group_first group_step group_size entry first_context contexts"
)
# What reaches a cluster in one cycle: bytes for its scratchpad, or news of its own transfer.
FLIGHT = _record(
    "active near size done fetches configures",
    data=("u1", LINE_BYTES),
    flags=("u1", LINE_BYTES),
)
ENTRY = _record("valid address bytes first_context contexts config wanted_by")

# The decoded configurations. A pair is the start and the stop of some rows of another table.
_PAIR = ("u4", 2)
CONFIG = _record("first_slot ii stages rotating", constants=_PAIR, parameters=_PAIR)
SLOT = _record(
    "",
    reads=_PAIR,
    replacements=_PAIR,
    steps=_PAIR,
    arithmetic=_PAIR,
    gated=_PAIR,
    loop_ops=_PAIR,
    accesses=_PAIR,
    deliveries=_PAIR,
    moves=_PAIR,
    writes=_PAIR,
)
# A cell, and the register that it is read from or written to: `first` is the cell of register 0.
PORT = _record("cell first number rotating", "u4")
# Operands are cells. The result is due `delay` ticks on. An access's `imm` is its row of streams;
# that of arithmetic counts the rows from this one on that have its code. A defined operation's last
# step is arithmetic. Its other steps name their cell as `tile`, and their depth as `stage`.
OPERATION = _record("code a b c tile delay stage imm", "u4")
STREAM = _record("size signed base pattern shift stores direct", "u1", offset="i4", needs="i8")


@by_reference
class Tables(NamedTuple):
    configs: Array
    slots: Array
    ports: Array
    operations: Array
    streams: Array
    indices: Array  # the tiles that deliver, and the cells that moves read
    constants: Array
    issues: Array  # by slot and cluster: how often it ran


@by_reference
class Arrays(NamedTuple):
    runs: Array
    iterations: Array
    cells: Array
    poison: Array  # a shadow of the cells, kept only while a cluster is tainted
    requests: Array


@by_reference
class Memories(NamedTuple):
    main: Array
    scratchpads: Array
    flags: Array
    pieces: Array
    directs: Array
    due: Array


@by_reference
class Movers(NamedTuple):
    dmas: Array
    transfers: Array
    flights: Array
    entries: Array


@by_reference
class State(NamedTuple):
    chip: Array
    program: Array
    controllers: Array
    doings: Array  # by cycle of the stretch and cluster
    tables: Tables
    arrays: Arrays
    memories: Memories
    movers: Movers


def power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()


@dataclass(frozen=True)
class Cells:
    """Where each kind of word starts in a cluster's row of cells. Cell 0 is always zero."""

    results: int  # by tile
    links: int  # what the moves of the tick before latched
    ring: int  # results on their way, by tick modulo `ring_ticks` and tile
    registers: int  # by number and tile
    ports: int  # by read port and tile: what it reads, unless the register is read in place
    replaced: int  # by tile: the operand that Init chose
    steps: int  # what the steps of this tick's defined operations give
    next: int  # what this tick's moves read
    constants: int
    total: int
    ring_ticks: int


def lay_out_cells(fabric: Fabric) -> Cells:
    pe, tiles = fabric.machine.pe, len(fabric.tiles)
    links = sum(link.latency for link in fabric.links)
    ring_ticks = power_of_two(max(fabric.latency.values()))
    file = max(tile.registers for tile in fabric.tiles)
    ports = max(tile.read_ports for tile in fabric.tiles)
    steps = sum(max(len(fabric.ops[name].steps) for name in tile.ops) for tile in fabric.tiles)
    constants = min(1 << pe.immediate_bits, tiles * pe.contexts + 1)
    constants += sum(len(step.args) for op in fabric.ops.values() for step in op.steps)
    sizes = (1, tiles, links, ring_ticks * tiles, tiles * file, tiles * ports, tiles, steps)
    starts = np.cumsum([*sizes, links, constants]).tolist()
    return Cells(*starts, ring_ticks=ring_ticks)  # type: ignore[misc]


def direct_queue_depth(fabric: Fabric) -> int:
    ops = fabric.ops
    offering = sum(any(ops[op].op_class == "direct" for op in tile.ops) for tile in fabric.tiles)
    return power_of_two(max(16, 2 * offering))


def _chip_record(fabric: Fabric, cells: Cells) -> Array:
    machine = fabric.machine
    values = {
        "tiles": len(fabric.tiles),
        "spare_bits": 64 - machine.pe.word_bits,
        "levels": machine.controller.loop_levels,
        "banks": machine.scratchpad.banks,
        "scratchpad_bytes": machine.scratchpad.bytes,
        "memory_latency": machine.main_memory.latency,
        "lines_per_cycle": machine.main_memory.lines_per_cycle,
        "path_bytes": machine.main_memory.port_bytes,
        "dimensions": machine.dma.dimensions,
        "multicast": machine.dma.multicast,
        "queue": machine.dma.queue,
        "port_bytes": machine.dma.port_bytes,
        "barrier_cycles": machine.host.barrier_cycles,
        "direct_queue": direct_queue_depth(fabric),
        "result_cells": cells.results,
        "replaced_cells": cells.replaced,
        "link_cells": cells.links,
        "next_cells": cells.next,
        "ring_cells": cells.ring,
        "ring_mask": cells.ring_ticks - 1,
        "constant_cells": cells.constants,
    }
    chip = np.zeros(1, CHIP)
    for name, value in values.items():
        chip[name] = value
    return chip


def new_state(fabric: Fabric, cells: Cells, main: Array) -> State:
    machine = fabric.machine

    def each(kind: Any, *shape: int) -> Array:
        return np.zeros((machine.clusters, *shape), kind)

    accesses = sum(any(fabric.ops[op].is_memory for op in tile.ops) for tile in fabric.tiles)
    scratchpad_bytes = -(-machine.scratchpad.bytes // BANK_WORD_BYTES) * BANK_WORD_BYTES
    kinds = (CONFIG, SLOT, PORT, OPERATION, STREAM, np.uint32, np.int64)
    return State(
        chip=_chip_record(fabric, cells),
        program=np.zeros(machine.controller.instructions + 1, INSTRUCTION),
        controllers=each(CONTROLLER),
        doings=np.zeros((STRETCH_CYCLES, machine.clusters), np.uint8),
        tables=Tables._make(
            [*(np.zeros(0, kind) for kind in kinds), np.zeros((0, machine.clusters), np.int64)]
        ),
        arrays=Arrays(
            runs=each(RUN),
            iterations=each(ITERATION, power_of_two(machine.pe.stages)),
            cells=each(np.int64, cells.total),
            poison=each(np.int64, cells.total),
            requests=each(REQUEST, accesses),
        ),
        memories=Memories(
            main=main,
            scratchpads=each(np.uint8, scratchpad_bytes),
            flags=each(np.uint8, scratchpad_bytes),
            pieces=each(PIECE, 2 * accesses),
            directs=each(DIRECT, direct_queue_depth(fabric)),
            due=each(DUE, cells.ring_ticks),
        ),
        movers=Movers(
            dmas=each(DMA),
            transfers=each(TRANSFER, machine.dma.queue),
            flights=each(FLIGHT, machine.main_memory.latency + 1),
            entries=each(ENTRY, machine.controller.configurations),
        ),
    )
