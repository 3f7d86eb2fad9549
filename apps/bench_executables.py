"""Build each workload and field program, strip it, translate it whole, and run the result.

Each way to run a translation must print what the original prints. A cell gives the verdict, and
for the simulator the cycles of the program's `kernel`. A native executable runs all the nests that
it can on threads, or on the mock GPU, and its cell counts them.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from statistics import geometric_mean

import cgra
from apps.bench.results import Table
from apps.bench.runs import Runs, independent_counts
from apps.parallel_runs import Native, build_c, build_native
from cgra.arch.errors import InputError, RunError
from cgra.frontend.toolchain import run_zig
from cgra.frontend.x86.image import Image
from cgra.frontend.x86.program import translate
from cgra.reports.table import table

APPS = Path(__file__).parent
SOURCES = (*sorted(APPS.glob("workloads/*.c")), *sorted(APPS.glob("field/*/*.c")))
CLOSE = 2.0  # the factor of the source's cycles within which a translation is to run


@dataclass(frozen=True)
class Subject:
    source: Path
    executable: Path  # stripped, in a folder of its own that a way may write to
    translation: Path
    kernel: str  # the translation's name for the measured function


@dataclass(frozen=True)
class Run:
    printed: bytes
    remark: str = ""
    ratio: float | None = None  # of its cycles to the source's
    speedup: float = 0  # simulated, over the source's baseline or its own, whichever is less
    nests: int = 0  # that ran in parallel


def output_of(*command: str | Path) -> bytes:
    result = subprocess.run(command, capture_output=True, timeout=300, check=False)
    if result.returncode:
        raise RunError(f"{command[0]} ended with {result.returncode}: {result.stderr.decode()}")
    return result.stdout


def run_ir(subject: Subject, options: argparse.Namespace) -> Run:
    """The IR, compiled for this processor."""
    object_, program = (subject.executable.with_name(name) for name in ("ir.o", "ir"))
    flags = ["-target", "x86_64-linux-gnu", "-O2", "-fPIC", "-w", "-c"]
    built = run_zig(["clang", *flags, str(subject.translation), "-o", str(object_)])
    if built.returncode:
        raise RunError(built.stderr.decode())
    output_of("gcc", object_, "-lm", "-o", program)
    return Run(output_of(program))


def run_simulator(subject: Subject, options: argparse.Namespace) -> Run:
    def simulate(path: Path, function: str) -> cgra.Result:
        return cgra.compile(path, options.arch, function=function, effort=options.effort).run()

    result = simulate(subject.translation, subject.kernel)
    run = result.report["run"]
    if not run["verified"]:
        raise RunError(f"it is not verified: {run['difference']}")
    cycles, counted = run["cycles"], independent_counts()[subject.source.resolve()]
    baselines = (
        run["baseline_cycles"],
        run["offload_off_cycles"],
        int(counted["baseline_instructions"]),
    )
    if not options.against_source:
        return Run(result.stdout, f"{cycles:,}", speedup=min(baselines) / cycles)
    ratio = cycles / simulate(subject.source, "kernel").report["run"]["cycles"]
    return Run(result.stdout, f"{cycles:,} ({ratio:.2f})", ratio)


def _modules(subject: Subject) -> list[tuple[Path, str]]:
    return [(subject.executable, subject.translation.read_text())]


@lru_cache(maxsize=1)
def _native(subject: Subject) -> Native:
    return build_native(_modules(subject), subject.executable.parent, always=True)


def run_c(subject: Subject, options: argparse.Namespace) -> Run:
    return Run(output_of(build_c(_modules(subject), subject.executable.parent)))


def _traced(result: subprocess.CompletedProcess[bytes], place: str) -> Run:
    if result.returncode:
        raise RunError(f"it ended with {result.returncode}: {result.stderr.decode()}")
    nests = result.stderr.decode().count(f" {place}")
    return Run(result.stdout, f"{nests} {place}", nests=nests)


def run_native(subject: Subject, options: argparse.Namespace) -> Run:
    run = _traced(_native(subject).on_threads(), "on threads")
    if output_of(_native(subject).path) != run.printed:
        raise RunError("it prints something else when it chooses where its nests run")
    return run


def run_mock_gpu(subject: Subject, options: argparse.Namespace) -> Run:
    if complaint := _native(subject).assemble():
        raise RunError(f"ptxas: {complaint}")
    return _traced(_native(subject).on_mock_gpu(), "on the GPU")


WAYS: dict[str, Callable[[Subject, argparse.Namespace], Run]] = {
    "ir": run_ir,
    "simulator": run_simulator,
    "c": run_c,
    "native": run_native,
    "mock-gpu": run_mock_gpu,
}


def prepare(source: Path, build: str, folder: Path) -> Subject:
    """`build` is a compiler with its options."""
    executable, translation = folder / source.stem, folder / f"{source.stem}.ll"
    output_of(*build.split(), "-w", source, "-lm", "-o", executable)
    # The compiler may have made a copy for constant arguments, such as kernel.constprop.0.
    kernels = [
        x for x in Image(executable).symbols if re.fullmatch(r"kernel(\.(?!cold).*)?", x.name)
    ]
    output_of("strip", executable)
    text = translate(executable).text
    translation.write_text(text)
    names = (f"function_{symbol.address:x}" for symbol in kernels)
    return Subject(source, executable, translation, next((x for x in names if x in text), "main"))


def measure(source: Path, options: argparse.Namespace) -> tuple[float, dict[str, Run | None]]:
    """The CPU seconds of the translation, and the run of each way, or None if it is wrong."""
    runs: dict[str, Run | None] = dict.fromkeys(options.ways)
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        try:
            subject = prepare(source, options.build, Path(folder))
        except InputError as error:
            print(f"{source.stem}: {error}", file=sys.stderr)
            return 0.0, runs
        seconds, expected = time.process_time() - started, output_of(subject.executable)
        for way in options.ways:
            try:
                run = WAYS[way](subject, options)
                if run.printed != expected:
                    raise RunError(f"it prints {run.printed!r}, and the original {expected!r}")
                runs[way] = run
            except (InputError, RunError) as error:
                print(f"{source.stem}, {way}: {error}", file=sys.stderr)
    return seconds, runs


def tables(runs: Runs) -> Iterator[Table]:
    """Stripped executables from gcc -O2: on the simulator, as C, on threads and on the mock GPU"""
    sources, rows, speedups = runs.chosen or SOURCES, [], {}
    measured = runs.map(partial(measure, options=_parse([])), sources, "executables")
    for source, (_, ways) in zip(sources, measured, strict=True):
        if failed := [way for way, run in ways.items() if run is None]:
            raise RunError(f"{source.name} fails: {', '.join(failed)}")
        found = {way: run for way, run in ways.items() if run}
        speedup = speedups[source.stem] = found["simulator"].speedup
        nests = (str(found[way].nests) for way in ("native", "mock-gpu"))
        rows.append([f"`{source.stem}`", f"{speedup:,.1f}", *nests])
    figures = {"count": str(len(rows)), "mean": f"{geometric_mean(speedups.values()):.0f}×"}
    yield Table("executables", ("program", "speedup", "threads", "GPU"), rows, figures)


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PROGRAM", help="by default, all")
    parser.add_argument("--way", choices=WAYS, action="append", dest="ways", help="by default, all")
    parser.add_argument("--build", default="gcc -O2", help="a compiler with its options")
    parser.add_argument("--arch", default="1024pe")
    parser.add_argument("--effort", type=float, default=1.0, help="the mapper's")
    parser.add_argument(
        "--against-source", action="store_true", help="give cycles as a multiple of the source's"
    )
    options = parser.parse_args(arguments)
    options.ways = options.ways or list(WAYS)
    if unknown := set(options.names) - {source.stem for source in SOURCES}:
        parser.error(f"no workload or field program is named {', '.join(sorted(unknown))}")
    return options


def main() -> int:
    options = _parse(sys.argv[1:])
    rows, results = [], []
    for source in (x for x in SOURCES if x.stem in options.names or not options.names):
        seconds, runs = measure(source, options)
        cells = [f"same {run.remark}".strip() if run else "FAILS" for run in runs.values()]
        rows.append([source.stem, f"{seconds:.1f}", *cells])
        results.append(runs)
        print(*rows[-1], sep="  ", file=sys.stderr)
    counts = [sum(runs[way] is not None for runs in results) for way in options.ways]
    rows.append(["print the same", "", *(f"{count} of {len(results)}" for count in counts)])
    print("\n".join(table(["program", "CPU s to translate", *options.ways], rows)))
    if ratios := [run.ratio for runs in results for run in runs.values() if run and run.ratio]:
        close = sum(ratio <= CLOSE for ratio in ratios)
        mean = geometric_mean(ratios)
        print(
            f"{close} of {len(ratios)} within {CLOSE:g}× of the source's cycles; mean {mean:.2f}×"
        )
    return int(min(counts) < len(results))


if __name__ == "__main__":
    sys.exit(main())
