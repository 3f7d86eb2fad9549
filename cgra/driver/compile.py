"""A compilation, stage by stage."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cgra.arch.errors import InputError
from cgra.arch.fabric import build_fabric
from cgra.arch.machine import Machine
from cgra.arch.package import Package
from cgra.driver.mappings import FinalMappings
from cgra.driver.nests import NestCompiler, Outcome
from cgra.driver.options import Options
from cgra.driver.report import REORDERING_TOLERANCE, compile_report, reorders_floats
from cgra.frontend.read import Source, read_program
from cgra.host.build import build_baseline, build_host
from cgra.ir.reader import read_module
from cgra.ir.sites import find_sites
from cgra.ir.splice import splice
from cgra.progress import stage


@dataclass(frozen=True)
class Compilation:
    package: Package
    report: dict[str, Any]
    outcomes: tuple[Outcome, ...]
    mappings: FinalMappings


def are_kernels(inputs: Sequence[Path]) -> bool:
    """OpenCL goes through `cgra.driver.kernels`."""
    return any(path.suffix.lower() == ".cl" for path in inputs)


def compile_program(inputs: Sequence[Path], machine: Machine, options: Options) -> Compilation:
    started = time.perf_counter()
    source = read_program(inputs, options.includes, options.defines, options.function)
    compilation = compile_source(source, machine, options)
    compilation.report["seconds"]["total"] = time.perf_counter() - started
    return compilation


def compile_source(source: Source, machine: Machine, options: Options) -> Compilation:
    """The stages that depend on the machine, and need none of the program's files."""
    started = time.perf_counter()
    module = read_module(source.clean)
    fabric = build_fabric(machine)
    imported = Path(options.import_mapping) if options.import_mapping else None
    nests = NestCompiler(fabric, options, FinalMappings(fabric, options, imported))
    for site in find_sites(module, source.function):
        nests.compile(site)
    _check_named_loops(options, nests.outcomes)
    nests.final.check_all_used()

    with stage("building the host program"):
        host = build_host(splice(module, nests.offloads, "\n".join(nests.launchers)))
        baseline = build_baseline(source.baseline)
    report = compile_report(nests.outcomes, nests.fabric)
    tolerance = REORDERING_TOLERANCE if reorders_floats(nests.outcomes) else 0.0
    images = tuple(nests.images.found)
    package = Package(
        machine, host, baseline, images, source.function, tolerance, source.signatures, report
    )
    seconds = {"total": time.perf_counter() - started, "mapping": nests.mapping_seconds}
    return Compilation(
        package, {"schema": 1, **report, "seconds": seconds}, tuple(nests.outcomes), nests.final
    )


def _check_named_loops(options: Options, outcomes: Sequence[Outcome]) -> None:
    locations = [outcome.site.location for outcome in outcomes]
    for name in options.loops:
        if name not in locations:
            raise InputError(
                f"--loop: no nest starts at {name}; there are {', '.join(locations) or 'none'}"
            )
