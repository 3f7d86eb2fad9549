"""Replaces the pieces of one loop by that loop, once all that this takes has been proved."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce

from cgra.analysis.aliasing import accesses_in
from cgra.analysis.conditions import facts, implies
from cgra.analysis.constant_ranges import MAX_COUNT
from cgra.analysis.scope import ValueScope
from cgra.nest.build import Substitution, all_of, any_of, conjuncts, make, negate, op, word
from cgra.nest.edit import once, roots
from cgra.nest.poly import Poly
from cgra.nest.tree import (
    Load,
    Loop,
    Require,
    Statement,
    Store,
    defined,
    rewrite,
)
from cgra.nest.value import FALSE, I1, TRUE, Value, const, in_order, symbol, symbols_of, walk
from cgra.passes.devectorise.bounds import covering, fit_bounds
from cgra.passes.devectorise.cover import Case, Example, Mismatch, Step, follow
from cgra.passes.devectorise.leftovers import known_in
from cgra.passes.devectorise.pieces import Piece, index_of, moving_accesses, operation
from cgra.passes.devectorise.reroll import reindex
from cgra.passes.devectorise.trace import Memory
from cgra.passes.simplify.requirements import MODERATE, moderate, relevant_guard

_MAX_CASES = 160
_MAX_REFINEMENTS = 8
_MAX_REWRITE_DEPTH = 200

# A body, and the values that are read after it.
Region = tuple[list[Statement], list[Value]]


def is_copy(statement: Statement, models: Sequence[Load | Store], template: Loop) -> bool:
    if not isinstance(statement, Load | Store):
        return False
    if any(index_of(statement, model, template.counter) is not None for model in models):
        return True
    # It may go to a fixed or a computed place.
    bases = {x for x in Poly.of(statement.address).atoms if x.op == "symbol"}
    return any(
        isinstance(other, type(statement)) and other not in models and other.address.symbols & bases
        for other in template.body
    )


class Fusion:
    """Replaces the statements in `span` by one loop, or raises `Mismatch`."""

    def __init__(
        self,
        region: Region,
        span: range,
        pieces: list[Piece],
        template: Loop,
        memory: Memory,
        scope: ValueScope,
    ) -> None:
        body, self.tail = region
        self.before, self.after = body[: span.start], body[span.stop :]
        self.template, self.pieces, self.scope = template, pieces, scope
        earlier = [load for load in memory.earlier if load in body[: span.stop]]
        self.memory = memory = replace(memory, earlier=earlier)
        self.kept: list[Statement] = []  # which move ahead of the loop
        self.steps: list[Step] = []
        self.gone: set[Value] = set()
        models = moving_accesses(template)
        for statement in body[span.start : span.stop]:
            if isinstance(statement, Loop):
                self.steps += [piece for piece in pieces if piece.loop is statement]
            elif statement not in memory.earlier and is_copy(statement, models, template):
                if not self.steps or isinstance(self.steps[-1], Piece):
                    self.steps.append([])
                assert isinstance(self.steps[-1], list)
                self.steps[-1].append(statement)
            elif isinstance(statement, Store) or self._uses_gone(roots([statement])):
                raise Mismatch
            else:
                self.kept.append(statement)
                continue
            self.gone.update(defined(statement))
        self.results = [
            symbol(carried.result.type, carried.result.name) for carried in template.carried
        ]

    def _uses_gone(self, values: Sequence[Value]) -> bool:
        return any(not self.gone.isdisjoint(value.symbols) for value in values)

    def fused(self) -> Region:
        if len(self.steps) == 1:
            loop, cases = self._alone(self.pieces[0])
        else:
            loop, cases = self._together()
        self._check_loads(loop)
        after = [
            rewrite(statement, self._rewriter(cases, statement.guard)) for statement in self.after
        ]
        tail = [*map(self._rewriter(cases, TRUE), self.tail)]
        requirements = [
            requirement for piece in self.pieces for requirement in self._requirements(piece, loop)
        ]
        loop = replace(loop, body=(*requirements, *loop.body))
        return [*self.before, *self.kept, loop, *after], tail

    def _initial(self, piece: Piece) -> list[Value]:
        pairs = zip(self.template.carried, piece.state, strict=True)
        return [
            reduce(lambda a, b: op(operation(model), a, b), (member.init for member in group))
            for model, group in pairs
        ]

    def _loop(self, start: Poly, count: Poly, guard: Value, initial: list[Value]) -> Loop:
        template, counter = self.template, self.template.counter
        body = tuple(statement for statement in template.body if not isinstance(statement, Require))
        loop = reindex(
            replace(template, body=body), lambda p: p.replace({counter: start + counter})
        )
        carried = tuple(
            replace(variable, init=init, result=result)
            for variable, init, result in zip(loop.carried, initial, self.results, strict=True)
        )
        self.start = start
        loop = replace(loop, count=count.value(), guard=guard, carried=carried, independent=False)
        if self._uses_gone(roots([loop])):
            raise Mismatch
        return loop

    def _alone(self, piece: Piece) -> tuple[Loop, list[Case]]:
        assert piece.loop.count is not None
        if piece.claims:
            raise Mismatch
        case = Case({}, lambda _: 0, self.memory.canonical({}))
        initial = self._initial(piece)
        unguarded = replace(piece, loop=replace(piece.loop, guard=TRUE))
        follow([unguarded], self.template, initial, case, self.memory, self.scope)
        count = Poly.of(piece.loop.count) * piece.copies
        return self._loop(piece.start, count, piece.loop.guard, initial), [case]

    def _together(self) -> tuple[Loop, list[Case]]:
        """Where a size is so large that the pieces' bounds wrap, the host may run the nest."""
        counts = symbols_of(piece.loop.count or TRUE for piece in self.pieces)
        sizes = in_order(counts & self.scope.checkable - self.scope.ranges.counts.keys())
        margins = moderate(x for x in sizes if x not in self.memory.aliasing.pointers)
        examples: list[tuple[Case, Example]] = []
        try:
            return self._cover([], examples)
        except Mismatch:
            if all(at(margin) >= 0 for _, at in examples for margin in margins):
                raise
        found = self._cover([op("sle", word(0), margin) for margin in margins], [])
        self.kept += [Require(margin, reason=MODERATE) for margin in margins]
        return found

    def _cover(
        self, assumed: list[Value], examples: list[tuple[Case, Example]]
    ) -> tuple[Loop, list[Case]]:
        """Adds the `examples` that it looks at."""
        from cgra.passes.devectorise.prover import Prover, Undecided  # Z3 is slow to import

        conditions = self._conditions()
        prover = Prover(self._facts() + assumed, self.scope.ranges, self.memory.aliasing.pointers)
        try:
            cases = []
            for evaluate in itertools.islice(prover.cases(conditions), _MAX_CASES + 1):
                outcomes = {condition: const(I1, evaluate(condition)) for condition in conditions}
                cases.append(Case(outcomes, evaluate, self.memory.canonical(outcomes)))
            examples += [(case, case.evaluate) for case in cases]
            if len(cases) > _MAX_CASES:
                raise Mismatch
            initial = self._follow_all(cases)
            for _ in range(_MAX_REFINEMENTS):
                start, count, guard = fit_bounds(self.template, self.pieces, examples)
                example = prover.counterexample(covering(cases, start, count, guard))
                if example is None:
                    return self._loop(start, count, guard, initial), cases
                examples += [(case, example) for case in cases if example(case.condition)]
        except Undecided:
            pass
        raise Mismatch

    def _conditions(self) -> list[Value]:
        """The conditions that say which pieces run, and whose results are taken."""
        found = [piece.loop.guard for piece in self.pieces]
        if self._uses_gone(found):
            raise Mismatch
        straight = [
            statement for step in self.steps if isinstance(step, list) for statement in step
        ]
        for statement in (*straight, *(x for x in self.after if self._uses_gone(roots([x])))):
            found += conjuncts(statement.guard)
        inits = [carried.init for piece in self.pieces for carried in piece.loop.carried]
        values = [*roots(straight), *inits, *roots(self.after), *self.tail]
        choices = walk(values, lambda value: self.gone.isdisjoint(value.symbols))
        found += [choice.args[0] for choice in choices if choice.op == "select"]
        known = (x for x in dict.fromkeys(found) if self.gone.isdisjoint(x.symbols))
        return [condition for condition in known if not condition.is_const]

    def _facts(self) -> list[Value]:
        found = known_in(self.scope)
        for piece in self.pieces:
            assert piece.loop.count is not None
            is_valid = op("ult", op("sub", piece.loop.count, 1), MAX_COUNT)
            found.append(any_of(negate(piece.loop.guard), is_valid))
        return found

    def _follow_all(self, cases: list[Case]) -> list[Value]:
        """Returns the carried values from which the whole loop starts."""
        guesses = [x for x in [self._initial(self.pieces[0])] if not self._uses_gone(x)]
        for case, piece in itertools.product(cases, self.pieces):
            initial = [*map(Substitution(case.outcomes), self._initial(piece))]
            guesses += [] if initial in guesses or self._uses_gone(initial) else [initial]
        for initial in guesses:
            try:
                for case in cases:
                    case.start = case.end = None
                    case.claims, case.canonical = [], self.memory.canonical(case.outcomes)
                    follow(self.steps, self.template, initial, case, self.memory, self.scope)
            except Mismatch:
                continue
            return initial
        raise Mismatch

    def _shared_guard(self) -> Value:
        guards = [piece.loop.guard for piece in self.pieces]
        guards += [x.guard for step in self.steps if isinstance(step, list) for x in step]
        return all_of(*(x for x in facts(guards[0]) if all(implies(y, x) for y in guards)))

    def _check_loads(self, loop: Loop) -> None:
        """Checks that loads moved ahead of the loop, or standing for loads in it, see no store."""
        aliasing, used = (
            self.memory.aliasing,
            set[Value]().union(*(x.symbols for x in roots([loop]))),
        )
        shared = self._shared_guard()
        ahead = [*self.before, *self.kept]
        for index, load in enumerate(ahead):
            if not isinstance(load, Load):
                continue
            stands_in = load.value in used and load in self.memory.earlier
            if stands_in and len(self.steps) > 1 and not implies(shared, load.guard):
                raise Mismatch
            if load in self.kept or load in self.memory.earlier:
                rest = once([*ahead[index:], loop], "")
                for store, scope in accesses_in(rest, self.scope):
                    places = aliasing.place(load), aliasing.place(store)
                    if isinstance(store, Store) and aliasing.may_overlap(*places, scope):
                        raise Mismatch

    def _requirements(self, piece: Piece, loop: Loop) -> Iterator[Require]:
        """The piece's own, asked of every iteration of the whole."""
        counter = piece.loop.counter
        for statement in piece.loop.body:
            if isinstance(statement, Require):
                margin = Poly.of(statement.margin)
                rate, remainder = margin.coefficient(counter).divide(Poly.of(piece.copies))
                margin = margin.replace({counter: 0})
                if remainder or counter in margin.symbols | rate.symbols | statement.guard.symbols:
                    raise Mismatch
                margin += rate * (self.start - piece.start + loop.counter)
                guard = relevant_guard(all_of(piece.loop.guard, statement.guard), margin.value())
                yield replace(statement, margin=margin.value(), guard=guard)

    def _rewriter(self, cases: list[Case], guard: Value) -> Callable[[Value], Value]:
        """Replaces what equals the final carried values, wherever it is used, by the results."""
        done: dict[tuple[Value, tuple[Case, ...]], Value] = {}

        def visit(value: Value, where: tuple[Case, ...], depth: int) -> Value:
            if self.gone.isdisjoint(value.symbols):
                return value
            if (value, where) not in done:
                done[value, where] = rebuild(value, where, depth + 1)
            return done[value, where]

        def rebuild(value: Value, where: tuple[Case, ...], depth: int) -> Value:
            for index, result in enumerate(self.results):
                if result.type == value.type and all(
                    self.memory.are_equal(x.canonical(value), x.state[index]) for x in where
                ):
                    return result
            if not where:
                return const(value.type, 0)
            if not value.args or depth > _MAX_REWRITE_DEPTH:
                raise Mismatch
            wheres = [where] * len(value.args)
            if value.op == "select":
                outcomes = [case.canonical(value.args[0]) for case in where]
                for arm, excluded in ((1, FALSE), (2, TRUE)):
                    wheres[arm] = tuple(
                        x for x, y in zip(where, outcomes, strict=True) if y is not excluded
                    )
            args = (
                visit(arg, within, depth) for arg, within in zip(value.args, wheres, strict=True)
            )
            return make(value.op, value.type, tuple(args))

        active = tuple(case for case in cases if case.canonical(guard) is not FALSE)
        return lambda value: visit(value, tuple(cases) if value is guard else active, 0)
