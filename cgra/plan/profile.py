"""What a kernel will need at any unrolling, and the II that the mapper is likely to reach.

Operation counts are multilinear in the unroll factors, shared loads and stencil overlaps included,
so a few small kernels give them all.
"""

import itertools
import math
from collections import Counter
from dataclasses import dataclass, replace

import networkx as nx

from cgra.arch.fabric import Fabric
from cgra.arch.ops import OPS
from cgra.kernel.body import Kernel
from cgra.kernel.jam import Recipe, jam
from cgra.kernel.lower import Lowered, lower
from cgra.mapper.bounds import bounds
from cgra.mapper.errors import MappingError
from cgra.mapper.graph import Graph, Use
from cgra.nest.tree import Unsupported

# The share of slots that the mapper fills: of all PEs, and of a scarcer kind of tile.
_FILL_OF_ALL, _FILL_OF_SOME = 0.8, 0.9
# At II 1 nothing can wait or share a link.
_FILL_AT_II_1 = 0.6
# Routing stretches the critical path.
_PATH_STRETCH, _PATH_EXTRA = 1.5, 4

Tiles = frozenset[int]


@dataclass(frozen=True)
class Forecast:
    nodes: int
    ii: int
    stall: float  # cycles an iteration
    other_stall: float  # the part of it that no layout avoids
    depth: int  # cycles from the first operation of an iteration to its last
    lead: int


def lowered_kernel(recipe: Recipe, fabric: Fabric) -> tuple[Kernel, Lowered]:
    kernel, name = jam(recipe), recipe.band.root.location
    lowered = lower(kernel, fabric.machine, name)
    try:
        limits = bounds(lowered.graph, fabric)
    except MappingError as error:
        raise Unsupported(str(error)) from None
    # Waiting for main memory inside a recurrence would take a context for each cycle of it.
    if limits.rec_mii >= fabric.latency["gather_main"]:
        lowered = lower(kernel, fabric.machine, name, patient=False)
    return kernel, lowered


class Profile:
    """`levels` are those that may be unrolled."""

    def __init__(self, recipe: Recipe, levels: list[int], fabric: Fabric) -> None:
        self.fabric, self.levels, self.tables = fabric, levels, recipe.tables
        self.offers = {name: frozenset(t.index for t in fabric.offering(name)) for name in OPS}
        self.corners: dict[tuple[int, ...], Counter[object]] = {}
        self.lead = 0
        for corner in itertools.product((0, 1), repeat=len(levels)):
            unroll = [1] * len(recipe.unroll)
            for level, doubled in zip(levels, corner, strict=True):
                unroll[level] += doubled
            kernel, lowered = lowered_kernel(replace(recipe, unroll=tuple(unroll)), fabric)
            self.corners[corner] = self._measure(kernel, lowered)
            self.lead = max(self.lead, kernel.lead)
            if not any(corner):
                self.nodes = len(lowered.graph.nodes)
                self.depth = _critical_path(lowered.graph, fabric)
                self.groups = _bank_groups(kernel, lowered)
        self.is_direct = any(place.memory == "main" for place in recipe.places.values())
        self.keys = list(dict.fromkeys(key for corner in self.corners.values() for key in corner))

    def _measure(self, kernel: Kernel, lowered: Lowered) -> Counter[object]:
        graph = lowered.graph
        counts: Counter[object] = Counter(self.offers[node.op] for node in graph.nodes)
        counts["nodes"] = len(graph.nodes)
        counts["recurrence"] = bounds(graph, self.fabric).rec_mii
        for access, number in lowered.nodes.items():
            node = graph.nodes[number]
            counts[("words", self.offers[node.op])] += sum(
                isinstance(x, Use) for x in node.operands
            )
            if not (access.first or access.last):
                affine = not kernel.stream_part(access, streams=True)[1]
                counts[
                    "far" if access.place.memory == "main" else "near" if affine else "random"
                ] += 1
                counts["late"] += node.op == "gather_main_now"
        return counts

    def _at(self, unroll: tuple[int, ...]) -> dict[object, float]:
        totals = dict.fromkeys(self.keys, 0.0)
        for corner, counts in self.corners.items():
            shares = zip(self.levels, corner, strict=True)
            weight = math.prod(unroll[n] - 1 if doubled else 2 - unroll[n] for n, doubled in shares)
            for key, count in counts.items() if weight else ():
                totals[key] += weight * count
        return totals

    def forecast(self, unroll: tuple[int, ...], clusters: int = 1) -> Forecast:
        totals, machine = self._at(unroll), self.fabric.machine
        pressure = 0.0
        for key, count in totals.items():
            if isinstance(key, frozenset):
                inside = sum(n for k, n in totals.items() if isinstance(k, frozenset) and k <= key)
                fill = _FILL_OF_ALL if len(key) == len(self.fabric.pes) else _FILL_OF_SOME
                pressure = max(pressure, inside / len(key) / (fill if len(key) > 4 else 1))
            elif isinstance(key, tuple) and machine.memory_units.count:
                pressure = max(pressure, count / len(key[1]) / machine.links.tracks)
        # Copies of the body that share a private table take turns at it.
        turns = math.ceil(math.prod(unroll) / self.tables.copies) if self.tables else 1
        ii = max(math.ceil(pressure - 1e-9), round(totals["recurrence"]) * turns, 1)
        if ii == 1 and pressure > _FILL_AT_II_1 / _FILL_OF_ALL and totals["nodes"] > 24:
            ii = 2
        near, random = totals.get("near", 0) / ii, totals.get("random", 0) / ii
        banks = machine.scratchpad.banks
        drifting = min(near, banks / 2) ** 2 / 4 * max(1 - ii / max(self.groups, 1), 0)
        conflicts = ii * (drifting / banks + 0.1 * max(near / banks - 0.6, 0))
        other = ii * random * (max(random - 1, 0) / 2 + near) / banks
        other += totals.get("late", 0) * machine.main_memory.latency
        far = totals.get("far", 0) * clusters / machine.main_memory.lines_per_cycle
        other = max(other, far - ii)
        depth = self.depth * _PATH_STRETCH + _PATH_EXTRA + 2 * math.log2(math.prod(unroll)) + ii
        return Forecast(
            round(totals["nodes"]), ii, conflicts + other, other, round(depth), self.lead
        )


def _critical_path(graph: Graph, fabric: Fabric) -> int:
    dag: nx.DiGraph[int] = nx.DiGraph()
    for number, node in enumerate(graph.nodes):
        dag.add_edge(-1, number, weight=1)
        for use in node.operands:
            if isinstance(use, Use) and not use.distance:
                dag.add_edge(use.node, number, weight=fabric.latency[graph.nodes[use.node].op])
    return int(nx.dag_longest_path_length(dag))


def _bank_groups(kernel: Kernel, lowered: Lowered) -> int:
    """How many sets of busy accesses drift through the banks against each other."""
    motions = set()
    for access in lowered.nodes:
        if access.place.memory == "scratchpad" and not (access.first or access.last):
            strides = [access.place.address.coefficient(each) for each in kernel.counters]
            # Padding can make any two pitches alike.
            motions.add(tuple("row" if each.degree else each.offset for each in strides))
    return len(motions)
