"""Keeps values in registers again, in a nest that was generated from a schedule.

The model has all values in memory. Here accumulators, and what one iteration stores for the next,
become carried values, and loads and stores that this makes needless go. Whether two accesses meet
is asked of isl, since the loops' bounds are what keeps them apart.
"""

from collections.abc import Sequence, Set
from dataclasses import replace

from cgra.analysis.estimates import LoopStack
from cgra.analysis.exact import affine_in, distances, touched, unit_of
from cgra.analysis.subscripts import Reference, references
from cgra.model.arrays import tidied
from cgra.nest.build import Substitution, op, select, word
from cgra.nest.edit import once, with_root
from cgra.nest.poly import Poly
from cgra.nest.tree import (
    Access,
    Carried,
    Load,
    Loop,
    Nest,
    Statement,
    Store,
    accesses,
    children,
    rewrite,
    rewrite_loop,
    varying,
)
from cgra.nest.value import TRUE, Value, symbol
from cgra.passes.simplify.prune import prune


def in_registers(nest: Nest, temporaries: Set[Value]) -> Nest:
    promoter = _Promoter(nest)
    nest = with_root(nest, promoter.around(nest.loop, (), []))
    loads = (access for access in accesses([nest.loop]) if isinstance(access, Load))
    unread = set(temporaries).difference(*(load.address.symbols for load in loads))
    return prune(replace(nest, loop=_without_stores(nest.loop, unread)))


def _without_stores(loop: Loop, arrays: Set[Value]) -> Loop:
    kept = (
        s for s in loop.body if not isinstance(s, Store) or arrays.isdisjoint(s.address.symbols)
    )
    body = (_without_stores(s, arrays) if isinstance(s, Loop) else s for s in kept)
    return replace(loop, body=tuple(body))


def _is_same_place(a: Access, b: Access) -> bool:
    return a.address is b.address and a.value.type == b.value.type


class _Promoter:
    def __init__(self, nest: Nest) -> None:
        self.nest = nest

    def _meeting(self, access: Access, body: Sequence[Statement], path: LoopStack) -> list[Access]:
        """Those in a body that may touch what the access does, in one iteration of `path`."""
        scope = once([access, *body], "")
        own, *others = references(scope, (), self.nest.pointers)
        affine = affine_in(scope, path)

        def meets(other: Reference) -> bool:
            refs = own, other
            unit = unit_of((Poly.of(ref.access.subscripts[0]), ref.size) for ref in refs)
            first, second = (
                touched(
                    affine,
                    r.path[1:],
                    r.access.guard,
                    [*map(Poly.of, r.access.subscripts)],
                    r.size,
                    unit,
                )
                for r in refs
            )
            return distances(first, second, 0, affine.iterations(path)) is not None

        return [other.access for other in others if other.root is own.root and meets(other)]

    def around(
        self, loop: Loop, outer: LoopStack, siblings: Sequence[Statement]
    ) -> list[Statement]:
        """The loop, between the loads and stores that have left it."""
        path = (*outer, loop)
        parts = (self.around(s, path, loop.body) if isinstance(s, Loop) else [s] for s in loop.body)
        loop = self._forwarded(replace(loop, body=tuple(s for part in parts for s in part)), outer)
        before: list[Statement] = []
        after: list[Statement] = []
        for position in reversed(range(0 if loop.runs_once else len(loop.body))):
            store = loop.body[position] if position < len(loop.body) else None
            if not isinstance(store, Store) or store.value in self.nest.pointers:
                continue
            if varying(loop).isdisjoint(store.address.symbols):
                loop = self._accumulated(store, loop, outer, siblings, before, after)
            elif not children(loop):
                loop = self._passed_on(store, loop, outer, before)
        return [*before, loop, *after]

    def _accumulated(
        self,
        store: Store,
        loop: Loop,
        outer: LoopStack,
        siblings: Sequence[Statement],
        before: list[Statement],
        after: list[Statement],
    ) -> Loop:
        group = self._meeting(replace(store, guard=TRUE), [loop], outer)
        if not all(access in loop.body and _is_same_place(access, store) for access in group):
            return loop
        if not any(isinstance(access, Load) and access.guard is TRUE for access in group):
            return loop
        is_written = any(
            isinstance(other, Store) and other.guard is TRUE and _is_same_place(other, store)
            for other in siblings
        )
        if not is_written and all(x.guard is not TRUE for x in group if isinstance(x, Store)):
            return loop  # the source may leave it unwritten
        value, first, result = (symbol(store.value.type, x) for x in ("held", "first", "held.out"))
        change, current = Substitution(), value
        for access in group:
            if isinstance(access, Load):
                change[access.value] = current
            else:
                current = select(change(access.guard), change(access.value), current)
        rest = replace(loop, body=tuple(s for s in loop.body if s not in group))
        loop, guard = rewrite_loop(rest, change), TRUE if is_written else loop.guard
        before.append(Load(first, store.address, guard, store.location, store.subscripts))
        after.append(replace(store, value=result, guard=guard))
        return replace(loop, carried=(*loop.carried, Carried(value, first, current, result)))

    def _passed_on(
        self, store: Store, loop: Loop, outer: LoopStack, before: list[Statement]
    ) -> Loop:
        counter, position = loop.counter, loop.body.index(store)
        if store.guard is not TRUE or store.address.symbols & varying(loop) != {counter}:
            return loop
        previous = Poly.of(Substitution({counter: op("sub", counter, 1)})(store.address))
        others = [s for s in loop.body if isinstance(s, Store) and s is not store]
        for load in loop.body[:position]:
            if not isinstance(load, Load) or load.guard is not TRUE:
                continue
            if Poly.of(load.address) != previous or load.value.type != store.value.type:
                continue
            path = (*outer, loop)
            if self._meeting(load, others, path) or self._meeting(store, others, path):
                continue
            first, result = (symbol(load.value.type, name) for name in ("first", "passed.out"))
            start = rewrite(replace(load, value=first), Substitution({counter: word(0)}))
            assert isinstance(start, Load)
            before.append(replace(tidied(start, self.nest.shapes), guard=loop.guard))
            carried = (*loop.carried, Carried(load.value, first, store.value, result))
            return replace(loop, body=tuple(s for s in loop.body if s is not load), carried=carried)
        return loop

    def _forwarded(self, loop: Loop, outer: LoopStack) -> Loop:
        """Without loads of what is at hand, or stores that are overwritten before any read."""
        path, change = (*outer, loop), Substitution()
        body: list[Statement] = []
        for statement in loop.body:
            statement = rewrite(statement, change)
            position = self._last_at(statement, body) if isinstance(statement, Access) else None
            if isinstance(statement, Access) and position is not None:
                earlier = body[position]
                assert isinstance(earlier, Access)
                between = self._meeting(statement, body[position + 1 :], path)
                if isinstance(statement, Load):
                    is_known = earlier.guard in (TRUE, statement.guard)
                    if is_known and not any(isinstance(other, Store) for other in between):
                        change[statement.value] = earlier.value
                        continue
                elif isinstance(earlier, Store) and not between:
                    is_dead = statement.guard in (TRUE, earlier.guard)
                    del body[position : position + is_dead]
            body.append(statement)
        carried = tuple(replace(variable, next=change(variable.next)) for variable in loop.carried)
        return replace(loop, body=tuple(body), carried=carried, exit=change(loop.exit))

    def _last_at(self, access: Access, body: list[Statement]) -> int | None:
        if access.value in self.nest.pointers:
            return None
        same = [
            n for n, s in enumerate(body) if isinstance(s, Access) and _is_same_place(s, access)
        ]
        return same[-1] if same else None
