"""Annealing of tiles and times in which whole packs and copies move, on an estimate of the bits.

Arcs with the same two tiles and the same wait are a bundle. They can follow one another down one
route, so only the first pays for setting it up.
"""

from typing import NamedTuple

from cgra.arch.jit import by_reference, entry, inlined, inner
from cgra.mapper.kernels.moves import (
    FOREVER,
    below,
    conflicts_of,
    occupy,
    spare_cycles,
    tolerance,
    window,
)
from cgra.mapper.kernels.place import grow_tree, keep_tree, relay
from cgra.mapper.kernels.state import NONE, Record, Records, State, record

# Estimates of bits. These are paid once, by the first node or arc of its like:
LABEL_BITS, BUNDLE_BITS, ROUTE_BITS, STAY_BITS = 8.0, 8.0, 4.0, 3.0
# And these by every arc. A short wait can be a detour; a long one names a register for each word.
HOP_BITS, WAIT_BITS, REGISTER_BITS, HOLD_BITS = 2.5, 1.5, 10.0, 0.1
WAITS = 6  # bundles tell apart only the shorter ones
# A move that is this much too dear by a part of the cost is not priced in full.
HOPELESS = 20.0

MEMBER = record(
    "pack"  # or NONE
    " next"  # round the nodes of its copy
    " label loose"  # it may move by itself
    " mark tile time"  # while it is in the move that `mark` numbers, its other place
    " listed"  # the last move that changed its net
)
FOLDER = record("mark count restages")  # `restages` lets copies move by whole stages


@by_reference
class Folding(NamedTuple):
    folder: Record
    members: Records  # by node
    moved: Records  # the first `folder.count` are the nodes of the move
    claimed: Records  # [tile, slot]: the last move to send a node there
    bundles: Records  # [from, to, wait]: how many arcs
    labels: Records  # [tile, label]: how many nodes


@inlined
def _spare(s: State, arc: Record, source: int, target: int, cycles: int) -> int:
    travel = max(s.delays[source, target] - 1, 0) * arc.routed
    return int(cycles + arc.carried - arc.latency - travel)


@inlined
def _own_bits(s: State, arc: Record, source: int, target: int, cycles: int) -> float:
    """Of an arc between two tiles, whose ends issue so many cycles apart."""
    spare = _spare(s, arc, source, target, cycles)
    wait = max(spare, 0)
    staying = min(WAIT_BITS * wait, REGISTER_BITS) + HOLD_BITS * wait
    return float(arc.penalty * (wait - spare) + arc.share * staying)


@inlined
def _count_arc(s: State, f: Folding, arc: Record, change: int) -> float:
    source, target = s.nodes[arc.source], s.nodes[arc.target]
    cycles = target.time - source.time
    bits = _own_bits(s, arc, source.tile, target.tile, cycles)
    if arc.routed:
        wait = min(max(_spare(s, arc, source.tile, target.tile, cycles), 0), WAITS - 1)
        f.bundles[source.tile, target.tile, wait] += change
        if f.bundles[source.tile, target.tile, wait] == max(change, 0):
            route = ROUTE_BITS * s.hops[source.tile, target.tile]
            bits += BUNDLE_BITS + arc.share * (route + STAY_BITS * (wait > 0))
    return float(change * bits)


@inner
def _count_moved(s: State, f: Folding, change: int) -> float:
    """Add (+1) or remove (-1) the moved nodes and their arcs. Returns the change in bits."""
    knobs, folder, bits = s.knobs, f.folder, 0.0
    for position in range(folder.count):
        number = f.moved[position]
        node, label = s.nodes[number], f.members[number].label
        f.labels[node.tile, label] += change
        bits += change * LABEL_BITS * (f.labels[node.tile, label] == max(change, 0))
        outside = max(knobs.start - node.time, 0) + max(node.time - knobs.finish, 0)
        bits += change * 4 * knobs.late_price * outside
        for index in range(node.first_incident, node.end_incident):
            arc = s.arcs[s.incident[index]]
            if arc.source == number or f.members[arc.source].mark != folder.mark:
                bits += _count_arc(s, f, arc, change)
    return bits


