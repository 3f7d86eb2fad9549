"""The work-item loops of one kernel."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from cgra.frontend.opencl.code import Code
from cgra.frontend.opencl.ndrange import DIMENSIONS, EXTENTS
from cgra.llvm.listing import Listing
from cgra.llvm.loop_marks import GROUPS, INDEPENDENT, LAUNCH, loop_mark

# It gives 1, but the optimiser must not know, or it would remove the loop around a launch.
ONE = "@cl.one"


@dataclass(frozen=True)
class Row:
    """How a processor runs the loop over dimension 0."""

    goes_on: str | None = None  # a slot: whether the next work-item may have work
    unroll: int = 0


_PLAIN = Row()


class Items:
    """The work-item loops of a launch.

    Ids and figures are i64 operands. Loops nest with dimension 0 innermost.
    """

    def __init__(
        self,
        listing: Listing,
        code: Code,
        figures: Mapping[str, str],
        grouped: set[int],
        counter_type: str,
    ) -> None:
        """In the dimensions that are not `grouped`, one loop runs over the global ids."""
        self.counter_type = counter_type
        self.listing, self.code, self.figures, self.grouped = listing, code, figures, grouped
        self.ids: dict[str, str] = {}
        self.in_launch = False

    @contextmanager
    def launch(self, location: str) -> Iterator[None]:
        """A loop of one iteration, which makes one nest of all the regions."""
        self.in_launch = True
        with self._counted("launch", self.code.value(f"call i64 {ONE}()"), location, [LAUNCH]):
            self.code.value(f"call i64 {ONE}()")  # or its header would merge with the next loop's
            yield

    @contextmanager
    def loops(
        self,
        kinds: tuple[str, ...],
        location: str,
        independent: bool,
        row: Row = _PLAIN,
    ) -> Iterator[None]:
        """Opens loops over "group" or "local" ids or both. `location` is a DILocation."""
        with ExitStack() as nest:
            for kind, d in self._levels(kinds):
                name, count = f"{kind}{d}", self._extent(kind, d)
                marks = [INDEPENDENT] if independent else []
                marks += [f"{GROUPS}{d}"] if kind == "group" and self.in_launch else []
                loop = self._counted(name, count, location, marks, _PLAIN if d else row)
                self.ids[name] = "0" if count == "1" else nest.enter_context(loop)
            yield

    def _levels(self, kinds: tuple[str, ...]) -> list[tuple[str, int]]:
        """The kind of id and the dimension of each loop, outermost first."""
        return [
            (kind if d in self.grouped else "item", d)
            for kind in kinds
            for d in reversed(DIMENSIONS)
            if d in self.grouped or kind == "local"
        ]

    def _extent(self, kind: str, d: int) -> str:
        return self.figures[f"{EXTENTS[kind]}{d}"]

    @contextmanager
    def _counted(
        self, name: str, count: str, location: str, marks: list[str], row: Row = _PLAIN
    ) -> Iterator[str]:
        """Gives the counter."""
        code, add_metadata = self.code, self.listing.add_metadata
        before, head, latch, following = (
            code.fresh(f"{name}.{part}") for part in ("before", "loop", "latch", "next")
        )
        code.enter(before)
        code.enter(head)
        type_ = self.counter_type
        counter = code.value(f"phi {type_} [ 0, {before} ], [ {following}, {latch} ]", name)
        yield counter if type_ == "i64" else code.value(f"zext nneg {type_} {counter} to i64")
        code.enter(latch)
        code.add(f"{following} = add nuw nsw {type_} {counter}, 1")
        limit = count if type_ == "i64" else code.value(f"trunc i64 {count} to {type_}")
        more = code.value(f"icmp ult {type_} {following}, {limit}")
        done = code.fresh(f"{name}.done")
        nodes = ["!self", location, *(add_metadata(loop_mark(mark, head)) for mark in marks)]
        if row.goes_on:
            more = code.value(f"and i1 {more}, {code.value(f'load i1, {row.goes_on}')}")
        # A short loop is unrolled whole, which a count would only hinder.
        if row.unroll and not (count.isdigit() and int(count) <= row.unroll):
            nodes.append(add_metadata(f'!{{!"llvm.loop.unroll.count", i32 {row.unroll}}}'))
        properties = add_metadata(f"distinct !{{{', '.join(nodes)}}}")
        code.add(f"br i1 {more}, label {head}, label {done}, !llvm.loop {properties}")
        code.begin(done)

    def query(self, name: str) -> str:
        if name in self.figures:
            return self.figures[name]
        d = int(name[-1])
        if name.startswith("item") and d in self.grouped:
            return self._step(self.ids[f"group{d}"], "local", d)
        return self.ids[name]

    def number(self, kinds: tuple[str, ...]) -> str:
        """The position of the group, or of the work-item, in the order of these loops."""
        position = "0"
        for kind, d in self._levels(kinds):
            position = self._step(position, kind, d)
        return position

    def _step(self, outer: str, kind: str, d: int) -> str:
        start = self.code.value(f"mul nuw nsw i64 {outer}, {self._extent(kind, d)}")
        return self.code.value(f"add nuw nsw i64 {start}, {self.ids[f'{kind}{d}']}")
