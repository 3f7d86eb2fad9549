"""One trial: compile a program for a machine, simulate it, and compare with its native output."""

import os
import re
import subprocess
import tempfile
import traceback
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

from apps.fuzz.native import InvalidProgramError, native_output
from cgra.arch.errors import InputError, RunError
from cgra.arch.loader import load_machine
from cgra.arch.package import package_from_bytes, package_to_bytes
from cgra.driver.options import Options

INVALID = "invalid program"
UNVERIFIED = "differs from the run with offloading off"
MISMATCH = "differs from the native build"
ENGINES_DIFFER = "the engines differ"
WRONG_ANSWERS = (UNVERIFIED, MISMATCH, ENGINES_DIFFER)
IN_SOURCE_ORDER = ", in the source order"  # ends a fault that is there without reordering
# Names for --disable. Without the second, any reordered plan wins, whatever its estimate.
REORDER, SOURCE_ORDER = "reorder", "source-order"
_CYCLE_LIMIT = 2_000_000_000
# A run with more cycles on the chip is not repeated on these engines, which are slower.
_LONGEST_REPEAT = {"numpy": 10_000, "rtl": 100_000}
_ENGINE_FLAGS = {"numpy": "--engine numpy", "rtl": "--rtl"}


@dataclass(frozen=True)
class Setup:
    machine: str = "1024pe"
    form: str = "c"  # or the command that makes IR of the source, such as "clang-19 -O2"
    overrides: tuple[str, ...] = ()
    disable: tuple[str, ...] = ()
    effort: float = 1.0
    offload: str = "always"
    engine: str = "compiled"  # any other repeats the run
    both_orders: bool = False  # the program is also compiled in the source order
    back_ends: bool = False  # it goes to threads and a mock GPU, and not to the array

    def in_source_order(self) -> "Setup":
        others = (name for name in self.disable if name != SOURCE_ORDER)
        return replace(self, disable=(*others, REORDER), engine="compiled", both_orders=False)

    def commands(self, source: str) -> list[str]:
        """The shell commands that repeat the trial."""
        given = source if self.form == "c" else f"{Path(source).stem}.ll"
        if self.back_ends:
            return [
                f"cgra-translate {source} --to native --offload always -o case  # as {self.form}"
            ]
        flags = [f"--arch {self.machine}", *(f"--set '{override}'" for override in self.overrides)]
        flags += [f"--disable {','.join(self.disable)}"] if self.disable else []
        flags += [f"--effort {self.effort}"] if self.effort != 1 else []
        flags += ["--function kernel", f"--offload {self.offload}", "-o case.cgra", "--run"]
        commands = [] if self.form == "c" else [f"{self.form} -S -emit-llvm {source}"]
        commands.append(f"cgra-compile {given} {' '.join(flags)}")
        if self.engine != "compiled":
            commands.append(f"cgra-sim case.cgra {_ENGINE_FLAGS[self.engine]}")
        if self.both_orders:
            commands.append(self.in_source_order().commands(source)[-1])
        return commands


@dataclass(frozen=True)
class Verdict:
    # None if it passed. Failures with the same text are taken for one fault.
    fault: str | None = None
    detail: str = ""
    main_work_on_array: bool = False
    reasons: tuple[str, ...] = ()  # why loops stayed on the host
    repeated_on: str = ""  # a second engine
    cpu_seconds: float = 0.0
    reordered: bool = False  # some nest left the source order
    fused: bool = False  # a kernel has an operation that the machine file defines


def check(source: str, setup: Setup) -> Verdict:
    started = _cpu_seconds()
    verdict = _check(source, setup)
    return replace(verdict, cpu_seconds=round(_cpu_seconds() - started, 2))


def _cpu_seconds() -> float:
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def _check(source: str, setup: Setup) -> Verdict:
    with tempfile.TemporaryDirectory(prefix="cgra-fuzz-") as name:
        folder = Path(name)
        path = folder / "case.c"
        path.write_text(source)
        try:
            expected = native_output(path, folder)
        except InvalidProgramError as error:
            return Verdict(INVALID, str(error))
        if setup.both_orders and not setup.back_ends:
            verdict = _compare(path, setup.in_source_order(), expected)
            if verdict.fault:
                return replace(verdict, fault=verdict.fault + IN_SOURCE_ORDER)
        return _compare(path, setup, expected)


