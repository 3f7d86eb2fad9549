"""Run a package three times: on the chip, with offloading off, and as its baseline."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cgra.arch import abi
from cgra.arch.errors import InputError, RunError
from cgra.arch.package import Package
from cgra.sim.figures import Launcher, Watcher, run_figures
from cgra.sim.host import CycleLimitError, Host, Settings
from cgra.sim.host_call import Call, Outcome, perform_call
from cgra.sim.host_files import Files, Sink
from cgra.sim.host_program import HostProgram
from cgra.sim.host_world import Clock, World
from cgra.sim.verify import first_difference
from cgra.sim.verify_text import text_difference

if TYPE_CHECKING:
    from cgra.sim.chip import Activity

DEFAULT_CYCLE_LIMIT = 10**10


@dataclass(frozen=True)
class RunResult:
    report: dict[str, Any]  # the report's "run"
    stdout: bytes
    stderr: bytes
    outcome: Outcome  # of a call
    notices: list[str]  # what the program was refused
    activity: "Activity | None"  # over all launches, measured or not; None if there were none

    @property
    def verified(self) -> bool:
        return bool(self.report["verified"])

    @property
    def difference(self) -> str | None:
        difference: str | None = self.report["difference"]
        return difference


@dataclass(frozen=True)
class _Replays:
    """The runs that follow the one on the chip, in the world that it saw."""

    program: HostProgram
    settings: Settings
    world: World
    call: Call | None

    def reference(self, context: str = "with offloading off") -> tuple[Host, Outcome]:
        host = self._without_offloading()
        return host, _execute(host, self.call, context)

    def littered(self, byte: int) -> Host:
        host = self._without_offloading()
        host.litter_stack(byte)
        with suppress(RunError):  # a program that uses what it never set may now go astray
            _execute(host, self.call)
        return host

    def baseline_cycles(self, executable: bytes) -> int:
        host = self._host(HostProgram(executable), replace(self.settings, cycles_per_instruction=1))
        _execute(host, self.call, "in the baseline build")
        return host.measured_cycles

    def _without_offloading(self) -> Host:
        host = self._host(self.program, self.settings)
        host.memory.put(self.program.address_of(abi.OFFLOAD_SYMBOL), b"\0")
        return host

    def _host(self, program: HostProgram, settings: Settings) -> Host:
        files, clock = Files(self.world, None, None), Clock(self.world, leads=False)
        return Host(program, settings, self.world, files, clock)


def run_package(
    package: Package,
    argv: Sequence[str] = (),
    engine: str = "compiled",
    *,
    call: Call | None = None,
    stdin: bytes | None = b"",
    stdout: Sink | None = None,
    stderr: Sink | None = None,
    allow: Sequence[str | Path] = (),
    allow_read: Sequence[str | Path] = (),
    cycle_limit: int = DEFAULT_CYCLE_LIMIT,
    timeline: bool = False,
    watch: Watcher | None = None,
    vcd: Path | None = None,
    advance: Callable[[int], object] = lambda cycles: None,
) -> RunResult:
    """Run `main` with the arguments `argv`, or make a `call`, and verify and measure it.

    Output is always captured, and also passed to `stdout` and `stderr` as it comes. `stdin=None`
    reads this process's own. The program may use the files that `argv` names and those under
    `allow` and `allow_read`. A fault raises RunError; a wrong answer is in the result.
    """
    started = time.perf_counter()
    if call is None and package.signatures and "main" not in package.signatures:
        names = ", ".join(signature["name"] for signature in package.signatures.values())
        raise InputError(f"the program has no main; call one of its functions: {names}")
    notices: list[str] = []
    world = World(stdin, argv, allow, allow_read, notices.append)
    function = package.function or (call.symbol if call else None)
    cycles_per_instruction = package.machine.host.cycles_per_instruction
    settings = Settings(("program", *argv), function, cycles_per_instruction, cycle_limit, advance)
    program = HostProgram(package.host)
    replays = _Replays(program, settings, world, call)

    host = Host(program, settings, world, Files(world, stdout, stderr), Clock(world, leads=True))
    for image in package.images:
        host.memory.put(image.address, image.bits)
    chip_options = {"engine": engine, "timeline": timeline, "vcd": vcd, "progress": advance}
    with closing(Launcher(package, host, chip_options, watch)) as launcher:
        try:
            outcome = _execute(host, call)
        except RunError as error:
            if launcher.chip is not None and not isinstance(error, CycleLimitError):
                replays.reference(context="")  # the program's own fault is the one to report
                notices.append("the program runs to its end with offloading off")
            raise type(error)("\n".join([str(error), *notices])) from None
        activity = launcher.chip.activity if launcher.chip else None

    reference, expected = replays.reference()
    difference = first_difference(host, reference, package.tolerance, replays.littered)
    if difference is None and _differ(outcome.value, expected.value, package.tolerance):
        difference = f"the result is {outcome.value}, and {expected.value} with offloading off"
    baseline_cycles = replays.baseline_cycles(package.baseline)
    world.commit(host.files.changed())
    report = {
        "verified": difference is None,
        "difference": difference,
        "tolerance": package.tolerance,
        "exit_status": host.exit_status,
        "function": function,
        "calls": host.calls if function else 1,
        **run_figures(package, host, reference, baseline_cycles, launcher),
        "engine": engine,
        "seconds": round(time.perf_counter() - started, 3),
    }
    output = bytes(host.files.stdout.content), bytes(host.files.stderr.content)
    return RunResult(report, *output, outcome, notices, activity)


def _execute(host: Host, call: Call | None, context: str = "") -> Outcome:
    try:
        if call is not None:
            return perform_call(host, call)
        host.run()
    except RunError as error:
        raise type(error)(f"{context}: {error}" if context else str(error)) from None
    return Outcome()


def _differ(value: object, expected: object, tolerance: float) -> bool:
    return bool(text_difference(repr(value).encode(), repr(expected).encode(), tolerance))
