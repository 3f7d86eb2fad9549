"""cgra-sim: run a package, verify it, and say what it gained."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cgra.arch.errors import RunError
from cgra.arch.package import read_package
from cgra.commands.common import FAILED, argument_parser, command, write_json
from cgra.commands.explaining import add_explain_option, with_bare_explain
from cgra.commands.observer import Observer, add_observer_options
from cgra.commands.running import (
    add_run_options,
    check_run_outputs,
    simulate,
    split_program_arguments,
)

_NOT_THE_PROGRAMS = 125  # the status with which env and timeout tell of their own failure


@command("cgra-sim")
def main(arguments: Sequence[str]) -> int:
    parser = argument_parser("cgra-sim", "Run a package, verify it and measure its speedup.")
    parser.epilog = "Arguments after -- go to the program, which may use the files that they name."
    parser.add_argument("package", type=Path, help="what cgra-compile wrote")
    parser.add_argument("--report", metavar="OUT.json", type=Path, help="write the figures as JSON")
    meaning = "act as the program itself: its exit status, your files, and no summary"
    parser.add_argument("--as-program", action="store_true", help=meaning)
    add_explain_option(parser)
    add_run_options(parser)
    add_observer_options(parser)
    ours, argv = split_program_arguments(arguments)
    flags = parser.parse_args(with_bare_explain(ours))
    if not flags.as_program:
        return 0 if _run(flags, argv)["verified"] else FAILED
    flags.allow.append("/")
    try:
        run = _run(flags, argv, is_quiet=not sys.stderr.isatty() and flags.explain is None)
    except RunError as error:
        print(f"{flags.package}: error: {error}", file=sys.stderr)
        return _NOT_THE_PROGRAMS
    return (run["exit_status"] or 0) if run["verified"] else _NOT_THE_PROGRAMS


def _run(flags: argparse.Namespace, argv: Sequence[str], is_quiet: bool = False) -> dict[str, Any]:
    check_run_outputs(flags, [flags.report], [flags.package])
    package = read_package(flags.package)
    observer = Observer(flags, package.machine, runs=True)
    run = simulate(package, flags, argv, observer, is_quiet)
    estimates = observer.estimates()
    observer.draw_package(package, [flags.package])
    if flags.report:
        from cgra.driver.api import stored_report

        write_json(flags.report, stored_report(package) | {"run": run} | estimates)
    return run
