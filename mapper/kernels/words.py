"""One tile's context words as a table of [slot, field]: filling it, pricing it, renaming in it."""

from typing import NamedTuple

import numpy as np

from cgra.arch.context import IDLE
from cgra.arch.jit import by_reference, entry, inner
from cgra.mapper.kernels.moves import below
from cgra.mapper.kernels.state import NONE, Record, Records, record

FREE = -(1 << 30)  # a field that nothing needs
# Bits that a change is worth beyond its own: it also switches the segment.
CHANGE_BITS = 2
ILLEGAL = 1 << 20

SHAPE = record(
    "op a b init out read write"  # columns; those of a write port are its source, then register
    " outputs read_ports write_ports loop_levels"
    " rotating available exclusive",
    random=np.uint64,
)
STAY = record("written read")


@by_reference
class Words(NamedTuple):
    shape: Record
    table: Records
    held: Records  # [slot, register]: it is written, or must not be
    delivering: Records  # [slot]
    latency: Records  # [opcode]: 0 for one that has no result
    repeats: Records  # [opcode]: issuing it once more has no effect
    segments: Records  # the first column of each, and then the number of columns
    lengths: Records  # [column, value]: its stored bits; the last stands for all higher values


@by_reference
class Naming(NamedTuple):
    """What a renaming starts from. It is an array of `slots * fields` columns, which say where
    each field of `routed` has gone, then each stay's home, and last its bits."""

    routed: Records  # [slot, field]
    stay: Records  # [slot, field]: the stay whose register this field names, or NONE
    period: Records  # [slot, field]: the period in which it does
    first_port: Records  # [field]: the value that means read port 0, if it is a source
    commutes: Records  # [slot]
    stays: Records


@inner
def _wrap(slot: int, ii: int) -> int:
    return slot - ii if slot >= ii else slot


@inner
def _repeat_op(w: Words, model: int, first: int, count: int) -> bool:
    """Issue the operation of slot `model` in some idle slots too, if no results collide."""
    ii, op = len(w.table), w.table[model, w.shape.op]
    if not w.repeats[op] or w.shape.exclusive:
        return False
    for slot in range(first, first + count):
        if w.delivering[(slot + w.latency[op]) % ii]:
            return False
    for slot in range(first, first + count):
        w.delivering[(slot + w.latency[op]) % ii] = True
        w.table[_wrap(slot, ii), w.shape.op] = op
    return True


@inner
def _repeat_write(w: Words, column: int, model: int, first: int, count: int) -> bool:
    """Make the write of slot `model` in some idle slots too, if its register is dead in them."""
    ii, register = len(w.table), w.table[model, column + 1]
    for slot in range(first, first + count):
        if w.held[_wrap(slot, ii), register]:
            return False
    for slot in range(first, first + count):
        w.held[_wrap(slot, ii), register] = True
        w.table[_wrap(slot, ii), column] = w.table[model, column]
        w.table[_wrap(slot, ii), column + 1] = register
    return True


@inner
def _bridge(w: Words, column: int) -> None:
    """Fill each idle stretch of the issue slot or a write port from one of its ends, or with 0."""
    table, ii = w.table, len(w.table)
    start = 0
    while start < ii and table[start, column] == FREE:
        start += 1
    before, count = start, 0
    for step in range(start + 1, start + ii + 1 if start < ii else 0):
        slot = _wrap(step, ii)
        if table[slot, column] == FREE:
            count += 1
            continue
        if count:
            first = _wrap(before + 1, ii)
            if column == w.shape.op:
                done = _repeat_op(w, before, first, count) or _repeat_op(w, slot, first, count)
            else:
                done = _repeat_write(w, column, slot, first, count)
                done = done or _repeat_write(w, column, before, first, count)
            for idle in range(first, first if done else first + count):
                table[_wrap(idle, ii), column] = IDLE
                if column != w.shape.op:
                    table[_wrap(idle, ii), column + 1] = 0
        before, count = slot, 0


@inner
def _run_length(table: Records, first: int, end: int, start: int, limit: int) -> int:
    """For how many slots from `start` one value of the columns from `first` to `end` will do."""
    ii = len(table)
    for column in range(first, end):
        value = FREE
        for step in range(limit):
            wanted = table[_wrap(start + step, ii), column]
            if value == FREE:
                value = wanted
            elif wanted != FREE and wanted != value:
                limit = step
                break
    return limit


@inner
def _segment_bits(w: Words, first: int, end: int, fill: bool) -> int:
    """Cover the slots with few runs of one value, greedily from a forced change. A segment that
    can be 0 throughout takes no bits."""
    table, ii = w.table, len(w.table)
    start = _run_length(table, first, end, 0, ii) % ii
    runs, bits, left, nonzero = 0, 0, ii, False
    while left:
        length = _run_length(table, first, end, start, left)
        for column in range(first, end):
            value = 0
            for step in range(length):
                if table[_wrap(start + step, ii), column] != FREE:
                    value = table[_wrap(start + step, ii), column]
                    break
            nonzero = nonzero or value != 0
            bits += w.lengths[column, min(max(value, 0), w.lengths.shape[1] - 1)]
            for step in range(length if fill else 0):
                table[_wrap(start + step, ii), column] = value
        runs, left, start = runs + 1, left - length, _wrap(start + length, ii)
    return bits + ii + runs * CHANGE_BITS if runs > 1 else bits * nonzero


