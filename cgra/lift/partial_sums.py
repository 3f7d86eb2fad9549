"""Finds the live-out values that the code after a vectorised loop only adds together.

Their total can then leave in the first of them, with the identity in the others, so that the
nest is free to keep a single accumulator.
"""

from functools import reduce

from cgra.lift.intrinsics import intrinsic_name
from cgra.lift.lanes import Lanes
from cgra.llvm.module import Instruction
from cgra.llvm.sites import Site
from cgra.nest.build import ASSOCIATIVE, identity, op
from cgra.nest.value import const


def gather_partial_sums(site: Site, live_outs: dict[str, Lanes]) -> dict[str, Lanes]:
    groups: dict[tuple[Instruction, str], list[str]] = {}
    for phi in site.live_outs():
        element = phi.type.element
        is_regular = element.kind in ("int", "float") and element.bits == element.scalar.bits
        if is_regular and (end := _total_of(phi, site)):
            groups.setdefault(end, []).append(phi.name)
    gathered = dict(live_outs)
    for (_, name), members in groups.items():
        lanes = [lane for member in members for lane in live_outs[member]]
        type_ = lanes[0].type
        neutral = const(type_, 1 << type_.bits - 1) if name == "fadd" else identity(name, type_)
        gathered |= {member: (neutral,) * len(live_outs[member]) for member in members}
        total = reduce(lambda a, b: op(name, a, b), lanes)
        gathered[members[0]] = (total, *gathered[members[0]][1:])
    return gathered


def _operation(instruction: Instruction) -> str | None:
    name = (intrinsic_name(instruction.callee) or instruction.op).removeprefix("vector.reduce.")
    # Moving terms about could break a promise that a partial sum does not wrap.
    if instruction.flags & {"nsw", "nuw", "disjoint"} or not instruction.understood:
        return None
    is_free = name in ASSOCIATIVE or (name == "fadd" and "reassoc" in instruction.flags)
    return name if is_free else None


def _total_of(phi: Instruction, site: Site) -> tuple[Instruction, str] | None:
    """The scalar into which every lane goes, once, by one operation, and that operation."""
    value, name = phi, None
    while len(users := site.owner.users.get(value.name, [])) == 1:
        operation = _operation(users[0])
        if operation is None or name not in (None, operation) or users[0].block != phi.block:
            break
        value, name = users[0], operation
    return (value, name) if name and value.type.kind != "vector" else None
