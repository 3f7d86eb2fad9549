"""Links, registers, hardware loops, streams and banks, on hand-written configurations."""

import numpy as np
import pytest
from chip.kit import DATA, HALT, LEFT, PE, RIGHT, RUN, WAIT, Bench, counts, ins, move, set_

from cgra.arch.context import Stream
from cgra.arch.control import BASE, LEAD, TAIL, stride_setting

OUT = Stream(8, offset=1024)


def strides(*values, pattern=0):
    return [i for level, v in enumerate(values) for i in set_(stride_setting(pattern, level), v)]


def record(bench, name, *operands, stream=OUT, **fields):
    """Store, for each iteration, what one operation gives."""
    layout = bench.layout(stages=2).op(PE, name, *operands, stage=0, to=[LEFT], **fields)
    return layout.op(LEFT, "store", "one", PE, stage=1, stream=stream)


@pytest.mark.parametrize("hop", [1, 3])
def test_a_word_takes_the_link_latency_for_each_hop(engine, hop):
    bench = Bench("16pe", f"links.latency={hop}", engine=engine)
    layout = bench.layout(stages=5 * hop + 3).op(
        LEFT, "load", "one", stage=0, stream=Stream(8), to=[PE]
    )
    layout.route(PE, LEFT, (0, 1)).op((0, 1), "mul", PE, -3, to=[(0, 2)])
    layout.route((0, 2), (0, 1), (0, 3)).route((0, 3), (0, 2), RIGHT)
    layout.op(RIGHT, "store", "one", (0, 3), stage=5 * hop + 2, stream=Stream(8, offset=1032))
    assert bench.compute(layout, counts(4) + strides(8), 5, [1, 2, 3, 4]) == [0, -3, -6, -9, -12]
    assert bench.result.breakdown["compute"] == 4 + 5 * hop + 2


def test_a_link_holds_its_word_for_one_cycle_only(bench):
    layout = bench.layout(ii=3).op(PE, "mov", 7, to=[LEFT])
    layout.op(LEFT, "store", "one", PE, slot=1, stage=0, stream=OUT)
    layout.op(LEFT, "store", "one", PE, slot=2, stage=0, stream=Stream(8, offset=1032))
    assert bench.compute(layout, [], 2) == [7, 0]


def test_rotating_registers_delay_a_value_and_parameters_stay(bench):
    layout = bench.layout(stages=6).op((0, 1), "counter", stage=0, to=[PE])
    layout.tile(PE, rotating=4, parameters=(9, 5)).route(PE, (0, 1), "r3")
    layout.op(PE, "add", "r0", "r14", to=[LEFT]).op(LEFT, "store", "one", PE, stage=5, stream=OUT)
    setup = ins("PARAMETER", 5, imm=100) + ins("PARAMETER", 9, imm=-1) + counts(6) + strides(8)
    assert bench.compute(layout, setup, 6) == [100, 101, 102, 103, 104, 105]


def test_two_ports_can_swap_registers(bench):
    layout = record(bench, "mov", "r15").tile(PE, parameters=(0, 1))
    layout.route(PE, "r15", "r14").route(PE, "r14", "r15")
    setup = ins("PARAMETER", 0, imm=4) + ins("PARAMETER", 1, imm=6) + counts(3) + strides(8)
    assert bench.compute(layout, setup, 3) == [4, 6, 4]


@pytest.mark.parametrize(
    ("name", "imm", "wanted"),
    [
        ("counter", 0, [-1, 0, 1, -1, 0, 1]),
        ("counter", 1, [0, 0, 0, 1, 1, 1]),
        ("first", 1, [1, 1, 0, 1, 1, 0]),
        ("first", 2, [1, 1, 0, 0, 0, 0]),
        ("last", 1, [0, 0, 1, 0, 0, 1]),
        ("last", 4, [0, 0, 0, 0, 0, 1]),
        ("live", 2 << 2 | 1, [0, 1, 1, 0, 1, 1]),
        ("live", 3 << 2 | 1, [0, 1, 1, 0, 0, 0]),
    ],
)
def test_loop_state(bench, name, imm, wanted):
    layout = record(bench, name, imm=imm, stream=Stream(8, offset=1032, early=True))
    setup = counts(2, 2) + strides(8, 24) + set_(LEAD, 1) + set_(TAIL + 1, 3)
    assert bench.compute(layout, setup, 6) == wanted


