"""Annealing of tiles and times, after VPR (Betz and Rose, 1997).

A net costs the length of its spanning tree. Each branch is laid half along each of two extreme
shortest paths, and channels that fill up cost more. Arcs cost their lateness and their waiting.
"""

from cgra.arch.jit import entry, inner
from cgra.mapper.kernels.moves import (
    below,
    conflicts_of,
    crowding,
    exchange,
    propose,
    relocate,
    separation,
    spare_cycles,
    tolerance,
)
from cgra.mapper.kernels.state import NONE, UNREACHABLE, Record, State

# A wider net reaches most of the array wherever its ends are, and its tree is slow to grow.
MAX_TREE_USES = 48
JOINED = -1
# A move that is this much too dear is not worth pricing in full.
HOPELESS = 4.0
FORGETTING_ROUNDS = 16


@inner
def _offer_tap(s: State, node: Record, tile: int, depth: int) -> None:
    for index in range(node.first_use, node.end_use):
        arc = s.arcs[index]
        gap = s.hops[tile, s.nodes[arc.target].tile]
        if gap < arc.gap:
            arc.gap, arc.next_tap, arc.depth = gap, tile, depth + gap


@inner
def grow_tree(s: State, number: int) -> int:
    """Prim's algorithm, into `next_tap` and `next_length`. Returns the change in length."""
    node = s.nodes[number]
    uses = node.end_use - node.first_use
    length = 0
    for index in range(node.first_use, node.end_use):
        arc = s.arcs[index]
        end = s.nodes[arc.target].tile
        arc.gap = arc.depth = s.hops[node.tile, end]
        arc.next_tap = node.tile if uses <= MAX_TREE_USES else end
        length += arc.gap
    if uses > MAX_TREE_USES:
        length = length * 8 // uses
    elif uses > 1:
        length = 0
        for _ in range(uses):
            best, gap = node.first_use, UNREACHABLE + 1
            for index in range(node.first_use, node.end_use):
                if JOINED < s.arcs[index].gap < gap:
                    best, gap = index, s.arcs[index].gap
            arc = s.arcs[best]
            arc.gap = JOINED
            if gap:
                end = s.nodes[arc.target].tile
                _offer_tap(s, node, end, arc.depth)
                # A word crosses the single link of a memory unit once, whatever branches follow.
                if s.tiles[end].gate != end:
                    _offer_tap(s, node, s.tiles[end].gate, arc.depth - 1)
                if length == 0 and s.tiles[node.tile].gate != node.tile:
                    _offer_tap(s, node, s.tiles[node.tile].gate, 1)
                length += gap
    node.next_length = length
    return int(length - node.length)


@inner
def _congestion(knobs: Record, channel: Record) -> float:
    capacity = 2 * knobs.ii * channel.tracks
    busy = max(channel.load - 0.5 * capacity, 0.0)
    over = max(channel.load - capacity, 0)
    return float(knobs.congestion_price * channel.price * (busy * busy / capacity + over))


@inner
def _lay(s: State, start: int, end: int, forwarded: bool, change: int) -> float:
    """Add or remove a branch. `forwarded` says that it does not start at its producer."""
    cost = 0.0
    if s.hops[start, end] >= UNREACHABLE:
        return cost
    for direction in (1, -1):
        at = start
        while at != end:
            tile = s.tiles[at]
            index = tile.first_channel if direction > 0 else tile.end_channel - 1
            while s.hops[s.channels[index].target, end] >= s.hops[at, end]:
                index += direction
            channel = s.channels[index]
            cost -= _congestion(s.knobs, channel) + crowding(s.knobs, tile)
            channel.load += change
            tile.passing += change * (forwarded or at != start)
            cost += _congestion(s.knobs, channel) + crowding(s.knobs, tile)
            at = channel.target
    return cost


@inner
def relay(s: State, number: int, change: int) -> float:
    """Move a net's load onto its newly grown tree (+1), or back (-1)."""
    node = s.nodes[number]
    cost = 0.0
    for index in range(node.first_use, node.end_use):
        arc = s.arcs[index]
        end, forwarded = s.nodes[arc.target].tile, arc.next_tap != node.tile
        if arc.tap != arc.next_tap or arc.end != end or arc.forwarded != forwarded:
            cost += _lay(s, arc.tap, arc.end, arc.forwarded != 0, -change)
            cost += _lay(s, arc.next_tap, end, forwarded, change)
    return cost


@inner
def keep_tree(s: State, number: int) -> None:
    node = s.nodes[number]
    node.length = node.next_length
    for index in range(node.first_use, node.end_use):
        arc = s.arcs[index]
        arc.tap, arc.end = arc.next_tap, s.nodes[arc.target].tile
        arc.forwarded = arc.tap != node.tile


@entry
def lay_all(s: State) -> None:
    """Bring every tree and load up to date, after tiles were changed by something else."""
    for index in range(len(s.channels)):
        s.channels[index].load = 0
    for index in range(len(s.tiles)):
        s.tiles[index].passing = 0
    for index in range(len(s.arcs)):
        s.arcs[index].tap = s.arcs[index].end = 0
    for number in range(len(s.nodes)):
        grow_tree(s, number)
        relay(s, number, 1)
        keep_tree(s, number)


