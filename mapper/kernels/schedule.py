"""Modulo list scheduling of placed nodes. A recurrence moves as one rigid piece."""

from cgra.arch.jit import entry, inner
from cgra.mapper.kernels.moves import FOREVER, occupy, spare_cycles
from cgra.mapper.kernels.state import NONE, Records, State

DELAY_PRICE = 0.3
# How many stages an access may move to find its bank free.
BANK_STAGES = 4


@inner
def _room(s: State, number: int, direction: int) -> int:
    """How far the node can move towards the nodes that a sweep has already passed."""
    node = s.nodes[number]
    room = FOREVER
    for index in range(node.first_incident, node.end_incident):
        arc = s.arcs[s.incident[index]]
        if not arc.cyclic and (arc.target if direction > 0 else arc.source) == number:
            hops = s.hops[s.nodes[arc.source].tile, s.nodes[arc.target].tile]
            room = min(room, spare_cycles(s, arc) - min(arc.slack, 2 * hops))
    if direction > 0:
        return int(min(room, node.time))
    return room


@inner
def _occupy_group(s: State, group: Records, shift: int, change: int) -> float:
    cost = 0.0
    for position in range(len(group)):
        s.nodes[group[position]].time += shift
        cost += occupy(s, group[position], change)
    return cost


@inner
def _is_free(s: State, group: Records, shift: int) -> bool:
    for position in range(len(group)):
        node = s.nodes[group[position]]
        if s.issuing[node.tile, (node.time + shift) % s.knobs.ii] != NONE:
            return False
    return True


@inner
def _take_slots(s: State, group: Records, direction: int) -> None:
    """For one node or one recurrence, which has given up its slots."""
    room, stages = FOREVER, 1
    for position in range(len(group)):
        room = min(room, _room(s, group[position], direction))
        if s.nodes[group[position]].access != NONE:
            stages = BANK_STAGES
    ideal = 0 if room == FOREVER else -direction * room
    best, least = ideal, float(FOREVER)
    for delay in range(stages * s.knobs.ii):
        shift = ideal + direction * delay
        if DELAY_PRICE * delay < least and _is_free(s, group, shift):
            cost = _occupy_group(s, group, shift, 1) + DELAY_PRICE * delay
            _occupy_group(s, group, 0, -1)
            for position in range(len(group)):
                s.nodes[group[position]].time -= shift
            if cost < least:
                best, least = shift, cost
    _occupy_group(s, group, best, 1)


@entry
def sweep(s: State, order: Records, direction: int) -> None:
    """Schedule as early (+1) or as late (-1) as the slots and each arc's slack allow.

    `order` has each node after those it must follow in that direction, and recurrences together.
    A recurrence holds its slots until its turn, so that it is sure to fit somewhere.
    """
    for position in range(len(order)):
        if s.nodes[order[position]].recurrence == NONE:
            occupy(s, order[position], -1)
    start = 0
    while start < len(order):
        recurrence = s.nodes[order[start]].recurrence
        end = start + 1
        if recurrence != NONE:
            while end < len(order) and s.nodes[order[end]].recurrence == recurrence:
                end += 1
            _occupy_group(s, order[start:end], 0, -1)
        _take_slots(s, order[start:end], direction)
        start = end


@entry
def settle(s: State) -> bool:
    """Delay nodes by whole stages until no arc is late. False if a recurrence does not fit."""
    ii = s.knobs.ii
    for _ in range(len(s.nodes) + 1):
        settled = True
        for index in range(len(s.arcs)):
            spare = spare_cycles(s, s.arcs[index])
            if spare < 0:
                s.nodes[s.arcs[index].target].time -= spare // ii * ii
                settled = False
        if settled:
            return True
    return False
