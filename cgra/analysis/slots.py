"""What an innermost loop's iteration costs on an array, roughly and before any plan is made."""

from collections import Counter
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from cgra.arch.fabric import Fabric, build_fabric
from cgra.arch.loader import load_machine
from cgra.nest.tree import Load, Loop, Store, varying
from cgra.nest.value import TRUE, Value, walk

# For each kind of unit, the operations of which any makes a tile one.
_OPERATIONS = {
    "any": ("add",),
    "float": ("fadd32",),
    "divide": ("fdiv32", "sdiv"),
    "memory": ("load", "gather"),
    "indexed": ("gather",),
}
# A resource that is not the scarcest still takes links and room from the others.
_SHARE_OF_OTHERS = 0.15


class UnitCost(NamedTuple):
    kind: str
    scarcity: float  # PEs for each unit of this kind
    latency: int


Units = tuple[UnitCost, ...]


def units_of(fabric: Fabric) -> Units:
    """A kind that the machine lacks counts as one unit: the planner refuses it later."""
    costs = []
    for kind, names in _OPERATIONS.items():
        count = sum(not tile.ops.isdisjoint(names) for tile in fabric.tiles)
        costs.append(UnitCost(kind, len(fabric.pes) / max(count, 1), fabric.latency[names[0]]))
    return tuple(costs)


@cache
def default_units() -> Units:
    """The units of the smallest shipped array, for a nest that is normalized for no machine."""
    return units_of(build_fabric(load_machine("16pe")))


def unit(value: Value) -> str:
    if value.op in ("sdiv", "udiv", "srem", "urem") and value.args[1].is_const:
        return "any"
    if value.op in ("sdiv", "udiv", "srem", "urem", "fdiv", "fsqrt"):
        return "divide"
    if not value.args or value.op in ("sext", "trunc", "bitcast"):
        return "free"
    if value.op == "zext" and value.args[0].op == "symbol":
        return "free"
    if value.op == "xor" and value.args[1] is TRUE:
        return "free"
    is_float = value.type.is_float or value.args[0].type.is_float
    return "float" if is_float and value.op not in ("select", "fneg", "fabs") else "any"


def weight(value: Value, units: Units) -> float:
    """The cost of one operation, when nothing is known of the others."""
    wanted = unit(value)
    return next(((1 + scarcity) / 2 for kind, scarcity, _ in units if kind == wanted), 0)


@dataclass(frozen=True)
class Cost:
    operations: int  # on PEs
    pressure: float  # slots, with scarce units counted by their scarcity
    recurrence: int  # cycles


def is_streamed(access: Load | Store, loop: Loop) -> bool:
    return access.address.symbols & varying(loop) <= {loop.counter}


def cost(loop: Loop, units: Units) -> Cost:
    changing = varying(loop)
    uses: Counter[str] = Counter()
    values = [loop.exit, *(carried.next for carried in loop.carried)]
    for statement in loop.body:
        if isinstance(statement, Load | Store):
            values += [statement.guard, statement.value]
            uses["memory"] += 1
            if not is_streamed(statement, loop):
                values.append(statement.address)
                uses["indexed"] += 1
    computed = Counter(map(unit, walk(values, lambda x: changing.isdisjoint(x.symbols))))
    uses += computed
    uses["any"] = computed.total() - computed["free"]
    loads = [uses[kind] * scarcity for kind, scarcity, _ in units]
    pressure = max(loads) + _SHARE_OF_OTHERS * (sum(loads) - max(loads))
    return Cost(uses["any"], pressure, _recurrence(loop, units))


def _recurrence(loop: Loop, units: Units) -> int:
    """The longest path from a carried value to a next one or to the exit."""
    latency = {"free": 0} | {kind: cycles for kind, _, cycles in units}
    ready = {carried.value: 0 for carried in loop.carried}

    def finish(roots: list[Value]) -> int | None:
        for value in walk(roots, lambda x: x in ready or ready.keys().isdisjoint(x.symbols)):
            ready[value] = max(ready.get(arg, 0) for arg in value.args) + latency[unit(value)]
        return max((ready[root] for root in roots if root in ready), default=None)

    for statement in loop.body:
        if (
            isinstance(statement, Load)
            and (start := finish([statement.address, statement.guard])) is not None
        ):
            ready[statement.value] = start + latency["indexed"] + 1  # and a hop to a PE
    return finish([loop.exit, *(carried.next for carried in loop.carried)]) or 0
