"""One trial: compile a program for a machine, simulate it, and compare with its native output."""

import re
import subprocess
import tempfile
import traceback
from dataclasses import dataclass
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
WRONG_ANSWERS = (UNVERIFIED, MISMATCH)
_CYCLE_LIMIT = 200_000_000


@dataclass(frozen=True)
class Setup:
    machine: str = "1024pe"
    form: str = "c"  # or the command that makes IR of the source, such as "clang-19 -O2"
    overrides: tuple[str, ...] = ()
    disable: tuple[str, ...] = ()

    def commands(self, source: str) -> list[str]:
        """The shell commands that repeat the trial."""
        given = source if self.form == "c" else f"{Path(source).stem}.ll"
        flags = [f"--arch {self.machine}", *(f"--set '{each}'" for each in self.overrides)]
        flags += [f"--disable {','.join(self.disable)}"] if self.disable else []
        last = f"cgra-compile {given} {' '.join(flags)} --function kernel --offload always --run"
        return [last] if self.form == "c" else [f"{self.form} -S -emit-llvm {source}", last]


@dataclass(frozen=True)
class Verdict:
    # None if it passed. Failures with the same text are taken for one fault.
    fault: str | None = None
    detail: str = ""
    main_work_on_array: bool = False
    reasons: tuple[str, ...] = ()  # why loops stayed on the host


def check(source: str, setup: Setup) -> Verdict:
    with tempfile.TemporaryDirectory(prefix="cgra-fuzz-") as name:
        folder = Path(name)
        path = folder / "case.c"
        path.write_text(source)
        try:
            expected = native_output(path, folder)
        except InvalidProgramError as error:
            return Verdict(INVALID, str(error))
        try:
            return _simulate(_in_form(path, setup.form), setup, expected)
        except (InputError, RunError) as error:
            message = str(error).replace(f"{folder}/", "")
            return Verdict(f"{type(error).__name__}: {without_particulars(message)}", message)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{Path(frame.filename).name}, {frame.name}"
            return Verdict(f"{type(error).__name__} in {place}", traceback.format_exc())


def without_particulars(message: str) -> str:
    """Its first line, less the numbers and value names that differ between programs."""
    return re.sub(r"%[\w.]+|\b0x[0-9a-f]+|\d+", "#", message.partition("\n")[0])[:120]


def _in_form(path: Path, form: str) -> Path:
    if form == "c":
        return path
    command = [*form.split(), "-w", "-S", "-emit-llvm", path.name]
    subprocess.run(command, cwd=path.parent, check=True)
    return path.with_suffix(".ll")


def _simulate(path: Path, setup: Setup, expected: bytes) -> Verdict:
    from cgra.driver.compile import compile_program
    from cgra.sim.run import run_package

    options = Options(function="kernel", offload="always", disable=setup.disable)
    compilation = compile_program([path], load_machine(setup.machine, setup.overrides), options)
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
    host_cycles, baseline_cycles = run["breakdown"]["host"], run["baseline_cycles"]
    return Verdict(
        detail=f"host {host_cycles}, all {run['cycles']}, baseline {baseline_cycles} cycles",
        main_work_on_array=4 * host_cycles < baseline_cycles,
        reasons=tuple(reasons),
    )
