"""Undoes strength reduction: what steps through a loop becomes a function of one counter."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from cgra.csource.body import (
    Body,
    incoming,
    number,
    pruned,
    result_of,
    signed_constant,
    source_stem,
)
from cgra.csource.facts import Facts, predicate_of
from cgra.llvm.flow import NaturalLoop
from cgra.llvm.module import Instruction, Operand
from cgra.llvm.types import integer

DERIVED = "derived"  # the flag of what stands for such a variable
_LONG, _BYTE = integer(64), integer(8)
_MAX_STRIDE = 1 << 15  # in bytes; a walk through all memory then counts without overflow


@dataclass(frozen=True)
class Induction:
    loop: NaturalLoop
    latch: str
    phi: Instruction
    following: Instruction
    step: int  # of a pointer, in bytes

    @property
    def start(self) -> Operand | None:
        starts = [x for x in self.phi.operands if x.name != self.following.name]
        return starts[0] if len(self.phi.operands) == 2 and starts else None


def step_of(body: Body, phi: Instruction, operand: Operand) -> int:
    """The constant that is added to a phi to give one of its operands, or 0."""
    base, step = _offset(body, operand)
    return step if base.name == phi.name else 0


def inductions(body: Body) -> Iterator[Induction]:
    for loop in body.flow.all_loops():
        latch, *others = body.flow.latches(loop)
        for phi in () if others else body.phis(loop.header):
            following = incoming(phi, latch)
            if step := step_of(body, phi, following):
                yield Induction(loop, latch, phi, body.definitions[following.name], step)


def with_one_counter_a_loop(body: Body) -> Body:
    loops = [list(group) for _, group in groupby(inductions(body), lambda found: found.loop)]
    # All questions about the body come before any change to it.
    plans = [(found, _leader(body, found)) for found in loops]
    for found, (leader, trips) in plans:
        if leader and trips:
            leader = _count_trips(body, leader, trips)
        for follower in found if leader else ():
            if leader and follower is not leader and follower.start:
                _derive(body, follower, follower.start, leader, trips is not None)
    return pruned(body)


def _offset(body: Body, value: Operand) -> tuple[Operand, int]:
    """As another value and a constant."""
    if (amount := signed_constant(value)) is not None:
        return number(0, value.type), amount
    source = body.definition(value, "add", "getelementptr")
    if source and len(source.operands) == 2 and (amount := signed_constant(source.operands[1])):
        return source.operands[0], amount * (1 if source.op == "add" else source.element.size)
    return value, 0


def _leader(body: Body, found: list[Induction]) -> tuple[Induction | None, Operand | None]:
    """The one that ends the loop. If that counts bytes, also the number of trips."""
    branch = body.blocks[found[0].latch][-1]
    test = (
        body.definition(branch.operands[0], "icmp")
        if branch.op == "br" and branch.operands
        else None
    )
    for induction in found if test else ():
        names = (induction.phi.name, induction.following.name)
        for value, bound in (
            (test.operands, test.operands[::-1]) if test and induction.start else ()
        ):
            if value.name in names:
                ends_at = "ne" if branch.labels[0] == induction.loop.header else "eq"
                is_exact = test and predicate_of(test) == ends_at and len(set(branch.labels)) == 2
                if is_exact and _walks_bytes(body, induction):
                    return induction, _trips(body, induction, bound, value.name == names[0])
                return induction, None
    return None, None


def _walks_bytes(body: Body, induction: Induction) -> bool:
    if source_stem([induction.phi.name]) or not 1 < abs(induction.step) <= _MAX_STRIDE:
        return False
    users = [user for user, _ in body.users[induction.phi.name]]
    steps = (user for user in users if user.op == "getelementptr" and user.element == _BYTE)
    return induction.phi.type.bits == 64 and next(steps, None) is not None


def _trips(body: Body, walker: Induction, bound: Operand, is_last: bool) -> Operand | None:
    """`is_last` says that the bound is the last value, and not the one after."""
    start, step, source = walker.start, walker.step, body.definitions.get(bound.name)
    assert start is not None
    if source and source.block in walker.loop.blocks:
        return None
    base, last = _offset(body, bound)
    for origin, first in ((start, 0), _offset(body, start)):
        trips, rest = divmod(last - first, step)
        if base == origin and not rest and 0 < trips + is_last < 1 << 48:
            return number(trips + is_last, _LONG)
    if start.bits != 0:
        total = body.definition(bound, "add", "getelementptr")
        if not total or len(total.operands) != 2 or start not in total.operands:
            return None
        if total.op != "add" and total.element != _BYTE:
            return None
        bound = total.operands[total.operands[0] == start]
    product = body.definition(bound, "shl", "mul")
    if is_last or not product or product.type != _LONG or not (factor := product.operands[1].bits):
        return None
    count = product.operands[0]
    low, high = Facts(body, walker.loop.header).interval(count)
    # A count that is not positive ends neither form of the loop before memory does.
    is_multiple = step == (1 << factor % 64 if product.op == "shl" else factor)
    return count if is_multiple and max(high, -low) <= 1 << 32 else None


def _count_trips(body: Body, walker: Induction, trips: Operand) -> Induction:
    name, header, block = f"{walker.phi.name}#trip", walker.loop.header, body.blocks[walker.latch]
    one, flags = number(1, _LONG), frozenset(["nsw"])
    following = Instruction("add", f"{name}#next", _LONG, (Operand(_LONG, name), one), flags)
    labels = walker.phi.labels
    operands = (result_of(following) if x == walker.latch else number(0, _LONG) for x in labels)
    phi = Instruction("phi", name, _LONG, tuple(operands), labels=labels)
    test = replace(body.definitions[block[-1].operands[0].name], name=f"{name}#test")
    test.operands, test.flags = (result_of(following), trips), frozenset([predicate_of(test)])
    body.blocks[header].insert(0, phi)
    block[-1:-1] = following, test
    block[-1].operands = (result_of(test),)
    return Induction(walker.loop, walker.latch, phi, following, 1)


def _derive(
    body: Body, follower: Induction, start: Operand, leader: Induction, walks: bool
) -> None:
    phi, kind, value = follower.phi, leader.phi.type, result_of(leader.phi)
    origin = signed_constant(leader.start) if leader.start else None
    first, is_pointer = signed_constant(start), phi.type.kind == "ptr"
    is_wider = (kind.bits, phi.type.bits) == (32, 64) and "nsw" in leader.following.flags
    if (
        origin is None
        or not (phi.type.bits == kind.bits or is_wider)
        or follower.step % leader.step
    ):
        return
    factor, added = follower.step // leader.step, []
    is_twin = factor == 1 and first is not None and not is_wider
    if not is_twin and (leader.step != 1 or source_stem([phi.name]) or is_pointer > walks):
        return
    if is_wider:
        added.append(Instruction("sext", f"{phi.name}#wide", _LONG, (value,)))
        kind, value = _LONG, result_of(added[0])
    if factor != 1:
        flags = {DERIVED, "nsw"} if walks and abs(factor) <= _MAX_STRIDE else {DERIVED}
        operands = (value, number(factor, kind))
        added.append(Instruction("mul", f"{phi.name}#scaled", kind, operands, frozenset(flags)))
    if offset := (first or 0) - origin * factor:
        # If it is the leader's next value, it overflows only when both increments would.
        is_next = is_twin and offset == leader.step
        promised = follower.following.flags & leader.following.flags if is_next else frozenset()
        operands = (result_of(added[-1]) if added else value, number(offset, kind))
        added.append(Instruction("add", f"{phi.name}#moved", kind, operands, promised | {DERIVED}))
    value = result_of(added[-1]) if added else value
    if first is None:
        op = "getelementptr" if is_pointer else "add"
        added.append(
            Instruction(op, "", phi.type, (start, value), frozenset([DERIVED]), element=_BYTE)
        )
    elif not added:  # a phi of one value, which pruning takes out
        phi.operands = (value,) * len(phi.operands)
        return
    added[-1].name = phi.name
    block = body.blocks[follower.loop.header]
    block.remove(phi)
    position = len(body.phis(follower.loop.header))
    block[position:position] = added
