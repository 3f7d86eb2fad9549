"""Only the array can earn a speedup."""

from pathlib import Path

from compiler.support import compiled, verified_run

from cgra.reports.run_summary import summarise_run

PROGRAMS = Path(__file__).with_name("programs")


def test_what_our_passes_gain_on_the_host_is_no_speedup():
    run = verified_run(compiled(PROGRAMS / "no_launch.c", offload="profitable"))
    assert run["launches"] == 0
    assert run["speedup"] <= 1
    assert run["speedup"] == min(run["baseline_cycles"], run["offload_off_cycles"]) / run["cycles"]


def test_the_summary_names_the_count_that_the_speedup_is_against():
    run = verified_run(compiled(PROGRAMS / "no_launch.c", offload="profitable"))
    lower = run | {"baseline_cycles": 5000, "offload_off_cycles": 200}
    assert "200 with offloading off, speedup" in summarise_run(lower, "m")
    assert "baseline 100, speedup" in summarise_run(lower | {"baseline_cycles": 100}, "m")
