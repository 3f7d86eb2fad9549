"""Translate each workload's `kernel` from x86-64 machine code, check it, and time it on the array.

For each build there are three steps. The kernel is translated from its object file. The result is
compiled for this processor and compared with the original code on random data and random sizes.
Then it is linked with the workload's own `main` and simulated, beside the kernel from source.
The table gives its cycles / its baseline, each as a multiple of that from source.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import cgra
from cgra.arch.errors import InputError, RunError
from cgra.frontend.toolchain import run_zig
from cgra.frontend.x86.image import Image
from cgra.frontend.x86.program import translate
from cgra.frontend.x86.signatures import recorded_signature
from cgra.reports.table import table

WORKLOADS = Path(__file__).parent / "workloads"
FIELD = Path(__file__).parent / "field"
BUILDS = ("gcc -O2", "gcc -O3 -mavx2", "clang-19 -O2")
CLOSE = 2.0  # the factor of the source's cycles within which a translation is to run
# Trial 0 has the workload's own data. The others draw new data, and lower each integer argument.
_VARIATION = """
static int trial(void) { return getenv("TRIAL") ? atoi(getenv("TRIAL")) : 0; }
__attribute__((constructor))
static void reseed(void) { for (int i = 977 * trial(); i--;) rand32(); }
static int lowered(int n) { return trial() ? rand_int(0, trial() % 2 || n < 40 ? n : 40) : n; }
"""


@dataclass
class Outcome:
    is_translated: bool = False
    agrees: bool = False
    run: dict[str, Any] | None = None  # of the report
    fault: str | None = None

    @property
    def cycles(self) -> int | None:
        return self.run["cycles"] if self.run else None


def _run(*command: str | Path, trial: int | None = None) -> bytes:
    environment = None if trial is None else {"TRIAL": str(trial)}
    result = subprocess.run(command, capture_output=True, env=environment, timeout=120, check=False)
    if result.returncode:
        raise RunError(f"{command[0]} ended with {result.returncode}: {result.stderr.decode()}")
    return result.stdout


def _driver(source: Path, statics: Sequence[str]) -> str:
    """The workload with a declaration for its kernel, sharing the kernel's static variables."""
    text, count = re.subn(r"(?ms)^KERNEL (.*?) \{$.*?^\}$", r"\1;", source.read_text())
    assert count == 1, f"{source} has one KERNEL"
    for name in statics:
        text = re.sub(rf"(?m)^static (\w+ {name}\b)", r"extern \1", text)
    return text


def _varied(driver: str, original: Path) -> str:
    image = Image(original)
    signature = recorded_signature(image, "kernel", image.function("kernel"))
    assert signature is not None
    names = [f"a{at}" for at in range(len(signature.parameters))]
    pairs = zip(names, signature.parameters, strict=True)
    values = [f"lowered({name})" if type_.kind == "signed" else name for name, type_ in pairs]
    macro = f"#define kernel({', '.join(names)}) kernel({', '.join(values)})\n"
    return driver.replace("int main(", f"{_VARIATION}{macro}int main(")


def _compare_natively(folder: Path, statics: Sequence[str], trials: int) -> bytes:
    """What the original prints for the workload's own data."""
    original, lifted, main = (folder / f"{name}.o" for name in ("original", "lifted", "main"))
    (folder / "varied.c").write_text(_varied((folder / "driver.c").read_text(), original))
    _run("gcc", "-w", f"-I{WORKLOADS}", "-c", folder / "varied.c", "-o", main)
    shared = [f"--globalize-symbol={name}" for name in statics]
    _run("objcopy", "--localize-symbol=main", *shared, original)
    flags = ["-target", "x86_64-linux-gnu", "-O2", "-fPIC", "-c"]
    built = run_zig(["clang", *flags, str(folder / "kernel.ll"), "-o", str(lifted)])
    if built.returncode:
        raise RunError(built.stderr.decode())
    printed = []
    for kernel in (original, lifted):
        _run("gcc", main, kernel, "-lm", "-o", folder / "program")
        printed.append([_run(folder / "program", trial=trial) for trial in range(trials + 1)])
    for trial, (wanted, found) in enumerate(zip(*printed, strict=True)):
        if found != wanted:
            raise RunError(f"trial {trial} prints {found!r}, and the original {wanted!r}")
    return printed[0][0]


def simulate(inputs: Sequence[Path], arch: str) -> cgra.Result:
    return cgra.compile(inputs, arch, function="kernel", includes=[WORKLOADS]).run()


