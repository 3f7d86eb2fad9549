"""The ranges of memory that a GPU must hold for a nest."""

from dataclasses import dataclass

from cgra.analysis.overlap import Footprint, footprints_of
from cgra.analysis.ranges import Check, NestAnalyses, Ranges
from cgra.analysis.subscripts import Reference, extent
from cgra.nest.build import all_of, any_of, op
from cgra.nest.tree import Unsupported, varying
from cgra.nest.value import FALSE, Value
from cgra.parallel.orders import Orders

MOST_ARRAYS = 64


@dataclass(frozen=True)
class Transfer:
    root: Value
    low: Value
    high: Value
    writes: bool
    # All of it lies in one object. Otherwise it may cover other data, or memory that is not there.
    is_exact: Value


def transfers_of(orders: Orders, private: set[Value]) -> tuple[list[Transfer], list[Check]]:
    """Raises `Unsupported` if they cannot be known before the nest runs."""
    facts = orders.as_written.facts
    ranges, transfers = Ranges(facts), []
    refs = [ref for ref in orders.whole.references if ref.root not in private]
    for footprint in footprints_of(refs, ranges):
        root, low, high = footprint.root, footprint.low.value(), footprint.high.value()
        assert root
        if footprint.path:
            raise Unsupported(
                f"it follows the pointer {root.name}, which leads to the CPU's memory"
            )
        is_exact = any_of(_is_inside(footprint, facts), _reaches_both_ends(footprint, ranges))
        transfers.append(Transfer(root, low, high, footprint.writes, is_exact))
    if len(transfers) > MOST_ARRAYS:
        raise Unsupported(f"it has more than {MOST_ARRAYS} arrays")
    return transfers, list(ranges.checks)


def _is_inside(footprint: Footprint, facts: NestAnalyses) -> Value:
    sizes = {given.value: given.size for given in facts.nest.inputs}
    if not footprint.root or not (size := sizes.get(footprint.root)):
        return FALSE
    low, high = (end - footprint.root for end in (footprint.low, footprint.high))
    return all_of(op("sle", (-low).value(), 0), op("sle", high.value(), size))


def _reaches_both_ends(footprint: Footprint, ranges: Ranges) -> Value:
    sure = {ref: ref.address for ref in footprint.refs if _covers_a_box(ref)}
    is_one_object = footprint.root not in ranges.facts.nest.row_pitches
    ends = extent(ranges, sure, 0, in_bytes=True) if sure and is_one_object else None
    if not ends:
        return FALSE
    guards = (x.guard for ref in sure for x in (ref.access, *ref.path))
    gaps = footprint.low - ends[0], ends[1] - footprint.high
    return all_of(*guards, *(op("sle", (-gap).value(), 0) for gap in gaps))


def _covers_a_box(ref: Reference) -> bool:
    """Whether it acts in every iteration of rectangular loops, unless it acts in none."""
    inside, counters = varying(ref.path[0]), {loop.counter for loop in ref.path}
    controls = [ref.access.guard, *(x for loop in ref.path for x in (loop.guard, loop.count) if x)]
    moving = ref.address.split(inside)[0]
    return (
        all(loop.exit is FALSE for loop in ref.path)
        and all(control.symbols.isdisjoint(inside) for control in controls)
        and all(x in counters or x.symbols.isdisjoint(inside) for x in moving.atoms)
        and all(sum(x in counters for x in term) == 1 for term in moving.terms)
    )