@inner
def _price(w: Words, fill: bool) -> int:
    shape, table, ii = w.shape, w.table, len(w.table)
    for slot in range(ii):
        w.delivering[slot] = False
    for slot in range(ii):
        op = table[slot, shape.op]
        if op != FREE and w.latency[op]:
            w.delivering[(slot + w.latency[op]) % ii] = True
        # A PE that either computes or forwards must not seem to do both.
        for column in range(shape.out, shape.out + shape.outputs if shape.exclusive else 0):
            if op != FREE and table[slot, column] == FREE:
                table[slot, column] = IDLE
    _bridge(w, shape.op)
    for port in range(shape.write_ports):
        _bridge(w, shape.write + 2 * port)
    bits = 0
    for segment in range(len(w.segments) - 1):
        bits += _segment_bits(w, w.segments[segment], w.segments[segment + 1], fill)
    return bits


@entry
def price_words(w: Words, fill: bool) -> int:
    """The bits of the segments. With `fill`, every free field is given its value."""
    return _price(w, fill)


@inner
def _name(w: Words, home: int, period: int) -> int:
    return int((home - period) % w.shape.rotating if home < w.shape.rotating else home)


@inner
def _hold_registers(w: Words, n: Naming, names: Records) -> bool:
    """False if two stays meet in a register."""
    ii, fields = w.table.shape
    for slot in range(ii):
        for register in range(w.shape.available):
            w.held[slot, register] = False
    for number in range(len(n.stays)):
        stay, home = n.stays[number], names[ii * fields + number]
        period, slot = stay.written // ii, stay.written % ii
        register = _name(w, home, period)
        for _ in range(stay.read - stay.written):
            if w.held[slot, register]:
                return False
            w.held[slot, register] = True
            slot += 1
            if slot == ii:
                period, slot = period + 1, 0
                register = _name(w, home, period)
    return True


@entry
def price_names(w: Words, n: Naming, names: Records) -> int:
    """Write the renamed words into `w.table` and price them."""
    shape, table = w.shape, w.table
    ii, fields = table.shape
    if not _hold_registers(w, n, names):
        return ILLEGAL
    for slot in range(ii):
        row = slot * fields
        for column in range(fields):
            value = n.routed[slot, column]
            if n.stay[slot, column] != NONE:
                value = _name(w, names[ii * fields + n.stay[slot, column]], n.period[slot, column])
            elif value >= n.first_port[column]:
                port = names[row + shape.read + value - n.first_port[column]] - shape.read
                value = n.first_port[column] + port
            table[slot, names[row + column]] = value
        if names[row + shape.a] != shape.a and table[slot, shape.init] > 0:
            operand_b = table[slot, shape.init] > shape.loop_levels
            table[slot, shape.init] += -shape.loop_levels if operand_b else shape.loop_levels
    return _price(w, False)


@inner
def _swap_columns(names: Records, row: int, fields: int, one: int, other: int) -> None:
    for at in range(row, row + fields):
        if names[at] in (one, other):
            names[at] = one + other - names[at]


@entry
def rename(w: Words, n: Naming, names: Records) -> int:
    """Make one random change to `names`. Returns the change in bits."""
    shape = w.shape
    ii, fields = w.table.shape
    homes, choice = ii * fields, below(shape, 8)
    before = names[len(names) - 1]
    if choice < 3 and len(n.stays):
        at, home = homes + below(shape, len(n.stays)), below(shape, shape.available)
        other = homes + below(shape, len(n.stays))
        if choice == 0:
            names[at], names[other] = names[other], names[at]
        else:
            names[at] = home if choice == 1 else names[other]
    else:
        first = below(shape, ii)
        count = 1 if below(shape, 2) else 1 + below(shape, ii)
        ports = shape.write_ports if choice == 3 else shape.read_ports
        one = below(shape, ports)
        other = (one + 1 + below(shape, max(ports - 1, 1))) % ports
        for step in range(first, first + count):
            row = _wrap(step, ii) * fields
            if choice == 3:
                for part in range(shape.write, shape.write + 2):
                    _swap_columns(names, row, fields, part + 2 * one, part + 2 * other)
            elif choice < 7:
                _swap_columns(names, row, fields, shape.read + one, shape.read + other)
            if choice >= 6 and n.commutes[_wrap(step, ii)]:
                _swap_columns(names, row, fields, shape.a, shape.b)
    names[len(names) - 1] = price_names(w, n, names)
    return int(names[len(names) - 1] - before)
