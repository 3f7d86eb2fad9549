"""Checks a schedule against its model, with no code of the search.

It proves that every instance runs exactly once, that every dependence goes forwards, and that none
joins two iterations of a parallel band. It trusts the model's accesses and source order.
"""

from collections.abc import Iterator

import islpy as isl

from cgra.analysis.affine import conditions_of, constant, intersection, relation, variable
from cgra.model.statements import Dependences, Model
from cgra.schedule.tree import Band, Leaf, Schedule, band_variable

# A leaf's place: a position in a sequence, or a band.
_Place = tuple[int | Band, ...]


def faults(schedule: Schedule, model: Model, dependences: Dependences) -> Iterator[str]:
    placed = list(_placed(schedule, ()))
    length = max((len(place) for _, place in placed), default=0)
    times = [(leaf, place, _time(leaf, place, length, model)) for leaf, place in placed]
    for statement in model.statements:
        own = [time for leaf, _, time in times if leaf.statement == statement.name]
        whole = isl.Map.from_domain(model.instances(statement)).add_dims(isl.dim_type.out, length)
        when = whole - whole
        for time in own:
            when |= time
        if not when.domain().is_equal(whole.domain()):
            yield f"{statement.name} does not run exactly its instances"
        elif not when.is_single_valued():
            yield f"{statement.name} runs an instance twice"
    for first, first_place, earlier in times:
        for second, second_place, later in times:
            pairs = dependences.get((first.statement, second.statement))
            if pairs is None:
                continue
            steps = pairs.apply_domain(earlier).apply_range(later)
            names = f"from {first.statement} to {second.statement}"
            if not steps.is_subset(isl.Map.lex_lt(steps.get_space().range())):
                yield f"a dependence {names} does not go forwards"
            for level, (a, b) in enumerate(zip(first_place, second_place, strict=False)):
                level_steps = steps.equate(isl.dim_type.in_, level, isl.dim_type.out, level)
                is_parallel = isinstance(a, Band) and a is b and a.parallel
                if is_parallel and not steps.is_subset(level_steps):
                    yield f"a dependence {names} crosses a parallel band"
                steps = level_steps


def _placed(schedule: Schedule, place: _Place) -> Iterator[tuple[Leaf, _Place]]:
    if isinstance(schedule, Leaf):
        yield schedule, place
    elif isinstance(schedule, Band):
        yield from _placed(schedule.child, (*place, schedule))
    else:
        for position, child in enumerate(schedule.children):
            yield from _placed(child, (*place, position))


def _time(leaf: Leaf, place: _Place, length: int, model: Model) -> isl.Map:
    indices = model.names(model.statement(leaf.statement))
    names, positions, depth = [], [], 0
    for level, entry in enumerate((*place, *[0] * (length - len(place)))):
        if isinstance(entry, Band):
            names.append(band_variable(depth))
            depth += 1
        else:
            names.append(f"v{level}")
            positions.append(variable(names[-1]).eq_set(constant(entry)))
    conditions = conditions_of(leaf.instances, indices) & intersection(positions)
    return relation(conditions, indices, names).set_tuple_name(isl.dim_type.in_, leaf.statement)
