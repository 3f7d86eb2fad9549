"""Native executables, on threads and on a mock of the CUDA driver."""

import re
from pathlib import Path

from translate.kit import needs_x86, run

from apps.parallel_runs import build_c, build_native, execute
from cgra.frontend.load import load_input

pytestmark = needs_x86
STEPS = Path(__file__).with_name("programs") / "steps.c"
CALLS = re.findall(r"F\((cu\w+)", (STEPS.parents[3] / "cgra/parallel/runtime/cuda.h").read_text())
REPEATED = """
#include <stdio.h>
#include <stdlib.h>
__attribute__((noinline)) void step(int n, float *x) { for (int i = 0; i < n; i++) x[i] += i; }
__attribute__((noinline)) void twice(int n, float *x) { step(n, x); step(n, x); }
int main(int argc, char **argv) {
  int n = 1000 * argc;
  float *x = calloc(n, 4), *other = calloc(n, 4);
#define TURN(t) twice(n, x), other[t] = other[t + 1] + argc;
  TURN(9) TURN(8) TURN(7) TURN(6) TURN(5) TURN(4) TURN(3) TURN(2) TURN(1) TURN(0)
  printf("%g %g\\n", x[n - 1], other[9]);
}
"""
# By its counts this is much work, which the data then spares the mock.
SEEMS_LONG = """
#include <stdio.h>
#include <stdlib.h>
__attribute__((noinline)) void refine(int n, int steps, float *x) {
  for (int i = 0; i < n; i++)
    if (x[i] < 0) {
      float y = x[i];
      for (int k = 0; k < steps; k++) y = y * y - 1;
      x[i] = y;
    }
}
int main(int argc, char **argv) {
  float *x = calloc(4000, 4);
  x[5] = -0.5;
  refine(4000 * argc, 20, x), printf("%g\\n", x[5]);
  x[5] = -0.5;
  refine(4000 * argc, 1000000, x), printf("%g\\n", x[5]);
}
"""
WITH_THREADS = """
#include <pthread.h>
#include <stdio.h>
static long sums[2];
static void *count(void *which) {
  for (int turn = 0; turn < 200; turn++) {
    long sum = 0;
    for (long i = 0; i < 50000 + (long)which; i++) sum += i * i ^ turn;
    sums[(long)which] += sum, fflush(stdout);
  }
  return 0;
}
int main(void) {
  pthread_t other;
  pthread_create(&other, 0, count, (void *)1), count(0), pthread_join(other, 0);
  printf("%ld %ld\\n", sums[0], sums[1]);
}
"""


def built(source, folder):
    run("gcc", "-O1", "-ffp-contract=off", source, "-o", folder / "serial", "-lm")
    modules = [(source, load_input(source, [], [], native=True))]
    return modules, build_native(modules, folder), run(folder / "serial")


def from_text(text, folder):
    (folder / "app.c").write_text(text)
    return built(folder / "app.c", folder)[1:]


def test_a_program_prints_the_same_wherever_its_nests_run_and_whatever_fails(tmp_path):
    modules, native, expected = built(STEPS, tmp_path)
    assert native.assemble() == ""
    assert execute(build_c(modules, tmp_path, always=True)).stdout == expected

    def trace(result):
        assert (result.returncode, result.stdout) == (0, expected)
        return result.stderr.decode()

    assert trace(execute(native.path)) == ""
    assert "on threads" not in trace(
        execute(native.path, {"CGRA_DEVICE": "Serial", "CGRA_TRACE": "1"})
    )
    assert "steps.c:25: 1 run on threads" in trace(native.on_threads())
    for count in ("1", "3", "600"):
        trace(execute(native.path, {"CGRA_DEVICE": "threads", "CGRA_THREADS": count}))
    on_gpu = trace(native.on_mock_gpu())
    assert "steps.c:25: 1 run on the GPU" in on_gpu
    assert "steps.c:16: 1 run in order: it needs that a and c do not overlap" in on_gpu
    assert "steps.c:47: 1 run on threads: not all the memory" in on_gpu

    assert "on threads: there is no CUDA driver" in trace(without_driver(native))
    for name in sorted({*CALLS, "kernel"} - {"cuGetErrorName"}):
        runs = [trace(native.on_mock_gpu(MOCK_GPU_FAIL=f"{name}:{n}")) for n in (1, 2, 5, 9)]
        assert name == "cuMemFree_v2" or runs[0] != on_gpu, name
    assert "again on threads" in trace(native.on_mock_gpu(MOCK_GPU_FAIL="kernel:3"))


def without_driver(native):
    """A file that is no library hides any real one."""
    folder = native.path.parent / "broken"
    folder.mkdir()
    (folder / "libcuda.so.1").write_text("no library")
    return native.on_mock_gpu(LD_LIBRARY_PATH=str(folder))


def test_an_array_stays_on_the_gpu_from_nest_to_nest(tmp_path):
    native, expected = from_text(REPEATED, tmp_path)
    result = native.on_mock_gpu()
    assert result.stdout == expected
    assert b"ran 20 kernels; 4000 bytes went to it, and 4000 came back" in result.stderr
    assert b"20 runs in order: it is too short" in native.on_mock_gpu(CGRA_DEVICE="auto").stderr
    for name, value in (("CGRA_DEVICE", "tpu"), ("CGRA_THREADS", "two")):
        refused = execute(native.path, {name: value})
        assert refused.returncode == 2 and f'{name} is "{value}"'.encode() in refused.stderr


def test_the_gpu_starts_only_for_work_that_repays_it(tmp_path):
    native, expected = from_text(SEEMS_LONG, tmp_path)
    result = native.on_mock_gpu(CGRA_DEVICE="auto", CGRA_THREADS="2")
    assert result.stdout == expected
    assert b"1 run on threads: the GPU would be no faster" in result.stderr
    assert b"1 run on the GPU" in result.stderr


def test_a_program_with_threads_of_its_own_gets_no_kernels(tmp_path):
    native, expected = from_text(WITH_THREADS, tmp_path)
    assert any("the program starts threads" in loop.remark for loop in native.result.loops)
    result = native.on_threads()
    assert result.stdout == expected and b"200 runs on threads" in result.stderr
