"""Poison, and the wording of every way in which a launch fails."""

import random
from contextlib import suppress

import pytest
from chip.kit import (
    DATA,
    HALT,
    LEFT,
    PE,
    RUN,
    SMALL_CHIP,
    WAIT,
    Bench,
    counts,
    ins,
    li,
    move,
    set_,
)
from chip.random_launches import random_configuration

from cgra.arch import abi
from cgra.arch.context import Stream
from cgra.arch.control import BASE, LEAD, Instruction, stride_setting
from cgra.arch.encoding import encode_configuration
from cgra.arch.errors import RunError

OUT = Stream(8, offset=1024)
BELOW = Stream(8, offset=-8)


def poisoned(bench, name, *operands, guard=False, **fields):
    """Store what an operation makes of LEFT, which loads from below the scratchpad."""
    layout = bench.layout(stages=6).op(LEFT, "load", "one", stage=0, stream=BELOW, to=[PE])
    layout.op(PE, name, *operands, stage=2, to=[(1, 0)], **fields).route((1, 0), PE, (1, -1))
    operands = ((1, 0), "one") if guard else ("one", (1, 0))
    stage = 3 + bench.chip.fabric.latency[name]
    return layout.op((1, -1), "store", *operands, stage=stage, stream=OUT)


@pytest.mark.parametrize(
    ("operation", "wanted"),
    [
        (("select", "one", 9, LEFT), 9),
        (("select", "zero", LEFT, 9), 9),
        (("and", LEFT, "zero"), 0),
        (("mul", "zero", LEFT), 0),
        (("or", LEFT, "one"), 1),
    ],
)
def test_poison_that_cannot_matter_is_harmless(bench, operation, wanted):
    assert bench.compute(poisoned(bench, *operation), [], 1) == [wanted]


def test_an_initial_value_replaces_poison(bench):
    assert bench.compute(poisoned(bench, "add", LEFT, "one", 4, init=1), [], 1) == [5]


@pytest.mark.parametrize("guard", [False, True])
@pytest.mark.parametrize(
    "operation", [("add", LEFT, 1), ("select", LEFT, 1, 1), ("and", LEFT, LEFT), ("mul", LEFT, 2)]
)
def test_storing_poison_is_a_fault(bench, operation, guard):
    message = r"cluster 0, unit\(1,-1\), cycle \d+: a store depends on a value .* bad address"
    with pytest.raises(RunError, match=message):
        bench.compute(poisoned(bench, *operation, guard=guard), [], 1)
    assert bench.compute(poisoned(bench, "mov", 3), [], 1) == [3]


@pytest.mark.parametrize(("terminator", "fails"), [(1, False), (0, True)])
def test_a_search_may_read_past_the_end_of_memory_if_it_stops_first(bench, terminator, fails):
    bench.memory[abi.MEMORY_END - 1] = terminator
    layout = bench.layout(stages=8).op(LEFT, "load", "one", stage=0, stream=Stream(1), to=[PE])
    # A second exit sees the bad bytes of younger iterations before the first one is taken.
    layout.op(PE, "slt", LEFT, "zero", to=[(1, 0)]).op((1, 0), "exit", PE, stage=3)
    layout.route(PE, LEFT, (0, 1)).route((0, 1), PE, (0, 2)).route((0, 2), (0, 1), (0, 3))
    layout.op((0, 3), "exit", (0, 2), stage=5)
    program = bench.use(layout) + move("FETCH", abi.MEMORY_END - 4, 0, bytes=64) + counts(64)
    program += set_(stride_setting(0, 0), 1) + WAIT + RUN + HALT
    if fails:
        with pytest.raises(RunError, match=r"PE\(1,0\), cycle \d+: a loop's exit depends"):
            bench.launch(program)
    else:
        assert bench.launch(program).breakdown["compute"] == 4 + 7


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ([Instruction(200)], "cluster 0, pc 0, cycle 49: .* no such opcode"),
        (ins("load"), "no such opcode"),
        (ins("add", 128), "a register that the controller lacks"),
        (ins("select", imm=-1), "a register that the controller lacks"),
        (ins("BEQ", imm=7), "out of range"),
        (ins("SET", b=9), "out of range"),
        (ins("USE", imm=4), "out of range"),
        (ins("FETCH", imm=16), "out of range"),
        (ins("CONFIGURE", imm=65 << 3), "out of range"),
        (ins("CONFIGURE", imm=1 << 3), "the configuration at 0x0 is not on a line"),
        (ins("USE", imm=1), "entry 1 holds no configuration"),
        (ins("RUN"), "no configuration is in use"),
        (ins("STORE", 3, imm=32761), "address 0x7ff9 is outside the scratchpad"),
        (move("FETCH", DATA, 32760, bytes=9), "pc 3, .* 0x8000 is outside the scratchpad"),
        (move("FETCH", 8, 0, bytes=8) + WAIT + ins("LOAD", imm=7), "0x7 was read from a bad"),
        (ins("STORE", imm=3) + move("WRITE_BACK", 0, 0, bytes=8), "write-back to bad address 0x3"),
        (move("SEND", 0, 0, bytes=8, group_first=1), "group is not within the launch"),
        (li(2, 1) + ins("WAIT", a=2), r"deadlock: .* cluster 0 at pc 1 \(WAIT\)"),
        (ins("BEQ"), r"cycle limit was reached: in cycle 100000 .* at pc 0 \(BEQ\)"),
    ],
)
def test_bad_programs(program, message):
    with pytest.raises(RunError, match=message):
        Bench().launch(program + HALT)