@pytest.mark.parametrize(
    ("conditions", "wanted"),
    [
        ({}, [0, 1, 1, 0, 1, 1]),
        ({"first": 1}, [0, 1, 0, 0, 1, 0]),
        ({"first": 2, "early": True}, [1, 1, 0, 0, 0, 0]),
        ({"last": 2}, [0, 0, 0, 0, 0, 1]),
        ({"lanes": (0, 3, 0, 0)}, [0, 1, 1, 0, 0, 0]),
        ({"lanes": (31, 2, 0, 0)}, [0, 1, 1, 0, 1, 1]),
    ],
)
def test_stream_conditions(bench, conditions, wanted):
    layout = record(bench, "mov", "one", stream=Stream(8, offset=1032, **conditions))
    setup = counts(2, 2) + strides(8, 24) + set_(LEAD, 1) + set_(TAIL + 1, 3)
    assert bench.compute(layout, setup, 6) == wanted


def test_init_restarts_an_accumulator_with_each_row(bench):
    layout = record(bench, "add", "self", "one", 10, init=1)
    assert bench.compute(layout, counts(3, 2) + strides(8, 24), 6) == [11, 12, 13, 11, 12, 13]
    assert bench.result.breakdown["compute"] == 7


def test_a_run_with_a_zero_count_does_nothing(bench):
    assert bench.compute(record(bench, "mov", 5), counts(3, 0), 1) == [0]
    assert bench.result.breakdown["compute"] == 0


def test_an_exit_voids_younger_iterations(bench):
    layout = bench.layout(stages=5).op(LEFT, "load", "one", stage=0, stream=Stream(8), to=[PE])
    layout.op(PE, "exit", LEFT, stage=2).op((1, 0), "mov", 5, to=[(1, -1)])
    layout.op((1, -1), "store", "one", (1, 0), stage=4, stream=OUT)
    assert bench.compute(layout, counts(1000) + strides(8), 5, [0, 0, 1, 1, 0]) == [5, 5, 5, 0, 0]
    assert bench.result.breakdown["compute"] == 3 + 4


def test_end_row_makes_the_next_iteration_the_last_of_its_row(bench):
    layout = record(bench, "counter", stream=Stream(8, pattern=1, offset=1024, last=1))
    layout.stages = 3
    layout.op((1, -1), "load", "one", stage=0, stream=Stream(8), to=[(1, 0)])
    layout.op((1, 0), "end_row", (1, -1), stage=2)
    # Row 2 asks too late, when its last iteration has started: that must not end row 3.
    flags = [1] * 8 + [0, 0, 1, 1, 1, 1, 1, 1] + [0] * 5 + [1] * 3 + [0] * 8
    setup = counts(8, 4) + strides(8, 64) + strides(0, 8, pattern=1)
    assert bench.compute(layout, setup, 4, flags) == [3, 5, 7, 7]


@pytest.mark.parametrize("size", [1, 2, 4, 8])
@pytest.mark.parametrize("signed", [False, True])
def test_accesses_of_every_size_at_every_alignment(bench, size, signed):
    data = bytes(range(120, 144))
    layout = bench.layout(stages=4).route(PE, LEFT, (1, 0)).route((1, 0), PE, (1, -1))
    layout.op(LEFT, "load", "one", stage=0, stream=Stream(size, signed), to=[PE])
    layout.op((1, -1), "store", "one", (1, 0), stage=4, stream=Stream(8, pattern=1, offset=1027))
    layout.stages = 5
    bench.compute(
        layout, counts(16) + strides(1) + strides(8, pattern=1), 17, np.frombuffer(data, "i8")
    )
    pieces = (data[start : start + size] for start in range(16))
    wanted = b"".join(
        int.from_bytes(p, "little", signed=signed).to_bytes(8, "little", signed=signed)
        for p in pieces
    )
    assert bytes(bench.read(DATA + 1024, 136, np.uint8)) == bytes(3) + wanted + bytes(5)


def test_a_store_is_seen_a_cycle_later_and_not_in_its_own(bench):
    layout = bench.layout(ii=4, stages=2).op(
        (1, -1), "store", "one", "one", stage=0, stream=Stream(8)
    )
    for slot in (0, 1):
        layout.op(LEFT, "load", "one", slot=slot, stage=0, stream=Stream(8), to=[f"r{slot}"])
        stream = Stream(8, offset=1024 + 8 * slot)
        layout.op(LEFT, "store", "one", f"r{slot}", slot=2 + slot, stage=0, stream=stream)
    assert bench.compute(layout, [], 2, [42]) == [42, 1]


