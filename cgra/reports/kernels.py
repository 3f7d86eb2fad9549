"""What the pictures show of a compilation: each configuration, and the source behind it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from cgra.arch.context import Configuration
from cgra.arch.encoding import decode_configuration
from cgra.arch.errors import InputError
from cgra.arch.fabric import Fabric, build_fabric
from cgra.arch.files import read_file
from cgra.arch.liveness import without_filling
from cgra.arch.package import Package
from cgra.mapper.configure import configure
from cgra.mapper.graph import Graph
from cgra.mapper.mapping import Mapping, with_helpers
from cgra.reports.contents import nest_title

if TYPE_CHECKING:
    from cgra.driver.nests import Outcome

Issue = tuple[int, int]  # a tile and a slot

_MAX_SOURCE_BYTES = 1 << 26


@dataclass(frozen=True)
class Kernel:
    title: str
    stored: Configuration
    live: Configuration  # without the fields that only repeat the slot before
    locations: dict[Issue, str] = field(default_factory=dict)


def _locations(graph: Graph, mapping: Mapping) -> dict[Issue, str]:
    placed = zip(
        with_helpers(graph, mapping.helpers).nodes, mapping.tiles, mapping.times, strict=True
    )
    return {(tile, time % mapping.ii): n.location for n, tile, time in placed if n.location}


def package_kernels(package: Package, outcomes: Sequence["Outcome"] = ()) -> list[Kernel]:
    """Decoded from the package's bits. Only a compilation's `outcomes` know the source lines."""
    fabric, kernels = build_fabric(package.machine), []
    locations = _locations_by_configuration(outcomes) if outcomes else {}
    images = [image for image in package.images if image.kind == "configuration"]
    for image in images:
        siblings = [each for each in images if each.nest == image.nest]
        title = nest_title(package, image.nest)
        if len(siblings) > 1:
            title += f", configuration {siblings.index(image) + 1} of {len(siblings)}"
        stored = decode_configuration(image.bits, fabric)
        lines = locations.get((image.nest, stored), {})
        kernels.append(Kernel(title, stored, without_filling(stored, fabric), lines))
    return kernels


def _locations_by_configuration(
    outcomes: Sequence["Outcome"],
) -> dict[tuple[int, Configuration], dict[Issue, str]]:
    from cgra.plan.steps import MappedKernel

    return {
        (nest, configuration): _locations(phase.work.lowered.graph, phase.work.mapping)
        for nest, outcome in enumerate(outcomes)
        for built in outcome.versions
        for configuration, phase in built.configurations
        if isinstance(phase.work, MappedKernel)
    }


def graph_kernels(mapped: Iterable[tuple[Graph, Mapping]], fabric: Fabric) -> list[Kernel]:
    kernels = []
    for graph, mapping in mapped:
        stored = configure(graph, mapping, fabric)
        live = without_filling(stored, fabric)
        kernels.append(Kernel(graph.name, stored, live, _locations(graph, mapping)))
    return kernels


def source_lines(
    kernels: Iterable[Kernel], inputs: Sequence[Path], includes: Sequence[str]
) -> dict[str, str]:
    """The text of each "file:line" whose file is an input, lies beside one or is under -I."""
    folders = [*(path.parent for path in inputs), *map(Path, includes)]
    files: dict[str, list[bytes]] = {}
    found = {}
    for location in sorted({place for kernel in kernels for place in kernel.locations.values()}):
        name, _, line = location.rpartition(":")
        if name not in files:
            named = [path for path in inputs if path.name == name]
            files[name] = _read_lines(named or [folder / Path(name).name for folder in folders])
        if line.isdecimal() and 1 <= int(line) <= len(files[name]):
            found[location] = files[name][int(line) - 1].decode(errors="replace").strip()
    return found


def _read_lines(candidates: Sequence[Path]) -> list[bytes]:
    """Nothing if several files have the name: a location does not say which it means."""
    with suppress(InputError, OSError, ValueError):
        paths = {path.resolve() for path in candidates if path.is_file()}
        if len(paths) == 1:
            return read_file(paths.pop(), _MAX_SOURCE_BYTES).splitlines()
    return []
