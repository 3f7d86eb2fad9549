"""Merges the accesses to the adjacent lanes of a vector into accesses of whole, aligned words.

A load may take in lanes that nothing uses. Stores must fill their word. Either all the accesses
through a pointer are merged or none, so that its words stay aligned in the scratchpad too.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from cgra.analysis.subscripts import Reference
from cgra.nest.build import Substitution
from cgra.nest.edit import roots
from cgra.nest.poly import Poly
from cgra.nest.tree import Access, Load, Loop, Statement, Store, rewrite_loop
from cgra.nest.value import I8, Type, Value, symbol
from cgra.passes.bit_fields import assemble, field
from cgra.passes.packed_sums import packed_sums

# More would leave no room to compute on bytes side by side.
_MOST_LANES = 4


@dataclass(frozen=True, eq=False)
class Word:
    """Accesses of one loop's body to one word, in order, each with its offset in bytes."""

    address: Poly
    size: int
    lanes: dict[Access, int]


def find_words(refs: list[Reference], word_bytes: int) -> list[Word] | None:
    """The words of all references through one pointer, if aligned. None if they do not merge."""
    lane = refs[0].size
    size = min(lane * _MOST_LANES, word_bytes)
    steps = [
        factor
        for ref in refs
        for monomial, factor in ref.address.terms.items()
        if monomial and monomial != (ref.root,)
    ]
    while size > lane and any(step % size for step in steps):
        size //= 2
    if size <= lane or any(ref.size != lane or ref.address.offset % lane for ref in refs):
        return None

    words: list[Word] = []
    # Loads move up to the first and stores down to the last, so neither may pass the other.
    reading: dict[tuple[object, ...], Word] = {}
    writing: dict[tuple[object, ...], Word] = {}
    for ref in refs:
        offset = ref.address.offset % size
        key = ref.path, ref.access.guard, ref.address - offset
        if writing and not (ref.writes and key in writing):
            return None
        if ref.writes:
            reading.clear()
        unfinished = writing if ref.writes else reading
        if key not in unfinished:
            words.append(unfinished.setdefault(key, Word(ref.address - offset, size, {})))
        lanes = unfinished[key].lanes
        if ref.writes and offset in lanes.values():
            return None
        lanes[ref.access] = offset
        if ref.writes and len(lanes) * lane == size:
            writing.clear()
    return None if writing or len(words) == len(refs) else words


def merge(root: Loop, words: Collection[Word], pack_sums: bool) -> Loop:
    wide: dict[Statement, Statement | None] = {x: None for word in words for x in word.lanes}
    fields: dict[Value, Value] = {}
    bytes_: dict[Value, tuple[Value, int]] = {}
    for word in words:
        if isinstance(first := next(iter(word.lanes)), Load):
            loaded = symbol(Type(8 * word.size), first.value.name.partition("#")[0])
            wide[first] = replace(first, value=loaded, address=word.address.value())
            for lane, offset in word.lanes.items():
                fields[lane.value] = field(loaded, 8 * offset, lane.value.type)
                bytes_ |= {lane.value: (loaded, offset)} if lane.value.type == I8 else {}
    # A packed sum may hold a condition on lanes, which then becomes one on fields.
    sums = Substitution(packed_sums(roots([root]), bytes_) if pack_sums else {})
    lanes = Substitution(fields)

    def change(value: Value) -> Value:
        return lanes(sums(value))

    for word in words:
        if isinstance(last := list(word.lanes)[-1], Store):
            ordered = sorted(word.lanes, key=word.lanes.__getitem__)
            value = assemble([change(load.value) for load in ordered])
            wide[last] = replace(last, value=value, address=word.address.value())
    return rewrite_loop(_replaced(root, wide), change)


def _replaced(loop: Loop, wide: Mapping[Statement, Statement | None]) -> Loop:
    body = (_replaced(x, wide) if isinstance(x, Loop) else wide.get(x, x) for x in loop.body)
    return replace(loop, body=tuple(filter(None, body)))