@pytest.mark.parametrize(
    ("accesses", "stalls"),
    [
        ([("load", 0), ("load", 8), ("store", 16)], 0),
        ([("load", 0), ("load", 64), ("load", 128)], 2),
        ([("load", 0), ("load", 0), ("load", 64), ("load", 64)], 1),
        ([("store", 0), ("store", 0), ("load", 0)], 2),
        ([("load", 4), ("load", 72)], 1),
        ([("load", 4), ("load", 8)], 0),
    ],
)
def test_bank_conflicts(bench, accesses, stalls):
    layout = bench.layout()
    for row, (name, offset) in enumerate(accesses):
        layout.op((row, -1), name, "one", stage=0, stream=Stream(8, offset=offset))
    bench.compute(layout, counts(10))
    assert (bench.result.breakdown["compute"], bench.result.breakdown["stall"]) == (10, 10 * stalls)
    assert bench.chip.activity.conflict_stalls.tolist() == [10 * stalls]


def test_without_streams_the_pattern_is_ignored(engine):
    bench = Bench("16pe", "memory_units.streams=false", engine=engine)
    layout = bench.layout(stages=2).op(PE, "counter", stage=0, to=[LEFT])
    layout.op(LEFT, "scatter", "one", PE, PE, stage=1, stream=Stream(8, offset=1024, shift=3))
    assert bench.compute(layout, counts(3) + strides(800), 3) == [0, 1, 2]


def gather(bench, name, stream):
    latency = bench.chip.fabric.latency[name]
    unit = next(tile for tile in bench.chip.fabric.offering(name))
    place, beside = (unit.row, unit.column), (unit.row, max(unit.column, 0))
    layout = bench.layout(stages=latency + 4)
    layout.op(place, name, "one", "zero", stage=0, stream=stream, to=[beside])
    above = (unit.row - 1, 0)
    layout.route(beside, place, above).route(above, beside, (unit.row - 1, -1))
    out = Stream(8, pattern=1, offset=1024)
    return layout.op((unit.row - 1, -1), "store", "one", above, stage=latency + 2, stream=out)


@pytest.mark.parametrize(
    ("name", "offset", "stalls"),
    [("gather_main", 0, 0), ("gather_main", 60, 0), ("gather_main_now", 0, 33)],
)
def test_direct_loads_stall_only_when_late(bench, name, offset, stalls):
    bench.write(DATA + 4096 + offset, np.array([-5, 0, 0, 0, 0, 0, 0, 0, 6]))
    layout = gather(bench, name, Stream(8, base=1, offset=offset))
    setup = counts(2) + strides(64) + strides(8, pattern=1) + set_(BASE + 1, DATA + 4096)
    assert bench.compute(layout, setup, 2) == [-5, 6]
    assert bench.result.breakdown["stall"] == stalls
    assert bench.chip.activity.late_stalls.tolist() == [stalls]
    assert bench.chip.activity.lines["direct"] == (4 if offset else 2)


def test_direct_accesses_keep_their_order_and_hold_the_run(bench):
    first, second = ((tile.row, tile.column) for tile in bench.chip.fabric.offering("scatter_main"))
    layout = bench.layout()
    layout.op(first, "scatter_main", "one", "zero", "one", stage=0, stream=Stream(2, offset=1))
    layout.op(second, "scatter_main", "one", "zero", "one", stage=0, stream=Stream(2))
    setup = bench.use(layout) + counts(50) + strides(2) + set_(BASE, DATA)
    result = bench.launch(setup + RUN + move("FETCH", DATA, 0, bytes=8) + WAIT + HALT)
    assert bench.read(DATA, 102, np.uint8) == [1, 0] * 50 + [0, 0]
    # A line a cycle (one store straddles two), after a cycle in the queue.
    assert result.breakdown["compute"] + result.breakdown["stall"] == 102


def test_activity_counts_and_timeline(engine):
    bench = Bench(engine=engine, timeline=True)
    bench.compute(record(bench, "counter"), counts(9) + strides(8), 9)
    activity = bench.chip.activity
    assert activity.operations[0].sum(axis=1).nonzero()[0].tolist() == [0, 16]
    assert (activity.operations.sum(), activity.link_words.sum()) == (20, 10)
    assert activity.bank_accesses.tolist() == [[2, 1, 1, 1, 1, 1, 1, 1]]
    assert activity.lines["write_back"] == 2
    spent = dict.fromkeys(bench.result.breakdown, 0)
    for span in activity.timeline:
        spent[span.doing] += span.stop - span.start
    assert spent == bench.result.breakdown
    assert activity.timeline[-1].stop == bench.result.cycles
