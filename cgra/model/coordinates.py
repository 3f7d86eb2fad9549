"""Indexes each statement by its subscripts instead of its counters.

Counters run from 0, so `a[k + 1 + i]` hides that the statement walks the rows of `a`. In array
coordinates, tiles are boxes of memory, and statements that a source spells twice, for the two
halves of a matrix, turn out to be one.
"""

import math
from dataclasses import replace

from cgra.analysis.affine import intersection, variable, without
from cgra.model.arrays import tidied, with_accesses
from cgra.model.statements import Model, ModelStatement, Occurrence
from cgra.nest.build import Substitution
from cgra.nest.poly import Poly
from cgra.nest.tree import Load, Store
from cgra.nest.value import I64, Value, symbol

_NAMES = "ijklpqrstuwxyz"


def in_array_coordinates(model: Model) -> Model:
    most = max((len(statement.indices) for statement in model.statements), default=0)
    indices = [symbol(I64, name) for name in _NAMES[:most]]
    model.affine.counters.update(indices)
    merged: dict[object, ModelStatement] = {}
    loaded: dict[object, Value] = {}
    for statement in model.statements:
        statement = _reindexed(statement, indices[: len(statement.indices)], model)
        key = _computation(statement, loaded)
        twin = merged.get(key)
        if twin and twin.domain.is_disjoint(statement.domain):
            both = replace(twin, occurrences=(*twin.occurrences, *statement.occurrences))
            if both.domain.n_basic_set() == 1:
                merged[key] = both
                continue
        merged[statement.name if twin else key] = statement
    return replace(model, statements=tuple(merged.values()))


def _subscripts(statement: ModelStatement, model: Model) -> list[Poly]:
    """In elements and most telling first: the source's arrays, stores, outer dimensions."""
    refs = sorted(
        model.references(statement), key=lambda r: (r.root in model.temporaries, not r.writes)
    )
    found = []
    for subscript in (Poly.of(x) for ref in refs for x in reversed(ref.access.subscripts)):
        moving, fixed = subscript.split(frozenset(statement.indices))
        is_linear = all(len(term) == 1 and term[0] in statement.indices for term in moving.terms)
        is_steady = all(map(model.affine.is_fixed, fixed.symbols))
        if moving and is_linear and is_steady and model.affine.function(fixed) is not None:
            step = math.gcd(*moving.terms.values())
            whole = not any(factor % step for term, factor in fixed.terms.items() if term)
            kept = subscript if whole else moving
            found.append(Poly((term, factor // step) for term, factor in kept.terms.items()))
    return found


def _reindexed(statement: ModelStatement, indices: list[Value], model: Model) -> ModelStatement:
    """Each subscript takes the place of one counter whose factor in it is 1 or -1, so the new
    indices reach the same instances, and no others."""
    subscripts, free = _subscripts(statement, model), list(statement.indices)
    chosen: dict[Value, Poly] = {}
    while options := [
        (len(unknown), len(subscript.atoms), number, unknown[-1])
        for number, subscript in enumerate(subscripts)
        if (unknown := [x for x in free if subscript.coefficient(x)])
        if abs(subscript.coefficient(unknown[-1]).offset) == 1
    ]:
        _, _, number, counter = min(options, key=lambda option: (option[0], option[2]))
        chosen[counter] = subscripts[number]
        free.remove(counter)
    order = sorted(chosen, key=lambda counter: subscripts.index(chosen[counter]))
    new = dict(zip([*free, *order], indices, strict=True))
    counters = {counter: Poly.of(new[counter]) for counter in free}
    for counter, subscript in chosen.items():
        sign = subscript.coefficient(counter).offset
        solved = (Poly.of(new[counter]) - subscript.replace({counter: 0})) * sign
        counters[counter] = solved
        counters = {x: poly.replace(counters) for x, poly in counters.items()}

    affine = model.affine
    functions = {affine.name(x): affine.function(poly) for x, poly in counters.items()}
    same = intersection(variable(name).eq_set(f) for name, f in functions.items() if f)
    occurrences = tuple(
        Occurrence(
            without(part.instances & same, functions).coalesce(),
            tuple(position.replace(counters) for position in part.time),
            part.independent,
        )
        for part in statement.occurrences
    )

    body = statement.rewritten(Substitution({x: p.value() for x, p in counters.items()})).body
    body = with_accesses(body, lambda access: tidied(access, model.nest.shapes))
    return replace(statement, indices=tuple(indices), body=body, occurrences=occurrences)


def _computation(statement: ModelStatement, loaded: dict[object, Value]) -> object:
    """Equal for two statements that store the same function of the same loads."""
    *reads, store = statement.body
    if not isinstance(store, Store) or not all(isinstance(read, Load) for read in reads):
        return statement.name
    same = Substitution()
    for read in reads:
        assert isinstance(read, Load)
        key = same(read.address), same(read.guard), read.value.type
        same[read.value] = loaded.setdefault(key, symbol(read.value.type, "loaded"))
    return statement.indices, same(store.address), same(store.value), same(store.guard)
