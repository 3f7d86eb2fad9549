"""Loop distribution: a loop with several inner loops as several nests, one after the other.

Each is then a band of its own, in which the outer loop can be unrolled, tiled and spread. A value
that one part hands to a later one goes through an array in the workspace.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

from cgra.analysis.dependence import Dependence
from cgra.analysis.ranges import Ranges
from cgra.nest.build import Substitution, op, word
from cgra.nest.poly import Poly
from cgra.nest.tree import (
    Load,
    Loop,
    Statement,
    Store,
    accesses,
    defined,
    operands,
    rewrite,
    statements,
)
from cgra.nest.value import FALSE, I64, TRUE, Value, symbol
from cgra.plan.planner import Planner
from cgra.plan.steps import Scope, Series, Step
from cgra.plan.workspace import PARTIALS_BYTES, PARTIALS_START


@dataclass(frozen=True)
class _Handover:
    value: Value
    part: int  # that defines it
    array: Value  # the symbol for its start
    guard: Value  # under which it has a value


def plan_distributed(loop: Loop, scope: Scope, planner: Planner) -> Step | None:
    if loop.carried or loop.exit is not FALSE or not loop.count or not planner.context.policy.trust:
        return None
    dependences = planner.dependences(loop, scope)
    parts = _parts(loop, dependences.pairs)
    if len(parts) < 2:
        return None
    handovers = [
        _Handover(
            value,
            number,
            symbol(I64, "array"),
            statement.guard if isinstance(statement, Load) else TRUE,
        )
        for number, part in enumerate(parts)
        for statement in part
        for value in defined(statement)
        if any(value in _reads(later) for later in parts[number + 1 :])
    ]
    room = PARTIALS_BYTES // max(len(handovers), 1) // 64 * 64
    ranges = Ranges(planner.facts)
    margin = Poly.of(room // 8) - loop.count
    if handovers and not ranges.require(margin, (), "fit", "the workspace holds a value a row"):
        return None
    bindings = {each.array: word(PARTIALS_START + n * room) for n, each in enumerate(handovers)}

    nests = [_as_loop(loop, parts, n, handovers) for n in range(len(parts))]
    inner = planner.for_nests(nests, frozenset(bindings))
    steps = tuple(inner.plan(each, scope) for each in nests)
    meetings = 2 * planner.machine.host.barrier_cycles * len(steps)
    checks = (*dependences.checks, *ranges.checks)
    return Series(steps, None, bindings, checks, meetings + sum(step.cycles for step in steps))


def _reads(body: tuple[Statement, ...]) -> frozenset[Value]:
    return frozenset().union(*(v.symbols for each in statements(body) for v in operands(each)))


def _parts(loop: Loop, pairs: list[Dependence]) -> list[tuple[Statement, ...]]:
    """Cut between inner loops, wherever no later iteration's first half depends on the second."""
    body = loop.body
    inner = [position for position, each in enumerate(body) if isinstance(each, Loop)]
    cuts = [0]
    for before, after in pairwise(inner):
        # Stores go with the loop before them, and loads with the one after.
        stores = [n for n in range(before, after) if n == before or isinstance(body[n], Store)]
        first = set(accesses(body[: stores[-1] + 1]))
        crossing = [p for p in pairs if p.first.access in first and p.second.access not in first]
        if all(p.distances[0] is not None and p.distances[0] >= 0 for p in crossing):
            cuts.append(stores[-1] + 1)
    return [body[start:end] for start, end in pairwise([*cuts, len(body)])]


def _as_loop(
    loop: Loop, parts: list[tuple[Statement, ...]], number: int, handovers: list[_Handover]
) -> Loop:
    counter = symbol(I64, loop.counter.name)
    renamed = Substitution({loop.counter: counter})
    reads = _reads(parts[number])
    loads: list[Statement] = []
    stores: list[Statement] = []
    for each in handovers:
        address = op("add", each.array, op("mul", counter, each.value.type.bytes))
        if each.part == number:
            stores.append(Store(each.value, address, renamed(each.guard), loop.location))
        elif each.part < number and each.value in reads:
            renamed[each.value] = value = symbol(each.value.type, each.value.name)
            loads.append(Load(value, address, location=loop.location))
    body = (*loads, *(rewrite(each, renamed) for each in parts[number]), *stores)
    return replace(loop, counter=counter, body=body)
