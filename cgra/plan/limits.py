"""The largest sizes that a tiling accepts at run time, and the host's checks on them."""

from dataclasses import replace

from cgra.analysis.band import LONGEST_RUN
from cgra.analysis.ranges import Check, CheckKind, Ranges
from cgra.arch.machine import BANK_WORD_BYTES
from cgra.nest.poly import Poly
from cgra.nest.rounding import round_up
from cgra.plan.tiling import Tiler, Tiling, balanced

_LONGEST_TILE = 1 << 20
# How often a limit is raised by a third above the estimate, as far as there is room.
_STRETCHES_OF_A_KNOWN_SIZE, _STRETCHES_OF_A_GUESS = 2, 10

_SHORT = "the loop at {0.location} is short enough to run in one piece"


def with_limits(tiler: Tiler, tiling: Tiling) -> tuple[Tiling, list[Check]] | None:
    """Raises the limits as far as there is room, and gives the checks on those that remain."""
    caps = [cap or 1 for cap in tiling.caps]
    widths = dict(tiling.widths)
    estimates, levels = tiler.facts.estimates, tiler.band.levels
    planned = balanced(tiler.counts, tiling.unroll, tiling.grid, caps)[0]
    loose = [
        n
        for n, level in enumerate(levels)
        if tiler.matters[n] and not level.count.is_const and planned[n] == 1
        if not (tiler.cuttable[n] and estimates.is_exact(level.count))
    ]
    open_axes = [axis for axis in widths if axis.width.degree]
    tables = [axis for buffer in tiler.buffers if buffer.is_table for axis in buffer.axes]

    def fits() -> bool:
        # The rest is for padding.
        return tiler.bytes(caps, widths, tiling.doubled) <= tiler.room * 5 // 8

    known = all(estimates.is_certain(level.count) for level in levels)
    for _ in range(_STRETCHES_OF_A_KNOWN_SIZE if known else _STRETCHES_OF_A_GUESS):
        for axis in open_axes:
            before, widths[axis] = widths[axis], widths[axis] * 4 // 3 + 1
            widths[axis] = widths[axis] if fits() else before
        for n in loose:
            before, caps[n] = caps[n], round_up(caps[n] * 4 // 3 + 1, tiling.unroll[n])
            caps[n] = caps[n] if fits() else before
    for axis in tables:
        if axis.width.degree:
            spare = tiler.room - tiler.bytes(caps, widths, tiling.doubled)
            widths[axis] += spare // len(tables) // BANK_WORD_BYTES * BANK_WORD_BYTES

    return _checked(tiler, replace(tiling, caps=tuple(caps), widths=widths))


def _checked(tiler: Tiler, tiling: Tiling) -> tuple[Tiling, list[Check]] | None:
    ranges, outer, guard = Ranges(tiler.facts), tiler.band.outer, tiler.band.root.guard
    caps, cut, checkable = [], [], True
    for n, level in enumerate(tiler.band.levels):
        cap = tiling.caps[n] if tiler.matters[n] else None
        room = Poly.of((cap or LONGEST_RUN) * tiling.grid[n]) - level.count
        certain = room.constant is not None and room.constant >= 0
        if cap is None and not certain and tiler.cuttable[n]:
            # Only the width of the hardware's counter limits it.
            certain = ranges.require(room, outer, "source", _SHORT.format(level.loop), guard)
            cap = None if certain else round_up(_LONGEST_TILE, tiling.unroll[n])
        elif not certain and not tiler.cuttable[n]:
            reason = _SHORT.format(level.loop)
            checkable &= ranges.require(room, outer, "fit" if cap else "source", reason, guard)
        caps.append(cap)
        cut.append(tiler.cuttable[n] and not certain)
    for buffer in tiler.buffers:
        reason = f"{buffer.name} fits the scratchpad"
        for axis in buffer.axes:
            room = Poly.of(tiling.widths[axis]) - axis.width
            kind: CheckKind = "table" if buffer.is_table else "fit"
            checkable &= ranges.require(room, outer, kind, reason, guard)
    checks = [*ranges.checks, *(check for buffer in tiler.buffers for check in buffer.checks)]
    return (replace(tiling, caps=tuple(caps), cut=tuple(cut)), checks) if checkable else None
