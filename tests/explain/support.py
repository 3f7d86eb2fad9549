"""The programs of these tests, each compiled and run once."""

from functools import cache
from pathlib import Path

from compiler.support import compiled, verified_run

from cgra.arch.loops import loop_entries
from cgra.reports.run_summary import summarise_run

PROGRAMS = Path(__file__).with_name("programs")


@cache
def measured(source, arch="64pe", **options):
    """The report, with its run."""
    compilation = compiled(PROGRAMS / source, arch, **{"offload": "profitable"} | options)
    report = compilation.report | {"run": verified_run(compilation)}
    check_sums(report["run"])
    return report


def check_sums(run):
    assert sum(entry["cycles"] for entry in run["profile"]) == run["breakdown"]["host"]
    for nest in run["nests"]:
        assert sum(nest["declined"].values()) == nest["on_host"]
        assert sum(nest["launches_by_version"]) == nest["launches"]


def nest_in(report, function):
    loops = report["loops"]
    (nest,) = (x for x in report["run"]["nests"] if loops[x["loop"]]["function"] == function)
    return nest


def summary_of(report):
    return summarise_run(report["run"], "64pe", loop_entries(report))
