import subprocess
import sys

import pytest

from cgra.mapper.bounds import bounds
from cgra.mapper.errors import MappingError
from cgra.mapper.graph import Constant, Use
from tests.mapper.sample_graphs import ALWAYS, Builder, crc, dct, fabric_of, gemm, histogram

REFERENCE = fabric_of("64pe")


def test_floating_point_has_half_the_pes():
    found = bounds(dct(), REFERENCE)
    assert (found.res_mii, found.rec_mii, found.demand, found.supply) == (4, 1, 120, 32)
    assert found.explain() == (
        "II is at least 4: an iteration makes 120 uses of the 32 PEs that offer float operations"
    )


def test_overlapping_sets_add_up():
    b = Builder("mixed")
    for op in ["fadd32"] * 32 + ["add"] * 33:
        b.op(op, ALWAYS, ALWAYS)
    found = bounds(b.graph, REFERENCE)
    assert (found.res_mii, found.resource) == (2, "PEs")


def test_words_that_enter_memory_units_are_counted():
    b = Builder("scatters")
    for _ in range(4):
        b.op("scatter", *(b.op("counter") for _ in range(3)))
    found = bounds(b.graph, REFERENCE)
    assert (found.res_mii, found.demand, found.supply) == (3, 12, 4)
    assert found.resource.startswith("links into memory units")


def test_a_recurrence_is_named_in_order():
    found = bounds(crc(1), REFERENCE)
    assert found.rec_mii == 5
    assert "gather xor xor and" in " ".join(found.recurrence_ops * 2)
    assert found.explain().endswith("takes 5 cycles over 1 iteration")


def test_orders_and_distances_count():
    assert bounds(histogram(1), REFERENCE).rec_mii == 4
    b = Builder("every other")
    b.op("fdiv32", b.next(distance=5), ALWAYS)
    assert bounds(b.graph, REFERENCE).rec_mii == 3


def test_travel_that_no_placement_avoids_counts():
    assert bounds(crc(1), fabric_of("64pe links.latency=2")).rec_mii == 7


def test_an_operation_that_no_tile_offers_is_named():
    with pytest.raises(MappingError, match="fmul32 #2 needs 'fmul32', which no tile of 64pe"):
        bounds(gemm(1, 1), fabric_of("64pe pe_types.floating.where=0"))


def test_a_cycle_needs_a_distance():
    b = Builder("knot")
    b.op("add", b.op("add", Use(1), Constant(2)), Constant(3))
    with pytest.raises(MappingError, match="depends on itself within one iteration"):
        bounds(b.graph, REFERENCE)


def test_bounds_and_the_checker_import_none_of_the_search():
    code = (
        "import sys, cgra.mapper.bounds, cgra.mapper.check;"
        "print([m for m in ('numba', 'ortools', 'cgra.mapper.kernels') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
