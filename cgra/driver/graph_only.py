"""Mapping the graphs of DOT files, with no program around them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cgra.arch.errors import InputError
from cgra.arch.fabric import Fabric, build_fabric
from cgra.arch.machine import Machine
from cgra.driver.figures import config_figures, kernel_figures
from cgra.driver.mappers import mapper_of
from cgra.driver.mappings import FinalMappings
from cgra.driver.options import Options
from cgra.mapper.configure import configure
from cgra.mapper.dialects import read_dot
from cgra.mapper.errors import MappingError
from cgra.mapper.graph import Graph
from cgra.mapper.mapping import Mapping
from cgra.progress import note, stage

if TYPE_CHECKING:
    from cgra.reports.placement import Panel


@dataclass(frozen=True)
class MappedGraphs:
    mappings: FinalMappings
    report: dict[str, Any]  # with the keys of a program's

    @property
    def panels(self) -> list["Panel"]:
        from cgra.reports.placement import Panel

        fabric = self.mappings.fabric
        return [
            Panel(graph.name, configure(graph, replace(mapping, filled=False), fabric), 1)
            for graph, mapping in self.mappings.finished
        ]


def map_graph_files(
    paths: Sequence[Path],
    machine: Machine,
    options: Options,
    declarations: Sequence[str] = (),
    imported: Path | None = None,
) -> MappedGraphs:
    """Each declaration is NAME=OPERATION. A graph that does not map is an InputError."""
    started, fabric = time.perf_counter(), build_fabric(machine)
    declared = _declared(declarations)
    graphs = [(path, graph) for path in paths for graph in read_dot(path, fabric, declared, note)]
    final = FinalMappings(fabric, options, imported)
    mapping_seconds = 0.0
    loops, configurations = [], []
    for path, graph in graphs:
        with stage(f"mapping {graph.name}"):
            mapping = final.given(graph)
            if mapping is None:
                mapping, seconds = _timed_mapping(path, graph, fabric, options)
                mapping_seconds += seconds
            mapping = final.finish(graph, mapping)
        configurations.append(configure(graph, mapping, fabric))
        figures = kernel_figures(graph, mapping, configurations[-1], fabric)
        place = {"function": graph.name, "location": path.name, "status": "array", "reason": None}
        loops.append(place | figures | {"copies": 1, "clusters": 1})
    final.check_all_used()
    report = {
        "schema": 1,
        "loops": loops,
        "config": config_figures(configurations, fabric),
        "seconds": {"total": time.perf_counter() - started, "mapping": mapping_seconds},
    }
    return MappedGraphs(final, report)


def _declared(declarations: Sequence[str]) -> dict[str, str]:
    pairs = [item.rpartition("=") for listed in declarations for item in listed.split(",")]
    for name, _, op in pairs:
        if not (name.strip() and op.strip()):
            raise InputError(f"--declare: {name or op!r} is not NAME=OPERATION, such as mac=mul")
    return {name.strip(): op.strip() for name, _, op in pairs}


def _timed_mapping(
    path: Path, graph: Graph, fabric: Fabric, options: Options
) -> tuple[Mapping, float]:
    from cgra.mapper.search import load_kernels, tightened

    mapper = mapper_of(options)
    load_kernels()
    if options.reschedules:
        from cgra.mapper.scheduler import scheduled  # importing CP-SAT is not mapping time
    started = time.perf_counter()
    try:
        mapping = mapper(graph, fabric, options.seed, options.ii, None, options.effort, None)
    except MappingError as error:
        raise InputError(f"{path}: {error}") from None
    if options.places_itself:
        mapping = tightened(graph, mapping, fabric, options.seed, options.effort)
    if options.reschedules:
        mapping = scheduled(graph, mapping, fabric, options.seed, options.effort)
    seconds = time.perf_counter() - started
    if options.folds:
        from cgra.mapper.folding import folded

        mapping = folded(graph, mapping, fabric, options.seed, options.effort)
    return mapping, seconds
