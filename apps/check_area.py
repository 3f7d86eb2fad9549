"""Hold the estimates against Yosys, module by module, in area and in logic depth.

Each row changes a small integer machine, synthesises one part to generic gates, and prices those at
the NanGate 45 nm cell sizes. Memories that the estimate takes for SRAMs stay whole, priced like its
own at the sizes that Yosys finds.
"""

import argparse
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from apps.bench.results import Table
from apps.bench.runs import Runs
from apps.synthesis import synthesise
from cgra.arch.context import bits_for
from cgra.arch.errors import InputError
from cgra.arch.fabric import Fabric, Kind, Tile, build_fabric
from cgra.arch.loader import load_machine
from cgra.commands.common import command
from cgra.explore.area import estimate_area, square_micrometres
from cgra.explore.cells import Bill, sram
from cgra.explore.chip_hardware import hardware_of
from cgra.explore.clock import estimate_clock
from cgra.explore.coefficients import load_coefficients
from cgra.explore.pieces import Piece
from cgra.explore.tile_hardware import tile_pieces
from cgra.explore.units import op_circuit, unit_pieces

BASE = (
    "pe_types.floating.where=0",
    "pe_types.divider.where=0",
    "memory_units={count: 4, indexed: 2, direct: 1}",
    "pe.contexts=32",
)


class Row(NamedTuple):
    part: str
    label: str = ""
    changes: tuple[str, ...] = ()


def _offering(label: str, ops: str, *changes: str) -> Row:
    return Row("arithmetic", label, (f"pe_types.basic.ops=[{ops}]", *changes))


def _defining(label: str, computes: str) -> Row:
    return _offering(
        label, "x", f'operations.x={{computes: "{computes}", lane_bits: 8, latency: 1}}'
    )


_ONE_CYCLE = "latency.multiply=1"
ROWS = (
    _offering("integer", "integer"),
    _offering("mul", "mul"),
    _offering("mul32", "mul32"),
    _offering("division", "sdiv, udiv, srem, urem"),
    _defining("mac", "add32(mul32(a, b), c)"),
    _defining("xor_rotate", "rotl32(xor(a, b), c)"),
    _defining("dot8", "add32(sum(mul32(sext8(a), sext8(b))), c)"),
    _defining("sad8", "add32(sum(abs(sub(a, b))), c)"),
    _defining("saturating sums of bytes", "pack(umin(add(a, b), 255))"),
    _defining("Q15 product", "ashr(add(mul(sext16(a), sext16(b)), 16384), 15)"),
    _defining("clamp", "smin(smax(a, b), c)"),
    _defining("Hamming distance", "add(popcount(xor(a, b)), c)"),
    _defining("hash step", "xor(mul32(a, 16777619), lshr32(b, 13))"),
    _defining("butterfly", "add(mul32(sext16(a), sext16(b)), mul32(sext16(c), 23170))"),
    _defining("averages of bytes", "pack(lshr(add(add(a, b), 1), 1))"),
    _defining("bit field", "and(lshr(a, b), sub(shl(1, c), 1))"),
    _defining("add-compare-select", "select(slt(add32(a, c), b), add32(a, c), b)"),
    _defining("squared differences", "add32(sum(mul32(sub(a, b), sub(a, b))), c)"),
    _defining("CRC step", "xor(lshr32(a, 1), and(sub(0, and(a, 1)), b))"),
    _defining("greater bytes", "pack(umax(a, b))"),
    _defining("scaled index", "add(a, shl(zext32(b), and(c, 3)))"),
    Row("PE", "one-cycle multiplier", (_ONE_CYCLE,)),
    Row("PE", "no multiplier", ("pe_types.basic.ops=[integer]",)),
    Row("PE", "4 registers", (_ONE_CYCLE, "pe.registers=4")),
    Row("PE", "64 registers", (_ONE_CYCLE, "pe.registers=64")),
    Row("PE", "2 read ports, 1 write port", (_ONE_CYCLE, "pe.read_ports=2", "pe.write_ports=1")),
    Row("PE", "diagonal links", (_ONE_CYCLE, "links.topology=diagonal")),
    Row("PE", "32-bit words", (_ONE_CYCLE, "pe.word_bits=32")),
    Row("PE", "16-bit words", (_ONE_CYCLE, "pe.word_bits=16")),
    Row("PE", "8-cycle multiplier", ("latency.multiply=8",)),
    Row("PE", "the same, not pipelined", ("latency.multiply=8", "unpipelined=[multiply]")),
    Row("context", "32 contexts"),
    Row("context", "256 contexts", ("pe.contexts=256",)),
    Row("context", "960 store bits", ("pe.store_bits=960",)),
    Row("unit", "streams, indexed and direct"),
    Row("unit", "no streams", ("memory_units.streams=false",)),
    Row(
        "shared",
        "16 registers",
        ("register_files.f={registers: 16, read_ports: 4, write_ports: 2}",),
    ),
    Row("shared", "a row's bus", ("buses.b={each: row}",)),
    Row("scratchpad", "32 KiB"),
    Row("scratchpad", "none", ("scratchpad.size=0",)),
    Row("controller"),
    Row("sequencer"),
    Row("dma"),
    Row("direct"),
)
# The manual has the first row of each part, and these: the largest errors, and the operations that
# the model was not corrected against.
_ALSO_SHOWN = (
    "mul", "division", "dot8", "hash step", "averages of bytes", "squared differences", "CRC step",
    "greater bytes", "scaled index", "16-bit words", "none",
)  # fmt: skip
_TITLES = {
    "context": "context store",
    "unit": "memory unit",
    "shared": "shared file",
    "dma": "DMA",
    "direct": "direct queue",
}


