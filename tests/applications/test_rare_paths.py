"""The array runs the common path, and the host the rest, with effects in the source's order."""

import pytest
from applications.support import agrees, built
from compiler.support import array_loops, verified_run

ALL = 96 * 200


def test_checks_that_never_fail_keep_every_cluster(tmp_path):
    run = agrees(tmp_path, "failing.c", -1, ALL)
    assert run["launches"] == 1 and run["speedup"] > 10
    assert array_loops(built("failing.c"))[0]["clusters"] == 16


@pytest.mark.parametrize(
    ("negative", "length"), [(0, ALL), (9999, ALL), (ALL - 1, ALL), (-1, ALL - 1), (9999, 5000)]
)
def test_a_failing_check_sees_just_the_stores_before_it(tmp_path, negative, length):
    agrees(tmp_path, "failing.c", negative, length)


@pytest.mark.parametrize(("distance", "least"), [(0, 4), (10_000, 2), (1024, 0.8), (1, 0.7)])
def test_a_callback_runs_between_the_right_iterations(tmp_path, distance, least):
    assert agrees(tmp_path, "callback.c", distance)["speedup"] > least


def test_the_pass_can_be_disabled():
    (loop,) = built("callback.c", disable="rare").report["loops"]
    assert loop["status"] == "host" and "call" in loop["reason"]


def test_far_angles_are_reduced_by_the_host(tmp_path):
    assert agrees(tmp_path, "far_angles.c")["launches"] >= 2


def test_a_short_search_costs_nothing(tmp_path):
    run = agrees(tmp_path, "searches.c", 0, 12)
    assert run["launches"] == 0 and run["speedup"] > 0.95


def test_a_search_is_handed_over_at_any_length(tmp_path):
    (loop,) = array_loops(built("searches.c"))
    head = int(loop["notes"][-1].split()[5])
    assert 0 < agrees(tmp_path, "searches.c", head - 3, head + 3)["launches"] < 6
    assert agrees(tmp_path, "searches.c", 8997, 9001)["launches"] == 4
    assert verified_run(built("searches.c"), 8000, 8001)["speedup"] > 1.5
