"""Finds the loops that count, and undoes what rotation did to them.

LLVM tests a loop at its end. The test can go back to the top, as in a `for`, where the branches
that lead to the loop prove that it would pass there too.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from cgra.csource.body import Body, incoming, pruned, result_of, signed_constant, use
from cgra.csource.expressions import Interval
from cgra.csource.facts import Facts, inverse, predicate_of, swapped
from cgra.csource.integers import limits
from cgra.llvm.flow import NaturalLoop
from cgra.llvm.module import Instruction, Operand


@dataclass(frozen=True)
class Counter:
    """Its loop goes round while `test` holds of `following`. It also holds of the first value."""

    phi: Instruction
    following: Instruction
    test: Instruction
    entry: str
    step: int


@dataclass(frozen=True)
class _Test:
    """The loop goes round while the counter's next value is so related to the bound."""

    predicate: str
    bound: Operand
    holds_at_first: bool = False
    flags: frozenset[str] = frozenset()


def with_counters(body: Body) -> tuple[Body, dict[str, Counter]]:
    """Each increment moves to the end of its loop. The counters are by their loops' headers."""
    body = _without_twins(body)
    # All proofs come before any change.
    moves = [(*found, _test(body, *found)) for found in _stepping(body)]
    counters = {}
    for loop, latch, phi, step, test in moves:
        following, branch = _move_increment(body, loop, latch, phi), body.blocks[latch][-1]
        if test:
            new = replace(body.definitions[branch.operands[0].name], name=f"{following.name}#test")
            new.operands = (result_of(following), test.bound)
            new.flags = test.flags | {test.predicate}
            body.blocks[latch].insert(-1, new)
            branch.operands = (result_of(new),)
            branch.labels = (loop.header, *(x for x in branch.labels if x != loop.header))
            if test.holds_at_first:
                entry = body.flow.entries(loop)[0]
                counters[loop.header] = Counter(phi, following, new, entry, step)
    return pruned(body), counters


def step_of(body: Body, phi: Instruction) -> int | None:
    """The constant that is added to a phi to give one of its operands."""
    for operand in phi.operands:
        update = body.definition(operand, "add", "getelementptr")
        if update and len(update.operands) == 2 and update.operands[0].name == phi.name:
            return signed_constant(update.operands[1])
    return None


def _stepping(body: Body) -> Iterator[tuple[NaturalLoop, str, Instruction, int]]:
    for loop in body.flow.all_loops():
        latch, *others = body.flow.latches(loop)
        for phi in () if others else body.phis(loop.header):
            if step := step_of(body, replace(phi, operands=(incoming(phi, latch),))):
                yield loop, latch, phi, step


def _without_twins(body: Body) -> Body:
    """LLVM gives `i + 1` a phi of its own where an inner loop starts from it."""
    first: dict[object, tuple[Instruction, int]] = {}
    found = [x for x in _stepping(body) if len(x[2].operands) == 2 and x[2].type.kind == "int"]
    for loop, latch, phi, step in sorted(found, key=lambda x: not _is_tested(body, x[1], x[2])):
        start = signed_constant(incoming(phi, body.flow.entries(loop)[0]))
        if start is None:
            continue
        leader, origin = first.setdefault((loop, phi.type, step), (phi, start))
        if leader is not phi:
            block = body.blocks[loop.header]
            block.remove(phi)
            distance = Operand(phi.type, bits=(start - origin) % (1 << phi.type.bits))
            own, led = (body.definitions[incoming(x, latch).name].flags for x in (phi, leader))
            flags = own & led if start - origin == step else frozenset()
            twin = replace(
                phi, op="add", operands=(result_of(leader), distance), labels=(), flags=flags
            )
            block.insert(len(body.phis(loop.header)), twin)
    return pruned(body)


