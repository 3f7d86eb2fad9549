"""Run programs on the Verilog, which must verify and take exactly the simulator's cycles.

`make rtl` runs every suite; `make rtl ARGS=quick` is what CI runs.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

from cgra.commands.common import FAILED, command

ROOT = Path(__file__).parents[1]
TOOLS = Path(sys.executable).parent
PROGRAMS = {
    path.stem: path
    for folder in ("apps/workloads", "tests/hazards")
    for path in sorted((ROOT / folder).glob("*.c"))
}
_SUBSET = ("dot", "sobel", "histogram", "spmv", "early_exit", "guarded")


@dataclass(frozen=True)
class Suite:
    arch: str
    programs: Sequence[str]
    overrides: Sequence[str] = ()


SUITES = {
    "quick": Suite("16pe", ("dot", "histogram", "early_exit", "guarded")),
    "64pe": Suite("64pe", tuple(PROGRAMS)),
    "1024pe": Suite("1024pe", ("gemm", "sobel", "chacha")),
    "torus": Suite("16pe", _SUBSET, ("links.topology=torus",)),
    "oblong": Suite("16pe", _SUBSET, ("array.columns=12", "cluster.columns=6")),
}


def _run(tool: str, *arguments: object) -> None:
    command = [str(TOOLS / tool), *map(str, arguments)]
    subprocess.run(
        command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )


def _simulate(package: Path, *flags: str) -> dict[str, Any]:
    report = package.with_suffix(".json")
    _run("cgra-sim", package, "--report", report, *flags)
    run: dict[str, Any] = json.loads(report.read_text())["run"]
    return run


def check(suite: Suite, program: str) -> tuple[bool, str]:
    """Whether the program passed, and a line that says how."""
    flags = [f"--set={override}" for override in suite.overrides]
    flags += ["--arch", suite.arch, "--function", "kernel", "--offload", "always"]
    with tempfile.TemporaryDirectory() as folder:
        package = Path(folder, "app.cgra")
        try:
            _run("cgra-compile", PROGRAMS[program], *flags, "-o", package)
            simulator, started = _simulate(package), perf_counter()
            verilog = _simulate(package, "--rtl")
        except subprocess.CalledProcessError as error:
            return False, error.stderr.strip()
    passed = verilog["verified"] and verilog["cycles"] == simulator["cycles"]
    return passed and verilog["launches"] > 0, (
        f"{verilog['cycles']:>10,} cycles, simulator {simulator['cycles']:>10,}, "
        f"{verilog['launches']:>5,} launches, {perf_counter() - started:5.0f} s"
    )


@command("check_rtl")
def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", metavar="SUITE", nargs="*", help=", ".join(SUITES))
    names = parser.parse_args(arguments).suites or list(SUITES)
    if unknown := [name for name in names if name not in SUITES]:
        parser.error(f"there is no suite {unknown[0]}; choose from {', '.join(SUITES)}")
    failures = 0
    for name in names:
        for program in SUITES[name].programs:
            passed, line = check(SUITES[name], program)
            print(f"{name:7} {program:14} {'ok    ' if passed else 'FAILED'} {line}", flush=True)
            failures += not passed
    return FAILED if failures else 0


if __name__ == "__main__":
    sys.exit(main())
