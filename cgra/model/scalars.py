"""Moves the carried values of affine loops into memory, so that all dependences go through arrays.

Each gets a temporary array with an element for every run of its loop. `cgra.model.storage` later
maps most of those back to the source's own arrays, and generated loops carry them again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from cgra.analysis.affine import Affine
from cgra.analysis.estimates import LoopStack
from cgra.analysis.exact import limits
from cgra.analysis.ranges import extreme_of
from cgra.analysis.reductions import Reduction
from cgra.model.arrays import moved
from cgra.model.statements import ACCUMULATE
from cgra.nest.build import Substitution, all_of, conjuncts, negate, op, substitute, word
from cgra.nest.edit import read_by
from cgra.nest.poly import Poly
from cgra.nest.tree import (
    Access,
    Carried,
    Command,
    Load,
    Loop,
    Require,
    Shape,
    Statement,
    Store,
    Unsupported,
    accesses,
    loops,
    operands,
    rewrite,
    rewrite_loop,
    statements,
    varying,
)
from cgra.nest.value import FALSE, I64, TRUE, Value, symbol, walk


@dataclass
class Temporaries:
    """Arrays that the source does not have. `steps` are the counters that index none."""

    steps: frozenset[Value]
    shapes: dict[Value, Shape]
    sizes: dict[Value, Poly] = field(default_factory=dict)

    def add(
        self, name: str, pitches: Sequence[Poly], path: LoopStack, along: LoopStack
    ) -> tuple[Value, list[Poly]]:
        """An array with these pitches, the last of which is its size so far, and then a dimension
        for each of the loops `along`, innermost first. Also gives their subscripts."""
        array, pitches, subscripts = symbol(I64, name), list(pitches), []
        for loop in reversed(along):
            around = path[: path.index(loop) + 1]
            for index in (*self._walked(around), Poly.of(loop.counter)):
                lows, highs = limits(index, around, 0, TRUE) or ([], [])
                if highs and any(low.constant is not None and low.offset >= 0 for low in lows):
                    break
            else:
                raise Unsupported(f"the loop at {loop.location} has no bound")
            subscripts.append(index)
            pitches.append(pitches[-1] * (extreme_of(highs, upper=False) + 1))
        self.sizes[array] = pitches.pop()
        self.shapes[array] = Shape(array, tuple(pitch.value() for pitch in pitches))
        return array, subscripts

    def _walked(self, path: LoopStack) -> Iterator[Poly]:
        """The subscripts of the source's arrays that follow the last loop. An array with the same
        is laid out and shared among the clusters as they are."""
        loop = path[-1]
        inner = varying(loop) - {loop.counter}
        for access in sorted(accesses(loop.body), key=lambda access: isinstance(access, Load)):
            for subscript in map(Poly.of, access.subscripts):
                step = abs(subscript.coefficient(loop.counter).constant or 0)
                is_whole = step and not any(factor % step for factor in subscript.terms.values())
                if is_whole and subscript.symbols.isdisjoint(inner):
                    yield Poly((term, factor // step) for term, factor in subscript.terms.items())

    def cell(self, value: Value, path: LoopStack, location: str) -> Load:
        """A load of the element that keeps a value through one iteration of `path`."""
        along = tuple(loop for loop in path if loop.counter not in self.steps)
        size = Poly.of(1 << (value.type.bytes - 1).bit_length())
        array, subscripts = self.add(f"{value.name}.kept", [size], path, along)
        self.shapes[array] = Shape(array, (word(1), *self.shapes[array].pitches[1:]))
        in_bytes = [subscripts[0] * size, *subscripts[1:]] if along else [Poly()]
        load = moved(Load(value, array, TRUE, location), self.shapes[array], in_bytes)
        assert isinstance(load, Load)
        return load


def stored(value: Value, cell: Load, guard: Value = TRUE) -> Store:
    return Store(value, cell.address, guard, cell.location, cell.subscripts)


class Demotion:
    """`opened` gains the counters of the loops whose iterations become instances."""

    def __init__(
        self,
        affine: Affine,
        temporaries: Temporaries,
        reductions: Sequence[Reduction],
        pointers: frozenset[Value],
    ) -> None:
        self.affine, self.temporaries = affine, temporaries
        self.reductions, self.pointers = reductions, pointers
        self.members = {member for reduction in reductions for member in reduction.members}
        self.opened: set[Value] = set()

    def is_affine(self, loop: Loop) -> bool:
        if loop.count is None or loop.exit is not FALSE:
            return False
        if any(carried.value in self.pointers for carried in loop.carried):
            return False
        guards = map(self.affine.holds, conjuncts(loop.guard))
        return all(part is not None for part in (self.affine.function(loop.count), *guards))

    def body(
        self, body: Sequence[Statement], path: LoopStack, last: Sequence[Value]
    ) -> list[Statement]:
        """`last` are the values that are read after the body."""
        result: list[Statement] = []
        for position, statement in enumerate(body):
            if isinstance(statement, Loop) and self.is_affine(statement):
                result = self._loop(statement, path, result, body[position + 1 :], last)
            elif not isinstance(statement, Require):
                inner = (carried for loop in loops([statement]) for carried in loop.carried)
                if not self.members.isdisjoint(inner):
                    raise Unsupported("a total passes through a loop that is not affine")
                result.append(statement)
        return result

    def _loop(
        self,
        loop: Loop,
        path: LoopStack,
        before: list[Statement],
        after: Sequence[Statement],
        last: Sequence[Value],
    ) -> list[Statement]:
        self.opened.add(loop.counter)
        inits: list[Statement] = []
        reads: list[Statement] = []
        updates: list[Statement] = []
        results: list[Statement] = []
        for carried in (c for c in loop.carried if c not in self.members):
            users = [s.guard for s in after if carried.result in read_by([s])]
            users += [TRUE for value in last if carried.result in value.symbols]
            if not users and (earlier := self._stored_before(carried, loop, before)):
                reads.append(earlier)
                continue
            cell = self.temporaries.cell(carried.value, path, loop.location)
            inside = all(self.implies(guard, loop.guard, path) for guard in users)
            guard = loop.guard if inside else TRUE
            inits.append(stored(carried.init, cell, guard))
            reads.append(cell)
            updates.append(stored(carried.next, cell))
            results.append(replace(cell, value=carried.result, guard=guard))
        for number, reduction in enumerate(self.reductions):
            terms = (term for owner, term in reduction.terms if owner.counter is loop.counter)
            updates += [Command(ACCUMULATE, (term,), (number,)) for term in terms]
        ends = [value for update in updates for value in operands(update)]
        body = (*reads, *self.body(loop.body, (*path, loop), ends), *updates)
        return [*before, *inits, replace(loop, body=body, carried=()), *results]

    def implies(self, condition: Value, consequence: Value, path: LoopStack) -> bool:
        wanted = self.affine.holds(consequence)
        given = self.affine.iterations(path) & self.affine.implied(condition)
        return wanted is not None and given.is_subset(wanted)

    def _stored_before(self, carried: Carried, loop: Loop, before: list[Statement]) -> Load | None:
        """A load of what the last iteration stored, if the carried value only saves that load."""
        for position, store in enumerate(loop.body):
            if not isinstance(store, Store) or store.value is not carried.next:
                continue
            if store.guard is not TRUE or store.address.symbols & varying(loop) != {loop.counter}:
                continue
            earlier = rewrite(store, Substitution({loop.counter: op("sub", loop.counter, 1)}))
            assert isinstance(earlier, Store)
            first = Poly.of(substitute(earlier.address, {loop.counter: word(0)}))
            for start, load in enumerate(before):
                if not isinstance(load, Load) or load.value is not carried.init:
                    continue
                between = accesses([*before[start:], *loop.body[position + 1 :]])
                if Poly.of(load.address) == first and not self._writes(between, store):
                    location, subscripts = load.location, earlier.subscripts
                    return Load(carried.value, earlier.address, TRUE, location, subscripts)
        return None

    def _writes(self, others: Sequence[Access], store: Store) -> bool:
        array = store.address.symbols & self.pointers
        return any(isinstance(x, Store) and not array.isdisjoint(x.address.symbols) for x in others)

    def unmerged(self, loop: Loop, outer: LoopStack) -> Loop:
        """Undoes the choices that LLVM makes after a loop that may be skipped: a carried value's
        result is its start then anyway, and any other choice becomes two guarded stores."""
        path = (*outer, loop)
        inner = [s for s in loop.body if isinstance(s, Loop) and s.guard is not TRUE]
        skipped = {c.result: (c, child.guard) for child in inner for c in child.carried}
        choices: dict[Value, Value] = {}
        read = [value for statement in statements([loop]) for value in operands(statement)]
        for choice in (value for value in walk(read) if value.op == "select"):
            condition, *arms = choice.args
            for (taken, other), when in ((arms, condition), (arms[::-1], negate(condition))):
                if other in skipped and skipped[other][0].init is taken:
                    is_skipped = self.implies(when, negate(skipped[other][1]), path)
                    choices |= {choice: other} if is_skipped else {}
        loop = rewrite_loop(loop, Substitution(choices)) if choices else loop
        body: list[Statement] = []
        for statement in loop.body:
            if isinstance(statement, Loop):
                body.append(self.unmerged(statement, path))
            else:
                body += self._by_cases(statement, frozenset(skipped))
        return replace(loop, body=tuple(body))

    def _by_cases(self, statement: Statement, results: frozenset[Value]) -> list[Statement]:
        for choice in walk([statement.value]) if isinstance(statement, Store) else ():
            if choice.op != "select" or results.isdisjoint(choice.args[1:]):
                continue
            if self.affine.holds(condition := choice.args[0]) is not None:
                cases = (condition, choice.args[1]), (negate(condition), choice.args[2])
                return [
                    rewrite(
                        replace(statement, guard=all_of(statement.guard, when)),
                        Substitution({choice: arm}),
                    )
                    for when, arm in cases
                ]
        return [statement]
