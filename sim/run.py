"""Run a package on the chip, with offloading off and as its baseline, and compare the runs."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cgra.arch import abi, address_limit
from cgra.arch.cores import usable_cores
from cgra.arch.errors import InputError, RunError
from cgra.arch.host_timing import host_timing
from cgra.arch.machine import Machine
from cgra.arch.package import Package
from cgra.sim.audit import Audit, audited_programs
from cgra.sim.figures import Launcher, Watcher, run_figures
from cgra.sim.followers import Followers
from cgra.sim.host import CycleLimitError, Host, Settings
from cgra.sim.host_call import Call, Outcome, perform_call
from cgra.sim.host_files import Files, Sink
from cgra.sim.host_program import HostProgram
from cgra.sim.host_world import Clock, World
from cgra.sim.verify import Ending, first_difference
from cgra.sim.verify_baseline import KnownBaseline, baseline_difference, known_baseline
from cgra.sim.verify_text import text_difference

if TYPE_CHECKING:
    from cgra.sim.chip import Activity

DEFAULT_CYCLE_LIMIT = 10**10
_OFF = "with offloading off"
# An audit may take this many instructions for each of the loop's own.
_AUDIT_SLOWDOWN = 200


@dataclass(frozen=True)
class RunResult:
    report: dict[str, Any]  # the report's "run"
    stdout: bytes
    stderr: bytes
    outcome: Outcome  # of a call
    notices: list[str]  # what the program was refused
    activity: "Activity | None"  # over all launches, measured or not; None if there were none
    launched: Sequence[int] = ()  # the nest of each measured launch
    ran_baseline: bool = True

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
    leads: bool = False  # if no run came first

    def reference(self) -> Ending:
        return self._finish(self._without_offloading(self.settings))

    def auditor(self, advance: Callable[[int], object]) -> Host:
        limit = min(self.settings.cycle_limit * _AUDIT_SLOWDOWN, 1 << 62)
        untimed = replace(self.settings, cycle_limit=limit, advance=advance, timing=None)
        return self._without_offloading(untimed)

    def littered(self, byte: int) -> Host:
        host = self._without_offloading(self.settings)
        host.litter_stack(byte)
        with suppress(RunError):  # a program that uses what it never set may now go astray
            self._finish(host)
        return host

    def baseline(self, executable: bytes, prepare: Callable[[Host], None] | None = None) -> Ending:
        """On an ideal host, at one instruction a cycle. Any other runs it as it runs the rest."""
        host = self._host(HostProgram(executable), replace(self.settings, cycles_per_instruction=1))
        if prepare:
            prepare(host)
        with _faults("in the baseline build"):
            return self._finish(host)

    def _without_offloading(self, settings: Settings) -> Host:
        host = self._host(self.program, settings)
        host.memory.put(self.program.address_of(abi.OFFLOAD_SYMBOL), b"\0")
        return host

    def _host(self, program: HostProgram, settings: Settings) -> Host:
        files, clock = Files(self.world, None, None), Clock(self.world, self.leads)
        return Host(program, settings, self.world, files, clock)

    def _finish(self, host: Host) -> Ending:
        try:
            return Ending(host, _execute(host, self.call))
        finally:
            host.memory.retire()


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
    known: KnownBaseline | None = None,
) -> RunResult:
    """Run `main` with the arguments `argv`, or make a `call`, and verify and measure it.

    Output is always captured, and also passed to `stdout` and `stderr` as it comes. `stdin=None`
    reads this process's own. The program may use the files that `argv` names and those under
    `allow` and `allow_read`. A fault raises RunError; a wrong answer is in the result.
    A baseline that is `known` from `run_baseline` is run again only if its output is in doubt.
    """
    started = time.perf_counter()
    if call is None and package.signatures and "main" not in package.signatures:
        names = ", ".join(signature["name"] for signature in package.signatures.values())
        raise InputError(f"the program has no main; call one of its functions: {names}")
    notices: list[str] = []
    world = World(stdin, argv, allow, allow_read, notices.append)
    function = package.function or (call.symbol if call else None)
    settings = _settings(package.machine, argv, function, cycle_limit, advance)
    program = HostProgram(package.host)
    replays = _Replays(program, settings, world, call)

    host = Host(program, settings, world, Files(world, stdout, stderr), Clock(world, leads=True))
    for image in package.images:
        host.memory.put(image.address, image.bits)
    chip_options = {"engine": engine, "timeline": timeline, "vcd": vcd, "progress": advance}
    run_baseline_again = partial(replays.baseline, package.baseline)
    with closing(Followers(_spare_cores())) as followers, ExitStack() as running:
        running.callback(host.memory.retire)
        launcher = running.enter_context(closing(Launcher(package, host, chip_options, watch)))
        audit = None
        if audited_programs(package, program):
            execute = _faults(_OFF)(partial(_execute, call=call))
            audit = Audit(package, host, replays.auditor, execute)
            running.callback(audit.close)
        finish_reference = followers.start(replays.reference)
        finish_baseline = run_baseline_again if known else followers.start(run_baseline_again)
        try:
            outcome = _execute(host, call)
        except RunError as error:
            if launcher.chip is not None and not isinstance(error, CycleLimitError):
                running.close()
                finish_reference()  # the program's own fault is the one to report
                notices.append("the program runs to its end with offloading off")
            raise type(error)("\n".join([str(error), *notices])) from None
        activity = launcher.chip.activity if launcher.chip else None
        if audit:
            audit.finish()
        running.close()

        with _faults(_OFF):
            run, reference = Ending(host, outcome), finish_reference()
        if audit:
            audited = Ending(audit.reference, audit.outcome)
            difference = audit.difference or _difference(run, audited, 0.0, replays)
        else:
            difference = _difference(run, reference, package.tolerance, replays)
        if known and known.settles(package.baseline, reference):
            baseline_cycles, from_baseline = known.cycles, known.difference(reference)
        else:
            baseline, known = finish_baseline(), None
            baseline_cycles = baseline.host.measured_cycles
            from_baseline = baseline_difference(
                reference, baseline, package.latitude, run_baseline_again
            )
    if from_baseline and not from_baseline.excuse:
        difference = difference or str(from_baseline)
    if difference is None:
        host.files.commit()
    elif changed := ", ".join(map(str, host.files.changed())):
        notices.append(f"the run is not verified, so these stay as they were: {changed}")
    report = {
        "verified": difference is None,
        "difference": difference,
        "tolerance": audit.tolerance if audit else package.tolerance,
        "regrouped": asdict(audit.tally) if audit else None,
        "baseline_difference": str(from_baseline) if from_baseline else None,
        "exit_status": host.exit_status,
        "function": function,
        "calls": host.calls if function else 1,
        **run_figures(package, host, reference.host, baseline_cycles, launcher),
        "engine": engine,
        "seconds": round(time.perf_counter() - started, 3),
    }
    output = bytes(host.files.stdout.content), bytes(host.files.stderr.content)
    return RunResult(report, *output, outcome, notices, activity, launcher.order, not known)


def run_baseline(
    executable: bytes,
    machine: Machine,
    function: str | None,
    latitude: tuple[str, ...],
    argv: Sequence[str] = (),
    *,
    call: Call | None = None,
    stdin: bytes = b"",
    allow: Sequence[str | Path] = (),
) -> KnownBaseline | None:
    """None if it reads the clock: it must then be shown the readings of each run on the chip."""
    world, program = World(stdin, argv, allow, (), lambda notice: None), HostProgram(executable)
    function = function or (call.symbol if call else None)
    settings = _settings(machine, argv, function, DEFAULT_CYCLE_LIMIT, lambda cycles: None)
    ending = _Replays(program, settings, world, call, leads=True).baseline(executable)
    return None if world.clock_readings else known_baseline(executable, ending, latitude)


def _settings(
    machine: Machine,
    argv: Sequence[str],
    function: str | None,
    cycle_limit: int,
    advance: Callable[[int], object],
) -> Settings:
    cycles_each, timing = machine.host.cycles_per_instruction, host_timing(machine)
    return Settings(("program", *argv), function, cycles_each, cycle_limit, advance, timing)


def words_after_run(
    executable: bytes,
    symbol: str,
    count: int,
    argv: Sequence[str] = (),
    call: Call | None = None,
    allow: Sequence[str | Path] = (),
    allow_read: Sequence[str | Path] = (),
    cycle_limit: int = DEFAULT_CYCLE_LIMIT,
) -> list[int]:
    """A global array of 64-bit words, after a run that launches nothing and changes no file."""
    world = World(None, argv, allow, allow_read, lambda notice: None)
    settings = Settings(("program", *argv), None, 1, cycle_limit, lambda cycles: None)
    program = HostProgram(executable)
    host = Host(program, settings, world, Files(world, None, None), Clock(world, leads=True))
    try:
        _execute(host, call)
        start = program.address_of(symbol)
        words: list[int] = host.memory.bytes[start : start + 8 * count].view("<i8").tolist()
        return words
    finally:
        host.memory.retire()


def _spare_cores() -> int:
    """Each run reserves its own 2 GiB of addresses, so under a limit on those they take turns."""
    return 0 if address_limit.tightest_limit() else usable_cores() - 1


def _execute(host: Host, call: Call | None) -> Outcome:
    if call is not None:
        return perform_call(host, call)
    host.run()
    return Outcome()


@contextmanager
def _faults(context: str) -> Iterator[None]:
    """Say in which run a fault arose."""
    try:
        yield
    except RunError as error:
        raise type(error)(f"{context}: {error}") from None


def _difference(run: Ending, reference: Ending, tolerance: float, replays: _Replays) -> str | None:
    if difference := first_difference(run.host, reference.host, tolerance, replays.littered):
        return difference
    value, expected = run.outcome.value, reference.outcome.value
    if text_difference(repr(value).encode(), repr(expected).encode(), tolerance):
        return f"the result is {value}, and {expected} {_OFF}"
    return None
