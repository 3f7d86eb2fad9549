"""The route of one arc that adds the fewest bits, among the links, ports and registers left free.

The search is A* from all of the net's tree so far. What a step costs depends on the source that
it takes, so a word at a switch has a label for each source. A whole stay in a register is one
edge, which carries a mask of the registers that are still possible and picks one at the read.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from cgra.arch.context import RESULT as FROM_RESULT
from cgra.arch.jit import inlined, inner
from cgra.mapper.kernels.heap import pop, push
from cgra.mapper.kernels.state import (
    HOLD,
    LINK,
    NONE,
    READ,
    RESULT,
    SELF,
    UNROUTED,
    WRITE,
    Record,
    State,
)
from cgra.mapper.kernels.wiring import (
    HOLD_BITS,
    LINK_BITS,
    NAMES,
    OPERANDS,
    OUTPUTS,
    PORT_BITS,
    Wiring,
    added_bits,
    bit,
    claim,
    is_free,
    operand_column,
)
from cgra.mapper.kernels.words import FREE

# A label's key holds its source, or one of these for a word that enters a register.
ANY_STAY, BRIEF_STAY, NAMED_STAY, KEYS = 256, 257, 258, 512
UNLIKE = -1  # a value that no cell of a port has
ALL_BUT_SIGN = (1 << 63) - 1
GOLDEN_RATIO = 0x9E3779B97F4A7C15 - (1 << 64)  # as a multiplier for hashing
# What remains to pay, in bits. They overrate a shared route, but keep the search short.
HOP_GUESS, WAIT_GUESS = 4.0, 8.0


@inlined
def _reach(s: State, w: Wiring, tile: int, elapsed: int, source: int, cost: float) -> int:
    """Queue a state if this is the best way to it and the target stays in reach. Else NONE."""
    router = w.router
    hops = s.hops[tile, router.target]
    wait = router.span - elapsed - hops * router.link_latency
    if wait < 0 or router.label_count == len(w.labels):
        return NONE
    rest = hops * HOP_GUESS
    if source < ANY_STAY and wait:
        rest += WAIT_GUESS
    elif source < ANY_STAY and not hops:
        slot = (router.start + elapsed) % router.ii
        for field in range(OPERANDS, OUTPUTS):
            if router.operands >> field & 1:
                cost += added_bits(
                    w.columns[tile, field], w.cells[tile, field, slot], source, router.ii
                )
    if cost + hops * LINK_BITS > router.budget:
        return NONE
    key = (np.int64(elapsed) * len(w.sites) + tile) * KEYS + source
    scrambled = (key + router.search) * GOLDEN_RATIO >> 40
    index = w.known[scrambled & (len(w.known) - 1)]
    if index < router.label_count and w.labels[index].key == key:
        if w.labels[index].closed or w.labels[index].cost <= cost:
            return NONE
        w.labels[index].closed = True
    index = w.known[scrambled & (len(w.known) - 1)] = router.label_count
    router.label_count += 1
    label = w.labels[index]
    label.key, label.cost, label.closed, label.step = key, cost, False, NONE
    label.tile, label.elapsed, label.source = tile, elapsed, source
    push(w.queue, router, index, cost + rest + router.noise * (scrambled >> 14 & 255) / 255)
    return int(index)


@inner
def _seed(s: State, w: Wiring, node: Record) -> None:
    """Queue the net's result and its tree at no cost."""
    router, use, at = w.router, node.first_use, NONE
    tile, elapsed, source = node.tile, 0, FROM_RESULT
    while True:
        index = _reach(s, w, tile, elapsed, source, 0.0)
        if index != NONE:
            label = w.labels[index]
            label.step, label.parent = at, NONE
            label.kind = WRITE if source >= ANY_STAY else RESULT
            if source >= ANY_STAY:
                label.names, label.longest = bit(source - NAMED_STAY), router.span
        at = NONE if at == NONE else w.steps[at].parent
        while at < 0 or w.steps[at].mark == router.search:
            if use == node.end_use:
                return
            at, use = s.arcs[use].feed, use + 1
        step = w.steps[at]
        step.mark, elapsed = router.search, step.cycle - router.start
        if step.kind >= WRITE:
            tile, source = step.tile, NAMED_STAY + step.register
        else:
            tile, source = step.reaches, step.arrival
            elapsed += router.link_latency if step.kind == LINK else 0


@inlined
def _next_names(site: Record, names: int) -> int:
    """What some registers are called in the next period."""
    turning = names & site.turning
    turned = (turning >> 1 & ALL_BUT_SIGN) | (turning & 1) << max(site.rotating - 1, 0)
    return int(names ^ turning | turned)


@inlined
def _leave_register(s: State, w: Wiring, index: int, slot: int) -> None:
    router, label = w.router, w.labels[index]
    tile, ii, names, cost = label.tile, router.ii, label.names, label.cost + PORT_BITS
    last = router.span - s.hops[tile, router.target] * router.link_latency
    for elapsed in range(label.elapsed + 1, min(last, label.elapsed + label.longest) + 1):
        slot += 1
        if slot == ii:
            slot, names = 0, _next_names(w.sites[tile], names)
        for field in range(router.read, router.write):
            column, cell = w.columns[tile, field], w.cells[tile, field, slot]
            if cell.value != FREE:
                continue
            if column.needed and cell.before < NAMES and names & bit(cell.before):
                register = cell.before
            elif column.needed and cell.after < NAMES and names & bit(cell.after):
                register = cell.after
            else:
                register = trailing_zeros(names)
            source = router.first_port + field - router.read
            bits = cost + added_bits(column, cell, register, ii)
            reached = _reach(s, w, tile, elapsed, source, bits)
            if reached != NONE:
                after = w.labels[reached]
                after.kind, after.parent, after.register = READ, index, register
        names &= ~w.held[tile, slot]
        if elapsed - label.elapsed == ii:
            names &= w.sites[tile].turning
        if not names:
            return
        cost += HOLD_BITS