class _Module(NamedTuple):
    name: str
    parameters: dict[str, object]
    without: tuple[str, ...]
    pieces: list[Piece]
    levels: float | None = None  # if the estimate times the path that Yosys finds longest


def _mask(ops: Iterable[str], fabric: Fabric) -> str:
    return f"128'h{sum(1 << fabric.ops[name].code for name in ops):x}"


def _arithmetic(tile: Tile, fabric: Fabric) -> _Module:
    """Without the registers that pipeline it, which the Verilog leaves to retiming."""
    ops = [op for name in tile.ops if (op := fabric.ops[name]).is_arithmetic]
    pieces = [piece for piece in unit_pieces(ops, 64, fabric) if piece.module == "alu"]
    levels = max(op_circuit(op, 64).levels for op in ops)
    return _Module("alu", {"OPS": _mask((op.name for op in ops), fabric)}, (), pieces, levels)


def _one_cycle_levels(fabric: Fabric) -> float | None:
    """The clock's longest path through a PE, if gates alone take time and nothing is pipelined."""
    if any(fabric.latency[name] > 1 for name in fabric.pes[0].ops):
        return None
    shipped = load_coefficients()
    counting = replace(shipped, delay=dict.fromkeys(shipped.delay, 0.0) | {"gate": 1})
    paths = estimate_clock(fabric, estimate_area(fabric, counting), counting).paths
    return max(paths["integer"], paths.get("multiply", 0))


def _module(part: str, fabric: Fabric) -> _Module:
    kind = {"unit": Kind.UNIT, "shared": Kind.SHARED}.get(part, Kind.PE)
    tiles = (tile for tile in fabric.tiles if tile.kind is kind)
    tile = max(tiles, key=lambda tile: (len(tile.outputs), len(tile.ops)))

    def within(*modules: str) -> list[Piece]:
        every = (*tile_pieces(tile, fabric), *hardware_of(fabric).cluster)
        return [piece for piece in every if piece.module in modules]

    sizes: dict[str, object] = {"REGISTERS": tile.registers}
    if part == "arithmetic":
        return _arithmetic(tile, fabric)
    if part == "context":
        return _Module(part, sizes, (), within(part))
    if part == "shared":
        sizes |= {"READS": tile.read_ports, "WRITES": tile.write_ports}
        sizes |= {"INPUTS": len(tile.inputs), "OUTPUTS": len(tile.outputs)}
        return _Module(part, sizes, ("cgra_context",), within(part, "registers"))
    if part in ("PE", "unit"):
        longest = max(fabric.latency[name] for name in tile.ops - fabric.unpipelined)
        sizes |= {"KIND": kind.value, "OPS": _mask(tile.ops, fabric)}
        sizes |= {"RING_BITS": max(bits_for(longest), 1)}
        levels = _one_cycle_levels(fabric) if tile.is_pe else None
        return _Module("tile", sizes, ("cgra_context",), within("tile", "registers", "alu"), levels)
    return _Module(part, {}, ("cgra_alu",), within(part))


class Comparison(NamedTuple):
    estimated_um2: float
    yosys_um2: float
    estimated_levels: float | None
    yosys_levels: int


def compare(row: Row) -> Comparison:
    fabric, coefficients = (
        build_fabric(load_machine("16pe", [*BASE, *row.changes])),
        load_coefficients(),
    )
    module = _module(row.part, fabric)
    netlist = synthesise(fabric, f"cgra_{module.name}", module.parameters, module.without)
    estimated = sum((piece.cells for piece in module.pieces), Bill())
    reads = 2 if row.part == "context" else 1  # the store's banks have two read ports
    memories = sum((sram(*size, reads).cells for size in netlist.memories), Bill())
    return Comparison(
        square_micrometres(estimated, coefficients),
        netlist.gates_um2 + square_micrometres(memories, coefficients),
        module.levels,
        netlist.levels,
    )


def _cells(row: Row) -> list[str]:
    if not shutil.which("yosys"):
        raise InputError("this needs Yosys; install your system's yosys package")
    estimate, yosys, levels, depth = compare(row)
    areas = [f"{estimate:,.0f}", f"{yosys:,.0f}", f"{estimate / yosys - 1:+.0%}"]
    depths = [f"{levels:.0f}" if levels else "", str(depth)]
    return [_TITLES.get(row.part, row.part), row.label, *areas, *depths]


def _table(rows: list[list[str]]) -> Table:
    headings = ("part", "with", "area (µm²)", "Yosys", "error", "depth", "Yosys")
    return Table("yosys", headings, rows, left=2)


def tables(runs: Runs) -> Iterator[Table]:
    """The estimates against Yosys"""
    firsts = {row.part: row for row in reversed(ROWS)}.values()
    shown = [row for row in ROWS if row in firsts or row.label in _ALSO_SHOWN]
    yield _table(runs.map(_cells, shown, "modules"))


@command("check_area")
def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = list(dict.fromkeys(row.part for row in ROWS))
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts, help="only these")
    wanted = parser.parse_args(arguments).parts
    lines = []
    for row in (row for row in ROWS if row.part in wanted):
        lines.append(_cells(row))
        print(*lines[-1], sep=" | ", file=sys.stderr)
    print(_table(lines))


if __name__ == "__main__":
    sys.exit(main())