def test_running_off_the_end():
    with pytest.raises(RunError, match=r"pc 1, .* ends without HALT"):
        Bench().launch(ins("nop"))


def test_clusters_that_disagree():
    bench = Bench(*SMALL_CHIP)
    with pytest.raises(RunError, match=r"clusters 0, 2 at pc 2 \(BARRIER\); cluster 1 halted"):
        bench.launch(li(2, 1) + ins("BEQ", a=1, b=2, imm=3) + ins("BARRIER") + HALT, clusters=3)
    program = move("FETCH", DATA, 0, bytes=8, group_size=2)
    with pytest.raises(RunError, match="cluster 1 asks the same multicast for other data"):
        bench.launch(program[:-1] + ins("add", 30, 30, 1) + program[-1:] + HALT, clusters=2)


def test_what_a_smaller_machine_lacks():
    bench = Bench("16pe", "dma.dimensions=1", "controller.loop_levels=2")
    with pytest.raises(RunError, match="has 2 dimensions"):
        bench.launch(move("FETCH", DATA, 0, bytes=8, rows=2) + HALT)
    with pytest.raises(RunError, match="loop level 2"):
        bench.compute(bench.layout(), counts(2, 2, 2))
    with pytest.raises(RunError, match="warm-up iterations is -1"):
        bench.compute(bench.layout(), set_(LEAD, -1))
    with pytest.raises(RunError, match="a launch has 2 clusters; this machine takes 1 to 1"):
        bench.launch(HALT, clusters=2)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda c: c.op((0, 1), "fadd32"), r"PE\(0,1\), slot 0: it does not offer fadd32"),
        (lambda c: c.op(PE, "mul").op(PE, "add", slot=1), "slot 1: two results arrive at once"),
        (lambda c: c.op(PE, "counter"), "counter needs a stage"),
        (lambda c: c.op(PE, "counter", stage=0, imm=4), "counter cannot take 4"),
        (lambda c: c.op(PE, "mov", stage=1), "there is no stage 1"),
        (lambda c: c.op(PE, "mov", a=7), "it reads a missing link"),
        (lambda c: c.op(PE, "mov", out3=1), "it drives a missing link"),
        (lambda c: c.op(LEFT, "load", stage=0), "it has no stream 0"),
        (lambda c: c.op(LEFT, "store", "one", stage=0, stream=BELOW), "outside the scratchpad"),
    ],
)
def test_bad_configurations(build, message):
    bench = Bench()
    with pytest.raises(RunError, match=message):
        bench.compute(build(bench.layout(ii=2)), [])


def test_a_pe_that_cannot_forward_while_it_computes():
    bench = Bench("16pe", "pe.forwards_while_computing=false")
    with pytest.raises(RunError, match="it computes and forwards"):
        bench.compute(bench.layout().op(PE, "mov").route(PE, LEFT, (0, 1)), [])


def test_damaged_bits_run_or_fail_cleanly():
    rng, bench, failures = random.Random(1), Bench(), 0
    config = random_configuration(rng, bench.chip.fabric, risky=False)
    bits = encode_configuration(config, bench.chip.fabric)
    for _ in range(150):
        damaged = bytearray(bits)
        damaged[rng.randrange(len(bits))] ^= 1 << rng.randrange(8)
        program = bench.load(bytes(damaged), config.ii) + ins("USE") + set_(BASE + 1, DATA)
        program += counts(5) + RUN + move("WRITE_BACK", DATA, 0, bytes=99, rows=2) + HALT
        noise = Instruction(*(rng.randrange(n) for n in (150, 32, 32, 32)), rng.randint(-9, 99))
        program.insert(rng.randrange(len(program)), noise)
        failures += 1
        with suppress(RunError):
            bench.launch(program, limit=5000)
            failures -= 1
    assert 20 < failures < 140