def _is_tested(body: Body, latch: str, phi: Instruction) -> bool:
    tests = (body.definition(operand, "icmp") for operand in body.blocks[latch][-1].operands[:1])
    return any(test and incoming(phi, latch) in test.operands for test in tests)


def _move_increment(body: Body, loop: NaturalLoop, latch: str, phi: Instruction) -> Instruction:
    """What needs the next value earlier keeps the old instruction, which can then be folded."""
    old, block = body.definitions[incoming(phi, latch).name], body.blocks[latch]
    new = replace(old, name=f"{old.name}#{phi.name}")
    block.insert(-1, new)
    for user, position in body.users[old.name]:
        place = user.labels[position] if user.op == "phi" else user.block
        is_after = place not in loop.blocks and latch in body.flow.dominators(place)
        if place == latch and user.op == "icmp" and body.users[user.name] == [(block[-1], 0)]:
            block.remove(user)
            block.insert(-1, user)
            is_after = True
        if is_after or (user.op == "phi" and place == latch):
            use(user, position, result_of(new))
    return new


def _test(body: Body, loop: NaturalLoop, latch: str, phi: Instruction, step: int) -> _Test | None:
    branch, following = body.blocks[latch][-1], incoming(phi, latch)
    if branch.op != "br" or len(set(branch.labels)) != 2:
        return None
    if not (comparison := body.definition(branch.operands[0], "icmp")):
        return None
    predicate, (value, bound) = predicate_of(comparison), comparison.operands
    if branch.labels[0] != loop.header:
        predicate = inverse(predicate)
    if bound.name in (phi.name, following.name):
        predicate, value, bound = swapped(predicate), bound, value
    if bound.name in body.definitions and body.definitions[bound.name].block in loop.blocks:
        return None
    entry, *others = body.flow.entries(loop)
    facts, start = Facts(body, entry, loop.header), incoming(phi, entry)
    if value.name == following.name:
        test: _Test | None = _Test(predicate, bound, flags=comparison.flags & {"samesign"})
    else:
        is_own = value.name == phi.name and not others
        test = _a_step_later(predicate, bound, facts.interval(start), step) if is_own else None
    proof = test and not others and _provable(facts, test, start, step)
    return _Test(proof, test.bound, True) if test and proof else test


def _a_step_later(predicate: str, bound: Operand, start: Interval, step: int) -> _Test | None:
    """For a test of the value before the increment, if neither side can wrap."""
    if (limit := signed_constant(bound)) is None:
        return None
    least, most = limits(bound.type.bits, True)
    ends = [limit] if predicate in ("eq", "ne") else [limit, *start]
    if predicate[0] == "u":
        least = 0
    # The value that fails the test is the start, or within a step of the bound.
    last = limit + step * (predicate[1:] in ("le", "ge")) + step - (1 if step > 0 else -1)
    ends += [] if predicate in ("eq", "ne") else [last]
    is_towards = predicate == "ne" or predicate[1] == ("l" if step > 0 else "g")
    if not is_towards or not all(
        least <= min(x, x + step) and max(x, x + step) <= most for x in ends
    ):
        return None
    return _Test(predicate, replace(bound, bits=(limit + step) % (1 << bound.type.bits)))


def _provable(facts: Facts, test: _Test, start: Operand, step: int) -> str | None:
    """A predicate that holds of the start, and ends the loop when the test's does."""
    candidates = [test.predicate]
    first, last = signed_constant(start), signed_constant(test.bound)
    is_exact = (
        first is not None and last is not None and min(first, last) >= 0 == (last - first) % step
    )
    if test.predicate == "ne" and start.type.kind == "int" and (abs(step) == 1 or is_exact):
        candidates = ["slt", "ult", "ne"] if step > 0 else ["sgt", "ugt", "ne"]
    elif test.predicate == "ult" and step == 1 and facts.interval(start)[0] >= 0:
        candidates = ["slt", "ult"]
    return next((choice for choice in candidates if facts.holds(choice, start, test.bound)), None)