@inlined
def _enter_register(s: State, w: Wiring, index: int, slot: int) -> None:
    """Only a stay of one cycle can share its write with the slots around it."""
    router, label = w.router, w.labels[index]
    tile, ii = label.tile, router.ii
    available = s.tiles[tile].registers - s.tiles[tile].parameter_count
    free = ~w.held[tile, slot] & (-1 if available == NAMES else bit(available) - 1)
    for field in range(router.write, router.end if free else 0):
        column, cell = w.columns[tile, field], w.cells[tile, field, slot]
        for way in range(0 if cell.value != FREE else 4 if column.needed else 2):
            key, names, value = BRIEF_STAY if way else ANY_STAY, free, UNLIKE
            if way >= 2:
                value = cell.before if way == 2 else cell.after
                key, names = NAMED_STAY + value % NAMES, free & bit(value % NAMES)
                if value // NAMES != label.source or not names:
                    continue
            bits = added_bits(column, cell, value, ii)
            if key == ANY_STAY and not column.needed:
                bits += ii + column.bits
            reached = _reach(s, w, tile, label.elapsed, key, label.cost + PORT_BITS + bits)
            if reached != NONE:
                after = w.labels[reached]
                after.kind, after.parent, after.port = WRITE, index, field - router.write
                after.names, after.longest = names, router.span if key == ANY_STAY else 1


@inlined
def _leave_switch(s: State, w: Wiring, index: int, slot: int) -> None:
    router, label = w.router, w.labels[index]
    tile = label.tile
    computes = router.exclusive and s.tiles[tile].is_pe and s.issuing[tile, slot] != NONE
    for port in range(0 if computes and label.source != FROM_RESULT else w.sites[tile].outputs):
        cell = w.cells[tile, OUTPUTS + port, slot]
        if cell.value == FREE:
            bits = added_bits(w.columns[tile, OUTPUTS + port], cell, label.source, router.ii)
            way, elapsed = w.exits[tile, port], label.elapsed + router.link_latency
            cost = label.cost + LINK_BITS + bits
            reached = _reach(s, w, way.target, elapsed, way.source, cost)
            if reached != NONE:
                after = w.labels[reached]
                after.kind, after.parent, after.port = LINK, index, port


@inner
def _record_path(w: Wiring, goal: int) -> int:
    """Append the steps that lead to a label, parents first. Returns the last, or UNROUTED if the
    path meets itself modulo II, which the search does not see."""
    router, count, index = w.router, 0, goal
    while w.labels[index].parent != NONE:
        label = w.labels[index]
        count += label.elapsed - w.labels[label.parent].elapsed if label.kind == READ else 1
        index = label.parent
    joint, first = w.labels[index].step, router.step_count
    if not count:
        return int(joint)
    label, register = w.labels[goal], 0
    cycle = router.start + label.elapsed
    for at in range(first + count - 1, first - 1, -1):
        step, before = w.steps[at], w.labels[label.parent]
        step.parent, step.users, step.mark = at - 1 if at > first else joint, 0, 0
        step.kind, step.tile = label.kind, before.tile
        step.port, step.source = label.port, before.source
        step.reaches, step.arrival = label.tile, label.source
        if label.kind == LINK:
            cycle -= router.link_latency
        elif label.kind == READ and cycle == router.start + label.elapsed:
            step.port, register = label.source - router.first_port, label.register
        elif label.kind == READ:
            step.kind = HOLD
        step.cycle, step.register = cycle, register
        if label.kind == READ:
            rotating = w.sites[label.tile].rotating
            if cycle % router.ii == 0 and register < rotating:
                register = (register + 1) % rotating
            cycle -= 1
        if cycle == router.start + before.elapsed:
            label = before

    end = first
    while end < first + count and is_free(w, w.steps[end]):
        claim(w, w.steps[end], 1)
        end += 1
    for at in range(first, end):
        claim(w, w.steps[at], -1)
    if end < first + count:
        return UNROUTED
    router.step_count = end
    return int(end - 1)


@inner
def find_route(s: State, w: Wiring, arc: Record, operands: int, budget: float) -> int:
    """The arc's new feed, with nothing claimed yet; UNROUTED if none is found within the budget."""
    router = w.router
    source, target = s.nodes[arc.source], s.nodes[arc.target]
    router.start = source.time + source.latency - 1
    router.span = target.time + arc.carried - router.start
    if router.span == 1 and source.tile == target.tile:
        return SELF
    if router.step_count + 2 * router.span + 2 > len(w.steps):
        return UNROUTED
    router.search += 1
    router.queue_length = router.label_count = router.operands = 0
    router.target, router.budget = target.tile, budget
    for operand in range(3):
        router.operands |= (operands >> operand & 1) << operand_column(w.looks[arc.target], operand)
    _seed(s, w, source)
    while router.queue_length:
        index = pop(w.queue, router)
        label = w.labels[index]
        if label.closed:
            continue
        label.closed = True
        slot = (router.start + label.elapsed) % router.ii
        if label.kind == WRITE:
            _leave_register(s, w, index, slot)
        elif label.elapsed == router.span:
            return _record_path(w, index)
        else:
            _leave_switch(s, w, index, slot)
            if label.elapsed + s.hops[label.tile, target.tile] * router.link_latency < router.span:
                _enter_register(s, w, index, slot)
    return UNROUTED
