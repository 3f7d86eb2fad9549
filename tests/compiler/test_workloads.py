"""The workloads' speedups are results: a change may not lose more than a tenth of one."""

import pytest
from compiler.support import ROOT, compiled, main_work_is_on_the_array, verified_run

SPEEDUPS = {
    "chacha": 520, "conv_layer": 1200, "crc32": 2.2, "dct": 185, "dot": 100, "edit_distance": 34,
    "fft": 140, "fir": 1650, "gauss5": 410, "gemm": 880, "histogram": 100, "jacobi2d": 225,
    "kmeans": 600, "lu": 85, "mandelbrot": 80, "median": 1150, "motion": 2100, "mvt": 51,
    "nbody": 430, "options": 175, "sobel": 830, "spmv": 20, "tonemap": 63, "vecadd": 42,
}  # fmt: skip


@pytest.mark.parametrize("name", SPEEDUPS)
def test_workload_keeps_its_speedup(name):
    run = verified_run(compiled(ROOT / f"apps/workloads/{name}.c", offload="profitable", effort=1))
    assert main_work_is_on_the_array(run)
    assert run["speedup"] > 0.9 * SPEEDUPS[name]
    assert sum(run["breakdown"].values()) == run["cycles"]


@pytest.mark.parametrize("name", ["vecadd", "dot", "fir", "gemm", "sobel", "dct"])
def test_the_small_machine_beats_the_host(name):
    run = verified_run(compiled(ROOT / f"apps/workloads/{name}.c", "16pe", offload="profitable"))
    assert main_work_is_on_the_array(run)
    assert run["speedup"] > 10
