"""How long a user waits: for the first result after installing, and for a long run."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

from apps.bench.results import Table
from apps.bench.runs import Runs
from cgra.arch.errors import InputError, RunError
from cgra.commands.common import argument_parser, command

_ROOT = Path(__file__).parents[1]
_SIZES = "m = 128, n = 144, p = 120", "m = 320, n = 320, p = 320"
_ROUNDS = 5


def _timed(words: Sequence[object], folder: Path, **settings: str) -> tuple[float, float]:
    """Seconds on the clock, and those of all its processes."""
    before, started = os.times(), time.perf_counter()
    done = subprocess.run(
        list(map(str, words)), cwd=folder, env=os.environ | settings, capture_output=True, text=True
    )
    wall, after = time.perf_counter() - started, os.times()
    if done.returncode:
        raise RunError(f"{' '.join(map(str, words))} failed:\n{done.stderr}")
    return wall, sum(after[2:4]) - sum(before[2:4])


def _first_result(scratch: Path) -> Sequence[float]:
    """As after `make` has installed: no cache of ours or matplotlib's, and none of our bytecode."""
    _timed(["make", "install"], _ROOT)
    for package in ("cgra", "arch", "mapper", "sim"):
        for bytecode in list((_ROOT / package).rglob("__pycache__")):
            shutil.rmtree(bytecode)
    empty = {"CGRA_CACHE": str(scratch), "MPLCONFIGDIR": str(scratch), "NUMBA_CACHE_DIR": ""}
    wall, cpu = _timed(["make", "demo"], _ROOT, **empty)
    print(f"make demo from an empty cache: {wall:.1f} s, and {cpu:.1f} s of CPU time")
    return wall, cpu


def _export(commit: str) -> Path:
    """A folder from which that commit's package can be imported. It keeps what that compiles."""
    found = subprocess.run(["git", "rev-parse", "--verify", commit], cwd=_ROOT, capture_output=True)
    if found.returncode:
        raise InputError(f"--against: there is no commit {commit}")
    folder = _ROOT / "build/commits" / found.stdout.decode().strip()
    if not (folder / "cgra/sim").exists():
        archive = subprocess.check_output(["git", "archive", commit], cwd=_ROOT)
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        for package in ("arch", "mapper", "sim"):
            (folder / package).rename(folder / "cgra" / package)
    return folder


def _long_run(scratch: Path, commit: str | None) -> Sequence[float]:
    """Each version runs its own package, in turns, so that a change of load touches both."""
    workloads = _ROOT / "apps/workloads"
    source = (workloads / "gemm.c").read_text()
    assert _SIZES[0] in source
    (scratch / "gemm.c").write_text(source.replace(*_SIZES))
    versions = {"this tree": ""} | ({commit: str(_export(commit))} if commit else {})
    tools = Path(sys.executable).parent
    flags = ["--arch", "1024pe", "--function", "kernel", "-I", workloads, "--run"]
    for number, path in enumerate(versions.values()):
        words = [tools / "cgra-compile", "gemm.c", *flags, "-o", f"{number}.cgra"]
        _timed(words, scratch, PYTHONPATH=path)
    rows: dict[str, list[tuple[float, ...]]] = {name: [] for name in versions}
    for _ in range(_ROUNDS):
        for number, (name, path) in enumerate(versions.items()):
            words = [tools / "cgra-sim", f"{number}.cgra", "--report", "report.json"]
            times = _timed(words, scratch, PYTHONPATH=path)
            run = json.loads((scratch / "report.json").read_text())["run"]
            rows[name].append((*times, run["seconds"]))
    print(f"cgra-sim on a 320 x 320 matrix product, the median of {_ROUNDS}")
    medians = [[median(column) for column in zip(*row, strict=True)] for row in rows.values()]
    for name, (wall, cpu, runs) in zip(versions, medians, strict=True):
        print(f"{name:10} {wall:.2f} s, {runs:.2f} s of it in the runs; {cpu:.2f} s of CPU time")
    if commit:
        whole, _, runs = (theirs / ours for ours, theirs in zip(*medians, strict=True))
        print(f"the command is {whole:.2f} times as fast, and its runs {runs:.2f} times")
    return medians[0][:2]


def tables(runs: Runs) -> Iterator[Table]:
    """How long a user waits"""
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as scratch:
        waits = {
            "`make demo` from an empty cache, after installing": _first_result(Path(cache)),
            "`cgra-sim` on a 320 × 320 matrix product": _long_run(Path(scratch), None),
        }
    rows = [[what, *(f"{seconds:.1f}" for seconds in times)] for what, times in waits.items()]
    yield Table("waiting", ("what is timed", "seconds", "CPU seconds"), rows)


@command("bench_waiting")
def main(arguments: Sequence[str]) -> None:
    parser = argument_parser("python -m apps.bench_waiting", __doc__)
    parser.add_argument("wait", choices=("first", "long"), help="the first result, or a long run")
    parser.add_argument("--against", metavar="COMMIT", help="also time its long run")
    flags = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as scratch:
        if flags.wait == "first":
            _first_result(Path(scratch))
        else:
            _long_run(Path(scratch), flags.against)


if __name__ == "__main__":
    sys.exit(main())
