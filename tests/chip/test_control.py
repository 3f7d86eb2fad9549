"""The timing and effects of launches, controllers and DMA, worked out by hand."""

import numpy as np
import pytest
from chip.kit import (
    DATA,
    HALT,
    RUN,
    SMALL_CHIP,
    TRANSFER,
    WAIT,
    Bench,
    counts,
    ins,
    li,
    move,
    shape,
)

LATENCY = 32


def only(cluster, program):
    """Skip a straight piece of program, which must come first, on every other cluster."""
    return li(28, cluster) + ins("BNE", a=1, b=28, imm=len(program) + 2) + program


def transfers(kind, count, far=DATA, **fields):
    """The cycles of some equal transfers, from the first one's instruction to the end of WAIT."""
    program = move(kind, far, 4096, **fields)
    return program + program[-1:] * (count - 1) + WAIT, len(program) - 1


def test_a_launch_pays_for_its_program_only_when_a_cluster_lacks_it(engine):
    bench, program = Bench(*SMALL_CHIP, engine=engine), ins("nop") * 8 + HALT
    first = bench.launch(program, clusters=2)
    assert first.breakdown == {
        "config": 2 + LATENCY + 9,
        "dma": 0,
        "compute": 0,
        "stall": 0,
        "sync": 32,
    }
    assert bench.launch(program, clusters=1).cycles == 32 + 9
    assert bench.launch(program, range(9), clusters=2).cycles == 32 + 9 + 2 + LATENCY
    assert bench.launch(program, clusters=3).cycles == first.cycles


def test_a_loop_sums_its_arguments_on_each_cluster(engine):
    bench = Bench(*SMALL_CHIP, engine=engine)
    program = ins("add", 4, 4, 2) + ins("add", 5, 5, imm=1) + ins("BLT", a=5, b=3, imm=0)
    program += ins("add", 4, 4, 1) + ins("add", 0, 4) + ins("STORE", 3, b=4) + shape(bytes=8)
    program += ins("shl", 6, 1, imm=3) + ins("add", 6, 6, imm=DATA) + ins("WRITE_BACK", a=6) + HALT
    for _ in range(2):
        result = bench.launch(program, [1 << 40, 3], clusters=4)
        assert bench.read(DATA, 4) == [(3 << 40) + cluster for cluster in range(4)]
        assert sum(result.breakdown.values()) == result.cycles


@pytest.mark.parametrize(
    ("name", "cycles"), [("mul", 1), ("fadd32", 3), ("flt64", 1), ("udiv", 12), ("LOAD", 2)]
)
def test_how_long_an_instruction_holds_the_controller(bench, name, cycles):
    assert bench.cycles(ins(name, 2) * 5) == 5 * cycles


def test_a_slower_controller(engine):
    assert (
        Bench("16pe", "controller.cycles_per_instruction=3", engine=engine).cycles(li(2, 1) * 5)
        == 15
    )


def test_controller_loads_extend(bench):
    program = li(2, -2) + ins("STORE", 1, b=2, imm=7) + ins("LOAD", 3, b=1, imm=7)
    program += (
        ins("LOAD", 4, b=5, imm=7) + ins("STORE", 3, b=3, imm=16) + ins("STORE", 3, b=4, imm=24)
    )
    bench.launch(program + move("WRITE_BACK", DATA, 16, bytes=16) + HALT)
    assert bench.read(DATA, 2) == [0xFFFE, -2]


def test_a_barrier_waits_for_the_slowest(engine):
    bench = Bench(*SMALL_CHIP, engine=engine)
    assert bench.cycles(only(2, ins("nop") * 10) + ins("BARRIER"), clusters=3) == 2 + 10 + 1 + 16


@pytest.mark.parametrize("kind", ["FETCH", "WRITE_BACK"])
@pytest.mark.parametrize(
    ("count", "box", "lines"),
    [
        (1, {"bytes": 64}, 1),
        (1, {"bytes": 64, "far": DATA + 1}, 2),
        (5, {"bytes": 256}, 20),
        (1, {"bytes": 8, "rows": 3, "planes": 4, "far_row_pitch": -8}, 12),
    ],
)
def test_transfers_keep_a_line_a_cycle(bench, kind, count, box, lines):
    program, setup = transfers(kind, count, **box)
    assert bench.cycles(program) == setup + 1 + lines + LATENCY + 1


def test_an_empty_box_is_done_at_once(bench):
    program, setup = transfers("FETCH", 1, bytes=64, rows=0)
    assert bench.cycles(program) == setup + 3


@pytest.mark.parametrize(
    ("override", "group", "lines"),
    [
        ("dma.multicast=true", 1, 40),
        ("dma.multicast=true", 4, 10),
        ("dma.multicast=false", 4, 40),
        ("main_memory.lines_per_cycle=2", 1, 20),
        ("dma.port_bytes=8", 4, 73),
    ],
)
def test_clusters_share_the_lines_and_a_multicast_pays_once(engine, override, group, lines):
    bench = Bench(*SMALL_CHIP, override, engine=engine)
    program, setup = transfers("FETCH", 1, bytes=640, group_size=group)
    assert bench.cycles(program, clusters=4) == setup + 1 + lines + LATENCY + 1


