"""A nest as a GPU runs it: kernels, and the CPU's code that launches them.

The CPU runs the serial loops around phases, but touches none of the nest's arrays. Accesses between
phases are a kernel of one thread, which leaves its values in the workspace.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from cgra.analysis.ranges import Check
from cgra.nest.build import op, word
from cgra.nest.edit import read_by
from cgra.nest.poly import Poly
from cgra.nest.tree import Access, Loop, Require, Statement, Unsupported, defined, loops, statements
from cgra.nest.value import I64, TRUE, Value, symbol, symbols_of
from cgra.parallel.orders import Orders, Phase
from cgra.parallel.prologue import in_workspace
from cgra.parallel.routine import (
    LOCAL,
    WORD_BYTES,
    Routine,
    array,
    call,
    combined,
    computed,
    free_symbols,
    packed,
    unpacked,
    word_at,
)
from cgra.parallel.shared_tiles import Tiler
from cgra.parallel.sharing import Sharing
from cgra.parallel.teams import with_private_arrays
from cgra.parallel.thread_blocks import BLOCK_THREADS, POSITION, block_of, block_totals, over_blocks
from cgra.parallel.transfers import Transfer, transfers_of

ARRAYS, WORKSPACE = symbol(I64, "arrays"), symbol(I64, "workspace")
ARRAY_WORDS = 5  # in the run-time library's `struct cgra_array`
_MOST_PARAMETERS = 500  # in the 4 KiB that a launch can pass
# The CPU adds up what each block of a grid leaves, so a grid with totals is small.
_LARGEST_GRID, _GRID_WITH_TOTALS = 1 << 20, 1024
_MOST_VALUES = 512  # that wait in the workspace


@dataclass(frozen=True)
class Kernel:
    name: str
    threads: int  # in a block
    routine: Routine


@dataclass(frozen=True)
class GpuNest:
    """`body` reads `ARRAYS`, a record for each transfer, and the device's `WORKSPACE`."""

    sharing: Sharing
    kernels: list[Kernel]
    body: list[Statement]
    transfers: list[Transfer]
    checks: list[Check]
    workspace: Value  # in bytes


def for_gpu(orders: Orders, sharing: Sharing, name: str) -> GpuNest:
    """Raises `Unsupported` if only the CPU can run it."""
    nest = sharing.order.facts.nest
    private = {root for phase in sharing.phases.values() for root in phase.private}
    transfers, checks = transfers_of(orders, private)
    lowering = _Lowering(sharing, name)
    most_totals = max(len(phase.totals) for phase in sharing.phases.values())
    start = (_MOST_VALUES + _GRID_WITH_TOTALS * most_totals) * WORD_BYTES
    arrays, size = in_workspace(sharing.order.temporaries, WORKSPACE, start)
    body = [*arrays, *lowering.placed(transfers), *lowering.body([nest.loop], nest.outputs)]
    return GpuNest(sharing, lowering.kernels, body, transfers, [*sharing.checks, *checks], size)


