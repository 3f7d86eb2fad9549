"""What runs before a nest's parallel code: the loads and checks that the analyses ask for."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from cgra.llvm.sites import Site
from cgra.nest.build import negate, op, word
from cgra.nest.edit import read_by
from cgra.nest.tree import Command, Loop, Nest, Statement, defined
from cgra.nest.value import Value, symbols_of
from cgra.parallel.orders import Orders
from cgra.parallel.routine import computed
from cgra.parallel.sharing import Sharing
from cgra.parallel.work import Work
from cgra.plan.row_pointers import Spaced

_UNEVEN_ROWS = "its rows are evenly spaced"
_ALIGNMENT = 256
# The statements that leave the nest to its original loop, if a condition holds, for want of this.
Decline = Callable[[Value, str], list[Statement]]


@dataclass(frozen=True, eq=False)
class ParallelNest:
    name: str  # of its function
    site: Site
    raw: Nest
    spaced: Spaced | None
    orders: Orders
    threads: Sharing

    @property
    def pointers(self) -> frozenset[Value]:
        return self.raw.pointers | self.threads.order.facts.nest.pointers

    @property
    def parameters(self) -> list[Value]:
        return [given.value for given in self.raw.inputs]

    @property
    def sizes(self) -> list[Value]:
        own = self.orders.as_written.facts.nest.checks  # the program's, which may wrap around
        return [check.condition for check in self.threads.checks if check.condition not in own]

    @property
    def shared_work(self) -> Value:
        """Of the largest of its phases."""
        work = Work(self.threads.order.facts)
        totals = (work.total(phase.path) for phase in self.threads.phases.values())
        return reduce(lambda a, b: op("smax", a, b), totals)


def checked(
    nest: ParallelNest,
    work: Callable[[Value], list[Statement]],
    decline: Decline,
    rest: Sequence[Statement],
) -> list[Statement]:
    """`rest` after all that it needs. `work` makes the test that so much work is enough."""
    facts, body = nest.orders.as_written.facts, []
    if nest.spaced:
        body += [*work(nest.spaced.work), *_scan(nest.spaced.scan, nest.raw, decline)]
    body += facts.nest.setup
    early = work(nest.shared_work)
    tests = [x for c in nest.threads.checks for x in decline(negate(c.condition), plain(c.reason))]
    inspections = facts.inspections.statements(read_by([*early, *tests, *rest]))
    is_early = read_by(early).isdisjoint(symbols_of(x for s in inspections for x in defined(s)))
    return [*body, *(early + inspections if is_early else inspections + early), *tests, *rest]


def plain(reason: str) -> str:
    """Without the marks of LLVM's names."""
    return re.sub(r"[%@](?=[A-Za-z_])", "", reason)


def _scan(scan: Sequence[Statement], raw: Nest, decline: Decline) -> list[Statement]:
    """The run-time library knows only the heap's objects, so others' sizes are filled in."""
    sizes = {given.value: given.size for given in raw.inputs}
    body: list[Statement] = []
    for statement in scan:
        if isinstance(statement, Loop):
            body.append(replace(statement, body=tuple(_scan(statement.body, raw, decline))))
        elif isinstance(statement, Command) and statement.name == "return":
            body += decline(statement.guard, _UNEVEN_ROWS)
        elif isinstance(statement, Command) and (size := sizes.get(statement.args[0])):
            end = op("add", statement.args[0], size * (statement.name == "object_end"))
            body.append(replace(statement, name="{}", args=(end,)))
        else:
            body.append(statement)
    return body


def in_workspace(
    sizes: dict[Value, Value], workspace: Value, start: int = 0
) -> tuple[list[Statement], Value]:
    """Defines temporary arrays from `start` on. Also the bytes that the workspace then needs."""
    body: list[Statement] = []
    end = word(start)
    for pointer, size in sizes.items():
        body.append(computed(pointer, "{}", op("add", workspace, end)))
        # No computer has the largest, and the sum does not wrap.
        padded = op("add", op("umin", op("smax", size, 0), 1 << 50), _ALIGNMENT - 1)
        end = op("add", end, op("and", padded, -_ALIGNMENT))
    return body, end
