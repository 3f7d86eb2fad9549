"""Padding and offsets that keep the accesses of one cycle in different banks.

The same replay of a few hundred iterations serves twice: before mapping, with the slots guessed,
to give the mapper a layout in which it can avoid conflicts, and after it, with the real schedule.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from cgra.arch.machine import BANK_WORD_BYTES, Machine
from cgra.kernel.body import Kernel, MemoryOp
from cgra.mapper.graph import BankUse
from cgra.nest.build import Substitution
from cgra.nest.poly import Poly
from cgra.nest.value import Value
from cgra.plan.layout import Layout, Padding, lay_out
from cgra.plan.tiling import Tiling

_PERIODS, _STRETCH = 192, 24
_PASSES = 3
_NEGLIGIBLE = 0.004  # stalls a period
# Of layouts that are equally good, the smallest wins. In stalls a period, for the whole room.
_PRICE_OF_ROOM = 0.002

Words = NDArray[np.int64]


def layout_numbers(layout: Layout, outer: Mapping[Value, int]) -> dict[Value, int]:
    addresses = {buffer.address: slot.address for buffer, slot in layout.slots.items()}
    return {**outer, **layout.pitches, **addresses}


def _strides(kernel: Kernel, address: Poly) -> list[Poly]:
    return [address.coefficient(counter) for counter in kernel.counters]


def _is_affine(kernel: Kernel, access: MemoryOp) -> bool:
    return access.place.memory == "scratchpad" and not kernel.stream_part(access, True)[1]


def _activity(access: MemoryOp, counts: Sequence[int]) -> float:
    return 1 / math.prod(counts[: max(access.first, access.last)])


def bank_uses(
    kernel: Kernel, counts: Sequence[int], numbers: Mapping[Value, int], machine: Machine
) -> dict[MemoryOp, BankUse]:
    """What the mapper needs to know. `counts` are the hardware loops', innermost first."""
    turn = machine.scratchpad.banks * BANK_WORD_BYTES
    groups: dict[tuple[object, ...], int] = {}
    uses = {}
    for access in kernel.memory:
        activity = _activity(access, counts)
        if not _is_affine(kernel, access):
            uses[access] = BankUse(None, activity=activity)
            continue
        address = access.place.address.replace(numbers)
        strides = [
            s if n > 1 else Poly() for s, n in zip(_strides(kernel, address), counts, strict=True)
        ]
        fixed = address.split(frozenset(kernel.counters))[1]
        unknown = Poly((monomial, factor % turn) for monomial, factor in fixed.terms.items())
        motion = (stride if stride.degree else stride.offset % turn for stride in strides)
        group = groups.setdefault((unknown - unknown.offset, *motion), len(groups))
        factors = [f for poly in (*strides, unknown - unknown.offset) for f in poly.terms.values()]
        granule = math.gcd(BANK_WORD_BYTES, *factors)
        uses[access] = BankUse(group, address.offset, strides[0].offset, granule, activity)
    return uses


