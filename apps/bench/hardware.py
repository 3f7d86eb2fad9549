"""What machines cost by the estimates, and the studies that the manual reads."""

import csv
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from apps.bench.results import Table
from apps.bench.runs import APPS, Runs
from apps.bench.usage import usage_of
from cgra.arch.fabric import build_fabric
from cgra.arch.loader import load_machine
from cgra.explore.coefficients import load_coefficients
from cgra.explore.estimates import estimates_report

_CHANGES = (
    "",
    "latency.multiply=1",
    "latency.multiply=3",
    "latency.float=1",
    "scratchpad.latency=1",
    "unpipelined=[divide]",
    "links.hops_per_cycle=4",
    "links.topology=torus",
    "buses.row={each: row}",
    "pe.word_bits=32",
)
_AREA, _ENERGY, _PERIOD = "estimated_area_mm2", "estimated_energy_uj", "estimated_period_ns"
# By heading: the column of designs.csv, and its format.
_COLUMNS = {
    "speedup": ("speedup", ",.1f"),
    "µs": ("estimated_time_us", ",.2f"),
    "mm²": (_AREA, ",.2f"),
    "µJ": (_ENERGY, ",.2f"),
    "bits": ("storage_bits", ",.0f"),
}
Designs = dict[str, dict[str, str]]


def _estimates(arch: str, change: str = "") -> dict[str, Any]:
    machine = load_machine(arch, [change] if change else [])
    return estimates_report(build_fabric(machine), load_coefficients(), None)


def estimates(runs: Runs) -> Iterator[Table]:
    """Estimated area and clock period"""
    rows = []
    for change in _CHANGES:
        found = _estimates("64pe", change)
        totals = (f"{found[key]['total']:.2f}" for key in ("area_mm2", "period_ns"))
        label = f"`{change}`" if change else "no change"
        rows.append([label, f"`{found['period_ns']['limit']}`", *totals])
    figures = {"hycube_ns": f"{_estimates('hycube')['period_ns']['total']:.0f}"}
    for prefix, arch in ("", "1024pe"), ("compact_", "1024pe-compact"):
        area = _estimates(arch)["area_mm2"]
        figures[f"{prefix}mm2"] = f"{area['total']:.0f}"
        figures[f"{prefix}contexts_mm2"] = f"{area['parts']['contexts']:.0f}"
    headings = ("`64pe`, with", "limit", "area (mm²)", "period (ns)")
    yield Table("estimates", headings, rows, figures, left=2)


def _designs(study: str) -> Designs:
    with tempfile.TemporaryDirectory() as folder:
        usage_of("cgra-dse", APPS / f"{study}.yaml", "-o", folder)
        with Path(folder, "designs.csv").open(newline="") as file:
            return {row["design"]: row for row in csv.DictReader(file)}


def _study(name: str, designs: Designs, axes: Sequence[str], figures: dict[str, str]) -> Table:
    """The designs on a Pareto front, the smallest first."""
    best = (design for design in designs.values() if design["pareto"])
    rows = [
        [
            f"`{design['design']}`",
            *(design[axis] for axis in axes),
            design["pareto"].replace(" ", ", "),
            *(format(float(design[key]), form) for key, form in _COLUMNS.values()),
        ]
        for design in sorted(best, key=lambda design: float(design[_AREA]))
    ]
    headings = ("design", *(f"`{axis}`" for axis in axes), "Pareto against", *_COLUMNS)
    return Table(name, headings, rows, figures, left=len(axes) + 2)


def _rise(designs: Designs, key: str, old: str, new: str) -> float:
    return float(designs[new][key]) / float(designs[old][key]) - 1


def explore(runs: Runs) -> Iterator[Table]:
    """The study apps/explore.yaml"""
    designs = _designs("explore")
    figures = {
        "to_256": f"{1 + _rise(designs, 'speedup', 'd01', 'd09'):.1f}",
        "to_1024": f"{1 + _rise(designs, 'speedup', 'd09', 'd17'):.1f}",
        "registers_area": f"{_rise(designs, _AREA, 'd05', 'd07'):.0%}",
        "registers_period": f"{_rise(designs, _PERIOD, 'd05', 'd07'):.0%}",
        "scratchpad_small": f"{_rise(designs, 'speedup', 'd01', 'd05'):.0%}",
        "scratchpad_large": f"{_rise(designs, 'speedup', 'd17', 'd21'):.0%}",
        "bandwidth": f"{_rise(designs, 'speedup', 'd17', 'd18'):.0%}",
    }
    axes = ("size", "scratchpad.size", "pe.registers", "main_memory.lines_per_cycle")
    yield _study("explore", designs, axes, figures)


def dot_product(runs: Runs) -> Iterator[Table]:
    """The study apps/dot_product.yaml"""
    designs = _designs("dot_product")
    figures = {"energy": f"{-_rise(designs, _ENERGY, 'd1', 'd2'):.0%}"}
    for share, design in ("quarter", "d2"), ("all", "d4"):
        figures[f"{share}_gain"] = f"{1 + _rise(designs, 'speedup', 'd1', design):.1f}"
        figures[f"{share}_area"] = f"{_rise(designs, _AREA, 'd1', design):.1%}"
    yield _study("dot_product", designs, ["dot8"], figures)