@inlined
def _new_place(s: State, f: Folding, number: int) -> tuple[int, int]:
    node, member = s.nodes[number], f.members[number]
    return (member.tile, member.time) if member.mark == f.folder.mark else (node.tile, node.time)


@inner
def _lengthening(s: State, f: Folding) -> float:
    """What the move would add to the bits that arcs do not share. Most moves end here."""
    folder, bits = f.folder, 0.0
    for position in range(folder.count):
        number = f.moved[position]
        node = s.nodes[number]
        for index in range(node.first_incident, node.end_incident):
            arc = s.arcs[s.incident[index]]
            if arc.source == number or f.members[arc.source].mark != folder.mark:
                source, target = s.nodes[arc.source], s.nodes[arc.target]
                here, start = _new_place(s, f, arc.source)
                there, end = _new_place(s, f, arc.target)
                bits += _own_bits(s, arc, here, there, end - start)
                bits -= _own_bits(s, arc, source.tile, target.tile, target.time - source.time)
                hops = s.hops[here, there] - s.hops[source.tile, target.tile]
                bits += HOP_BITS * arc.share * hops
    return bits


@inner
def _exchange(s: State, f: Folding) -> None:
    for position in range(f.folder.count):
        node, member = s.nodes[f.moved[position]], f.members[f.moved[position]]
        node.tile, member.tile = member.tile, node.tile
        node.time, member.time = member.time, node.time


@inner
def _relocate(s: State, f: Folding) -> float:
    """Make the move, or undo it. Returns the change in the cost of slots."""
    cost = 0.0
    for position in range(f.folder.count):
        cost += occupy(s, f.moved[position], -1)
    _exchange(s, f)
    for position in range(f.folder.count):
        cost += occupy(s, f.moved[position], 1)
    return cost


@inlined
def _add(s: State, f: Folding, number: int, tile: int, shift: int) -> None:
    folder, member = f.folder, f.members[number]
    if member.mark != folder.mark:
        member.mark, member.tile, member.time = folder.mark, tile, s.nodes[number].time + shift
        f.moved[folder.count] = number
        folder.count += 1


@inner
def _add_tile(s: State, f: Folding, home: int, pack: int, tile: int, shift: int) -> None:
    """The nodes of one pack on `home`, or with NONE all that are there."""
    for slot in range(s.knobs.ii):
        number = s.issuing[home, slot]
        if number != NONE and (pack == NONE or f.members[number].pack == pack):
            _add(s, f, number, tile, shift)


@inner
def _add_copy(s: State, f: Folding, number: int, shift: int) -> None:
    while f.members[number].mark != f.folder.mark:
        _add(s, f, number, s.nodes[number].tile, shift)
        number = f.members[number].next


@inlined
def _occupant(s: State, f: Folding, position: int) -> int:
    """The node that is in the way of one that moves, or NONE."""
    member = f.members[f.moved[position]]
    other = s.issuing[member.tile, member.time % s.knobs.ii]
    return NONE if other == NONE or f.members[other].mark == f.folder.mark else int(other)


@inner
def _pick_shift(s: State, number: int, tile: int) -> int:
    """Most often so that a word arrives just in time."""
    first, last = window(s, number, tile)
    now, choice = s.nodes[number].time, below(s.knobs, 8)
    if choice < 3 and first != -FOREVER:
        return int(first - now)
    if choice < 6 and last != FOREVER:
        return int(last - now)
    return 0 if choice == 6 else below(s.knobs, 5) - 2


@inner
def _pick_tile(s: State, number: int) -> int:
    knobs, node = s.knobs, s.nodes[number]
    tile, degree = node.tile, node.end_incident - node.first_incident
    if degree and below(knobs, 2):
        arc = s.arcs[s.incident[node.first_incident + below(knobs, degree)]]
        tile = s.nodes[arc.source + arc.target - number].tile
    return int(s.nearest[node.kind, tile, below(knobs, 1 + below(knobs, knobs.reach))])