def test_a_full_queue_holds_the_controller(engine):
    program = transfers("FETCH", 3, bytes=640)[0][:-1] + ins("nop") * 100
    roomy, tight = (Bench("16pe", f"dma.queue={n}", engine=engine).cycles(program) for n in (3, 2))
    assert tight - roomy == 9


def test_a_box_with_negative_pitches_and_only_written_bytes_going_back(bench):
    bench.write(DATA, np.arange(64, dtype=np.uint8))
    box = {"rows": 2, "planes": 2, "far_row_pitch": -8, "far_plane_pitch": 32}
    program = move("FETCH", DATA + 8, 0, 1, bytes=2, near_row_pitch=2, near_plane_pitch=4, **box)
    program += WAIT + ins("LOAD", 2, b=3) + ins("STORE", 3, b=2, imm=12)
    # The fetch follows the write-back in the queue, so it sees those bytes.
    program += move("WRITE_BACK", DATA, 0, bytes=32) + move("FETCH", DATA + 12, 64, bytes=8) + WAIT
    program += ins("LOAD", 2, b=3, imm=64) + ins("STORE", 3, b=2, imm=32)
    bench.launch(program + move("WRITE_BACK", DATA + 64, 0, bytes=40) + HALT)
    moved = [8, 9, 0, 1, 40, 41, 32, 33]
    assert bench.read(DATA, 32, np.uint8) == [*range(12), *moved, *range(20, 32)]
    assert bench.read(DATA + 64, 40, np.uint8) == [0] * 32 + moved


@pytest.mark.parametrize("multicast", ["true", "false"])
def test_send_reaches_its_group_after_the_fetch_before_it(engine, multicast):
    bench = Bench(*SMALL_CHIP, f"dma.multicast={multicast}", engine=engine)
    bench.write(DATA + 64, np.array([77]))
    send = move("SEND", 200, 0, 1, bytes=8, group_first=1, group_step=2, group_size=2)
    program = only(2, move("FETCH", DATA + 64, 0, bytes=8) + send + WAIT) + ins("BARRIER")
    program += ins("LOAD", 2, b=3, imm=200) + ins("STORE", 3, b=2) + shape(bytes=8)
    program += ins("shl", 6, 1, imm=3) + ins("add", 6, 6, imm=DATA) + ins("WRITE_BACK", a=6) + HALT
    bench.launch(program, clusters=4)
    assert bench.read(DATA, 4) == [0, 77, 0, 77]
    assert bench.chip.activity.lines["send"] == (1 if multicast == "true" else 2)


def test_clear_zeroes_bytes_and_written_bits_without_the_shared_line(bench):
    program, setup = transfers("CLEAR", 1, bytes=640)
    assert bench.cycles(program) == setup + 1 + 10 + 1
    bench.write(DATA, np.array([5, 5]))
    program = li(2, -1) + ins("STORE", 3, b=2) + move("CLEAR", 0, 0, bytes=7) + WAIT
    program += (
        ins("LOAD", 3, b=3) + ins("STORE", 3, b=3, imm=8) + move("WRITE_BACK", DATA, 0, bytes=16)
    )
    bench.launch(program + HALT)
    assert bench.read(DATA, 2) == [(-1 << 56) + 5, -1 << 56]


def test_configurations_stay_resident_until_evicted(bench):
    short, long = bench.layout(ii=2), bench.layout(ii=20)

    def time(program):
        result = bench.launch(program + HALT)
        assert result.breakdown["dma"] == 0
        return result.cycles - 32 - (1 + LATENCY) - 1

    assert time(bench.use(short)) == 3 + 1 + LATENCY + 2 + 2 + 1
    assert time(bench.use(long, 1, 2)) == 3 + 1 + LATENCY + 2 + 20 + 1
    assert time(bench.use(short)) == 3 + 1 + 1
    time(bench.use(long, 2, 1))
    assert time(bench.use(short)) > LATENCY


@pytest.mark.parametrize(("first", "waits"), [(2, False), (1, True)])
def test_a_configuration_loads_under_a_run_unless_it_evicts_it(bench, first, waits):
    program = bench.use(bench.layout(ii=2)) + counts(100) + ins("RUN")
    result = bench.launch(program + bench.use(bench.layout(ii=3), 1, first) + RUN + HALT)
    assert result.breakdown["compute"] == 500
    assert (result.breakdown["config"] > 3 * LATENCY) == waits


def test_configure_all_pays_once_even_if_some_clusters_hold_it(engine):
    bench = Bench(*SMALL_CHIP, engine=engine)
    program = bench.configure(bench.layout(), kind="CONFIGURE_ALL") + ins("USE") + RUN + HALT
    for clusters, lines in (2, 1), (4, 2), (4, 2):
        assert bench.launch(program, clusters=clusters).breakdown["compute"] == 1
        assert bench.chip.activity.lines["configuration"] == lines


def test_transfers_run_beside_the_array(bench):
    program = bench.use(bench.layout()) + counts(500) + ins("RUN")
    result = bench.launch(
        program + move("FETCH", DATA, 0, bytes=6400) + ins("WAIT", a=TRANSFER) + HALT
    )
    assert (result.breakdown["compute"], result.breakdown["dma"]) == (500, 0)
