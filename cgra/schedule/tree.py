"""A schedule: bands, sequences and leaves, as plain data that prints and parses back.

The band at depth d counts the variable `bd` upwards. A leaf says which instances of a statement
run at each value of the variables around it.

    band serial
      sequence
        leaf [n, b0] -> { S1[i = b0] : 0 <= b0 < n }
        band parallel
          leaf [n, b0, b1] -> { S2[i = b1, j = b0] : b0 >= 0 and b0 < b1 < n }
"""

from collections.abc import Iterator
from dataclasses import dataclass

import islpy as isl


@dataclass(frozen=True)
class Leaf:
    instances: isl.Set

    @property
    def statement(self) -> str:
        return self.instances.get_tuple_name()


@dataclass(frozen=True)
class Band:
    child: "Schedule"
    parallel: bool  # no dependence leads from one of its iterations to another
    # Its bounds ignore this many of the bands around it, so that it is as long in each of their
    # iterations and can be a hardware loop. Guards switch off what lies outside.
    boxed: int = 0


@dataclass(frozen=True)
class Sequence:
    children: tuple["Schedule", ...]


Schedule = Leaf | Band | Sequence


def band_variable(depth: int) -> str:
    return f"b{depth}"


def leaves(schedule: Schedule) -> Iterator[Leaf]:
    match schedule:
        case Leaf():
            yield schedule
        case Band():
            yield from leaves(schedule.child)
        case Sequence():
            for child in schedule.children:
                yield from leaves(child)


def schedule_text(schedule: Schedule) -> str:
    match schedule:
        case Leaf():
            return f"leaf {schedule.instances.drop_unused_params()}"
        case Band():
            head = "band parallel" if schedule.parallel else "band serial"
            head += f" boxed {schedule.boxed}" * bool(schedule.boxed)
            children: tuple[Schedule, ...] = (schedule.child,)
        case Sequence():
            head, children = "sequence", schedule.children
    lines = (line for child in children for line in schedule_text(child).splitlines())
    return "\n".join([head, *(f"  {line}" for line in lines)])


def parse_schedule(text: str) -> Schedule:
    head, *rest = (line for line in text.splitlines() if line.strip())
    kind, _, detail = head.strip().partition(" ")
    if kind == "leaf":
        return Leaf(isl.Set(detail))
    indents = [len(line) - len(line.lstrip()) for line in rest]
    starts = [number for number, indent in enumerate(indents) if indent == indents[0]]
    blocks = (rest[a:b] for a, b in zip(starts, [*starts[1:], len(rest)], strict=True))
    children = tuple(parse_schedule("\n".join(block)) for block in blocks)
    if kind == "sequence":
        return Sequence(children)
    order, _, boxed = detail.partition(" boxed ")
    return Band(children[0], order == "parallel", int(boxed or 0))