@inner
def _propose_node(s: State, f: Folding, number: int) -> bool:
    """The node that it displaces takes its slot."""
    node, ii, tile = s.nodes[number], s.knobs.ii, _pick_tile(s, number)
    shift = _pick_shift(s, number, tile)
    if not below(s.knobs, 3):
        shift += below(s.knobs, 2 * ii + 1) - ii
    _add(s, f, number, tile, shift)
    other = _occupant(s, f, 0)
    if other == NONE:
        return True
    shift = _pick_shift(s, other, node.tile)
    if s.issuing[node.tile, (s.nodes[other].time + shift) % ii] != NONE:
        shift += (node.slot - s.nodes[other].time - shift + ii // 2) % ii - ii // 2
    _add(s, f, other, node.tile, shift)
    return bool(f.members[other].loose)


@inner
def _propose_pack(s: State, f: Folding, number: int) -> None:
    """Two tiles exchange all that they have, or one pack and what is in its way."""
    home, tile = s.nodes[number].tile, _pick_tile(s, number)
    shift, pack = _pick_shift(s, number, tile), f.members[number].pack
    if pack == NONE or below(s.knobs, 4):
        _add_tile(s, f, home, NONE, tile, shift)
        other = s.issuing[tile, below(s.knobs, s.knobs.ii)]
        _add_tile(s, f, tile, NONE, home, 0 if other == NONE else _pick_shift(s, other, home))
        return
    _add_tile(s, f, home, pack, tile, shift)
    for position in range(f.folder.count):
        other = _occupant(s, f, position)
        if other != NONE and f.members[other].loose:
            _add(s, f, other, home, -shift)
        elif other != NONE:
            _add_tile(s, f, tile, f.members[other].pack, home, -shift)


@inner
def _propose_stage(s: State, f: Folding, number: int) -> None:
    """A copy shifts by a stage, with all that follows it closely, or all that it follows."""
    ii, onward = s.knobs.ii, below(s.knobs, 2)
    shift, position = ii * (2 * below(s.knobs, 2) - 1), 0
    _add_copy(s, f, number, shift)
    while position < f.folder.count:
        node = s.nodes[f.moved[position]]
        for index in range(node.first_incident, node.end_incident):
            arc = s.arcs[s.incident[index]]
            other = arc.target if onward else arc.source
            if f.members[other].mark != f.folder.mark and 0 <= spare_cycles(s, arc) < ii:
                _add_copy(s, f, other, shift)
        position += 1


@inner
def _propose_ripple(s: State, f: Folding, number: int) -> None:
    """A pack shifts by a cycle, with all that follow it without a wait, or that it follows."""
    onward, shift, position = below(s.knobs, 2), 2 * below(s.knobs, 2) - 1, 0
    _add_tile(s, f, s.nodes[number].tile, NONE, s.nodes[number].tile, shift)
    while position < f.folder.count:
        node, member = s.nodes[f.moved[position]], f.members[f.moved[position]]
        for index in range(node.first_incident, node.end_incident * (not member.loose)):
            arc = s.arcs[s.incident[index]]
            other = arc.target if onward else arc.source
            stays = f.members[other].mark != f.folder.mark and not f.members[other].loose
            if stays and not spare_cycles(s, arc):
                _add_tile(s, f, s.nodes[other].tile, NONE, s.nodes[other].tile, shift)
        position += 1


@inner
def _propose(s: State, f: Folding, number: int) -> bool:
    member, folder, choice = f.members[number], f.folder, below(s.knobs, 128)
    folder.mark, folder.count = folder.mark + 1, 0
    if folder.restages and choice == 127 and below(s.knobs, 3) == 0:
        _propose_stage(s, f, number)
    elif member.loose and choice >= 2:
        if not _propose_node(s, f, number):
            return False
    elif choice >= 32:
        return False  # each node of a pack draws moves for all of it
    elif choice >= 2 or member.loose:
        _propose_pack(s, f, number)
    else:
        _propose_ripple(s, f, number)
    changes = False
    for position in range(folder.count):
        node, member = s.nodes[f.moved[position]], f.members[f.moved[position]]
        place = member.tile, member.time % s.knobs.ii
        if f.claimed[place] == folder.mark or _occupant(s, f, position) != NONE:
            return False
        if not s.offers[node.kind, member.tile]:
            return False
        f.claimed[place] = folder.mark
        changes |= member.tile != node.tile or member.time != node.time
    return changes


@inner
def _list_nets(s: State, f: Folding) -> int:
    """List in `s.scratch` the nets with an end that changes its tile."""
    count = 0
    for position in range(f.folder.count):
        node, member = s.nodes[f.moved[position]], f.members[f.moved[position]]
        for index in range(node.first_incident, node.end_incident * (node.tile != member.tile)):
            arc = s.arcs[s.incident[index]]
            if arc.routed and f.members[arc.source].listed != f.folder.mark:
                f.members[arc.source].listed, s.scratch[count] = f.folder.mark, arc.source
                count += 1
    return count


@inner
def _try_move(s: State, f: Folding) -> float:
    """The parts of the cost are worked out from the quickest on, while there is hope."""
    knobs, folder = s.knobs, f.folder
    hope = allowed = tolerance(knobs)
    for position in range(folder.count):
        node = s.nodes[f.moved[position]]
        results = s.results[node.tile, (node.time + node.latency) % knobs.ii]
        hope += node.trouble + knobs.clash_price * (results > 1)
    if _lengthening(s, f) > hope + HOPELESS:
        return 0.0
    cost, nets = _count_moved(s, f, -1), _list_nets(s, f)
    _exchange(s, f)
    cost += _count_moved(s, f, 1)
    for index in range(nets):
        cost += HOP_BITS * grow_tree(s, s.scratch[index])
    if cost <= hope + HOPELESS / 2:
        for index in range(nets):
            cost += relay(s, s.scratch[index], 1)
        if cost <= hope:
            _exchange(s, f)
            cost += _relocate(s, f)
            if cost <= allowed:
                for index in range(nets):
                    keep_tree(s, s.scratch[index])
                return cost
            _relocate(s, f)
            _exchange(s, f)
        for index in range(nets):
            relay(s, s.scratch[index], -1)
    _count_moved(s, f, -1)
    _exchange(s, f)
    _count_moved(s, f, 1)
    return 0.0


@inner
def _note_trouble(s: State) -> None:
    """What each node's leaving might save in overfull channels and in bank conflicts."""
    knobs = s.knobs
    for number in range(len(s.nodes)):
        node = s.nodes[number]
        node.trouble = 0.0 if node.access == NONE else knobs.bank_price * conflicts_of(s, number)
    for index in range(len(s.channels)):
        channel = s.channels[index]
        over = max(channel.load / knobs.ii - 2 * channel.tracks, 0)
        for tile in (channel.source, channel.target):
            for slot in range(knobs.ii if over else 0):
                if s.issuing[tile, slot] != NONE:
                    node = s.nodes[s.issuing[tile, slot]]
                    node.trouble += 2 * knobs.congestion_price * channel.price * over


@entry
def count_all(s: State, f: Folding) -> float:
    """Fill empty counts from the nodes' places. Returns the bits."""
    f.folder.mark, f.folder.count = f.folder.mark + 1, 0
    for number in range(len(s.nodes)):
        _add(s, f, number, NONE, 0)
    return _count_moved(s, f, 1)


@entry
def fold(s: State, f: Folding, nodes: Records, draws: int) -> float:
    """Try moves of these nodes at the present temperature. Returns the change in cost."""
    _note_trouble(s)
    change = 0.0
    for _ in range(draws):
        if _propose(s, f, nodes[below(s.knobs, len(nodes))]):
            change += _try_move(s, f)
    return change
