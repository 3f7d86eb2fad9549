"""A phase as the body of a GPU kernel: each thread runs one iteration of each block that it gets.

Blocks are numbered along one dimension, and a kernel steps through them, so any grid will do.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cgra.analysis.band import Level
from cgra.analysis.reductions import neutral
from cgra.nest.build import Substitution, all_of, divided_up, op, select, word
from cgra.nest.poly import Poly
from cgra.nest.tree import Carried, Loop, Statement, Store, accesses, rewrite
from cgra.nest.value import I64, TRUE, Value, symbol
from cgra.parallel.orders import Phase
from cgra.parallel.routine import (
    SHARED,
    WORD_BYTES,
    array,
    call,
    computed,
    packed,
    unpacked,
    word_at,
)

BLOCK_THREADS, WARP = 256, 32
SECTOR_BYTES = 32  # the least that a GPU's memory moves
THREAD, BLOCK, GRID = (symbol(I64, name) for name in ("thread", "block", "grid"))
POSITION = (
    computed(THREAD, "__nvvm_read_ptx_sreg_tid_x()"),
    computed(BLOCK, "__nvvm_read_ptx_sreg_ctaid_x()"),
    computed(GRID, "__nvvm_read_ptx_sreg_nctaid_x()"),
)
BARRIER = call("__syncthreads()")


@dataclass(frozen=True)
class Block:
    """What one thread does in one block. Statements that it must not run are guarded."""

    number: Value  # the symbol for which block this is
    count: Value  # of blocks
    lanes: dict[Value, int]  # the thread's coordinates with their extents, the fastest first
    body: list[Statement]
    totals: list[Carried]
    change: Substitution  # from the phase's values to the thread's


def block_of(phase: Phase) -> Block:
    levels = sorted(phase.band.levels[::-1], key=lambda level: -_coalescing(level, phase))
    width = min(_covering(levels[0].count), WARP) if len(levels) > 1 else BLOCK_THREADS
    sizes = [width, BLOCK_THREADS // width, *[1] * len(levels)]
    number, change, lanes = symbol(I64, "tile"), Substitution(), dict[Value, int]()
    rest, count = number, word(1)
    for level, size in zip(levels, sizes, strict=False):
        blocks = divided_up(level.count, size)
        index = rest if level is levels[-1] else op("urem", rest, blocks)
        rest, count = op("udiv", rest, blocks), op("mul", count, blocks)
        lane = symbol(I64, "xy"[len(lanes)]) if size > 1 else word(0)
        lanes |= {lane: size} if size > 1 else {}
        change[level.loop.counter] = op("add", op("mul", index, size), lane)
    root = phase.band.root
    body, nexts = _one_iteration([level.loop for level in phase.band.levels], TRUE, change)
    totals = [
        replace(carried, init=neutral(phase.totals[carried.value], carried.value.type), next=new)
        for carried, new in zip(root.carried, nexts, strict=True)
    ]
    return Block(number, count, lanes, body, totals, change)


def _covering(count: Value) -> int:
    return 1 << (count.bits - 1).bit_length() if count.is_const else WARP


def _coalescing(level: Level, phase: Phase) -> int:
    """How many more of the accesses would have neighbouring threads on neighbouring elements."""
    score = 0
    for access in accesses([phase.band.root]):
        stride = Poly.of(access.address).coefficient(level.loop.counter)
        is_near = 0 < abs(stride.constant or 0) <= SECTOR_BYTES
        score += (1 if is_near else -1) * bool(stride) * (1 + isinstance(access, Store))
    return score


def _one_iteration(
    levels: Sequence[Loop], acts: Value, change: Substitution
) -> tuple[list[Statement], list[Value]]:
    """Of loops whose counters are given. Also what the first carries after it."""
    loop, *deeper = levels
    assert loop.count
    acts = all_of(acts, op("slt", change(loop.counter), change(loop.count)))
    body: list[Statement] = []
    for statement in loop.body:
        if deeper and statement is deeper[0]:
            for carried in statement.carried:
                change[carried.value] = change(carried.init)
            inner, nexts = _one_iteration(deeper, all_of(acts, change(statement.guard)), change)
            for carried, new in zip(statement.carried, nexts, strict=True):
                change[carried.result] = new
            body += inner
        else:
            own = rewrite(statement, change)
            body.append(replace(own, guard=all_of(acts, own.guard)))
    return body, [select(acts, change(x.next), change(x.value)) for x in loop.carried]


def over_blocks(block: Block, body: Sequence[Statement]) -> list[Statement]:
    """The loop in which a block of threads takes its share of the blocks."""
    coordinates, stride = [], 1
    for lane, size in block.lanes.items():
        coordinates.append(computed(lane, "{}", op("urem", op("udiv", THREAD, stride), size)))
        stride *= size
    turn = symbol(I64, "turn")
    number = computed(block.number, "{}", op("add", op("mul", turn, GRID), BLOCK))
    turns = divided_up(op("sub", block.count, BLOCK), GRID)
    guard = op("slt", BLOCK, block.count)
    return [*coordinates, Loop(turn, turns, (number, *body), tuple(block.totals), guard=guard)]


def block_totals(block: Block, phase: Phase, parts: Value) -> list[Statement]:
    """Adds up the threads' totals pairwise, and leaves the block's at its place in `parts`."""
    if not block.totals:
        return []
    each = len(block.totals)
    cells, declaration = array(SHARED, "totals", BLOCK_THREADS * each * WORD_BYTES)
    level = symbol(I64, "level")
    gap = op("lshr", word(BLOCK_THREADS // 2), level)

    def read(thread: Value, guard: Value) -> tuple[list[Value], list[Statement]]:
        values = [symbol(total.value.type, "total") for total in block.totals]
        return values, unpacked(values, word_at(cells, op("mul", thread, each)), guard)

    own, acts = word_at(cells, op("mul", THREAD, each)), op("slt", THREAD, gap)
    (left, loads), (right, more) = read(THREAD, acts), read(op("add", THREAD, gap), acts)
    names = (phase.totals[total.value] for total in block.totals)
    sums = [op(name, a, b) for name, a, b in zip(names, left, right, strict=True)]
    step = (*loads, *more, *packed(sums, own, acts), BARRIER)
    is_first = op("eq", THREAD, 0)
    final, last_loads = read(word(0), is_first)
    return [
        declaration,
        *packed([total.result for total in block.totals], own),
        BARRIER,
        Loop(level, word(BLOCK_THREADS.bit_length() - 1), step),
        *last_loads,
        *packed(final, word_at(parts, op("mul", BLOCK, each)), is_first),
    ]
