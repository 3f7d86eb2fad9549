"""Finds the operations whose promises, such as `nsw`, also hold in C.

In LLVM a broken promise gives poison, which does no harm until it is used, so the optimiser freely
computes values that are not needed. In C the operation itself is undefined. A promise is kept only
where the value is sure to be used: by a branch, an access, a call or a return.
"""

from cgra.csource.body import Body, has_effect
from cgra.csource.folding import is_lazy
from cgra.llvm.module import Instruction

_MAX_JUMPS = 8


def trusted_values(body: Body, folded: set[str]) -> set[str]:
    """Those that are not poison whenever the C computes them."""
    sure: set[str] = set()
    onward = {label: _onward(body, label) for label in body.blocks}

    def is_sure_use(value: Instruction, user: Instruction, position: int) -> bool:
        if user.op == "phi":
            source = user.labels[position]
            is_taken = source in onward[value.block] and len(body.flow.successors[source]) == 1
            return is_taken and user.name in sure
        if user.block not in onward[value.block] or is_lazy(user, position):
            return False
        return _consumes(user) or (user.name in sure and user.op != "freeze")

    for value in reversed(body.instructions):
        if value.name and any(is_sure_use(value, *use) for use in body.users[value.name]):
            sure.add(value.name)
    trusted = set(sure)
    for value in reversed(body.instructions):
        if value.name in folded and all(
            _consumes(user) or (user.name in trusted and user.op != "freeze")
            for user, _ in body.users[value.name]
        ):
            trusted.add(value.name)
    return trusted


def _consumes(user: Instruction) -> bool:
    return has_effect(user) or user.op in ("load", "br", "switch", "ret")


def _onward(body: Body, label: str) -> set[str]:
    """A block, and those that must run after it."""
    labels = {label}
    for _ in range(_MAX_JUMPS):
        targets = body.flow.successors[label]
        if len(targets) != 1 or body.flow.rank[targets[0]] <= body.flow.rank[label]:
            break
        labels.add(label := targets[0])
    return labels
