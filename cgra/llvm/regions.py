"""Adjacent loops and the code between them, as one place that could become a launch."""

from collections.abc import Sequence
from dataclasses import dataclass

from cgra.llvm.flow import NaturalLoop
from cgra.llvm.module import Instruction
from cgra.llvm.sites import Site


@dataclass(frozen=True, eq=False)
class Region(Site):
    """The paths from the first loop's header to `exit`. Its `loop` has their blocks, and runs once.

    Other paths may join them, as one that skips the first loop. Those are no part of the region.
    """

    exit: str

    def successors(self) -> dict[str, list[str]]:
        return {label: self.flow.successors[label] for label in self.loop.blocks} | {self.exit: []}

    def definitions(self) -> list[Instruction]:
        """All that a launch passes over. It rejoins the host's code after the exit's phis."""
        named = [instruction for instruction in self.instructions() if instruction.name]
        return [*named, *self.owner.blocks[self.exit].phis]

    def later_users(self, name: str) -> list[Instruction]:
        phis = self.owner.blocks[self.exit].phis
        users = self.owner.users.get(name, ())
        return [user for user in users if user.block not in self.loop.blocks and user not in phis]

    def live_outs(self) -> list[Instruction]:
        """With a single exit, whatever is used later dominates that exit or is a phi of it."""
        return [value for value in self.definitions() if self.later_users(value.name)]


def region_of(sites: Sequence[Site]) -> Region | None:
    """The least one that has these loops and no other, if they follow each other to one exit."""
    first, flow = sites[0], sites[0].flow
    # In irreducible flow a path could come back into it, and use a value that a launch passed over.
    if any(site.owner is not first.owner for site in sites) or not flow.is_reducible:
        return None
    headers = {loop.header for loop in flow.all_loops()}
    missing = {site.loop.header: site.loop for site in sites}
    blocks: list[str] = []
    pending = {first.loop.header}
    while missing or len(pending) > 1:
        label = min(pending, key=flow.rank.__getitem__)
        pending.remove(label)
        if loop := missing.pop(label, None):
            blocks += loop.blocks
            pending.update(flow.exits(loop))
        elif label in headers or first.owner.blocks[label].terminator.op != "br":
            return None
        else:
            blocks.append(label)
            pending.update(flow.successors[label])
    (exit_,) = pending
    ordered = dict.fromkeys(sorted(blocks, key=flow.rank.__getitem__))
    whole = NaturalLoop(ordered, [site.loop for site in sites])
    region = Region(first.module, first.owner, flow, whole, exit_)
    looping = {label for site in sites for label in site.loop.blocks}
    is_closed = all(value.understood and value.block not in looping for value in region.live_outs())
    return region if is_closed and exit_ not in headers else None
