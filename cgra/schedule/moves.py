"""The moves of the scheduler. Each keeps every dependence, or gives nothing.

A move works from the outside in: it takes parts under some bands, and says how the next band is
formed or how the parts are cut. Every element thus keeps the order of its operations.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import permutations

import islpy as isl

from cgra.analysis.affine import conditions_of, constant, everything, without
from cgra.nest.poly import Poly
from cgra.nest.tree import Unsupported
from cgra.schedule.hyperplanes import hyperplanes
from cgra.schedule.parts import DependenceGraph, Member, Part, variable_of

_MOST_PIECES = 12


def along(
    graph: DependenceGraph, member: Member, position: Poly, size: int = 1
) -> dict[Part, Part]:
    """Each part, where its place along the member lies in tile `position` of that size."""
    low, high = graph.function(position * size), graph.function(position * size + (size - 1))
    places = {part: graph.function(poly) for part, poly in member.items()}
    return {part: part.where(f.ge_set(low) & f.le_set(high)) for part, f in places.items()}


def band(graph: DependenceGraph, member: Member, depth: int, size: int = 1) -> list[Part]:
    """The parts inside a band over the member's values or, with a size, over tiles of them."""
    return list(along(graph, member, Poly.of(variable_of(graph.affine, depth)), size).values())


def wavefront(
    graph: DependenceGraph, first: Member, second: Member, sizes: tuple[int, int], depth: int
) -> list[Part]:
    """The parts inside two bands: one over the diagonals of a grid of tiles, and one over the
    tiles of a diagonal, which are independent if both members go forwards."""
    wave, tile = (Poly.of(variable_of(graph.affine, depth + n)) for n in range(2))
    strips = along(graph, first, tile, sizes[0])
    rest = {strips[part]: poly for part, poly in second.items()}
    return list(along(graph, rest, wave - tile, sizes[1]).values())


def skewed(members: Sequence[Member]) -> Member:
    return {part: sum((member[part] for member in members), Poly()) for part in members[0]}


def parallel_members(graph: DependenceGraph, parts: Sequence[Part]) -> list[Member]:
    """Outermost first."""
    if len(parts) == 1:
        part, members = parts[0], []
        for index in part.statement.indices:
            member = {parts[0]: Poly.of(index)}
            if graph.varies(part, Poly.of(index)) and graph.is_parallel(member, parts):
                members.append(member)
                part = along(graph, {part: Poly.of(index)}, _probe(graph, len(members)))[part]
        if members or not graph.edges(parts):
            return _interchanged(graph, members, parts[0])
    members = hyperplanes(graph, parts, parallel=True)
    return _interchanged(graph, members, max(parts, key=lambda part: part.rank))


def _probe(graph: DependenceGraph, number: int) -> Poly:
    """The variable of a band that no schedule is deep enough to have."""
    return Poly.of(variable_of(graph.affine, 100 + number))


def _interchanged(graph: DependenceGraph, members: list[Member], part: Part) -> list[Member]:
    """So that loops start at the same place in every row, which lets jammed rows share loads, and
    then so that inner loops walk along rows of memory."""
    if len(members) < 2 or len(members) > 4:
        return members
    columns = [Poly.of(ref.access.subscripts[0]) for ref in graph.model.references(part.statement)]
    probes = [_probe(graph, number) for number in range(len(members))]
    placed = part
    for member, probe in zip(members, probes, strict=True):
        placed = along(graph, {placed: member[part]}, probe)[placed]
    conditions = without(placed.conditions, part.names)
    names = [graph.affine.name(probe.atoms[0]) for probe in probes]

    def cost(order: tuple[int, ...]) -> tuple[int, list[int]]:
        slanted = 0
        for level, number in enumerate(order):
            own = without(conditions, (names[n] for n in order[level + 1 :]))
            lows = graph.affine.bounds(own, names[number], everything())[0]
            slanted += any(low.symbols & probe.symbols for low in lows for probe in probes)
        walks = (members[number][part].symbols for number in order)
        return slanted, [sum(bool(x & column.symbols) for column in columns) for x in walks]

    return [members[number] for number in min(permutations(range(len(members))), key=cost)]


