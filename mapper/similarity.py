"""Annealing a mapping so that its contexts store in fewer bits, at the same II and stages."""

from dataclasses import replace

from cgra.arch.encoding import encode_configuration
from cgra.arch.fabric import Fabric
from cgra.mapper.check import check
from cgra.mapper.configure import configure
from cgra.mapper.graph import Graph
from cgra.mapper.mapping import Mapping
from cgra.mapper.rearrange import rearranged
from cgra.mapper.renaming import renamed

FULL_EFFORT_II = 6


def anneal(
    graph: Graph, mapping: Mapping, fabric: Fabric, seed: int = 0, effort: float = 1.0
) -> Mapping:
    """A checked mapping that stores in no more bits. Memory accesses keep their times, so bank
    conflicts stay as they are."""
    if mapping.ii == 1 or not graph.nodes:
        return mapping
    # Few contexts have little to gain.
    effort *= min(mapping.ii / FULL_EFFORT_II, 1) ** 2

    def stored_bytes(candidate: Mapping) -> int:
        return len(encode_configuration(configure(graph, candidate, fabric), fabric))

    filled = replace(mapping, filled=True)
    moved = rearranged(graph, filled, fabric, abs(seed), effort)
    final = renamed(graph, min(moved, filled, key=stored_bytes), fabric, abs(seed), effort)
    check(graph, final, fabric)
    return min(final, mapping, key=stored_bytes)
