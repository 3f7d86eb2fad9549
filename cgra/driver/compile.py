"""A compilation, stage by stage."""

import gc
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cgra.arch.errors import InputError
from cgra.arch.fabric import build_fabric
from cgra.arch.machine import Machine
from cgra.arch.package import Image, Package
from cgra.codegen.host.build import build_baseline, build_host
from cgra.driver.ahead import c_library_ahead
from cgra.driver.choices import Choices
from cgra.driver.kernel_mapper import KernelMapper
from cgra.driver.layers import with_layers
from cgra.driver.mappings import FinalMappings
from cgra.driver.nests import NestCompiler, Outcome
from cgra.driver.options import Options
from cgra.driver.report import compile_report
from cgra.frontend.latitude import find_latitude
from cgra.frontend.onnx.source import ModelSource
from cgra.frontend.operations import contracted, with_bodies, with_operations
from cgra.frontend.read import Source, read_program
from cgra.frontend.source import language_of
from cgra.llvm.reader import read_module
from cgra.llvm.sites import find_sites
from cgra.plan.steps import MappedKernel
from cgra.progress import stage, track
from cgra.reports.source_lines import origins_of, read_source_lines

# The relative error that a release without the audit allows once sums have been regrouped.
_UNAUDITED_TOLERANCE = 1e-4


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
    compilation = compile_source(source, machine, options, inputs)
    compilation.report["seconds"]["total"] = time.perf_counter() - started
    return compilation


@c_library_ahead()
def compile_source(
    source: Source, machine: Machine, options: Options, inputs: Sequence[Path] = ()
) -> Compilation:
    """The stages that depend on the machine. `inputs` are read only to quote their lines."""
    started = time.perf_counter()
    fabric = build_fabric(machine)
    source = with_operations(source, fabric)
    module = read_module(contracted(source, fabric, options.reassociate))
    if options.profile:
        from cgra.driver.profiles import read_profile

        module.profile = read_profile(Path(options.profile), read_module(source.clean))
    imported = Path(options.import_mapping) if options.import_mapping else None
    final, mapper = FinalMappings(fabric, options, imported), KernelMapper(fabric, options)
    nests = NestCompiler(fabric, options, final, Choices(fabric, options), mapper)
    sites = find_sites(module, source.function)
    with _few_collections(), closing(mapper):
        for site in track(sites, "planning", "nests"):
            nests.announce(site)
        for site in track(sites, "mapping", "nests"):
            nests.compile(site)
        nests.join_regions()
    _check_named_loops(options, nests.outcomes)
    nests.final.check_all_used()

    with stage("building the host program"):
        host = build_host(with_bodies(nests.host_text(module), fabric))
        baseline = build_baseline(source.baseline)
    report = compile_report(nests.outcomes, nests.fabric, source.printed)
    report |= {"notes": list(source.notes)} if source.notes else {}
    tolerance = _UNAUDITED_TOLERANCE if any(offload.detour for offload in nests.offloads) else 0.0
    images = _with_origins(nests.images.found, nests.outcomes)
    lines = _quoted_lines(images, inputs, options.includes)
    package = Package(
        machine,
        host,
        baseline,
        images,
        source.function,
        tolerance,
        source.signatures,
        report,
        lines,
        find_latitude(source),
    )
    if isinstance(source, ModelSource):
        package = with_layers(package, source)
        report = package.report
    seconds = {"total": time.perf_counter() - started, "mapping": mapper.seconds}
    return Compilation(
        package, {"schema": 1, **report, "seconds": seconds}, tuple(nests.outcomes), nests.final
    )


@contextmanager
def _few_collections() -> Iterator[None]:
    """Planning makes millions of small objects, and searching them for cycles is slow."""
    thresholds = gc.get_threshold()
    gc.set_threshold(thresholds[0] and max(thresholds[0], 50_000), *thresholds[1:])
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _with_origins(images: Sequence[Image], outcomes: Sequence[Outcome]) -> tuple[Image, ...]:
    """The configurations lie among the images in the order of their kernels."""
    versions = (built for outcome in outcomes for built in outcome.versions)
    kernels = (phase.work for built in versions for _, phase in built.configurations)

    def placed(image: Image) -> Image:
        kernel = next(kernels)
        assert isinstance(kernel, MappedKernel)
        return replace(image, origins=origins_of(kernel.lowered.graph, kernel.mapping))

    return tuple(placed(image) if image.kind == "configuration" else image for image in images)


def _quoted_lines(
    images: Sequence[Image], inputs: Sequence[Path], includes: Sequence[str]
) -> dict[str, str]:
    """The source behind IR is no input, so the package's bytes must not depend on it."""
    sources = [path for path in inputs if language_of(path) or are_kernels([path])]
    origins = (origin for image in images for origin in image.origins)
    return read_source_lines(origins, sources, includes) if sources else {}


def _check_named_loops(options: Options, outcomes: Sequence[Outcome]) -> None:
    locations = [outcome.site.location for outcome in outcomes]
    for name in options.loops:
        if name not in locations:
            raise InputError(
                f"--loop: no nest starts at {name}; there are {', '.join(locations) or 'none'}"
            )