@inner
def _timing(s: State, number: int, counted: int) -> float:
    """The cost of a node's arcs, but for those that it shares with the node `counted`."""
    knobs, node = s.knobs, s.nodes[number]
    cost = 0.0
    if knobs.timed:
        cost += 0.5 * (max(knobs.start - node.time, 0) + max(node.time - knobs.finish, 0))
    for index in range(node.first_incident, node.end_incident):
        arc = s.arcs[s.incident[index]]
        if arc.source + arc.target - number == counted:
            continue
        source, target = s.nodes[arc.source], s.nodes[arc.target]
        hops = s.hops[source.tile, target.tile]
        cost += arc.pull * hops
        if arc.cyclic or knobs.timed:
            spare = target.time - source.time - separation(arc, s.delays[source.tile, target.tile])
            if spare < 0:
                cost -= arc.penalty * spare
            if arc.routed:
                cost += knobs.wait_price * arc.share * max(spare, 0)
                cost += knobs.stay_price * (spare > 0 and not arc.slack)
                cost += knobs.slack_price * max(min(arc.slack, 2 * hops) - max(spare, 0), 0)
    return cost


@inner
def _moved_timing(s: State) -> float:
    move = s.move
    cost = _timing(s, move.node, move.other)
    return cost if move.other == NONE else cost + _timing(s, move.other, NONE)


@inner
def _note_net(s: State, net: int, count: int) -> int:
    for index in range(count):
        if s.scratch[index] == net:
            return count
    s.scratch[count] = net
    return count + 1


@inner
def _moved_nets(s: State) -> int:
    """List in `s.scratch` the nets with an end on a moved node."""
    count = 0
    for number in (s.move.node, s.move.other):
        if number != NONE:
            node = s.nodes[number]
            for index in range(node.first_incident, node.end_incident):
                arc = s.arcs[s.incident[index]]
                if arc.routed:
                    count = _note_net(s, arc.source, count)
    return count


@inner
def _try_move(s: State) -> tuple[bool, float]:
    allowed = tolerance(s.knobs)
    cost = -_moved_timing(s)
    exchange(s)
    cost += _moved_timing(s)
    node = s.nodes[s.move.node]
    limit = allowed + HOPELESS + node.trouble
    if cost > limit + HOPELESS:
        exchange(s)
        return False, 0.0
    nets = _moved_nets(s) if s.move.tile != node.tile else 0
    for index in range(nets):
        cost += grow_tree(s, s.scratch[index])
    exchange(s)
    if cost > limit:
        return False, 0.0

    cost += relocate(s)
    congested = s.knobs.congestion_price > 0
    if congested and cost <= allowed + HOPELESS:
        for index in range(nets):
            cost += relay(s, s.scratch[index], 1)
        if cost > allowed:
            for index in range(nets):
                relay(s, s.scratch[index], -1)
    if cost > allowed:
        relocate(s)
        return False, 0.0
    for index in range(nets):
        keep_tree(s, s.scratch[index])
    return True, cost


@entry
def anneal(s: State, moves: int) -> tuple[int, float]:
    """Try moves at the present temperature. Returns how many were taken, and the change in cost."""
    taken, change = 0, 0.0
    for _ in range(moves):
        if propose(s, below(s.knobs, len(s.nodes))):
            accepted, cost = _try_move(s)
            taken += accepted
            change += cost
    return taken, change


@inner
def _clashes(s: State, number: int) -> bool:
    node = s.nodes[number]
    tile = s.tiles[node.tile]
    if node.parameter_count and tile.parameter_count > tile.registers:
        return True
    for later in range(node.busy):
        if s.busy[node.tile, (node.time + later) % s.knobs.ii] > 1:
            return True
    slot = (node.time + node.latency) % s.knobs.ii
    return bool(node.has_result and s.results[node.tile, slot] > 1)


@inner
def _is_late(s: State, arc: Record) -> bool:
    return bool((arc.cyclic or s.knobs.timed) and spare_cycles(s, arc) < 0)


@inner
def _nudge(s: State, number: int) -> None:
    if propose(s, number):
        _try_move(s)


@entry
def mend(s: State, rounds: int, tries: int) -> int:
    """Move only the nodes that break a rule, and make each rule dearer while it stays broken
    (Morris, "The breakout method", 1993). Returns the breaches that retiming cannot mend."""
    knobs = s.knobs
    for turn in range(rounds):
        broken = 0
        for index in range(len(s.arcs)):
            arc = s.arcs[index]
            if turn % FORGETTING_ROUNDS == FORGETTING_ROUNDS - 1:
                arc.penalty += 0.2 * (knobs.late_price - arc.penalty)
            if _is_late(s, arc):
                broken += 1
                for _ in range(tries):
                    _nudge(s, arc.source if below(knobs, 2) else arc.target)
                arc.penalty += _is_late(s, arc)
        for number in range(len(s.nodes)):
            node = s.nodes[number]
            node.trouble = 0.0
            if node.access != NONE:
                node.trouble = knobs.bank_price * conflicts_of(s, number)
            if _clashes(s, number):
                broken += 1
                node.trouble += knobs.clash_price + s.tiles[node.tile].penalty
                for _ in range(tries):
                    _nudge(s, number)
                s.tiles[node.tile].penalty += 0.5 * _clashes(s, number)
        if not broken:
            return 0
    breaches = 0
    for index in range(len(s.arcs)):
        breaches += s.arcs[index].cyclic and _is_late(s, s.arcs[index])
    for number in range(len(s.nodes)):
        breaches += _clashes(s, number)
    return breaches
