"""Keeps a serial loop's arrays in the scratchpads from its first step to its last.

Communication is derived: what a statement reads, less what its cluster holds, is sent before it
runs, unless it has been sent since it last changed. A read at a constant distance from the owner
gives a halo. Any other gives a copy in every cluster, to which each sends its own part: a pivot
row has one sender, and a vector has all. Main memory is read once and written once.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from cgra.analysis.band import chain
from cgra.analysis.estimates import LoopStack
from cgra.analysis.ranges import Check, Ranges
from cgra.analysis.subscripts import Reference, extent
from cgra.nest.build import all_of, op, select, word
from cgra.nest.edit import invariants
from cgra.nest.poly import Poly
from cgra.nest.tree import Access, Loop, Unsupported, accesses, children, statements
from cgra.nest.value import TRUE, Value
from cgra.plan.exchanges import Item, Supply, is_steady, may_overtake, survives
from cgra.plan.ownership import Array, Ownership, Sweep, arrays_of, ownerships, sweeps_of
from cgra.plan.stages import Extent, Span, Stage, box_of
from cgra.plan.staging import Staging
from cgra.plan.steps import (
    Barrier,
    Box,
    ControllerLoop,
    Scalar,
    Scope,
    Share,
    Step,
    StepSequence,
    Transfer,
    unbuffered_pointers,
)

if TYPE_CHECKING:
    from cgra.plan.planner import Planner

_WIDEST_HALO = 8
_CONTROLLER_CYCLES = 12  # to issue a transfer
_NO_OWNERS = "its statements cannot be shared out along one axis of its arrays"


def plan_resident(loop: Loop, scope: Scope, planner: "Planner") -> Step | None:
    context, ranges = planner.context, Ranges(planner.facts)
    if not (context.policy.resident and context.policy.trust) or scope.resident or scope.tables:
        return None
    if not loop.runs_once and _is_parallel(loop, scope.path, planner):
        return None

    def is_serial(inner: Loop, path: LoopStack) -> bool:
        return bool(children(inner)) and not (chain(inner) and _is_parallel(inner, path, planner))

    failure = Unsupported(_NO_OWNERS)
    arrays = arrays_of(loop, scope.path, ranges)
    sweeps = list(sweeps_of(loop, scope.path, arrays, is_serial))
    for ownership in ownerships(arrays, sweeps, ranges):
        try:
            return _Residence(loop, scope, planner, arrays, ownership, ranges).plan()
        except Unsupported as error:
            failure = error
    raise failure


def _is_parallel(loop: Loop, outer: LoopStack, planner: "Planner") -> bool:
    pairs = planner.dependences(loop, outer).pairs
    return all(pair.distances[0] == 0 for pair in pairs)


class _Residence:
    def __init__(
        self,
        loop: Loop,
        scope: Scope,
        planner: "Planner",
        arrays: list[Array],
        ownership: Ownership,
        ranges: Ranges,
    ) -> None:
        self.loop, self.scope, self.planner = loop, scope, planner
        self.context, self.machine = planner.context, planner.machine
        self.arrays, self.axes, self.owners = arrays, ownership.axes, ownership.owners
        self.clusters = 1 if "spread" in self.context.disabled else scope.clusters
        self.sweeps = {sweep.statement: sweep for sweep in self.owners}
        self.sweep_of = {ref: sweep for sweep in self.owners for ref in sweep.refs}
        self.given = ranges.checks
        # Only read, and too large for every cluster to hold: each sweep fetches what it needs.
        self.streamed: set[Array] = set()

    def plan(self) -> Step:
        room = self.scope.end - self.scope.start
        while self._lay_out(1.0) > self.scope.end:
            whole = [stage for stage in self.stages if stage.axis is None]
            if not whole:
                raise Unsupported("its arrays do not fit the scratchpads")
            self.streamed.add(max(whole, key=lambda stage: stage.size).array)
        growth = math.sqrt(0.9 * room / max(self.staging.free - self.scope.start, 1))
        if not self._is_exact() and not self.streamed:
            while growth > 1.05 and self._lay_out(growth) > self.scope.end:
                growth = math.sqrt(growth)
            self._lay_out(growth if growth > 1.05 else 1.0)
        for array in self.arrays:
            self._check_apart(array)
        latency = self.machine.main_memory.latency
        opening = [t for stage in self.stages for t in self._moves(stage, "fetch")]
        closing = [t for stage in self.stages for t in self._moves(stage, "write_back")]
        repeat = self._repeat(self.loop, self.scope.path, [])
        steps = (*opening, self._barrier(latency), repeat, *closing, self._barrier(latency))
        checks = (*self.given, *self.staging.ranges.checks)
        return StepSequence(steps, self.clusters, {}, checks, sum(step.cycles for step in steps))

    def _is_exact(self) -> bool:
        estimates = self.context.facts.estimates
        return not any(estimates.is_guessed(c.condition) for c in self.staging.ranges.checks)

    def _check_apart(self, array: Array) -> None:
        """Pointers that swap are otherwise only known to be apart within one step."""
        relative = {ref: ref.address - (ref.root or 0) for ref in array.subscripts}
        for number, a in enumerate(array.members):
            for b in array.members[:number]:
                ends = extent(self.staging.ranges, relative, 0, in_bytes=True)
                if ends is None or self.scope.path:
                    raise Unsupported(f"cannot check that {a.name} and {b.name} are apart")
                apart = op("sle", (ends[1] - ends[0]).value(), op("abs", op("sub", a, b)))
                reason = f"{a.name} and {b.name} are apart"
                self.staging.ranges.checks[Check("resident", apart, reason)] = None

    def _distance(self, array: Array, ref: Reference, axis: int) -> int | None:
        """Of what a read needs from what its cluster owns, if a halo can hold it."""
        sweep = self.sweep_of[ref]
        owner = self.owners[sweep]
        if owner is None or (not axis and ref.size != array.element_bytes):
            return None
        gap = (array.subscripts[ref][axis] - owner).constant
        widest = 0 if sweep.level_of(owner) is None else _WIDEST_HALO
        return gap if gap is not None and abs(gap) <= widest else None

    def _groups(self, array: Array) -> dict[int | None, list[Reference]]:
        """By axis. An array that is only read has a stage for each way in which it is read."""
        if array.written:
            return {self.axes[array]: list(array.subscripts)}
        groups: dict[int | None, list[Reference]] = {}
        for ref in array.subscripts:
            axes = reversed(range(len(array.pitches)))
            aligned = (axis for axis in axes if self._distance(array, ref, axis) is not None)
            groups.setdefault(next(aligned, None), []).append(ref)
        return {
            x: refs for x, refs in groups.items() if x is not None or array not in self.streamed
        }

    def _lay_out(self, growth: float) -> int:
        """Gives every access its address in the scratchpad, and returns the end of the room."""
        staging = self.staging = Staging(
            self.scope, self.context, Ranges(self.context.facts), growth
        )
        groups = [(a, *group) for a in self.arrays for group in self._groups(a).items()]
        gaps = {r: self._distance(a, r, x) for a, x, refs in groups if x is not None for r in refs}
        # Rows that only a halo reads are dealt too, unless they lie beyond the first or the last.
        owned = {
            ref: array.subscripts[ref][axis] - (gaps[ref] or 0)
            for array, axis, refs in groups
            if axis is not None
            for ref in refs
        }
        halo = max(abs(gap or 0) for gap in gaps.values())
        is_cyclic = not halo and self.clusters.bit_count() == 1 and self._shrinks()
        self.deal = staging.deal(owned, self.clusters, self.context.cluster, halo, is_cyclic)
        self.stages: list[Stage] = []
        self.addresses: dict[Access, Poly] = {}
        self.supplies: dict[Reference, Supply] = {}
        for array, axis, refs in groups:
            halo = max(abs(gaps.get(ref) or 0) for ref in refs)
            stage = staging.stage(array, refs, axis, halo, self.deal)
            self.stages.append(stage)
            self._place(stage, {ref: gaps.get(ref, 0) for ref in refs})
        return staging.free

    def _shrinks(self) -> bool:
        """Whether rows are dealt, and the range of those that a sweep works on changes."""
        if any(not axis and len(array.pitches) > 1 for array, axis in self.axes.items()):
            return False
        for sweep, owner in self.owners.items():
            if owner is not None and (level := sweep.level_of(owner)) is not None:
                counts = (loop.count for loop in sweep.loops[level:] if loop.count)
                changing = {self.loop.counter, sweep.loops[level].counter}
                if len(sweep.loops) > 1 and any(changing & count.symbols for count in counts):
                    return self.clusters > 1
        return False

    def _place(self, stage: Stage, gaps: dict[Reference, int | None]) -> None:
        array = stage.array
        halos: dict[tuple[Value, bool], Supply] = {}
        copies: dict[object, tuple[Stage, Supply]] = {}
        for ref, gap in gaps.items():
            assert ref.root
            holder = stage
            if gap is None and self.clusters > 1:
                extents, indices = self._box(stage, ref)
                key = ref.root, extents, indices
                if key not in copies:
                    copies[key] = self._copy(stage, ref.root, extents, indices)
                holder, self.supplies[ref] = copies[key]
            elif gap and array.written and self.clusters > 1:
                if (ref.root, gap > 0) not in halos:
                    halos[ref.root, gap > 0] = self._halo(stage, ref.root, gap > 0)
                self.supplies[ref] = halos[ref.root, gap > 0]
            self.addresses[ref.access] = holder.address(ref.root, array.subscripts[ref])

    def _box(self, stage: Stage, ref: Reference) -> tuple[tuple[Extent, ...], tuple[Poly, Poly]]:
        """A copy's extents, and its indices on the axis. On other axes it has one subscript or
        all, so that several reads can share it."""
        assert stage.axis is not None
        staging, deal, sweep = self.staging, self.deal, self.sweep_of[ref]
        extents = list(stage.extents)
        for axis, index in enumerate(stage.array.subscripts[ref]):
            width = 1 if axis else ref.size // stage.array.element_bytes
            is_fixed = index.symbols.isdisjoint(sweep.inside)
            if axis == stage.axis and is_fixed:
                extents[axis], indices = (
                    Extent(index, Poly.of(width), width, width),
                    (index, index + width),
                )
            elif axis == stage.axis:
                size = 0 if axis else stage.array.element_bytes
                indices = staging.span({ref: index}, len(sweep.path), size)
                likely, most = (count * deal.clusters for count in (deal.likely, deal.most))
                extents[axis] = Extent(deal.low, Poly.of(deal.each) * deal.clusters, likely, most)
            elif (
                is_fixed
                and len(ref.path) > len(sweep.path)
                and self._stays_within(index, width, extents[axis], sweep)
            ):
                extents[axis] = Extent(index, Poly.of(width), width, width)
        return tuple(extents), indices

    def _stays_within(self, index: Poly, width: int, whole: Extent, sweep: Sweep) -> bool:
        """In every step, since a send goes ahead even if the read's guard then fails."""
        ranges, estimates = Ranges(self.context.facts), self.context.facts.estimates
        margins = index - whole.low, whole.low + whole.most - index - width
        if not all(
            ranges.require(x, sweep.path, "resident", "its arrays fit the scratchpads")
            for x in margins
        ):
            return False
        holds = all(estimates.number(check.condition) for check in ranges.checks)
        self.staging.ranges.checks |= ranges.checks if holds else {}
        return holds

    def _copy(
        self, stage: Stage, pointer: Value, extents: tuple[Extent, ...], indices: tuple[Poly, Poly]
    ) -> tuple[Stage, Supply]:
        assert stage.axis is not None
        deal, (low, high) = self.deal, indices
        copy = self.staging.placed(stage.array, None, 0, extents, 1, [pointer])
        if (high - low).constant == 1:
            first, count, likely, senders = low, word(1), 1, 1
            guard = all_of(deal.owns(low), self._is_dealt(low))
        else:
            dealt = op(
                "smin", high.value(), (deal.low + Poly.of(deal.each) * deal.clusters).value()
            )
            first, count = deal.own_part(
                Poly.of(op("smax", low.value(), deal.low.value())), Poly.of(dealt)
            )
            likely, senders, guard = deal.likely, deal.clusters, op("slt", word(0), count)
        starts = [first if n == stage.axis else along.low for n, along in enumerate(extents)]
        spans = [
            Span(count, likely, Poly.of(far * deal.step), near * deal.step)
            if axis == stage.axis
            else Span(along.length.value(), along.likely, Poly.of(far), near)
            for axis, (along, far, near) in enumerate(
                zip(extents, copy.pitches, stage.pitches, strict=True)
            )
        ]
        alternates = self._is_sent_once_a_step(stage, pointer, extents)
        copy = self.staging.alternating(copy, self.loop.counter) if alternates else copy
        far, near = copy.address(pointer, starts), stage.address(pointer, starts)
        box, lines = box_of(far, near, stage.array.element_bytes, spans)
        cycles = max(lines * senders, _CONTROLLER_CYCLES)
        send = Transfer("send", replace(box, group=(0, 1, deal.clusters)), cycles, guard)
        return copy, Supply(stage, pointer, (send,), indices, alternates)

    def _is_dealt(self, index: Poly) -> Value:
        """A cyclic deal has an owner for any index, even one that only a failing guard names."""
        dealt = op("mul", self.deal.each, self.deal.clusters)
        return op("ult", (index - self.deal.low).value(), dealt) if self.deal.is_cyclic else TRUE

    def _is_sent_once_a_step(
        self, stage: Stage, pointer: Value, extents: tuple[Extent, ...]
    ) -> bool:
        """Whether a copy is small, and so worth a second home."""
        size = math.prod(along.most for along in extents) * stage.array.element_bytes
        return size <= (self.scope.end - self.scope.start) // 16 and not self.loop.runs_once

    def _halo(self, stage: Stage, pointer: Value, is_above: bool) -> Supply:
        """Each cluster sends its first rows to the one before it, or its last to the one after."""
        assert stage.axis is not None
        deal, halo = self.deal, stage.halo
        source = deal.first if is_above else deal.first + deal.each - halo
        target = source + Poly.of(deal.each) * (1 if is_above else -1)
        far, near = (
            stage.address(
                pointer, [index if n == stage.axis else x.low for n, x in enumerate(stage.extents)]
            )
            for index in (target, source)
        )
        spans = [
            Span(word(halo), halo, Poly.of(pitch), pitch)
            if axis == stage.axis
            else Span(along.length.value(), along.likely, Poly.of(pitch), pitch)
            for axis, (along, pitch) in enumerate(zip(stage.extents, stage.pitches, strict=True))
        ]
        box, lines = box_of(far, near, stage.array.element_bytes, spans)
        receiver = op("add", deal.cluster, -1 if is_above else 1)
        cycles = max((lines + 1) * deal.clusters, _CONTROLLER_CYCLES)
        guard = op("ult", receiver, deal.clusters)
        send = Transfer("send", replace(box, group=(receiver, 1, 1)), cycles, guard)
        swaps = {c.value: c.next for c in self.loop.carried}
        alternates = len(stage.homes) == 2 and swaps.get(swaps.get(pointer, TRUE)) is pointer
        return Supply(stage, pointer, (send,), None, alternates and swaps[pointer] is not pointer)

    def _moves(self, stage: Stage, name: str) -> Iterator[Step]:
        array, deal = stage.array, self.deal
        if name == "write_back" and not array.written:
            return
        if self._is_local(array):
            if name == "write_back":  # only its written bits must go
                home = stage.homes[array.members[0]]
                yield Transfer(
                    "clear", Box(word(0), home.value(), word(stage.size)), stage.size / 64
                )
            return
        if name == "fetch" and all(ref.writes for ref in array.subscripts):
            return
        starts, spans = [], []
        for axis, (along, far, near) in enumerate(
            zip(stage.extents, array.pitches, stage.pitches, strict=True)
        ):
            is_dealt = axis == stage.axis
            spare = stage.halo if is_dealt and name == "write_back" else 0
            step = deal.step if is_dealt else 1
            starts.append(along.low + spare)
            spans.append(
                Span(
                    (along.length - 2 * spare).value(),
                    along.likely - 2 * spare,
                    far * step,
                    near * step,
                )
            )
        offset = sum(
            (x * pitch for x, pitch in zip(starts, array.pitches, strict=True)), array.offset
        )
        for member in array.members:
            box, lines = box_of(
                offset + member, stage.address(member, starts), array.element_bytes, spans
            )
            if stage.axis is None and self.machine.dma.multicast:
                yield Transfer(
                    name, replace(box, group=(0, 1, deal.clusters)), lines + _CONTROLLER_CYCLES
                )
            else:
                yield Transfer(name, box, lines * deal.clusters)

    def _is_local(self, array: Array) -> bool:
        """A temporary array that nothing outside this loop touches."""
        nest = self.context.facts.nest
        if self.scope.path or array.members[0] in invariants(nest):
            return False
        users = (a for a in accesses([nest.loop]) if array.members[0] in a.address.symbols)
        return array.members[0] in nest.shapes and {*users} == {r.access for r in array.subscripts}

    def _barrier(self, latency: float = 0) -> Barrier:
        return Barrier(latency + 3 + self.machine.host.barrier_cycles * (self.clusters > 1))

    def _repeat(self, loop: Loop, outer: LoopStack, valid: list[Supply]) -> ControllerLoop:
        """`valid` have been sent, and stay so throughout the loop."""
        path, items, valid = (*outer, loop), [], list(valid)
        facts = self.context.facts
        for statement in loop.body:
            inner = [self.sweeps[s] for s in statements([statement]) if s in self.sweeps]
            if not inner:
                continue
            needed = [self.supplies[r] for sweep in inner for r in sweep.refs if r in self.supplies]
            needed = list(dict.fromkeys(needed))
            if statement in self.sweeps:
                steady, step = needed, self._sweep(inner[0])
            else:
                assert isinstance(statement, Loop)
                steady = [s for s in needed if is_steady(s, statement, inner, len(path), facts)]
                step = self._repeat(statement, path, steady)
            if missing := [supply for supply in steady if supply not in valid]:
                items.append(Item([send for s in missing for send in s.sends], missing, True))
            items.append(Item([step], needed))
            valid = [s for s in (*valid, *missing) if survives(s, inner, len(path), facts)]
        steps: list[Step] = []
        for position, item in enumerate(items):
            if item.is_exchange and (loop is not self.loop or may_overtake(items, position)):
                steps.append(self._barrier())
            steps += item.steps
            if item.is_exchange:
                steps.append(self._barrier(self.machine.main_memory.latency))
        trips = facts.estimates.mean_trips(loop, outer)
        return ControllerLoop(loop, tuple(steps), trips * sum(step.cycles + 4 for step in steps))

    def _sweep(self, sweep: Sweep) -> Step:
        owner, statement, deal = self.owners[sweep], sweep.statement, self.deal
        level = None if owner is None else sweep.level_of(owner)
        is_here = TRUE if owner is None or deal.clusters == 1 else deal.owns(owner)
        if not isinstance(statement, Loop):
            access = replace(statement, guard=all_of(statement.guard, is_here))
            near = self.addresses.get(statement)
            return Scalar(access, near, 3 if near is not None else self._barrier(40).cycles)
        if statement.count is None:
            raise Unsupported(_NO_OWNERS)
        if owner is None or level is None:
            share = Share(word(0), select(is_here, statement.count, word(0)), 1 << 30)
        else:
            counter = sweep.loops[level].counter
            rises = owner.coefficient(counter).offset > 0
            origin = owner.replace({counter: 0})
            last = deal.first + (0 if deal.is_cyclic else Poly.of(deal.each) - 1)
            start = deal.first - origin if rises else origin - last
            share = Share(start.value(), deal.each, deal.likely, level, deal.step)
        if owner is None or level is not None:
            share = replace(share, clusters=deal.clusters)
        scope = replace(
            self.scope,
            path=sweep.path,
            clusters=1,
            start=self.staging.free,
            resident=self.addresses,
            share=share,
        )
        phase = self.planner.kernel(statement, scope)
        if (
            not phase
            or any(phase.tiling.cut)
            or (level is not None and not phase.band.levels[level].parallel)
        ):
            raise Unsupported(_NO_OWNERS)
        if unbuffered_pointers(phase) or any(
            buffer.moves_with(share.level) and deal.step > 1 for buffer in phase.buffers
        ):
            raise Unsupported(_NO_OWNERS)
        # What was sent would miss what the sweep itself stores.
        for pair in phase.band.pairs:
            reads_first = not pair.first.writes and set(pair.distances) == {0}
            sent = {ref.access for ref in sweep.refs if ref in self.supplies}
            if not reads_first and sent & {pair.first.access, pair.second.access}:
                raise Unsupported(_NO_OWNERS)
        return phase
