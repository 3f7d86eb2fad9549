"""Gives each cluster its own copy of a loop's scratch arrays, which frees the loop.

The copies never leave the scratchpads, except that the last iteration's goes to main memory if the
program can still see it.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

from cgra.analysis.band import make_band
from cgra.analysis.scratch import scratch_arrays
from cgra.nest.build import op
from cgra.nest.tree import Loop
from cgra.plan.buffers import room_for
from cgra.plan.steps import Barrier, Box, ControllerLoop, Scope, Step, Transfer
from cgra.plan.tiling import TileCycles

if TYPE_CHECKING:
    from cgra.plan.planner import Planner


def plan_private_arrays(loop: Loop, scope: Scope, planner: "Planner") -> Step | None:
    context, facts = planner.context, planner.facts
    is_wanted = (
        context.policy.private and context.policy.trust and "private" not in context.disabled
    )
    if not is_wanted or scope.clusters == 1 or scope.tables or loop.count is None or loop.runs_once:
        return None
    dependences = planner.dependences(loop, scope.path)
    shared = {pair.first.root for pair in dependences.pairs if pair.distance(0) != 0}
    found = scratch_arrays((*scope.path, loop), dependences.references, facts) if shared else ()
    arrays = [array for array in found if array.root in shared]
    if not arrays or len(arrays) < len(shared):
        return None
    pairs = [pair for pair in dependences.pairs if pair.first.root not in shared]
    band = make_band([loop], scope.path, pairs, facts, context.reassociate)
    if band is None or not band.levels[0].parallel:
        return None

    rooms = [room_for(array.root.name, array.size, band) for array in arrays]
    resident = dict(scope.resident)
    closing: list[Step] = []
    is_last = op("eq", op("add", loop.counter, 1), loop.count)
    for array, room in zip(arrays, rooms, strict=True):
        resident |= {ref.access: ref.address - array.low + room.address for ref in array.refs}
        box = Box(array.low.value(), room.address, array.size.value())
        closing += [Transfer("write_back", box, 1, is_last)] * array.outlives

    def body(inner: Scope) -> tuple[ControllerLoop, TileCycles]:
        repeat = planner.repeat(loop, inner)
        steps = (*repeat.body, *closing, *[Barrier(1)] * bool(closing))
        iteration = repeat.cycles / max(facts.estimates.mean_trips(loop, scope.path), 1)
        return replace(repeat, body=steps), lambda sizes: sizes[0] * iteration

    phase = planner.stage_buffers(band, replace(scope, resident=resident), rooms, body)
    if phase is None or not all(room in phase.buffers for room in rooms):
        return None
    return replace(phase, checks=(*phase.checks, *(c for array in arrays for c in array.checks)))
