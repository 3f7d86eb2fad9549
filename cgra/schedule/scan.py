"""The loops that run a schedule, as a nest.

Unlike isl's own generator, this never copies a statement to simplify a bound: each copy would be a
configuration of its own. A band runs over the hull of its leaves, and guards do the rest.
"""

from collections.abc import Sequence as Items
from dataclasses import replace
from functools import reduce
from itertools import combinations

import islpy as isl

from cgra.analysis.affine import TooHard, conditions_of, everything, without
from cgra.analysis.ranges import extreme_of
from cgra.model.arrays import tidied, with_accesses
from cgra.model.statements import ACCUMULATE, Model
from cgra.nest.build import Substitution, all_of, op, select, substitute
from cgra.nest.edit import Copier, once, with_root
from cgra.nest.poly import Poly
from cgra.nest.tree import Carried, Command, Loop, Nest, Statement, statements
from cgra.nest.value import I64, Value, symbol
from cgra.schedule.parts import variable_of
from cgra.schedule.tree import Band, Leaf, Schedule, band_variable, leaves

_MOST_BANDS = 12
# When a loop runs, where its variable then lies, and its first and last value.
_Range = tuple[isl.Set, isl.Set, Poly, Poly]


def scanned(schedule: Schedule, model: Model) -> Nest:
    scanner = _Scanner(model)
    body = scanner.body(schedule, 0, model.known, {})
    source = model.nest.loop
    is_loop = len(body) == 1 and isinstance(body[0], Loop)
    root = body[0] if is_loop else once(body, source.location)
    (root,), totals = _with_totals([root], [r.top.init for r in model.reductions], model)
    assert isinstance(root, Loop)
    results = {r.top.result: total for r, total in zip(model.reductions, totals, strict=True)}
    outputs = tuple(substitute(output, results) for output in model.nest.outputs)
    nest = replace(model.nest, loop=root, outputs=outputs, pointers=frozenset(scanner.pointers))
    parts = (root,) if is_loop or root.carried else root.body
    return with_root(nest, [*parts, *model.results]) if model.results else nest


