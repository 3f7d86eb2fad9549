"""The same programs with a pass disabled, or from another compiler's IR."""

from collections.abc import Iterator, Sequence
from statistics import fmean, geometric_mean

from apps.bench.results import Table
from apps.bench.runs import APPS, Result, Runs, source_named

_SMALL_GRAPHS = (
    "conv_layer", "dot", "fir", "gemm", "histogram", "jacobi2d", "kmeans", "motion", "mvt", "vecadd"
)  # fmt: skip
_LARGE_GRAPHS = (APPS / "workloads/chacha.c", *sorted(APPS.glob("large/*.c")))
_FORMS = ("clang-14 -O0", "clang-19 -O3 -g")


def _ratios(results: Sequence[Result], usual: Sequence[Result]) -> list[float]:
    return [result.cycles / other.cycles for result, other in zip(results, usual, strict=True)]


def passes(runs: Runs) -> Iterator[Table]:
    """Cycles with a pass disabled, over cycles with all"""
    sources = runs.chosen or list(map(source_named, _SMALL_GRAPHS))
    names, full = ("split", "spread", "banking"), runs.results(sources)
    columns = [_ratios(runs.results(sources, disable=name), full) for name in names]
    rows = [
        [f"`{source.stem}`", *(f"{ratio:,.2f}" for ratio in ratios)]
        for source, *ratios in zip(sources, *columns, strict=True)
    ]
    rows.append(["geometric mean", *(f"{geometric_mean(column):,.2f}" for column in columns)])
    yield Table("passes", ("program", *(f"`{name}`" for name in names)), rows)


def scheduler(runs: Runs) -> Iterator[Table]:
    """With --disable reschedule, and with CP-SAT's schedules"""
    before, after = runs.results(runs.workloads, disable="reschedule"), runs.results(runs.workloads)
    ratios, rows = _ratios(after, before), []
    for old, new, ratio in zip(before, after, ratios, strict=True):
        stages = ["+".join(str(nest["stages"]) for nest in side.nests) for side in (old, new)]
        if ratio != 1 or stages[0] != stages[1]:
            change = f"{ratio - 1:+.2%}".replace("-", "−") if ratio != 1 else "0"
            rows.append([f"`{new.name}`", " → ".join(stages), change])
    old_kernels, kernels = (
        [kernel for result in side for kernel in result.kernels] for side in (before, after)
    )
    counts = {
        "kernels": len(kernels),
        "scheduled": sum(kernel["scheduler"] == "cp-sat" for kernel in kernels),
        "optimal": sum(kernel["schedule_optimal"] for kernel in kernels),
        "stages_before": sum(kernel["stages"] for kernel in old_kernels),
        "stages": sum(kernel["stages"] for kernel in kernels),
    }
    figures = {name: str(count) for name, count in counts.items()}
    figures["saved"] = f"{1 - geometric_mean(ratios):.1%}"
    yield Table("scheduler", ("program", "stages", "cycles"), rows, figures)


def storage(runs: Runs) -> Iterator[Table]:
    """Context bits of the large graphs on 1024pe: as routed, and as a package holds them"""
    sources = runs.chosen or _LARGE_GRAPHS
    routed, rows, savings = runs.results(sources, disable="similarity"), [], []
    for before, after in zip(routed, runs.results(sources), strict=True):
        if not after.nests:
            continue
        old, new, nest = before.report["config"], after.report["config"], after.main_nest
        plain, stored = new["plain_bits"], new["stored_bits"]
        with_units = (stored + new["unit_stored_bits"]) / (plain + new["unit_plain_bits"])
        savings.append((1 - stored / plain, 1 - with_units))
        rows.append([
            f"`{after.name}`",
            f"{nest['ii']} / {max(nest['res_mii'], nest['rec_mii'])}",
            *(f"{bits:,}" for bits in (plain, old["stored_bits"], stored)),
            *(f"{saved:.1%}" for saved in savings[-1]),
            *(f"{old[key]:.0%} → {new[key]:.0%}" for key in ("similarity", "busy_similarity")),
            f"{new['similarity'] / old['similarity'] - 1:.0%}",
            f"{1 - (1 - new['similarity']) / (1 - old['similarity'] or 1):.0%}",
        ])  # fmt: skip
    bits = ("plain", "as routed", "stored", "below plain", "with units")
    likeness = ("similarity", "in busy slots", "rise", "changes gone")
    names = ("saved", "with_units")
    means = (f"{fmean(column):.1%}" for column in zip(*savings, strict=True))
    figures = dict(zip(names, means, strict=False))
    yield Table("storage", ("program", "II / bound", *bits, *likeness), rows, figures)


def forms(runs: Runs) -> Iterator[Table]:
    """Cycles from clang's x86-64 IR, over cycles from C"""
    from_c = runs.results(runs.workloads)
    columns = [runs.results(runs.workloads, form=form) for form in _FORMS]
    ratios = [_ratios(column, from_c) for column in columns]
    worst, name = max(
        (ratio, result.name)
        for column in ratios
        for ratio, result in zip(column, from_c, strict=True)
    )
    figures = {
        "builds": str(sum(map(len, columns))),
        "on_array": str(sum(result.is_on_array for column in columns for result in column)),
        "mean": f"{max(map(geometric_mean, ratios)):.2f}",
        "worst": f"{worst:.2f}",
        "worst_program": f"`{name}`",
    }
    yield Table("forms", figures=figures)
