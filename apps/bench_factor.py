"""Branch factoring against none and against a naive pairing of equal operators.

Slots are the mapped operations for each copy of the body, selects included. Cycles are
simulated and verified.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from unittest import mock

import cgra
from apps.bench.results import Table
from apps.bench.runs import Runs
from cgra import progress
from cgra.analysis.aliasing import Aliasing
from cgra.analysis.scope import ValueScope
from cgra.analysis.slots import Units, cost
from cgra.commands.common import argument_parser, command
from cgra.nest.build import COMMUTATIVE, make, select
from cgra.nest.edit import roots
from cgra.nest.tree import Loop, varying
from cgra.nest.value import I1, walk
from cgra.passes.arms import Arms
from cgra.passes.factor import exclusive_pairs

APPS = Path(__file__).parent
PROGRAMS = [APPS / "workloads/tonemap.c", *sorted((APPS / "branchy").glob("*.c"))]
METHODS = ("none", "naive", "factored")


def pair_naively(loop: Loop, aliasing: Aliasing, scope: ValueScope, units: Units) -> Loop:
    """Pairs equal operators in program order, whatever they depend on.

    To be fair to it, it joins accesses and commutes operands as factoring does, and stops at the
    point where the same cost model likes the loop best.
    """
    steps = [loop]
    while following := next(_naive_steps(Arms(steps[-1], aliasing, scope)), None):
        steps.append(following)
    return min(steps, key=lambda each: cost(each, units).pressure)


def _naive_steps(arms: Arms) -> Iterator[Loop]:
    yield from filter(None, arms.joined_accesses())
    order = list(arms.needs)
    pairs = (pair for pair in exclusive_pairs(arms) if pair[0].op != "select")
    for a, b, condition in sorted(pairs, key=lambda pair: max(map(order.index, pair[:2]))):
        orders = [b.args, b.args[::-1]] if a.op in COMMUTATIVE else [b.args]
        theirs = max(
            orders, key=lambda args: sum(x is y for x, y in zip(a.args, args, strict=True))
        )
        operands = (select(condition, x, y) for x, y in zip(a.args, theirs, strict=True))
        shared = make(a.op, a.type, tuple(operands))
        paired = arms.replaced({a: shared, b: shared})
        if paired and _operators(paired) < _operators(arms.loop):
            yield paired


def _operators(loop: Loop) -> int:
    """Other than the selects and the logic that pairing adds."""
    changing = varying(loop)
    values = walk(roots([loop]), lambda value: changing.isdisjoint(value.symbols))
    return sum(figure.op != "select" and figure.type != I1 for figure in values)


def measure(source: Path, arch: str, method: str) -> tuple[int, int]:
    """Slots and cycles."""
    swap: AbstractContextManager[object] = nullcontext()
    if method == "naive":
        swap = mock.patch("cgra.passes.factor.factor_loop", pair_naively)
    with swap:
        disable = ["factor"] if method == "none" else []
        program = cgra.compile(source, arch, function="kernel", disable=disable)
    (loop,) = program.report["loops"]
    return round(loop["ops"] / loop["copies"]), program.run().report["run"]["cycles"]


def _with_each_method(source: Path, arch: str) -> list[tuple[int, int]]:
    return [measure(source, arch, method) for method in METHODS]


def _table(sources: Sequence[Path], measured: Sequence[list[tuple[int, int]]]) -> Table:
    rows, ratios = [], []
    for source, methods in zip(sources, measured, strict=True):
        slots, cycles = zip(*methods, strict=True)
        ratios.append([cycles[2] / count for count in cycles[:2]])
        rows.append([f"`{source.stem}`", *(f"{count:,}" for count in (*slots, *cycles))])
    figures = {
        f"saved_against_{method}": f"{1 - geometric_mean(column):.1%}"
        for method, column in zip(METHODS, zip(*ratios, strict=True), strict=False)
    }
    headings = ("program", "slots: none", *METHODS[1:], "cycles: none", *METHODS[1:])
    return Table("factor", headings, rows, figures)


def tables(runs: Runs) -> Iterator[Table]:
    """Branch factoring on 16pe"""
    sources = runs.chosen or PROGRAMS
    yield _table(sources, runs.map(partial(_with_each_method, arch="16pe"), sources, "factoring"))


@command("bench_factor")
def main(arguments: Sequence[str]) -> None:
    parser = argument_parser("bench_factor", __doc__)
    parser.add_argument("programs", nargs="*", type=Path, default=PROGRAMS)
    parser.add_argument("--arch", default="16pe")
    options = parser.parse_args(arguments)
    sources = progress.track(options.programs, "measuring")
    print(_table(options.programs, [_with_each_method(source, options.arch) for source in sources]))


if __name__ == "__main__":
    sys.exit(main())
