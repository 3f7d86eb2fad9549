"""Which edges of another tool's graph carry a value from one iteration to the next."""

from collections.abc import Iterable, Sequence

import networkx as nx

from cgra.mapper.dot_syntax import Edge

_LISTED_EDGES = 4


def carried_by_custom(edges: Sequence[Edge], phis: set[str]) -> list[bool]:
    """For each edge, whether its colour or the phi that it feeds marks it as carried."""
    colours = [edge.attributes.get("color", "").lower() for edge in edges]
    # CGRA-Mapper colours every edge, and its carried ones are known by that.
    if "green" in colours:
        return [
            colour == "green" or (colour == "blue" and edge.target in phis)
            for edge, colour in zip(edges, colours, strict=True)
        ]
    home = _components(edges)
    return [edge.target in phis and home[edge.source] == home[edge.target] for edge in edges]


def closing_pairs(vertices: Iterable[str], edges: Sequence[Edge]) -> set[tuple[str, str]]:
    """The ends of the edges that close cycles, walking depth first from each cycle's first vertex.

    Each closes a cycle that has no other of them, so none is carried without need.
    """
    home = _components(edges)
    cycles: nx.DiGraph[str] = nx.DiGraph()
    cycles.add_nodes_from(vertices)
    pairs = [(edge.source, edge.target) for edge in edges]
    cycles.add_edges_from(pair for pair in pairs if home[pair[0]] == home[pair[1]])
    left_at = {vertex: step for step, vertex in enumerate(nx.dfs_postorder_nodes(cycles))}
    return {(tail, head) for tail, head in cycles.edges if left_at[tail] <= left_at[head]}


def describe_assumed(edges: Sequence[Edge]) -> str:
    listed = ", ".join(f"{edge.source} -> {edge.target}" for edge in edges[:_LISTED_EDGES])
    if len(edges) > _LISTED_EDGES:
        listed += f" and {len(edges) - _LISTED_EDGES} more"
    subject = "closes a cycle" if len(edges) == 1 else "close cycles"
    return (
        f"{listed} {subject} without a phi, taken as carried by one iteration; "
        "write [distance=N] on an edge to say otherwise"
    )


def _components(edges: Sequence[Edge]) -> dict[str, int]:
    graph: nx.DiGraph[str] = nx.DiGraph((edge.source, edge.target) for edge in edges)
    parts = nx.strongly_connected_components(graph)
    return {vertex: number for number, part in enumerate(parts) for vertex in part}
