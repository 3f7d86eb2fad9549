"""Annealing a routed mapping so that a tile's consecutive words resemble each other.

Nodes move, swap and commute, and their arcs are routed again by the bits that each step adds. No
move may overuse anything, so every state is a legal mapping.
"""

from cgra.arch.context import RESULT as FROM_RESULT
from cgra.arch.jit import entry, inner
from cgra.mapper.kernels.moves import below, relocate, tolerance
from cgra.mapper.kernels.rewire import find_route
from cgra.mapper.kernels.route import collect, list_arc, list_moved, propose_legal
from cgra.mapper.kernels.state import NONE, UNROUTED, State
from cgra.mapper.kernels.wiring import (
    GATE,
    NAMES,
    OPERATION,
    OUTPUTS,
    Wiring,
    added_bits,
    follow,
    operand_column,
    settle_writes,
    want,
)
from cgra.mapper.kernels.words import FREE

GATE_CODES = 32
# In bits: how far a route's estimate may be over the budget, and how much dearer than is allowed
# a move's operations may be, for its routes to make up.
ROUTE_MARGIN = HOPELESS = 4.0


@inner
def _want_operation(s: State, w: Wiring, number: int, change: int) -> float:
    """The fields of a node that depend on nothing but its place."""
    if number == NONE:
        return 0.0
    node, look = s.nodes[number], w.looks[number]
    operation = gate = FREE
    if change > 0:
        stage = node.time // s.knobs.ii
        operation, gate = look.operation, look.gate + GATE_CODES * stage if look.gate else 0
    bits = want(w.cells, w.columns, node.tile, OPERATION, node.slot, operation)
    return bits + want(w.cells, w.columns, node.tile, GATE, node.slot, gate)


@inner
def _want_operands(s: State, w: Wiring, number: int, change: int) -> float:
    """Those that are constants or parameters."""
    if number == NONE:
        return 0.0
    node, look, router, bits = s.nodes[number], w.looks[number], w.router, 0.0
    for position in range(node.parameter_count):
        value = NAMES + node.parameters[position] if change > 0 else FREE
        field = router.read + look.ports[position]
        bits += want(w.cells, w.columns, node.tile, field, node.slot, value)
    for operand in range(3):
        source = look.sources[operand] + 0
        if look.parameters[operand] != NONE:
            source = router.first_port + look.ports[look.parameters[operand]]
        if source != FREE:
            field = operand_column(look, operand)
            wanted = source if change > 0 else FREE
            bits += want(w.cells, w.columns, node.tile, field, node.slot, wanted)
    return bits


@inner
def _fit(s: State, w: Wiring, number: int) -> bool:
    """Choose read ports for a moved node's parameters. False if other routes leave it no room."""
    if number == NONE:
        return True
    node, look, router = s.nodes[number], w.looks[number], w.router
    tile, slot = s.tiles[node.tile], node.slot
    for port in range(w.sites[node.tile].outputs if router.exclusive and tile.is_pe else 0):
        if w.cells[node.tile, OUTPUTS + port, slot].value > FROM_RESULT:
            return False
    if not node.parameter_count:
        return True
    available = tile.registers - tile.parameter_count
    if available < w.sites[node.tile].rotating:
        return False
    for phase in range(router.ii):
        if w.held[node.tile, phase] >> available:
            return False
    taken = 0
    for position in range(node.parameter_count):
        best, value = 1e9, NAMES + node.parameters[position]
        for field in range(router.read, router.write):
            cell, port = w.cells[node.tile, field, slot], field - router.read
            if cell.value == FREE and not taken >> port & 1:
                bits = added_bits(w.columns[node.tile, field], cell, value, router.ii)
                for operand in range(3):
                    if look.parameters[operand] == position:
                        own = operand_column(look, operand)
                        column, cell = w.columns[node.tile, own], w.cells[node.tile, own, slot]
                        bits += added_bits(column, cell, router.first_port + port, router.ii)
                if bits < best:
                    best, look.ports[position] = bits, port
        if best == 1e9:
            return False
        taken |= 1 << look.ports[position]
    return True


@inner
def _follow_listed(s: State, w: Wiring, count: int, change: int) -> float:
    """Give up (-1) the routes of the listed arcs, or take back (+1) their old ones."""
    bits = 0.0
    for position in range(count):
        index = w.ripped[position]
        arc = s.arcs[index]
        if change > 0:
            arc.feed = arc.old_feed
        if arc.feed != UNROUTED:
            bits += follow(w, s.nodes[arc.target], arc, w.operands[index], change)
        if change < 0:
            arc.feed = UNROUTED
    return bits


