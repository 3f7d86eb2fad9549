"""The placement that annealing starts from."""

from collections import Counter

import networkx as nx
import numpy as np

from cgra.mapper.dependences import earliest_times
from cgra.mapper.graph import Graph, Use
from cgra.mapper.kernels.moves import occupy_all
from cgra.mapper.kernels.state import Records, State
from cgra.mapper.tables import Problem

# From this many nodes on this many PEs, annealing cannot untangle a random start in good time.
LARGE_GRAPH, LARGE_FABRIC = 400, 256
# A net wider than this joins distant parts of a graph, and says nothing about who are neighbours.
LOCAL_FANOUT = 8
_MANY_NODES = 200


def is_large(problem: Problem) -> bool:
    return len(problem.nodes) >= LARGE_GRAPH and len(problem.fabric.pes) >= LARGE_FABRIC


def scatter(problem: Problem, s: State, rng: np.random.Generator) -> bool:
    """Give every node an issue slot. False if there are too few.

    Slots are taken at random, except that a large graph is laid along a Hilbert curve.
    """
    ii, count = int(s.knobs["ii"]), len(s.nodes)
    shares = _share_out(problem, s, rng)
    if shares is None:
        return False
    rank = _linear_order(problem) if is_large(problem) else rng.permutation(count)
    slots = np.zeros(count, np.int32)
    for tiles, nodes in shares:
        tiles.sort(key=lambda tile: _along_curve(problem, tile))
        nodes.sort(key=lambda node: int(rank[node]))
        steps, room = np.arange(len(nodes)), len(tiles) * ii
        # Each goes as far along the slots as it is along the order, and they keep apart.
        lead = np.maximum.accumulate(rank[nodes] * room // count - steps)
        places = np.clip(lead, 0, room - len(nodes)) + steps
        s.nodes["tile"][nodes], slots[nodes] = np.array(tiles)[places // ii], places % ii
    times = np.zeros_like(slots)
    for within in problem.recurrences:
        for node, time in earliest_times(within, ii)[0].items():
            times[node] = time
    s.nodes["time"] = times + (slots - times) % ii
    occupy_all(s, 1)
    return True


def _share_out(
    problem: Problem, s: State, rng: np.random.Generator
) -> list[tuple[list[int], list[int]]] | None:
    """By a maximum flow, the nodes for each class of tiles that offer the same."""
    classes: dict[bytes, list[int]] = {}
    for tile, offered in enumerate(s.offers.T):
        classes.setdefault(offered.tobytes(), []).append(tile)
    # Vertices: the source, the sink, the kinds of node, then the classes of tile.
    vertices = dict(enumerate(classes.values(), start=2 + len(problem.kinds)))
    network: nx.DiGraph[int] = nx.DiGraph()
    for kind, count in sorted(Counter(s.nodes["kind"].tolist()).items()):
        network.add_edge(0, 2 + kind, capacity=count)
    for vertex, tiles in vertices.items():
        network.add_edge(vertex, 1, capacity=len(tiles) * int(s.knobs["ii"]))
        network.add_edges_from((2 + int(k), vertex) for k in np.flatnonzero(s.offers[:, tiles[0]]))
    placed, flow = nx.maximum_flow(network, 0, 1)
    if placed < len(s.nodes):
        return None
    members: dict[int, list[int]] = {vertex: [] for vertex in vertices}
    for kind in range(len(problem.kinds)):
        waiting = rng.permutation(np.flatnonzero(s.nodes["kind"] == kind)).tolist()
        for vertex, count in flow[2 + kind].items():
            members[vertex] += [waiting.pop() for _ in range(count)]
    return [(vertices[vertex], nodes) for vertex, nodes in members.items() if nodes]


def _linear_order(problem: Problem) -> Records:
    """Each node's rank in a Cuthill-McKee order, which keeps neighbours close."""
    fanout = problem.nodes["end_use"] - problem.nodes["first_use"]
    graph: nx.Graph[int] = nx.Graph()
    graph.add_nodes_from(range(len(fanout)))
    local = (arc for arc in problem.arcs if arc.routed and fanout[arc.source] <= LOCAL_FANOUT)
    graph.add_edges_from((arc.source, arc.target) for arc in local)
    return np.argsort(list(nx.utils.cuthill_mckee_ordering(graph)))


def _along_curve(problem: Problem, number: int) -> int:
    """A tile's distance along a Hilbert curve over the cluster."""
    tile, cluster = problem.fabric.tiles[number], problem.fabric.machine.cluster
    y = min(max(tile.row, 0), cluster.rows - 1)
    x = min(max(tile.column, 0), cluster.columns - 1)
    distance = 0
    for level in reversed(range((max(cluster.rows, cluster.columns) - 1).bit_length())):
        half = 1 << level
        (right, x), (down, y) = divmod(x, half), divmod(y, half)
        distance += half * half * (3 * right ^ down)
        if not down:
            x, y = (half - 1 - y, half - 1 - x) if right else (y, x)
    return distance


def is_varied(graph: Graph) -> bool:
    """Whether most nodes differ from all others, as the cases of a long switch do.

    Their contexts cannot repeat, so a long search for a mapping that stores better gains little.
    """
    kinds = {
        (node.op, node.immediate, *(x for x in node.operands if not isinstance(x, Use)))
        for node in graph.nodes
    }
    return 2 * len(kinds) > len(graph.nodes) >= _MANY_NODES
