"""One cluster as tiles and links: all that the mapper, encoder and simulator know of its shape.

A tile is a PE or a memory unit. Both have registers, a switch and a context word; they differ in
the operations that they offer. PEs come first, row by row.
"""

import math
from dataclasses import dataclass

from cgra.arch.machine import Machine, PeType
from cgra.arch.ops import OP_BY_CODE, Op, ops_named

Place = tuple[int, int]

_MESH = ((-1, 0), (0, 1), (1, 0), (0, -1))
_OFFSETS: dict[str, tuple[Place, ...]] = {
    "mesh": _MESH,
    "torus": _MESH,
    "diagonal": (*_MESH, (-1, 1), (1, 1), (1, -1), (-1, -1)),
    "one_hop": (*_MESH, (-2, 0), (0, 2), (2, 0), (0, -2)),
}
# Cycles that a direct load may queue for main memory before it is late.
DIRECT_SLACK_CYCLES = 8


@dataclass(frozen=True)
class Link:
    """What `source` puts on it in cycle t, `target` can read in cycle t + latency only."""

    index: int
    source: int
    target: int
    latency: int


@dataclass(frozen=True)
class Tile:
    index: int
    row: int  # a memory unit lies just outside the PEs: -1, or the number of rows or columns
    column: int
    is_pe: bool
    ops: frozenset[str]
    registers: int
    inputs: tuple[int, ...]  # link indices, in the order that context words number them
    outputs: tuple[int, ...]

    @property
    def name(self) -> str:
        return f"{'PE' if self.is_pe else 'unit'}({self.row},{self.column})"


@dataclass(frozen=True, eq=False)
class Fabric:
    machine: Machine
    tiles: tuple[Tile, ...]
    links: tuple[Link, ...]
    latency: dict[str, int]  # by operation; 1 for those without a result

    @property
    def pes(self) -> tuple[Tile, ...]:
        return self.tiles[: self.machine.cluster.rows * self.machine.cluster.columns]

    def offering(self, op: str) -> list[Tile]:
        return [tile for tile in self.tiles if op in tile.ops]


def build_fabric(machine: Machine) -> Fabric:
    rows, columns = machine.cluster.rows, machine.cluster.columns
    ops = _pe_ops(machine) | _unit_ops(machine)
    index = {place: number for number, place in enumerate(ops)}
    pairs = [(index[source], index[target]) for source, target in _pe_pairs(machine)]
    for row, column in list(ops)[rows * columns :]:
        unit = index[row, column]
        beside = index[min(max(row, 0), rows - 1), min(max(column, 0), columns - 1)]
        pairs += [(unit, beside), (beside, unit)]
    tracks = (pair for pair in pairs for _ in range(machine.links.tracks))
    links = tuple(Link(number, *pair, machine.links.latency) for number, pair in enumerate(tracks))

    inputs: list[list[int]] = [[] for _ in ops]
    outputs: list[list[int]] = [[] for _ in ops]
    for link in links:
        inputs[link.target].append(link.index)
        outputs[link.source].append(link.index)
    tiles = []
    for place, number in index.items():
        is_pe = number < rows * columns
        registers = machine.pe.registers if is_pe else machine.memory_units.registers
        wiring = tuple(inputs[number]), tuple(outputs[number])
        tiles.append(Tile(number, *place, is_pe, frozenset(ops[place]), registers, *wiring))
    latency = {op.name: _latency(machine, op) for op in OP_BY_CODE}
    return Fabric(machine, tuple(tiles), links, latency)


def _latency(machine: Machine, op: Op) -> int:
    if not op.has_result or op.op_class == "control":
        return 1
    if op.name == "gather_main":
        return machine.main_memory.latency + DIRECT_SLACK_CYCLES
    if op.is_memory:
        return machine.scratchpad.latency
    return machine.latency.get(op.name, machine.latency.get(op.op_class, 1))


def _op_names(*names: str) -> set[str]:
    return {op.name for name in names for op in ops_named(name)}


def _pe_ops(machine: Machine) -> dict[Place, set[str]]:
    rows, columns = machine.cluster.rows, machine.cluster.columns
    ops = {(row, column): _op_names("control") for row in range(rows) for column in range(columns)}
    for pe_type in machine.pe_types.values():
        for place in _covered(pe_type, rows, columns):
            ops[place] |= _op_names(*pe_type.ops) - _op_names(*pe_type.without)
    return ops


def _covered(pe_type: PeType, rows: int, columns: int) -> list[Place]:
    where = pe_type.where
    if isinstance(where, tuple):
        return list(where)
    if isinstance(where, int):
        return _spread(where, rows, columns)

    def matches(row: int, column: int) -> bool:
        on_border = row in (0, rows - 1) or column in (0, columns - 1)
        return {
            "all": True,
            "chequerboard": (row + column) % 2 == 0,
            "left": column == 0,
            "right": column == columns - 1,
            "top": row == 0,
            "bottom": row == rows - 1,
            "border": on_border,
            "interior": not on_border,
        }[where]

    return [(r, c) for r in range(rows) for c in range(columns) if matches(r, c)]


def _spread(count: int, rows: int, columns: int) -> list[Place]:
    """Places near the centres of equal patches, off the chequerboard, whose PEs are busier."""
    bands = min(max(round(math.sqrt(count * rows / columns)), 1), max(count, 1))
    free = [(row, column) for row in range(rows) for column in range(columns)]
    chosen = []
    for band in range(bands):
        across = (count + band) // bands
        for step in range(across):
            y, x = (band + 0.5) * rows / bands - 0.5, (step + 0.5) * columns / across - 0.5
            nearest = min(free, key=lambda p: math.dist(p, (y, x)) + (sum(p) % 2 == 0))
            free.remove(nearest)
            chosen.append(nearest)
    return chosen


def _evenly(count: int, among: int) -> list[int]:
    return [(2 * step + 1) * among // (2 * count) for step in range(count)]


def _unit_ops(machine: Machine) -> dict[Place, set[str]]:
    """Units fill the ends of the rows, then those of the columns."""
    units, rows, columns = machine.memory_units, machine.cluster.rows, machine.cluster.columns
    on_rows = min(units.count, 2 * rows)
    on_columns = units.count - on_rows
    places = [(row, -1) for row in _evenly((on_rows + 1) // 2, rows)]
    places += [(row, columns) for row in _evenly(on_rows // 2, rows)]
    places += [(-1, column) for column in _evenly((on_columns + 1) // 2, columns)]
    places += [(rows, column) for column in _evenly(on_columns // 2, columns)]
    ops = {place: _op_names("nop", "stream" if units.streams else "nop") for place in places}
    indexed = [places[number] for number in _evenly(units.indexed, units.count)]
    for place in indexed if units.streams else places:
        ops[place] |= _op_names("indexed")
    for number in _evenly(units.direct, units.indexed):
        ops[indexed[number]] |= _op_names("direct")
    return ops


def _pe_pairs(machine: Machine) -> list[tuple[Place, Place]]:
    rows, columns, topology = machine.cluster.rows, machine.cluster.columns, machine.links.topology
    pairs = []
    for down, right in _OFFSETS[topology] if isinstance(topology, str) else topology:
        for row in range(rows):
            for column in range(columns):
                to_row, to_column = row + down, column + right
                if topology == "torus":
                    to_row, to_column = to_row % rows, to_column % columns
                inside = 0 <= to_row < rows and 0 <= to_column < columns
                if inside and (to_row, to_column) != (row, column):
                    pairs.append(((row, column), (to_row, to_column)))
    return pairs
