"""Hoisting, on nests of C: each run is also verified against the original loops."""

import numpy as np
import pytest
from opencl.support import QUICK, integers

import cgra

NORMS = """
void f(int n, const int *a, const int *b, int *out) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < 48; j++) {
            int dot = 0, rows = 1, columns = 1, all = 0;
            for (int k = 0; k < 24; k++) {
                dot += a[i * 24 + k] * b[j * 24 + k];
                rows += a[i * 24 + k] / (k + 1);
                columns ^= b[j * 24 + k] %% (k + 2);
                all += b[k] / (k + 3);
            }
            out[i * 48 + j] = dot * rows + columns - all;
            %s
        }
}"""


def compiled(folder, source, *disabled):
    (folder / "nest.c").write_text(source)
    return cgra.compile(folder / "nest.c", **(QUICK | {"disable": ["similarity,split", *disabled]}))


def norms(a, b):
    k = np.arange(24)
    rows, columns = 1 + (a // (k + 1)).sum(1), 1 ^ np.bitwise_xor.reduce(b % (k + 2), 1)
    return a @ b.T * rows[:, None] + columns - (b[0] // (k + 3)).sum()


@pytest.fixture(scope="module")
def hoisted(tmp_path_factory):
    return compiled(tmp_path_factory.mktemp("norms"), NORMS % "")


def test_inner_loops_that_vary_with_fewer_loops_run_first(hoisted, tmp_path):
    a, b, cycles = integers(37, 24, high=20), integers(48, 24, high=30), []
    for program, kernels in ((hoisted, 4), (compiled(tmp_path, NORMS % "", "hoist"), 1)):
        out = integers(37, 48)
        report = program.call("f", 37, a, b, out).report
        np.testing.assert_array_equal(out, norms(a, b))
        assert len(report["loops"][0]["kernels"]) == kernels
        cycles.append(report["run"]["cycles"])
    assert cycles[0] < 0.7 * cycles[1]


def test_tables_are_not_used_when_the_output_overlaps_their_inputs(hoisted):
    memory, b = integers(4 * 48, high=2), integers(48, 24, high=2)
    stale = norms(memory[:96].reshape(4, 24), b)
    assert hoisted.call("f", 4, memory, b, memory).report["run"]["verified"]
    assert memory[0] == stale[0, 0] and (memory != stale.ravel()).any()


def test_memory_that_the_nest_writes_is_read_in_place(tmp_path):
    source = (NORMS % "a[i * 24 + j / 2] = j;").replace("const int *a", "int *a")
    a, out = integers(5, 24, high=20), integers(5, 48)
    compiled(tmp_path, source).call("f", 5, a, integers(48, 24, high=30), out)
    np.testing.assert_array_equal(a[3], np.arange(1, 48, 2))


@pytest.mark.parametrize(("side", "kernels"), [(2000, 2), (2100, 1)])
def test_a_table_must_fit_the_workspace(tmp_path, side, kernels):
    source = f"""void f(const int *a, const int *b, int *out) {{
        for (long i = 0; i < {side}; i++)
            for (long j = 0; j < {side}; j++)
                for (int k = 0; k < 400; k++) {{
                    int x = a[i], y = b[j];
                    for (int step = 0; step < 8; step++) x = x / y + y % (x | 1);
                    out[(i * {side} + j) * 400 + k] = x ^ k;
                }}
    }}"""
    (loop,) = compiled(tmp_path, source).report["loops"]
    assert len(loop["kernels"]) == kernels


def test_a_guard_becomes_the_bounds_of_its_loop(tmp_path):
    source = """void f(const int *a, int *out) {
        for (int y = 0; y < 64; y++)
            for (int x = 0; x < 64; x++)
                if (y > 9 && y <= 20 && x != 0 && x < 33) out[y * 64 + x] = a[y * 64 + x - 1] + x;
    }"""
    a, cycles = integers(64, 64), []
    expected = np.zeros_like(a)
    expected[10:21, 1:33] = a[10:21, :32] + np.arange(1, 33)
    for disabled in ("", "hoist"):
        out = np.zeros_like(a)
        cycles.append(
            compiled(tmp_path, source, disabled).call("f", a, out).report["run"]["cycles"]
        )
        np.testing.assert_array_equal(out, expected)
    assert cycles[0] < cycles[1] / 2
