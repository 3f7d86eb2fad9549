"""A kernel without main: from Python with numpy arrays, and from cgra-sim with .npz files."""

import json

import numpy as np
import pytest

import cgra
from cgra.arch.package import write_package
from cgra.commands.sim import main
from tests.host.support import foreign_ir, package_of, write

KERNELS = """
#include <stdbool.h>
typedef struct { float x, y; } point;
typedef struct { double weight; int label; } record;
static int calls = 5;
void saxpy(int n, float a, const float *x, float *y) {
  for (int i = 0; i < n; i++) y[i] += a * x[i];
}
void shift(int n, const int *from, int *to) { for (int i = 0; i < n; i++) to[i] = from[i] + 1; }
double many(double a, float b, float c, float d, float e, float f, float g, float h, float i,
            double j, char k, short l, unsigned m, long n, uint8_t o, bool p, int q, float r,
            int *s) {
  return a + b + c + d + e + f + g + h + i * 10 + j * 100 + k + l + m + n + o + p + q + r + !s;
}
bool is_top(unsigned x) { return x == 0xffffffffu; }
int count(void) { printf("called"); return -++calls; }
float corner(const float (*grid)[3]) { return grid[1][2]; }
float first(const point *points, const record *records) { return points[1].y + records[1].label; }
point by_value(point p) { return p; }
int rows(int **matrix) { return matrix[0][0]; }
void leave(void) { exit(4); }
"""


@pytest.fixture(scope="module")
def package_path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernels")
    write_package(package_of(write(folder, KERNELS)), folder / "kernels.cgra")
    return folder / "kernels.cgra"


@pytest.fixture(scope="module")
def program(package_path):
    return cgra.load(package_path)


def floats(*values):
    return np.array(values, np.float32)


def test_arrays_change_in_place_and_the_call_is_measured(program):
    x, y = np.arange(1000, dtype=np.float32), np.ones(2000, np.float32)
    x.flags.writeable = False
    result = program.call("saxpy", len(x), 2, y=y[::2], x=x)
    assert np.array_equal(y.reshape(-1, 2), np.stack([2 * x + 1, np.ones(1000)], 1))
    run = result.report["run"]
    assert (result.value, run["verified"], run["function"]) == (None, True, "saxpy")
    assert 5000 < run["baseline_cycles"] < run["cycles"] < 10_000


def test_views_that_overlap_in_python_overlap_on_the_host(program):
    data = np.zeros(6, np.int32)
    program.call("shift", 5, data, data[1:])
    assert data.tolist() == [0, 1, 2, 3, 4, 5]


def test_every_kind_of_argument_and_result(program):
    numbers = (-1, -2, 2**32 - 1, -(2**40), np.uint8(200), True, -7, 0.5)
    result = program.call("many", *[1.0] * 8, 2.0, 3.0, *numbers, None)
    assert result.value == 8 + 20 + 300 + sum(map(float, numbers)) + 1
    assert program.call("is_top", 2**32 - 1).value is True
    assert program.call("corner", np.asfortranarray(floats([1, 2, 3], [4, 5, 6]))).value == 6
    records = np.array([(0, 1), (0, 20)], np.dtype([("w", "f8"), ("l", "i4")], align=True))
    assert program.call("first", floats([1, 2], [3, 4]), records).value == 24
    for _ in range(2):  # each call starts afresh
        result = program.call("count")
        assert (result.value, result.stdout) == (-6, b"called")


X = floats(1, 2)
PROTOTYPE = r"saxpy\(int n, float a, const float \*x, float \*y\)"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("saxpy", 2, 1.0, X), PROTOTYPE + " takes 4 arguments, not 3; missing: y"),
        (("saxpy", 2, 1.0, X, X, X), "takes 4 arguments, not 5$"),
        (("saxpy", 2.0, 1.0, X, X), PROTOTYPE + ": n must be an integer, not float"),
        (("saxpy", 2**31, 1.0, X, X), "n is 2147483648, outside -2147483648 to 2147483647"),
        (("saxpy", 2, "1", X, X), "a must be a number, not str"),
        (("saxpy", 2, 1e300, X, X), "a is too large for float32"),
        (("saxpy", 2, 1.0, np.ones(2), X), "x must be an array of float32, not of float64"),
        (("saxpy", 2, 1.0, X, [1, 2]), "y must be a numpy array, not list"),
        (("saxpy", 2, 1.0, X, X.astype(">f4")), "y must hold plain little-endian numbers"),
        (("saxpy", 2, 1.0, X, X[::-1]), "y is not contiguous and overlaps x"),
        (("saxpy", 1, 1.0, X, np.frombuffer(b"1234", "f4")), "changed y, which is read-only"),
        (("corner", X), "grid must hold whole elements of 12 bytes"),
        (("first", X, np.zeros(2, [("w", "f8"), ("l", "i4")])), "whole elements of 16 bytes"),
        (("by_value", X), "cannot call by_value: it passes a structure"),
        (("rows", np.zeros((2, 2), np.int32)), "matrix leads to further pointers"),
        (("saxby",), r"no function is named saxby; did you mean saxpy\?"),
    ],
)
def test_a_wrong_argument_is_named(program, arguments, message):
    with pytest.raises(cgra.InputError, match=message):
        program.call(*arguments)


