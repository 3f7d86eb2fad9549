"""Counts and steps that compiled code hides."""

import pytest

from cgra.analysis.overlap import source_checks
from cgra.analysis.ranges import NestAnalyses
from cgra.nest.build import substitute, word
from cgra.nest.parse import parse_nest
from cgra.nest.tree import children
from cgra.nest.value import FALSE, I64, const
from cgra.passes.simplify.scalar_evolution import scalar_evolution

ROWS = """input a: ptr
for i < 50:
  carry end: i64 from 800
  for k < lshr(end - 16*i, 3):
    i64[a + 800*i + 8*k] = k
  next end = 8*lshr(end - 16*i, 3) + 16*i + {}
"""


@pytest.mark.parametrize(("other", "count"), [("i != 0", 100), ("i != 99", None)])
def test_an_equality_gives_the_count_if_it_decides_the_rest_of_the_exit(other, count):
    text = f"input a: ptr\nfor i:\n  i64[a + 8*i] = i\n  exit if i == 99 and {other}"
    loop = scalar_evolution(parse_nest(text)).loop
    assert (loop.count and loop.count.bits) == count
    assert (loop.exit is FALSE) == bool(count)


def test_a_step_that_passes_through_an_inner_count_is_found():
    loop = scalar_evolution(parse_nest(ROWS.format(16))).loop
    assert not loop.carried and children(loop)[0].count.bits == 100


def test_a_step_that_holds_only_at_first_is_not_taken():
    assert scalar_evolution(parse_nest(ROWS.format(20))).loop.carried


@pytest.mark.parametrize("step", [0x9E3779B97F4A7C15, 0x2545F4914F6CDD1C, 3 << 54, 1 << 24, 12])
@pytest.mark.parametrize("test", ["x == {end}", "x < 0", "ult(x, {end})", "{end} < x"])
def test_a_count_is_right_although_its_variable_wraps_around(step, test):
    def signed(number):
        return const(I64, number).signed

    loop = parse_nest(f"""input a: ptr
for i:
  carry x: i64 from 5
  i64[a + 8*i] = x
  exit if {test.format(end=signed(5 + 700 * step))}
  next x = x + {signed(step)}
""")
    (x,), exit_ = loop.loop.carried, loop.loop.exit
    ends = (n + 1 for n in range(2000) if substitute(exit_, {x.value: word(5 + n * step)}).bits)
    count = scalar_evolution(loop).loop.count
    assert count or "==" not in test
    assert count is None or min(count.bits, 2001) == next(ends, 2001)


@pytest.mark.parametrize("end", [-1, -2])
def test_a_count_that_only_a_wrap_around_ends_is_right_or_fails_its_checks(end):
    text = f"""input a: ptr
input n: i64
for i:
  i64[a + 8*i] = i
  exit if ((n - i - 1) & 4294967295) == {end % 2**32}
"""
    nest = scalar_evolution(parse_nest(text))
    given = {nest.inputs[1].value: word(20)}
    checks = [substitute(check.condition, given) for check in source_checks(NestAnalyses(nest))]
    if end == -1 or (nest.loop.count and FALSE not in checks):
        assert FALSE not in checks and substitute(nest.loop.count, given).bits == 20 - end
