"""Keeping a serial loop's arrays in the scratchpads from its first step to its last.

Each cluster owns a block of rows of every array and computes the rows that it owns. Between
sweeps, clusters send their edge rows to their neighbours' halos, and the owner of a row that all
need, such as a pivot row, sends it to all. Main memory is read once and written once.
"""

import math
from dataclasses import dataclass, replace
from typing import TypeVar

from cgra.analysis.ranges import Check, Ranges
from cgra.analysis.rows import RowArray, Sweep, as_rows, as_sweeps, pointer_families
from cgra.analysis.subscripts import Reference, extent
from cgra.arch.machine import BANK_WORD_BYTES, LINE_BYTES
from cgra.nest.build import op, select, word
from cgra.nest.poly import Poly
from cgra.nest.rounding import ceil_div, round_up
from cgra.nest.tree import Access, Loop, children, varying
from cgra.nest.value import Value
from cgra.plan.planner import Planner
from cgra.plan.steps import Box, Meet, Repeat, Scalar, Scope, Series, Share, Step, Transfer

# Rows up to this long stay packed as they are in main memory.
_SHORTEST_PADDED_ROW = 192
# Rows this many banks apart stay clear of each other for several rows and words.
_BANKS_A_ROW = 5
_CONTROLLER_CYCLES = 12  # to issue a transfer

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class _Block:
    """A cluster's rows of an array, with `halo` more on either side."""

    array: RowArray
    halo: int
    pitch: int
    homes: dict[Value, int]  # of the first halo row, by member
    likely_row_bytes: int

    def home(self, root: Value | None, turn: int) -> Poly:
        """Members start in the same bank, and the form of the result says so."""
        assert root
        if root in self.homes:
            return Poly.of(self.homes[root])
        *others, last = self.homes
        turns = word(self.homes[last] // turn)
        for member in others:
            turns = select(op("eq", root, member), word(self.homes[member] // turn), turns)
        return Poly.of(turns) * turn + self.homes[last] % turn


def plan_resident(loop: Loop, scope: Scope, cluster: Value, planner: Planner) -> Step | None:
    policy = planner.context.policy
    inner = children(loop)
    if not (policy.resident and policy.trust and inner) or loop.runs_once:
        return None
    dependences = planner.dependences(loop, scope)
    serial = any(pair.distances[0] != 0 for pair in dependences.pairs)
    if not serial:
        return None
    try:
        return _Residence(loop, scope, cluster, planner, dependences.references).plan()
    except _DoesNotApply:
        return None


class _DoesNotApply(Exception):
    pass


def _need(found: T | None) -> T:
    if found is None or found is False:
        raise _DoesNotApply
    return found


class _Residence:
    def __init__(
        self, loop: Loop, scope: Scope, cluster: Value, planner: Planner, refs: list[Reference]
    ) -> None:
        self.loop, self.scope, self.cluster, self.planner = loop, scope, cluster, planner
        self.facts, self.machine = planner.facts, planner.machine
        self.team = 1 if "spread" in planner.context.disabled else scope.team
        self.ranges, self.free = Ranges(self.facts), scope.start
        self.turn = self.machine.scratchpad.banks * BANK_WORD_BYTES
        self.resident: dict[Access, Poly] = {}
        self.opening: list[Step] = []

        families = _need(pointer_families(loop, refs, varying(loop)))
        written = [family for family in families if any(ref.writes for ref in family[1])]
        self.arrays = [_need(as_rows(*family, self.ranges)) for family in written]
        self.sweeps = _need(as_sweeps(loop, self.arrays))
        for family in families:
            self._check_apart(*family)
            if family not in written:
                self._add_read_only(*family)

    def _likely(self, poly: Poly) -> int:
        return max(_need(self.facts.estimates.number(poly.value())), 1)

    def _require(self, margin: Poly) -> None:
        _need(self.ranges.require(margin, (), "resident", "its arrays fit the scratchpads"))

    def _sweep_of(self, ref: Reference) -> Sweep:
        return next(sweep for sweep in self.sweeps if sweep.holds(ref))

    def _reach(self, refs: list[Reference]) -> tuple[Poly, Poly]:
        relative = {ref: ref.address - (ref.root or 0) for ref in refs}
        return _need(extent(self.ranges, relative, 0, in_bytes=True))

    def _check_apart(self, members: list[Value], refs: list[Reference]) -> None:
        """Pointers that swap are otherwise only known to be apart within one step."""
        for number, a in enumerate(members):
            for b in members[:number]:
                low, high = self._reach(refs)
                apart = op("sle", (high - low).value(), op("abs", op("sub", a, b)))
                self.ranges.checks[Check("resident", apart, f"{a.name} and {b.name} are apart")] = (
                    None
                )

    def _add_read_only(self, members: list[Value], refs: list[Reference]) -> None:
        """Shared out by rows if it is read that way, and otherwise whole in every cluster."""
        trial = Ranges(self.facts)
        array = as_rows(members, refs, trial)
        if array and all(
            self._sweep_of(r).distance(r, row) is not None for r, row in array.rows.items()
        ):
            self.arrays.append(array)
            self.ranges.checks |= trial.checks
            return
        _need(len(members) == 1)
        low, high = self._reach(refs)
        size = self._likely(high - low)
        room = size if self.facts.estimates.is_exact((high - low).value()) else 4 * size
        self._require(Poly.of(room) - (high - low))
        home = self._allocate(room)
        self.resident |= {ref.access: ref.address - members[0] - low + home for ref in refs}
        box = Box(
            (low + members[0]).value(), word(home), (high - low).value(), (), (0, 1, self.team)
        )
        self.opening.append(Transfer("fetch", box, size / LINE_BYTES + _CONTROLLER_CYCLES))

    def _allocate(self, size: int) -> int:
        home = round_up(self.free, BANK_WORD_BYTES)
        self.free = home + size
        _need(self.free <= self.scope.end)
        return home

    def _is_broadcast(self, ref: Reference, row: Poly) -> bool:
        sweep = self._sweep_of(ref)
        if sweep.distance(ref, row) is not None:
            return False
        return _need(row.symbols.isdisjoint(varying(sweep.loop)))

    def plan(self) -> Step:
        placed = {r: row for a in self.arrays for r, row in a.rows.items()}
        self.broadcast = [ref for ref, row in placed.items() if self._is_broadcast(ref, row)]
        owned = {ref: row for ref, row in placed.items() if ref.writes or ref in self.broadcast}
        low, high = _need(extent(self.ranges, owned, 0, in_bytes=False))
        halos = {
            array: max(
                abs(self._sweep_of(r).distance(r, row) or 0) for r, row in array.rows.items()
            )
            for array in self.arrays
        }
        share = op("sdiv", (high - low + (self.team - 1)).value(), self.team)
        self.rows = op("smax", share, max(*halos.values(), 1))
        self.likely_rows = self._likely(Poly.of(self.rows))
        self.first = op("add", op("mul", self.cluster, self.rows), low.value())
        blocks = self._blocks(halos)

        opening = self.opening + [t for b in blocks for t in self._transfers("fetch", b, b.halo)]
        closing = [
            t for b in blocks if b.array.written for t in self._transfers("write_back", b, 0)
        ]
        body = self._steps(blocks)
        trips = self.facts.estimates.mean_trips(self.loop, ())
        repeat = Repeat(self.loop, tuple(body), trips * sum(step.cycles + 4 for step in body))
        steps = (*opening, self._meet(), repeat, *closing)
        cycles = sum(step.cycles for step in steps) + 2 * self.machine.main_memory.latency
        return Series(steps, self.team, {}, tuple(self.ranges.checks), cycles)

    def _blocks(self, halos: dict[RowArray, int]) -> list[_Block]:
        """Limits on sizes that are not known grow, in both directions, into the room there is."""
        estimates, turn = self.facts.estimates, self.turn
        needed = sum(
            (len(a.members) * (self.likely_rows + 2 * halo) + 2) * (self._likely(a.pitch) + turn)
            if self._likely(a.pitch) > _SHORTEST_PADDED_ROW
            else len(a.members) * (self.likely_rows + 2 * halo) * self._likely(a.pitch)
            for a, halo in halos.items()
        )
        growth = max(math.sqrt(0.9 * (self.scope.end - self.free) / needed), 1)
        most_rows = int(self.likely_rows * (1 if estimates.is_exact(self.rows) else growth))
        self._require(Poly.of(most_rows) - self.rows)
        blocks = []
        for array, halo in halos.items():
            likely = self._likely(array.pitch)
            pitch = int(likely * (1 if estimates.is_exact(array.pitch.value()) else growth))
            if array.pitch.degree or pitch > _SHORTEST_PADDED_ROW:
                pitch = round_up(pitch, BANK_WORD_BYTES)
                if "banking" not in self.planner.context.disabled:
                    pitch += (_BANKS_A_ROW * BANK_WORD_BYTES - pitch) % turn
            self._require(Poly.of(pitch) - array.pitch)
            size = round_up(pitch * (most_rows + 2 * halo), turn)
            homes = {each: self._allocate(size) for each in array.members}
            blocks.append(_Block(array, halo, pitch, homes, likely))
        return blocks

    def _transfers(self, name: str, block: _Block, halo: int) -> list[Step]:
        far_pitch = block.array.pitch
        rows = op("add", self.rows, 2 * halo)
        lines = (self.likely_rows + 2 * halo) * block.likely_row_bytes / LINE_BYTES
        packed = far_pitch.constant == block.pitch
        lines += 1 if packed else self.likely_rows / 2
        transfers: list[Step] = []
        for member, home in block.homes.items():
            far = op("add", op("mul", op("sub", self.first, halo), far_pitch.value()), member)
            near = word(home + (block.halo - halo) * block.pitch)
            box = Box(far, near, far_pitch.value(), [(rows, far_pitch.value(), word(block.pitch))])
            box = Box(far, near, op("mul", rows, block.pitch)) if packed else box
            transfers.append(Transfer(name, box, lines * self.team))
        return transfers

    def _meet(self, after_sending: bool = False) -> Meet:
        latency = self.machine.main_memory.latency * after_sending
        return Meet(latency + 3 + self.machine.host.barrier_cycles * (self.team > 1))

    def _row_address(self, block: _Block, root: Value | None, row: Poly) -> Poly:
        return (row - self.first + block.halo) * block.pitch + block.home(root, self.turn)

    def _owns(self, row: Poly) -> Value:
        return op("ult", (row - self.first).value(), self.rows)

    def _steps(self, blocks: list[_Block]) -> list[Step]:
        """One step of the serial loop. Nothing is sent until all have finished reading."""
        steps: list[Step] = []
        copies: dict[tuple[_Block, Value | None, Poly], int] = {}
        for sweep in self.sweeps:
            sends: list[Step] = []
            for block in blocks:
                for ref in filter(sweep.holds, block.array.rows):
                    row = block.array.rows[ref]
                    start = self._row_address(block, ref.root, row)
                    if ref in self.broadcast and self.team > 1:
                        if (block, ref.root, row) not in copies:
                            copies[block, ref.root, row] = home = self._allocate(block.pitch)
                            sends.append(
                                self._send(
                                    block,
                                    start,
                                    Poly.of(home),
                                    1,
                                    self._owns(row),
                                    (0, 1, self.team),
                                )
                            )
                        start = Poly.of(copies[block, ref.root, row])
                    self.resident[ref.access] = start + block.array.columns[ref]
            steps += self._exchange(sends, steps)
            steps += [Scalar(load, self.resident[load], 2) for load in sweep.scalars]
            steps.append(self._phase(sweep))
            stores = ((b, r) for b in blocks for r in b.array.rows if r.writes and sweep.holds(r))
            written = dict.fromkeys((block, ref.root) for block, ref in stores)
            copies = {
                key: home
                for key, home in copies.items()
                if all(key[0] is not block for block, _ in written) or self._spares(sweep, key[2])
            }
            halos = [send for each in written for send in self._halo_sends(*each)]
            steps += self._exchange(halos, steps)
        return steps

    def _exchange(self, sends: list[Step], before: list[Step]) -> list[Step]:
        met = bool(before) and isinstance(before[-1], Meet)
        return (
            [*[self._meet()] * (not met), *sends, self._meet(after_sending=True)] if sends else []
        )

    def _spares(self, sweep: Sweep, row: Poly) -> bool:
        """Whether a sweep is sure not to write a row."""
        span = Ranges(self.facts).span(sweep.row, (self.loop, sweep.loop), 1)
        gaps = [span[0] - row, row - span[1]] if span else []
        return any((gap.constant or 0) > 0 for gap in gaps)

    def _send(
        self,
        block: _Block,
        source: Poly,
        target: Poly,
        rows: int,
        guard: Value,
        group: tuple[Value | int, int, int],
    ) -> Transfer:
        size = block.array.pitch + (rows - 1) * block.pitch
        box = Box(target.value(), source.value(), size.value(), (), group)
        senders = self.team if group[2] == 1 else 1
        lines = ceil_div(rows * block.likely_row_bytes, LINE_BYTES) + 1
        return Transfer("send", box, max(lines * senders, _CONTROLLER_CYCLES), guard)

    def _halo_sends(self, block: _Block, root: Value | None) -> list[Step]:
        if not block.halo or self.team == 1:
            return []
        halo, cluster = block.halo, self.cluster

        def row(number: Poly | int) -> Poly:
            return self._row_address(block, root, Poly.of(self.first) + number)

        rows = Poly.of(self.rows)
        has_above, has_below = op("slt", word(0), cluster), op("slt", cluster, self.team - 1)
        return [
            self._send(block, row(0), row(rows), halo, has_above, (op("sub", cluster, 1), 1, 1)),
            self._send(
                block, row(rows - halo), row(-halo), halo, has_below, (op("add", cluster, 1), 1, 1)
            ),
        ]

    def _phase(self, sweep: Sweep) -> Step:
        if sweep.moves:
            start = (Poly.of(self.first) - (sweep.row - sweep.loop.counter)).value()
            share = Share(start, self.rows, self.likely_rows)
        else:
            count = _need(sweep.loop.count)
            share = Share(word(0), select(self._owns(sweep.row), count, word(0)), 1 << 30)
        scope = replace(
            self.scope,
            path=(self.loop,),
            team=1,
            start=self.free,
            resident=self.resident,
            share=share,
        )
        phase = _need(self.planner.kernel(sweep.loop, scope))
        _need(not any(phase.tiling.cut) and (phase.band.levels[0].free or not sweep.moves))
        # A row that was sent to all is a copy, which would miss what the sweep itself stores.
        ordered = {ref.access for pair in phase.band.pairs for ref in (pair.first, pair.second)}
        _need(self.team == 1 or ordered.isdisjoint(ref.access for ref in self.broadcast))
        return phase