class _Scanner:
    def __init__(self, model: Model) -> None:
        self.model, self.affine = model, model.affine
        self.pointers = set(model.nest.pointers)

    def body(
        self, schedule: Schedule, depth: int, known: isl.Set, values: dict[Value, Value]
    ) -> list[Statement]:
        """`known` holds here, and `values` are those of the bands' variables."""
        if isinstance(schedule, Leaf):
            return self._leaf(schedule, known, values)
        if isinstance(schedule, Band):
            return self._band(schedule, depth, known, values)
        return [s for child in schedule.children for s in self.body(child, depth, known, values)]

    def _conditions(self, leaf: Leaf) -> tuple[isl.Set, list[str]]:
        names = self.model.names(self.model.statement(leaf.statement))
        return conditions_of(leaf.instances, names), names

    def _band(
        self, band: Band, depth: int, known: isl.Set, values: dict[Value, Value]
    ) -> list[Statement]:
        affine, name = self.affine, band_variable(depth)
        variable = variable_of(affine, depth)
        deeper = [band_variable(level) for level in range(depth + 1, _MOST_BANDS)]
        ignored = [band_variable(level) for level in range(depth - band.boxed, depth)]
        parts = (without(without(*self._conditions(leaf)), deeper) for leaf in leaves(band))
        active = reduce(isl.Set.union, parts) & known
        if active.is_empty():
            return []
        if ignored:
            _, between, low, high = self._hull(
                without(active, ignored), name, without(known, ignored)
            )
            runs = known
        else:
            found = self._by_cases(band, active, name, known) or self._hull(active, name, known)
            runs, between, low, high = found
        guard = affine.test(runs.gist(known))
        if not (known & runs).is_subset(without(between, [name])):
            guard = all_of(guard, op("sle", low.value(), high.value()))
        outside, inside = Substitution(values), (known & runs & between).coalesce()
        guard, first = outside(guard), Poly.of(outside(low.value()))
        if low == high:
            body = self.body(band.child, depth + 1, inside, values | {variable: first.value()})
            return [replace(s, guard=all_of(guard, s.guard)) for s in body]
        counter = symbol(I64, name)
        body = self.body(
            band.child, depth + 1, inside, values | {variable: (first + counter).value()}
        )
        count = (Poly.of(outside(high.value())) - first + 1).value()
        heaviest = max(leaves(band), key=lambda leaf: leaf.instances.dim(isl.dim_type.set))
        location = self.model.statement(heaviest.statement).location
        loop = Loop(
            counter, count, tuple(body), guard=guard, location=location, first=first.value()
        )
        return [replace(loop, independent=band.parallel)]

    def _hull(self, active: isl.Set, name: str, known: isl.Set) -> _Range:
        runs = isl.Set.from_basic_set(without(active, [name]).remove_divs().simple_hull())
        lows, highs, between = self.affine.bounds(active, name, known & runs)
        if not lows or not highs:
            raise TooHard("a loop has no bound")
        return (
            runs,
            between,
            extreme_of(_tile_first(lows), True),
            extreme_of(_tile_first(highs), False),
        )

    def _by_cases(self, band: Band, active: isl.Set, name: str, known: isl.Set) -> _Range | None:
        """For one leaf whose bounds are different sums in different iterations of outer bands."""
        cases = [isl.Set.from_basic_set(case) for case in active.coalesce().get_basic_sets()]
        if len(cases) < 2 or len(list(leaves(band))) > 1:
            return None
        ranges = [self._hull(case, name, known) for case in cases]
        if not all(a[0].is_disjoint(b[0]) for a, b in combinations(ranges, 2)):
            return None
        runs = reduce(isl.Set.union, (found[0] for found in ranges)).coalesce()
        between = reduce(isl.Set.union, (found[0] & found[1] for found in ranges))
        low, high = ranges[-1][2:]
        for when, _, own_low, own_high in ranges[:-1]:
            test = self.affine.test(when.gist(known & runs))
            low = Poly.of(select(test, own_low.value(), low.value()))
            high = Poly.of(select(test, own_high.value(), high.value()))
        return runs, between, low, high

    def _leaf(self, leaf: Leaf, known: isl.Set, values: dict[Value, Value]) -> list[Statement]:
        statement, affine = self.model.statement(leaf.statement), self.affine
        conditions, names = self._conditions(leaf)
        outside, copier = Substitution(values), Copier(self.pointers)
        for index, name in zip(statement.indices, names, strict=True):
            own = without(conditions, (other for other in names if other != name))
            line = isl.Set.from_basic_set(own.affine_hull())
            lows, highs, _ = affine.bounds(line, name, everything())
            if not lows or lows[0] != highs[0]:
                raise TooHard("an index does not follow from the loops")
            copier.change[index] = outside(lows[0].value())
        guard = outside(affine.test(without(conditions, names).gist(known)))
        body = copier.body(statement.body, guard)
        return list(with_accesses(body, lambda access: tidied(access, self.model.nest.shapes)))


def _tile_first(bounds: list[Poly]) -> list[Poly]:
    """The others are written relative to the first, so that addresses show how a tile moves."""
    return sorted(bounds, key=lambda b: -max((abs(f) for t, f in b.terms.items() if t), default=0))


def _with_totals(
    body: Items[Statement], totals: list[Value], model: Model
) -> tuple[list[Statement], list[Value]]:
    """Carries each reduction through the loops that add to it."""
    result: list[Statement] = []
    totals = list(totals)
    for statement in body:
        if isinstance(statement, Command) and statement.name == ACCUMULATE:
            reduction = model.reductions[number := statement.fields[0]]
            term = select(statement.guard, statement.args[0], reduction.neutral)
            totals[number] = op(reduction.op, totals[number], term)
            continue
        if isinstance(statement, Loop):
            commands = (s for s in statements(statement.body) if isinstance(s, Command))
            values = {
                n: symbol(totals[n].type, "total") for n in sorted({c.fields[0] for c in commands})
            }
            inside = [values.get(number, total) for number, total in enumerate(totals)]
            inner, nexts = _with_totals(statement.body, inside, model)
            carried = list(statement.carried)
            for number, value in values.items():
                after = symbol(value.type, "total")
                carried.append(Carried(value, totals[number], nexts[number], after))
                totals[number] = after
            statement = replace(statement, body=tuple(inner), carried=tuple(carried))
        result.append(statement)
    return result, totals
