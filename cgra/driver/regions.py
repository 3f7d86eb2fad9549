"""Which offloaded nests are worth planning together, and whether the plan is worth taking."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from cgra.analysis.ranges import Ranges
from cgra.analysis.subscripts import Reference, extent, references
from cgra.codegen.splice import Offload
from cgra.driver.candidates import Version
from cgra.lift.structure import refuse_early
from cgra.llvm.listing import LOCAL
from cgra.llvm.regions import Region, region_of
from cgra.llvm.sites import Resumable
from cgra.nest.tree import Nest, Unsupported

# Planning takes longer with each, and the controllers' programs are short.
_MOST_NESTS = 6
# Of the cycles of its nests alone, a region may take this share.
_MOST_CYCLES = 0.9
# With less of their work than this, it was planned for other guesses at the sizes.
_LEAST_WORK = 0.9


def find_regions(
    offloads: Sequence[Offload], fastest: Mapping[int, Version]
) -> Iterator[tuple[Region, range]]:
    """Each with the numbers of its nests. No two share a nest."""
    free = {offload.number: offload for offload in offloads if _is_free(offload, offloads)}
    end = 0
    for first in free:
        if first < end:
            continue
        members = [first]
        while len(members) < _MOST_NESTS and (later := members[-1] + 1) in free:
            is_beside = free[later].site.owner is free[first].site.owner
            if not is_beside or not any(_share(fastest[n], fastest[later]) for n in members):
                break
            members.append(later)
        for count in range(len(members), 1, -1):
            if region := _readable(region_of([free[n].site for n in members[:count]])):
                end = first + count
                yield region, range(first, end)
                break


def gains(joint: Version, alone: Sequence[Version]) -> bool:
    is_comparable = joint.host_cycles > _LEAST_WORK * sum(nest.host_cycles for nest in alone)
    return is_comparable and joint.cycles < _MOST_CYCLES * sum(nest.cycles for nest in alone)


def reads_ahead(joint: Version) -> bool:
    """Whether the host would load a size or an index from an array that the region writes."""
    nest = joint.context.facts.nest
    written = {ref.root for ref in references(nest.loop, (), nest.pointers) if ref.writes}
    return any(not written.isdisjoint(load.address.symbols) for load in nest.setup)


def can_pass_over(region: Region, nest: Nest, offloads: Sequence[Offload]) -> bool:
    """Whether no launch after a region takes a value from inside it, this one's included."""
    places = {*region.loop.blocks, region.exit}
    for offload in offloads:
        if offload.site.owner is not region.owner or offload.site.loop in region.loop.children:
            continue
        taken = _inputs(offload.nest) | set(LOCAL.findall(offload.detour))
        if other := offload.region:
            taken |= _inputs(other.nest)
            meets = not places.isdisjoint([*other.site.loop.blocks, other.site.exit])
            if meets or _defines(other.site, _inputs(nest)):
                return False
        if _defines(region, taken):
            return False
    return True


def _inputs(nest: Nest) -> set[str]:
    return {taken.value.name.partition("#")[0] for taken in nest.inputs}


def _defines(region: Region, names: set[str]) -> bool:
    return any(value.name.partition("#")[0] in names for value in region.definitions())


def _is_free(offload: Offload, offloads: Sequence[Offload]) -> bool:
    """An audit follows a single nest, and so does a launch around or inside it."""
    site = offload.site
    others = (x.site for x in offloads if x is not offload and x.site.owner is site.owner)
    if any(not site.loop.blocks.keys().isdisjoint(other.loop.blocks) for other in others):
        return False
    return not (
        offload.detour
        or isinstance(site, Resumable)
        or site.is_independent
        or site.is_launch
        or site.group is not None
    )


def _readable(region: Region | None) -> Region | None:
    with suppress(Unsupported):
        if region:
            refuse_early(region)
        return region
    return None


def _share(a: Version, b: Version) -> bool:
    """An array that one of them writes, or that both read and the scratchpads could hold."""
    ours, theirs = _arrays(a), _arrays(b)
    return any(
        any(ref.writes for ref in (*refs, *theirs[name])) or _may_fit(refs, a)
        for name, refs in ours.items()
        if name in theirs
    )


def _arrays(version: Version) -> dict[str, list[Reference]]:
    nest = version.context.facts.nest
    arrays: dict[str, list[Reference]] = {}
    for ref in references(nest.loop, (), nest.pointers):
        if ref.root:
            arrays.setdefault(ref.root.name, []).append(ref)
    return arrays


def _may_fit(refs: list[Reference], version: Version) -> bool:
    facts, machine = version.context.facts, version.context.machine
    ends = extent(Ranges(facts), {ref: ref.address for ref in refs}, 0, in_bytes=True)
    size = facts.estimates.number((ends[1] - ends[0]).value()) if ends else None
    return size is not None and size < version.mailbox.clusters * machine.scratchpad.size
