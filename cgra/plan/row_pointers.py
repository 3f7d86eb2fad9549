"""Arrays of row pointers, taken for two-dimensional arrays.

Rows that were allocated in a loop, or cut from one block, usually lie evenly spaced. The host scans
each table of pointers before the launch, and the nest then reads `rows[i]` as `first + pitch * i`.
"""

import math
from dataclasses import dataclass, replace

from cgra.analysis.ranges import NestAnalyses, Ranges
from cgra.analysis.subscripts import Reference, extent, references
from cgra.arch.abi import MEMORY_END, MEMORY_START
from cgra.nest.build import all_of, negate, op, select, word
from cgra.nest.edit import invariants, resolver, rewrite_nest
from cgra.nest.poly import Poly
from cgra.nest.tree import (
    Carried,
    Command,
    Input,
    Load,
    Loop,
    Nest,
    Statement,
    loops,
    varying,
)
from cgra.nest.value import FALSE, I64, Value, symbol
from cgra.passes.pipeline import with_setup
from cgra.passes.simplify.scalar_evolution import scalar_evolution
from cgra.plan.host_cost import host_work

_POINTER_BYTES = 8
# Where there is only one row, any pitch that is longer than it will do.
_LONE_PITCH = 1 << 30


@dataclass(frozen=True)
class Spaced:
    """`scan` is host code that defines the nest's new inputs, or declines the launch."""

    nest: Nest
    scan: list[Statement]
    work: Value  # the host's instructions for the nest, as far as they are known before the scan


@dataclass(frozen=True)
class _PointerTable:
    """`count` pointers from `start` on, `step` bytes apart, and the entry that each load reads."""

    root: Value
    start: Value
    step: int
    count: Value
    entries: dict[Value, Poly]
    first: Value
    pitch: Value

    @property
    def end(self) -> Value:
        return ((Poly.of(self.count) - 1) * self.step + self.start + _POINTER_BYTES).value()


def evenly_spaced(raw: Nest) -> Spaced | None:
    """None unless there are row pointers, and the host can find them all beforehand."""
    if not _row_loads(raw):
        return None
    nest = with_setup(raw)
    ranges = Ranges(NestAnalyses(nest))
    tables = _tables(nest, ranges)
    if not tables:
        return None
    conditions = [*nest.checks, *(check.condition for check in ranges.checks)]
    reads = [*conditions, *(value for table in tables for value in (table.start, table.count))]
    if any(not value.symbols <= invariants(nest) for value in reads):
        return None
    scan: list[Statement] = [*nest.setup, _decline_unless(all_of(*conditions))]
    scan += [statement for table in tables for statement in _scan(table)]
    return Spaced(_rewritten(nest, tables), scan, host_work(raw.loop, (), NestAnalyses(raw)))


def _row_loads(nest: Nest) -> list[Reference]:
    refs = references(nest.loop, (), nest.pointers)
    roots = {ref.root for ref in refs}
    return [ref for ref in refs if not ref.writes and ref.access.value in roots]


def _tables(nest: Nest, ranges: Ranges) -> list[_PointerTable] | None:
    every = loops([nest.loop])
    if any(carried.value in nest.pointers for loop in every for carried in loop.carried):
        return None
    loaded = varying(nest.loop) - {loop.counter for loop in every}
    written = {ref.root for ref in references(nest.loop, (), nest.pointers) if ref.writes}
    groups: dict[tuple[Value, int, int], dict[Reference, Poly]] = {}
    for ref in _row_loads(nest):
        if ref.root is None or ref.root in written or not loaded.isdisjoint(ref.address.symbols):
            return None
        offset = ref.address - ref.root
        # In an array of structures, the pointers are further apart than their size.
        step = math.gcd(*(offset - offset.offset).terms.values()) or _POINTER_BYTES
        index = Poly((monomial, factor // step) for monomial, factor in offset.terms.items())
        groups.setdefault((ref.root, step, offset.offset % step), {})[ref] = index
    tables = []
    for (root, step, field), indices in groups.items():
        ends = extent(ranges, indices, 0, in_bytes=False)
        if ends is None or step < _POINTER_BYTES:
            return None
        low, high = ends
        entries = {ref.access.value: index - low for ref, index in indices.items()}
        start, count = (low * step + field + root).value(), (high - low).value()
        first, pitch = symbol(I64, f"{root.name}[]"), symbol(I64, f"pitch({root.name})")
        tables.append(_PointerTable(root, start, step, count, entries, first, pitch))
    return tables


def _decline_unless(condition: Value) -> Command:
    return Command("return", (FALSE,), guard=negate(condition))


def _scan(table: _PointerTable) -> list[Statement]:
    """It stays inside the table's object: a guard may keep the loop from some of these entries."""
    low, high, second, row, expected = (
        symbol(I64, name) for name in ("start", "end", "second", "row", "expected")
    )
    readable = all_of(
        op("ult", op("sub", table.count, 1), MEMORY_END),
        op("ne", low, MEMORY_START),  # an object that the run-time library knows
        op("sle", low, table.start),
        op("sle", table.start, high),
        op("sle", table.end, high),
    )
    several = op("slt", word(1), table.count)
    gap = select(several, op("sub", second, table.first), word(_LONE_PITCH))
    counter = symbol(I64, "entry")
    carried = (
        Carried(expected, table.first, op("add", expected, gap), symbol(I64, "unused")),
        Carried(symbol(I64, "unused"), gap, gap, table.pitch),
    )
    entry = Load(row, op("add", table.start, op("mul", counter, table.step)))
    return [
        Command("object_start", (table.root,), value=low),
        Command("object_end", (table.root,), value=high),
        _decline_unless(readable),
        Load(table.first, table.start),
        Load(second, op("add", table.start, table.step), several),
        Loop(counter, table.count, (entry, _decline_unless(op("eq", row, expected))), carried),
    ]


def _rewritten(nest: Nest, tables: list[_PointerTable]) -> Nest:
    rows = {
        value: (entry * table.pitch + table.first).value()
        for table in tables
        for value, entry in table.entries.items()
    }
    pointers = nest.pointers - rows.keys() | {table.first for table in tables}
    found = [load.value for load in nest.setup] + [x for t in tables for x in (t.first, t.pitch)]
    inputs = [Input(value, "pointer" if value in pointers else "number") for value in found]
    scanned = [(x.address, op("add", x.address, x.value.type.bytes)) for x in nest.setup]
    ascending = (op("slt", word(0), table.pitch) for table in tables)
    # The loads of the row pointers are left without a reader, and go.
    return scalar_evolution(
        replace(
            rewrite_nest(nest, resolver(rows)),
            inputs=(*nest.inputs, *inputs),
            setup=(),
            checks=(*nest.checks, *ascending),
            pointers=pointers,
            scanned=(*scanned, *((table.start, table.end) for table in tables)),
            row_pitches={table.first: table.pitch for table in tables},
        )
    )
