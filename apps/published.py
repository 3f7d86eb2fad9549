"""Our IIs beside those that others have published for the same loops, every run verified.

docs/published.md has the sources, and says how far the figures compare.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from apps.bench.results import Table
from apps.bench.runs import Runs
from cgra.arch.errors import RunError
from cgra.arch.loader import load_machine
from cgra.commands.common import command
from cgra.driver.compile import compile_program
from cgra.driver.options import Options
from cgra.sim.run import run_package

SOURCE = Path(__file__).with_suffix(".c")
_THREE_BY_THREE = ("array={rows: 3, columns: 3}", "cluster={rows: 3, columns: 3}")
# By machine: what makes it the size that the figures are for, and the II of each function.
PUBLISHED: dict[str, tuple[Sequence[str], dict[str, int]]] = {
    "hycube": ((), {"vector_add": 4, "vector_multiply": 4}),
    "adres": ((), {"vector_add": 1, "sum": 1, "accumulate": 1, "cap": 1}),
    "openedge": (
        _THREE_BY_THREE,
        {
            "reverse_bits": 3,
            "largest_magnitude": 3,
            "sha_expand": 4,
            "sha_round": 8,
            "square_root": 5,
            "last_match": 2,
        },
    ),
}


def figures(arch: str, function: str) -> tuple[int, int, int]:
    """The operations, the lower bound and the II of one copy of the function's loop."""
    options = Options(function=function, offload="always", disable="split,unroll,scans,similarity")
    compilation = compile_program([SOURCE], load_machine(arch, PUBLISHED[arch][0]), options)
    run = run_package(compilation.package)
    if not (run.verified and run.report["launches"]):
        raise RunError(f"{function} on {arch}: {run.difference or 'it did not run on the array'}")
    (loop,) = compilation.report["loops"]
    return loop["ops"], max(loop["res_mii"], loop["rec_mii"]), loop["ii"]


def _intervals() -> Table:
    rows = [
        [f"`{arch}`", f"`{function}`", *map(str, (*figures(arch, function)[1:], theirs))]
        for arch, (_, iis) in PUBLISHED.items()
        for function, theirs in iis.items()
    ]
    headings = ("machine", "loop", "our bound", "our II", "published II")
    return Table("intervals", headings, rows, left=2)


def tables(runs: Runs) -> Iterator[Table]:
    """Our IIs beside the published ones"""
    yield _intervals()


@command("published")
def main(arguments: Sequence[str]) -> None:
    argparse.ArgumentParser(description=__doc__).parse_args(arguments)
    print(_intervals())


if __name__ == "__main__":
    sys.exit(main())
