"""Only the array can earn a speedup."""

from explain.support import measured

from cgra.reports.run_summary import summarise_run


def test_what_our_passes_gain_on_the_host_is_no_speedup():
    run = measured("no_launch.c", "1024pe")["run"]
    assert run["launches"] == 0
    assert run["speedup"] <= 1
    assert run["speedup"] == min(run["baseline_cycles"], run["offload_off_cycles"]) / run["cycles"]


def test_the_summary_names_the_count_that_the_speedup_is_against():
    run = measured("no_launch.c", "1024pe")["run"]
    lower = run | {"baseline_cycles": 5000, "offload_off_cycles": 200}
    assert "200 with offloading off, speedup" in summarise_run(lower, "m")
    assert "baseline 100, speedup" in summarise_run(lower | {"baseline_cycles": 100}, "m")
