"""Bounds in generated loops, whose counters start where their bands do."""

from cgra.analysis.exact import limits
from cgra.nest.build import op, word
from cgra.nest.poly import Poly
from cgra.nest.tree import Loop
from cgra.nest.value import I64, TRUE, symbol


def test_a_bound_that_is_not_affine_is_in_the_outer_counter_again():
    row, column = symbol(I64, "row"), symbol(I64, "column")
    count = op("xor", row, 5)
    inner = Loop(column, count, ())
    outer = Loop(row, word(9), (inner,), first=word(3))
    assert limits(Poly.of(column), (outer, inner), 1, TRUE) == ([Poly()], [Poly.of(count) - 1])