class _Lowering:
    def __init__(self, sharing: Sharing, name: str) -> None:
        self.sharing, self.name = sharing, name
        self.kernels: list[Kernel] = []
        self.twins: dict[Value, Value] = {}  # each pointer's on the device
        self.bounds = {x: (word(0), size) for x, size in sharing.order.temporaries.items()}
        self.slots: dict[Value, int] = {}  # in the workspace, of what one thread has computed

    def placed(self, transfers: list[Transfer]) -> list[Statement]:
        body: list[Statement] = []
        for number, transfer in enumerate(transfers):
            root = transfer.root
            low, high, shift = fields = [symbol(I64, x) for x in ("low", "high", "shift")]
            twin, first, end = (symbol(I64, root.name + x) for x in ("", "_first", "_end"))
            self.twins[root], self.bounds[root] = twin, (first, end)
            body += [
                *unpacked(fields, word_at(ARRAYS, number * ARRAY_WORDS)),
                computed(twin, "{}", op("add", root, shift)),
                computed(first, "{}", op("sub", low, root)),
                computed(end, "{}", op("sub", high, root)),
            ]
        return body

    def _is_launched(self, statement: Statement) -> bool:
        return any(loop in self.sharing.phases for loop in loops([statement]))

    def body(self, body: Sequence[Statement], ends: Sequence[Value]) -> list[Statement]:
        """`ends` are the values that the CPU needs after it."""
        parts: list[tuple[list[Value], list[Statement]]] = []
        for is_launched, group in groupby(body, self._is_launched):
            run = list(group)
            if not is_launched:
                rest = body[body.index(run[-1]) + 1 :]
                parts.append(self._alone(run, read_by(rest) | symbols_of(ends)))
            for loop in (x for x in run if is_launched and isinstance(x, Loop)):
                phase = self.sharing.phases.get(loop)
                parts.append(([], self._phase(phase) if phase else [self._serial(loop)]))
        lowered: list[Statement] = []
        for values, own in reversed(parts):
            # Only what steers the CPU is worth waiting for.
            needed = read_by(lowered) | symbols_of(ends)
            lowered = [*own, *(x for v in values if v in needed for x in self._fetch(v)), *lowered]
        return lowered

    def _serial(self, loop: Loop) -> Loop:
        ends = [loop.exit, *(carried.next for carried in loop.carried)]
        return replace(loop, body=tuple(self.body(loop.body, ends)))

    def _fetch(self, value: Value) -> list[Statement]:
        copy, slot = symbol(I64, "fetched"), word_at(WORKSPACE, self.slots[value])
        return [computed(copy, "cgra_fetch({}, 8)", slot), *unpacked([value], copy)]

    def _alone(
        self, run: list[Statement], later: frozenset[Value]
    ) -> tuple[list[Value], list[Statement]]:
        values = [x for statement in run for x in defined(statement) if x in later]
        run = [statement for statement in run if not isinstance(statement, Require)]
        if len(self.slots) + len(values) > _MOST_VALUES:
            raise Unsupported("too many values pass between its parallel loops")
        body = [*self._on_device(run), *packed(values, word_at(WORKSPACE, len(self.slots)))]
        places = (x.location for x in statements(run) if isinstance(x, Access | Loop))
        remark = f"Serial work at {next(places, '')}: one thread."
        launch = self._launch(body, 1, word(1), TRUE, remark) if run else []
        self.slots |= {value: len(self.slots) + n for n, value in enumerate(values)}
        return values, launch

    def _phase(self, phase: Phase) -> list[Statement]:
        root, block = phase.band.root, block_of(phase)
        tiler = Tiler(self.sharing.order, phase, block, self.bounds)
        *coordinates, steps = over_blocks(block, tiler.body())
        assert isinstance(steps, Loop)
        steps, arrays = with_private_arrays(steps, phase)
        parts = word_at(WORKSPACE, _MOST_VALUES)
        body = [*POSITION, *coordinates, *tiler.declarations, *arrays, *self._on_device([steps])]
        body += block_totals(block, phase, parts)
        grid = op("smin", block.count, _GRID_WITH_TOTALS if root.carried else _LARGEST_GRID)
        shape = " by ".join(map(str, block.lanes.values()))
        remark = f"The loop at {root.location}: {BLOCK_THREADS} threads a block, as {shape}."
        launch = self._launch(body, BLOCK_THREADS, grid, root.guard, remark)
        copy, size = symbol(I64, "fetched"), op("mul", grid, WORD_BYTES * len(root.carried))
        fetch = computed(copy, "cgra_fetch({}, {})", parts, size, guard=root.guard)
        return [*launch, *[fetch] * bool(root.carried), *combined(root, phase.totals, copy, grid)]

    def _on_device(self, body: Sequence[Statement]) -> list[Statement]:
        """Only addresses change: a pointer that is stored or compared is still the CPU's."""

        def moved(statement: Statement) -> Statement:
            if isinstance(statement, Loop):
                return replace(statement, body=tuple(map(moved, statement.body)), independent=False)
            if isinstance(statement, Access):
                address = Poly.of(statement.address).replace(self.twins).value()
                return replace(statement, address=address, subscripts=())
            return statement

        return list(map(moved, body))

    def _launch(
        self, body: list[Statement], threads: int, grid: Value, guard: Value, remark: str
    ) -> list[Statement]:
        waiting = (value for value in free_symbols(body) if value in self.slots)
        loads = [x for v in waiting for x in unpacked([v], word_at(WORKSPACE, self.slots[v]))]
        body, name = [*loads, *body], f"{self.name}_kernel_{len(self.kernels)}"
        parameters = free_symbols(body)
        if len(parameters) > _MOST_PARAMETERS:
            raise Unsupported(f"a kernel would take more than {_MOST_PARAMETERS} values")
        pointers = frozenset([*self.twins.values(), *self.sharing.order.temporaries, WORKSPACE])
        head = f"__attribute__((nvptx_kernel)) void {name}"
        self.kernels.append(
            Kernel(name, threads, Routine(head, parameters, body, pointers, remark=remark))
        )
        words, declaration = array(LOCAL, "words", WORD_BYTES * max(len(parameters), 1))
        launch = call(
            f"cgra_launch(&{name}, {{}}, {{}}, {len(parameters)})", grid, words, guard=guard
        )
        return [declaration, *packed(parameters, words), launch]
