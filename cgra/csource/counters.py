"""Finds the loops that count, and undoes what rotation did to them.

LLVM tests a loop at its end. The test can go back to the top, as in a `for`, where the branches
that lead to the loop prove that it would pass there too.
"""

from dataclasses import dataclass, replace
from itertools import islice, pairwise

from cgra.csource.body import Body, incoming, pruned, result_of, signed_constant
from cgra.csource.expressions import Interval
from cgra.csource.integers import limits
from cgra.llvm.flow import NaturalLoop
from cgra.llvm.module import Instruction, Operand

_INVERSE = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}
_SWAPPED = {"eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
_MAX_DOMINATORS, _MAX_DEPTH = 40, 4
Fact = tuple[str, Operand, Operand]


@dataclass(frozen=True)
class Counter:
    """Its loop goes round while `test` holds of `following`. It also holds of the first value."""

    phi: Instruction
    following: Instruction
    test: Instruction
    entry: str
    step: int


def predicate_of(comparison: Instruction) -> str:
    return next(flag for flag in comparison.flags if flag[-2:] in _INVERSE)


def _changed(predicate: str, table: dict[str, str]) -> str:
    return predicate[:-2] + table[predicate[-2:]]


def with_counters(body: Body) -> tuple[Body, dict[str, Counter]]:
    """Each increment moves to the end of its loop. The counters are by their loops' headers."""
    counters, moves = {}, []
    for loop in body.flow.all_loops():
        latches, entries = body.flow.latches(loop), body.flow.entries(loop)
        if len(latches) == 1:
            for phi in body.phis(loop.header):
                if step := _step(body, phi, latches[0]):
                    moves.append((loop, latches[0], entries, phi, step))
    # All proofs come before any change.
    tests = [_test(body, loop, latch, phi, step) for loop, latch, _, phi, step in moves]
    proofs = [
        _provable(_Facts(body, entries[0], loop.header), test, incoming(phi, entries[0]), step)
        if test and len(entries) == 1
        else None
        for (loop, _, entries, phi, step), test in zip(moves, tests, strict=True)
    ]
    for (loop, latch, entries, phi, step), test, proof in zip(moves, tests, proofs, strict=True):
        following = _move_increment(body, loop, latch, phi)
        if test:
            predicate, bound = proof or test[0], test[2]
            branch = body.blocks[latch][-1]
            old = body.definitions[branch.operands[0].name]
            flags = {predicate} | ({"samesign"} & old.flags if test[3] and not proof else set())
            new = replace(old, name=f"{old.name}#{latch}", flags=frozenset(flags))
            new.operands = (result_of(following), bound)
            body.blocks[latch].insert(-1, new)
            branch.operands = (result_of(new),)
            branch.labels = (loop.header, *(x for x in branch.labels if x != loop.header))
            if proof:
                counters[loop.header] = Counter(phi, following, new, entries[0], step)
    return pruned(body), counters


def _step(body: Body, phi: Instruction, latch: str) -> int | None:
    update = body.definition(incoming(phi, latch), "add", "getelementptr")
    if update is None or len(update.operands) != 2 or update.operands[0].name != phi.name:
        return None
    return signed_constant(update.operands[1])


def _move_increment(body: Body, loop: NaturalLoop, latch: str, phi: Instruction) -> Instruction:
    old = body.definitions[incoming(phi, latch).name]
    new = replace(old, name=f"{old.name}#{phi.name}")
    body.blocks[latch].insert(-1, new)
    for user, position in body.users[old.name]:
        place = user.labels[position] if user.op == "phi" else user.block
        is_after = user.op == "phi" and place == latch
        if is_after or (place not in loop.blocks and latch in body.flow.dominators(place)):
            user.operands = (
                *user.operands[:position],
                result_of(new),
                *user.operands[position + 1 :],
            )
    return new


Test = tuple[str, Operand, Operand, bool]


def _test(body: Body, loop: NaturalLoop, latch: str, phi: Instruction, step: int) -> Test | None:
    """When the loop goes round, in terms of the next value, and whether LLVM put it so too."""
    branch, following = body.blocks[latch][-1], incoming(phi, latch)
    if branch.op != "br" or len(set(branch.labels)) != 2:
        return None
    if not (comparison := body.definition(branch.operands[0], "icmp")):
        return None
    predicate, (value, bound) = predicate_of(comparison), comparison.operands
    if branch.labels[0] != loop.header:
        predicate = _changed(predicate, _INVERSE)
    if bound.name in (phi.name, following.name):
        predicate, value, bound = _changed(predicate, _SWAPPED), bound, value
    if bound.name in body.definitions and body.definitions[bound.name].block in loop.blocks:
        return None
    if value.name == following.name:
        return predicate, following, bound, True
    limit, bits = signed_constant(bound), bound.type.bits
    least, most = limits(bits, True)
    if value.name != phi.name or limit is None or not least <= limit + 2 * step <= most:
        return None
    if predicate not in ("eq", "ne"):
        # The counter cannot wrap as it moves on from a value that passed the test. The one that
        # fails it is the start, or a step from the bound.
        starts = [signed_constant(x) for x in phi.operands if x.name != following.name]
        is_safe = None not in starts and all(0 <= x <= limit for x in starts if x is not None)
        if not (is_safe and predicate[1:] == "lt" and step > 0):
            return None
    return predicate, following, replace(bound, bits=(limit + step) % (1 << bits)), False


def _provable(facts: "_Facts", test: Test, start: Operand, step: int) -> str | None:
    """A predicate that holds of the start, and ends the loop when the test's does."""
    predicate, _, bound, _ = test
    candidates = [predicate]
    first, last = signed_constant(start), signed_constant(bound)
    is_exact = first is not None and last is not None
    is_exact = is_exact and min(first or 0, last or 0) >= 0 == ((last or 0) - (first or 0)) % step
    if predicate == "ne" and start.type.kind == "int" and (abs(step) == 1 or is_exact):
        candidates = ["slt", "ult", "ne"] if step > 0 else ["sgt", "ugt", "ne"]
    elif predicate == "ult" and step == 1 and facts.interval(start)[0] >= 0:
        candidates = ["slt", "ult"]
    return next((choice for choice in candidates if facts.holds(choice, start, bound)), None)


class _Facts:
    """The comparisons that are true on an edge."""

    def __init__(self, body: Body, source: str, target: str) -> None:
        self.body = body
        self.facts: list[Fact] = []
        chain = [target, *islice(body.flow.dominators(source), _MAX_DOMINATORS)]
        for inner, outer in pairwise(chain):
            branch = body.blocks[outer][-1]
            is_only_way = inner == target or body.flow.predecessors[inner] == [outer]
            if is_only_way and branch.op == "br" and len(set(branch.labels)) == 2:
                self._learn(branch.operands[0], branch.labels[0] == inner)

    def _learn(self, condition: Operand, truth: bool) -> None:
        if comparison := self.body.definition(condition, "icmp"):
            predicate, (left, right) = predicate_of(comparison), comparison.operands
            predicate = predicate if truth else _changed(predicate, _INVERSE)
            self.facts += [(predicate, left, right), (_changed(predicate, _SWAPPED), right, left)]
        elif both := self.body.definition(condition, "and" if truth else "or"):
            for operand in both.operands:
                self._learn(operand, truth)

    def _unextended(self, value: Operand) -> Operand:
        """A narrower one that is the same signed number."""
        cast = self.body.definition(value, "sext", "zext")
        if cast and (cast.op == "sext" or self.interval(cast.operands[0])[0] >= 0):
            return cast.operands[0]
        return value

    def holds(self, predicate: str, left: Operand, right: Operand) -> bool:
        enough = ("ne", "slt", "sgt", "ult", "ugt") if predicate == "ne" else (predicate,)
        pairs = [(left, right), (self._unextended(left), self._unextended(right))]
        if any((fact, *pair) in self.facts for fact in enough for pair in pairs):
            return True
        if left.type.kind != "int":
            return False
        if predicate in ("ult", "ugt") and (left, right)[predicate == "ugt"].bits == 0:
            return self.holds("ne", left, right)
        if predicate == "ne" and ("ne", right, left) in self.facts:
            return True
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
