"""With sums regrouped, right answers pass, and a chip that is made to give wrong ones does not."""

import re
from pathlib import Path

import numpy as np
import pytest

import cgra
from cgra.arch import abi
from cgra.sim.chip import Chip
from cgra.sim.host_program import HostProgram
from cgra.sim.run import run_package
from cgra.sim.verdict import verdict_lines
from tests.compiler.support import compiled
from tests.host.support import foreign_ir

SUMS = Path(__file__).with_name("programs") / "sums.c"


@pytest.fixture(scope="module")
def package():
    return compiled(SUMS, "16pe", function=None, reassociate=True, effort=0.2).package


@pytest.fixture(scope="module")
def fast_math(tmp_path_factory):
    ir = foreign_ir(
        SUMS, tmp_path_factory.mktemp("ir") / "sums.ll", "clang-19", "-O2", "-ffast-math"
    )
    return compiled(ir, "16pe", function=None, effort=0.2).package


def mutate(monkeypatch, package, symbol, dtype, change):
    """After each launch, the first numbers of a variable, or the results, change."""
    address = HostProgram(package.host).address_of(symbol) if symbol else abi.WORKSPACE_START
    launch = Chip.launch

    def faulty(chip, *arguments):
        result = launch(chip, *arguments)
        numbers = chip.memory[address : address + 64].view(dtype)
        numbers[:] = change(numbers)
        return result

    monkeypatch.setattr(Chip, "launch", faulty)


def next_up(numbers):
    return np.nextafter(numbers, np.inf)


@pytest.mark.parametrize(
    ("arguments", "bounded"),
    [
        ("mixed 65536 even", 2),
        ("mixed 4099 cancelling", 2),
        ("normalise 200 even", 24 * 201),
        ("product 4000 even", 1),
        ("vote 200 even", 0),
    ],
)
def test_right_sums_pass(package, arguments, bounded):
    run = run_package(package, arguments.split())
    assert (run.difference, run.report["launches"] > 0) == (None, True)
    tally = {"bounded": bounded, "unbounded": 0, "unchecked_launches": 0, "largest_gap": 0}
    assert run.report["regrouped"] == tally


def test_a_long_sum_passes_although_it_is_far_from_the_sum_in_order(package):
    run = run_package(package, ["mixed", "65536", "even"])
    in_order = np.full(65536, 0.1, np.float32).cumsum()[-1] * (1 + 1 / 1024)
    assert run.verified and abs(float(run.stdout.split()[0]) / in_order - 1) > 5e-4
    assert run.report["tolerance"] == pytest.approx(65536 * 2**-23, rel=0.01)


MUTATIONS = [
    ("mixed 4096 even", "counts", np.int32, lambda x: x + 800, "byte 0 of counts"),
    ("mixed 4096 even", "scaled", np.float32, next_up, "byte 0 of scaled"),
    ("mixed 4096 even", "rows", np.float32, next_up, "byte 0 of rows"),
    ("mixed 100 even", None, np.float32, lambda x: x - 0.1, "a result is 9.9.*explains 0.000"),
    ("mixed 100 even", None, np.float32, lambda x: x * np.nan, "a result is nan"),
    ("normalise 200 even", "rows", np.float32, lambda x: x * 1.00001, "byte 0 of rows is "),
    ("normalise 200 even", "unit", np.float64, lambda x: x + 1e-12, "byte 0 of unit is "),
    ("product 1000 even", None, np.float32, lambda x: x * 1.001, "a result is "),
    ("vote 200 even", "votes", np.int32, lambda x: x + (np.arange(16) == 0), "byte 0 of votes"),
]


@pytest.mark.parametrize(("arguments", "symbol", "dtype", "change", "message"), MUTATIONS)
def test_wrong_answers_fail(package, monkeypatch, arguments, symbol, dtype, change, message):
    mutate(monkeypatch, package, symbol, dtype, change)
    assert re.search(message, run_package(package, arguments.split()).difference)


def test_a_launch_whose_addresses_hang_on_rounding_is_reported(package):
    run = run_package(package, ["vote", "200", "cancelling"])
    assert (run.difference, run.report["regrouped"]["unchecked_launches"]) == (None, 1)
    assert "not checked: 1 launch, where regrouping has no bound" in verdict_lines(run.report)[1]


def test_a_wrong_term_fails_in_the_sum_that_reads_it(package, monkeypatch):
    mutate(monkeypatch, package, "x", np.float32, lambda x: x + 1)
    assert "regrouping explains" in run_package(package, ["mixed", "100", "even"]).difference


def test_fast_math_flags_have_the_same_cover(fast_math, monkeypatch):
    for arguments in ("mixed 65536 even", "mixed 4099 cancelling", "normalise 199 even"):
        run = run_package(fast_math, arguments.split())
        assert (run.difference, run.report["regrouped"]["bounded"] > 0) == (None, True)
    mutate(monkeypatch, fast_math, "scaled", np.float32, next_up)
    assert "byte 0 of scaled" in run_package(fast_math, ["mixed", "4096", "even"]).difference


def test_a_call_with_several_exits_is_audited(tmp_path):
    source = tmp_path / "total.c"
    source.write_text("""
        double total(int n, const double *x, const int *stop, int *end) {
          double sum = 0;
          for (int r = 0; r < n; r++) {
            double row = 0;
            for (int c = 0; c < 100; c++) row += x[100 * r + c];
            if (stop[r]) return *end = r, row;
            sum += row;
          }
          return sum;
        }""")
    program = cgra.compile(source, arch="16pe", reassociate=True, offload="always", effort=0.2)
    x = 1 / np.arange(1.0, 801)
    for stop, expected in ((np.zeros(8), x.sum()), (np.arange(8) == 5, x[500:600].sum())):
        result = program.call("total", 8, x, stop.astype(np.int32), np.zeros(1, np.int32))
        run = result.report["run"]
        assert run["verified"] and run["regrouped"]["bounded"]
        assert result.value == pytest.approx(expected)
