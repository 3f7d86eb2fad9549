"""The benchmark: every workload compiled, run and verified, and the tables that the docs give.

Cycles are simulated and the same on any computer. Seconds and memory are this computer's.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

from cgra import progress
from cgra.commands.common import command
from cgra.reports.table import table

APPS = Path(__file__).parent
SMALL_GRAPHS = (
    "vecadd dot fir gemm mvt conv_layer jacobi2d histogram motion kmeans".split()  # noqa: SIM905
)
LARGE_GRAPHS = ("workloads/chacha", "large/dct2d", "large/fft16", "large/sha_rounds")
# Some address or loop bound of these comes from the data, or changes stride from step to step.
NOT_AFFINE = ("crc32", "fft", "histogram", "mandelbrot", "spmv")


@dataclass(frozen=True)
class Result:
    name: str
    report: dict[str, Any]
    baseline: int
    floor: int  # lines read and written
    seconds: float  # of a whole cgra-compile, without the run
    mebibytes: float

    @property
    def run(self) -> dict[str, Any]:
        run: dict[str, Any] = self.report["run"]
        return run

    @property
    def cycles(self) -> int:
        return int(self.run["cycles"])

    @property
    def speedup(self) -> float:
        return self.baseline / self.cycles

    @property
    def nests(self) -> list[dict[str, Any]]:
        return [loop for loop in self.report["loops"] if loop["status"] == "array"]

    @property
    def stall_share(self) -> float:
        return float(self.run["breakdown"]["stall"] / max(self.run["breakdown"]["compute"], 1))

    @property
    def predicted(self) -> int:
        return sum(loop["predicted_cycles"] for loop in self.nests)


def geometric_mean(values: Iterable[float]) -> float:
    return math.exp(statistics.fmean(map(math.log, values)))


def _independent_counts() -> dict[str, tuple[int, int]]:
    lines = (APPS / "workloads/baseline.tsv").read_text().splitlines()[1:]
    return {name: (int(count), int(moved)) for name, count, moved in map(str.split, lines)}


def measure(source: Path, arch: str, *flags: str) -> Result:
    """In processes of their own, as a user runs them."""
    tools = Path(sys.executable).parent
    with tempfile.TemporaryDirectory() as folder:
        package, report = Path(folder, "app.cgra"), Path(folder, "report.json")
        compiling: list[str | Path] = [
            tools / "cgra-compile",
            source,
            "--arch",
            arch,
            "--function",
            "kernel",
        ]
        started = perf_counter()
        with open(Path(folder, "log"), "w+") as log:
            process = subprocess.Popen([*compiling, "-o", package, *flags], stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
            seconds, process.returncode = perf_counter() - started, status
            running: list[str | Path] = [tools / "cgra-sim", package, "--report", report]
            if status or subprocess.call(running, stdout=subprocess.DEVNULL, stderr=log):
                log.seek(0)
                raise SystemExit(f"{source.name} on {arch} {' '.join(flags)}:\n{log.read()}")
        figures = json.loads(report.read_text())
    own = figures["run"]["baseline_cycles"]
    count, floor = _independent_counts().get(source.stem, (own, 0))
    return Result(source.stem, figures, min(count, own), floor, seconds, usage.ru_maxrss / 1024)


@dataclass
class Bench:
    sources: list[Path]
    jobs: int

    def __post_init__(self) -> None:
        self._done: dict[tuple[object, ...], Result] = {}

    def results(self, sources: Sequence[Path], arch: str, *flags: str) -> list[Result]:
        missing = [source for source in sources if (source, arch, flags) not in self._done]
        with ThreadPoolExecutor(self.jobs) as pool:
            futures = [pool.submit(measure, source, arch, *flags) for source in missing]
            tracked = progress.track(futures, " ".join([arch, *flags]))
            for source, future in zip(missing, tracked, strict=True):
                self._done[source, arch, flags] = future.result()
        return [self._done[source, arch, flags] for source in sources]

    def speedups(self) -> None:
        """Speedup over the host processor on 1024pe, every run verified"""
        results = self.results(self.sources, "1024pe")
        headings = ("program", "speedup", "cycles", "floor", "predicted", "stalls", "II", "copies")
        rows = [
            [
                each.name,
                f"{each.speedup:,.1f}",
                *(f"{number:,}" for number in (each.cycles, each.floor, each.predicted)),
                f"{each.stall_share:.1%}",
                *("+".join(str(nest[key]) for nest in each.nests) for key in ("ii", "copies")),
                f"{each.seconds:.1f}",
                f"{each.mebibytes:.0f}",
            ]
            for each in results
        ]
        _show((*headings, "compile s", "MiB"), rows)
        print(f"geometric mean {geometric_mean(each.speedup for each in results):.1f}x")
        seconds = [each.seconds for each in results]
        print(f"compile time: median {statistics.median(seconds):.1f} s, most {max(seconds):.1f} s")
        if affine := [each for each in results if each.name not in NOT_AFFINE]:
            stalls = max(affine, key=lambda each: each.stall_share)
            error = max(affine, key=lambda each: abs(each.predicted / each.cycles - 1))
            print(
                f"affine programs: most stalls {stalls.stall_share:.1%} ({stalls.name}), worst "
                f"prediction {error.predicted / error.cycles - 1:+.1%} ({error.name})"
            )

    def passes(self) -> None:
        """Cycles with a pass disabled, over cycles with all, on the small graphs"""
        sources = [source for source in self.sources if source.stem in SMALL_GRAPHS]
        names, full = ("split", "spread", "banking"), self.results(sources, "1024pe")
        columns = [
            [a.cycles / b.cycles for a, b in zip(without, full, strict=True)]
            for without in (self.results(sources, "1024pe", "--disable", name) for name in names)
        ]
        _show_ratios(names, [each.name for each in full], columns)

    def machines(self) -> None:
        """Speedup on each machine"""
        names = ("16pe", "64pe", "1024pe")
        columns = [[each.speedup for each in self.results(self.sources, name)] for name in names]
        _show_ratios(names, [source.stem for source in self.sources], columns)
        for small, large in ((0, 1), (1, 2)):
            losses = zip(columns[small], columns[large], self.sources, strict=True)
            ratio, name = max((a / b, source.stem) for a, b, source in losses)
            print(f"{names[large]} takes at most {ratio:.3f} of {names[small]}'s cycles ({name})")

    def storage(self) -> None:
        """Context bits of the large graphs on 1024pe: as routed, and after annealing"""
        sources = [APPS / f"{name}.c" for name in LARGE_GRAPHS]
        routed = self.results(sources, "1024pe", "--disable", "similarity")
        rows = []
        for before, after in zip(routed, self.results(sources, "1024pe"), strict=True):
            old, new, nest = before.report["config"], after.report["config"], after.nests[0]
            rows.append([
                after.name,
                f"{nest['ii']}/{max(nest['res_mii'], nest['rec_mii'])}",
                *(f"{n:,}" for n in (new["plain_bits"], old["stored_bits"], new["stored_bits"])),
                f"{1 - new['stored_bits'] / new['plain_bits']:.1%}",
                *(f"{old[key]:.1%} > {new[key]:.1%}" for key in ("similarity", "busy_similarity")),
                f"{after.cycles / before.cycles - 1:+.1%}",
            ])  # fmt: skip
        bits = ("plain", "segmented", "annealed", "saved")
        _show(("program", "II/bound", *bits, "similarity", "in busy slots", "cycles"), rows)

    def engines(self) -> None:
        """Simulation speed with 1024 PEs busy"""
        from apps.bench_engines import measure_engines

        rows = [[name, f"{speed:,.0f}"] for name, speed in measure_engines().items()]
        _show(("engine", "cycles/s"), rows)


def _show(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print(*table(headings, rows), sep="\n", flush=True)


def _show_ratios(headings: Sequence[str], names: list[str], columns: list[list[float]]) -> None:
    rows = [[name, *(f"{x:,.2f}" for x in row)] for name, *row in zip(names, *columns, strict=True)]
    means = ["geometric mean", *(f"{geometric_mean(column):,.2f}" for column in columns if column)]
    _show(("program", *headings), [*rows, means])


@command("bench")
def main(arguments: Sequence[str]) -> None:
    names = ("speedups", "passes", "machines", "storage", "engines")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", help="workloads by name, or C files (default: all)")
    parser.add_argument("--table", choices=names, action="append", help="only these")
    parser.add_argument("--jobs", type=int, default=1, help="more than 1 lengthens compile times")
    flags = parser.parse_args(arguments)
    chosen = [Path(p) if p.endswith(".c") else APPS / f"workloads/{p}.c" for p in flags.programs]
    bench = Bench(chosen or sorted(APPS.glob("workloads/*.c")), flags.jobs)
    measure(APPS / "workloads/dct.c", "1024pe")  # fills the caches, so that times are warm
    for name in flags.table or names:
        section: Callable[[], None] = getattr(bench, name)
        print(f"\n{section.__doc__}")
        section()


if __name__ == "__main__":
    sys.exit(main())
