"""Adjacent nests that run in one launch, and their own launches behind it."""

from unittest.mock import patch

import pytest
from compiler.support import PROGRAMS, compiled, verified_run

from cgra.arch.loops import loop_entries
from cgra.codegen.host.alignment import align_globals
from cgra.llvm.reader import read_module
from cgra.reports.compile_summary import summarise_compilation
from cgra.reports.costs import run_costs
from cgra.reports.kernels import package_kernels

SOURCE, SIZE = PROGRAMS / "regions.c", 2048


def chain(**options):
    return compiled(SOURCE, "16pe", defines=("CHAIN",), **options)


def regions(compilation):
    return [loop["region"] for loop in compilation.report["loops"]]


def adds_up(run, compilation):
    costs = run_costs(run, loop_entries(compilation.report))
    return sum(cost.cycles for cost in costs) == run["cycles"]


def test_a_region_gains_over_its_nests():
    joint, apart = chain(), chain(disable="regions")
    assert regions(joint) == [[0, 1], [0, 1]] and regions(apart) == [None, None]
    fast, slow = (verified_run(compilation, 5, 0, SIZE) for compilation in (joint, apart))
    assert (fast["launches"], slow["launches"]) == (1, 2)
    assert fast["cycles"] < 0.9 * slow["cycles"] and adds_up(fast, joint)
    assert fast["baseline_cycles"] == slow["baseline_cycles"]
    assert fast["nests"][0]["launches_by_version"] == [1]
    assert [nest["on_array"] for nest in fast["nests"]] == [1, 1]
    assert fast["nests"][0]["offload_off_cycles"] > 0.99 * fast["offload_off_cycles"]
    assert "is launched together with :13" in summarise_compilation(joint.report)


def test_a_region_is_the_first_version_of_its_first_nest():
    loop = chain().report["loops"][0]
    versions = enumerate([loop, *loop["fallbacks"]])
    expected = [number for number, version in versions for _ in version["kernels"]]
    assert [x.version for x in package_kernels(chain().package) if x.nest == 0] == expected


def test_overlapping_arguments_leave_each_nest_to_its_own_launch():
    run = verified_run(chain(), 5, 0, 1)
    first, second = run["nests"]
    assert first["launches_by_version"][0] == 0 and first["on_array"] == second["on_array"] == 1
    assert list(first["slowed"]) == ["`a` and `b` overlap"] and adds_up(run, chain())


def test_a_call_between_nests_keeps_them_apart():
    compilation = compiled(SOURCE, "16pe", defines=("CALL_BETWEEN",))
    assert regions(compilation) == [None, None]
    assert verified_run(compilation, 5, 0, SIZE)["launches"] == 2


def test_an_index_that_one_nest_stores_is_not_read_before_it():
    with patch("cgra.driver.nests.gains", return_value=True):
        compilation = compiled(SOURCE, "16pe", defines=("INDEX_BETWEEN",))
    assert verified_run(compilation, 2, 0, SIZE)["launches"]


def test_a_nest_that_is_not_named_joins_no_region():
    assert regions(chain(loops=("regions.c:12",))) == [None, None]


@pytest.mark.parametrize(
    ("n", "m", "launches"), [(300, 200, 1), (300, 0, 1), (0, 200, 1), (0, 0, 0)]
)
def test_values_live_between_and_after_nests_that_may_not_run(n, m, launches):
    with patch("cgra.driver.nests.gains", return_value=True):
        compilation = compiled(SOURCE, "16pe")
    assert regions(compilation) == [[0, 1], [0, 1]]
    run = verified_run(compilation, n, m, SIZE)
    assert run["launches"] == launches and adds_up(run, compilation)


@pytest.mark.parametrize(
    ("definition", "alignment"),
    [
        ("global [16 x i32] zeroinitializer, align 4", 64),
        ("global [16 x i32] zeroinitializer, align 128", 128),
        ("global [15 x i32] zeroinitializer, align 4", 4),
        ("external global [16 x i32], align 4", 4),
        ('global [16 x i32] zeroinitializer, section "table", align 4', 4),
    ],
)
def test_only_arrays_that_are_free_to_move_start_on_a_line(definition, alignment):
    (line,) = align_globals(read_module(f"@a = {definition}")).lines
    assert line.endswith(f", align {alignment}")
