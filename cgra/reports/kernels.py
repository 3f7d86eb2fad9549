"""What the pictures show of a compilation: each configuration, and the source behind it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cgra.arch.context import Configuration
from cgra.arch.fabric import Fabric, build_fabric
from cgra.arch.liveness import without_filling
from cgra.arch.loops import loop_entries
from cgra.arch.package import Origin, Package
from cgra.mapper.configure import configure
from cgra.mapper.graph import Graph
from cgra.mapper.mapping import Mapping
from cgra.reports.contents import configuration_of
from cgra.reports.costs import Cost
from cgra.reports.loop_names import loop_names
from cgra.reports.source_lines import origins_of

Issue = tuple[int, int]  # a tile and a slot


@dataclass(frozen=True)
class Kernel:
    title: str
    stored: Configuration
    live: Configuration  # without the fields that only repeat the slot before
    origins: tuple[Origin, ...]
    nest: int = 0
    version: int = 0


def package_kernels(package: Package) -> list[Kernel]:
    fabric, kernels = build_fabric(package.machine), []
    names = loop_names(loop_entries(package.report))
    images = [image for image in package.images if image.kind == "configuration"]
    for image in images:
        earlier = package.images[: package.images.index(image)]
        siblings = [each for each in images if each.nest == image.nest]
        title = names[image.nest] if image.nest < len(names) else f"nest {image.nest}"
        # A version's program follows its configurations.
        version = sum(x.kind == "program" and x.nest == image.nest for x in earlier)
        if len(siblings) > 1:
            title += f", configuration {siblings.index(image) + 1} of {len(siblings)}"
        stored = configuration_of(image, fabric)
        live = without_filling(stored, fabric)
        kernels.append(Kernel(title, stored, live, image.origins, image.nest, version))
    return kernels


def kernels_that_ran(kernels: Sequence[Kernel], costs: Sequence[Cost]) -> list[Kernel]:
    """Those of the versions that were launched, the costliest nest's first."""
    return [
        kernel
        for cost in costs
        if cost.nest
        for version, launches in enumerate(cost.nest["launches_by_version"])
        for kernel in kernels
        if launches and (kernel.nest, kernel.version) == (cost.loop, version)
    ]


def graph_kernels(mapped: Iterable[tuple[Graph, Mapping]], fabric: Fabric) -> list[Kernel]:
    kernels = []
    for graph, mapping in mapped:
        stored = configure(graph, mapping, fabric)
        live = without_filling(stored, fabric)
        kernels.append(Kernel(graph.name, stored, live, origins_of(graph, mapping)))
    return kernels