def measure(source: Path, build: str, folder: Path, trials: int, arch: str | None) -> Outcome:
    """`build` is a compiler with its options. Without a machine, nothing is simulated."""
    outcome, original = Outcome(), folder / "original.o"
    _run(*build.split(), "-g", "-c", source, "-o", original)
    try:
        translation = translate(original, ["kernel"])
        if statics := translation.private_variables:
            translation = translate(original, ["kernel"], exports=statics)
        outcome.is_translated = True
        (folder / "kernel.ll").write_text(translation.text)
        (folder / "driver.c").write_text(_driver(source, statics))
        expected = _compare_natively(folder, statics, trials)
        if arch:
            result = simulate([folder / "driver.c", folder / "kernel.ll"], arch)
            if result.stdout != expected:
                raise RunError(f"the array prints {result.stdout!r}, and the original {expected!r}")
            outcome.run = result.report["run"]
        outcome.agrees = True
    except (InputError, RunError) as error:
        outcome.fault = str(error)
    return outcome


def _yardstick(run: dict[str, Any]) -> float:
    """The host's cycles that the speedup is measured against."""
    return float(run["speedup"] * run["cycles"])


def _cell(outcome: Outcome, source: dict[str, Any] | None) -> str:
    """Its cycles, and then its baseline, as multiples of those from source."""
    if not outcome.agrees:
        return "differs" if outcome.is_translated else "refused"
    if outcome.run is None or source is None:
        return "agrees"
    baseline = _yardstick(outcome.run) / _yardstick(source)
    return f"{outcome.run['cycles'] / source['cycles']:.2f} / {baseline:.2f}"


def _means(runs: list[list[dict[str, Any]]]) -> list[list[str]]:
    """Each workload has its run from source, and then one for each build."""
    figures = {
        "mean speedup": [[run["speedup"] for run in row] for row in runs],
        "against the source's baseline": [
            [_yardstick(row[0]) / run["cycles"] for run in row] for row in runs
        ],
    }
    return [
        [title, *(f"{geometric_mean(column):.0f}×" for column in zip(*found, strict=True))]
        for title, found in figures.items()
    ]


def _programs(name: str) -> list[Path]:
    every = sorted([*WORKLOADS.glob("*.c"), *FIELD.rglob("*.c")])
    found = [x for x in every if name in (x.stem, *x.relative_to(WORKLOADS.parent).parts[:-1])]
    if not found:
        raise argparse.ArgumentTypeError(f"there is no program or folder named {name}")
    return found


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "programs",
        nargs="*",
        type=_programs,
        metavar="PROGRAM",
        help="a program or a folder of apps/workloads or apps/field; by default, the workloads",
    )
    parser.add_argument(
        "--build",
        action="append",
        metavar="COMMAND",
        help=f"a compiler with its options; may be repeated; by default: {', '.join(BUILDS)}",
    )
    parser.add_argument("--trials", type=int, default=8, help="random inputs for each build")
    parser.add_argument("--arch", default="1024pe")
    parser.add_argument("--native-only", action="store_true", help="do not simulate")
    return parser.parse_args()


def main() -> int:
    options = _parse()
    arch = None if options.native_only else options.arch
    sources = [path for paths in options.programs for path in paths] or _programs("workloads")
    builds = options.build or BUILDS
    rows, results, runs = [], [], []
    for source in sources:
        reference = simulate([source], arch).report["run"] if arch else None
        cycles = reference["cycles"] if reference else 0
        with tempfile.TemporaryDirectory() as folder:
            found = [measure(source, build, Path(folder), options.trials, arch) for build in builds]
        rows.append([source.stem, str(cycles or ""), *(_cell(match, reference) for match in found)])
        simulated = [outcome.run for outcome in found if outcome.run]
        if reference and len(simulated) == len(builds):
            runs.append([reference, *simulated])
        print(*rows[-1], sep="  ", file=sys.stderr)
        for build, outcome in zip(builds, found, strict=True):
            if outcome.fault:
                print(f"  {build}: {outcome.fault}", file=sys.stderr)
        # A kernel that stays on the host even from source is not one that runs on the array.
        is_offloaded = (
            reference and 4 * reference["breakdown"]["host"] < reference["baseline_cycles"]
        )
        limit = CLOSE * cycles if is_offloaded else 0
        results.append([(x.is_translated, x.agrees, 0 < (x.cycles or 0) <= limit) for x in found])
    totals = ("translated", "agree", f"on the array within {CLOSE:g}×")
    for at, title in enumerate(totals if arch else totals[:2]):
        by_build = [sum(row[column][at] for row in results) for column in range(len(builds))]
        in_all = sum(all(cell[at] for cell in row) for row in results)
        rows.append([title, f"{in_all} in every build", *map(str, by_build)])
    rows += _means(runs) if runs else []
    print("\n".join(table(["workload", "cycles from source", *builds], rows)))
    return int(any(translated and not agrees for row in results for translated, agrees, _ in row))


if __name__ == "__main__":
    sys.exit(main())
