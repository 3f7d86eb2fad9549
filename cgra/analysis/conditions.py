"""Relations between guards that can be read off their form."""

from functools import lru_cache

from cgra.nest.build import all_of, cast, conjuncts, negate, op
from cgra.nest.value import FALSE, I1, TRUE, Value, walk


def disjuncts(condition: Value) -> list[Value]:
    """Conditions of which one holds exactly when `condition` does."""
    if condition.op != "or":
        return [] if condition is FALSE else [condition]
    return list(dict.fromkeys(part for arg in condition.args for part in disjuncts(arg)))


def facts(condition: Value) -> list[Value]:
    """A condition's conjuncts, among them the negated parts of each negated disjunction."""
    found = []
    for part in conjuncts(condition):
        if part.op == "xor" and part.args[0].op == "or" and part.args[1] is TRUE:
            found += [
                fact for disjunct in disjuncts(part.args[0]) for fact in facts(negate(disjunct))
            ]
        else:
            found.append(part)
    return list(dict.fromkeys(found))


def _narrowed(test: Value) -> Value:
    """What a comparison of extended values says of the narrow ones."""
    narrow = [arg.args[0].type for arg in test.args if arg.op == "sext"]
    for constant in (arg for arg in test.args if arg.is_const and narrow):
        narrow += narrow[:1] * (cast("trunc", constant, narrow[0]).signed == constant.signed)
    is_exact = test.op in ("ne", "slt", "sle") and len(narrow) == 2 and narrow[0] == narrow[1]
    if is_exact or (test.op == "eq" and len(set(narrow)) == 1):
        return op(test.op, *(cast("trunc", arg, narrow[0]) for arg in test.args))
    return test


def implies(guard: Value, other: Value) -> bool:
    parts = {form for part in facts(guard) for form in (part, _narrowed(part))}
    return all(
        part in parts or (part.op == "or" and any(implies(guard, x) for x in disjuncts(part)))
        for part in facts(other)
    )


@lru_cache(maxsize=1 << 12)
def excludes(guard: Value, other: Value) -> bool:
    """Whether the two never hold together."""
    for a, b in ((guard, other), (other, guard)):
        for part in conjuncts(b):
            if implies(a, negate(part)):
                return True
            if part.op == "or" and all(excludes(a, disjunct) for disjunct in disjuncts(part)):
                return True
    return any(_differ(a, b) for a in conjuncts(guard) for b in conjuncts(other))


def _differ(a: Value, b: Value) -> bool:
    """Whether the conditions are two cases of a switch."""
    if a.op != "eq" or b.op != "eq" or a is b:
        return False
    return a.args[0] is b.args[0] and a.args[1].is_const and b.args[1].is_const


def absorbed(guard: Value) -> Value:
    """The guard without the test that any lane is on, which gcc puts before a masked store."""
    parts = conjuncts(guard)
    kept = [x for x in parts if not set(parts).intersection(_lanes(x)) - {x}]
    return guard if len(kept) == len(parts) else all_of(*kept)


def _lanes(test: Value) -> list[Value]:
    """Conditions that each imply the test. LLVM tests the bits of many values in one."""
    if test.op not in ("ne", "slt") or not test.args[1].is_const or test.args[1].bits:
        return disjuncts(test)
    bits, zero = test.args
    if bits.op == "and":
        return [op(test.op, op("and", x, bits.args[1]), zero) for x in disjuncts(bits.args[0])]
    return [op(test.op, x, zero) for x in disjuncts(bits)]


@lru_cache(maxsize=1 << 12)
def is_rounded(value: Value) -> bool:
    """Whether it is made with a mask or a shift, as the bounds of a split range are."""
    rounds = (x for x in walk([value]) if x.op in ("and", "lshr") and x.type != I1)
    return any(x.args[1].is_const and x.args[1].bits != 0xFFFFFFFF for x in rounds)
