"""Measure the manual's tables, and record each in docs/results.json and in the pages.

Every run is verified. With programs or --arch, tables are only printed.
"""

import argparse
import sys
import time
import traceback
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from pkgutil import resolve_name

from apps.bench import results
from apps.bench.catalogue import BENCHMARKS, FOR_PROGRAMS, NEED_GRAPHS
from apps.bench.machines import on_machine
from apps.bench.runs import Result, Runs, source_named
from apps.bench.speedups import from_reports
from cgra.arch.cores import usable_cores
from cgra.arch.errors import InputError, RunError
from cgra.commands.common import FAILED, command


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m apps.bench", description=__doc__)
    add = parser.add_argument
    add("programs", nargs="*", help="programs by name, or C files (default: each table's own)")
    add("--arch", action="append", default=[], help="print this machine's speedups")
    add("--graphs", type=Path, metavar="DIR", help="the public graphs, which are not shipped")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--table", choices=BENCHMARKS, action="append", metavar="NAME", help=", ".join(BENCHMARKS))
    add("--from", dest="first", choices=BENCHMARKS, metavar="NAME", help="it and all later ones")
    add("--reports", nargs=2, metavar=("NAME", "DIR"), help="record a table of --report files")
    add("--pages", action="store_true", help="only rewrite the pages from the results file")
    return parser


def _pool() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(usable_cores(), get_context("spawn"))


def _wanted(flags: argparse.Namespace) -> list[str]:
    """In the catalogue's order, in which the timed runs come before the tables that share them."""
    if flags.graphs and not (flags.graphs / "peer.tsv").exists():
        raise InputError(f"--graphs: {flags.graphs} has no peer.tsv")
    names = list(BENCHMARKS)
    if flags.table:
        if NEED_GRAPHS in flags.table and not flags.graphs:
            raise InputError(f"--table {NEED_GRAPHS} needs --graphs DIR")
        return [name for name in names if name in flags.table]
    if flags.arch or flags.programs:
        return [] if flags.arch else list(FOR_PROGRAMS)
    names = names[names.index(flags.first or names[0]) :]
    if NEED_GRAPHS in names and not flags.graphs:
        print("note: without --graphs DIR, the public graphs are left out", file=sys.stderr)
        names.remove(NEED_GRAPHS)
    return names


def _record_reports(name: str, folder: str) -> None:
    if (name, "") not in results.marks(results.pages().values()):
        raise InputError(f"--reports: no page has the mark <!-- table {name} -->")
    if "--table" in results.load().get(name, {}).get("command", ""):
        raise InputError(f"--reports: the table {name} comes from a benchmark, not from reports")
    table = from_reports(name, Path(folder))
    print(table)
    results.record(table, f"make bench ARGS='--reports {name} DIR'")


def _measure(name: str, runs: Runs, is_recorded: bool) -> None:
    benchmark, started = resolve_name(BENCHMARKS[name]), time.perf_counter()
    print(f"{name}: {benchmark.__doc__}", flush=True)
    for table in benchmark(runs):
        print(table, flush=True)
        if is_recorded:
            graphs = " --graphs DIR" * (name == NEED_GRAPHS)
            results.record(table, f"make bench ARGS='--table {name}{graphs}'")
    if is_recorded:
        print(f"recorded {name}, after {time.perf_counter() - started:.0f} s\n", flush=True)


@command("bench")
def main(arguments: Sequence[str]) -> int:
    flags = _parser().parse_args(arguments)
    if flags.pages:
        results.rewrite_pages()
        return 0
    if flags.reports:
        _record_reports(*flags.reports)
        return 0
    chosen, names = [source_named(name) for name in flags.programs], _wanted(flags)
    done: dict[tuple[object, ...], Result] = {}
    for arch in flags.arch:
        with _pool() as pool:
            print(on_machine(Runs(pool, chosen, done=done), arch), flush=True)
    failed = []
    for name in names:
        # A pool for each, so that nothing of one runs beside the next one's timings.
        with _pool() as pool:
            try:
                _measure(name, Runs(pool, chosen, flags.graphs, done), not (chosen or flags.arch))
            except BrokenPipeError:
                raise
            except (Exception, SystemExit) as error:
                if len(names) == 1:
                    raise
                failed.append(name)
                is_ours = isinstance(error, InputError | RunError | SystemExit)
                print(f"{name}: {error if is_ours else traceback.format_exc()}", file=sys.stderr)
    if failed:
        print(f"bench: these failed: --table {' --table '.join(failed)}", file=sys.stderr)
    return FAILED if failed else 0


if __name__ == "__main__":
    sys.exit(main())
