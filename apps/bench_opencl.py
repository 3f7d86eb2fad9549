"""The OpenCL kernels: their speedups, and their cycles and accesses without `hoist` or `lanes`.

Every run is verified, and compared with PoCL.
"""

import argparse
import sys
from dataclasses import dataclass
from statistics import geometric_mean

from apps.opencl.launches import FOLDER, NAMES, WITH_VECTORS, launch_of
from apps.opencl.reference import difference, run_reference
from cgra.arch.loader import load_machine
from cgra.arch.machine import Machine
from cgra.driver.arguments import bind
from cgra.driver.kernels import KernelCompiler
from cgra.driver.options import Options
from cgra.reports.table import table
from cgra.sim.run import run_package

PASSES = ("hoist", "lanes")


@dataclass(frozen=True)
class Measurement:
    speedup: float
    cycles: int
    accesses: int  # of the scratchpads' banks, by the array
    lines: int  # of main memory

    def cells(self) -> list[str]:
        return [f"{each:,}" for each in (self.cycles, self.accesses, self.lines)]


def measure(name: str, machine: Machine, disabled: str) -> Measurement:
    path, launch = FOLDER / f"{name}.cl", launch_of(name)
    expected = run_reference(path.read_text(), name, launch)
    compiler = KernelCompiler([path], machine, Options(disable=disabled))
    package = compiler.for_call(name, launch.arguments, launch.sizes).package
    run = run_package(package, call=bind(package.signatures, name, launch.arguments, launch.sizes))
    for position, array in run.outcome.arrays.items():
        if position < len(launch.arguments) and not isinstance(launch.arguments[position], tuple):
            launch.arguments[position] = array
    if problem := run.difference or difference(launch, expected):
        sys.exit(f"{name}: {problem}")
    accesses = int(run.activity.bank_accesses.sum()) if run.activity else 0
    lines = sum(run.activity.lines.values()) if run.activity else 0
    return Measurement(run.report["speedup"], run.report["cycles"], accesses, lines)


def _gains(label: str, ratios: list[float]) -> str:
    improved = sum(ratio > 1.02 for ratio in ratios)
    return (
        f"{label}: {geometric_mean(ratios):.2f}× (geometric mean), faster on {improved} of "
        f"{len(ratios)}, at worst {min(ratios):.2f}×"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", default=NAMES, help="default: all")
    parser.add_argument("--arch", default="1024pe")
    flags = parser.parse_args()
    if unknown := [name for name in flags.kernels if name not in NAMES]:
        parser.error(f"there is no kernel {unknown[0]}; choose from {', '.join(NAMES)}")
    machine = load_machine(flags.arch)

    results = {}
    for name in flags.kernels:
        results[name] = {each: measure(name, machine, each) for each in ("", *PASSES)}
        print(name, *results[name].values(), sep="\n  ", file=sys.stderr)
    header = ["kernel", "speedup"]
    for label in ("cycles", *(f"no {each}" for each in PASSES)):
        header += [label, "accesses", "lines"]
    rows = [
        [name, f"{runs[''].speedup:.0f}×", *(x for run in runs.values() for x in run.cells())]
        for name, runs in results.items()
    ]
    print(*table(header, rows), sep="\n")
    print(f"geometric mean: {geometric_mean(runs[''].speedup for runs in results.values()):.0f}×")
    for each in PASSES:
        ratios = {name: runs[each].cycles / runs[""].cycles for name, runs in results.items()}
        print(_gains(each, list(ratios.values())))
        if each == "lanes" and (chosen := [ratios[x] for x in WITH_VECTORS if x in ratios]):
            print(_gains("lanes, on kernels with vector types", chosen))


if __name__ == "__main__":
    main()
