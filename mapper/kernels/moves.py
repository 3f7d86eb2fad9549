"""Moving nodes between tiles and cycles: what the placer, scheduler and router have in common."""

import math

import numpy as np

from cgra.arch.jit import entry, inner
from cgra.arch.machine import BANK_WORD_BYTES
from cgra.mapper.kernels.state import NONE, Record, State

FOREVER = 1 << 28


@inner
def below(knobs: Record, limit: int) -> int:
    """A random number from Knuth's 64-bit linear congruential generator."""
    knobs.random = knobs.random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return int(np.int64(knobs.random >> np.uint64(33)) * limit >> 31)


@inner
def tolerance(knobs: Record) -> float:
    """The rise in cost that Metropolis accepts this time. Drawn first, for early exits."""
    return float(-knobs.temperature * math.log((below(knobs, 1 << 30) + 1) / (1 << 30)))


@inner
def separation(arc: Record, delay: int) -> int:
    """The least time[target] - time[source]. The first cycle of travel is part of the latency."""
    travel = max(delay - 1, 0) if arc.routed else 0
    return int(arc.latency + travel - arc.carried)


@inner
def spare_cycles(s: State, arc: Record) -> int:
    source, target = s.nodes[arc.source], s.nodes[arc.target]
    return int(target.time - source.time - separation(arc, s.delays[source.tile, target.tile]))


@inner
def _conflict_chance(knobs: Record, a: Record, b: Record, cycles_later: int) -> float:
    """Of two accesses in one slot, where b is scheduled `cycles_later` than a."""
    if a.group == NONE or a.group != b.group or a.stride != b.stride:
        return float(1 / knobs.banks)
    if not knobs.timed:
        return 0.0
    offset = b.offset - cycles_later // knobs.ii * b.stride
    grain = min(a.grain, b.grain)
    conflicts = 0
    for base in range(0, BANK_WORD_BYTES, grain):
        apart = (base + offset) // BANK_WORD_BYTES - (base + a.offset) // BANK_WORD_BYTES
        if apart % knobs.banks == 0 and (apart != 0 or a.writes or b.writes):
            conflicts += 1
    return float(conflicts * grain / BANK_WORD_BYTES)


@inner
def conflicts_of(s: State, number: int) -> float:
    """The bank conflicts that an iteration can expect between this access and the placed ones."""
    node = s.nodes[number]
    access = s.accesses[node.access]
    total = 0.0
    for index in range(len(s.accesses)):
        other = s.accesses[index]
        if s.nodes[other.node].slot == node.slot and other.node != number:
            later = s.nodes[other.node].time - node.time
            total += other.activity * _conflict_chance(s.knobs, access, other, later)
    return float(total * access.activity)


@inner
def crowding(knobs: Record, tile: Record) -> float:
    """Where PEs compute or forward, the price of wanting more slots than the tile has."""
    if not (knobs.exclusive and tile.is_pe):
        return 0.0
    over = max(tile.operations + 0.4 * tile.passing - knobs.ii, 0.0)
    return float(4 * knobs.congestion_price * over)


@inner
def occupy(s: State, number: int, change: int) -> float:
    """Put a node into (+1) or take it out of (-1) its slot. Returns the change in cost."""
    knobs, node = s.knobs, s.nodes[number]
    tile = s.tiles[node.tile]
    node.slot = node.time % knobs.ii
    s.issuing[node.tile, node.slot] = number if change > 0 else NONE
    cost = -crowding(knobs, tile)
    tile.operations += change
    cost += crowding(knobs, tile)
    clashes = 0
    if node.has_result:
        slot = (node.time + node.latency) % knobs.ii
        clashes += s.results[node.tile, slot] + min(change, 0) > 0
        s.results[node.tile, slot] += change
    for later in range(node.busy):
        slot = (node.time + later) % knobs.ii
        clashes += s.busy[node.tile, slot] + min(change, 0) > 0
        s.busy[node.tile, slot] += change
    for position in range(node.parameter_count):
        parameter = node.parameters[position]
        s.readers[node.tile, parameter] += change
        if s.readers[node.tile, parameter] == max(change, 0):
            held = tile.parameter_count + max(change, 0)
            clashes += held > tile.registers
            # Parameters that fill a tile leave its words nowhere to wait.
            cost += change * (4 * held > 3 * tile.registers)
            tile.parameter_count += change
    if node.access != NONE:
        cost += change * knobs.bank_price * conflicts_of(s, number)
    if change < 0:
        node.slot = NONE
    return float(cost + change * clashes * (knobs.clash_price + tile.penalty))


