"""Makes a switch again of a tree of comparisons, such as LLVM's lowering of one leaves."""

from cgra.csource.body import Body, incoming, pruned, signed_constant
from cgra.csource.expressions import Interval
from cgra.csource.facts import predicate_of
from cgra.csource.integers import limits
from cgra.llvm.module import Instruction, Operand

_MIN_TESTS, _MIN_ARMS, _MAX_CASES = 3, 3, 256
Values = list[Interval]  # as signed numbers
Leaf = tuple[str, str, Values]  # an edge, and the values that take it


def with_switches(body: Body) -> Body:
    absorbed: set[str] = set()
    for label in body.flow.order:
        if label not in absorbed and (test := _test(body, label)):
            subject, inner = test[0], [label]
            leaves = _leaves(body, label, [limits(subject.type.bits, True)], inner)
            if len(inner) >= _MIN_TESTS and _replace(body, label, subject, leaves):
                absorbed.update(inner)
    return pruned(body) if absorbed else body


def _test(body: Body, label: str) -> tuple[Operand, Values, list[Instruction]] | None:
    """What a block's branch compares, the values that pass, and the instructions that do it."""
    branch = body.blocks[label][-1]
    if branch.op != "br" or len(set(branch.labels)) != 2:
        return None
    comparison = body.definition(branch.operands[0], "icmp")
    if not comparison or (bound := signed_constant(comparison.operands[1])) is None:
        return None
    subject, predicate, used = comparison.operands[0], predicate_of(comparison), [comparison]
    size = 1 << subject.type.bits
    least, most = limits(subject.type.bits, predicate[0] != "u")
    bound = (bound - least) % size + least
    low, high = {
        **{"eq": (bound, bound), "ne": (bound + 1, bound + size - 1)},
        **{"lt": (least, bound - 1), "le": (least, bound)},
        **{"gt": (bound + 1, most), "ge": (bound, most)},
    }[predicate[-2:]]
    moved = body.definition(subject, "add")
    is_range = moved and predicate[0] == "u" and len(body.users[moved.name]) == 1
    if moved and is_range and (offset := signed_constant(moved.operands[1])) is not None:
        subject, low, high = moved.operands[0], low - offset, high - offset
        used.append(moved)
    turns = [(low + turn * size, high + turn * size) for turn in (-1, 0, 1)]
    return subject, _both(turns, [limits(subject.type.bits, True)]), used


def _both(first: Values, second: Values) -> Values:
    pairs = ((max(a, c), min(b, d)) for a, b in first for c, d in second)
    return sorted(pair for pair in pairs if pair[0] <= pair[1])


def _leaves(body: Body, label: str, values: Values, inner: list[str]) -> list[Leaf]:
    test = _test(body, label)
    assert test is not None
    subject, passing, _ = test
    least, most = limits(subject.type.bits, True)
    starts, ends = [least, *(x + 1 for _, x in passing)], [*(x - 1 for x, _ in passing), most]
    leaves = []
    failing = list(zip(starts, ends, strict=True))
    for target, side in zip(body.blocks[label][-1].labels, (passing, failing), strict=True):
        below = _test(body, target) if body.flow.predecessors[target] == [label] else None
        if (
            below
            and below[0] == subject
            and all(
                x in below[2] and len(body.users[x.name]) == 1 for x in body.blocks[target][:-1]
            )
        ):
            inner.append(target)
            leaves += _leaves(body, target, _both(values, side), inner)
        else:
            leaves.append((label, target, _both(values, side)))
    return leaves


def _replace(body: Body, label: str, subject: Operand, leaves: list[Leaf]) -> bool:
    arms: dict[object, Leaf] = {}
    for source, target, values in leaves:
        key = (target, *(incoming(phi, source) for phi in body.phis(target)))
        arms.setdefault(key, (source, target, []))[2].extend(values)
    default, *others = sorted(arms.values(), key=lambda arm: -_count(arm[2]))
    if len(arms) < _MIN_ARMS or sum(_count(arm[2]) for arm in others) > _MAX_CASES:
        return False
    switch = Instruction("switch", operands=(subject,), text=body.blocks[label][-1].text)
    for number, (source, target, values) in enumerate([default, *others]):
        edge = f"{label}#{number}"
        body.blocks[edge] = [Instruction("br", labels=(target,))]
        for phi in body.phis(target):
            phi.operands, phi.labels = (*phi.operands, incoming(phi, source)), (*phi.labels, edge)
        cases = [case for low, high in values for case in range(low, high + 1)] if number else []
        switch.labels += (edge,) * (len(cases) if number else 1)
        size = 1 << subject.type.bits
        switch.operands += tuple(Operand(subject.type, bits=case % size) for case in cases)
    body.blocks[label][-1] = switch
    return True


def _count(values: Values) -> int:
    return sum(high - low + 1 for low, high in values)
