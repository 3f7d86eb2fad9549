"""The speedups of each set of programs: the workloads, the field set, and public suites."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean, median

from apps.bench.best_scalar import best_scalar_cycles
from apps.bench.results import Table
from apps.bench.runs import APPS, Result, Runs
from cgra.arch.errors import InputError
from cgra.arch.files import read_text

# Some address or loop bound of these comes from the data, or changes stride from step to step.
_NOT_AFFINE = ("crc32", "fft", "histogram", "mandelbrot", "spmv")
_ORDERED_SUMS = APPS / "field/applications/conjugate_gradient.c"
_REPORT_BYTES = 256 << 20


def times(speedup: float) -> str:
    return f"{speedup:,.{int(speedup < 9.95)}f}×"


def summary(speedups: Mapping[str, float]) -> dict[str, str]:
    """The figures by which the README sets one set of programs beside another."""
    slowest, *_ = ranked = sorted(speedups, key=speedups.__getitem__)
    return {
        "count": str(len(speedups)),
        "mean": times(geometric_mean(speedups.values())),
        "slowest": f"`{slowest}`",
        "least": times(speedups[slowest]),
        "fastest": f"`{ranked[-1]}`",
        "most": times(speedups[ranked[-1]]),
    }


def _compile_costs(results: Sequence[Result]) -> dict[str, str]:
    seconds = [result.seconds for result in results]
    return {
        "median_seconds": f"{median(seconds):.1f}",
        "most_seconds": f"{max(seconds):.0f}",
        "most_mib": f"{max(result.mebibytes for result in results):.0f}",
    }


def _affine_figures(results: Sequence[Result]) -> dict[str, str]:
    affine = [result for result in results if result.name not in _NOT_AFFINE and result.nests]
    stall, compute = (
        sum(result.run["breakdown"][part] for result in affine) for part in ("stall", "compute")
    )
    errors = (abs(result.predicted / result.cycles - 1) for result in affine)
    return {"stalls": f"{stall / compute:.1%}", "error": f"{max(errors):.0%}"} if compute else {}


def workloads(runs: Runs) -> Iterator[Table]:
    """Speedup over the host processor on 1024pe"""
    results = runs.timed(runs.workloads)
    counts = runs.map(best_scalar_cycles, runs.workloads, "scalar builds")
    over_best = list(map(Result.speedup_over, results, counts))
    rows = [
        [
            f"`{result.name}`",
            f"{result.speedup:,.1f}",
            f"{best:,.1f}",
            *(f"{number:,}" for number in (result.cycles, result.floor, result.predicted)),
            f"{result.stall_share:.1%}",
            *("+".join(str(nest[key]) for nest in result.nests) for key in ("ii", "copies")),
            f"{result.seconds:.1f}",
            f"{result.mebibytes:.0f}",
        ]
        for result, best in zip(results, over_best, strict=True)
    ]
    figures = summary({result.name: result.speedup for result in results})
    figures["over_best"] = times(geometric_mean(over_best))
    figures |= _compile_costs(results) | _affine_figures(results)
    headings = ("cycles", "floor", "predicted", "stalls", "II", "copies", "compile s", "MiB")
    yield Table("speedups", ("program", "speedup", "over best", *headings), rows, figures)


def field(runs: Runs) -> Iterator[Table]:
    """Speedup of the field programs on 1024pe"""
    sources = runs.chosen or sorted(APPS.glob("field/*/*.c"))
    every: list[Result] = []
    for folder in dict.fromkeys(source.parent for source in sources):
        results = runs.timed([source for source in sources if source.parent == folder])
        rows = [
            [f"`{run.name}`", f"{run.speedup:,.1f}", f"{run.cycles:,}", f"{run.seconds:.1f}"]
            for run in results
        ]
        figures = summary({result.name: result.speedup for result in results})
        yield Table(folder.name, ("program", "speedup", "cycles", "compile s"), rows, figures)
        every += results
    slower = sum(result.cycles > result.run["offload_off_cycles"] for result in every)
    figures = {"count": str(len(every)), "slower": str(slower or "none"), **_compile_costs(every)}
    if not runs.chosen:
        (regrouped,) = runs.results([_ORDERED_SUMS], reassociate=True)
        figures["regrouped"] = times(regrouped.speedup)
    yield Table("field", figures=figures)


def from_reports(name: str, folder: Path) -> Table:
    """A row for each report of a verified run, under its file's name."""
    runs = {path.stem: _verified_run(path) for path in sorted(folder.glob("*.json"))}
    if not runs:
        raise InputError(f"{folder}: there is no .json file in it; write some with --report")
    rows = [
        [f"`{key}`", f"{speedup:,.1f}", f"{cycles:,}"] for key, (speedup, cycles) in runs.items()
    ]
    figures = summary({key: speedup for key, (speedup, _) in runs.items()})
    return Table(name, ("program", "speedup", "cycles"), rows, figures)


def _verified_run(path: Path) -> tuple[float, int]:
    """Its speedup and cycles."""
    if not re.fullmatch(r"[\w.+-]+", path.stem):
        raise InputError(f"{path}: its name heads a row, so use only letters, digits and . + - _")
    try:
        run = json.loads(read_text(path, _REPORT_BYTES))["run"]
        if not run["verified"]:
            raise InputError(f"{path}: the run is not verified")
        return float(run["speedup"]), int(run["cycles"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path}: not the report of a run; use --run with --report") from None
