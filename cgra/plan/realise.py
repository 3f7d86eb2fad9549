"""Mapping a plan's kernels, and fixing its layouts."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from cgra.kernel.body import Kernel, MemoryOp
from cgra.kernel.lower import Lowered
from cgra.mapper.errors import MappingError
from cgra.mapper.graph import Graph
from cgra.mapper.mapping import Mapping as GraphMapping
from cgra.nest.tree import Unsupported
from cgra.nest.value import Value
from cgra.plan.banking import Replay, bank_uses, guessed_times, layout_numbers, tune
from cgra.plan.layout import Layout, Padding, lay_out, no_padding
from cgra.plan.profile import lowered_kernel
from cgra.plan.split import kernel_cycles, score
from cgra.plan.steps import Candidate, Context, MappedKernel, Phase, Repeat, Sequence, Step
from cgra.plan.tiling import Tiling, ceil_div

# Another candidate is mapped only if it promises to be this much better than what there is.
_WORTH_A_TRY = 0.9
_MOST_TRIES = 3

Mapper = Callable[[Graph, int | None], GraphMapping]


@dataclass(frozen=True)
class Realiser:
    """`mapper` takes a graph and the highest II that is of any use."""

    context: Context
    mapper: Mapper

    def step(self, step: Step, numbers: Mapping[Value, int]) -> Step:
        """`numbers` are the addresses and pitches of the buffers around the step."""
        match step:
            case Repeat():
                body = tuple(self.step(each, numbers) for each in step.body)
                return replace(step, body=body, cycles=_rescaled(step.cycles, step.body, body))
            case Sequence():
                steps = tuple(self.step(each, numbers) for each in step.steps)
                return replace(step, steps=steps, cycles=_rescaled(step.cycles, step.steps, steps))
            case Phase(work=Repeat() as repeat):
                layout = self._odd_layout(step)
                work = self.step(repeat, layout_numbers(layout, numbers))
                assert isinstance(work, Repeat)
                cycles = step.cycles + (work.cycles - repeat.cycles) / step.tiling.clusters
                return replace(step, work=work, layout=layout, cycles=cycles)
            case Phase(work=tuple() as candidates):
                return self._best(step, candidates, numbers)
        return step

    def _odd_layout(self, phase: Phase) -> Layout:
        """For buffers that several kernels share: an odd pitch spreads a column over the banks."""
        banks, scope = self.context.machine.scratchpad.banks, phase.scope
        plain = lay_out(no_padding(phase.buffers), phase.tiling, scope.start, banks)
        padding = {
            buffer: (n * 5, *(1 - plain.pitches[a.near_pitch] // 8 % 2 for a in buffer.axes[1:]))
            for n, buffer in enumerate(phase.buffers)
        }
        padded = lay_out(padding, phase.tiling, scope.start, banks)
        return plain if padded.end > scope.end or "banking" in self.context.disabled else padded

    def _best(
        self, phase: Phase, candidates: tuple[Candidate, ...], numbers: Mapping[Value, int]
    ) -> Phase:
        best: Phase | None = None
        best_score, failure = math.inf, ""
        pending, tries = list(candidates), 0
        while pending and (tries < _MOST_TRIES or not best):
            candidate = pending.pop(0)
            promise = score(candidate.tiling.cycles, candidate.forecast.nodes)
            if promise > _WORTH_A_TRY * best_score:
                break
            tries += 1
            try:
                mapped = self._map(phase, candidate, numbers, last=not (pending or best))
            except (MappingError, Unsupported) as error:
                failure = str(error)
                smaller = [c for c in pending if c.forecast.nodes < 0.8 * candidate.forecast.nodes]
                pending = smaller or pending[-1:]
                continue
            if score(mapped.cycles, candidate.forecast.nodes) < best_score:
                best, best_score = mapped, score(mapped.cycles, candidate.forecast.nodes)
        if best is None:
            raise Unsupported(failure)
        return replace(best, cycles=best.cycles + phase.cycles - candidates[0].tiling.cycles)

    def _map(
        self, phase: Phase, candidate: Candidate, numbers: Mapping[Value, int], last: bool
    ) -> Phase:
        context, recipe, tiler = self.context, candidate.recipe, candidate.tiler
        finished = tiler.finish(candidate.tiling)
        if not finished:
            raise Unsupported("the host cannot check that its data fits the scratchpad")
        tiling, checks = finished
        kernel, lowered = lowered_kernel(recipe, context.fabric)
        sizes = [
            min(cap or n, n) for cap, n in zip(candidate.tiling.caps, tiler.counts, strict=True)
        ]
        counts = [min(n, 4096) for n in map(ceil_div, sizes, recipe.unroll)][::-1]
        banker = _Banker(kernel, counts, tiling, phase, numbers, context)

        padding = no_padding(tiler.buffers)
        if "banking" not in context.disabled:
            guess = guessed_times(list(lowered.nodes), counts, candidate.forecast.ii)
            padding = banker.tune(guess, candidate.forecast.ii, padding)[0]
            lowered = banker.annotate(lowered, padding)
        mapping = self.mapper(lowered.graph, None if last else candidate.forecast.ii * 3 // 2 + 2)
        stall = candidate.forecast.stall
        if "banking" not in context.disabled:
            times = {access: mapping.times[node] for access, node in lowered.nodes.items()}
            padding, conflicts = banker.tune(times, mapping.ii, padding)
            stall = candidate.forecast.other_stall + conflicts

        depth = (mapping.stages - 1) * mapping.ii + 2
        forecast = replace(candidate.forecast, ii=mapping.ii, stall=stall, depth=depth)
        work = kernel_cycles(phase.band, recipe.unroll, forecast, context)
        timed = tiler.retimed(candidate.tiling, work)
        mapped = MappedKernel(kernel, lowered, mapping, math.prod(recipe.unroll))
        return replace(
            phase,
            buffers=tiler.buffers,
            tiling=replace(tiling, memory_bound=timed.memory_bound),
            size_checks=tuple(checks),
            work=mapped,
            cycles=timed.cycles,
            layout=banker.layout(padding),
        )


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
        replay = Replay(self.kernel, times, ii, self.counts, symbols, self.numbers, banks)
        return tune(replay, padding, self.tiling, scope.start, scope.end)

    def annotate(self, lowered: Lowered, padding: Padding) -> Lowered:
        numbers = layout_numbers(self.layout(padding), self.numbers)
        uses = bank_uses(self.kernel, self.counts, numbers, self.context.machine)
        nodes = list(lowered.graph.nodes)
        for access, number in lowered.nodes.items():
            if access.place.memory == "scratchpad":
                nodes[number] = replace(nodes[number], bank=uses[access])
        return replace(lowered, graph=replace(lowered.graph, nodes=nodes))