@inner
def window(s: State, number: int, tile: int) -> tuple[int, int]:
    """The first and last cycle in which the node could issue on `tile`, its neighbours staying."""
    node = s.nodes[number]
    first, last = -FOREVER, FOREVER
    for index in range(node.first_incident, node.end_incident):
        arc = s.arcs[s.incident[index]]
        if not (arc.cyclic or s.knobs.timed):
            continue
        if arc.target == number:
            source = s.nodes[arc.source]
            first = max(first, source.time + separation(arc, s.delays[source.tile, tile]))
        else:
            target = s.nodes[arc.target]
            last = min(last, target.time - separation(arc, s.delays[tile, target.tile]))
    return first, last


@inner
def _pick_time(knobs: Record, now: int, first: int, last: int) -> int:
    if first == -FOREVER and last == FOREVER:
        return below(knobs, knobs.ii)
    if first >= last:
        return last + below(knobs, first - last + 1)
    step = below(knobs, min(last - first, knobs.ii + 2) + 1)
    choice = below(knobs, 4)
    if choice == 0 and first != -FOREVER:
        return first + step
    if choice == 1 and last != FOREVER:
        return last - step
    return min(max(now + (step if below(knobs, 2) else -step), first), last)


@inner
def propose(s: State, number: int) -> bool:
    """Fill `s.move` with a new place for the node. One that it displaces takes its old tile."""
    knobs, node, move = s.knobs, s.nodes[number], s.move
    choice = below(knobs, 8)
    tile = node.tile
    if choice >= (2 if knobs.timed or node.recurrence != NONE else 1) or knobs.ii == 1:
        degree = node.end_incident - node.first_incident
        if choice >= 6 and degree:
            arc = s.arcs[s.incident[node.first_incident + below(knobs, degree)]]
            tile = s.nodes[arc.source + arc.target - number].tile
        tile = s.nearest[node.kind, tile, below(knobs, knobs.reach)]
    first, last = window(s, number, tile)
    time = _pick_time(knobs, node.time, first, last)
    if node.recurrence != NONE and below(knobs, 8) == 0:
        # A tight recurrence can only shift by passing a cycle of lateness round.
        time += 2 * below(knobs, 2) - 1
    if tile == node.tile and time == node.time:
        return False
    other = s.issuing[tile, time % knobs.ii]
    move.node, move.tile, move.time = number, tile, time
    move.other = NONE if other == number else other
    if move.other == NONE:
        return True

    displaced = s.nodes[other]
    if not s.offers[displaced.kind, node.tile]:
        return False
    first, last = window(s, other, node.tile)
    time = _pick_time(knobs, displaced.time, first, last)
    if s.issuing[node.tile, time % knobs.ii] != NONE:
        time = min(max(displaced.time, first), last) - knobs.ii // 2
        time += (node.slot - time) % knobs.ii
        if time < first and time + knobs.ii <= last:
            time += knobs.ii
        elif time > last and time - knobs.ii >= first:
            time -= knobs.ii
    move.other_tile, move.other_time = node.tile, time
    return True


@inner
def exchange(s: State) -> None:
    """Swap the places in `s.move` with those of its nodes, so that doing it twice undoes it."""
    move = s.move
    node = s.nodes[move.node]
    node.tile, move.tile = move.tile, node.tile
    node.time, move.time = move.time, node.time
    if move.other != NONE:
        other = s.nodes[move.other]
        other.tile, move.other_tile = move.other_tile, other.tile
        other.time, move.other_time = move.other_time, other.time


@inner
def occupy_moved(s: State, change: int) -> float:
    cost = occupy(s, s.move.node, change)
    return cost if s.move.other == NONE else cost + occupy(s, s.move.other, change)


@inner
def relocate(s: State) -> float:
    """Make the move, or undo it. Returns the change in the cost of slots."""
    cost = occupy_moved(s, -1)
    exchange(s)
    return cost + occupy_moved(s, 1)


@entry
def occupy_all(s: State, change: int) -> float:
    cost = 0.0
    for number in range(len(s.nodes)):
        cost += occupy(s, number, change)
    return cost
