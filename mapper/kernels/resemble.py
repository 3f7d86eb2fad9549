"""Annealing a routed mapping so that a tile's consecutive words resemble each other.

Nodes move, swap and commute, and arcs are routed again; no move may overuse anything. The cost is
the bits of the fields that this decides: operation, immediate, operand sources and links. Ports
and registers are named later, so their uses have flat prices.
"""

from typing import NamedTuple

from cgra.arch import context
from cgra.mapper.kernels.jit import entry, inner
from cgra.mapper.kernels.moves import below, relocate, tolerance
from cgra.mapper.kernels.paths import connect, follow
from cgra.mapper.kernels.route import collect, list_moved, propose_legal, reserve_moved
from cgra.mapper.kernels.state import (
    LINK,
    NONE,
    READ,
    RESULT,
    SELF,
    UNROUTED,
    Record,
    Records,
    Routes,
    State,
    record,
)
from cgra.mapper.kernels.words import CHANGE_BITS, FREE

# Columns. A tile's channels follow.
OP, IMMEDIATE, OPERANDS, CHANNELS = 0, 1, 2, 5
# Sources, beside those of `context`. A channel is FROM_CHANNEL + its number.
FROM_REGISTER, FROM_CHANNEL = context.OPERAND_LINKS, context.OPERAND_LINKS + 1
# How much dearer, in the router's costs, a move's routes may be than those that they replace.
ROUTE_MARGIN = 3.5

LOOK = record("op immediate commutes commuted pinned", sources=("i4", 3))
COLUMN = record("needed changes bits")


class Likeness(NamedTuple):
    looks: Records  # by node: the fields that do not depend on routes, or FREE
    operands: Records  # by arc: a mask of the operands that it feeds
    wanted: Records  # [tile, column, slot]: a value or FREE
    columns: Records  # [tile, column]
    flat: Records  # the bits of each kind of step


@inner
def _column_bits(column: Record, ii: int) -> float:
    if column.changes:
        return float(ii + column.changes * (column.bits + CHANGE_BITS))
    return float(column.bits if column.needed else 0)


@inner
def _want(k: Likeness, tile: int, field: int, slot: int, value: int, change: int) -> float:
    """Set (+1) or clear (-1) one field. Returns the change in bits."""
    if value == FREE:
        return 0.0
    column, ii = k.columns[tile, field], k.wanted.shape[2]
    bits = -_column_bits(column, ii)
    k.wanted[tile, field, slot] = value if change > 0 else FREE
    if column.needed + min(change, 0):
        at, before, after = slot, FREE, FREE
        while before == FREE:
            at = at - 1 if at else ii - 1
            before = k.wanted[tile, field, at]
        at = slot
        while after == FREE:
            at = at + 1 if at + 1 < ii else 0
            after = k.wanted[tile, field, at]
        column.changes += change * (int(value != before) + int(value != after) - (before != after))
    column.needed += change
    return bits + _column_bits(column, ii)


@inner
def _want_operand(
    s: State, k: Likeness, number: int, operand: int, value: int, change: int
) -> float:
    node = s.nodes[number]
    field = OPERANDS + (1 - operand if k.looks[number].commuted and operand < 2 else operand)
    return _want(k, node.tile, field, node.time % s.knobs.ii, value, change)


@inner
def _want_node(s: State, k: Likeness, number: int, change: int) -> float:
    if number == NONE:
        return 0.0
    node, look = s.nodes[number], k.looks[number]
    bits = _want(k, node.tile, OP, node.time % s.knobs.ii, look.op, change)
    bits += _want(k, node.tile, IMMEDIATE, node.time % s.knobs.ii, look.immediate, change)
    for operand in range(3):
        bits += _want_operand(s, k, number, operand, look.sources[operand], change)
    return bits


@inner
def _source(r: Routes, at: int) -> int:
    if at == SELF or r.steps[at].kind == RESULT:
        return context.SELF
    return FROM_REGISTER if r.steps[at].kind == READ else int(FROM_CHANNEL + r.steps[at].channel)


