"""Chooses an order for a nest, and which of its parallel loops a processor's threads share."""

from dataclasses import dataclass
from functools import cached_property, reduce

from cgra.analysis.estimates import LoopStack
from cgra.analysis.ranges import Check
from cgra.nest.build import op, substitute, word
from cgra.nest.tree import Access, Loop, children
from cgra.nest.value import I64, Value, symbol
from cgra.parallel.orders import Order, Orders, Phase
from cgra.parallel.work import LEAST_SHARED, Work, is_fixed
from cgra.plan.host_cost import iteration_instructions

# In a plan's time: how many threads the processor turns out to have.
THREADS = symbol(I64, "threads")
# Both estimates are rough, so the source's order and the outer loop win unless they lose by this.
_DOUBT = 1.5


@dataclass(frozen=True)
class Processor:
    """Times are in instructions of one CPU core."""

    threads: int  # that are likely to run at once
    levels: int  # how many loops they share at a time
    instruction_time: int  # on one of them
    phase_time: int  # to start them and to wait for them
    serial_time: int  # to start on accesses between two phases


CPU = Processor(threads=16, levels=1, instruction_time=1, phase_time=6_000, serial_time=0)
GPU = Processor(
    threads=16_384, levels=3, instruction_time=20, phase_time=20_000, serial_time=20_000
)


@dataclass(frozen=True, eq=False)
class Sharing:
    order: Order
    phases: dict[Loop, Phase]  # by their outermost loops
    time: Value

    @cached_property
    def checks(self) -> list[Check]:
        own = (check for phase in self.phases.values() for check in phase.checks)
        return list(dict.fromkeys([*self.order.checks, *own]))


def share(orders: Orders, processor: Processor, always: bool = False) -> Sharing | None:
    """The fastest way that has a parallel loop. With `always`, no loop is too short to be one."""
    chooser = _Chooser(orders.as_written, processor, always)
    best = chooser.sharing()
    time = chooser.likely(best.time) if best.phases else float("inf")
    if time < _DOUBT * chooser.least_time():
        return best
    for order in orders.others:
        chooser = _Chooser(order, processor, always)
        other = chooser.sharing()
        doubt = 1 if best.order.style else _DOUBT
        if other.phases and doubt * chooser.likely(other.time) < time:
            best, time = other, chooser.likely(other.time)
    return best if best.phases else None


class _Chooser:
    def __init__(self, order: Order, processor: Processor, always: bool) -> None:
        self.order, self.processor, self.always = order, processor, always
        self.work, self.root = Work(order.facts), order.facts.nest.loop

    def sharing(self) -> Sharing:
        return Sharing(self.order, *self._choose((self.root,)))

    def likely(self, time: Value) -> float:
        number = self.order.facts.estimates.number
        return max(number(substitute(time, {THREADS: word(self.processor.threads)})) or 0, 1)

    def least_time(self) -> float:
        """If all its work were one phase."""
        processor, work = self.processor, self.likely(self.work.total((self.root,)))
        return processor.phase_time + work * processor.instruction_time / processor.threads

    def _choose(self, path: LoopStack) -> tuple[dict[Loop, Phase], Value]:
        processor, loop, work = self.processor, path[-1], self.work.total(path)
        alone = op("mul", work, processor.instruction_time)
        # On a GPU even a short loop is better shared than left to one thread.
        is_short = is_fixed(loop) and work.signed < LEAST_SHARED and not processor.serial_time
        phase = None if is_short and not self.always else self.order.phase(path, processor.levels)
        if phase:
            loops = [level.loop for level in phase.band.levels]
            trips = (self.work.trips((*path, *loops[1 : n + 1])) for n in range(len(loops)))
            width = op("smax", op("smin", reduce(lambda a, b: op("mul", a, b), trips), THREADS), 1)
            time = op("add", op("sdiv", alone, width), processor.phase_time)
            if self.likely(width) * _DOUBT > processor.threads:
                return {loop: phase}, time
        inner = [self._choose((*path, child)) for child in children(loop)]
        phases = {key: found for own_phases, _ in inner for key, found in own_phases.items()}
        steps = round(iteration_instructions(loop))
        steps += processor.serial_time * any(isinstance(x, Access) for x in loop.body)
        stepwise = self.work.repeated(path, steps, *(own_time for _, own_time in inner))
        if phase and not (phases and _DOUBT * self.likely(stepwise) < self.likely(time)):
            return {loop: phase}, time
        return phases, stepwise if phases else op("add", alone, processor.serial_time)
