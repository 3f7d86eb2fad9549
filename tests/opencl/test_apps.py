"""The benchmark's kernels, on small data."""

import pytest
from opencl.support import QUICK, agree, is_on_array

import cgra
from apps.opencl.launches import FOLDER, NAMES, launch_of


@pytest.mark.parametrize("name", NAMES)
def test_a_kernel_runs_on_the_array_and_agrees_with_pocl(name):
    path = FOLDER / f"{name}.cl"
    program = cgra.compile(path, **(QUICK | {"disable": "similarity,split"}))
    assert is_on_array(agree(program, path.read_text(), name, launch_of(name, 32)))
