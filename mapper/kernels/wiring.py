"""A mapping down to its ports and registers, with the bits that its context words store in.

Each field of a tile is a column of cells, one a slot. A cell knows the nearest values that are
needed before and after it, so what a new value would cost is read off at once.
"""

from typing import NamedTuple

import numpy as np

from cgra.arch.context import RESULT as FROM_RESULT
from cgra.arch.jit import by_reference, inlined, inner
from cgra.mapper.kernels.state import HOLD, LINK, NONE, READ, WRITE, Record, Records, record
from cgra.mapper.kernels.words import FREE

# Columns. The outputs follow, then the read ports and the write ports.
OPERATION, GATE, OPERANDS, OUTPUTS = 0, 1, 2, 5
# A write port's cell holds source * NAMES + register. A read port's holds a register, or
# NAMES + the parameter.
NAMES = 64
# What a step costs even where it adds no bits, since it is in the way of other routes.
LINK_BITS, PORT_BITS, HOLD_BITS = 1.0, 0.6, 0.05

CELL = record("value before after")
COLUMN = record("needed changes", "bits")
SITE = record(
    "rotating outputs"
    " stale",  # its write ports or registers have changed since `write_bits` was worked out
    "write_bits",
    turning=np.int64,  # a mask of the rotating registers
)
EXIT = record("target source")  # where an output leads, and what that tile calls it
# LINK, WRITE and READ are as in a `Mapping`. WRITE and HOLD keep `register` to the end of `cycle`.
STEP = record(
    "kind parent tile cycle port register users mark"
    " source"  # what a LINK or WRITE takes
    " reaches arrival"  # after a LINK or READ, the tile that has the word and its source there
)
LOOK = record(
    "operation"  # its opcode and immediate, as one number
    " gate"  # 0, or a code for how it depends on the loops
    " commutes commuted pinned",
    sources=("i4", 3),  # by operand: a negative code for a constant, else FREE
    parameters=("i4", 3),  # by operand: which of the node's parameters it is, or NONE
    ports=("i4", 3),  # by parameter: its read port
    old_ports=("i4", 3),
)
LABEL = record(
    "kind parent tile elapsed closed source port register"
    " longest"  # of a WRITE: the most cycles that the word may stay
    " step",  # where it is part of the tree already, or NONE
    "cost",
    key=np.int64,
    names=np.int64,  # of a WRITE: a mask of the registers that it may be to
)
WIRER = record(
    "ii link_latency exclusive"
    " read write end"  # the first columns of the read ports and write ports, and the last + 1
    " first_port"  # the source that means read port 0
    " step_count stale_count label_count queue_length search"
    " target start span operands",  # the search under way; `operands` is a mask of columns
    "budget noise",  # the most bits that are added at random to a label's rank, to vary routes
)


@by_reference
class Wiring(NamedTuple):
    router: Record
    cells: Records  # [tile, column, slot]
    columns: Records  # [tile, column]
    held: Records  # [tile, slot]: a mask of the registers in use, by their names in that slot
    sites: Records  # by tile
    stale: Records  # the tiles whose `stale` is set
    exits: Records  # [tile, output]
    looks: Records  # by node: the fields that do not depend on routes
    operands: Records  # by arc: a mask of the operands that it feeds
    steps: Records
    labels: Records
    known: Records  # by the hash of a key: the label that last had it
    queue: Records
    ripped: Records
    renumbered: Records


@inlined
def bit(register: int) -> int:
    return int(np.int64(1) << register)


@inlined
def _column_bits(column: Record, ii: int) -> float:
    if column.changes:
        return float(ii + column.changes * column.bits)
    return float(column.bits if column.needed else 0)


@inlined
def added_changes(cell: Record, value: int) -> int:
    return int(value != cell.before) + int(value != cell.after) - int(cell.before != cell.after)


@inlined
def added_bits(column: Record, cell: Record, value: int, ii: int) -> float:
    """What it would cost to give a free cell this value."""
    if not column.needed:
        return float(column.bits)
    changes = added_changes(cell, value)
    opening = ii - column.bits if changes and not column.changes else 0.0
    return float(changes * column.bits + opening)


