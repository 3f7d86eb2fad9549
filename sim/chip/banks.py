"""Serving a tick's memory requests: banks take turns, and the tick completes when all are served.

Each bank serves one word a round: first those that are read, then each store, both in the order of
the tiles. So a tick's loads never see its stores.
"""

import numpy as np

from cgra.arch.machine import BANK_WORD_BYTES
from cgra.sim.chip.compiled import ring_cell, rows
from cgra.sim.chip.direct import extend, in_main_memory
from cgra.sim.chip.faults import Fault, fail
from cgra.sim.chip.jit import inlined, inner
from cgra.sim.chip.state import POISON, WRITTEN, Array, Arrays, Memories, Record, Tables

_EACH_BYTE = 0x0101_0101_0101_0101


@inlined
def _take_turn(run: Record, pieces: Array, piece: Record) -> None:
    ahead = run.bank_load[piece.bank]
    if ahead and not piece.stores:
        for other in pieces[: run.pieces]:
            if other.address // BANK_WORD_BYTES == piece.address // BANK_WORD_BYTES:
                piece.turn = other.turn
                return
    piece.turn = ahead
    run.bank_load[piece.bank] = ahead + 1
    run.bank_accesses[piece.bank] += 1
    run.rounds = max(run.rounds, ahead + 1)


@inlined
def _add_pieces(
    chip: Record, run: Record, pieces: Array, stream: Record, request: Record, cell: int
) -> None:
    position = 0
    while position < stream.size:
        piece, address = pieces[run.pieces], request.address + position
        word = address // BANK_WORD_BYTES
        piece.address = address
        piece.size = min(stream.size - position, BANK_WORD_BYTES - address % BANK_WORD_BYTES)
        piece.position = position
        position += piece.size
        piece.signed = stream.signed & (position == stream.size)
        piece.stores = stream.stores
        piece.value = request.value
        piece.cell = cell
        piece.bank = word % chip.banks if chip.banks & (chip.banks - 1) else word & (chip.banks - 1)
        _take_turn(run, pieces, piece)
        run.pieces += 1


@inlined
def _admit(
    chip: Record, tables: Tables, arrays: Arrays, pieces: Array, cluster: int, ops: Array
) -> None:
    """Check the new requests, and queue those for the scratchpad at their banks."""
    run = arrays.runs[cluster]
    for piece in pieces[: run.pieces]:
        run.bank_load[piece.bank] = 0
    run.pieces = run.round = run.rounds = 0
    for number, op in enumerate(ops):
        stream, request = tables.streams[op.imm], arrays.requests[cluster, number]
        if stream.direct:
            inside = in_main_memory(request.address, stream.size)
        else:
            inside = 0 <= request.address <= chip.scratchpad_bytes - stream.size
        strays = request.acts != 0 and not inside
        cell = ring_cell(chip, run, op)
        if not stream.stores:
            arrays.cells[cluster, cell] = 0
            run.tainted |= strays
            if run.tainted:
                arrays.poison[cluster, cell] = request.poison | strays
        elif request.poison:
            fail(chip, Fault.POISONED_STORE.value, cluster, op.tile, 0)
        elif strays:
            fault = Fault.STORE_MAIN.value if stream.direct else Fault.STORE_RANGE.value
            fail(chip, fault, cluster, op.tile, request.address)
        request.acts &= inside
        if request.acts and stream.direct:
            run.directs_waiting += 1
        elif request.acts:
            _add_pieces(chip, run, pieces, stream, request, cell)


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
def _serve_round(
    run: Record, pieces: Array, words: Array, flags: Array, cells: Array, poison: Array
) -> None:
    for piece in pieces[: run.pieces]:
        if piece.turn != run.round:
            continue
        word, shift = piece.address // BANK_WORD_BYTES, 8 * (piece.address % BANK_WORD_BYTES)
        mask = extend(-1, piece.size, 0) << shift
        if piece.stores:
            value = piece.value >> (8 * piece.position) << shift
            words[word] = words[word] & ~mask | value & mask
            flags[word] = flags[word] & ~mask | WRITTEN * _EACH_BYTE & mask
            continue
        value = extend(words[word] >> shift, piece.size, piece.signed)
        cells[piece.cell] |= value << (8 * piece.position)
        if flags[word] & mask & POISON * _EACH_BYTE:
            poison[piece.cell] = run.tainted = 1
    run.round += 1


@inner
def serve(chip: Record, tables: Tables, arrays: Arrays, memories: Memories) -> None:
    """One cycle of every running cluster's memory system. Sets `completes` unless it stalls."""
    for cluster in range(chip.clusters):
        run = arrays.runs[cluster]
        if not run.running:
            continue
        ops = rows(tables.operations, tables.slots[run.first_slot + run.slot].accesses)
        pieces = memories.pieces[cluster]
        if run.issuing:
            _admit(chip, tables, arrays, pieces, cluster, ops)
        if 0 < run.directs_waiting <= run.direct_room:
            requests, directs = arrays.requests[cluster], memories.directs[cluster]
            _queue_directs(chip, run, ops, tables.streams, requests, directs, memories.due[cluster])
        if run.round < run.rounds:
            words = memories.scratchpads[cluster].view(np.int64)
            flags = memories.flags[cluster].view(np.int64)
            _serve_round(run, pieces, words, flags, arrays.cells[cluster], arrays.poison[cluster])

        due = memories.due[cluster, run.tick & chip.ring_mask]
        if run.round < run.rounds:
            run.conflict_stalls += 1
        elif run.directs_waiting or due.waiting or chip.cycle < due.ready_at:
            run.late_stalls += 1
        else:
            run.completes = True
