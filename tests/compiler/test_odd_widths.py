"""Odd widths on the array itself. tests/nests/test_widths.py has every operation at every width."""

import pytest
from compiler.support import PROGRAMS, compiled

from cgra.sim.run import run_package


@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("clamp_12_bits.c", b"2047 -3\n"),
        ("odd_widths.ll", b"8388607 3\n"),
        ("bool_lane.cpp", b"60 30\n"),
    ],
)
def test_results_and_indices_keep_their_width(name, output):
    run = run_package(compiled(PROGRAMS / name, "16pe", effort=0.02).package)
    assert (run.stdout, run.verified, run.report["launches"]) == (output, True, 1)