@inner
def want(cells: Records, columns: Records, tile: int, field: int, slot: int, value: int) -> float:
    """Give a free cell a value, or with FREE take its value away. Returns the change in bits."""
    column, cell, ii = columns[tile, field], cells[tile, field, slot], cells.shape[2]
    bits = -_column_bits(column, ii)
    if value == FREE:
        column.changes -= added_changes(cell, cell.value)
        column.needed -= 1
        onward, backward = cell.before, cell.after
    else:
        column.changes += added_changes(cell, value) if column.needed else 0
        column.needed += 1
        onward = backward = value
    cell.value = value
    if column.needed:
        at = slot
        while True:
            at = at + 1 if at + 1 < ii else 0
            cells[tile, field, at].before = onward
            if cells[tile, field, at].value != FREE:
                break
        at = slot
        while True:
            at = at - 1 if at else ii - 1
            cells[tile, field, at].after = backward
            if cells[tile, field, at].value != FREE:
                break
    return bits + _column_bits(column, ii)


@inlined
def _write_changes(w: Wiring, tile: int, field: int) -> int:
    """An idle stretch repeats the write at one of its ends only if that register is dead."""
    ii = w.router.ii
    first = 0
    while w.cells[tile, field, first].value == FREE:
        first += 1
    changes, held = 0, 0
    for step in range(first + 1, first + ii + 1):
        slot = step if step < ii else step - ii
        cell = w.cells[tile, field, slot]
        if cell.value == FREE:
            held |= w.held[tile, slot]
        else:
            idles = held & bit(cell.value % NAMES) and held & bit(cell.before % NAMES)
            changes += 2 if idles else cell.value != cell.before
            held = 0
    return changes


@inner
def settle_writes(w: Wiring) -> float:
    """Price the write ports of the stale tiles again. Returns the change in bits."""
    router, change = w.router, 0.0
    for position in range(router.stale_count):
        tile, bits = w.stale[position], 0.0
        for field in range(router.write, router.end):
            column = w.columns[tile, field]
            if column.needed:
                changes = _write_changes(w, tile, field)
                bits += router.ii + changes * column.bits if changes else column.bits
        site = w.sites[tile]
        change += bits - site.write_bits
        site.write_bits, site.stale = bits, False
    router.stale_count = 0
    return change


@inlined
def is_free(w: Wiring, step: Record) -> bool:
    router = w.router
    slot = step.cycle % router.ii
    if step.kind >= WRITE and w.held[step.tile, slot] & bit(step.register):
        return False
    first = OUTPUTS if step.kind == LINK else router.read if step.kind == READ else router.write
    return bool(step.kind == HOLD or w.cells[step.tile, first + step.port, slot].value == FREE)


@inlined
def claim(w: Wiring, step: Record, change: int) -> float:
    """Take (+1) or release (-1) what a step uses. Returns the change in bits, but for that of the
    write ports, which `settle_writes` finds."""
    router, tile = w.router, step.tile
    slot = step.cycle % router.ii
    if step.kind == LINK:
        field, value, flat = OUTPUTS + step.port, step.source, LINK_BITS
    elif step.kind == READ:
        field, value, flat = router.read + step.port, step.register, PORT_BITS
    else:
        w.held[tile, slot] ^= bit(step.register)
        if not w.sites[tile].stale:
            w.sites[tile].stale, w.stale[router.stale_count] = True, tile
            router.stale_count += 1
        if step.kind == HOLD:
            return float(change * HOLD_BITS)
        field, value = router.write + step.port, step.source * NAMES + step.register
        flat = PORT_BITS
    bits = want(w.cells, w.columns, tile, field, slot, value if change > 0 else FREE)
    return float(change * flat + (0.0 if step.kind == WRITE else bits))


@inlined
def operand_column(look: Record, operand: int) -> int:
    return OPERANDS + (1 - operand if look.commuted and operand < 2 else operand)


@inner
def follow(w: Wiring, target: Record, arc: Record, operands: int, change: int) -> float:
    """Add (+1) or remove (-1) an arc's route and the operands that it feeds. Returns the bits."""
    bits, at = 0.0, arc.feed
    source = FREE if change < 0 else FROM_RESULT if at < 0 else w.steps[at].arrival
    for operand in range(3):
        if operands >> operand & 1:
            field = operand_column(w.looks[arc.target], operand)
            bits += want(w.cells, w.columns, target.tile, field, target.slot, source)
    while at > NONE:
        step = w.steps[at]
        step.users += change
        if step.users == max(change, 0):
            bits += claim(w, step, change)
        at = step.parent
    return bits
