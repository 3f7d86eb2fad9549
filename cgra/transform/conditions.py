"""Relations between guards that can be read off their form."""

from cgra.nest.build import conjuncts, negate
from cgra.nest.value import FALSE, Value


def disjuncts(condition: Value) -> list[Value]:
    """Conditions of which one holds exactly when `condition` does."""
    if condition.op != "or":
        return [] if condition is FALSE else [condition]
    return list(dict.fromkeys(part for arg in condition.args for part in disjuncts(arg)))


def implies(guard: Value, other: Value) -> bool:
    parts = set(conjuncts(guard))
    return all(
        part in parts or (part.op == "or" and any(implies(guard, x) for x in disjuncts(part)))
        for part in conjuncts(other)
    )


def excludes(guard: Value, other: Value) -> bool:
    """Whether the two never hold together."""
    for a, b in ((guard, other), (other, guard)):
        for part in conjuncts(b):
            if implies(a, negate(part)):
                return True
            if part.op == "or" and all(excludes(a, each) for each in disjuncts(part)):
                return True
    return any(_differ(a, b) for a in conjuncts(guard) for b in conjuncts(other))


def _differ(a: Value, b: Value) -> bool:
    """Two cases of a switch."""
    if a.op != "eq" or b.op != "eq" or a is b:
        return False
    return a.args[0] is b.args[0] and a.args[1].is_const and b.args[1].is_const
