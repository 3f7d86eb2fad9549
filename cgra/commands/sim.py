"""cgra-sim: run a package, verify it, and say what it gained."""

from collections.abc import Sequence
from pathlib import Path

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


@command("cgra-sim")
def main(arguments: Sequence[str]) -> int:
    parser = argument_parser("cgra-sim", "Run a package, verify it and measure its speedup.")
    parser.epilog = "Arguments after -- go to the program, which may use the files that they name."
    parser.add_argument("package", type=Path, help="what cgra-compile wrote")
    parser.add_argument("--report", metavar="OUT.json", type=Path, help="write the figures as JSON")
    add_explain_option(parser)
    add_run_options(parser)
    add_observer_options(parser)
    ours, argv = split_program_arguments(arguments)
    flags = parser.parse_args(with_bare_explain(ours))
    check_run_outputs(flags, [flags.report], [flags.package])
    package = read_package(flags.package)
    observer = Observer(flags, package.machine, runs=True)
    run = simulate(package, flags, argv, observer)
    estimates = observer.estimates()
    observer.draw_package(package, [flags.package])
    if flags.report:
        from cgra.driver.api import stored_report

        write_json(flags.report, stored_report(package) | {"run": run} | estimates)
    return 0 if run["verified"] else FAILED
