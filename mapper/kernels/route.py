"""Negotiated congestion (PathFinder), in which operations give way as well as routes.

Each round reroutes the arcs that use an overused resource, and then tries moving their ends to
other tiles and cycles, pricing each move by really routing it (Mei et al., DRESC, 2002).
"""

from cgra.arch.jit import entry, inner
from cgra.mapper.kernels.moves import below, exchange, propose, relocate, spare_cycles, tolerance
from cgra.mapper.kernels.paths import NO_ROUTE, claim, connect, follow, resource
from cgra.mapper.kernels.state import (
    NONE,
    READ_PORTS,
    REGISTERS,
    SWITCH,
    UNROUTED,
    Record,
    Records,
    Routes,
    State,
)

PROPOSALS = 24  # drawn in search of one that keeps every arc on time


@inner
def _reserve(s: State, r: Routes, number: int, change: int) -> float:
    """What a node itself takes from the routes: ports and registers for its parameters, and
    the whole switch where PEs either compute or forward."""
    node, ii = s.nodes[number], s.knobs.ii
    slot = node.time % ii
    cost = 0.0
    for position in range(node.parameter_count):
        cost += claim(r, resource(s, READ_PORTS, node.tile, slot), change)
        r.readers[node.tile, node.parameters[position]] += change
        if r.readers[node.tile, node.parameters[position]] == max(change, 0):
            for phase in range(ii):
                cost += claim(r, resource(s, REGISTERS, node.tile, phase), change)
    if s.knobs.exclusive and s.tiles[node.tile].is_pe:
        switch = r.resources[resource(s, SWITCH, node.tile, slot)]
        cost += (
            change
            * (switch.used - (change < 0) * switch.capacity)
            * (r.router.pressure * (1 + switch.history))
        )
        switch.used += change * switch.capacity
    return cost


@inner
def _overused(r: Routes, index: int) -> bool:
    return bool(index != NONE and r.resources[index].used > r.resources[index].capacity)


@inner
def _congested(r: Routes, arc: Record) -> bool:
    at = arc.feed
    while at >= 0:
        step = r.steps[at]
        if _overused(r, step.first) or _overused(r, step.second):
            return True
        at = step.parent
    return bool(arc.feed == UNROUTED)


@inner
def collect(arcs: Records, router: Record, steps: Records, renumbered: Records) -> None:
    """Close the gaps that abandoned steps have left, once the pool is half full."""
    if 2 * router.step_count < len(steps):
        return
    count = 0
    for at in range(router.step_count):
        step = steps[at]
        if step.users:
            renumbered[at] = count
            if step.parent != NONE:
                step.parent = renumbered[step.parent]
            steps[count] = step
            count += 1
    router.step_count = count
    for index in range(len(arcs)):
        if arcs[index].feed >= 0:
            arcs[index].feed = renumbered[arcs[index].feed]


@inner
def list_arc(s: State, ripped: Records, index: int, count: int) -> int:
    """Add an arc, once, to the `count` in `ripped`, which stay shortest first."""
    for position in range(count):
        if ripped[position] == index:
            return count
    arc = s.arcs[index]
    arc.old_feed = arc.feed
    arc.gap = s.hops[s.nodes[arc.source].tile, s.nodes[arc.target].tile] + spare_cycles(s, arc)
    position = count
    while position and s.arcs[ripped[position - 1]].gap > arc.gap:
        ripped[position] = ripped[position - 1]
        position -= 1
    ripped[position] = index
    return count + 1


@inner
def list_moved(s: State, ripped: Records) -> int:
    """List the routed arcs with an end on a node of `s.move`."""
    count = 0
    for number in (s.move.node, s.move.other):
        if number != NONE:
            node = s.nodes[number]
            for index in range(node.first_use, node.end_use):
                count = list_arc(s, ripped, index, count)
            for position in range(node.first_incident, node.end_incident):
                if s.arcs[s.incident[position]].routed:
                    count = list_arc(s, ripped, s.incident[position], count)
    return count


@inner
def _rip(s: State, r: Routes, count: int) -> float:
    """Give up the routes of the listed arcs. Returns the change in cost."""
    cost = 0.0
    for position in range(count):
        arc = s.arcs[r.ripped[position]]
        cost += follow(r, arc.feed, -1)
        arc.feed = UNROUTED
    return cost


