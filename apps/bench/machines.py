"""The same programs on other machines."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import geometric_mean

from apps.bench.results import Table
from apps.bench.runs import APPS, Result, Runs
from apps.bench.speedups import times
from cgra.arch.loader import load_machine

_SIZES = ("16pe", "64pe", "1024pe")
_PUBLISHED = ("hycube", "adres", "openedge")
# 11 plain words are as many bits as the store of 1024pe-compact.
_STORES = {"`1024pe-compact`": "1024pe-compact", "11 plain words": "1024pe pe.contexts=11"}
_MANY_CONTEXTS = (
    *(APPS / f"workloads/{name}.c" for name in ("chacha", "mandelbrot", "spmv")),
    *sorted(APPS.glob("large/*.c")),
)


def _mean(results: Sequence[Result]) -> float:
    return geometric_mean(result.speedup for result in results)


def _ii_and_copies(result: Result) -> str:
    return "{ii} / {copies}".format_map(result.main_nest) if result.is_on_array else "host"


def on_machine(runs: Runs, arch: str) -> Table:
    load_machine(arch)  # a bad name is bad input, and no failed run
    results = runs.timed(runs.workloads, arch)
    rows = [
        [
            result.name,
            f"{result.speedup:,.1f}",
            f"{result.cycles:,}",
            _ii_and_copies(result),
            f"{result.cpu_seconds:.1f}",
        ]
        for result in results
    ]
    on_array = sum(result.is_on_array for result in results)
    figures = {"mean": times(_mean(results)), "on_the_array": str(on_array)}
    return Table(arch, (arch, "speedup", "cycles", "II / copies", "compile CPU s"), rows, figures)


def sizes(runs: Runs) -> Iterator[Table]:
    """Speedup on machines of each size"""
    columns = [runs.results(runs.workloads, arch) for arch in _SIZES]
    programs = list(zip(*columns, strict=True))
    rows = [[f"`{row[0].name}`", *(f"{run.speedup:,.2f}" for run in row)] for row in programs]
    rows.append(["geometric mean", *(f"{_mean(column):,.2f}" for column in columns)])
    slower = sum(
        any(large.cycles > small.cycles for small, large in pairwise(row)) for row in programs
    )
    headings = ("program", *(f"`{arch}`" for arch in _SIZES))
    yield Table("machines", headings, rows, {"slower": str(slower or "none")})


def published(runs: Runs) -> Iterator[Table]:
    """Speedup on the published machines"""
    columns = [runs.results(runs.workloads, arch) for arch in _PUBLISHED]
    headings, rows = ["program"], [[f"`{source.stem}`"] for source in runs.workloads]
    means, counts = ["geometric mean"], ["main work on the array"]
    for arch, results in zip(_PUBLISHED, columns, strict=True):
        headings += [f"`{arch}` speedup", "II / copies"]
        for row, result in zip(rows, results, strict=True):
            row.extend([f"{result.speedup:.1f}", _ii_and_copies(result)])
        means += [f"{_mean(results):.1f}", ""]
        counts += [str(sum(result.is_on_array for result in results)), ""]
    yield Table("published", headings, [*rows, means, counts])


def cached(runs: Runs) -> Iterator[Table]:
    """Speedup on 1024pe-cached, over its own host"""
    results = runs.results(runs.workloads, "1024pe-cached")
    rows = [
        [
            f"`{result.name}`",
            f"{result.speedup:,.1f}",
            f"{result.cycles:,}",
            f"{result.run['host']['flush_cycles']:,}",
            f"{result.run['breakdown']['host'] - result.run['host']['flush_cycles']:,}",
            f"{result.host_alone:,}",
        ]
        for result in results
    ]
    headings = ("program", "speedup", "cycles", "flush", "other host", "host alone")
    yield Table("cached", headings, rows, {"mean": times(_mean(results))})


def compact(runs: Runs) -> Iterator[Table]:
    """Cycles with a small context store, and with few plain words, over those on 1024pe"""
    sources = runs.chosen or _MANY_CONTEXTS
    full = runs.results(sources)
    columns = [runs.results(sources, arch) for arch in _STORES.values()]
    rows = [
        [f"`{whole.name}`", *(f"{result.cycles / whole.cycles:.2f}" for result in small)]
        for whole, *small in zip(full, *columns, strict=True)
    ]
    highest = max((kernel["ii"] for result in full for kernel in result.kernels), default=0)
    yield Table("compact", ("program", *_STORES), rows, {"highest_ii": str(highest)})
