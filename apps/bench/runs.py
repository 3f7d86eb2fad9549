"""Programs compiled, run and verified, once for all the tables that need them."""

import csv
import json
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

from apps.bench.usage import usage_of
from cgra import progress
from cgra.arch.errors import InputError, RunError
from cgra.arch.loader import load_machine
from cgra.driver.compile import compile_program
from cgra.driver.options import Options
from cgra.sim.run import run_package

APPS = Path(__file__).parents[1]
WORKLOADS = sorted(APPS.glob("workloads/*.c"))
Item = TypeVar("Item")
Value = TypeVar("Value")


@dataclass(frozen=True)
class Result:
    name: str
    report: dict[str, Any]
    baseline: int
    floor: int  # lines read and written
    seconds: float  # of a whole cgra-compile, without the run
    mebibytes: float
    cpu_seconds: float = 0.0

    @property
    def run(self) -> dict[str, Any]:
        run: dict[str, Any] = self.report["run"]
        return run

    @property
    def cycles(self) -> int:
        return int(self.run["cycles"])

    @property
    def host_alone(self) -> int:
        """Only the array can earn a speedup, so the run with offloading off counts if faster."""
        return min(self.baseline, int(self.run["offload_off_cycles"]))

    @property
    def speedup(self) -> float:
        return self.host_alone / self.cycles

    def speedup_over(self, best_scalar: int) -> float:
        return min(self.speedup, best_scalar / self.cycles)

    @property
    def nests(self) -> list[dict[str, Any]]:
        return [loop for loop in self.report["loops"] if loop["status"] == "array"]

    @property
    def kernels(self) -> list[dict[str, Any]]:
        """Those of the fallbacks too."""
        versions = (version for nest in self.nests for version in (nest, *nest["fallbacks"]))
        return [kernel for version in versions for kernel in version["kernels"]]

    @property
    def is_on_array(self) -> bool:
        """Whether its main work is."""
        return bool(4 * self.run["breakdown"]["host"] < self.baseline)

    @property
    def stall_share(self) -> float:
        return float(self.run["breakdown"]["stall"] / max(self.run["breakdown"]["compute"], 1))

    @property
    def main_nest(self) -> dict[str, Any]:
        return max(self.nests, key=lambda nest: nest["predicted_cycles"])

    @property
    def predicted(self) -> int:
        return sum(loop["predicted_cycles"] for loop in self.nests)


@cache
def independent_counts() -> dict[Path, dict[str, str]]:
    """The row of each program in its set's baseline.tsv."""
    rows = {}
    for folder in (APPS / "workloads", APPS / "field"):
        lines = (folder / "baseline.tsv").read_text().splitlines()
        for row in csv.DictReader(lines, delimiter="\t"):
            rows[Path(folder, row.get("set", ""), f"{row['program']}.c").resolve()] = row
    return rows


def _result(source: Path, report: dict[str, Any], seconds: float = 0, peak: float = 0) -> Result:
    if not report["run"]["verified"]:
        raise RunError(f"{source.name} is not verified: {report['run']['difference']}")
    own, row = report["run"]["baseline_cycles"], independent_counts().get(source.resolve(), {})
    # The file counts instructions, which are the cycles of an ideal host only.
    baseline = (
        own if report["run"]["host"] else min(own, int(row.get("baseline_instructions", own)))
    )
    return Result(source.stem, report, baseline, int(row.get("lines_moved", 0)), seconds, peak)


def timed(source: Path, arch: str) -> Result:
    """With the commands themselves, as a user runs them."""
    with tempfile.TemporaryDirectory() as folder:
        package, report = Path(folder, "app.cgra"), Path(folder, "report.json")
        flags = ["--arch", arch, "--function", "kernel", "-o", package]
        usage = usage_of("cgra-compile", source, *flags)
        usage_of("cgra-sim", package, "--report", report)
        result = _result(source, json.loads(report.read_text()), usage.wall_seconds, usage.peak_mib)
    return replace(result, cpu_seconds=usage.cpu_seconds)


def evaluated(source: Path, arch: str, options: Options, form: str) -> Result:
    """`arch` is a machine and any overrides, and `form` a clang command that first makes IR."""
    name, *overrides = arch.split()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"{source.stem}.ll") if form else source
        if form:
            subprocess.run([*form.split(), "-S", "-emit-llvm", source, "-o", path], check=True)
        compilation = compile_program([path], load_machine(name, overrides), options)
    return _result(source, compilation.report | {"run": run_package(compilation.package).report})


def source_named(name: str) -> Path:
    shipped = {path.stem: path for path in independent_counts()}
    if not name.endswith(".c") and name not in shipped:
        raise InputError(f"no workload or field program is named {name!r}; a file ends in .c")
    return shipped.get(name, Path(name))


@dataclass
class Runs:
    """What a benchmark is given: the user's choices, idle processes, and the runs made so far."""

    pool: Executor
    chosen: Sequence[Path] = ()  # in place of a table's own programs
    graphs: Path | None = None
    done: dict[tuple[object, ...], Result] = field(default_factory=dict)

    @property
    def workloads(self) -> Sequence[Path]:
        return self.chosen or WORKLOADS

    def map(self, work: Callable[[Item], Value], items: Iterable[Item], title: str) -> list[Value]:
        """On every core."""
        return list(progress.track(self.pool.map(work, items), title))

    def results(
        self, sources: Sequence[Path], arch: str = "1024pe", form: str = "", **choices: Any
    ) -> list[Result]:
        options = Options(function="kernel", **choices)
        keys = {source: (source, arch, options, form) for source in sources}
        missing = [source for source, key in keys.items() if key not in self.done]
        work = partial(evaluated, arch=arch, options=options, form=form)
        found = self.map(work, missing, " ".join([arch, form, *map(str, choices.values())]))
        self.done.update(zip(map(keys.__getitem__, missing), found, strict=True))
        return [self.done[keys[source]] for source in sources]

    def timed(self, sources: Sequence[Path], arch: str = "1024pe") -> list[Result]:
        """One at a time."""
        timed(APPS / "workloads/dct.c", arch)  # fills the caches, so that times are warm
        results = [timed(source, arch) for source in progress.track(sources, arch)]
        for source, result in zip(sources, results, strict=True):
            self.done[source, arch, Options(function="kernel"), ""] = result
        return results