@inner
def _reroute(s: State, r: Routes, node: Record, whole: bool) -> None:
    collect(s.arcs, r.router, r.steps, r.renumbered)
    count = 0
    for index in range(node.first_use, node.end_use):
        if whole or _congested(r, s.arcs[index]):
            count = list_arc(s, r.ripped, index, count)
    _rip(s, r, count)
    for position in range(count):
        connect(s, r, s.arcs[r.ripped[position]], NO_ROUTE)


@inner
def _stretch(s: State, number: int) -> float:
    """The hops of a node's arcs, each by its share of its net; NO_ROUTE if one is late."""
    total = 0.0
    if number != NONE:
        node = s.nodes[number]
        if not s.knobs.start <= node.time <= s.knobs.finish:
            return NO_ROUTE
        for index in range(node.first_incident, node.end_incident):
            arc = s.arcs[s.incident[index]]
            if spare_cycles(s, arc) < 0:
                return NO_ROUTE
            total += arc.share * s.hops[s.nodes[arc.source].tile, s.nodes[arc.target].tile]
    return total


@inner
def propose_legal(s: State, number: int) -> bool:
    for _ in range(PROPOSALS):
        if propose(s, number):
            before = _stretch(s, number) + _stretch(s, s.move.other)
            exchange(s)
            after = _stretch(s, number) + _stretch(s, s.move.other)
            exchange(s)
            if after <= before + 3:
                cost = relocate(s)
                relocate(s)
                if cost < s.knobs.bank_price / 4:
                    return True
    return False


@inner
def _reserve_moved(s: State, r: Routes, change: int) -> float:
    cost = _reserve(s, r, s.move.node, change)
    return cost if s.move.other == NONE else cost + _reserve(s, r, s.move.other, change)


@inner
def _try_move(s: State, r: Routes) -> None:
    collect(s.arcs, r.router, r.steps, r.renumbered)
    allowed = tolerance(s.knobs)
    cost = _reserve_moved(s, r, -1) + relocate(s) + _reserve_moved(s, r, 1)
    count = list_moved(s, r.ripped)
    cost += _rip(s, r, count)
    step_count = r.router.step_count
    for position in range(count):
        if cost <= allowed:
            cost += connect(s, r, s.arcs[r.ripped[position]], allowed - cost)
    if cost <= allowed:
        return
    _rip(s, r, count)
    for position in range(count):
        arc = s.arcs[r.ripped[position]]
        arc.feed = arc.old_feed
        follow(r, arc.feed, 1)
    r.router.step_count = step_count
    _reserve_moved(s, r, -1)
    relocate(s)
    _reserve_moved(s, r, 1)


@entry
def reserve_all(s: State, r: Routes) -> None:
    for number in range(len(s.nodes)):
        _reserve(s, r, number, 1)


@entry
def negotiate(s: State, r: Routes, whole: bool, moves: int, memory: float) -> int:
    """One round, with `moves` tries for each congested arc. Returns the overuse that is left.

    With `whole`, every arc is rerouted. `memory` is added to the history of what stays overused.
    """
    count = len(s.nodes)
    first = below(s.knobs, count)
    for turn in range(count):
        _reroute(s, r, s.nodes[(first + turn) % count], whole)
    unrouted = 0
    for index in range(len(s.arcs)):
        unrouted += s.arcs[index].routed and s.arcs[index].feed == UNROUTED
    for index in range(0 if unrouted else len(s.arcs)):
        arc = s.arcs[index]
        for _ in range(moves if arc.routed else 0):
            if not _congested(r, arc):
                break
            if propose_legal(s, arc.source if below(s.knobs, 2) else arc.target):
                _try_move(s, r)
    overuse = unrouted
    for index in range(len(r.resources)):
        held = r.resources[index]
        if held.used > held.capacity:
            overuse += held.used - held.capacity
            held.history += memory
    for index in range(len(s.arcs)):
        s.arcs[index].blame += s.arcs[index].routed and _congested(r, s.arcs[index])
    return overuse
