"""Hold the area estimate against Yosys, on the parts of the Verilog that make up most of a chip.

Each row changes one field of a small integer machine, synthesises a PE, a memory unit or a
scratchpad to generic gates, and prices those at the NanGate 45 nm cell sizes. Memories that the
estimate takes for SRAMs stay whole, priced like its own at the sizes that Yosys finds.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cgra.arch.context import word_layout
from cgra.arch.fabric import Fabric, build_fabric
from cgra.arch.loader import load_machine
from cgra.arch.ops import OPS
from cgra.explore.area import Bill, scratchpad_bill, sram, tile_bills
from cgra.explore.coefficients import Coefficients, load_coefficients
from cgra.reports.table import table
from cgra.sim.rtl.generate import design_files

BASE = (
    "pe_types.floating.where=0",
    "pe_types.divider.where=0",
    "memory_units={count: 4, indexed: 2, direct: 0}",
    "pe.contexts=32",
)
# The first row of each part is what its others are relative to.
ROWS = (
    ("PE", ()),
    ("PE", ("pe.registers=4",)),
    ("PE", ("pe.registers=64",)),
    ("PE", ("pe.contexts=256",)),
    ("PE", ("pe.read_ports=2", "pe.write_ports=1")),
    ("PE", ("links.topology=diagonal",)),
    ("PE", ("pe_types.basic.ops=[integer]",)),
    ("unit", ()),
    ("scratchpad", ()),
    ("scratchpad", ("scratchpad.size=128KiB",)),
    ("scratchpad", ("scratchpad.banks=16",)),
)
# Square micrometres, from stdcells.lef of github.com/mflowgen/freepdk-45nm.
_CELLS = {
    "$_NOT_": 0.532, "$_NAND_": 0.798, "$_NOR_": 0.798, "$_AND_": 1.064, "$_OR_": 1.064,
    "$_XOR_": 1.596, "$_XNOR_": 1.596, "$_MUX_": 1.862, "$_AOI3_": 1.064, "$_OAI3_": 1.064,
    "$_AOI4_": 1.33, "$_OAI4_": 1.33, "$_DFF_P_": 4.522,
}  # fmt: skip
_SCRIPT = """
read_verilog -sv -defer {files}
hierarchy -top {top}
proc; opt -fast; wreduce; alumacc; opt -fast; memory_collect; opt_clean
memory_map */registers */ring r:SIZE<16 */record %d
opt -fast; techmap; opt_expr -mux_undef; opt_clean
dfflegalize -cell $_DFF_P_ x
abc -fast -g AND,NAND,OR,NOR,XOR,XNOR,MUX,AOI3,OAI3,AOI4,OAI4
opt_clean
write_json netlist.json
"""


def _estimate(part: str, fabric: Fabric) -> tuple[str, Bill]:
    """The module with its parameters, and what the estimate takes it to be made of."""
    if part == "scratchpad":
        return "cgra_scratchpad", scratchpad_bill(fabric)
    kind = [tile for tile in fabric.tiles if tile.is_pe == (part == "PE")]
    tile = max(kind, key=lambda tile: (len(tile.outputs), len(tile.ops)))
    parameters = {
        "IS_PE": f"1'b{tile.is_pe:d}",
        "OPS": f"128'h{sum(1 << OPS[name].code for name in tile.ops):x}",
        "RING_BITS": max((max(fabric.latency[name] for name in tile.ops) - 1).bit_length(), 1),
    }
    top = " ".join(["cgra_tile", *(f"-chparam {n} {value}" for n, value in parameters.items())])
    bills = tile_bills(tile, word_layout(fabric, tile.is_pe), fabric)
    return top, sum((bill for _, bill in bills), Bill())


def _synthesise(top: str, fabric: Fabric) -> dict[str, Any]:
    files = design_files(fabric)
    script = _SCRIPT.format(files=" ".join(files["files.txt"].split()), top=top)
    with tempfile.TemporaryDirectory() as folder:
        for name, text in (files | {"area.ys": script}).items():
            Path(folder, name).write_text(text)
        done = subprocess.run(
            ["yosys", "-q", "area.ys"], cwd=folder, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(f"yosys failed on {top}:\n{done.stderr[-2000:]}")
        modules: dict[str, Any] = json.loads(Path(folder, "netlist.json").read_bytes())["modules"]
    return modules


def _area(name: str, modules: dict[str, Any], coefficients: Coefficients) -> float:
    total = 0.0
    for cell in modules[name]["cells"].values():
        if cell["type"] in modules:
            total += _area(cell["type"], modules, coefficients)
        elif cell["type"] == "$mem_v2":
            words, bits = (int(cell["parameters"][key], 2) for key in ("SIZE", "WIDTH"))
            total += sram(words, bits).price(coefficients)
        else:
            total += _CELLS[cell["type"]]
    return total


def compare(part: str, changes: Sequence[str]) -> tuple[float, float]:
    """The estimate and Yosys's figure, in square micrometres."""
    fabric = build_fabric(load_machine("16pe", [*BASE, *changes]))
    coefficients = load_coefficients()
    top, bill = _estimate(part, fabric)
    modules = _synthesise(top, fabric)
    root = next(name for name, module in modules.items() if "top" in module["attributes"])
    return bill.price(coefficients), _area(root, modules, coefficients)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    if not shutil.which("yosys"):
        sys.exit("this needs Yosys; install your system's yosys package")
    firsts: dict[str, tuple[float, float]] = {}
    lines = []
    for part, changes in ROWS:
        areas = compare(part, changes)
        first = firsts.setdefault(part, areas)
        relative = [f"{area / base:.2f}" for area, base in zip(areas, first, strict=True)]
        figures = [*(f"{area:,.0f}" for area in areas), f"{areas[0] / areas[1] - 1:+.0%}"]
        lines.append([part, " ".join(changes), *figures, *relative])
        print(*lines[-1], file=sys.stderr)
    headings = ["part", "change", "estimate", "Yosys", "error", "estimate/first", "Yosys/first"]
    print(*table(headings, lines, left=2), sep="\n")


if __name__ == "__main__":
    main()
