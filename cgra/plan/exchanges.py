"""When what one cluster sends to the others goes stale, and when a send must wait for them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from cgra.analysis.ranges import NestAnalyses, Ranges
from cgra.nest.poly import Poly
from cgra.nest.tree import Loop, varying
from cgra.nest.value import Value
from cgra.plan.ownership import Sweep
from cgra.plan.stages import Stage
from cgra.plan.steps import Step, Transfer


@dataclass(frozen=True, eq=False)
class Supply:
    """What a read needs to have been sent: one side of a stage's halo, or a copy."""

    source: Stage
    pointer: Value
    sends: tuple[Transfer, ...]
    indices: tuple[Poly, Poly] | None  # that a copy has, from the first to one past the last
    # Its room changes from one step to the next, so a send cannot overtake a slow reader.
    alternates: bool


@dataclass
class Item:
    """A step, with the supplies that it reads or, if it is an exchange, that it sends."""

    steps: list[Step]
    supplies: list[Supply] = field(default_factory=list)
    is_exchange: bool = False


def is_steady(
    supply: Supply, loop: Loop, inner: Sequence[Sweep], depth: int, facts: NestAnalyses
) -> bool:
    """Whether one send before a serial loop serves all its iterations."""
    boxes = ((send.box, send.guard) for send in supply.sends)
    values = [
        v
        for box, guard in boxes
        for v in (box.main_address, box.scratchpad_address, box.bytes, guard)
    ]
    is_fixed = all(value.symbols.isdisjoint(varying(loop)) for value in values)
    return is_fixed and survives(supply, inner, depth, facts)


def survives(supply: Supply, sweeps: Sequence[Sweep], depth: int, facts: NestAnalyses) -> bool:
    """Whether the sweeps are sure not to write what the supply has."""
    stage = supply.source
    assert stage.axis is not None
    for ref in (r for s in sweeps for r in s.refs if r.writes and r in stage.array.subscripts):
        ranges = Ranges(facts)
        span = ranges.span(stage.array.subscripts[ref][stage.axis], ref.path, depth)
        if not span or not supply.indices or ranges.checks:
            return False
        gaps = span[0] - supply.indices[1] + 1, supply.indices[0] - span[1]
        if not any((gap.constant or 0) > 0 for gap in gaps):
            return False
    return True


def may_overtake(items: Sequence[Item], position: int) -> bool:
    """Whether the exchange at that position of a loop's body could overwrite what a slower cluster
    is still reading. The barrier of another exchange may lie between them."""
    sent = items[position].supplies
    for back in range(1, len(items)):
        earlier, is_last_step = items[position - back], back > position
        if earlier.is_exchange:
            break
        for read in earlier.supplies:
            has_moved_on = is_last_step and read.alternates and read in sent
            if not has_moved_on and any(_collide(read, supply) for supply in sent):
                return True
    return False


def _collide(a: Supply, b: Supply) -> bool:
    return a is b or (a.source is b.source and a.indices is None and b.indices is None)
