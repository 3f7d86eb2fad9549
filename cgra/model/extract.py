"""From a nest to its model. Raises `Unsupported` if its outermost loop is not affine."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import islpy as isl

from cgra.analysis.affine import Affine, intersection
from cgra.analysis.estimates import LoopStack
from cgra.analysis.ranges import NestAnalyses
from cgra.analysis.reductions import find_reductions
from cgra.model.arrays import (
    with_signed_counts,
    with_subscripts,
    with_usual_sizes,
    without_first_cases,
)
from cgra.model.coordinates import in_array_coordinates
from cgra.model.scalars import Demotion, Temporaries, stored
from cgra.model.statements import TIME_LENGTH, Model, ModelStatement, Occurrence, Touch
from cgra.model.storage import mapped_back, privatised
from cgra.nest.build import Substitution, all_of, conjuncts, op, word
from cgra.nest.edit import depth, invariants, read_by, roots
from cgra.nest.poly import Poly
from cgra.nest.tree import (
    Access,
    Command,
    Load,
    Loop,
    Statement,
    Store,
    Unsupported,
    accesses,
    defined,
    loops,
    operands,
    rewrite,
    rewrite_loop,
    statements,
)
from cgra.nest.value import FALSE, I1, TRUE, Value, in_order, symbol, symbols_of, walk

# Beyond these, isl's time is out of proportion to the rest of a compilation.
_MOST_ACCESSES, _MOST_STATEMENTS = 96, 24


def model_of(facts: NestAnalyses) -> Model:
    nest = facts.nest
    if len(accesses([nest.loop])) > _MOST_ACCESSES or 2 * depth(nest.loop) >= TIME_LENGTH:
        raise Unsupported("it is too large to reorder")
    root, usual = with_usual_sizes(facts)
    root, shapes, in_rows = with_subscripts(without_first_cases(root), facts)
    fixed = invariants(nest)
    affine = Affine((), (fixed - nest.pointers).__contains__)
    for number, counter in enumerate(dict.fromkeys(loop.counter for loop in loops([root]))):
        affine.call(counter, f"c{number}")
    conditions = (*nest.checks, *(check.condition for check in usual))
    known = intersection(affine.implied(c) for c in conditions if c.op != "eq").coalesce()

    root = with_signed_counts(root, affine, known)
    temporaries = Temporaries(_steps(root), shapes)
    root = Demotion(affine, temporaries, (), nest.pointers).unmerged(root, ())
    wanted = frozenset().union(*(output.symbols for output in nest.outputs)) - fixed
    totals = (r for r in find_reductions(root, False) if not r.rounds_differently)
    reductions = [reduction for reduction in totals if reduction.top.result in wanted]
    ordered = in_order(wanted - {reduction.top.result for reduction in reductions})
    demotion = Demotion(affine, temporaries, reductions, nest.pointers)
    if not demotion.is_affine(root):
        raise Unsupported("its count is not affine")
    is_wrapper = root.runs_once and root.guard is TRUE and not root.carried
    inner = rewrite_loop(root, Substitution({root.counter: word(0)})).body if is_wrapper else [root]
    body = demotion.body(inner, (), ordered)
    results = tuple(s for s in body if isinstance(s, Load) and s.value in ordered)
    cutter = _Cutter(affine, demotion.opened, temporaries, nest.pointers, known)
    pieces = list(cutter.cut(body, (), ()))
    if len(pieces) > _MOST_STATEMENTS:
        raise Unsupported("it is too large to reorder")

    def model(statements_: Sequence[ModelStatement]) -> Model:
        arrays = replace(nest, shapes=shapes, pointers=nest.pointers | set(temporaries.sizes))
        parts = tuple(statements_), known, (*usual, *in_rows), tuple(reductions)
        return Model(arrays, affine, *parts, temporaries.sizes, results)

    while stale := cutter.first_stale(pieces, model(cutter.statements(pieces))):
        pieces = cutter.with_kept(pieces, stale)
    paths = {f"S{number}": piece.path for number, piece in enumerate(pieces)}
    found = mapped_back(model(cutter.statements(pieces)))
    return in_array_coordinates(privatised(found, paths, temporaries))


def _steps(root: Loop) -> frozenset[Value]:
    """The counters that no address, count or value reads, as those of time loops."""
    read = (value for part in statements([root]) for value in operands(part))
    symbols = frozenset().union(*(value.symbols for value in read))
    return frozenset(loop.counter for loop in loops([root])) - symbols


@dataclass(frozen=True, eq=False)
class _Piece:
    """Consecutive statements of one loop body. `place` is its position at each depth."""

    path: LoopStack
    place: tuple[int, ...]
    body: tuple[Statement, ...]

    @property
    def time(self) -> tuple[Poly, ...]:
        pairs = zip(self.place, self.path, strict=False)
        around = (x for place, loop in pairs for x in (Poly.of(place), Poly.of(loop.counter)))
        return (*around, Poly.of(self.place[-1]))


def _with_reloads(
    body: Sequence[Statement], is_data: Callable[[Value], bool]
) -> Iterator[Statement]:
    """A stored value is loaded again for the loops after it, and for a second store, as that of a
    mirrored matrix. They then need no part of the statement that computes it."""
    reloads: dict[Value, Load] = {}
    for statement in body:
        if isinstance(statement, Loop) and reloads:
            known = {value: load.value for value, load in reloads.items() if load.guard is TRUE}
            statement = rewrite_loop(statement, Substitution(known))
        elif isinstance(statement, Store) and statement.value in reloads:
            load = reloads[statement.value]
            if load.guard is statement.guard:
                statement = replace(statement, value=load.value)
        yield statement
        if isinstance(statement, Store) and is_data(statement.value):
            loaded = symbol(statement.value.type, "stored")
            place = statement.address, statement.guard, statement.location, statement.subscripts
            reloads[statement.value] = Load(loaded, *place)
            yield reloads[statement.value]


class _Cutter:
    """Cuts loop bodies into statements. One that needs a value of another loads it again, or, if
    memory has changed by then or there is no such load, gets it through a temporary array."""

    def __init__(
        self,
        affine: Affine,
        opened: set[Value],
        temporaries: Temporaries,
        pointers: frozenset[Value],
        known: isl.Set,
    ) -> None:
        self.affine, self.opened, self.temporaries = affine, opened, temporaries
        self.pointers, self.known = pointers, known
        self.kept: dict[Value, Load] = {}

    def cut(
        self, body: Sequence[Statement], path: LoopStack, place: tuple[int, ...]
    ) -> Iterator[_Piece]:
        run: list[Statement] = []
        body = _without_unused_loads(list(_with_reloads(body, self._is_computed)), read_by(body))
        for position, statement in enumerate(body):
            if isinstance(statement, Loop) and statement.counter in self.opened:
                yield from self.cut(statement.body, (*path, statement), (*place, 2 * position))
                continue
            run.append(statement)
            rest = list(body[position + 1 :])
            following = next((n for n, s in enumerate(rest) if self._is_opened(s)), len(rest))
            if not following or not self._belong_together(run, rest[:following]):
                yield _Piece(path, (*place, 2 * position), tuple(run))
                run = []

    def _is_opened(self, statement: Statement) -> bool:
        return isinstance(statement, Loop) and statement.counter in self.opened

    def _belong_together(self, run: list[Statement], rest: list[Statement]) -> bool:
        """They share arithmetic, or the rest needs what a loop gave or a store has overwritten."""
        if isinstance(run[-1], Load):
            return True
        needed = read_by(rest)
        written: set[Value] = set()
        for statement in reversed(run):
            if not needed.isdisjoint(defined(statement)) and (
                not isinstance(statement, Load) or written & statement.address.symbols
            ):
                return True
            stores = (part for part in accesses([statement]) if isinstance(part, Store))
            written.update(*(self._arrays(store) for store in stores))
        return not self._arithmetic(run).isdisjoint(self._arithmetic(rest))

    def _arrays(self, access: Access) -> frozenset[Value]:
        return access.address.symbols & (self.pointers | set(self.temporaries.sizes))

    def _arithmetic(self, body: list[Statement]) -> set[Value]:
        data = [s.value for s in body if isinstance(s, Store)]
        data += [arg for s in body if isinstance(s, Command) for arg in s.args]
        return set(filter(self._is_computed, walk(data)))

    def _is_computed(self, value: Value) -> bool:
        """From data, not only from counters and sizes."""
        is_index = all(self.affine.is_fixed(x) or x in self.opened for x in value.symbols)
        return bool(value.args) and not is_index and value.symbols.isdisjoint(self.pointers)

    def _sources(self, pieces: Sequence[_Piece]) -> dict[Value, tuple[_Piece, Statement]]:
        return {x: (piece, s) for piece in pieces for s in piece.body for x in defined(s)}

    def _borrowed(self, piece: _Piece, pieces: Sequence[_Piece]) -> list[Statement]:
        """What defines the symbols that it takes from others, each after what that needs."""
        sources, found = self._sources(pieces), {}

        def borrow(values: Sequence[Value]) -> None:
            for needed in in_order(symbols_of(values)):
                if needed in sources and sources[needed][0] is not piece and needed not in found:
                    source = self.kept.get(needed, sources[needed][1])
                    borrow(operands(source) if isinstance(source, Load) else [])
                    found[needed] = source

        borrow(roots(_without_unused_loads(piece.body)))
        return list(found.values())

    def statements(self, pieces: Sequence[_Piece]) -> list[ModelStatement]:
        found = (self._statement(f"S{n}", piece, pieces) for n, piece in enumerate(pieces))
        return [statement for statement in found if statement]

    def _statement(
        self, name: str, piece: _Piece, pieces: Sequence[_Piece]
    ) -> ModelStatement | None:
        borrowed = [s for s in self._borrowed(piece, pieces) if isinstance(s, Load)]
        effects = [s for s in piece.body if not isinstance(s, Load)]
        if not effects:
            return None
        shared = set.intersection(*(set(conjuncts(effect.guard)) for effect in effects))
        has_results = any(defined(effect) for effect in effects)
        domain = self.affine.iterations(piece.path) & self.known
        domain &= self.affine.implied(TRUE if has_results else all_of(*in_order(shared)))
        if (idle := self._where_idle([*borrowed, *piece.body])) is not None:
            needed = (domain - idle).coalesce()
            domain = needed if needed.n_basic_set() <= domain.n_basic_set() else domain
        if domain.is_empty():
            return None
        body = self._simplified([*borrowed, *piece.body], domain)
        counters = tuple(loop.counter for loop in piece.path)
        location = next((s.location for s in accesses(effects) if s.location), "")
        independent = len(list(takewhile(lambda loop: loop.independent, piece.path)))
        occurrence = Occurrence(domain.coalesce(), piece.time, independent)
        return ModelStatement(name, counters, tuple(body), (occurrence,), location)

    def _where_idle(self, body: list[Statement]) -> isl.Set | None:
        """For a copy within one array: where it copies an element onto itself."""
        match body:
            case [Load() as load, Store() as store] if load.value is store.value:
                if self._arrays(load) == self._arrays(store):
                    pairs = zip(load.subscripts, store.subscripts, strict=True)
                    return self.affine.holds(all_of(*(op("eq", a, b) for a, b in pairs)))
        return None

    def _simplified(self, body: list[Statement], domain: isl.Set) -> list[Statement]:
        outcomes = {}
        for test in walk(roots(body)):
            if test.type == I1 and test.args and (holds := self.affine.holds(test)) is not None:
                if domain.is_subset(holds):
                    outcomes[test] = TRUE
                elif domain.is_disjoint(holds):
                    outcomes[test] = FALSE
        change = Substitution(outcomes)
        return _without_unused_loads([rewrite(statement, change) for statement in body])

    def first_stale(self, pieces: Sequence[_Piece], model: Model) -> Value | None:
        """A symbol that some statement cannot get by loading it again."""
        sources = self._sources(pieces)
        writes = [touch for touch in model.touches() if touch.writes]
        for number, piece in enumerate(pieces):
            user = next((s for s in model.statements if s.name == f"S{number}"), None)
            for source in self._borrowed(piece, pieces) if user else ():
                assert user
                if not isinstance(source, Load):
                    needed = read_by(piece.body) | read_by(user.body)
                    lost = (x for x in defined(source) if x not in self.kept)
                    return min(lost, key=lambda x: x not in needed)
                refs = [ref.access for ref in model.references(user)]
                place = next((n for n, a in enumerate(refs) if a.value is source.value), None)
                if source.value in self.kept or place is None:
                    continue
                origin = sources[source.value][0]
                for write in (w for w in writes if w.root in source.address.symbols):
                    if _comes_between(model, write, user, place, origin):
                        return source.value
        return None

    def with_kept(self, pieces: Sequence[_Piece], value: Value) -> list[_Piece]:
        origin, source = self._sources(pieces)[value]
        if value in self.pointers:
            raise Unsupported("one of its pointers changes inside it")
        assert isinstance(source, Load | Loop)
        cell = self.kept[value] = self.temporaries.cell(value, origin.path, source.location)
        position = origin.body.index(source) + 1
        body = (*origin.body[:position], stored(value, cell), *origin.body[position:])
        return [replace(piece, body=body) if piece is origin else piece for piece in pieces]


def _comes_between(
    model: Model,
    write: Touch,
    user: ModelStatement,
    number: int,
    origin: _Piece,
) -> bool:
    """Whether the write changes what access `number` of `user` reads, after the load that it
    repeats. A write in the load's own statement is taken to follow it."""
    read = next(
        t for t in model.touches([write.root]) if t.statement is user and t.number == number
    )
    loaded = replace(user, occurrences=(Occurrence(user.domain, origin.time),))
    written = model.times(write.statement)
    pairs = read.elements.apply_range(write.elements.reverse())
    pairs &= model.times(loaded).lex_le_map(written) & model.times(user).lex_gt_map(written)
    return not pairs.is_empty()


def _without_unused_loads(body: Sequence[Statement], used: Iterable[Value] = ()) -> list[Statement]:
    kept: list[Statement] = []
    needed = set(used)
    for statement in reversed(body):
        if statement.value in needed if isinstance(statement, Load) else True:
            kept.append(statement)
            needed |= read_by([statement])
    return kept[::-1]
