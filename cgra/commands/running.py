"""The flags of a run, and the run that they ask for, for cgra-sim and cgra-compile."""

import argparse
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from cgra import progress
from cgra.arch.errors import InputError, blaming
from cgra.arch.loops import loop_entries
from cgra.arch.package import Package
from cgra.commands.common import check_outputs
from cgra.commands.observer import Observer
from cgra.reports.explanation import explain_loops, loops_at
from cgra.reports.run_summary import summarise_run

if TYPE_CHECKING:
    from cgra.sim.host_call import Call

_MOST_CYCLES = 1 << 62


def add_run_options(parser: argparse.ArgumentParser) -> None:
    """The flags that `simulate` reads."""
    group = parser.add_argument_group("running")
    add = group.add_argument
    add("--call", metavar="NAME", help="call this function instead of main")
    add("--input", metavar="IN.npz", type=Path, help="its arguments, by name or in order")
    add("--output", metavar="OUT.npz", type=Path, help="its arguments afterwards, and its result")
    add("--global-size", metavar="X[,Y[,Z]]", type=_sizes, help="an OpenCL kernel's work-items")
    add("--local-size", metavar="X[,Y[,Z]]", type=_sizes, help="and those of a work-group")
    add("--global-offset", metavar="X[,Y[,Z]]", type=_sizes, help="and their first ids")
    paths: dict[str, Any] = {"metavar": "PATH", "action": "append", "default": []}
    add("--allow", help="let the program read and write this file or folder", **paths)
    add("--allow-read", help="let the program read this file or folder", **paths)
    add("--cycle-limit", metavar="N", type=_cycles, help="stop after N cycles (default: 1e10)")
    add("--rtl", action="store_true", help="also run the machine's Verilog, and compare")
    add("--vcd", metavar="OUT.vcd", type=Path, help="write its waveform; implies --rtl")
    add(
        "--engine",
        choices=("compiled", "numpy"),
        default="compiled",
        help="the fast array engine (default), or the readable one",
    )


def refuse_run_options(flags: argparse.Namespace, argv: Sequence[str]) -> None:
    """For a command that runs nothing. The other flags also specialise an OpenCL kernel."""
    for name in ("output", "allow", "allow_read", "cycle_limit", "rtl", "vcd"):
        if getattr(flags, name):
            raise InputError(f"--{name.replace('_', '-')}: nothing runs without --run")
    if argv:
        raise InputError(f"-- {argv[0]}: no program takes these arguments without --run")


def check_run_outputs(
    flags: argparse.Namespace, outputs: Sequence[Path | None], inputs: Sequence[Path | None]
) -> None:
    """A command's own files, with those of the run. Only --output may replace --input."""
    outputs = [*outputs, flags.html, flags.trace_output, flags.vcd]
    check_outputs([*outputs, flags.output], filter(None, [*inputs, flags.coefficients]))
    check_outputs(outputs, filter(None, [flags.input]))


def launch_sizes(flags: argparse.Namespace) -> dict[str, list[int]]:
    given = {key: getattr(flags, key) for key in ("global_size", "local_size", "global_offset")}
    return {key: sizes for key, sizes in given.items() if sizes}


def split_program_arguments(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Our own arguments, and those after `--`, which are the simulated program's."""
    at = arguments.index("--") if "--" in arguments else len(arguments)
    return list(arguments[:at]), list(arguments[at + 1 :])


def simulate(
    package: Package,
    flags: argparse.Namespace,
    argv: Sequence[str],
    observer: Observer,
    is_quiet: bool = False,
) -> dict[str, Any]:
    """Run, print the summary, and return the report's "run" object.

    If it `is_quiet`, a verified run prints only its notes.
    """
    from cgra.driver.inference import interface_of, outputs_of
    from cgra.driver.npz import read_call, write_arrays, write_results
    from cgra.sim.run import DEFAULT_CYCLE_LIMIT, run_package

    with blaming(flags.package):
        loops = loop_entries(package.report)
    loops_at(loops, flags.explain or "")  # a mistyped place should not cost a run
    call, keys = None, list[str]()
    has_kernels = any("launch" in signature for signature in package.signatures.values())
    if model := interface_of(package.signatures):
        call = _inference(model, package, flags, argv)
    elif flags.call or flags.input or flags.output or launch_sizes(flags) or has_kernels:
        function = flags.call or package.function
        call, keys = read_call(package.signatures, function, flags.input, launch_sizes(flags))
    if flags.rtl or flags.vcd:
        _build_verilog(package, trace=flags.vcd is not None)
    with observer.tracing(), blaming(flags.package), ExitStack() as shown:
        advance = shown.enter_context(progress.stage("simulating", unit="cycles"))
        run = run_package(
            package,
            argv,
            "rtl" if flags.rtl or flags.vcd else flags.engine,
            call=call,
            stdin=None,
            stdout=_passing_to(sys.stdout, shown),
            stderr=_passing_to(sys.stderr, shown),
            allow=flags.allow,
            allow_read=flags.allow_read,
            cycle_limit=flags.cycle_limit or DEFAULT_CYCLE_LIMIT,
            timeline=observer.draws,
            watch=observer.watch,
            vcd=flags.vcd,
            advance=advance,
        )
    if model and run.verified:
        with blaming(flags.input or "the made-up inputs"):
            outputs = outputs_of(model, run.outcome)
        if flags.output:
            write_arrays(flags.output, outputs)
    elif call and flags.output and run.verified:
        write_results(flags.output, call, keys, run.outcome)
    if is_quiet and run.verified:
        sys.stderr.writelines(f"{flags.package}: note: {notice}\n" for notice in run.notices)
        return run.report
    shared = (run.stdout if sys.stdout.isatty() else b"", run.stderr)
    lines = [""] * any(output and not output.endswith(b"\n") for output in shared)
    lines += [f"note: {notice}" for notice in run.notices]
    if run.outcome.value is not None and not model:
        lines.append(f"returned {run.outcome.value}")
    observer.say("\n".join([*lines, summarise_run(run.report, package.machine.name, loops)]), run)
    if flags.explain is not None and loops:
        observer.say(explain_loops(loops, flags.explain, run.report))
    return run.report


def _inference(
    model: Mapping[str, Any], package: Package, flags: argparse.Namespace, argv: Sequence[str]
) -> "Call":
    from cgra.driver.inference import MADE_UP, read_inference

    if argv or launch_sizes(flags) or flags.call not in (None, package.function):
        raise InputError("a model takes only --input: no --call, launch sizes or arguments")
    if not flags.input:
        progress.note(f"note: {MADE_UP}")
    return read_inference(model, package.weights, flags.input)


def _build_verilog(package: Package, trace: bool) -> None:
    """The run would do this itself, but without a word for some minutes."""
    from cgra.arch.fabric import build_fabric
    from cgra.sim.rtl.build import build_bench

    with progress.stage("building the Verilog, once for each machine"):
        build_bench(build_fabric(package.machine), trace)


def _passing_to(stream: TextIO, progress_shown: ExitStack) -> Callable[[bytes], None]:
    is_terminal = stream.isatty()

    def write(data: bytes) -> None:
        if is_terminal:
            progress_shown.close()  # the bar would draw over the program's own lines
        stream.buffer.write(data)
        stream.buffer.flush()

    return write


def _sizes(text: str) -> list[int]:
    try:
        return [int(size) for size in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size, such as 256,256") from None


def _cycles(text: str) -> int:
    try:
        number = Decimal(text.replace(",", ""))
        if 1 <= number <= _MOST_CYCLES:
            return int(number)
    except InvalidOperation:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of cycles, such as 500000 or 1e9")
