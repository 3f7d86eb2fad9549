"""One cycle of the chip, in the order that gives every part the state at the cycle's start.

Reads come before writes: the DMA's reads, then the array's and the controller's accesses, and last
the lines that land.
"""

from cgra.arch.jit import entry, inlined, inner
from cgra.sim.chip.banks import serve
from cgra.sim.chip.compiled import issue, latch
from cgra.sim.chip.controller import step_controllers
from cgra.sim.chip.dma import arbitrate, land
from cgra.sim.chip.sequencer import next_tick
from cgra.sim.chip.state import Doing, Record, State

# The shared parts of a cycle. An array engine issues after the first and latches after the second.
BEGIN, SERVE, END = 1, 2, 4
_ENGINE = 8
WHOLE = BEGIN | SERVE | END | _ENGINE


@inlined
def _begin(state: State) -> None:
    chip = state.chip[0]
    chip.progress = False
    for run in state.arrays.runs[: chip.clusters]:
        queued = run.directs_in - run.directs_out
        run.direct_room = chip.direct_queue - queued
        run.busy = run.running != 0 or queued != 0 or chip.cycle < run.direct_done_at
        run.issuing = run.running != 0 and not run.stalled
        run.completes = False
        chip.progress |= run.busy
    arbitrate(chip, state.movers, state.arrays, state.memories)


@inner
def _step_arrays(state: State, with_engine: int) -> None:
    chip = state.chip[0]
    for cluster in range(chip.clusters):
        run = state.arrays.runs[cluster]
        if run.issuing and with_engine:
            issue(chip, state.tables, state.arrays, cluster)
        if run.running:
            serve(chip, state.tables, state.arrays, state.memories, cluster)
        if run.completes and with_engine:
            latch(chip, state.tables, state.arrays, cluster)


@inlined
def _end(state: State) -> None:
    chip, arrays = state.chip[0], state.arrays
    for cluster in range(chip.clusters):
        run = arrays.runs[cluster]
        run.stalled = run.running != 0 and not run.completes
        if run.completes:
            state.tables.issues[run.first_slot + run.slot, cluster] += 1
            next_tick(chip, run, arrays.iterations[cluster], cluster)
        elif run.busy and not run.running:
            run.late_stalls += 1
    step_controllers(state)
    land(chip, state.movers, state.memories, state.tables.configs)
    for cluster in range(chip.clusters):
        run, controller = arrays.runs[cluster], state.controllers[cluster]
        doing = controller.doing
        if run.busy:
            doing = Doing.COMPUTE.value if run.completes else Doing.STALL.value
        controller.spent[doing] += 1
        state.doings[chip.cycle - chip.stretch_start, cluster] = doing
    chip.cycle += 1


@inlined
def _needs_python(chip: Record) -> bool:
    return bool(
        chip.fault or chip.wants_decode or not chip.progress or chip.halted == chip.clusters
    )


@entry
def advance(state: State, parts: int, stop: int) -> bool:
    """Run these parts of a cycle, and repeat up to cycle `stop` if they are the whole of one.

    Returns whether the launch has ended, failed, come to a halt or met a new configuration.
    """
    chip = state.chip[0]
    while True:
        if parts & BEGIN:
            _begin(state)
        if parts & SERVE:
            _step_arrays(state, parts & _ENGINE)
        if parts & END:
            _end(state)
        if parts != WHOLE or chip.cycle >= stop or _needs_python(chip):
            return _needs_python(chip)
