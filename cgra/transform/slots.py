"""What an innermost loop's iteration costs on an array, before any machine is known."""

from collections import Counter
from dataclasses import dataclass

from cgra.nest.tree import Load, Loop, Store, varying
from cgra.nest.value import TRUE, Value, walk

# How many PEs there are for each unit of a kind, and its latency, on the smallest shipped array.
_SCARCITY = {"any": 1, "float": 2, "divide": 8, "memory": 2, "indexed": 4}
_LATENCY = {"free": 0, "any": 1, "float": 3, "divide": 12}
_LOAD_LATENCY = 3
# A resource that is not the scarcest still takes links and room from the others.
_SHARE_OF_OTHERS = 0.15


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


def weight(value: Value) -> float:
    """Of one operation, when nothing is known of the others."""
    kind = unit(value)
    return 0 if kind == "free" else (1 + _SCARCITY[kind]) / 2


@dataclass(frozen=True)
class Cost:
    operations: int  # on PEs
    pressure: float  # slots, with scarce units counted by their scarcity
    recurrence: int  # cycles


def is_streamed(access: Load | Store, loop: Loop) -> bool:
    return access.address.symbols & varying(loop) <= {loop.counter}


def cost(loop: Loop) -> Cost:
    changing = varying(loop)
    units: Counter[str] = Counter()
    values = [loop.exit, *(each.next for each in loop.carried)]
    for each in loop.body:
        if isinstance(each, Load | Store):
            values += [each.guard, each.value]
            units["memory"] += 1
            if not is_streamed(each, loop):
                values.append(each.address)
                units["indexed"] += 1
    computed = Counter(map(unit, walk(values, lambda x: changing.isdisjoint(x.symbols))))
    units += computed
    units["any"] = computed.total() - computed["free"]
    loads = [units[kind] * scarcity for kind, scarcity in _SCARCITY.items()]
    pressure = max(loads) + _SHARE_OF_OTHERS * (sum(loads) - max(loads))
    return Cost(units["any"], pressure, _recurrence(loop))


def _recurrence(loop: Loop) -> int:
    """The longest path from a carried value to a next one or to the exit."""
    ready = {each.value: 0 for each in loop.carried}

    def finish(roots: list[Value]) -> int | None:
        for value in walk(roots, lambda x: x in ready or ready.keys().isdisjoint(x.symbols)):
            ready[value] = max(ready.get(arg, 0) for arg in value.args) + _LATENCY[unit(value)]
        return max((ready[root] for root in roots if root in ready), default=None)

    for each in loop.body:
        if isinstance(each, Load) and (start := finish([each.address, each.guard])) is not None:
            ready[each.value] = start + _LOAD_LATENCY
    return finish([loop.exit, *(each.next for each in loop.carried)]) or 0
