"""Tells apart the arrays that machine code keeps in one global.

Where constants bound every access of a nest to such a global, each stretch of it that the nest
reaches is an object of its own. Its name is the global's with its offset, as in `@data#640`.
"""

import math
from dataclasses import dataclass, replace
from itertools import product

from cgra.nest.build import op
from cgra.nest.edit import read_by
from cgra.nest.flags import name_of
from cgra.nest.poly import Poly
from cgra.nest.traced import Traced, sources, with_sources
from cgra.nest.tree import Access, Loop, Nest, Statement, accesses, loops
from cgra.nest.value import I64, Value, symbol

Bounds = tuple[int, int]


@dataclass
class _Part:
    start: int
    end: int
    members: list[Access]
    is_indexed: bool


def split_globals(nest: Nest) -> Nest:
    counts = {loop.counter: loop.count for loop in loops([nest.loop]) if loop.count}
    for whole in nest.inputs:
        if isinstance(whole, Traced) and whole.kind == "object":
            parts = _parts(nest, whole.value, counts)
            nest = _split(nest, whole, parts) if len(parts) > 1 else nest
    return nest


def _parts(nest: Nest, root: Value, counts: dict[Value, Value]) -> list[_Part]:
    """The stretches in order, or none if an access has no bounds."""
    found = []
    for access in (x for x in accesses([nest.loop]) if root in x.address.symbols):
        offset = Poly.of(access.address) - root
        if (bounds := _bounds(offset, counts)) is None or bounds[0] < 0:
            return []
        end = bounds[1] + access.value.type.bytes
        found.append(_Part(bounds[0], end, [access], offset.constant is None))
    parts: list[_Part] = []
    for part in sorted(found, key=lambda part: part.start):
        last = parts[-1] if parts else None
        # Scalars stay together, since each pointer is an argument of the launch.
        if last and (part.start < last.end or not (last.is_indexed or part.is_indexed)):
            last.end, last.is_indexed = max(last.end, part.end), last.is_indexed or part.is_indexed
            last.members += part.members
        else:
            parts.append(part)
    return parts


def _bounds(poly: Poly, counts: dict[Value, Value]) -> Bounds | None:
    low = high = 0
    for atoms, factor in poly.terms.items():
        ranges = [_atom_bounds(atom, counts) for atom in atoms]
        if None in ranges:
            return None
        corners = [factor * math.prod(corner) for corner in product(*filter(None, ranges))]
        low, high = low + min(corners), high + max(corners)
    return low, high


def _atom_bounds(atom: Value, counts: dict[Value, Value]) -> Bounds | None:
    if atom in counts:
        count = _bounds(Poly.of(counts[atom]), counts)
        return (0, count[1] - 1) if count and count[0] >= 0 and count[1] > 0 else None
    name, args = name_of(atom), atom.args
    if name == "zext":
        return _atom_bounds(args[0], counts) or (0, (1 << args[0].type.bits) - 1)
    if name in ("and", "urem") and args[1].is_const and args[1].signed > 0:
        return 0, args[1].bits - (name == "urem")
    return None


def _split(nest: Nest, whole: Traced, parts: list[_Part]) -> Nest:
    if whole.size is None or parts[-1].end > whole.size:
        return nest
    inputs: list[Traced] = []
    addresses: dict[Access, Value] = {}
    for part in parts:
        root = symbol(I64, f"{whole.value.name}#{part.start}")
        contents = whole.contents and whole.contents[part.start : part.end]
        inputs.append(replace(whole, value=root, size=part.end - part.start, contents=contents))
        moved = Poly.of(op("sub", root, whole.value)) - part.start
        addresses |= {x: (moved + x.address).value() for x in part.members}

    def placed(statement: Statement) -> Statement:
        if isinstance(statement, Loop):
            return replace(statement, body=tuple(map(placed, statement.body)))
        if isinstance(statement, Access) and statement in addresses:
            return replace(statement, address=addresses[statement])
        return statement

    # The whole now seems to be apart from its parts, so no address may come from it any more.
    loop = replace(nest.loop, body=tuple(map(placed, nest.loop.body)))
    if whole.value in read_by([loop]):
        return nest
    kept = {x: at for x, at in sources(nest).items() if whole.value not in at.symbols}
    return replace(
        nest,
        inputs=(*with_sources(nest, kept).inputs, *inputs),
        loop=loop,
        pointers=nest.pointers | {part.value for part in inputs},
    )
