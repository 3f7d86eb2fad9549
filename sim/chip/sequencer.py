"""The hardware loops: which iteration is in which stage, and when a run is over."""

from cgra.arch.context import MAX_LANES
from cgra.arch.control import BASE, COUNT, LEAD, MAX_LEVELS, STRIDE, TAIL
from cgra.arch.jit import inlined, inner
from cgra.sim.chip.faults import Fault, fail
from cgra.sim.chip.state import MET, NEVER, Array, Arrays, Record


@inner
def _enter_iteration(run: Record, iterations: Array) -> None:
    """Put the next iteration in stage 0 and count on."""
    iteration = iterations[run.period & (len(iterations) - 1)]
    first = last = offers = 0
    for level in range(MAX_LEVELS):
        counter = run.counters[level]
        at_end = counter == run.counts[level] - 1 or (level == 0 and run.row_ending != 0)
        iteration.counters[level] = counter
        iteration.lanes[level] = run.tails[level] if at_end else NEVER
        offers |= min(max(iteration.lanes[level], 0), MAX_LANES) << (8 * level)
        first += first == level and counter <= 0
        if last == level:
            run.counters[level] = 0 if at_end else counter + 1
            last += at_end
    iteration.first = first
    iteration.last = last
    iteration.offers = MET | offers | first << 32 | last << 40 | (iteration.counters[0] >= 0) << 48
    run.limit = run.period + 1
    run.more = last < MAX_LEVELS
    if last:
        run.counters[0] = -run.lead
        run.row_start = run.limit
        run.row_ending = False


@inner
def start_run(
    chip: Record, arrays: Arrays, cluster: int, controller: Record, config: Record, constants: Array
) -> None:
    run, settings = arrays.runs[cluster], controller.settings
    for level in range(MAX_LEVELS):
        if settings[COUNT + level] < 1:
            return
    for level in range(MAX_LEVELS):
        if level >= chip.levels and settings[COUNT + level] != 1:
            fail(chip, Fault.LEVELS.value, cluster, controller.pc, level)
        run.counts[level] = settings[COUNT + level]
        run.tails[level] = settings[TAIL + level]
        run.counters[level] = 0
    run.lead = settings[LEAD]
    if run.lead < 0:
        fail(chip, Fault.LEAD.value, cluster, controller.pc, run.lead)
    run.counters[0] = -run.lead
    for number in range(len(run.bases)):
        run.bases[number] = settings[BASE + number]
    for pattern in range(len(run.strides) - 1):
        for level in range(MAX_LEVELS):
            run.strides[pattern, level] = settings[STRIDE + pattern * MAX_LEVELS + level]

    # Links and pipelines start empty. Registers keep their values.
    cells, poison = arrays.cells[cluster], arrays.poison[cluster]
    stop = chip.ring_cells + (chip.ring_mask + 1) * chip.tiles
    cells[:stop] = 0
    if run.tainted:
        poison[:stop] = 0
    for number, value in enumerate(constants[config.constants[0] : config.constants[1]]):
        cells[chip.constant_cells + number] = value

    run.first_slot = config.first_slot
    run.ii = config.ii
    run.stages = config.stages
    run.rotating = config.rotating
    run.rotation[:] = 0
    run.tick = run.slot = run.period = run.row_start = run.row_ending = 0
    run.exit_at = run.doubt = NEVER
    run.running = True
    _enter_iteration(run, arrays.iterations[cluster])


@inlined
def next_tick(chip: Record, run: Record, iterations: Array, cluster: int) -> None:
    run.tick += 1
    run.slot += 1
    if run.exit_at < run.limit:
        run.limit = run.exit_at + 1
        run.more = False
    if run.slot < run.ii:
        return
    run.slot = 0
    run.period += 1
    for size in range(2, run.rotating + 1):
        turned = run.rotation[size] + 1
        run.rotation[size] = 0 if turned == size else turned
    if run.more:
        _enter_iteration(run, iterations)
    oldest = run.period - run.stages + 1
    run.running = oldest < run.limit
    # Until its iteration has left the last stage, an older exit may still void a poisoned one.
    if run.doubt < min(oldest, run.limit):
        fail(chip, Fault.POISONED_EXIT.value, cluster, run.doubt_tile, 0)