class Replay:
    """Bank conflicts of a kernel's affine accesses, as a function of the layout's `symbols`.

    `samples` are likely values of the loops around it.
    """

    def __init__(
        self,
        kernel: Kernel,
        times: Mapping[MemoryOp, int],
        ii: int,
        counts: Sequence[int],
        symbols: Sequence[Value],
        known: Mapping[Value, int],
        samples: Sequence[Substitution],
        banks: int,
    ) -> None:
        self.symbols, self.samples, self.banks = list(symbols), samples, banks
        total = math.prod(counts)
        # Runs of neighbouring periods, so that every phase of a stride is seen.
        picks, apart = np.arange(_PERIODS), max(total * _STRETCH // _PERIODS, _STRETCH)
        self.periods = (picks // _STRETCH * apart + picks % _STRETCH) % total
        slots = {access: time % ii for access, time in times.items() if _is_affine(kernel, access)}
        crowd = Counter(slots.values())
        accesses = sorted(
            (other for other in slots if crowd[slots[other]] > 1), key=slots.__getitem__
        )
        self.slots = np.array([slots[other] for other in accesses], np.int64)
        self.stores = np.array([other.is_store for other in accesses], bool)
        self.active = np.ones((_PERIODS, len(accesses)), bool)
        # An address is its parts weighted by the layout's numbers, and the last by 1.
        self.parts = np.zeros((_PERIODS, len(accesses), len(self.symbols) + 1), np.int64)
        for number, access in enumerate(accesses):
            iterations = (self.periods - times[access] // ii) % total
            counters = np.unravel_index(iterations, counts[::-1])[::-1]
            address = access.place.address.replace(known)
            self.parts[:, number] = self._parts(address, kernel, counters).T
            for level in range(max(access.first, access.last)):
                edge = 0 if access.first else counts[level] - 1
                self.active[:, number] &= counters[level] == edge

    def _parts(self, address: Poly, kernel: Kernel, counters: Sequence[Words]) -> Words:
        parts = np.zeros((len(self.symbols) + 1, len(self.periods)), np.int64)
        values = dict(zip(kernel.counters, counters, strict=True))
        for monomial, factor in address.terms.items():
            row = next((n for n, candidate in enumerate(self.symbols) if candidate in monomial), -1)
            term = np.full(len(self.periods), factor, np.int64)
            for atom in monomial:
                if atom not in self.symbols:
                    term *= values[atom] if atom in values else self._likely(atom)
            parts[row] += term
        return parts

    def _likely(self, atom: Value) -> Words:
        """By period, from the samples in turn. What only a run will tell is taken to be odd."""
        found = (sample(atom) for sample in self.samples)
        numbers = np.array([value.signed % (1 << 20) if value.is_const else 3 for value in found])
        likely: Words = numbers[np.arange(len(self.periods)) // _STRETCH % len(numbers)]
        return likely

    def stalls(self, numbers: Mapping[Value, int]) -> float:
        """Cycles a period."""
        from cgra.plan.conflicts import count_stalls  # numba is slow to import

        weights = np.array([*(numbers[name] for name in self.symbols), 1], np.int64)
        room = np.empty(len(self.slots), np.int64), np.empty(len(self.slots), np.bool_)
        accesses = self.active, self.stores, self.slots
        total = count_stalls(self.parts, weights, *accesses, self.banks, *room)
        return float(total / _PERIODS)


def guessed_times(
    accesses: Sequence[MemoryOp], counts: Sequence[int], ii: int
) -> dict[MemoryOp, int]:
    """Neighbouring busy accesses in the same slot, which is how a mapping avoids conflicts."""
    busy = [access for access in accesses if _activity(access, counts) > 0.2]
    rare = [access for access in accesses if access not in busy]
    times: dict[MemoryOp, int] = {}
    for group in (busy, rare):
        ordered = sorted(group, key=lambda access: [a.key for a in access.place.address.atoms])
        times |= {access: number * ii // len(group) for number, access in enumerate(ordered)}
    return times


def tune(
    replay: Replay, padding: Padding, tiling: Tiling, start: int, end: int
) -> tuple[Padding, float]:
    """Coordinate descent from `padding`, among the layouts that end by `end`."""

    def score(candidate: Padding) -> float:
        layout = lay_out(candidate, tiling, start, replay.banks)
        if layout.end > end:
            return math.inf
        spent = (layout.end - start) / max(end - start, 1)
        return replay.stalls(layout_numbers(layout, {})) + _PRICE_OF_ROOM * spent

    best = score(padding)
    for _ in range(_PASSES):
        before = best
        for buffer in padding:
            for position in reversed(range(len(buffer.axes))):
                for bank in range(min(replay.banks, 32) if best > _NEGLIGIBLE else 0):
                    banks = (*padding[buffer][:position], bank, *padding[buffer][position + 1 :])
                    if (cost := score(padding | {buffer: banks})) < best:
                        best, padding = cost, padding | {buffer: banks}
        if best == before:
            break
    return padding, best
