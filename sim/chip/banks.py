"""Serving a tick's memory requests: banks take turns, and the tick completes when all are served.

Each bank serves one word a round: first those that are read, then each store, both in the order of
the tiles. So a tick's loads never see its stores.
"""

import numpy as np

from cgra.arch.jit import inlined, inner
from cgra.arch.machine import BANK_WORD_BYTES
from cgra.sim.chip.alu import unsigned
from cgra.sim.chip.compiled import ring_cell, rows
from cgra.sim.chip.direct import extend, in_main_memory
from cgra.sim.chip.faults import Fault, fail
from cgra.sim.chip.state import POISON, WRITTEN, Array, Arrays, Memories, Record, Tables

_WORD_SHIFT = BANK_WORD_BYTES.bit_length() - 1
_EACH_BYTE = 0x0101_0101_0101_0101

# A scratchpad's words and flags, and the cells and poison that loads go to.
Views = tuple[Array, Array, Array, Array]


@inlined
def _perform(
    run: Record, views: Views, stream: Record, request: Record, cell: int, position: int
) -> None:
    """Load or store the piece of an access that starts `position` bytes into it."""
    words, flags, cells, poison = views
    address, rest = request.address + position, stream.size - position
    word, byte = unsigned(address >> _WORD_SHIFT), address & (BANK_WORD_BYTES - 1)
    size = min(rest, BANK_WORD_BYTES - byte)
    mask = extend(-1, size, 0) << (8 * byte)
    if stream.stores:
        value = request.value >> (8 * position) << (8 * byte)
        words[word] = words[word] & ~mask | value & mask
        flags[word] = flags[word] & ~mask | WRITTEN * _EACH_BYTE & mask
        return
    value = extend(words[word] >> (8 * byte), size, stream.signed & (size == rest))
    cells[cell] |= value << (8 * position)
    if flags[word] & mask & POISON * _EACH_BYTE:
        poison[cell] = run.tainted = 1


@inner
def _wait_turn(run: Record, pieces: Array, bank: int, word: int, stores: int) -> Record:
    """Queue a piece at a busy bank, or with another load of the same word."""
    piece = pieces[run.pieces]
    piece.word, piece.turn = word, run.bank_load[bank]
    for other in pieces[: run.pieces]:
        if other.word == word and not stores:
            piece.turn = other.turn
    if piece.turn == run.bank_load[bank]:
        run.bank_load[bank] += 1
        run.bank_accesses[bank] += 1
        run.rounds = max(run.rounds, piece.turn + 1)
    run.pieces += 1
    return piece


@inner
def _reject(
    chip: Record, run: Record, op: Record, stream: Record, request: Record, cluster: int
) -> None:
    if not stream.stores:
        run.tainted = request.poison = True
    elif request.poison:
        fail(chip, Fault.POISONED_STORE.value, cluster, op.tile, 0)
    else:
        fault = Fault.STORE_MAIN.value if stream.direct else Fault.STORE_RANGE.value
        fail(chip, fault, cluster, op.tile, request.address)
    request.acts = False


@inlined
def _first_round(
    chip: Record,
    run: Record,
    views: Views,
    ops: Array,
    streams: Array,
    requests: Array,
    pieces: Array,
    cluster: int,
) -> None:
    """Check the new requests, serve those that find their bank free, and queue the others."""
    _, _, cells, poison = views
    banks, last_byte = chip.banks, chip.scratchpad_bytes
    run.bank_load[:banks] = 0
    run.pieces, run.round, run.rounds = 0, 1, 1
    for number in range(len(ops)):
        op, request = ops[number], requests[number]
        stream, address = streams[op.imm], request.address
        if stream.direct:
            inside = in_main_memory(address, stream.size)
        else:
            inside = 0 <= address <= last_byte - stream.size
        if (request.acts and not inside) or (request.poison and stream.stores):
            _reject(chip, run, op, stream, request, cluster)
        cell = ring_cell(chip, run, op)
        if not stream.stores:
            cells[cell] = 0
            if run.tainted:
                poison[cell] = request.poison
        if not request.acts or stream.direct:
            run.directs_waiting += request.acts
            continue
        position = 0
        while position < stream.size:
            word = (address + position) >> _WORD_SHIFT
            bank = unsigned(word % banks if banks & (banks - 1) else word & (banks - 1))
            if not run.bank_load[bank]:
                run.bank_load[bank], run.bank_word[bank] = 1, word
                run.bank_accesses[bank] += 1
                _perform(run, views, stream, request, cell, position)
            elif run.bank_word[bank] == word and not stream.stores:
                _perform(run, views, stream, request, cell, position)
            else:
                piece = _wait_turn(run, pieces, bank, word, stream.stores)
                piece.request, piece.position = number, position
            position = ((word + 1) << _WORD_SHIFT) - address


@inner
def _later_round(
    chip: Record,
    run: Record,
    views: Views,
    ops: Array,
    streams: Array,
    requests: Array,
    pieces: Array,
) -> None:
    for piece in pieces[: run.pieces]:
        if piece.turn == run.round:
            op, request = ops[piece.request], requests[piece.request]
            _perform(run, views, streams[op.imm], request, ring_cell(chip, run, op), piece.position)
    run.round += 1


@inner
def _queue_directs(
    chip: Record,
    run: Record,
    ops: Array,
    streams: Array,
    requests: Array,
    directs: Array,
    due: Array,
) -> None:
    for number, op in enumerate(ops):
        stream, request = streams[op.imm], requests[number]
        if not (stream.direct and request.acts):
            continue
        access = directs[run.directs_in & (chip.direct_queue - 1)]
        run.directs_in += 1
        access.address = request.address
        access.value = request.value
        access.size = stream.size
        access.signed = stream.signed
        access.stores = stream.stores
        access.position = 0
        access.cell = ring_cell(chip, run, op)
        access.due = (run.tick + op.delay) & chip.ring_mask
        due[access.due].waiting += not stream.stores
    run.directs_waiting = 0


@inlined
def serve(chip: Record, tables: Tables, arrays: Arrays, memories: Memories, cluster: int) -> None:
    """One cycle of a running cluster's memory system. Sets `completes` unless it stalls."""
    run, requests, pieces = arrays.runs[cluster], arrays.requests[cluster], memories.pieces[cluster]
    ops = rows(tables.operations, tables.slots[run.first_slot + run.slot].accesses)
    words = memories.scratchpads[cluster].view(np.int64)
    flags = memories.flags[cluster].view(np.int64)
    views = words, flags, arrays.cells[cluster], arrays.poison[cluster]
    if run.issuing:
        _first_round(chip, run, views, ops, tables.streams, requests, pieces, cluster)
    elif run.round < run.rounds:
        _later_round(chip, run, views, ops, tables.streams, requests, pieces)
    if 0 < run.directs_waiting <= run.direct_room:
        directs = memories.directs[cluster]
        _queue_directs(chip, run, ops, tables.streams, requests, directs, memories.due[cluster])

    due = memories.due[cluster, run.tick & chip.ring_mask]
    if run.round < run.rounds:
        run.conflict_stalls += 1
    elif run.directs_waiting or due.waiting or chip.cycle < due.ready_at:
        run.late_stalls += 1
    else:
        run.completes = True
