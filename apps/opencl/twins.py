"""Each kernel's algorithm in plain C, in `c/`: the measure of whether its baseline is a fair one.

A twin takes the kernel's buffers, vectors and floats. It knows the launch as well as the baseline
does: the integer arguments are macros in capitals, and so are the sizes, as GLOBAL0 and LOCAL0.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from apps.opencl.launches import FOLDER, Launch, Local
from cgra.codegen.host.build import build_baseline
from cgra.driver.arguments import parameter_names
from cgra.frontend.read import read_program
from cgra.sim.host import Host, Settings
from cgra.sim.host_call import Argument, Call, Outcome, perform_call
from cgra.sim.host_files import Files
from cgra.sim.host_program import HostProgram
from cgra.sim.host_world import Clock, World
from cgra.sim.run import DEFAULT_CYCLE_LIMIT

FAIR = 1.5  # the most instructions that a baseline may take for each of its twin's


def run_twin(name: str, signatures: Mapping[str, Any], launch: Launch) -> tuple[int, Launch]:
    """Its instructions, built like a baseline, and the launch with the arrays that it leaves."""
    sizes = {"GLOBAL": launch.global_size, "LOCAL": launch.local_size or ()}
    defines = [f"{kind}{d}={size}" for kind in sizes for d, size in enumerate(sizes[kind])]
    passed = {}
    for position, parameter in enumerate(parameter_names(signatures[name])):
        value = launch.arguments[position]
        if isinstance(value, np.integer):
            defines.append(f"{parameter.upper()}={value}")
        elif not isinstance(value, Local):
            value = np.array(value) if isinstance(value, tuple) else value
            passed[position] = Argument(parameter, value)
    source = read_program([FOLDER / "c" / f"{name}.c"], defines=defines, function=name)
    call = Call(name, list(passed.values()), None)
    instructions, outcome = run_on_host(build_baseline(source.baseline), call)
    positions = list(passed)
    return instructions, launch.after({positions[at]: x for at, x in outcome.arrays.items()})


def run_on_host(executable: bytes, call: Call) -> tuple[int, Outcome]:
    world = World(b"", (), (), (), print)
    settings = Settings(("program",), call.symbol, 1, DEFAULT_CYCLE_LIMIT, lambda cycles: None)
    files, clock = Files(world, None, None), Clock(world, leads=True)
    host = Host(HostProgram(executable), settings, world, files, clock)
    outcome = perform_call(host, call)
    return host.measured_cycles, outcome
