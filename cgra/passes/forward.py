"""Removes loads whose value is at hand and stores that nothing reads.

It also undoes LLVM's elimination of loads across iterations, which makes a parallel loop look
like a recurrence.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cgra.analysis.aliasing import Aliasing, Place, accesses_in, enter
from cgra.analysis.conditions import excludes, implies
from cgra.analysis.scope import ORDERS, ValueScope
from cgra.nest.build import Substitution, cast, op, resize, select, substitute, word
from cgra.nest.edit import roots, with_loops
from cgra.nest.traced import sources, temporaries
from cgra.nest.tree import (
    Access,
    Carried,
    Load,
    Loop,
    Nest,
    Statement,
    Store,
    accesses,
    rewrite,
    varying,
)
from cgra.nest.value import TRUE, Type, Value, const, symbol
from cgra.passes.simplify.scalar_evolution import outermost_scope


@dataclass(frozen=True)
class _Known:
    """A fact: where the guard holds, memory at the place holds the value."""

    place: Place
    value: Value
    guard: Value
    # Loaded before the nest. To use it would hide an access from the host's overlap checks.
    is_input: bool = False


def forward(nest: Nest, optimistic: bool, reloads_stores: bool = False) -> Nest:
    """With `reloads_stores`, what an iteration stores for the next goes through memory too."""
    aliasing, scope = Aliasing(nest, optimistic), outermost_scope(nest)
    nest = replace(nest, loop=_with_float_stores(nest.loop, aliasing))
    known = [
        _Known(aliasing.at(address, value.type.bytes), value, TRUE, is_input=True)
        for value, address in sources(nest).items()
    ]
    known += [
        _Known(aliasing.place(load), load.value, scope.value(load.guard), is_input=True)
        for load in nest.setup
    ]
    forwarder = _Forwarder(aliasing, reloads_stores)
    loop = forwarder.loop(nest.loop, scope, known)
    read = {aliasing.place(access).base for access in accesses([loop]) if isinstance(access, Load)}
    # A loaded or carried pointer could lead into any array.
    unread = temporaries(nest) - read if read <= aliasing.inputs.keys() else set()
    loop = _without_dead_stores(loop, scope, aliasing, unread)
    outputs = tuple(map(forwarder.change, nest.outputs))
    return replace(nest, loop=loop, outputs=outputs, pointers=frozenset(aliasing.pointers))


def _with_float_stores(root: Loop, aliasing: Aliasing) -> Loop:
    """A zero has no type in machine code. Stored among floats, it is made one of them."""
    found = [(aliasing.place(x).base, x.value.type, x) for x in accesses([root])]
    floats = {(base, type_.bits) for base, type_, _ in found if type_.is_float and base}
    constants = {
        store: const(Type(type_.bits, is_float=True), store.value.bits)
        for base, type_, store in found
        if store.value.is_const and not type_.is_float and (base, type_.bits) in floats
    }

    def retyped(loop: Loop) -> Loop:
        body = (
            replace(x, value=constants[x]) if isinstance(x, Store) and x in constants else x
            for x in loop.body
        )
        return replace(loop, body=tuple(body))

    return with_loops(root, retyped) if constants else root


def _part(known: _Known, place: Place, type_: Type) -> Value | None:
    """The bytes at `place`, if they are among the known ones."""
    if known.place.base is not place.base:
        return None
    offset = (place.address - known.place.address).constant
    if offset is None or not 0 <= offset <= known.place.size - place.size:
        return None
    if known.value.type == type_:
        return known.value
    bits = op("lshr", cast("bitcast", known.value, Type(known.value.type.bits)), 8 * offset)
    return cast("bitcast", resize(bits, Type(type_.bits), signed=False), type_)


class _Forwarder:
    def __init__(self, aliasing: Aliasing, reloads_stores: bool) -> None:
        self.aliasing, self.reloads_stores = aliasing, reloads_stores
        self.change = Substitution()

    def loop(self, loop: Loop, outer: ValueScope, known: list[_Known]) -> Loop:
        """The loop after forwarding. Removes from `known` what the loop may overwrite."""
        change = self.change
        carried = tuple(replace(variable, init=change(variable.init)) for variable in loop.carried)
        count = None if loop.count is None else change(loop.count)
        loop = replace(loop, guard=change(loop.guard), count=count, carried=carried)
        reloads, stand_ins = self._reloads(loop, outer, known)
        for access, scope in accesses_in(loop, outer):
            if isinstance(access, Store):
                self._overwrite(known, self.aliasing.place(access), scope)
        scope = enter(outer, loop)
        holding = {
            guard
            for guard in {content.guard for content in known}
            if implies(loop.guard, guard) or (guard.op in ORDERS and scope.value(guard) is TRUE)
        }
        inherited = [replace(x, guard=TRUE) if x.guard in holding else x for x in known]
        body = self._body(reloads, scope, inherited)
        for value, stand_in in stand_ins.items():
            change[value] = change(stand_in)
        body += self._body(loop.body, scope, inherited)
        carried = tuple(replace(variable, next=change(variable.next)) for variable in loop.carried)
        return replace(loop, body=tuple(body), carried=carried, exit=change(loop.exit))

    def _overwrite(self, known: list[_Known], place: Place, scope: ValueScope) -> None:
        known[:] = [x for x in known if not self.aliasing.may_overlap(x.place, place, scope)]

    def _body(
        self, body: Sequence[Statement], scope: ValueScope, known: list[_Known]
    ) -> list[Statement]:
        result: list[Statement] = []
        for statement in body:
            if isinstance(statement, Loop):
                result.append(self.loop(statement, scope, known))
                continue
            statement = rewrite(statement, self.change)
            if isinstance(statement, Store):
                self._store(statement, scope, known)
            elif isinstance(statement, Load):
                place = self.aliasing.place(statement)
                found = self._find(known, place, statement, statement.guard, allow_inputs=False)
                if found is not None:
                    self.change[statement.value] = found
                    continue
                known.append(_Known(place, statement.value, statement.guard))
            result.append(statement)
        return result

    def _find(
        self, known: list[_Known], place: Place, load: Load, guard: Value, allow_inputs: bool
    ) -> Value | None:
        for content in reversed(known):
            value = _part(content, place, load.value.type)
            if value is None or not implies(guard, content.guard):
                continue
            # An address may only be made from a value that is known to be a pointer.
            keeps_pointer = load.value not in self.aliasing.pointers or (
                self.aliasing.at(value, 1).base is not None
            )
            if keeps_pointer and (allow_inputs or not content.is_input):
                return value
        return None

    def _store(self, store: Store, scope: ValueScope, known: list[_Known]) -> None:
        place = self.aliasing.place(store)
        same = [
            replace(content, value=select(store.guard, store.value, content.value))
            for content in known
            if content.place == place
            and content.value.type == store.value.type
            and not content.is_input
        ]
        elsewhere = [content for content in known if excludes(content.guard, store.guard)]
        self._overwrite(known, place, scope)
        known += [content for content in elsewhere if content not in known]
        known += same[-1:] if store.guard is not TRUE else []
        known.append(_Known(place, store.value, store.guard))

    def _reloads(
        self, loop: Loop, outer: ValueScope, known: list[_Known]
    ) -> tuple[list[Load], dict[Value, Value]]:
        """Loads that stand in for carried values which only hold the last iteration's loads."""
        reloads, stand_ins = [], {}
        counter, changing = loop.counter, varying(loop) - {loop.counter}
        loads = {
            statement.value: statement
            for statement in loop.body
            if isinstance(statement, Load) and statement.guard is TRUE
            if changing.isdisjoint(statement.address.symbols)
        }
        for carried in loop.carried:
            if self.reloads_stores and (reload := self._stored(carried, loop, outer, known)):
                reloads.append(reload)
                stand_ins[carried.value] = reload.value
                continue
            used = [x for x in loads.values() if x.value in carried.next.symbols]
            if len(carried.next.symbols & changing) > len(used) or not self._is_read(carried, loop):
                continue
            if not self._starts_alike(carried, used, loop, outer, known):
                continue
            if any(self._is_overwritten(load, loop, outer) for load in used):
                continue
            earlier = Substitution({counter: op("sub", counter, 1)})
            for load in used:
                value = earlier[load.value] = symbol(load.value.type, load.value.name)
                self.aliasing.pointers.update(
                    {value} if load.value in self.aliasing.pointers else ()
                )
                reloads.append(replace(load, value=value, address=earlier(load.address)))
            stand_ins[carried.value] = earlier(carried.next)
        return reloads, stand_ins

    def _stored(
        self, carried: Carried, loop: Loop, outer: ValueScope, known: list[_Known]
    ) -> Load | None:
        """A load of the carried value from where the iteration before has stored it."""
        counter, changing = loop.counter, varying(loop) - {loop.counter}
        for store in loop.body:
            if not isinstance(store, Store) or (store.value, store.guard) != (carried.next, TRUE):
                continue
            if store.address.symbols & changing or carried.value in self.aliasing.pointers:
                continue
            address = substitute(store.address, {counter: op("sub", counter, 1)})
            value = symbol(carried.value.type, carried.value.name)
            load = Load(value, address, TRUE, store.location)
            first = self.change(substitute(address, {counter: word(0)}))
            place = self.aliasing.at(first, value.type.bytes)
            starts_alike = self._find(known, place, load, loop.guard, True) is carried.init
            if starts_alike and not self._is_overwritten(store, loop, outer):
                return load
        return None

    def _is_read(self, carried: Carried, loop: Loop) -> bool:
        return any(carried.value in value.symbols for value in roots([loop]))

    def _starts_alike(
        self, carried: Carried, used: list[Load], loop: Loop, outer: ValueScope, known: list[_Known]
    ) -> bool:
        """Whether the initial value is what an iteration before the first would have left."""
        before = {loop.counter: word(-1)}
        for load in used:
            address = self.change(substitute(load.address, before))
            place = self.aliasing.at(address, load.value.type.bytes)
            value = self._find(known, place, load, loop.guard, allow_inputs=True)
            if value is None:
                return False
            before[load.value] = value
        start = self.change(substitute(carried.next, before))
        if start.type.is_float or start.type.bits == 1:
            return start is carried.init
        return outer.residue(start) == outer.residue(carried.init)

    def _is_overwritten(self, earlier: Access, loop: Loop, outer: ValueScope) -> bool:
        """Whether a later store may overwrite an access's place before the next iteration."""
        place = self.aliasing.place(earlier)
        rest = replace(loop, body=loop.body[loop.body.index(earlier) + 1 :])
        return any(
            self.aliasing.may_overlap(place, self.aliasing.place(access), scope)
            for access, scope in accesses_in(rest, outer)
            if isinstance(access, Store)
        )


def _without_dead_stores(
    loop: Loop, outer: ValueScope, aliasing: Aliasing, unread: set[Value]
) -> Loop:
    scope = enter(outer, loop)
    later: list[Store] = []  # that nothing reads on the way from here
    body: list[Statement] = []
    for statement in reversed(loop.body):
        reads: list[tuple[Access, ValueScope]] = (
            [(statement, scope)] if isinstance(statement, Load) else []
        )
        if isinstance(statement, Loop):
            statement = _without_dead_stores(statement, scope, aliasing, unread)
            reads = [pair for pair in accesses_in(statement, scope) if isinstance(pair[0], Load)]
        for read, where in reads:
            place = aliasing.place(read)
            later = [x for x in later if not aliasing.may_overlap(place, aliasing.place(x), where)]
        if isinstance(statement, Store):
            place = aliasing.place(statement)
            covers = (x for x in later if aliasing.place(x) == place)
            if place.base in unread or any(implies(statement.guard, x.guard) for x in covers):
                continue
            later.append(statement)
        body.append(statement)
    return replace(loop, body=tuple(reversed(body)))