def as_written(graph: DependenceGraph, parts: Sequence[Part]) -> Member:
    """The outermost of the source's loops that the bands so far have left."""
    times = {part: part.statement.occurrences[0].time for part in parts}
    for level in range(1, min(map(len, times.values())), 2):
        member = {part: time[level] for part, time in times.items()}
        if any(map(graph.varies, parts, member.values())) and graph.is_forward(member, parts):
            return member
    raise Unsupported("no order of its loops was found")


def split(graph: DependenceGraph, parts: Sequence[Part], depth: int) -> list[Part] | None:
    """Index-set splitting, after Griebl, Feautrier and Lengauer (2000). Dependences often start in
    a slab that moves with an outer band, such as a pivot row. Every index is cut at its faces."""
    pieces = list(parts)
    if slab := _slab(graph, parts, depth):
        for level in range(max(len(part.names) for part in parts)):
            pieces = [cut for piece in pieces for cut in _cut(graph, piece, level, slab)]
    return pieces if len(parts) < len(pieces) <= _MOST_PIECES else None


def rolled(graph: DependenceGraph, parts: Sequence[Part], depth: int) -> list[list[Part]] | None:
    """One part, split at a pivot, but with the cuts of its last index as the iterations of a band:
    before the pivot, at it, and after it. Gives the contents of such bands, in order."""
    slab = _slab(graph, parts, depth)
    if len(parts) != 1 or slab is None or slab[0] != slab[1]:
        return None
    pieces, last = list(parts), len(parts[0].names) - 1
    for level in range(last):
        pieces = [cut for piece in pieces for cut in _cut(graph, piece, level, slab)]
    side = graph.function(Poly.of(variable_of(graph.affine, depth)))
    rows = []
    for group in graph.components(pieces):
        if len(group) > 1 or len(sides := _cut(graph, group[0], last, slab)) < 3:
            return None
        if any(sides.index(a) > sides.index(b) for a, b in graph.edges(sides)):
            return None
        numbered = (x.conditions & side.eq_set(constant(n)) for n, x in enumerate(sides))
        rows.append([group[0].where(reduce(isl.Set.union, numbered))])
    return rows


def _slab(graph: DependenceGraph, parts: Sequence[Part], depth: int) -> tuple[Poly, Poly] | None:
    affine, outer = graph.affine, {variable_of(graph.affine, level) for level in range(depth)}
    slabs: dict[Poly, tuple[int, int]] = {}
    for (source, _), edge in graph.edges(parts).items():
        for starts in edge.domain().get_basic_sets():
            conditions = conditions_of(isl.Set.from_basic_set(starts), source.names)
            for name in source.names:
                own = without(conditions, (other for other in source.names if other != name))
                lows, highs, _ = affine.bounds(own, name, everything())
                for low in (low for low in lows if low.symbols & outer):
                    line = low - low.offset
                    for high in (high for high in highs if high - high.offset == line):
                        least, most = slabs.get(line, (low.offset, high.offset))
                        slabs[line] = min(least, low.offset), max(most, high.offset)
    return next(((line + least, line + most) for line, (least, most) in slabs.items()), None)


def _cut(graph: DependenceGraph, part: Part, level: int, slab: tuple[Poly, Poly]) -> list[Part]:
    if level >= len(part.names):
        return [part]
    index, low, high = map(graph.function, (Poly.of(part.statement.indices[level]), *slab))
    sides = index.lt_set(low), index.ge_set(low) & index.le_set(high), index.gt_set(high)
    return [piece for piece in map(part.where, sides) if not piece.conditions.is_empty()]


def fused(graph: DependenceGraph, member: Member, other: Part) -> Member | None:
    """The parallel member, extended to a part whose instances each meet one of its iterations."""
    parts = [*member, other]
    places = None
    for (a, b), edge in graph.edges(parts).items():
        if (a is other) != (b is other):
            partner, pairs = (b, edge) if a is other else (a, edge.reverse())
            found = pairs.apply_range(graph.placement(partner, member[partner]))
            places = found if places is None else places | found
    if places is None:
        return None
    line = isl.Map.from_basic_map(places.affine_hull())
    if not line.is_single_valued():
        return None
    poly = graph.poly(isl.PwMultiAff.from_map(line).get_pw_aff(0), other)
    if poly is None or not graph.varies(other, poly):
        return None
    return member | {other: poly} if graph.is_parallel(member | {other: poly}, parts) else None
