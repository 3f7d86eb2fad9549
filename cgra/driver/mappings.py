"""What happens to a kernel's mapping once the kernel is sure to be built."""

from dataclasses import dataclass, field
from pathlib import Path

from cgra.arch.errors import InputError
from cgra.arch.fabric import Fabric
from cgra.driver.kernel_mapper import shape_of
from cgra.driver.options import Options
from cgra.mapper.graph import Graph
from cgra.mapper.mapping import Mapping
from cgra.progress import stage


@dataclass
class FinalMappings:
    """Takes a mapping from the user's file if that has the graph, and otherwise anneals ours."""

    fabric: Fabric
    options: Options
    path: Path | None = None
    imported: list[tuple[Graph, Mapping]] = field(default_factory=list)
    finished: list[tuple[Graph, Mapping]] = field(default_factory=list)
    _annealed: dict[object, tuple[Mapping, Mapping]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.path:
            from cgra.mapper.exchange import read_mappings

            self.imported = read_mappings(self.path, self.fabric, self.options.effort)

    def given(self, graph: Graph) -> Mapping | None:
        """Equal graphs take the file's mappings of them in turn."""
        matches = [mapping for other, mapping in self.imported if other == graph]
        taken = sum(other == graph for other, _ in self.finished)
        return matches[min(taken, len(matches) - 1)] if matches else None

    def finish(self, graph: Graph, mapping: Mapping, anneals: bool = True) -> Mapping:
        options, final = self.options, self.given(graph)
        anneals &= options.places_itself
        if final is None and anneals and "similarity" not in options.disabled and mapping.ii > 1:
            from cgra.mapper.similarity import anneal

            with stage("annealing the contexts"):
                if (key := (shape_of(graph), id(mapping))) not in self._annealed:
                    better = anneal(graph, mapping, self.fabric, options.seed, options.effort)
                    self._annealed[key] = mapping, better
            final = self._annealed[key][1]
        self.finished.append((graph, final or mapping))
        return final or mapping

    def check_all_used(self) -> None:
        for graph, _ in self.imported:
            if all(graph != other for other, _ in self.finished):
                raise InputError(
                    f"{self.path}: the graph of {graph.name} is not one that this compilation "
                    "makes; export it again with the same input, machine and options"
                )

    def to_json(self) -> str:
        from cgra.mapper.exchange import to_json

        return to_json(self.finished, self.fabric)