def _compare(path: Path, setup: Setup, expected: bytes) -> Verdict:
    try:
        trial = _run_back_ends if setup.back_ends else _simulate
        return trial(_in_form(path, setup.form), setup, expected)
    except (InputError, RunError) as error:
        message = str(error).replace(f"{path.parent}/", "")
        return Verdict(f"{type(error).__name__}: {without_particulars(message)}", message)
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{Path(frame.filename).name}, {frame.name}"
        return Verdict(f"{type(error).__name__} in {place}", traceback.format_exc())


def without_particulars(message: str) -> str:
    """Its first line, less the numbers and value names that differ between programs."""
    return re.sub(r"%[\w.]+|\b0x[0-9a-f]+|\d+", "#", message.partition("\n")[0])[:120]


def _in_form(path: Path, form: str) -> Path:
    if form == "c" or form.startswith("gcc"):
        return path
    command = [*form.split(), "-w", "-S", "-emit-llvm", path.name]
    subprocess.run(command, cwd=path.parent, check=True)
    return path.with_suffix(".ll")


def _run_back_ends(path: Path, setup: Setup, expected: bytes) -> Verdict:
    from apps.fuzz.back_ends import runs_of

    runs = runs_of(path, setup.form)
    for way, run in runs.items():
        if run.returncode or run.stdout != expected:
            return Verdict(f"{MISMATCH} {way}", f"status {run.returncode}: {run.stdout[:200]!r}")
    trace = b"".join(run.stderr for run in runs.values())
    return Verdict(repeated_on="mock GPU" * (b" on the GPU" in trace))


def _simulate(path: Path, setup: Setup, expected: bytes) -> Verdict:
    from cgra.driver.compile import compile_program
    from cgra.explore.fusions import kernels_of
    from cgra.sim.run import run_package

    options = Options("kernel", offload=setup.offload, disable=setup.disable, effort=setup.effort)
    machine = load_machine(setup.machine, setup.overrides)
    compilation = compile_program([path], machine, options)
    package = package_from_bytes(package_to_bytes(compilation.package))
    result = run_package(package, cycle_limit=_CYCLE_LIMIT)
    if not result.verified:
        return Verdict(UNVERIFIED, result.difference or "")
    for got, wanted in zip_longest(result.stdout.splitlines(), expected.splitlines()):
        if got != wanted:
            return Verdict(MISMATCH, f"printed {got!r}, not {wanted!r}")

    run, loops = result.report, compilation.report["loops"]
    reasons = [loop["reason"] for loop in loops if loop["status"] == "host"]
    if any(nest["on_host"] for nest in run["nests"]):
        reasons.append("a check at run time chose the host")
        reasons += [f"no fallback: {note}" for loop in loops for note in loop.get("notes", ())]
    host_cycles, baseline_cycles = run["breakdown"]["host"], run["baseline_cycles"]
    repeats = 0 < run["cycles"] - host_cycles <= _LONGEST_REPEAT.get(setup.engine, 0)
    if repeats:
        again = run_package(package, engine=setup.engine, cycle_limit=_CYCLE_LIMIT).report
        for key in ("difference", "cycles", "launches"):
            if again[key] != run[key]:
                return Verdict(ENGINES_DIFFER, f"{key}: {again[key]}, not {run[key]}")
    graphs = (x.lowered.graph for outcome in compilation.outcomes for x in kernels_of(outcome))
    return Verdict(
        detail=f"host {host_cycles}, all {run['cycles']}, baseline {baseline_cycles} cycles",
        main_work_on_array=4 * host_cycles < baseline_cycles,
        reasons=tuple(reasons),
        repeated_on=setup.engine if repeats else "",
        reordered=any(loop.get("schedule") for loop in loops),
        fused=any(node.op in machine.operations for graph in graphs for node in graph.nodes),
    )
