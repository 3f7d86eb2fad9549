"""The reference run of a program that regroups sums, in step with the run on the chip.

At each launch of such a nest, the reference finds how far regrouping can move each result, and then
runs the original loop. A result that can move must lie within that bound of the array's, and the
reference goes on with the array's. All else keeps the loop's value, so the two runs must end with
the same bits.
"""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cgra.arch import abi, audit
from cgra.arch.audit import Kind, Request
from cgra.arch.package import Package
from cgra.sim.coroutine import Coroutine
from cgra.sim.host import Host
from cgra.sim.host_call import Outcome
from cgra.sim.host_memory import STACK_END
from cgra.sim.host_program import PAGE_BYTES, HostProgram
from cgra.sim.verify import data_ranges, describe

_KIND_BITS = 7
_OUTPUTS = frozenset(range(audit.EXPECTED, audit.PAGE_TABLE, PAGE_BYTES))
_OUTPUT_SHIFT = audit.GIVEN - audit.EXPECTED


@dataclass
class Tally:
    """The report's "regrouped"."""

    bounded: int = 0  # results that were compared within a bound
    unbounded: int = 0  # results that rounding could change at will, and so were taken on trust
    unchecked_launches: int = 0  # where rounding could change an address or a loop's length
    # How far the numbers of those two kinds were from the loop's, beside the largest near them.
    largest_gap: float = 0.0


def audited_programs(package: Package, program: HostProgram) -> dict[int, int]:
    """The nest of each cluster program that regroups, by the program's address."""
    return {
        image.address: image.nest
        for image in package.images
        if image.kind == "program" and program.find(f"{audit.AUDIT_SYMBOL}{image.nest}")
    }


