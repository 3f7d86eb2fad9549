"""Files of format version 1, which every release must go on reading."""

import csv
from pathlib import Path

import numpy as np
import pytest

import cgra
from cgra.arch.loader import load_machine
from cgra.arch.package import read_package
from cgra.commands import objdump, sim
from cgra.explore.designs import appraise
from cgra.explore.journal import Journal
from cgra.explore.results import write_results
from cgra.explore.study_file import read_study

FOLDER = Path(__file__).with_name("version1")
PACKAGE = FOLDER / "app.cgra"
NATIVE_OUTPUT = b"67d51936\n"  # of app.c, built by gcc
CYCLES = 7445


def test_the_package_runs_as_it_did():
    assert PACKAGE.read_bytes()[8:12] == b"\1\0\0\0"
    result = cgra.load(PACKAGE).run()
    run = result.report["run"]
    assert (result.stdout, run["verified"], run["cycles"]) == (NATIVE_OUTPUT, True, CYCLES)
    assert len(run["nests"]) >= 8 and all(nest["on_array"] for nest in run["nests"])


@pytest.mark.parametrize("engine", ["compiled", "numpy"])
def test_its_functions_can_be_called(engine):
    program, values = cgra.load(PACKAGE), np.arange(100, dtype=np.int32)
    program.engine, expected = engine, values * 50 // (values + 1)
    assert program.call("scale", n=100, factor=50, values=values).report["run"]["launches"] == 1
    assert np.array_equal(values, expected)


def test_it_can_be_listed_and_drawn(tmp_path, capfd):
    assert objdump.main([str(PACKAGE)]) == 0
    assert "nest 0 in scale at app.c:10: on the array" in capfd.readouterr().out
    assert sim.main([str(PACKAGE), "--html", str(tmp_path / "app.html")]) == 0
    assert "product[i][j] += a[i][k] * b[k][j];" in (tmp_path / "app.html").read_text()


def test_the_machine_file_gives_the_packages_machine():
    assert load_machine(FOLDER / "machine.yaml") == read_package(PACKAGE).machine


def test_a_stored_point_gives_the_same_row(tmp_path):
    def row_in(folder):
        (row,) = csv.DictReader((folder / "results.csv").read_text().splitlines())
        # Estimates follow the coefficients of the day, and columns may be added.
        return {key: value for key, value in row.items() if not key.startswith("estimated")}

    study, point = read_study(FOLDER / "study.yaml"), Journal(FOLDER).find("point")
    write_results(study, [appraise("d1", (), study.machine(()), [point], study)], tmp_path)
    assert row_in(FOLDER).items() <= row_in(tmp_path).items()
