"""Placement and scheduling at one II.

Outside recurrences any placement can be scheduled, so the first annealing ignores those arcs'
times and is free to shorten wires. The nodes are then list-scheduled where they lie, and a second,
cold annealing moves tiles and times together.
"""

from collections import Counter

import networkx as nx
import numpy as np

from cgra.mapper.dependences import earliest_times
from cgra.mapper.kernels.moves import occupy_all
from cgra.mapper.kernels.place import anneal, lay_all, mend
from cgra.mapper.kernels.schedule import settle, sweep
from cgra.mapper.kernels.state import NONE, Records, State
from cgra.mapper.tables import NEAREST, Problem, spare_times

# Prices are in hops of wire.
BANK_PRICE = 24.0
MIN_REACH = 10


def scatter(problem: Problem, s: State, rng: np.random.Generator) -> bool:
    """Give every node an issue slot at random. False if there are too few."""
    ii = int(s.knobs["ii"])
    classes: dict[bytes, list[int]] = {}
    for tile, offered in enumerate(s.offers.T):
        classes.setdefault(offered.tobytes(), []).append(tile)
    groups = list(classes.values())
    # Vertices: the source, the sink, the kinds of node, then the classes of tile.
    first_class = 2 + len(problem.kinds)
    network: nx.DiGraph[int] = nx.DiGraph()
    for kind, count in sorted(Counter(s.nodes["kind"].tolist()).items()):
        network.add_edge(0, 2 + kind, capacity=count)
    for vertex, tiles in enumerate(groups, start=first_class):
        network.add_edge(vertex, 1, capacity=len(tiles) * ii)
        network.add_edges_from((2 + int(k), vertex) for k in np.flatnonzero(s.offers[:, tiles[0]]))
    placed, flow = nx.maximum_flow(network, 0, 1)
    if placed < len(s.nodes):
        return False

    waiting = [np.flatnonzero(s.nodes["kind"] == k).tolist() for k in range(len(problem.kinds))]
    slots = np.zeros(len(s.nodes), np.int32)
    for vertex, tiles in enumerate(groups, start=first_class):
        free = iter(rng.permutation(len(tiles) * ii).tolist())
        for kind, nodes in enumerate(waiting):
            for _ in range(flow[2 + kind].get(vertex, 0)):
                node = nodes.pop()
                index, slots[node] = divmod(next(free), ii)
                s.nodes["tile"][node] = tiles[index]
    times = np.zeros_like(slots)
    for within in problem.recurrences:
        for node, time in earliest_times(within, ii)[0].items():
            times[node] = time
    s.nodes["time"] = times + (slots - times) % ii
    occupy_all(s, 1)
    return True


def _cool(s: State, hot: float, cold: float, steps: int, moves: int) -> None:
    for temperature in np.geomspace(hot, cold, steps):
        s.knobs["temperature"] = temperature
        taken, _ = anneal(s, moves)
        reach = s.knobs["reach"] * (0.65 + taken / moves)
        s.knobs["reach"] = min(max(round(reach), MIN_REACH), NEAREST)
        if temperature < 1.5:
            mend(s, 2, 4)


def repair(s: State, effort: float) -> int:
    """Work on what still breaks a rule, for as long as that helps. Returns the fewest breaches."""
    s.knobs["temperature"] = 0.4
    best, stale = len(s.arcs) + len(s.nodes), 0
    while stale < 1 + 12 * effort**0.5 / best**0.5:
        breaches = mend(s, 48, 4)
        if not breaches:
            return 0
        best, stale = (breaches, 0) if breaches < best else (best, stale + 1)
    return best


def _moves(s: State, effort: float) -> int:
    return int(effort * 8 * max(len(s.nodes), 20) ** 1.33) + 1


def place(s: State, effort: float) -> None:
    """Anneal the tiles, and the times of recurrences."""
    knobs = s.knobs
    knobs["timed"], knobs["reach"] = False, NEAREST
    knobs["clash_price"], knobs["bank_price"] = 1.0, BANK_PRICE
    knobs["wait_price"], knobs["slack_price"] = 0.1 / knobs["ii"] ** 0.5, 0.3
    knobs["congestion_price"] = 0
    s.arcs["penalty"] = knobs["late_price"] = 2.0
    s.arcs["pull"] = 0.1 * s.arcs["share"]
    lay_all(s)
    _cool(s, 4, 1.2, 12, _moves(s, effort))
    knobs["congestion_price"], knobs["clash_price"] = 0.5, 2.0
    lay_all(s)
    _cool(s, 1.2, 0.2, 20, _moves(s, effort))


def schedule(problem: Problem, s: State, slack: float, effort: float) -> int:
    """Give every node its time, leaving routes `slack` spare cycles a hop. Returns the breaches."""
    knobs, arcs = s.knobs, s.arcs
    lay_all(s)
    hops = s.hops[s.nodes["tile"][arcs["source"]], s.nodes["tile"][arcs["target"]]]
    wanted = np.minimum(arcs["depth"] - hops, 2) * (slack > 0) + np.minimum(slack * hops, 4 * slack)
    arcs["slack"] = np.where(arcs["routed"], wanted + np.minimum(arcs["blame"], 2), 0)
    knobs["timed"] = True
    knobs["clash_price"] = max(knobs["clash_price"], 6.0)
    order = np.array([node for members in problem.components for node in members], np.int32)
    sweep(s, order, 1)
    sweep(s, order[::-1].copy(), -1)
    knobs["start"], knobs["finish"] = s.nodes["time"].min(), s.nodes["time"].max()
    knobs["late_price"] = 3.0
    arcs["penalty"] = np.maximum(arcs["penalty"], knobs["late_price"])
    mend(s, 1, 0)
    _cool(s, 0.3, 0.05, 10, _moves(s, effort * 0.5))
    return repair(s, effort) or int(not settle(s))


def link_overload(s: State) -> float:
    """The words an iteration by which the laid trees overfill their channels."""
    capacity = 2 * s.knobs["ii"] * s.channels["tracks"]
    return float(np.maximum(s.channels["load"] - capacity, 0).sum() / 2)


def broken_recurrences(problem: Problem, s: State) -> list[list[int]]:
    """The nodes of each recurrence that has a late arc or clashing results."""
    nodes, late = s.nodes, s.arcs["source"][(spare_times(s) < 0) & (s.arcs["cyclic"] != 0)]
    results = s.results[nodes["tile"], (nodes["time"] + nodes["latency"]) % s.knobs["ii"]]
    broken = np.union1d(nodes["recurrence"][late], nodes["recurrence"][results > 1])
    return [problem.components[number] for number in broken if number != NONE]


def avoid(s: State, history: Records, effort: float) -> None:
    """Place again from here, with the channels that the router fought over made dearer."""
    s.channels["price"] *= 1 + history / (history.max() + 1e-9)
    s.knobs["timed"] = False
    lay_all(s)
    _cool(s, 0.7, 0.2, 8, _moves(s, effort))


def link_use(s: State) -> float:
    """How full the channels are that words cross, each counting by its load."""
    load = s.channels["load"]
    return float(
        (load * load / (2 * s.knobs["ii"] * s.channels["tracks"])).sum() / (load.sum() + 1)
    )


def first_slack(s: State) -> float:
    """Where links are idle, routes need no spare cycles, and the schedule is shorter without."""
    return 0.0 if link_use(s) < 0.3 else 0.5


def parameters_fit(s: State) -> bool:
    return bool((s.tiles["parameter_count"] <= s.tiles["registers"]).all())
