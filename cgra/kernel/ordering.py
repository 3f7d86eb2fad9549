"""A band's dependences, restated between the copies of its accesses in a kernel."""

from itertools import combinations, product

from cgra.analysis.band import Band
from cgra.analysis.dependence import FAR_DISTANCE, Dependence
from cgra.kernel.body import Gap, Kernel, MemoryOp, Ordering, Tables
from cgra.nest.tree import Access


def carried_between_rows(pair: Dependence, depth: int) -> bool:
    """Whether a loop other than the innermost of `depth` may carry it."""
    return any(distance != 0 for distance in pair.distances[: depth - 1])


def order_accesses(kernel: Kernel, band: Band, unroll: tuple[int, ...]) -> None:
    copies: dict[Access | None, list[MemoryOp]] = {}
    for access in kernel.memory:
        copies.setdefault(access.source, []).append(access)
    position = {access: number for number, access in enumerate(kernel.memory)}
    inner = len(unroll) - 1
    for pair in band.pairs:
        for a, b in product(copies.get(pair.first.access, ()), copies.get(pair.second.access, ())):
            distances = _in_hardware(pair, a, b, unroll)
            if distances is None:
                continue
            if a is not b and not any(distances[:inner]):
                early, late = (a, b) if position[a] < position[b] else (b, a)
                kernel.orderings += _within_row(distances[inner:], pair.far, a, b, early, late)
            rows = next((distance for distance in distances[:inner] if distance != 0), 0)
            shift = None if band.levels[-1].masked or not distances[inner:] else distances[inner]
            if rows is None or rows > 0:
                kernel.gaps.append(Gap(a, b, shift))
            if rows is None or rows < 0:
                kernel.gaps.append(Gap(b, a, None if shift is None else -shift))


def order_tables(kernel: Kernel, tables: Tables, unroll: tuple[int, ...]) -> None:
    """Orders updates of private tables, which wait only for those on the same copy."""
    updates = [access for access in kernel.memory if access.source in tables.updates]
    for a, b in combinations(updates, 2):
        meet = (a.source, b.source) in tables.pairs or (b.source, a.source) in tables.pairs
        if meet and tables.copy_of(a.lanes, unroll) == tables.copy_of(b.lanes, unroll):
            kernel.orderings += [Ordering(a, b, 0), Ordering(b, a, 1)]


def _in_hardware(
    pair: Dependence, a: MemoryOp, b: MemoryOp, unroll: tuple[int, ...]
) -> list[int | None] | None:
    """Distances in iterations of the hardware loops, or None if these two copies never meet."""
    distances: list[int | None] = []
    for level, distance in enumerate(pair.distances):
        if distance is not None:
            distance, lane = divmod(a.lanes[level] + distance, unroll[level])
            if lane != b.lanes[level]:
                return None
        distances.append(distance)
    return distances


def _within_row(
    along: list[int | None], far: bool, a: MemoryOp, b: MemoryOp, early: MemoryOp, late: MemoryOp
) -> list[Ordering]:
    """The orderings of two accesses within one row.

    `along` is empty unless both are in the innermost loop. `early` is first in the kernel.
    """
    if not along or along[0] == 0:
        return [Ordering(early, late, 0)]
    if along[0] is None:
        forward, back = (FAR_DISTANCE, FAR_DISTANCE) if far else (0, 1)
        return [Ordering(early, late, forward), Ordering(late, early, back)]
    return [Ordering(a, b, along[0]) if along[0] > 0 else Ordering(b, a, -along[0])]
