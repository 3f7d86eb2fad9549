"""What the branches that lead to a place say about integers."""

from dataclasses import replace
from functools import cache, partial
from itertools import islice, pairwise

from cgra.csource.body import Body, pruned, result_of, signed_constant, use
from cgra.csource.expressions import Interval
from cgra.csource.integers import limits
from cgra.llvm.module import Instruction, Operand

_INVERSE = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}
_SWAPPED = {"eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
_MAX_DOMINATORS, _MAX_DEPTH = 60, 4
Fact = tuple[str, Operand, Operand]


def predicate_of(comparison: Instruction) -> str:
    return next(flag for flag in comparison.flags if flag[-2:] in _INVERSE)


def inverse(predicate: str) -> str:
    return predicate[:-2] + _INVERSE[predicate[-2:]]


def swapped(predicate: str) -> str:
    return predicate[:-2] + _SWAPPED[predicate[-2:]]


def with_known_signs(body: Body) -> Body:
    """Where a branch has shown that a number is not negative, its zero extension needs no cast."""
    facts = cache(partial(Facts, body))
    for cast in body.instructions:
        if cast.op != "zext" or "nneg" in cast.flags or cast.operands[0].type.bits < 32:
            continue
        source = cast.operands[0]
        if not source.name or all(user.op != "icmp" for user, _ in body.users[source.name]):
            continue
        twin = replace(cast, name=f"{cast.name}#sign", flags=frozenset(["nneg"]))
        block = body.blocks[cast.block]
        block.insert(block.index(cast), twin)
        for user, position in body.users[cast.name]:
            place = user.labels[position] if user.op == "phi" else user.block
            if facts(place).interval(source)[0] >= 0:
                use(user, position, result_of(twin))
    return pruned(body)


class Facts:
    """The comparisons that are true in a block, or on an edge from it."""

    def __init__(self, body: Body, source: str, target: str = "") -> None:
        self.body = body
        self.facts: list[Fact] = []
        chain = [target, *islice(body.flow.dominators(source), _MAX_DOMINATORS)]
        for inner, outer in islice(pairwise(chain), not target, None):
            branch = body.blocks[outer][-1]
            is_only_way = inner == target or body.flow.predecessors[inner] == [outer]
            if is_only_way and branch.op == "br" and len(set(branch.labels)) == 2:
                self._learn(branch.operands[0], branch.labels[0] == inner)
        # These only tell something at the end of an interval that the others give.
        self.facts.sort(key=lambda fact: fact[0] == "ne")

    def _learn(self, condition: Operand, truth: bool) -> None:
        if comparison := self.body.definition(condition, "icmp"):
            predicate, (left, right) = predicate_of(comparison), comparison.operands
            predicate = predicate if truth else inverse(predicate)
            alike = {predicate}
            if "samesign" in comparison.flags and predicate[0] in "su":
                alike = {f"{sign}{predicate[1:]}" for sign in "su"}
            for choice in sorted(alike):
                self.facts += [(choice, left, right), (swapped(choice), right, left)]
        elif both := self.body.definition(condition, "and" if truth else "or"):
            for operand in both.operands:
                self._learn(operand, truth)

    def _unextended(self, value: Operand) -> Operand:
        """A narrower one that is the same signed number."""
        cast = self.body.definition(value, "sext", "zext")
        if cast and (cast.op == "sext" or self.interval(cast.operands[0])[0] >= 0):
            return cast.operands[0]
        return value

    def _same(self, first: Operand, second: Operand) -> bool:
        """As signed numbers. Extending both sides of a comparison so keeps either order."""
        first, second = self._unextended(first), self._unextended(second)
        if first.bits is not None and second.bits is not None:
            return signed_constant(first) == signed_constant(second)
        sums = [self.body.definition(value, "add") for value in (first, second)]
        if sums[0] and sums[1]:
            return sums[0].operands == sums[1].operands
        return bool(first.name) and first == second

    def holds(self, predicate: str, left: Operand, right: Operand) -> bool:
        enough = ("ne", "slt", "sgt", "ult", "ugt") if predicate == "ne" else (predicate,)
        if any(
            x in enough and self._same(a, left) and self._same(b, right) for x, a, b in self.facts
        ):
            return True
        if left.type.kind != "int":
            return False
        if predicate in ("ult", "ugt") and (left, right)[predicate == "ugt"].bits == 0:
            return self.holds("ne", left, right)
        (a, b), (c, d) = self.interval(left), self.interval(right)
        if predicate[0] == "u" and min(a, c) < 0:
            return False
        relations = {"lt": b < c, "le": b <= c, "gt": a > d, "ge": a >= d, "ne": b < c or a > d}
        return relations.get(predicate[-2:], False)

    def interval(self, value: Operand, depth: int = 0) -> Interval:
        """As a signed number."""
        if (number := signed_constant(value)) is not None:
            return number, number
        if value.type.kind != "int":
            return -1, 1
        least, most = limits(value.type.bits, True)
        low, high = self._computed(value, depth) or (least, most)
        if low < least or high > most:
            low, high = least, most
        for predicate, left, right in self.facts:
            if left == value and (bound := signed_constant(right)) is not None:
                if predicate in ("sgt", "sge") or (predicate in ("ugt", "uge") and low >= 0):
                    low = max(low, bound + (predicate[2] == "t"))
                elif predicate in ("slt", "sle"):
                    high = min(high, bound - (predicate[2] == "t"))
                elif predicate == "ult" and bound > 0:
                    low, high = max(low, 0), min(high, bound - 1)
                elif predicate == "ne" and bound == low:
                    low += 1
        return low, high

    def _computed(self, value: Operand, depth: int) -> Interval | None:
        ops = ("sext", "zext", "add", "shl", "mul", "and", "intrinsic", "freeze")
        if depth > _MAX_DEPTH or not (source := self.body.definition(value, *ops)):
            return None
        if source.op == "intrinsic" and source.callee not in ("smax", "umax", "smin", "umin"):
            return None
        (low, high), *others = (self.interval(x, depth + 1) for x in source.operands)
        if source.op == "zext" and low < 0:
            narrow = source.operands[0]
            is_nonzero = ("ne", narrow, Operand(narrow.type, bits=0)) in self.facts
            return int(is_nonzero), (1 << narrow.type.bits) - 1
        if not others:
            return low, high
        least, most = others[0]
        match source.callee or source.op:
            case "add":
                return low + least, high + most
            case "smax":
                return max(low, least), max(high, most)
            case "smin":
                return min(low, least), min(high, most)
        if min(low, least) < 0:
            return None
        match source.callee or source.op:
            case "umax":
                return max(low, least), max(high, most)
            case "umin":
                return min(low, least), min(high, most)
            case "mul":
                return low * least, high * most
            case "shl" if most < value.type.bits:
                return low << least, high << most
            case "and" if least == most and high <= most and not most & most + 1:
                return low, high
        return None
