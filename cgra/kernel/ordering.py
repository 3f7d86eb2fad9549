"""A band's dependences, restated between the copies of its accesses in a kernel."""

from itertools import combinations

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
    for pair in band.pairs:
        outer = min(len(pair.distances), len(unroll) - 1)
        for a in copies[pair.first.access]:
            for b in copies[pair.second.access]:
                # Only loops that carry nothing are jammed, so other lanes are other data.
                if a.lanes[:outer] == b.lanes[:outer]:
                    _order(kernel, pair, a, b, unroll, position[a] < position[b])
                    if carried_between_rows(pair, len(unroll)):
                        _space(kernel, pair, a, b, band, unroll)


def order_tables(kernel: Kernel, tables: Tables, unroll: tuple[int, ...]) -> None:
    """Updates of private tables wait only for those on the same copy."""
    updates = [access for access in kernel.memory if access.source in tables.updates]
    for a, b in combinations(updates, 2):
        meet = (a.source, b.source) in tables.pairs or (b.source, a.source) in tables.pairs
        if meet and tables.copy_of(a.lanes, unroll) == tables.copy_of(b.lanes, unroll):
            kernel.orderings += [Ordering(a, b, 0), Ordering(b, a, 1)]


def _order(
    kernel: Kernel, pair: Dependence, a: MemoryOp, b: MemoryOp, unroll: tuple[int, ...], ahead: bool
) -> None:
    """Within one row of the innermost loop. `ahead` says that `a` comes first in the kernel."""
    if a is b or any(pair.distances[: len(unroll) - 1]):
        return
    early, late = (a, b) if ahead else (b, a)
    if len(pair.distances) < len(unroll):
        kernel.orderings.append(Ordering(early, late, 0))
    elif (distance := pair.distances[-1]) is None:
        forward, back = (FAR_DISTANCE, FAR_DISTANCE) if pair.far else (0, 1)
        kernel.orderings += [Ordering(early, late, forward), Ordering(late, early, back)]
    else:
        iterations, lane = divmod(a.lanes[-1] + distance, unroll[-1])
        if lane == b.lanes[-1]:
            ends = (early, late) if iterations == 0 else (a, b) if iterations > 0 else (b, a)
            kernel.orderings.append(Ordering(*ends, abs(iterations)))


def _space(
    kernel: Kernel, pair: Dependence, a: MemoryOp, b: MemoryOp, band: Band, unroll: tuple[int, ...]
) -> None:
    rows = next(distance for distance in pair.distances if distance != 0)
    along = pair.distance(len(unroll) - 1)
    shift = None
    if along is not None and not band.levels[-1].masked:
        shift, lane = divmod(a.lanes[-1] + along, unroll[-1])
        if lane != b.lanes[-1]:
            return
    if rows is None or rows > 0:
        kernel.gaps.append(Gap(a, b, shift))
    if rows is None or rows < 0:
        kernel.gaps.append(Gap(b, a, None if shift is None else -shift))
