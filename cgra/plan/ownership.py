"""Owner computes: which cluster runs each statement of a serial loop.

Each array that the loop writes is shared out along one axis, and all along the same line of
indices. A statement runs where its stores' subscript on that axis lies: spread over the clusters
if that moves with one of its loops, and in one cluster otherwise.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from cgra.analysis.band import chain
from cgra.analysis.dimensions import runs
from cgra.analysis.estimates import LoopStack
from cgra.analysis.exact import unit_of
from cgra.analysis.ranges import Ranges
from cgra.analysis.subscripts import Reference, as_declared, delinearise, references
from cgra.nest.edit import read_by
from cgra.nest.poly import Poly
from cgra.nest.tree import (
    Access,
    Loop,
    Unsupported,
    defined,
    operands,
    statements,
    varying,
)
from cgra.nest.value import Value, symbols_of


@dataclass(frozen=True, eq=False)
class Array:
    """Arrays of one shape whose pointers take each other's places; usually just one.

    Subscripts count elements, so the first pitch is an element's size.
    """

    members: tuple[Value, ...]
    offset: Poly  # from a member to the element whose subscripts are 0
    pitches: tuple[Poly, ...]
    subscripts: dict[Reference, tuple[Poly, ...]]

    @property
    def written(self) -> bool:
        return any(ref.writes for ref in self.subscripts)

    @property
    def element_bytes(self) -> int:
        return self.pitches[0].offset


@dataclass(frozen=True, eq=False)
class Sweep:
    """A statement of a serial loop that runs without any exchange: a kernel or one access."""

    statement: Loop | Access
    path: LoopStack  # the serial loops around it
    refs: tuple[Reference, ...]

    @property
    def inside(self) -> frozenset[Value]:
        return varying(self.statement) if isinstance(self.statement, Loop) else frozenset()

    @property
    def loops(self) -> list[Loop]:
        return (chain(self.statement) or []) if isinstance(self.statement, Loop) else []

    def level_of(self, index: Poly) -> int | None:
        """The loop with which an index rises or falls by one, if it moves with no other."""
        moving = index.split(self.inside)[0]
        counters = (Poly.of(loop.counter) for loop in self.loops)
        return next(
            (n for n, counter in enumerate(counters) if moving in (counter, -counter)), None
        )

    def can_own(self, index: Poly) -> bool:
        return index.symbols.isdisjoint(self.inside) or self.level_of(index) is not None


@dataclass(frozen=True)
class Ownership:
    axes: dict[Array, int]  # of the written arrays
    owners: dict[Sweep, Poly | None]  # an index, or None for a sweep that every cluster runs


def arrays_of(loop: Loop, outer: LoopStack, ranges: Ranges) -> list[Array]:
    """With checks that every access stays within its rows."""
    refs = references(loop, outer, ranges.facts.nest.pointers)
    arrays = []
    for members, group in _families(loop, refs):
        if members[0] in ranges.facts.nest.shapes:
            space = delinearise(group, ranges, len(outer), unique=True)
            offset, subscripts = space.base - members[0], space.subscripts
        else:
            relative = [replace(r, address=r.address - (r.root or 0), root=None) for r in group]
            own = Ranges(ranges.facts)
            space, offset = as_declared(relative, own), Poly()
            subscripts = {ref: space.subscripts[r] for ref, r in zip(group, relative, strict=True)}
            ranges.checks |= {replace(check, kind="resident"): None for check in own.checks}
        size = unit_of((subscripts[ref][0], ref.size) for ref in group)
        in_elements = {
            ref: (Poly((term, factor // size) for term, factor in column.terms.items()), *rows)
            for ref, (column, *rows) in subscripts.items()
        }
        arrays.append(Array(members, offset, (Poly.of(size), *space.pitches[1:]), in_elements))
    return arrays


def _families(loop: Loop, refs: list[Reference]) -> list[tuple[tuple[Value, ...], list[Reference]]]:
    """The invariant pointers that each group of accesses may go through."""
    carried, inside = {variable.value: variable for variable in loop.carried}, varying(loop)
    families: list[tuple[tuple[Value, ...], list[Reference]]] = []
    for ref in refs:
        reached = [ref.root] if ref.root else []
        for pointer in reached:
            if pointer in carried:
                sources = carried[pointer].init, carried[pointer].next
                reached += [source for source in dict.fromkeys(sources) if source not in reached]
        members = [pointer for pointer in reached if pointer not in carried]
        if not members or any(member.op != "symbol" or member in inside for member in members):
            raise Unsupported("one of its pointers changes inside it")
        joined = [family for family in families if set(family[0]) & set(members)]
        families = [family for family in families if family not in joined]
        pointers = tuple(dict.fromkeys([m for family in joined for m in family[0]] + members))
        families.append((pointers, [r for family in joined for r in family[1]] + [ref]))
    return families


def sweeps_of(
    loop: Loop,
    outer: LoopStack,
    arrays: Sequence[Array],
    is_serial: Callable[[Loop, LoopStack], bool],
) -> Iterator[Sweep]:
    path = (*outer, loop)
    for statement in loop.body:
        if isinstance(statement, Loop) and is_serial(statement, path):
            yield from sweeps_of(statement, path, arrays, is_serial)
        elif isinstance(statement, Loop | Access):
            own = set(statements([statement]))
            refs = (ref for array in arrays for ref in array.subscripts if ref.access in own)
            yield Sweep(statement, path, tuple(refs))


def ownerships(
    arrays: Sequence[Array], sweeps: Sequence[Sweep], ranges: Ranges
) -> Iterator[Ownership]:
    """One for each axis of its arrays along which the busiest sweep could be spread."""
    array_of = {ref: array for array in arrays for ref in array.subscripts}
    storing = [sweep for sweep in sweeps if any(ref.writes for ref in sweep.refs)]
    storing.sort(key=lambda s: -max(runs(ref.path, ranges.facts.estimates) for ref in s.refs))
    if not storing:
        return
    store = next(ref for ref in storing[0].refs if ref.writes)
    for index in reversed(array_of[store].subscripts[store]):
        if storing[0].level_of(index) is None:
            continue
        axes: dict[Array, int] = {}
        owners: dict[Sweep, Poly | None] = {}
        pending = list(storing)
        while pending:
            # Those whose arrays have an axis already go first, and pass it on to their others.
            known = (s for s in pending if any(r.writes and array_of[r] in axes for r in s.refs))
            sweep = next(known, pending[0])
            pending.remove(sweep)
            options = _options(sweep, array_of, axes) if owners else [index]
            owner = next((x for x in options if _adopt(sweep, x, array_of, axes)), None)
            if owner is None:
                break
            owners[sweep] = owner
        else:
            if _place_readers(sweeps, owners):
                yield Ownership(axes, owners)


def _options(sweep: Sweep, array_of: dict[Reference, Array], axes: dict[Array, int]) -> list[Poly]:
    """Where its stores must go, where its loads are, or any subscript of its stores."""
    refs = sorted(sweep.refs, key=lambda ref: not ref.writes)
    placed = [array_of[r].subscripts[r][axes[array_of[r]]] for r in refs if array_of[r] in axes]
    free = [x for ref in refs if ref.writes for x in reversed(array_of[ref].subscripts[ref])]
    spread = [index for index in (*placed, *free) if sweep.level_of(index) is not None]
    return [*spread, *placed, *free]


def _adopt(
    sweep: Sweep, owner: Poly, array_of: dict[Reference, Array], axes: dict[Array, int]
) -> bool:
    """Gives each array that the sweep writes the axis on which its subscript is the owner."""
    found = dict(axes)
    for ref in (ref for ref in sweep.refs if ref.writes):
        array = array_of[ref]
        matching = [n for n, index in enumerate(array.subscripts[ref]) if index == owner]
        matching = [n for n in matching if n or ref.size == array.element_bytes]
        if not matching or found.setdefault(array, matching[-1]) not in matching:
            return False
    if sweep.can_own(owner):
        axes |= found
    return sweep.can_own(owner)


def _place_readers(sweeps: Sequence[Sweep], owners: dict[Sweep, Poly | None]) -> bool:
    """What only computes values runs where they are used: in one cluster, or else in all."""
    serial = dict.fromkeys(loop for sweep in sweeps for loop in sweep.path)
    # Every cluster steps through the serial loops, and works out every transfer.
    controls = symbols_of([value for loop in serial for value in operands(loop)])
    controls |= symbols_of([ref.access.address for sweep in sweeps for ref in sweep.refs])
    controls |= symbols_of([loop.count for sweep in sweeps for loop in sweep.loops if loop.count])
    for position, sweep in reversed(list(enumerate(sweeps))):
        given = frozenset(defined(sweep.statement))
        users = [s for s in sweeps[position + 1 :] if given & read_by([s.statement])]
        places = {owners[user] for user in users} | ({None} if given & controls else set())
        place = places.pop() if len(places) == 1 else None
        # It must be known here: an index that a user's own loops move is no single place.
        unknown = [x for s in sweeps[position:] for x in (*s.inside, *defined(s.statement))]
        unknown += [
            x
            for user in users
            for loop in user.path
            if loop not in sweep.path
            for x in varying(loop)
        ]
        if place is not None and not place.symbols.isdisjoint(unknown):
            place = None
        if sweep not in owners:
            owners[sweep] = place
        elif (users or given & controls) and (place is None or place != owners[sweep]):
            return False
    return True
