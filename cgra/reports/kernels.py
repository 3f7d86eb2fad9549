"""What the pictures show of a compilation: each configuration, and the source behind it."""

from collections.abc import Iterable
from dataclasses import dataclass

from cgra.arch.context import Configuration
from cgra.arch.fabric import Fabric, build_fabric
from cgra.arch.liveness import without_filling
from cgra.arch.package import Origin, Package
from cgra.mapper.configure import configure
from cgra.mapper.graph import Graph
from cgra.mapper.mapping import Mapping
from cgra.reports.contents import configuration_of, nest_title
from cgra.reports.source_lines import origins_of

Issue = tuple[int, int]  # a tile and a slot


@dataclass(frozen=True)
class Kernel:
    title: str
    stored: Configuration
    live: Configuration  # without the fields that only repeat the slot before
    origins: tuple[Origin, ...]


def package_kernels(package: Package) -> list[Kernel]:
    fabric, kernels = build_fabric(package.machine), []
    images = [image for image in package.images if image.kind == "configuration"]
    for image in images:
        siblings = [each for each in images if each.nest == image.nest]
        title = nest_title(package, image.nest)
        if len(siblings) > 1:
            title += f", configuration {siblings.index(image) + 1} of {len(siblings)}"
        stored = configuration_of(image, fabric)
        kernels.append(Kernel(title, stored, without_filling(stored, fabric), image.origins))
    return kernels


def graph_kernels(mapped: Iterable[tuple[Graph, Mapping]], fabric: Fabric) -> list[Kernel]:
    kernels = []
    for graph, mapping in mapped:
        stored = configure(graph, mapping, fabric)
        live = without_filling(stored, fabric)
        kernels.append(Kernel(graph.name, stored, live, origins_of(graph, mapping)))
    return kernels
