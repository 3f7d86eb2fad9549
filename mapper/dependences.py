"""The graph as timing constraints, and the recurrences among them."""

from collections.abc import Sequence
from typing import NamedTuple

import networkx as nx

from cgra.arch.fabric import Fabric
from cgra.mapper.graph import Graph, Use


class Arc(NamedTuple):
    """time[target] + distance * ii >= time[source] + latency, before any travel."""

    source: int
    target: int
    distance: int
    latency: int
    routed: bool  # a word travels along it


def arcs_of(graph: Graph, fabric: Fabric) -> list[Arc]:
    """Without repeats. Routed arcs come first, and are sorted by source."""
    uses = {
        Arc(use.node, number, use.distance, fabric.latency[graph.nodes[use.node].op], True)
        for number, node in enumerate(graph.nodes)
        for use in node.inputs
        if isinstance(use, Use)
    }
    orders = {Arc(o.before, o.after, o.distance, o.latency, False) for o in graph.orders}
    return sorted(uses) + sorted(orders)


def components(count: int, arcs: Sequence[Arc]) -> list[list[int]]:
    """The strongly connected components, each after all that it depends on, shallowest first."""
    digraph: nx.DiGraph[int] = nx.DiGraph()
    digraph.add_nodes_from(range(count))
    digraph.add_edges_from((arc.source, arc.target) for arc in arcs)
    condensed = nx.condensation(digraph)
    return [
        sorted(condensed.nodes[component]["members"])
        for generation in nx.topological_generations(condensed)
        for component in sorted(generation)
    ]


def cyclic_arcs(count: int, arcs: Sequence[Arc]) -> list[list[Arc]]:
    """The arcs within each component that has any."""
    home = {node: n for n, members in enumerate(components(count, arcs)) for node in members}
    within: dict[int, list[Arc]] = {}
    for arc in arcs:
        if home[arc.source] == home[arc.target]:
            within.setdefault(home[arc.source], []).append(arc)
    return list(within.values())


def earliest_times(arcs: Sequence[Arc], ii: int) -> tuple[dict[int, int], list[Arc]]:
    """Bellman-Ford: the earliest times from 0, and a cycle too long for `ii` if there is one."""
    times = dict.fromkeys((node for arc in arcs for node in (arc.source, arc.target)), 0)
    cause: dict[int, Arc] = {}
    while True:
        changed = False
        for arc in arcs:
            ready = times[arc.source] + arc.latency - arc.distance * ii
            if ready > times[arc.target]:
                times[arc.target], cause[arc.target], changed = ready, arc, True
        cycle = _cycle_among(cause) if changed else []
        if cycle or not changed:
            return times, cycle


def _cycle_among(cause: dict[int, Arc]) -> list[Arc]:
    walk_of: dict[int, int] = {}
    for start in cause:
        node = start
        while node in cause and node not in walk_of:
            walk_of[node] = start
            node = cause[node].source
        if walk_of.get(node) == start:
            cycle = [cause[node]]
            while cycle[-1].source != node:
                cycle.append(cause[cycle[-1].source])
            return cycle[::-1]
    return []
