"""Changes where values are kept, without changing which write each read gets.

Mapping an accumulator back to the element that it ends in follows Kruse and Grosser, "DeLICM"
(CGO 2018). Here a mapping is guessed from the final store and proved by comparing the data flow.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from itertools import filterfalse

import islpy as isl

from cgra.analysis.affine import conditions_of, relation, without
from cgra.analysis.estimates import LoopStack
from cgra.analysis.exact import element_names
from cgra.model.arrays import moved, with_accesses
from cgra.model.scalars import Temporaries
from cgra.model.statements import (
    Model,
    ModelStatement,
    Occurrence,
    Touch,
    data_flow,
    loads,
    maps_of,
    stores,
    tag,
)
from cgra.nest.poly import Poly
from cgra.nest.tree import Access, Load, Store
from cgra.nest.value import I64, TRUE, Value, symbol


def mapped_back(model: Model) -> Model:
    """Inner accumulators first: one may end in the accumulator of the loop around it."""
    inner = (t for t in model.temporaries if all(t not in x.address.symbols for x in model.results))
    for temporary in sorted(inner, key=lambda t: -len(model.nest.shapes[t].pitches)):
        for target, store in _destinations(model, temporary):
            trial = _redirected(model, temporary, store)
            flow, unwritten = data_flow(model, [target, temporary])
            reads = unwritten.domain()
            for copy in filter(_is_idle, trial.statements):
                flow, reads = _bypassing(flow, reads, copy, model)
            trial = replace(trial, statements=tuple(filterfalse(_is_idle, trial.statements)))
            new_flow, new_unwritten = data_flow(trial, [target])
            if flow.is_equal(new_flow) and reads.is_equal(new_unwritten.domain()):
                model = trial
                break
    return model


def _bypassing(
    flow: isl.UnionMap, unwritten: isl.UnionSet, copy: ModelStatement, model: Model
) -> tuple[isl.UnionMap, isl.UnionSet]:
    """The flow, and the reads of what the nest has not written, if those who read what the copy
    stores got it from where the copy did."""
    load, store = (model.instances(copy).set_tuple_name(f"{copy.name}_{n}") for n in range(2))
    across = load.identity().set_tuple_name(isl.dim_type.out, store.get_tuple_name())
    onwards = isl.UnionMap.from_map(across).apply_range(flow)
    direct = flow.subtract_range(load).subtract_domain(store)
    unwritten = unwritten.subtract(load).union(unwritten.apply(onwards))
    return direct.union(flow.apply_range(onwards)), unwritten


def _destinations(model: Model, temporary: Value) -> list[tuple[Value, Store]]:
    """The stores that may hold its final value, each with its array."""
    users = [s for s in model.statements if any(temporary in x.address.symbols for x in loads(s))]
    writers = [
        s for s in model.statements if any(temporary in x.address.symbols for x in stores(s))
    ]
    shared = set.intersection(*(set(s.indices) for s in users + writers)) if users else set()
    found = []
    for user in (user for user in users if user not in writers):
        size = next(x.value.type.bytes for x in loads(user) if temporary in x.address.symbols)
        for ref in model.references(user):
            if not isinstance(ref.access, Store) or ref.size != size or len(ref.path) > 1:
                continue
            moving = {x for x in ref.address.symbols if not model.affine.is_fixed(x)}
            moving.discard(ref.root or TRUE)
            is_affine = all(model.affine.function(x) is not None for x in ref.access.subscripts)
            if ref.root and is_affine and moving <= shared:
                found.append((ref.root, ref.access))
    return found


def _redirected(model: Model, temporary: Value, store: Store) -> Model:
    def change(access: Access) -> Access:
        if temporary not in access.address.symbols:
            return access
        return replace(access, address=store.address, subscripts=store.subscripts)

    statements = (replace(s, body=with_accesses(s.body, change)) for s in model.statements)
    return replace(model, statements=tuple(statements))


def _is_idle(statement: ModelStatement) -> bool:
    match statement.body:
        case (Load() as load, Store() as store):
            return load.value is store.value and Poly.of(load.address) == Poly.of(store.address)
    return False


def privatised(model: Model, paths: Mapping[str, LoopStack], temporaries: Temporaries) -> Model:
    """Gives each iteration its own copy of a scratch array, where that frees the loop."""
    paths = dict(paths)
    nests = dict.fromkeys(paths[s.name][:n] for s in model.statements for n in range(1, 8))
    done: set[tuple[Value, str]] = set()
    touches = [touch for touch in model.touches() if touch.root not in model.temporaries]
    reused = [(path, root) for path in nests for root in _reused(model, touches, paths, path)]
    if not reused:
        return model
    flow, unwritten = data_flow(model, list(dict.fromkeys(t.root for t in model.touches())))
    owners = {tag(touch): touch for touch in model.touches()}
    edges = [(owners[_source(m)], owners.get(_sink(m)), m) for m in maps_of(flow)]
    from_before = {_source(m) for m in maps_of(unwritten)}

    def is_private(path: LoopStack, root: Value) -> bool:
        if path[-1].counter in temporaries.steps:
            return False
        for source, sink, instances in edges:
            if sink is None or not _is_inside(sink, paths, path):
                continue
            if not _is_inside(source, paths, path):
                if sink.root is root:
                    return False
            elif not _in_step(instances, len(path)) and (
                sink.root is root or _is_carried(instances, len(path))
            ):
                return False
        inside = (t for t in touches if t.root is root and _is_inside(t, paths, path))
        return all(tag(t) not in from_before and (t.is_certain or not t.writes) for t in inside)

    private = [(path, root) for path, root in reused if is_private(path, root)]
    for path, root in sorted(private, key=lambda entry: -len(entry[0])):
        inside = [t for t in touches if t.root is root and _is_inside(t, paths, path)]
        if any((root, touch.statement.name) in done for touch in inside):
            continue
        top = len(path)
        while (path[: top - 1], root) in private and inside == [
            t for t in touches if t.root is root and _is_inside(t, paths, path[: top - 1])
        ]:
            top -= 1
        model = _expanded(model, inside, path, top - 1, temporaries)
        done.update((root, touch.statement.name) for touch in inside)
    return _without_dead_copies(model, set(paths))


def _source(instances: isl.Map) -> str:
    return instances.get_tuple_name(isl.dim_type.in_)


def _sink(instances: isl.Map) -> str:
    return instances.get_tuple_name(isl.dim_type.out)


def _is_inside(touch: Touch, paths: Mapping[str, LoopStack], path: LoopStack) -> bool:
    return paths[touch.statement.name][: len(path)] == path


def _equated(instances: isl.Map, depth: int) -> isl.Map:
    for level in range(depth):
        instances = instances.equate(isl.dim_type.in_, level, isl.dim_type.out, level)
    return instances


def _in_step(instances: isl.Map, depth: int) -> bool:
    return instances.is_subset(_equated(instances, depth))


def _is_carried(instances: isl.Map, depth: int) -> bool:
    return not _in_step(_equated(instances, depth - 1), depth)


def _reused(
    model: Model, touches: list[Touch], paths: Mapping[str, LoopStack], path: LoopStack
) -> list[Value]:
    """The arrays of which every iteration of the loop writes and reads the same part."""
    found = []
    for root in dict.fromkeys(touch.root for touch in touches) if path else ():
        inside = [t for t in touches if t.root is root and _is_inside(t, paths, path)]
        refs = [model.references(touch.statement)[touch.number] for touch in inside]
        is_fixed = all(path[-1].counter not in ref.address.symbols for ref in refs)
        if is_fixed and {ref.writes for ref in refs} == {True, False}:
            found += [root] if len({ref.access.value.type.bytes for ref in refs}) == 1 else []
    return found


def _expanded(
    model: Model, inside: list[Touch], path: LoopStack, top: int, temporaries: Temporaries
) -> Model:
    """With a copy for each iteration of `path[top:]`, and a statement after those loops that
    leaves the last values in the array itself."""
    affine, root, along = model.affine, inside[0].root, path[top:]
    shape = model.nest.shapes[root]
    sample = model.references(inside[0].statement)[inside[0].number].access
    size, names = sample.value.type.bytes, element_names(list(map(Poly.of, shape.pitches)))
    counters = affine.all_names(loop.counter for loop in path)
    written = None
    for touch in inside:
        ref = model.references(touch.statement)[touch.number]
        if any(factor % size for factor in Poly.of(ref.access.subscripts[0]).terms.values()):
            return model
        if touch.writes:
            own = touch.elements.project_out(
                isl.dim_type.in_, len(path), len(touch.statement.indices) - len(path)
            )
            own = own.reset_tuple_id(isl.dim_type.in_).reset_tuple_id(isl.dim_type.out)
            written = own if written is None else written | own
    assert written is not None
    if (
        len({ref.size for s in model.statements for ref in model.references(s) if ref.root is root})
        > 1
    ):
        return model
    everywhere = conditions_of(written.range(), names)
    pitches, lows = [Poly.of(1)], []
    for name in names:
        others = [other for other in names if other != name]
        low, high, _ = affine.bounds(without(everywhere, others), name, model.known)
        if not low or not high:
            return model
        scale = size if name == "e0" else 1
        lows.append(low[0] * scale)
        pitches.append(pitches[-1] * (high[0] - low[0] + 1) * scale)
    copies, which = temporaries.add(f"{root.name}.private", pitches, path, along)
    private = temporaries.shapes[copies]

    def in_copy(access: Access) -> Access:
        if root not in access.address.symbols:
            return access
        within = [Poly.of(x) - low for x, low in zip(access.subscripts, lows, strict=True)]
        return moved(access, private, [*within, *which])

    indices = [symbol(I64, f"element{n}") for n in range(len(names))]
    affine.counters.update(indices)
    outer = [*counters[:top], *affine.all_names(indices)]
    pairs = conditions_of(written.wrap().flatten(), [*counters, *affine.all_names(indices)])
    last = relation(pairs, outer, counters[top:]).lexmax()
    instances = conditions_of(last.wrap().flatten(), [*outer, *counters[top:]]).coalesce()
    value, location = symbol(sample.value.type, sample.value.name), along[0].location
    store = moved(
        Store(value, root, TRUE, location), shape, [Poly.of(indices[0]) * size, *indices[1:]]
    )
    load = in_copy(Load(value, store.address, TRUE, location, store.subscripts))
    time = inside[0].statement.occurrences[0].time[: 2 * top + 1]
    after = (*time[:-1], time[-1] + 1, *map(Poly.of, reversed(indices)))
    copy = ModelStatement(
        f"C{len(model.statements)}",
        (*(loop.counter for loop in path), *indices),
        (load, store),
        (Occurrence(instances, after),),
        location,
    )
    changed = {touch.statement.name for touch in inside}
    statements = [
        replace(s, body=with_accesses(s.body, in_copy)) if s.name in changed else s
        for s in model.statements
    ]
    nest = replace(model.nest, pointers=model.nest.pointers | {copies})
    return replace(model, nest=nest, statements=(*statements, copy))


def _without_dead_copies(model: Model, originals: set[str]) -> Model:
    """A time loop needs only its last step's."""
    statements = []
    for statement in model.statements:
        if statement.name not in originals:
            root = model.references(statement)[1].root
            assert root
            flows = maps_of(data_flow(model, [root])[0])
            live = [m.domain() for m in flows if _source(m) == f"{statement.name}_1"]
            parts = [conditions_of(part, model.names(statement)) for part in live]
            if not parts:
                continue
            instances = reduce(isl.Set.union, parts).coalesce()
            time = statement.occurrences[0].time
            statement = replace(statement, occurrences=(Occurrence(instances, time),))
        statements.append(statement)
    return replace(model, statements=tuple(statements))