@inner
def _want_route(s: State, r: Routes, k: Likeness, index: int, change: int) -> float:
    """For an arc's operands, and the steps that it alone uses."""
    arc = s.arcs[index]
    if arc.feed == UNROUTED:
        return 0.0
    bits = 0.0
    for operand in range(3):
        if k.operands[index] >> operand & 1:
            bits += _want_operand(s, k, arc.target, operand, _source(r, arc.feed), change)
    at = arc.feed
    while at >= 0 and r.steps[at].users == 1:
        step = r.steps[at]
        if step.kind == LINK:
            tile = s.channels[step.channel].source
            field = CHANNELS + step.channel - s.tiles[tile].first_channel
            slot = (step.time - s.knobs.link_latency) % s.knobs.ii
            # Parallel tracks are told apart only later.
            if s.channels[step.channel].tracks == 1:
                bits += _want(k, tile, field, slot, _source(r, step.parent), change)
        bits += change * k.flat[step.kind]
        at = step.parent
    return bits


@inner
def _drop_routes(s: State, r: Routes, k: Likeness, count: int) -> tuple[float, float]:
    """Give up the listed arcs' routes. Returns the change in bits and in the router's cost."""
    bits, cost = 0.0, 0.0
    for position in range(count):
        arc = s.arcs[r.ripped[position]]
        bits += _want_route(s, r, k, r.ripped[position], -1)
        cost += follow(r, arc.feed, -1)
        arc.feed = UNROUTED
    return bits, cost


@inner
def _shift(s: State, r: Routes, k: Likeness, commute: bool) -> tuple[float, float]:
    """Make the move, or undo it. Returns the change in bits and in every other cost."""
    move = s.move
    bits = _want_node(s, k, move.node, -1) + _want_node(s, k, move.other, -1)
    cost = reserve_moved(s, r, -1) + relocate(s) + reserve_moved(s, r, 1)
    k.looks[move.node].commuted ^= commute
    return bits + _want_node(s, k, move.node, 1) + _want_node(s, k, move.other, 1), cost


@inner
def _list_move(s: State, r: Routes, k: Likeness, number: int) -> int:
    """Choose a move for a node and list the arcs that it disturbs. NONE if there is none."""
    node, move = s.nodes[number], s.move
    if below(s.knobs, 6):
        if not propose_legal(s, number):
            return NONE
        for moved, time in ((move.node, move.time), (move.other, move.other_time)):
            if moved != NONE and k.looks[moved].pinned and s.nodes[moved].time != time:
                return NONE
        return list_moved(s, r)
    move.node, move.tile, move.time, move.other = number, node.tile, node.time, NONE
    return list_moved(s, r)


@inner
def _try_move(s: State, r: Routes, k: Likeness) -> float:
    number = below(s.knobs, len(s.nodes))
    count = _list_move(s, r, k, number)
    if count == NONE:
        return 0.0
    commute = k.looks[number].commutes != 0 and below(s.knobs, 2) == 1
    step_count = r.router.step_count
    bits, cost = _drop_routes(s, r, k, count)
    shifted_bits, shifted_cost = _shift(s, r, k, commute)
    bits, cost = bits + shifted_bits, cost + shifted_cost
    allowed = tolerance(s.knobs)
    for position in range(count):
        if cost <= ROUTE_MARGIN and bits <= allowed:
            cost += connect(s, r, s.arcs[r.ripped[position]], ROUTE_MARGIN - cost)
            bits += _want_route(s, r, k, r.ripped[position], 1)
    if cost <= ROUTE_MARGIN and bits <= allowed:
        return bits
    _drop_routes(s, r, k, count)
    _shift(s, r, k, commute)
    for position in range(count):
        arc = s.arcs[r.ripped[position]]
        arc.feed = arc.old_feed
        follow(r, arc.feed, 1)
        _want_route(s, r, k, r.ripped[position], 1)
    r.router.step_count = step_count
    return 0.0


@entry
def want_all(s: State, r: Routes, k: Likeness) -> float:
    """Fill an empty `k` from the mapping. Returns its bits."""
    bits = 0.0
    for number in range(len(s.nodes)):
        bits += _want_node(s, k, number, 1)
    for index in range(len(s.arcs)):
        follow(r, s.arcs[index].feed, -1)
    for index in range(len(s.arcs)):
        follow(r, s.arcs[index].feed, 1)
        bits += _want_route(s, r, k, index, 1)
    return bits


@entry
def resemble(s: State, r: Routes, k: Likeness, moves: int) -> float:
    """Try moves at the present temperature. Returns the change in bits."""
    bits = 0.0
    for _ in range(moves):
        collect(s, r)
        bits += _try_move(s, r, k)
    return bits
