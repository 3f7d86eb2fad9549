"""Turns a vector body, its epilogues and its remainders back into the one loop that they were.

LLVM's metadata is not consulted. The template is one of the loops, rerolled if it can be;
`cgra.transform.pieces` and `cgra.transform.cover` prove the rest equal to stretches of it.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce

from cgra.nest.build import Substitution, all_of, any_of, conjuncts, make, negate, op, word
from cgra.nest.poly import Poly
from cgra.nest.tree import (
    Load,
    Loop,
    Nest,
    Require,
    Statement,
    Store,
    defined,
    rewrite,
)
from cgra.nest.value import FALSE, I1, TRUE, Value, const, in_order, symbol, walk
from cgra.transform.aliasing import Aliasing, accesses_in, enter
from cgra.transform.canonical import Algebra
from cgra.transform.conditions import facts, implies
from cgra.transform.cover import Case, Example, Mismatch, Step, follow, plain_forms
from cgra.transform.edit import children, once, roots
from cgra.transform.evolve import outermost_scope
from cgra.transform.pieces import Piece, index_of, match, moving_accesses, operation
from cgra.transform.prune import relevant_guard
from cgra.transform.ranges import MAX_COUNT
from cgra.transform.reroll import reindex, single_iterations, slope
from cgra.transform.scope import Scope
from cgra.transform.trace import Memory

_MAX_CASES = 64
_MAX_REFINEMENTS = 8
_MAX_REWRITE_DEPTH = 200

# A body, and the values that are read after it.
Region = tuple[list[Statement], list[Value]]


def fuse(nest: Nest, optimistic: bool) -> Nest:
    aliasing = Aliasing(nest, optimistic)
    body, outputs = _fuse_all(([nest.loop], list(nest.outputs)), outermost_scope(nest), aliasing)
    *requirements, loop = body
    assert isinstance(loop, Loop)
    loop = replace(loop, body=(*requirements, *loop.body))
    return replace(nest, loop=loop, outputs=tuple(outputs))


def _fuse_inside(loop: Loop, outer: Scope, aliasing: Aliasing) -> Loop:
    region = list(loop.body), [loop.exit, *(each.next for each in loop.carried)]
    body, (exit_, *nexts) = _fuse_all(region, enter(outer, loop), aliasing)
    carried = (replace(each, next=next_) for each, next_ in zip(loop.carried, nexts, strict=True))
    return replace(loop, body=tuple(body), exit=exit_, carried=tuple(carried))


def _fuse_all(region: Region, scope: Scope, aliasing: Aliasing) -> Region:
    body = [_fuse_inside(x, scope, aliasing) if isinstance(x, Loop) else x for x in region[0]]
    region = body, region[1]
    # The last loop is the remainder, which was compiled with the fewest assumptions.
    for loop in reversed([each for each in body if _is_simple(each)]):
        assert isinstance(loop, Loop)
        if loop in region[0]:
            region = _fuse_around(loop, region, scope, aliasing) or region
    return region


def _is_simple(statement: Statement) -> bool:
    if not isinstance(statement, Loop) or statement.count is None or statement.exit is not FALSE:
        return False
    return not children(statement) and bool(moving_accesses(statement))


def _fuse_around(loop: Loop, region: Region, scope: Scope, aliasing: Aliasing) -> Region | None:
    body = region[0]
    algebra = Algebra(regroup=any(each.reassociable for each in loop.carried))
    memory = Memory(aliasing, algebra)
    guesses = single_iterations(loop, memory)
    template = next((each for each in guesses if match(loop, each, memory, scope)), loop)
    if aliasing.pointers & {each.value for each in template.carried}:
        return None
    is_rerolled, offset = template is not loop, _resumed_at(template)
    template = reindex(template, lambda p: p.replace({loop.counter: -offset + loop.counter}))
    memory = Memory(aliasing, algebra, _hoisted_loads(body[: body.index(loop)], template))
    loops = [each for each in body if isinstance(each, Loop)]
    position = loops.index(loop)

    def matching(neighbours: Sequence[Loop]) -> Iterator[Piece]:
        for each in neighbours:
            piece = match(each, template, memory, scope) if _is_simple(each) else None
            if piece is None:
                return
            yield piece

    own = next(matching([loop]), None) if is_rerolled else _itself(loop, offset)
    if own is None:
        return None
    before = list(matching(loops[:position][::-1]))[::-1]
    pieces = [*before, own, *matching(loops[position + 1 :])]
    for chosen, span in _attempts(pieces, own, body, template):
        try:
            return _Fusion(region, span, chosen, template, memory, scope).fused()
        except Mismatch:
            continue
    return None


def _itself(loop: Loop, start: Poly) -> Piece:
    return Piece(loop, start, 1, tuple((each,) for each in loop.carried))


def _resumed_at(loop: Loop) -> Poly:
    """The iterations that a remainder skips, as far as they depend on how the range was split."""
    access = moving_accesses(loop)[0]
    skipped, _ = Poly.of(access.address).divide(slope(access, loop.counter))
    return Poly(
        (atoms, factor)
        for atoms, factor in skipped.terms.items()
        if len(atoms) == 1 and len(plain_forms(Poly.of(atoms[0]))) > 1
    )


def _hoisted_loads(body: Sequence[Statement], template: Loop) -> list[Load]:
    """Loads outside the loops from places that the template loads in every iteration."""
    fixed = {each.address for each in template.body if isinstance(each, Load)}
    fixed -= {each.address for each in template.body if isinstance(each, Store)}
    return [each for each in body if isinstance(each, Load) and each.address in fixed]


def _attempts(
    pieces: list[Piece], own: Piece, body: list[Statement], template: Loop
) -> Iterator[tuple[list[Piece], range]]:
    """Stretches of the body to try, the longest first."""
    models = moving_accesses(template)

    def reach(edge: int, direction: int) -> list[int]:
        """The edge, and before it the furthest copy of an access with no loop in between."""
        indices = range(edge + direction, len(body) if direction > 0 else -1, direction)
        straight = itertools.takewhile(lambda index: not isinstance(body[index], Loop), indices)
        copies = [index for index in straight if _is_copy(body[index], models, template)]
        return [*copies[-1:], edge]

    first, last = body.index(pieces[0].loop), body.index(pieces[-1].loop)
    for low, high in itertools.product(reach(first, -1), reach(last, 1)):
        if low < high:
            yield pieces, range(low, high + 1)
    if own.copies > 1:
        yield [own], range(body.index(own.loop), body.index(own.loop) + 1)


def _is_copy(statement: Statement, models: Sequence[Load | Store], template: Loop) -> bool:
    if not isinstance(statement, Load | Store):
        return False
    if any(index_of(statement, each, template.counter) is not None for each in models):
        return True
    # It may go to a fixed or a computed place.
    bases = {x for x in Poly.of(statement.address).atoms if x.op == "symbol"}
    return any(
        isinstance(each, type(statement)) and each not in models and each.address.symbols & bases
        for each in template.body
    )


class _Fusion:
    """Replaces the statements in `span` by one loop, or raises `Mismatch`."""

    def __init__(
        self,
        region: Region,
        span: range,
        pieces: list[Piece],
        template: Loop,
        memory: Memory,
        scope: Scope,
    ) -> None:
        body, self.tail = region
        self.before, self.after = body[: span.start], body[span.stop :]
        self.template, self.pieces, self.scope = template, pieces, scope
        self.memory = memory
        self.kept: list[Statement] = []  # which move ahead of the loop
        self.steps: list[Step] = []
        self.gone: set[Value] = set()
        models = moving_accesses(template)
        for each in body[span.start : span.stop]:
            if isinstance(each, Loop):
                self.steps += [piece for piece in pieces if piece.loop is each]
            elif each not in memory.earlier and _is_copy(each, models, template):
                if not self.steps or isinstance(self.steps[-1], Piece):
                    self.steps.append([])
                assert isinstance(self.steps[-1], list)
                self.steps[-1].append(each)
            elif isinstance(each, Store) or self._uses_gone(roots([each])):
                raise Mismatch
            else:
                self.kept.append(each)
                continue
            self.gone.update(defined(each))
        self.results = [symbol(each.result.type, each.result.name) for each in template.carried]

    def _uses_gone(self, values: Sequence[Value]) -> bool:
        return any(not self.gone.isdisjoint(value.symbols) for value in values)

    def fused(self) -> Region:
        if len(self.steps) == 1:
            loop, cases = self._alone(self.pieces[0])
        else:
            loop, cases = self._together()
        self._check_loads(loop)
        after = [rewrite(each, self._rewriter(cases, each.guard)) for each in self.after]
        tail = [*map(self._rewriter(cases, TRUE), self.tail)]
        requirements = [each for piece in self.pieces for each in self._requirements(piece, loop)]
        loop = replace(loop, body=(*requirements, *loop.body))
        return [*self.before, *self.kept, loop, *after], tail

    def _initial(self, piece: Piece) -> list[Value]:
        pairs = zip(self.template.carried, piece.state, strict=True)
        return [
            reduce(lambda a, b: op(operation(model), a, b), (each.init for each in group))  # noqa: B023
            for model, group in pairs
        ]

    def _loop(self, start: Poly, count: Poly, guard: Value, initial: list[Value]) -> Loop:
        template, counter = self.template, self.template.counter
        body = tuple(each for each in template.body if not isinstance(each, Require))
        loop = reindex(
            replace(template, body=body), lambda p: p.replace({counter: start + counter})
        )
        carried = tuple(
            replace(each, init=init, result=result)
            for each, init, result in zip(loop.carried, initial, self.results, strict=True)
        )
        self.start = start
        loop = replace(loop, count=count.value(), guard=guard, carried=carried)
        if self._uses_gone(roots([loop])):
            raise Mismatch
        return loop

    def _alone(self, piece: Piece) -> tuple[Loop, list[Case]]:
        assert piece.loop.count is not None
        case = Case({}, lambda _: 0, self.memory.canonical({}))
        initial = self._initial(piece)
        unguarded = replace(piece, loop=replace(piece.loop, guard=TRUE))
        follow([unguarded], self.template, initial, case, self.memory, self.scope)
        count = Poly.of(piece.loop.count) * piece.copies
        return self._loop(piece.start, count, piece.loop.guard, initial), [case]

    def _together(self) -> tuple[Loop, list[Case]]:
        from cgra.transform.prover import Prover, Undecided  # Z3 is slow to import

        conditions = self._conditions()
        prover = Prover(self._facts(), self.scope.ranges, self.memory.aliasing.pointers)
        try:
            cases = []
            for evaluate in itertools.islice(prover.cases(conditions), _MAX_CASES + 1):
                outcomes = {each: const(I1, evaluate(each)) for each in conditions}
                cases.append(Case(outcomes, evaluate, self.memory.canonical(outcomes)))
            if len(cases) > _MAX_CASES:
                raise Mismatch
            initial = self._follow_all(cases)
            examples = [(case, case.evaluate) for case in cases]
            for _ in range(_MAX_REFINEMENTS):
                start, count, guard = self._bounds(examples)
                example = prover.counterexample(_claim(cases, start, count, guard))
                if example is None:
                    return self._loop(start, count, guard, initial), cases
                examples += [(case, example) for case in cases if example(case.condition)]
        except Undecided:
            pass
        raise Mismatch

    def _conditions(self) -> list[Value]:
        """Those that say which pieces run, and whose results are taken."""
        found = [piece.loop.guard for piece in self.pieces]
        if self._uses_gone(found):
            raise Mismatch
        straight = [each for step in self.steps if isinstance(step, list) for each in step]
        for each in (*straight, *(x for x in self.after if self._uses_gone(roots([x])))):
            found += conjuncts(each.guard)
        inits = [each.init for piece in self.pieces for each in piece.loop.carried]
        values = [*roots(straight), *inits, *roots(self.after), *self.tail]
        choices = walk(values, lambda value: self.gone.isdisjoint(value.symbols))
        found += [each.args[0] for each in choices if each.op == "select"]
        known = (x for x in dict.fromkeys(found) if self.gone.isdisjoint(x.symbols))
        return [each for each in known if not each.is_const]

    def _facts(self) -> list[Value]:
        ranges = self.scope.ranges
        found = [*in_order(self.scope.truths)]
        found += [
            op("sle", word(0), x.value()) for x in ranges.margins if ranges.upper(x) < 1 << 63
        ]
        for counter, count in ranges.counts.items():
            found += [
                op("ult", counter, MAX_COUNT),
                op("slt", counter, (count or Poly.of(MAX_COUNT)).value()),
            ]
        for piece in self.pieces:
            assert piece.loop.count is not None
            is_valid = op("ult", op("sub", piece.loop.count, 1), MAX_COUNT)
            found.append(any_of(negate(piece.loop.guard), is_valid))
        return found

    def _follow_all(self, cases: list[Case]) -> list[Value]:
        """Returns the carried values from which the whole loop starts."""
        guesses = []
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

    def _bounds(self, examples: list[tuple[Case, Example]]) -> tuple[Poly, Poly, Value]:
        """The plainest start, count and guard that fit the examples."""
        runs = [
            (at, x.start, x.end) for x, at in examples if x.start is not None and x.end is not None
        ]
        counter = self.template.counter
        address = Poly.of(moving_accesses(self.template)[0].address)
        start = _plainest(
            [(at, first) for at, first, _ in runs], lambda x: address.replace({counter: x})
        )
        count = _plainest([(at, end - start) for at, _, end in runs], lambda x: x)
        tests = (fact for piece in self.pieces for fact in facts(piece.loop.guard))
        shared = [x for x in dict.fromkeys(tests) if all(at(x) for at, _, _ in runs)]
        # The count's sign should make the vectoriser's own tests needless.
        guard = op("slt", word(0), count.value())
        for test in sorted(shared, key=_complexity):
            idle = [at for case, at in examples if case.start is None and at(guard)]
            guard = guard if all(at(test) for at in idle) else all_of(guard, test)
        return start, count, guard

    def _shared_guard(self) -> Value:
        guards = [each.loop.guard for each in self.pieces]
        guards += [x.guard for step in self.steps if isinstance(step, list) for x in step]
        return all_of(*(x for x in facts(guards[0]) if all(implies(y, x) for y in guards)))

    def _check_loads(self, loop: Loop) -> None:
        """Those that moved ahead of the loop, or stand for loads in it, must see no store."""
        aliasing, used = (
            self.memory.aliasing,
            set[Value]().union(*(x.symbols for x in roots([loop]))),
        )
        shared = self._shared_guard()
        ahead = [*self.before, *self.kept]
        for index, load in enumerate(ahead):
            if not isinstance(load, Load):
                continue
            if load.value in used and len(self.steps) > 1 and not implies(shared, load.guard):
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
        for each in piece.loop.body:
            if isinstance(each, Require):
                margin = Poly.of(each.margin)
                rate, remainder = margin.coefficient(counter).divide(Poly.of(piece.copies))
                margin = margin.replace({counter: 0})
                if remainder or counter in margin.symbols | rate.symbols | each.guard.symbols:
                    raise Mismatch
                margin += rate * (self.start - piece.start + loop.counter)
                guard = relevant_guard(all_of(piece.loop.guard, each.guard), margin.value())
                yield replace(each, margin=margin.value(), guard=guard)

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
                    x.canonical(value) is x.state[index] for x in where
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


def _complexity(value: Value) -> int:
    return len(list(walk([value])))


def _plainest(examples: list[tuple[Example, Poly]], use: Callable[[Poly], Poly]) -> Poly:
    """The polynomial with the right value in every example whose use is the simplest."""
    forms = dict.fromkeys(form for _, poly in examples for form in plain_forms(poly))
    wanted = [(at, at(poly.value())) for at, poly in examples]
    for form in sorted(forms, key=lambda form: _complexity(use(form).value())):
        if all(at(form.value()) == value for at, value in wanted):
            return form
    raise Mismatch


def _claim(cases: list[Case], start: Poly, count: Poly, guard: Value) -> Value:
    """That in every case the pieces run these iterations, each where the last one stopped."""
    claims = []
    for case in cases:
        holds = negate(guard)
        if case.start is not None and case.end is not None:
            gaps = (case.start - start, case.end - start - count)
            holds = all_of(guard, *case.claims, *(op("eq", gap.value(), 0) for gap in gaps))
        claims.append(any_of(negate(case.condition), holds))
    return all_of(*claims)
