"""Finds the loops that count, and undoes what rotation did to them.

LLVM tests a loop at its end. The test can go back to the top, as in a `for`, where the branches
that lead to the loop prove that it would pass there too.
"""

from dataclasses import dataclass, replace

from cgra.csource.body import Body, incoming, pruned, result_of, signed_constant, use
from cgra.csource.expressions import Interval
from cgra.csource.facts import Facts, inverse, predicate_of, swapped
from cgra.csource.induction import inductions
from cgra.csource.integers import limits
from cgra.llvm.flow import NaturalLoop
from cgra.llvm.module import Instruction, Operand

_TESTING = ("icmp", "trunc", "sext", "zext", "and", "or", "select")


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
    # All proofs come before any change.
    moves = [(x.loop, x.latch, x.phi, x.step) for x in inductions(body)]
    tests = [_test(body, *move) for move in moves]
    counters = {}
    for (loop, latch, phi, step), test in zip(moves, tests, strict=True):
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


def _move_increment(body: Body, loop: NaturalLoop, latch: str, phi: Instruction) -> Instruction:
    """What needs the next value earlier keeps the old instruction, which can then be folded."""
    old, block = body.definitions[incoming(phi, latch).name], body.blocks[latch]
    new = replace(old, name=f"{old.name}#{phi.name}")
    block.insert(-1, new)
    for user, position in body.users[old.name]:
        place = user.labels[position] if user.op == "phi" else user.block
        is_after = place not in loop.blocks and latch in body.flow.dominators(place)
        for link in _way_to_branch(body, user, latch):
            block.remove(link)
            block.insert(-1, link)
            is_after = True
        if is_after or (user.op == "phi" and place == latch):
            use(user, position, result_of(new))
    return new


def _way_to_branch(body: Body, first: Instruction, latch: str) -> list[Instruction]:
    """The instructions from one on, if they only lead to the latch's branch."""
    chain = [first]
    while (
        chain[-1].op in _TESTING
        and chain[-1].block == latch
        and len(body.users[chain[-1].name]) == 1
    ):
        chain.append(body.users[chain[-1].name][0][0])
    return chain[:-1] if chain[-1] is body.blocks[latch][-1] else []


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
