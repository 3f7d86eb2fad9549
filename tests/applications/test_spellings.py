"""However a kernel is written, and whatever its size, it takes about the same cycles."""

import pytest
from applications.support import built

from cgra.sim.run import run_package

SPELLINGS = range(12)
SIZES = [(64, 64), (101, 257), (256, 96)]


@pytest.mark.parametrize("kernel", range(3), ids=["blend", "stencil", "row sums"])
def test_every_spelling_is_within_twice_the_best(kernel):
    compilation = built("spellings.cpp", defines=(f"KERNEL={kernel}",))
    for size in SIZES:
        runs = [run_package(compilation.package, [str(x) for x in (n, *size)]) for n in SPELLINGS]
        assert all(run.verified for run in runs) and len({run.stdout for run in runs}) == 1
        cycles = [run.report["cycles"] for run in runs]
        assert max(cycles) <= 2 * min(cycles), (size, cycles)
