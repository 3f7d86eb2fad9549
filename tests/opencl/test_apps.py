"""The benchmark's kernels, on small data."""

import numpy as np
import pytest
from opencl.support import QUICK, agree, is_on_array

import cgra
from apps.opencl.launches import FOLDER, NAMES, launch_of
from apps.opencl.reference import difference
from apps.opencl.twins import FAIR, run_twin


@pytest.mark.parametrize("name", NAMES)
def test_a_kernel_runs_on_the_array_agrees_with_pocl_and_has_a_fair_baseline(name):
    path, launch = FOLDER / f"{name}.cl", launch_of(name, 32)
    program = cgra.compile(path, **(QUICK | {"disable": "similarity,split"}))
    report = agree(program, path.read_text(), name, launch)
    assert is_on_array(report)

    in_c, after = run_twin(name, program._package.signatures, launch_of(name, 32))
    assert difference(after, [x for x in launch.arguments if isinstance(x, np.ndarray)]) is None
    assert report["run"]["baseline_cycles"] <= FAIR * in_c