@inner
def _route_listed(s: State, w: Wiring, count: int, bits: float, allowed: float) -> float:
    """Returns the whole change in bits, which is over `allowed` unless every arc has a route."""
    bits += settle_writes(w)
    for position in range(count):
        if bits > allowed:
            break
        index = w.ripped[position]
        arc = s.arcs[index]
        arc.feed = find_route(s, w, arc, w.operands[index], allowed - bits + ROUTE_MARGIN)
        if arc.feed == UNROUTED:
            return allowed + 1
        bits += follow(w, s.nodes[arc.target], arc, w.operands[index], 1)
        bits += settle_writes(w)
    return bits


@inner
def _shift(s: State, w: Wiring) -> float:
    """Make the move, or undo it, as far as it concerns operations."""
    move = s.move
    bits = _want_operation(s, w, move.node, -1) + _want_operation(s, w, move.other, -1)
    bits += relocate(s)
    return bits + _want_operation(s, w, move.node, 1) + _want_operation(s, w, move.other, 1)


@inner
def _propose(s: State, w: Wiring, number: int, allowed: float) -> bool:
    """Most moves are turned down here, before anything is routed."""
    move = s.move
    if not propose_legal(s, number):
        return False
    for moved, time in ((move.node, move.time), (move.other, move.other_time)):
        if moved != NONE and w.looks[moved].pinned and s.nodes[moved].time != time:
            return False
    bits = _shift(s, w)
    _shift(s, w)
    return bool(bits <= allowed + HOPELESS)


@inner
def _try_move(s: State, w: Wiring, allowed: float) -> float:
    move, number = s.move, below(s.knobs, len(s.nodes))
    node, look = s.nodes[number], w.looks[number]
    commute = look.commutes != 0 and below(s.knobs, 2) == 1
    if below(s.knobs, 12) == 0:
        move.node, move.tile, move.time, move.other = number, node.tile, node.time, NONE
    elif not _propose(s, w, number, allowed):
        return 0.0
    count = list_moved(s, w.ripped)
    bits = _follow_listed(s, w, count, -1)
    bits += _want_operands(s, w, number, -1) + _want_operands(s, w, move.other, -1)
    bits += _shift(s, w)
    look.commuted ^= commute
    for moved in (move.node, move.other):
        for position in range(0 if moved == NONE else 3):
            w.looks[moved].old_ports[position] = w.looks[moved].ports[position]
    if _fit(s, w, number) and _fit(s, w, move.other):
        bits += _want_operands(s, w, number, 1) + _want_operands(s, w, move.other, 1)
        bits = _route_listed(s, w, count, bits, allowed)
        if bits <= allowed:
            return bits
        _follow_listed(s, w, count, -1)
        _want_operands(s, w, number, -1)
        _want_operands(s, w, move.other, -1)
    look.commuted ^= commute
    _shift(s, w)
    for moved in (move.node, move.other):
        for position in range(0 if moved == NONE else 3):
            w.looks[moved].ports[position] = w.looks[moved].old_ports[position]
        _want_operands(s, w, moved, 1)
    _follow_listed(s, w, count, 1)
    settle_writes(w)
    return 0.0


@inner
def _try_route(s: State, w: Wiring, allowed: float) -> float:
    """Route one arc again, where its ends are."""
    index = below(s.knobs, len(s.arcs))
    if s.arcs[index].feed < 0:
        return 0.0
    count = list_arc(s, w.ripped, index, 0)
    bits = _route_listed(s, w, count, _follow_listed(s, w, count, -1), allowed)
    if bits <= allowed:
        return bits
    _follow_listed(s, w, count, -1)
    _follow_listed(s, w, count, 1)
    settle_writes(w)
    return 0.0


@entry
def want_all(s: State, w: Wiring) -> float:
    """Fill empty cells from the nodes and from routes with no users yet. Returns the bits."""
    bits = 0.0
    for number in range(len(s.nodes)):
        bits += _want_operation(s, w, number, 1) + _want_operands(s, w, number, 1)
    for index in range(len(s.arcs)):
        arc = s.arcs[index]
        if arc.routed:
            bits += follow(w, s.nodes[arc.target], arc, w.operands[index], 1)
    return bits + settle_writes(w)


@entry
def resemble(s: State, w: Wiring, moves: int) -> float:
    """Try moves at the present temperature. Returns the change in bits."""
    bits = 0.0
    for turn in range(moves):
        collect(s.arcs, w.router, w.steps, w.renumbered)
        allowed = tolerance(s.knobs)
        reroutes = turn % 4 == 0 and len(s.arcs) > 0
        bits += _try_route(s, w, allowed) if reroutes else _try_move(s, w, allowed)
    return bits
