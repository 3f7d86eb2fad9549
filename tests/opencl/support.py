"""Running a kernel both here and under PoCL."""

from copy import deepcopy

import numpy as np

import cgra
from apps.opencl.reference import difference, run_reference
from apps.opencl.twins import run_on_host
from cgra.driver.arguments import bind

# Small graphs keep the tests quick.
QUICK = {"arch": "64pe", "offload": "always", "effort": 0.2, "disable": "similarity"}


def compiled(folder, source, **options):
    path = folder / "kernel.cl"
    path.write_text(source)
    return cgra.compile(path, **(QUICK | options))


def agree(program, source, name, launch):
    """The array and the baseline, which is compiled another way, both do. Returns the report."""
    expected, fresh = run_reference(source, name, launch), deepcopy(launch)
    report = program.call(name, *launch.arguments, **launch.sizes).report
    assert difference(launch, expected) is None
    package = program._package
    call = bind(package.signatures, name, fresh.arguments, fresh.sizes)
    assert difference(fresh.after(run_on_host(package.baseline, call)[1].arrays), expected) is None
    return report


def is_on_array(report):
    return report["run"]["launches"] > 0 and all(x["status"] == "array" for x in report["loops"])


def integers(*shape, high=1000):
    return np.random.default_rng(1).integers(0, high, shape, np.int32)
