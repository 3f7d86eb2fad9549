"""Modulo list scheduling of placed nodes. Recurrences keep their slots and move by whole stages."""

from cgra.mapper.kernels.jit import entry, inner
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
    return 0 if room == FOREVER and node.recurrence == NONE else room


@inner
def _take_slot(s: State, number: int, direction: int) -> None:
    node, ii = s.nodes[number], s.knobs.ii
    ideal = node.time - direction * _room(s, number, direction)
    best, least = ideal, float(FOREVER)
    for delay in range(ii if node.access == NONE else ii * BANK_STAGES):
        node.time = ideal + direction * delay
        if DELAY_PRICE * delay < least and s.issuing[node.tile, node.time % ii] == NONE:
            cost = occupy(s, number, 1) + DELAY_PRICE * delay
            occupy(s, number, -1)
            if cost < least:
                best, least = node.time, cost
    node.time = best
    occupy(s, number, 1)


@entry
def sweep(s: State, order: Records, direction: int) -> None:
    """Schedule as early (+1) or as late (-1) as the slots and each arc's slack allow.

    `order` has each node after those it must follow in that direction, and recurrences together.
    """
    for position in range(len(order)):
        if s.nodes[order[position]].recurrence == NONE:
            occupy(s, order[position], -1)
    start = 0
    while start < len(order):
        recurrence = s.nodes[order[start]].recurrence
        end = start + 1
        if recurrence == NONE:
            _take_slot(s, order[start], direction)
        else:
            while end < len(order) and s.nodes[order[end]].recurrence == recurrence:
                end += 1
            room = FOREVER
            for position in range(start, end):
                room = min(room, _room(s, order[position], direction))
            if room != FOREVER:
                for position in range(start, end):
                    s.nodes[order[position]].time -= direction * (room - room % s.knobs.ii)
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
