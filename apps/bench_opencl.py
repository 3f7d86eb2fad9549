"""The OpenCL kernels: their speedups, and their cycles and accesses without some passes.

Every run is verified, and compared with PoCL. So is each kernel's twin in plain C, against whose
instructions the baseline's are held.
"""

import argparse
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import geometric_mean
from typing import Any

from apps.bench.results import Table
from apps.bench.runs import Runs
from apps.bench.speedups import summary, times
from apps.opencl.launches import FOLDER, NAMES, SHOWCASES, Launch, launch_of
from apps.opencl.reference import difference, run_reference
from apps.opencl.twins import FAIR, run_twin
from cgra.arch.loader import load_machine
from cgra.arch.package import Package
from cgra.driver.arguments import bind
from cgra.driver.kernels import KernelCompiler, Kernels
from cgra.driver.options import PASSES, Options
from cgra.progress import track
from cgra.sim.run import run_package

_SIDE = 256
_PASSES = ("hoist", "lanes")
_VECTOR = re.compile(r"\b(u?char|u?short|u?int|u?long|float|double|vload)(2|3|4|8|16)\b")


@dataclass(frozen=True)
class Measurement:
    speedup: float
    baseline: int  # instructions
    cycles: int
    accesses: int  # of the scratchpads' banks, by the array
    lines: int  # of main memory


Measured = dict[str, dict[str, Measurement]]  # by kernel, and by the pass that is disabled


def measure(name: str, arch: str, side: int, passes: Sequence[str]) -> dict[str, Measurement]:
    """By the pass that is disabled. A pass often changes nothing, and then one run serves."""
    path, launch = FOLDER / f"{name}.cl", launch_of(name, side)
    expected = run_reference(path.read_text(), name, launch)
    runs: dict[object, Measurement] = {}
    results = {}
    for disabled in ("", *passes):
        compiler = KernelCompiler([path], load_machine(arch), Options(disable=disabled))
        package = compiler.for_call(name, launch.arguments, launch.sizes).package
        code = package.host, package.images
        if code not in runs:
            runs[code] = _run(package, name, launch, expected)
        results[disabled] = runs[code]
    return results


def _run(package: Package, name: str, launch: Launch, expected: list[Any]) -> Measurement:
    run = run_package(package, call=bind(package.signatures, name, launch.arguments, launch.sizes))
    if problem := run.difference or difference(launch.after(run.outcome.arrays), expected):
        sys.exit(f"{name}: {problem}")
    accesses = int(run.activity.bank_accesses.sum()) if run.activity else 0
    lines = sum(run.activity.lines.values()) if run.activity else 0
    report = run.report
    return Measurement(
        report["speedup"], report["baseline_cycles"], report["cycles"], accesses, lines
    )


def _instructions_in_c(name: str, side: int) -> int:
    path, launch = FOLDER / f"{name}.cl", launch_of(name, side)
    instructions, after = run_twin(name, Kernels([path], Options()).signatures, launch)
    if problem := difference(after, run_reference(path.read_text(), name, launch)):
        sys.exit(f"{name} in C: {problem}")
    return instructions


def _uses_vectors(name: str) -> bool:
    return _VECTOR.search((FOLDER / f"{name}.cl").read_text()) is not None


def _kernels_table(results: Measured, in_c: dict[str, int]) -> Table:
    passes = list(filter(None, next(iter(results.values()))))
    headings = ["kernel", "speedup", "baseline ÷ C", "lines", "cycles", "accesses"]
    headings += [cell for pass_ in passes for cell in (f"no `{pass_}`: cycles", "accesses")]
    ratios = {name: runs[""].baseline / in_c[name] for name, runs in results.items()}
    if unfair := [name for name, ratio in ratios.items() if ratio > FAIR]:
        sys.exit(f"over {FAIR}× the instructions of plain C: the baseline of {', '.join(unfair)}")
    rows = [
        [f"`{name}`", f"{runs[''].speedup:.0f}", f"{ratios[name]:.2f}", f"{runs[''].lines:,}"]
        + [f"{count:,}" for run in runs.values() for count in (run.cycles, run.accesses)]
        for name, runs in results.items()
    ]
    figures = {}
    if counted := {name: runs[""] for name, runs in results.items() if name not in SHOWCASES}:
        figures = summary({name: run.speedup for name, run in counted.items()})
        best = (min(run.speedup, in_c[name] / run.cycles) for name, run in counted.items())
        figures["against_twins"] = times(geometric_mean(best))
    return Table("opencl", headings, rows, figures)


def _gain(pass_: str, label: str, results: Measured) -> list[str]:
    ratios = [runs[pass_].cycles / runs[""].cycles for runs in results.values()]
    counts = len(ratios), sum(ratio > 1.02 for ratio in ratios)
    extremes = geometric_mean(ratios), min(ratios)
    return [f"`{pass_}`", label, *map(str, counts), *(f"{ratio:.2f}×" for ratio in extremes)]


def _gains_table(results: Measured, passes: Sequence[str]) -> Table:
    counted = {name: runs for name, runs in results.items() if name not in SHOWCASES}
    vectors = {name: runs for name, runs in results.items() if _uses_vectors(name)}
    rows = [_gain(pass_, "those in the mean", counted) for pass_ in passes if counted]
    if vectors and "lanes" in passes:
        rows.append(_gain("lanes", "all with vector types", vectors))
    headings = ("pass", "kernels", "count", "over 2% faster", "geometric mean", "at worst")
    return Table("opencl_passes", headings, rows, left=2)


def tables(runs: Runs) -> Iterator[Table]:
    """The OpenCL kernels"""

    def measured(names: Sequence[str], arch: str, side: int, passes: Sequence[str]) -> Measured:
        work = partial(measure, arch=arch, side=side, passes=passes)
        return dict(zip(names, runs.map(work, names, arch), strict=True))

    in_c = runs.map(partial(_instructions_in_c, side=_SIDE), NAMES, "twins")
    results = measured(NAMES, "1024pe", _SIDE, _PASSES)
    yield _kernels_table(results, dict(zip(NAMES, in_c, strict=True)))
    gains = _gains_table(results, _PASSES)
    small = measured(list(filter(_uses_vectors, NAMES)), "64pe", _SIDE // 2, ["lanes"])
    yield replace(
        gains, rows=[*gains.rows, _gain("lanes", "those on `64pe`, at half the side", small)]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", default=NAMES, help="default: all")
    parser.add_argument("--arch", default="1024pe")
    parser.add_argument("--side", type=int, default=_SIDE, choices=(32, 64, 128, 256, 512))
    parser.add_argument("--without", nargs="*", default=_PASSES, choices=PASSES)
    flags = parser.parse_args()
    if unknown := [name for name in flags.kernels if name not in NAMES]:
        parser.error(f"there is no kernel {unknown[0]}; choose from {', '.join(NAMES)}")
    in_c = {name: _instructions_in_c(name, flags.side) for name in flags.kernels}
    results = {
        name: measure(name, flags.arch, flags.side, flags.without)
        for name in track(flags.kernels, "measuring", "kernels")
    }
    print(_kernels_table(results, in_c), _gains_table(results, flags.without), sep="\n")


if __name__ == "__main__":
    main()
