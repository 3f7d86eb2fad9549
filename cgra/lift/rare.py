"""Finds a loop's rare paths: those that end the program, and calls that the array cannot make."""

from dataclasses import dataclass

from cgra.frontend.mathematics import PURE_FUNCTION
from cgra.lift.inputs import is_pure_call
from cgra.lift.intrinsics import SCALAR_INTRINSICS, intrinsic_name
from cgra.lift.lanes import PURE_INTRINSICS
from cgra.lift.memory import touches_memory
from cgra.llvm.flow import Flow, NaturalLoop
from cgra.llvm.module import Instruction, has_no_effect
from cgra.llvm.sites import RareKind, Resumable, Site

_LONGEST_ENDING = 24  # blocks from a failed test to where the program stops


@dataclass(frozen=True)
class _Branches:
    targets: dict[str, list[str]]

    def successors(self) -> dict[str, list[str]]:
        return self.targets


def common_path(site: Site) -> Resumable | None:
    """None if it has no rare path, or makes such a call in every iteration of some loop."""
    flow, inside = site.flow, site.loop.blocks
    if site.is_independent or site.is_launch or site.group is not None:
        return None
    calling = {x.block for x in site.instructions() if _needs_host(x, site)}
    if any(_is_unconditional(label, site.loop, flow) for label in calling):
        return None
    exits = flow.exits(site.loop)
    fatal = {label for label in exits if _never_returns(label, site)}
    if len(fatal) == len(exits):  # as in a `main` that ends with `exit`
        fatal = {label for label in exits if _stops_at_once(label, site)}
    rare = calling | (fatal if len(fatal) < len(exits) else set())
    while doomed := {x for x in inside if x not in rare and rare.issuperset(flow.successors[x])}:
        rare |= doomed
    kept = {
        x: [to for to in targets if to not in rare]
        for x, targets in flow.successors.items()
        if x in inside
    }
    common = Flow(_Branches(flow.successors | kept))
    loop = next((x for x in common.all_loops() if x.header == site.loop.header), None)
    if not rare or loop is None or any(x in inside for x in common.exits(loop)):
        return None
    starts = (to for label in loop.blocks for to in flow.successors[label] if to in rare)
    kinds = {label: _kind(label, site, loop) for label in starts}
    return Resumable(site.module, site.owner, common, loop, site, kinds)


def _needs_host(instruction: Instruction, site: Site) -> bool:
    if instruction.op not in ("call", "invoke") or has_no_effect(instruction):
        return False
    is_known = intrinsic_name(instruction.callee) in PURE_INTRINSICS or touches_memory(instruction)
    return not (is_known and is_pure_call(instruction, site))


def _is_unconditional(label: str, loop: NaturalLoop, flow: Flow) -> bool:
    """Whether each iteration of the innermost loop around a block passes it."""
    if inner := next((child for child in loop.children if label in child.blocks), None):
        return _is_unconditional(label, inner, flow)
    return all(label in flow.dominators(latch) for latch in flow.latches(loop))


def _reached(start: str, flow: Flow, border: NaturalLoop) -> list[str]:
    labels = [start]
    for label in labels:
        labels += [x for x in flow.successors[label] if x not in labels and x not in border.blocks]
        if len(labels) > _LONGEST_ENDING:
            break
    return labels


def _never_returns(start: str, site: Site) -> bool:
    labels = _reached(start, site.flow, NaturalLoop({}))
    ends = {site.owner.blocks[label].terminator.op for label in labels}
    return len(labels) <= _LONGEST_ENDING and site.loop.header not in labels and "ret" not in ends


def _stops_at_once(start: str, site: Site) -> bool:
    """Whether it leads straight to a call that does not return."""
    label, blocks = start, site.owner.blocks
    for _ in range(_LONGEST_ENDING):
        end = blocks[label].terminator
        if end.op == "unreachable":
            return True
        if end.op != "invoke" and len(end.labels) != 1:
            return False
        label = end.labels[0]
    return False


def _kind(start: str, site: Site, common: NaturalLoop) -> RareKind:
    labels = _reached(start, site.flow, common)
    if start not in site.loop.blocks:
        return RareKind.FATAL
    if len(labels) > _LONGEST_ENDING or not all(label in site.loop.blocks for label in labels):
        return RareKind.EFFECT
    instructions = (x for label in labels for x in site.owner.blocks[label].instructions)
    return RareKind.PURE if all(_is_pure(x, site) for x in instructions) else RareKind.EFFECT


def _is_pure(instruction: Instruction, site: Site) -> bool:
    callee = instruction.callee
    if instruction.op != "call":
        return instruction.understood and instruction.op not in ("store", "invoke")
    is_library = PURE_FUNCTION.match(f"@{callee}") and callee not in site.module.functions
    return bool(is_library) or intrinsic_name(callee) in SCALAR_INTRINSICS
