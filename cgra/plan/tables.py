"""Histograms: tables that are only updated, at indices that come from the data.

Each copy of the body updates a private table in its scratchpad, which frees the loop. Afterwards
every cluster merges its own tables into the workspace, and all of them merge those into the real
one. The two merges are ordinary loops and are planned like any other.
"""

from dataclasses import dataclass, replace
from functools import reduce

from cgra.analysis.dependence import Dependences
from cgra.analysis.ranges import Check, Facts, Ranges
from cgra.analysis.reductions import combining_ops, contribution
from cgra.analysis.subscripts import Reference, extent
from cgra.arch.machine import BANK_WORD_BYTES, LINE_BYTES
from cgra.kernel.body import Tables
from cgra.nest.build import ASSOCIATIVE, op, word
from cgra.nest.poly import Poly
from cgra.nest.rounding import round_up
from cgra.nest.tree import (
    Carried,
    Load,
    Loop,
    Statement,
    Store,
    Unsupported,
    operands,
    statements,
    varying,
)
from cgra.nest.value import I64, Type, Value, const, symbol
from cgra.plan.planner import Planner
from cgra.plan.steps import Box, Meet, Phase, Scope, Series, Step, Transfer
from cgra.plan.workspace import PARTIALS_BYTES, PARTIALS_START

_MOST_COPIES = 8
# These start from zero. The others are idempotent, so a copy can start as the table itself.
_FROM_ZERO = frozenset({"add", "or", "xor", "umax"})


@dataclass(frozen=True)
class _Table:
    refs: list[Reference]
    op: str
    type: Type
    low: Poly
    size: Poly  # bytes
    room: int
    checks: tuple[Check, ...]

    @property
    def entries(self) -> Value:
        return op("udiv", self.size.value(), self.type.bytes)


