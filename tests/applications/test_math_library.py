"""The math library against mpmath, within the errors that the manual states."""

import re

import numpy as np
import pytest
from compiler.support import ROOT

import cgra
from apps.check_libm import FUNCTIONS, largest_error, program, results, samples, specials

STATED = {
    name: {"float": float(single), "double": float(double)}
    for name, single, double in re.findall(
        r"`(\w+)` \| ([\d.]+) \| ([\d.]+) ", (ROOT / "docs/mathematics.md").read_text()
    )
}


def operands(name, kind):
    parts = zip(samples(name, kind, 200), specials(name, kind), strict=True)
    return [np.concatenate(part) for part in parts]


@pytest.mark.parametrize("kind", ["float", "double"])
def test_every_function_is_as_accurate_as_stated(tmp_path, kind):
    compiled = program(list(FUNCTIONS), kind, tmp_path, on_array=False)
    for name in FUNCTIONS:
        columns = operands(name, kind)
        error = largest_error(name, kind, columns, results(compiled, name, columns))
        assert round(error, 2) <= STATED[name][kind], name


def test_the_array_the_host_and_opencl_give_the_same_bits(tmp_path):
    compiled = program(["exp", "log"], "float", tmp_path, on_array=True)
    (tmp_path / "k.cl").write_text(
        "__kernel void k(__global float *x) { x[get_global_id(0)] = exp(x[get_global_id(0)]); }"
    )
    assert [x["status"] for x in compiled.report["loops"]][:2] == ["array"] * 2
    results(compiled, "log", operands("log", "float"))  # which raises unless it is verified
    (x,) = operands("exp", "float")
    from_c = results(compiled, "exp", [x])
    cgra.compile(tmp_path / "k.cl", "64pe", effort=0.1).call("k", x, global_size=len(x))
    np.testing.assert_array_equal(x, from_c)
