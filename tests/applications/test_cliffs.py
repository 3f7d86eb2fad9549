"""Small programs in which one harmless detail could cost nearly everything."""

import csv
from pathlib import Path

import pytest
from compiler.support import ROOT, compiled, verified_run

FOLDER = Path(__file__).with_name("cliffs")
ROWS = list(csv.DictReader((FOLDER / "cliffs.tsv").read_text().splitlines(), delimiter="\t"))


def gain(source, arch="1024pe", overrides=()):
    """Over the same executable with offloading off."""
    run = verified_run(compiled(source, arch, overrides, offload="profitable", effort=0.1))
    return run["offload_off_cycles"] / run["cycles"]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["program"])
def test_a_cliff_reaches_its_figure(row):
    overrides = tuple(row["flags"].split()[1:])
    assert gain(FOLDER / row["program"], row["machine"], overrides) >= float(row["at_least"])


@pytest.mark.parametrize("name", ["levels", "triangles"])
def test_short_rows_are_no_slower_than_with_offloading_off(name):
    assert gain(ROOT / f"apps/field/irregular/{name}.c") > 0.97


def test_a_long_switch_runs_on_the_array():
    assert gain(FOLDER / "switch100.c") > 10
