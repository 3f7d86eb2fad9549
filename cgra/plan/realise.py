"""Mapping a plan's kernels, and fixing its layouts."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from cgra.kernel.body import Kernel, MemoryOp
from cgra.kernel.lower import Lowered
from cgra.mapper.errors import MappingError
from cgra.mapper.graph import Graph
from cgra.mapper.mapping import Mapping as GraphMapping
from cgra.nest.rounding import ceil_div
from cgra.nest.tree import Unsupported
from cgra.nest.value import Value
from cgra.plan.banking import Replay, bank_uses, guessed_times, layout_numbers, tune
from cgra.plan.layout import Layout, Padding, lay_out, no_padding
from cgra.plan.limits import with_limits
from cgra.plan.profile import draft_of
from cgra.plan.split import FEW_CONFLICTS, kernel_cycles, score
from cgra.plan.steps import Candidate, Context, MappedKernel, Phase, Repeat, Series, Step
from cgra.plan.tiling import Tiling

# Another candidate is mapped only if it promises to be this much better than what there is.
_WORTH_A_TRY = 0.97
# In nodes, over all the mappings of a kernel's candidates.
_MAPPING_BUDGET, _SMALLEST_CHARGE = 1500, 100
# Mappings of one candidate, while its share of conflicts is small enough to be bad luck.
_MOST_FITTINGS, _HOPELESS_CONFLICTS = 3, 0.15

Mapper = Callable[[Graph, int | None, int], GraphMapping]


class DoesNotMap(Unsupported):
    """The mapper gave up on a kernel of `nodes` nodes, with one copy of its body."""

    def __init__(self, message: str, nodes: int) -> None:
        super().__init__(message)
        self.nodes = nodes


@dataclass(frozen=True)
class Realiser:
    """`mapper` takes a graph, the highest II that is of any use, and the attempt's number."""

    context: Context
    mapper: Mapper

    def step(self, step: Step, numbers: Mapping[Value, int]) -> Step:
        """`numbers` are the addresses and pitches of the buffers around the step."""
        match step:
            case Repeat():
                body = tuple(self.step(each, numbers) for each in step.body)
                return replace(step, body=body, cycles=_rescaled(step.cycles, step.body, body))
            case Series():
                steps = tuple(self.step(each, numbers) for each in step.steps)
                return replace(step, steps=steps, cycles=_rescaled(step.cycles, step.steps, steps))
            case Phase(work=Repeat() | Series() as repeat):
                layout = self._odd_layout(step)
                work = self.step(repeat, layout_numbers(layout, numbers))
                assert isinstance(work, Repeat | Series)
                cycles = step.cycles + (work.cycles - repeat.cycles) / step.tiling.clusters
                return replace(step, work=work, layout=layout, cycles=cycles)
            case Phase(work=tuple() as candidates):
                return self._best(step, candidates, numbers)
        return step

    def _odd_layout(self, phase: Phase) -> Layout:
        """For buffers that several kernels share: an odd pitch spreads a column over the banks."""
        banks, scope = self.context.machine.scratchpad.banks, phase.scope
        plain = lay_out(no_padding(phase.buffers), phase.tiling, scope.start, banks)
        padding: Padding = {
            buffer: (n * 5, *(plain.pitches[a.near_pitch] // 8 | 1 for a in buffer.axes[1:]))
            for n, buffer in enumerate(phase.buffers)
        }
        padded = lay_out(padding, phase.tiling, scope.start, banks)
        return plain if padded.end > scope.end or "banking" in self.context.disabled else padded

    def _best(
        self, phase: Phase, candidates: tuple[Candidate, ...], numbers: Mapping[Value, int]
    ) -> Phase:
        best: tuple[float, Phase] | None = None
        failure = Unsupported()
        pending, spent = list(candidates), 0
        while pending and (spent < _MAPPING_BUDGET or not best):
            candidate = pending.pop(0)
            promise = score(candidate.tiling.cycles, candidate.forecast)
            if best and promise > _WORTH_A_TRY * best[0]:
                break
            try:
                for mapped in self._mappings(phase, candidate, numbers, not (pending or best)):
                    spent += candidate.forecast.nodes + _SMALLEST_CHARGE
                    best = mapped if not best or mapped[0] < best[0] else best
            except (MappingError, Unsupported) as error:
                nodes = candidate.forecast.nodes
                failure = error if isinstance(error, Unsupported) else DoesNotMap(str(error), nodes)
                smaller = [c for c in pending if c.forecast.nodes < 0.8 * nodes]
                pending = smaller or pending[-1:]
        if best is None:
            raise failure
        return replace(best[1], cycles=best[1].cycles + phase.cycles - candidates[0].tiling.cycles)

    def _mappings(
        self, phase: Phase, candidate: Candidate, numbers: Mapping[Value, int], last: bool
    ) -> Iterator[tuple[float, Phase]]:
        """Scored. While banks conflict, the layout and the mapping are fitted to each other."""
        context, recipe, tiler = self.context, candidate.recipe, candidate.tiler
        finished = with_limits(tiler, candidate.tiling)
        if not finished:
            raise Unsupported("the host cannot check that its data fits the scratchpad")
        tiling, checks = finished
        phase = replace(phase, buffers=tiler.buffers, size_checks=tuple(checks))
        draft = draft_of(recipe, context.fabric)
        kernel, lowered = draft.kernel, draft.lowered
        planned = zip(candidate.tiling.caps, tiler.counts, recipe.unroll, strict=True)
        counts = [min(ceil_div(min(cap or n, n), lanes), 4096) for cap, n, lanes in planned][::-1]
        banker = _Banker(kernel, counts, tiling, phase, numbers, context)

        forecast, padding = candidate.forecast, no_padding(tiler.buffers)
        banking = "banking" not in context.disabled
        if banking:
            guess = guessed_times(list(lowered.nodes), counts, forecast.ii)
            padding = banker.tune(guess, forecast.ii, padding)[0]
        for attempt in range(_MOST_FITTINGS):
            lowered = banker.annotate(lowered, padding) if banking else lowered
            highest = None if last else forecast.ii * 3 // 2 + 2
            mapping = self.mapper(lowered.graph, highest, attempt)
            if banking:
                times = {access: mapping.times[node] for access, node in lowered.nodes.items()}
                padding, conflicts = banker.tune(times, mapping.ii, padding)
                forecast = replace(forecast, stall=forecast.other_stall + conflicts)
            forecast = replace(forecast, ii=mapping.ii, depth=(mapping.stages - 1) * mapping.ii + 2)
            work = kernel_cycles(phase.band, recipe.unroll, forecast, context)
            timed = tiler.retimed(candidate.tiling, work)
            mapped = replace(
                phase,
                tiling=replace(tiling, memory_bound=timed.memory_bound),
                work=MappedKernel(kernel, lowered, mapping, math.prod(recipe.unroll)),
                cycles=timed.cycles,
                layout=banker.layout(padding),
            )
            yield score(timed.cycles, forecast), mapped
            if not banking or not FEW_CONFLICTS < forecast.conflict_share < _HOPELESS_CONFLICTS:
                return


def _rescaled(cycles: float, before: tuple[Step, ...], after: tuple[Step, ...]) -> float:
    return cycles * (1 + sum(s.cycles for s in after)) / (1 + sum(s.cycles for s in before))


@dataclass(frozen=True)
class _Banker:
    kernel: Kernel
    counts: list[int]
    tiling: Tiling
    phase: Phase
    numbers: Mapping[Value, int]
    context: Context

    def layout(self, padding: Padding) -> Layout:
        banks = self.context.machine.scratchpad.banks
        return lay_out(padding, self.tiling, self.phase.scope.start, banks)

    def tune(
        self, times: Mapping[MemoryOp, int], ii: int, padding: Padding
    ) -> tuple[Padding, float]:
        symbols = list(layout_numbers(self.layout(padding), {}))
        banks, scope = self.context.machine.scratchpad.banks, self.phase.scope
        samples = self.context.facts.estimates.samples(scope.path)
        replay = Replay(self.kernel, times, ii, self.counts, symbols, self.numbers, samples, banks)
        return tune(replay, padding, self.tiling, scope.start, scope.end)

    def annotate(self, lowered: Lowered, padding: Padding) -> Lowered:
        numbers = layout_numbers(self.layout(padding), self.numbers)
        uses = bank_uses(self.kernel, self.counts, numbers, self.context.machine)
        nodes = list(lowered.graph.nodes)
        for access, number in lowered.nodes.items():
            if access.place.memory == "scratchpad":
                nodes[number] = replace(nodes[number], bank=uses[access])
        return replace(lowered, graph=replace(lowered.graph, nodes=nodes))
