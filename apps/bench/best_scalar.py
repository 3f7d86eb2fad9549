"""The fewest instructions in which the host alone runs a program, among builds at -O3."""

from pathlib import Path

from cgra.arch.errors import RunError
from cgra.arch.loader import load_machine
from cgra.arch.package import Package
from cgra.codegen.host.build import build_baseline
from cgra.frontend.latitude import find_latitude
from cgra.frontend.read import read_program
from cgra.sim.run import run_package

# For a generic RISC-V processor, -funroll-loops unrolls only short loops of a constant length.
# These options of LLVM make it unroll the others.
_UNROLLINGS = (
    (),
    ("-unroll-runtime", "-unroll-allow-partial", "-unroll-partial-threshold=300"),
    ("-unroll-runtime", "-unroll-count=4"),
    ("-unroll-runtime", "-unroll-count=16", "-unroll-partial-threshold=1000"),
)


def best_scalar_cycles(path: Path, function: str = "kernel") -> int:
    """Each build's output is held against the baseline's."""
    source, machine = read_program([path], function=function), load_machine("1024pe")
    baseline, latitude = build_baseline(source.baseline), find_latitude(source)
    counts = []
    for options in _UNROLLINGS:
        flags = ["-O3", "-funroll-loops", *(word for name in options for word in ("-mllvm", name))]
        build = build_baseline(source.baseline, flags)
        run = run_package(Package(machine, build, baseline, (), source.function, latitude=latitude))
        if not run.verified:
            raise RunError(f"{path.name} at {' '.join(flags)}: {run.difference}")
        counts.append(run.report["cycles"])
    return int(min(counts))
