"""cgra-dse: measure programs on many machines, and say which are worth building."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from cgra.arch.errors import InputError
from cgra.commands.common import FAILED, argument_parser, command

_MAX_JOBS = 1024


def _parser() -> argparse.ArgumentParser:
    parser = argument_parser("cgra-dse", "Measure programs on many machines, and compare them.")
    parser.epilog = "Run it again with the same DIR to resume, or after changing the study."
    add = parser.add_argument
    add("study", metavar="SPACE.yaml", type=Path, help="the programs, and what to sweep")
    add("-o", metavar="DIR", dest="output", type=Path, required=True, help="for the results")
    add("--redo", choices=("failed", "all"), help="measure these points again")
    add = parser.add_mutually_exclusive_group().add_argument
    add("-j", "--jobs", metavar="N", type=int, help="local processes (default: one a core)")
    add("--scheduler", metavar="ADDRESS", help="use this Dask cluster")
    return parser


@command("cgra-dse")
def main(arguments: Sequence[str]) -> int:
    flags = _parser().parse_args(arguments)
    if flags.jobs is not None and not 1 <= flags.jobs <= _MAX_JOBS:
        raise InputError(f"--jobs: {flags.jobs} is not between 1 and {_MAX_JOBS}")

    from cgra.explore.study_file import read_study

    study = read_study(flags.study)

    from cgra.arch.cores import usable_cores
    from cgra.explore.cluster import Cluster
    from cgra.explore.journal import open_journal
    from cgra.explore.plots import write_plots
    from cgra.explore.results import summarise, write_results
    from cgra.explore.run import Exploration

    cluster = Cluster(flags.scheduler, flags.jobs or usable_cores(), study.timeout_seconds)
    with open_journal(flags.output) as journal:
        exploration = Exploration(study, journal, cluster, flags.redo)
        with closing(cluster):
            designs = exploration.run()
        if not any(design.machine for design in designs):
            raise InputError(f"{designs[0].measurements[0].reason}\nNo design can be built.")
        write_results(study, designs, flags.output)
        write_plots(study, designs, flags.output)

    lines = [summarise(study, designs)]
    lines.append(f"measured {exploration.measured:,}, and found {exploration.reused:,} done")
    if baselines := cluster.baselines + exploration.baselines:
        lines[-1] += f"; ran {baselines:,} baseline{'s' * (baselines > 1)}"
    if any(each.status == "lost" for design in designs for each in design.measurements):
        lines.append("note: lost points are not kept; run the study again to measure them")
    if exploration.foreign:
        lines.append(
            f"note: another build of cgra measured {exploration.foreign:,} of them; "
            "--redo all measures them again"
        )
    print(*lines, f"wrote {flags.output / 'results.csv'}", sep="\n", file=sys.stderr)
    return FAILED if any(design.machine and design.problem for design in designs) else 0
