"""The orders in which a nest could run, other than the source's."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial

from cgra.analysis.affine import TooHard, bounded_effort, everything, variable, without
from cgra.analysis.ranges import Check, NestAnalyses
from cgra.model.extract import model_of
from cgra.model.statements import dependences
from cgra.model.text import model_text
from cgra.nest.dumps import dump
from cgra.nest.poly import Poly
from cgra.nest.rounding import ceil_div
from cgra.nest.tree import Nest, Unsupported, accesses
from cgra.nest.value import Value, symbols_of
from cgra.schedule.arrange import Arranger, Style
from cgra.schedule.check import faults
from cgra.schedule.parts import Member
from cgra.schedule.registers import in_registers
from cgra.schedule.scan import scanned
from cgra.schedule.tree import Schedule, schedule_text

_BLOCK = 16
_SMALLEST_TILE = 2
# A slab may take this share of the scratchpads, less some rows for halos and bytes for padding.
_FILL, _HALO_ROWS, _ROW_PADDING = 0.97, 48, 128
# One in so many of a slab's rows is there only because it leans.
_SKEWED_SHARE = 4


@dataclass(frozen=True)
class Reordering:
    """A nest that computes what the source's does, if the checks hold."""

    style: Style
    schedule: Schedule
    nest: Nest
    checks: tuple[Check, ...]
    temporaries: dict[Value, Value]  # the arrays that it needs for itself, with their bytes


@lru_cache(maxsize=4)  # each version of a nest asks again
def reorderings(facts: NestAnalyses, clusters: int, room: int) -> tuple[Reordering, ...]:
    """For so many clusters, whose scratchpads have `room` bytes together."""
    return tuple(_search(facts, clusters, room))


def _search(facts: NestAnalyses, clusters: int, room: int) -> Iterator[Reordering]:
    location = facts.nest.loop.location
    try:
        with bounded_effort():
            model = model_of(facts)
            edges = dependences(model)
            dump("model", location, partial(model_text, model, edges))
            arranger = Arranger(model, edges)
            styles = list(_styles(arranger, facts, clusters, room))
    except (TooHard, Unsupported) as refusal:
        dump("model", f"{location}: none, as {refusal}")
        return
    is_blocked = False
    for style in styles:
        # Tiles of a factorisation would repeat the kernels of its blocks, with less parallelism.
        if style.tile and is_blocked:
            continue
        try:
            with bounded_effort():
                schedule = arranger.schedule(style)
                found = list(faults(schedule, model, edges))
                assert not found, f"{location}: {found[0]}"
                nest = in_registers(scanned(schedule, model), model.temporaries.keys())
        except (TooHard, Unsupported):
            continue
        dump("schedule", f"{location}, {style}", partial(schedule_text, schedule))
        is_blocked |= bool(style.block)
        used = symbols_of(access.address for access in accesses([nest.loop]))
        sizes = {x: Poly.of(size).value() for x, size in model.temporaries.items() if x in used}
        yield Reordering(style, schedule, nest, model.checks, sizes)


def _styles(arranger: Arranger, facts: NestAnalyses, clusters: int, room: int) -> Iterator[Style]:
    yield Style()
    if any(map(arranger.holds_cycle, arranger.graph.components(arranger.whole))):
        yield Style(sunk=True)
    if any(map(arranger.is_too_deep, arranger.graph.components(arranger.whole))):
        yield Style(exchanged=True)
    cycles = arranger.cycles()
    if max(map(len, cycles), default=0) < 2:
        return
    yield Style(block=_BLOCK)
    members = max(cycles, key=len)
    if len(members) < max(part.rank for part in members[0]):
        return  # a tile would need whole rows and columns
    lengths = [_length(member, arranger, facts) for member in members]
    if not arranger.needs_skewing(members):
        yield from (Style(slab=sizes) for sizes in _slabs(members, lengths, arranger, facts, room))
        return
    a, b = (_tile_size(length, clusters) for length in lengths[:2])
    yield Style(tile=(a, b))
    yield Style(tile=(a, b), diagonals=True)


def _slabs(
    members: list[Member], lengths: list[int], arranger: Arranger, facts: NestAnalyses, room: int
) -> Iterator[tuple[int, int]]:
    """For a time loop whose arrays outgrow the scratchpads, which have `room` bytes together."""
    part = max(members[0], key=lambda part: part.rank)
    steps, rows = members[0][part], members[1][part]
    if len(steps.atoms) != 1 or not (slope := rows.coefficient(steps.atoms[0]).offset):
        return
    model = arranger.model
    refs = [ref for other in members[0] for ref in model.references(other.statement)]
    if any(
        steps.atoms[0] in ref.address.symbols
        for ref in model.references(part.statement)
        if ref.writes
    ):
        return
    pitches = {ref.root: model.nest.shapes[ref.root].pitches for ref in refs if ref.root}
    sizes = {ref.root: ref.size for ref in refs}
    row_bytes = sum(
        (facts.estimates.number(x[-1]) or 0) + _ROW_PADDING if len(x) > 1 else 0
        for x in pitches.values()
    ) or sum(sizes.values())
    fitting, total = int(_FILL * room / row_bytes) - _HALO_ROWS, lengths[1] - slope * lengths[0]
    if not 2 * slope < fitting < total:
        return
    length = min(lengths[0], max(fitting // (_SKEWED_SHARE * slope), 2))
    length = ceil_div(lengths[0], ceil_div(lengths[0], length))
    height = fitting - slope * length
    yield length, ceil_div(total + slope * length, ceil_div(total + slope * length, height))


def _length(member: Member, arranger: Arranger, facts: NestAnalyses) -> int:
    """How many values it is likely to take."""
    part = max(member, key=lambda part: part.rank)
    taken = part.conditions & variable("v").eq_set(arranger.graph.function(member[part]))
    lows, highs, _ = arranger.model.affine.bounds(without(taken, part.names), "v", everything())
    spans = (facts.estimates.number((high - low).value()) for low in lows for high in highs)
    return min((span + 1 for span in spans if span is not None), default=facts.estimates.guess)


def _tile_size(length: int, clusters: int) -> int:
    """The least power of two that gives no cluster two tiles of a diagonal."""
    return max(1 << max((length - 1) // clusters, 0).bit_length(), _SMALLEST_TILE)
