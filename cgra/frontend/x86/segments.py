"""Whether code reaches one segment of a linked file from another, so that they cannot move apart.

The linker has left no relocation to say so. It shows only in how addresses are computed.
"""

from cgra.frontend.x86.code import Code
from cgra.frontend.x86.image import Image
from cgra.frontend.x86.layout import Region
from cgra.frontend.x86.pointers import Starts
from cgra.frontend.x86.values import COMPARISONS, Value, walk


def region_of(address: Value) -> Region | None:
    root = address.args[0] if address.op == "gep" else address
    return root.data if root.op == "region" else None


def compared_regions(value: Value) -> set[Region]:
    """The two of a loop's test, whose bound lies past the end of an array and seems in another."""
    if value.op not in COMPARISONS:
        return set()
    first, second = map(region_of, value.args)
    moves = any(side.op == "gep" and not side.args[1].is_const for side in value.args)
    return {first, second} if moves and first and second and first is not second else set()


def crosses_segments(image: Image, code: Code) -> bool:
    segments = {region for region in image.regions if region.size}
    if image.is_object or len(segments) == 1:
        return False
    starts = Starts(code)
    for value in code.values():
        if (compared := compared_regions(value)) and compared <= segments:
            return True
        if value.op == "gep" and (region := region_of(value)) and region in segments:
            reached = {image.region_at(region.start + at) for at in starts.of(value.args[1])}
            if (reached & segments) - {region} or _adds_distance(region, value.args[1]):
                return True
    stores = (effect for found in code.effects.values() for effect in found if not effect.callee)
    written = {region_of(store.operands[0]) for store in stores}
    return any(region.kind != "writable" for region in segments if region in written)


def _adds_distance(region: Region, offset: Value) -> bool:
    """Whether the offset adds a load from the read-only region itself.

    That is how the entry of a table of relative addresses is added to the table's.
    """
    terms = walk([offset], lambda value: value.args if value.op in ("add", "sext") else ())
    loads = (term for term in terms if term.op == "load" and term.bits >= 32)
    return region.kind != "writable" and any(region_of(load.args[0]) is region for load in loads)
