"""The work-item loops of one kernel, and the memory that its groups and work-items get."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Literal

from cgra.frontend.listing import Listing
from cgra.ir.sites import INDEPENDENT
from cgra.opencl.ndrange import DIMENSIONS, EXTENTS


@dataclass(frozen=True)
class Scratch:
    """Memory that a launch provides: `size` bytes, or as many as the argument of that name says,
    for each group or each work-item."""

    name: str
    size: int | str
    per: Literal["group", "item"]


@dataclass
class Code:
    lines: list[str] = field(default_factory=list)
    count: int = 0

    def fresh(self, hint: str) -> str:
        self.count += 1
        return f"%{hint.lstrip('%')}.{self.count}"

    def add(self, *instructions: str) -> None:
        self.lines += [f"  {each}" for each in instructions]

    def value(self, instruction: str, hint: str = "cl") -> str:
        name = self.fresh(hint)
        self.add(f"{name} = {instruction}")
        return name

    def begin(self, label: str) -> None:
        self.lines.append(f"{label[1:]}:")

    def enter(self, label: str) -> None:
        self.add(f"br label {label}")
        self.begin(label)


class Items:
    """Ids and figures are i64 operands. Loops nest with dimension 0 innermost."""

    def __init__(
        self, listing: Listing, code: Code, figures: Mapping[str, str], grouped: set[int]
    ) -> None:
        """In the dimensions that are not `grouped`, one loop runs over the global ids."""
        self.listing, self.code, self.figures, self.grouped = listing, code, figures, grouped
        self.ids: dict[str, str] = {}

    @contextmanager
    def loops(self, kinds: tuple[str, ...], location: str, independent: bool) -> Iterator[None]:
        """Over "group" or "local" ids or both. `location` is a DILocation."""
        with ExitStack() as nest:
            for kind in kinds:
                for d in reversed(DIMENSIONS):
                    if d in self.grouped or kind == "local":
                        own = kind if d in self.grouped else "item"
                        nest.enter_context(self._loop(own, d, location, independent))
            yield

    @contextmanager
    def _loop(self, kind: str, d: int, location: str, independent: bool) -> Iterator[None]:
        code, name, count = self.code, f"{kind}{d}", self.figures[f"{EXTENTS[kind]}{d}"]
        if count == "1":
            self.ids[name] = "0"
            yield
            return
        before, head, latch, following = (
            code.fresh(f"{name}.{part}") for part in ("before", "loop", "latch", "next")
        )
        code.enter(before)
        code.enter(head)
        self.ids[name] = code.value(f"phi i64 [ 0, {before} ], [ {following}, {latch} ]", name)
        counter = self.ids[name]
        yield
        code.enter(latch)
        code.add(f"{following} = add nuw nsw i64 {counter}, 1")
        more, done = code.value(f"icmp ult i64 {following}, {count}"), code.fresh(f"{name}.done")
        marks = [self.listing.add_metadata(f'!{{!"{INDEPENDENT}"}}')] * independent
        properties = self.listing.add_metadata(
            f"distinct !{{{', '.join(['!self', location, *marks])}}}"
        )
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
        for kind in kinds:
            for d in reversed(DIMENSIONS):
                if d in self.grouped or kind == "local":
                    position = self._step(position, kind if d in self.grouped else "item", d)
        return position

    def _step(self, outer: str, kind: str, d: int) -> str:
        start = self.code.value(f"mul nuw nsw i64 {outer}, {self.figures[f'{EXTENTS[kind]}{d}']}")
        return self.code.value(f"add nuw nsw i64 {start}, {self.ids[f'{kind}{d}']}")