def test_a_call_that_goes_wrong_changes_nothing(program):
    y = floats(1, 2)
    with pytest.raises(cgra.RunError, match="wrote past the end of y, which has 2 elements"):
        program.call("saxpy", 3, 1.0, floats(1, 1, 1), y)
    assert y.tolist() == [1, 2]
    with pytest.raises(cgra.RunError, match="exited with status 4 instead of returning"):
        program.call("leave")
    with pytest.raises(cgra.InputError, match=r"no main; call one of its functions: .*saxpy"):
        program.run()


def test_ir_without_debug_information_still_tells_element_types(tmp_path):
    module = foreign_ir(write(tmp_path, KERNELS), tmp_path / "a.ll", "clang-14", target="x86_64")
    program = cgra.Program(package_of(module), {})
    assert program.call("is_top", 2**32 - 1).value is True
    with pytest.raises(cgra.InputError, match="argument 3 must be an array of float32, not of"):
        program.call("saxpy", 2, 1.0, np.ones(2), X)
    with pytest.raises(cgra.InputError, match="argument 2 must be an array of int32, not of int64"):
        program.call("shift", 2, np.arange(2), np.arange(2))


def test_the_command_takes_and_gives_npz_files(package_path, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    command = [str(package_path), "--input", "in.npz", "--output", "out.npz", "--call"]
    np.savez("in.npz", n=2, a=3, x=X, y=X)
    assert main([*command, "saxpy", "--report", "run.json"]) == 0
    with np.load("out.npz") as out:
        assert out["y"].tolist() == [4, 8]
    report = json.loads((tmp_path / "run.json").read_text())
    assert (report["schema"], report["run"]["verified"]) == (1, True)
    assert f"saxpy: {report['run']['cycles']} cycles on 16pe" in capfd.readouterr().err
    np.savez("in.npz", floats([1, 2, 3], [4, 5, 6]))
    assert main([*command, "corner"]) == 0
    with np.load("out.npz") as out:
        assert (sorted(out), out["return"]) == (["arr_0", "return"], 6)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"n": 2, "a": 1, "x": X, "z": X}, "z is none of its parameters"),
        ({"n": 2, "a": 1, "x": X, "y": np.array([None])}, "in.npz: cannot read its arrays"),
        ({"arr_1": 2}, "in.npz: has no arr_0"),
        (None, "in.npz: not a whole .npz file"),
    ],
)
def test_a_bad_npz_file_exits_2(package_path, entries, message, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    if entries:
        np.savez("in.npz", **entries)
    else:
        (tmp_path / "in.npz").write_text("PK")
    assert main([str(package_path), "--call=saxpy", "--input=in.npz", "--output=out.npz"]) == 2
    assert message in capfd.readouterr().err
    assert not (tmp_path / "out.npz").exists()


def test_compile_takes_options_and_runs_main(tmp_path):
    text = "int main(int n, char **v) { putchar(getchar()); return N + atoi(v[1]); }"
    path = write(tmp_path, text)
    result = cgra.compile(path, "16pe", defines={"N": 40}).run(2, stdin="x")
    assert (result.value, result.stdout) == (42, b"x")
    with pytest.raises(cgra.InputError, match="there is no option sede; choose from"):
        cgra.compile(path, sede=1)
    with pytest.raises(cgra.InputError, match=r"--ii: 1\.5 is not a whole number"):
        cgra.compile(path, ii=1.5)
    with pytest.raises(cgra.InputError, match=r"pe\.registers=0: pe\.registers: expected"):
        cgra.compile(path, overrides={"pe.registers": 0})