def plan_private_tables(loop: Loop, scope: Scope, cluster: Value, planner: Planner) -> Step | None:
    context = planner.context
    if not context.policy.trust:
        return None
    dependences = planner.dependences(loop, scope)
    groups: dict[Value | None, list[Reference]] = {}
    for ref in dependences.references:
        groups.setdefault(ref.root, []).append(ref)
    room = (scope.end - scope.start) * 9 // 16
    found = (_table(loop, group, room // _MOST_COPIES, planner) for group in groups.values())
    tables = [table for table in found if table]
    copies = min(room // max(sum(table.room for table in tables), 1), _MOST_COPIES)
    if not tables or not copies:
        return None
    copies = 1 if "split" in context.disabled else copies
    fits = PARTIALS_BYTES // sum(table.room for table in tables)
    teams = {1} if "spread" in context.disabled else {1, min(scope.team, fits)}
    plans = []
    for team in sorted(teams):
        try:
            plans.append(
                _plan(
                    loop, tables, copies, replace(scope, team=team), cluster, planner, dependences
                )
            )
        except Unsupported:
            continue
    return min(filter(None, plans), key=lambda plan: plan.cycles, default=None)


def _update(loop: Loop, load: Reference, store: Reference) -> str | None:
    """The operation, if the two are `table[i] = op(table[i], x)` and nothing else reads it."""
    before, after = load.access, store.access
    if not isinstance(before, Load) or not isinstance(after, Store) or load.path != store.path:
        return None
    if load.address != store.address or before.value.type != after.value.type:
        return None
    names = set(combining_ops(after.value, before.value))
    name = names.pop() if len(names) == 1 else None
    if name not in ASSOCIATIVE - {"mul"} or not contribution(name, after.value, before.value):
        return None
    reads = [v for each in statements([loop]) if each is not after for v in operands(each)]
    private = all(before.value not in v.symbols for v in (*reads, after.guard, after.address))
    return name if private and before.guard is after.guard else None


def _table(loop: Loop, refs: list[Reference], usual_room: int, planner: Planner) -> _Table | None:
    facts, root = planner.facts, refs[0].root
    loaded = {each.value for each in statements([loop]) if isinstance(each, Load)}
    if root is None or root in varying(loop) or root in facts.nest.row_pitches or len(refs) % 2:
        return None
    names = {_update(loop, *pair) for pair in zip(refs[::2], refs[1::2], strict=True)}
    type_, name = refs[0].access.value.type, names.pop()
    if names or name is None or any(ref.access.value.type != type_ for ref in refs):
        return None
    if all(loaded.isdisjoint(ref.address.symbols) for ref in refs):
        return None
    if any(factor % type_.bytes for ref in refs for factor in (ref.address - root).terms.values()):
        return None

    ranges = Ranges(facts)
    ends = extent(ranges, {ref: ref.address for ref in refs}, 0, in_bytes=True)
    is_bounded = ends is not None
    ends = ends or _object(root, facts)
    size = ends[1] - ends[0]
    if size.degree and not planner.context.policy.tables:
        return None
    exact = facts.estimates.is_exact(size.value())
    room = (facts.estimates.number(size.value()) or 1) if exact else usual_room - BANK_WORD_BYTES
    # An odd number of words apart, so that equal indices in different copies meet different banks.
    room = round_up(room, BANK_WORD_BYTES) | BANK_WORD_BYTES
    reason = f"copies of {root.name} fit the scratchpad"
    ranges.require(Poly.of(room) - size, (), "table", reason)
    if is_bounded and name not in _FROM_ZERO:
        # What the index's type can reach may pass the object's end, and merging an old copy of
        # that would undo the loop's stores to a neighbour.
        ends = _clipped(ends, root, facts)
        size = ends[1] - ends[0]
    if not ranges.require(size - type_.bytes, (), "table", reason):
        return None
    aligned = op("eq", op("urem", (ends[0] - root).value(), type_.bytes), 0)
    checks = (*ranges.checks, *[Check("table", aligned, reason)] * (not aligned.is_const))
    return _Table(refs, name, type_, ends[0], size, room, checks)


def _object(root: Value, facts: Facts) -> tuple[Poly, Poly]:
    whole = facts.inspections.extent(root)
    assert whole, "the root does not vary"
    return Poly.of(whole[0]), Poly.of(whole[1])


def _clipped(ends: tuple[Poly, Poly], root: Value, facts: Facts) -> tuple[Poly, Poly]:
    low, high = (
        Poly.of(root) + op(name, (end - root).value(), (limit - root).value())
        for name, end, limit in zip(("smax", "smin"), ends, _object(root, facts), strict=True)
    )
    return low, high


def _plan(
    loop: Loop,
    tables: list[_Table],
    copies: int,
    scope: Scope,
    cluster: Value,
    planner: Planner,
    dependences: Dependences,
) -> Step | None:
    machine = planner.machine
    copy, workspace = symbol(I64, "copy"), symbol(I64, "workspace")
    start = round_up(scope.start, BANK_WORD_BYTES)
    homes = [start + copies * sum(each.room for each in tables[:n]) for n in range(len(tables) + 1)]
    free = replace(scope, start=homes.pop())
    resident = {
        ref.access: Poly.of(copy) * table.room + (ref.address - table.low) + home
        for table, home in zip(tables, homes, strict=True)
        for ref in table.refs
    }
    pairs = frozenset((p.first.access, p.second.access) for p in dependences.pairs)
    private = Tables(frozenset(resident), pairs, copy, copies)
    main = planner.plan(loop, replace(free, resident=resident, tables=private))
    if not isinstance(main, Phase) or not isinstance(main.work, tuple):
        return None

    fills: list[Step] = []
    merges: list[Step] = []
    totals: list[Step] = []
    partials = Poly.of(workspace)
    for table, home in zip(tables, homes, strict=True):
        addresses = [home + n * table.room for n in range(copies)]
        lines = table.room / LINE_BYTES
        if table.op in _FROM_ZERO:
            box = Box(word(0), word(home), word(copies * table.room))
            fills.append(Transfer("clear", box, 8 + copies * lines))
        else:
            cycles = machine.main_memory.latency + lines * scope.team
            boxes = (Box(table.low.value(), word(each), table.size.value()) for each in addresses)
            fills += [Transfer("fetch", box, cycles) for box in boxes]
        pitch = round_up(table.room, LINE_BYTES)
        target = partials + Poly.of(cluster) * pitch if scope.team > 1 else None
        merge, near = _merge_copies(table, addresses, target)
        merges.append(
            _planned(merge, replace(free, team=1, resident=near), table, workspace, planner)
        )
        if scope.team > 1:
            total = _merge_clusters(table, partials, pitch, scope.team)
            totals.append(_planned(total, free, table, workspace, planner))
        partials += pitch * scope.team
    meeting = [Meet(machine.host.barrier_cycles)] if totals else []
    steps = (*fills, main, *merges, *meeting, *totals)
    checks = tuple(check for table in tables for check in table.checks)
    bindings = {workspace: word(PARTIALS_START)}
    return Series(steps, scope.team, bindings, checks, sum(s.cycles for s in steps))


def _planned(loop: Loop, scope: Scope, table: _Table, workspace: Value, planner: Planner) -> Step:
    nest, estimates = planner.facts.nest, planner.facts.estimates
    hints = {each: estimates.known[each] for each in estimates.exact}
    if not estimates.is_exact(table.size.value()):
        # Plan for a table that fills its room.
        loop = replace(loop, count=op("smin", table.entries, table.room // table.type.bytes))
    facts = Facts(replace(nest, loop=loop, pointers=nest.pointers | {workspace}, hints=hints))
    facts.estimates.guess = table.room // table.type.bytes
    policy = replace(planner.context.policy, most_nodes=64)
    return Planner(replace(planner.context, facts=facts, policy=policy)).plan(loop, scope)


def _entry(table: _Table, start: Poly, counter: Value) -> Poly:
    return start + Poly.of(counter) * table.type.bytes


def _in_place(table: _Table, counter: Value) -> Value:
    """The real table's entry, through its own pointer so that its accesses are told apart."""
    root = table.refs[0].root
    assert root
    skew = op("sub", table.low.value(), root)
    opaque = Poly.of(skew) if root in table.low.atoms else Poly.of(op("smin", skew, 0))
    return _entry(table, opaque + root, counter).value()


def _merge_copies(
    table: _Table, addresses: list[int], target: Poly | None
) -> tuple[Loop, dict[Load | Store, Poly]]:
    """Into `target`, or with none into the real table. Also gives where the copies lie."""
    counter, location = symbol(I64, "entry"), table.refs[0].access.location
    loads = [Load(symbol(table.type, "part"), word(0), location=location) for _ in addresses]
    near: dict[Load | Store, Poly] = {
        load: _entry(table, Poly.of(address), counter)
        for load, address in zip(loads, addresses, strict=True)
    }
    address = (
        _in_place(table, counter) if target is None else _entry(table, target, counter).value()
    )
    if target is None:
        loads.append(Load(symbol(table.type, "entry"), address, location=location))
    total = reduce(lambda a, b: op(table.op, a, b), (load.value for load in loads))
    body: tuple[Statement, ...] = (*loads, Store(total, address, location=location))
    return Loop(counter, table.entries, body, location=location), near


def _merge_clusters(table: _Table, partials: Poly, pitch: int, team: int) -> Loop:
    counter, sender = symbol(I64, "entry"), symbol(I64, "sender")
    entry, part, total, result = (
        symbol(table.type, name) for name in ("entry", "part", "sum", "sum")
    )
    location, address = table.refs[0].access.location, _in_place(table, counter)
    load = Load(part, _entry(table, partials + Poly.of(sender) * pitch, counter).value())
    carried = Carried(total, entry, op(table.op, total, part), result)
    inner = Loop(sender, const(I64, team), (load,), (carried,), location=location)
    body: tuple[Statement, ...] = (Load(entry, address), inner, Store(result, address))
    return Loop(counter, table.entries, body, location=location)
