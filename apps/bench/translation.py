"""The workloads' kernels, translated from machine code, beside the same from source."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from apps.bench.results import Table
from apps.bench.runs import Runs
from apps.bench_translate import BUILDS, CLOSE, measure
from cgra.arch.errors import RunError

_TRIALS = 8


def _cycles(source: Path) -> list[int | None]:
    """For each build; None if it is refused."""
    found = []
    for build in BUILDS:
        with tempfile.TemporaryDirectory() as folder:
            outcome = measure(source, build, Path(folder), _TRIALS, "1024pe")
        if outcome.is_translated and not outcome.agrees:
            raise RunError(f"{source.name}, from {build}: {outcome.fault}")
        found.append(outcome.cycles)
    return found


def kernels(runs: Runs) -> Iterator[Table]:
    """Cycles of translated kernels, over those from source"""
    measured = runs.map(_cycles, runs.workloads, "translations")
    rows, close = [], 0
    for source, builds in zip(runs.results(runs.workloads), measured, strict=True):
        cells = (f"{cycles / source.cycles:.2f}" if cycles else "refused" for cycles in builds)
        rows.append([f"`{source.name}`", f"{source.cycles:,}", *cells])
        close += all(cycles and cycles <= CLOSE * source.cycles for cycles in builds)
    figures = {
        "builds": str(len(rows) * len(BUILDS)),
        "agree": str(sum(cycles is not None for builds in measured for cycles in builds)),
        "close": str(close),
    }
    yield Table("translation", ("workload", "cycles from source", *BUILDS), rows, figures)