class Audit:
    def __init__(
        self,
        package: Package,
        run: Host,
        new_reference: Callable[[Callable[[int], object]], Host],
        execute: Callable[[Host], Outcome],
    ) -> None:
        """`new_reference` makes a host with offloading off, given what to tell of its progress."""
        assert run.on_launch is not None
        self.tally = Tally()
        self.tolerance = 0.0  # the widest bound so far, relative to its result
        self.difference: str | None = None
        self._package, self._run = package, run
        self._nests = audited_programs(package, run.program)
        self._on_chip, run.on_launch = run.on_launch, self._launch
        # Pausing now and then lets a Ctrl-C through.
        self.reference = new_reference(lambda cycles: self._steps.pause(cycles))
        self.reference.on_launch = self._serve
        self._put_word(audit.ENABLED, 1)
        self._saved: dict[int, NDArray[np.uint8]] = {}  # pages, by their address
        self._shadows: dict[int, int] = {}
        self.outcome = Outcome()

        def work() -> None:
            self.outcome = execute(self.reference)

        self._steps: Coroutine[abi.Launch | int] = Coroutine(work)

    def finish(self) -> None:
        """Let the reference run to its end, once the run on the chip has."""
        if not self.difference and (launch := self._next_request()):
            self._part_ways(launch)

    def close(self) -> None:
        self._steps.close()
        self.reference.on_launch = None
        self.reference.memory.retire()

    def _next_request(self) -> abi.Launch | None:
        while isinstance(message := self._steps.resume(), int):
            pass
        return message

    def _part_ways(self, launch: abi.Launch) -> None:
        name = self._name(self._nests[launch.program])
        self.difference = f"{name} is not reached as with offloading off: an earlier result differs"

    def _name(self, nest: int) -> str:
        return f"the nest at {self._package.report['loops'][nest]['location']}"

    def _put_word(self, address: int, word: int) -> None:
        self.reference.memory.put(address, struct.pack("<I", word))

    def _serve(self, request: abi.Launch, cycle_limit: int) -> int:
        """In the reference's thread."""
        page, entry = request.instructions * PAGE_BYTES, audit.PAGE_TABLE + 4 * request.instructions
        if request.program == Request.SAVE:
            self._saved[page] = self.reference.memory.view(page, PAGE_BYTES).copy()
            self._put_word(entry, audit.SAVED)
        elif request.program == Request.SHADOW:
            if len(self._shadows) == len(audit.SHADOWS) - 1:
                self._put_word(audit.LOST, 1)  # the pages from here on share the last, unread
                self._put_word(entry, audit.SHADOWS[-1])
            else:
                self._shadows[page] = audit.SHADOWS[len(self._shadows)]
                self._put_word(entry, self._shadows[page])
        else:
            self._steps.pause(request)
        return 0

    def _launch(self, launch: abi.Launch, cycle_limit: int) -> int:
        if self.difference or launch.program not in self._nests:
            return self._on_chip(launch, cycle_limit)
        if self._next_request() != launch:
            self._part_ways(launch)
            return self._on_chip(launch, cycle_limit)
        is_lost = self.reference.memory.view(audit.LOST, 1)[0]
        cycles = (self._follow if is_lost else self._check)(launch, cycle_limit)
        self.reference.memory.view(audit.SHADOWS.start, len(self._shadows) * PAGE_BYTES)[:] = 0
        self._put_word(audit.LOST, 0)
        self._saved, self._shadows = {}, {}
        return cycles

    def _check(self, launch: abi.Launch, cycle_limit: int) -> int:
        self._undo()
        cycles = self._on_chip(launch, cycle_limit)
        self._hand_over(launch)
        for page in self._shadows:
            self._settle(page, self._entries(page), self._nests[launch.program])
        return cycles

    def _follow(self, launch: abi.Launch, cycle_limit: int) -> int:
        """With no bound on what the launch writes, take over all that it does."""
        run, reference = self._run.memory, self.reference.memory
        in_order = {page: reference.view(page, PAGE_BYTES).copy() for page in self._shadows}
        self._undo()
        stack = int(reference.view(audit.STACK, 8).view(np.int64)[0])
        ranges = [*data_ranges(self._run, self._run), (stack, STACK_END)]
        before = {start: run.view(start, end - start).copy() for start, end in ranges}
        cycles = self._on_chip(launch, cycle_limit)
        for start, content in before.items():
            after = run.view(start, len(content))
            np.copyto(reference.view(start, len(content)), after, where=after != content)
        self._hand_over(launch)
        self.tally.unchecked_launches += 1
        for page in in_order.keys() - _OUTPUTS:
            for _, *pair, _ in _numbers(self._entries(page), self._on_array(page), in_order[page]):
                self._note_gap(*pair)
        return cycles

    def _undo(self) -> None:
        """What the reference stored while it found the bounds."""
        for page, content in self._saved.items():
            self.reference.memory.view(page, PAGE_BYTES)[:] = content
            self._put_word(audit.PAGE_TABLE + page // PAGE_BYTES * 4, 0)

    def _hand_over(self, launch: abi.Launch) -> None:
        """The reference reads the array's results, and runs the original loop unless it is lost."""
        results = abi.WORKSPACE_START, launch.arguments - abi.WORKSPACE_START
        self.reference.memory.view(*results)[:] = self._run.memory.view(*results)
        self._next_request()

    def _entries(self, page: int) -> NDArray[np.uint32]:
        shadow: NDArray[np.uint8] = self.reference.memory.view(self._shadows[page], PAGE_BYTES)
        return shadow.view(np.uint32)

    def _settle(self, page: int, entries: NDArray[np.uint32], nest: int) -> None:
        """Check the results in a page that rounding can move, and take the array's."""
        found, wanted = self._on_array(page), self.reference.memory.view(page, PAGE_BYTES)
        for offsets, numbers, expected, radii in _numbers(entries, found, wanted):
            is_bounded = np.isfinite(radii)
            self.tally.bounded += int(is_bounded.sum())
            self.tally.unbounded += int((~is_bounded).sum())
            self._note_gap(numbers[~is_bounded], expected[~is_bounded])
            with np.errstate(all="ignore"):
                is_wrong = is_bounded & ~(_gaps(numbers, expected) <= radii)
                shares = radii / np.fmax(np.abs(expected), radii)
            self.tolerance = float(shares.max(initial=self.tolerance, where=is_bounded))
            if is_wrong.any() and not self.difference:
                first = is_wrong.argmax()
                address = page + int(offsets[first])
                place = "a result" if page in _OUTPUTS else describe(self.reference, address)
                self.difference = (
                    f"{self._name(nest)}: {place} is {numbers[first]!s}, and {expected[first]!s} "
                    f"with offloading off; regrouping explains {radii[first]:.3g} at most"
                )
        self.tally.unbounded += int(np.count_nonzero(entries == Kind.OTHER))
        np.copyto(wanted.view(np.uint32), found.view(np.uint32), where=entries != Kind.EXACT)

    def _on_array(self, page: int) -> NDArray[np.uint8]:
        host, shift = (self.reference, _OUTPUT_SHIFT) if page in _OUTPUTS else (self._run, 0)
        content: NDArray[np.uint8] = host.memory.view(page + shift, PAGE_BYTES)
        return content

    def _note_gap(self, numbers: NDArray[Any], expected: NDArray[Any]) -> None:
        sizes = np.fmax(np.abs(numbers), np.abs(expected))
        scale = float(sizes.max(initial=0, where=np.isfinite(sizes)))
        if gap := float(np.nan_to_num(_gaps(numbers, expected), nan=np.inf).max(initial=0)):
            self.tally.largest_gap = max(self.tally.largest_gap, gap / max(scale, gap))


def _numbers(
    entries: NDArray[np.uint32], found: NDArray[np.uint8], wanted: NDArray[np.uint8]
) -> Iterator[tuple[NDArray[Any], ...]]:
    """For a page's floats that can move, then its doubles: offsets, both values, and radii."""
    kinds = entries & _KIND_BITS
    radii = ((entries - kinds).astype(np.uint64) << 32).view(np.float64)
    are_doubles = (kinds[::2] == Kind.DOUBLE) & (kinds[1::2] == Kind.UPPER_HALF)
    for real, are_numbers in ((np.dtype("f4"), kinds == Kind.FLOAT), (np.dtype("f8"), are_doubles)):
        offsets = np.flatnonzero(are_numbers) * real.itemsize
        numbers = (content.view(real)[are_numbers] for content in (found, wanted))
        yield offsets, *numbers, radii[offsets // 4]


def _gaps(found: NDArray[Any], wanted: NDArray[Any]) -> NDArray[np.float64]:
    with np.errstate(all="ignore"):
        are_equal = (found == wanted) | np.isnan(found) & np.isnan(wanted)
        return np.where(are_equal, 0, np.abs(found.astype(np.float64) - wanted))
