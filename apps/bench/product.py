"""Time a 1,024 × 1,024 matrix product: gcc's stripped executable beside its translations.

The program times the product itself. Reading the clock brings a GPU's results back, so transfers
count. The runs take turns, and the fastest of each is shown.
"""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from apps.bench.results import Table
from apps.bench.runs import Runs
from apps.parallel_runs import build_c, build_native, execute
from cgra.arch.errors import RunError
from cgra.frontend.x86.program import translate

_REPEATS = 3
_BODIES = {
    "a sum": """for (int j = 0; j < n; j++) {
      double sum = 0;
      for (int k = 0; k < n; k++) sum += a[i * n + k] * b[k * n + j];
      c[i * n + j] = sum;
    }""",
    "along a row": """for (int k = 0; k < n; k++)
      for (int j = 0; j < n; j++) c[i * n + j] += a[i * n + k] * b[k * n + j];""",
}
_PROGRAM = """
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

int main(int argc, char **argv) {
  int n = argc > 1 ? atoi(argv[1]) : 1024;
  double *a = malloc(8l * n * n), *b = malloc(8l * n * n), *c = calloc(n, 8l * n);
  for (int i = 0; i < n * n; i++) a[i] = i % 13 * 0.3, b[i] = i % 7 * 0.1;
  double start = now();
  for (int i = 0; i < n; i++)
    BODY
  fprintf(stderr, "%f\\n", now() - start);
  unsigned long hash = 0;
  for (long i = 0; i < 8l * n * n; i++) hash = hash * 31 + ((unsigned char *)c)[i];
  printf("%lx\\n", hash);
}
"""


def _rows(order: str, folder: Path) -> list[list[str]]:
    source, original = folder / "product.c", folder / "product"
    source.write_text(_PROGRAM.replace("BODY", _BODIES[order]))
    subprocess.run(["gcc", "-O2", "-s", source, "-o", original], check=True)
    modules = [(original, translate(original).text)]
    native = build_native(modules, folder).path
    ways = {
        "original": (original, {}),
        "C with OpenMP": (build_c(modules, folder), {}),
        "native": (native, {}),
        "native, one thread": (native, {"CGRA_DEVICE": "threads", "CGRA_THREADS": "1"}),
    }
    on_gpu = {"CGRA_DEVICE": "gpu", "CGRA_TRACE": "1"}
    if b"on the GPU" in execute(native, on_gpu).stderr:
        ways["native, GPU"] = native, on_gpu
    expected = execute(original).stdout
    times: dict[str, list[tuple[float, float]]] = {way: [] for way in ways}
    for _ in range(_REPEATS):
        for way, (program, settings) in ways.items():
            started = time.perf_counter()
            run = execute(program, settings)
            if run.returncode or run.stdout != expected:
                raise RunError(f"{way}: it prints {run.stdout!r}, and the original {expected!r}")
            times[way].append((float(run.stderr.split()[0]), time.perf_counter() - started))
    best = {way: [min(column) for column in zip(*runs, strict=True)] for way, runs in times.items()}
    return [
        [
            order,
            way,
            *(
                f"{own:.3f} s, {serial / own:.1f}×"
                for own, serial in zip(seconds, best["original"], strict=True)
            ),
        ]
        for way, seconds in best.items()
    ]


def tables(runs: Runs) -> Iterator[Table]:
    """A 1,024 × 1,024 matrix product from gcc -O2, and its translations, in seconds"""
    rows = []
    for order in _BODIES:
        with tempfile.TemporaryDirectory() as folder:
            rows += _rows(order, Path(folder))
    headings = ("inner loop", "program", "the product", "the whole process")
    yield Table("product", headings, rows, left=2)
