"""Whole packages on a host that is not ideal: their figures, and what the compiler expects."""

from dataclasses import replace

import pytest

from apps.bench.runs import evaluated, independent_counts
from cgra.arch.loader import load_machine
from cgra.driver.options import Options
from cgra.sim.run import run_package
from tests.compiler.support import PROGRAMS, ROOT, array_loops, compiled, verified_run

SOURCE = PROGRAMS / "cached_host.c"
ONE_CLUSTER = ("array={rows: 8, columns: 8}",)


def cached(*changes, **options):
    options = {"offload": "profitable", "effort": 0.05} | options
    return compiled(SOURCE, "1024pe-cached", (*ONE_CLUSTER, *changes), **options)


def test_the_figures_add_up_and_a_launch_pays_for_its_flush():
    run = verified_run(cached(), 2000)
    assert sum(run["breakdown"].values()) == run["cycles"]
    assert sum(row["cycles"] for row in run["profile"]) == run["breakdown"]["host"]
    assert {row["kind"] for row in run["profile"]} >= {"launcher", "declined", "library", "code"}
    in_nests = [row["cycles"] for row in run["profile"] if row["kind"] in ("launcher", "declined")]
    assert sum(in_nests) == sum(nest["breakdown"]["host"] for nest in run["nests"])
    launcher = sum(row["cycles"] for row in run["profile"] if row["kind"] == "launcher")
    assert 32 < run["host"]["flush_cycles"] < launcher


def test_the_timed_host_counts_as_the_ideal_one_does_where_nothing_stalls():
    def on(*changes):
        machine = load_machine("64pe", changes)
        return run_package(replace(cached().package, machine=machine), ["2000"]).report

    ideal, timed = on(), on("host.clock_ratio=2", "host.cycles_per_instruction=2")
    for key in ("cycles", "baseline_cycles", "offload_off_cycles", "breakdown", "nests", "profile"):
        assert timed[key] == ideal[key]
    assert (ideal["host"], timed["host"]["instructions"]) == (None, ideal["breakdown"]["host"])


@pytest.mark.parametrize(
    ("function", "changes"),
    [
        ("divide", ()),
        ("divide", ("host.clock_ratio=0.25", "host.latency.float_divide=60")),
        ("columns", ("host.data_cache.size=4KiB", "host.l2_cache=null")),
    ],
)
def test_the_estimate_follows_the_host(function, changes, tmp_path):
    source = tmp_path / "app.c"
    text = SOURCE.read_text().replace("atoi(words[1])", "2000")
    source.write_text(text.replace("divide(3, y, x);", ""))
    machine = "1024pe-cached", (*ONE_CLUSTER, *changes)
    compilation = compiled(source, *machine, function=function, effort=0.05)
    (loop,) = array_loops(compilation)
    measured = verified_run(compilation)["offload_off_cycles"]
    assert 0.6 < loop["predicted_host_cycles"] / measured < 1.25


def test_a_slow_host_gives_up_work_that_a_fast_one_keeps():
    fast, slow = (verified_run(cached(f"host.clock_ratio={x}"), 8) for x in (1.5, 0.1))
    assert (fast["launches"], slow["launches"] > 0) == (0, True)
    assert slow["cycles"] < slow["offload_off_cycles"]


def test_the_benchmark_does_not_take_counts_of_instructions_for_its_cycles():
    source, options = ROOT / "apps/workloads/vecadd.c", Options(function="kernel", effort=0.05)
    result = evaluated(source, "1024pe-cached", options, "")
    counted = int(independent_counts()[source.resolve()]["baseline_instructions"])
    assert result.baseline == result.run["baseline_cycles"] > 1.2 * counted
    assert result.speedup == result.run["speedup"]
