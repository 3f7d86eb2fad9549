from compiler.support import PROGRAMS, compiled

from cgra.sim.run import run_package


def test_a_harness_launches_its_work_for_every_repeat():
    compilation = compiled(PROGRAMS / "repeat_loop.c", offload="profitable")
    outer, inner = compilation.report["loops"]
    assert "only repeats the same work" in outer["reason"]
    assert inner["status"] == "array"
    run = run_package(compilation.package)
    assert (run.stdout, run.verified, run.report["launches"]) == (b"0055ddaa\n", True, 200)
    assert 1.5 < run.report["speedup"] < 2.5
