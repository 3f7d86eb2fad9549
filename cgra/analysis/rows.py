"""The arrays of a serial loop as rows, and which rows each of its sweeps touches.

A sweep is an inner nest that writes one row in each iteration of its outermost loop, or one row in
all. It may read rows at a constant distance from the one that it writes, and rows that do not vary
in it.
"""

from dataclasses import dataclass, replace

from cgra.analysis.ranges import Ranges
from cgra.analysis.subscripts import Reference, delinearise
from cgra.nest.poly import Poly
from cgra.nest.tree import Load, Loop, Store, varying
from cgra.nest.value import Value

_WIDEST_HALO = 8


@dataclass(frozen=True, eq=False)
class RowArray:
    """Arrays of one shape whose pointers take each other's places; usually just one."""

    members: list[Value]
    pitch: Poly
    rows: dict[Reference, Poly]
    columns: dict[Reference, Poly]  # bytes into the row

    @property
    def written(self) -> bool:
        return any(ref.writes for ref in self.rows)


@dataclass(frozen=True, eq=False)
class Sweep:
    loop: Loop
    row: Poly  # that it writes
    scalars: tuple[Load, ...]  # the serial loop's own loads, just before it

    @property
    def moves(self) -> bool:
        return self.loop.counter in self.row.symbols

    def holds(self, ref: Reference) -> bool:
        return self.loop in ref.path or ref.access in self.scalars

    def distance(self, ref: Reference, row: Poly) -> int | None:
        """Of a row that it reads from the one that it writes, if that is a halo."""
        gap = (row - self.row).constant if self.loop in ref.path else None
        return gap if gap is not None and abs(gap) <= _WIDEST_HALO else None


def pointer_families(
    loop: Loop, refs: list[Reference], inside: frozenset[Value]
) -> list[tuple[list[Value], list[Reference]]] | None:
    """The invariant pointers that each group of accesses may go through."""
    carried = {each.value: each for each in loop.carried}
    families: list[tuple[list[Value], list[Reference]]] = []
    for ref in refs:
        reached = [ref.root] if ref.root else []
        for pointer in reached:
            if pointer in carried:
                sources = carried[pointer].init, carried[pointer].next
                reached += [each for each in dict.fromkeys(sources) if each not in reached]
        members = [each for each in reached if each not in carried]
        if not members or any(each.op != "symbol" or each in inside for each in members):
            return None
        joined = [family for family in families if set(family[0]) & set(members)]
        families = [family for family in families if family not in joined]
        members = list(dict.fromkeys([m for family in joined for m in family[0]] + members))
        families.append((members, [r for family in joined for r in family[1]] + [ref]))
    return families


def as_rows(members: list[Value], refs: list[Reference], ranges: Ranges) -> RowArray | None:
    """With checks that every access stays within its row."""
    relative = {ref: replace(ref, address=ref.address - (ref.root or 0)) for ref in refs}
    space = delinearise(list(relative.values()), ranges, 0, unique=False, base=Poly())
    if len(space.pitches) < 2:
        return None
    pitch = space.pitches[-1]
    rows = {ref: space.subscripts[relative[ref]][-1] for ref in refs}
    columns = {ref: relative[ref].address - rows[ref] * pitch for ref in refs}
    for ref, column in columns.items():
        for margin in (column, pitch - column - ref.size):
            reason = "rows do not run into each other"
            if not ranges.require(margin, ref.path, "resident", reason, ref.access.guard):
                return None
    return RowArray(members, pitch, rows, columns)


def as_sweeps(loop: Loop, written: list[RowArray]) -> list[Sweep] | None:
    sweeps: list[Sweep] = []
    scalars: list[Load] = []
    for each in loop.body:
        if isinstance(each, Store):
            return None
        if isinstance(each, Load):
            scalars.append(each)
        elif isinstance(each, Loop):
            stores = ((ref, row) for array in written for ref, row in array.rows.items())
            rows = {row for ref, row in stores if ref.writes and each in ref.path}
            if len(rows) != 1 or each.carried:
                return None
            sweeps.append(Sweep(each, rows.pop(), tuple(scalars)))
            scalars = []
            if sweeps[-1].row.split(varying(each))[0] not in (Poly(), Poly.of(each.counter)):
                return None
    return None if scalars else sweeps
