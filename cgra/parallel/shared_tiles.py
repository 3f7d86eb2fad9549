"""Keeps in shared memory what the threads of a block read again, or would read across rows.

A tile is the box of an array's subscripts that a block reaches, either in all its work or in a
run of one serial loop's iterations. The threads fill it together, along the array's rows. They
load all of the box that lies in the array's transfer, whether the program would read it or not.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from cgra.analysis.ranges import Ranges
from cgra.analysis.subscripts import Reference, delinearise
from cgra.nest.build import Substitution, all_of, cast, divided_up, op, word
from cgra.nest.poly import Poly
from cgra.nest.rounding import ceil_div
from cgra.nest.tree import Load, Loop, Statement, Store, defined, loops, rewrite_loop, varying
from cgra.nest.value import FALSE, I1, I32, I64, Type, Value, symbol
from cgra.parallel.orders import Order, Phase
from cgra.parallel.routine import SHARED, WORD_BYTES, array, computed
from cgra.parallel.thread_blocks import BARRIER, BLOCK_THREADS, SECTOR_BYTES, THREAD, Block

_SHARED_BYTES = (48 << 10) - 256  # that every GPU gives a block, less some for alignment
_RUNS = (256, 128, 64, 32, 16, 8, 4, 2, 1)  # iterations of a serial loop for one filling
_LONGEST_WINDOW = 64  # a longer loop is cut into runs
_LEAST_REUSE, _SHORTEST_ROW = 2, 8


@dataclass(frozen=True)
class _Place:
    """A load's address is `base` plus the sum of pitch * subscript, and the first counts bytes."""

    root: Value
    base: Poly
    pitches: tuple[Poly, ...]
    subscripts: tuple[Poly, ...]


@dataclass(frozen=True)
class _Tile:
    type: Type
    corner: _Place
    widths: list[int]  # in elements, with padding
    positions: dict[Value, list[Poly]]  # in it, of each load by its symbol

    @property
    def bytes(self) -> int:
        return math.prod(self.widths) * self.type.bytes


class Tiler:
    """`bounds` has for each pointer the offsets at which its transfer starts and ends."""

    def __init__(
        self, order: Order, phase: Phase, block: Block, bounds: Mapping[Value, tuple[Value, Value]]
    ) -> None:
        self.block, self.bounds = block, bounds
        self.places = dict(_places(order, phase, block, bounds))
        self.room = _SHARED_BYTES - BLOCK_THREADS * WORD_BYTES * len(block.totals)
        self.declarations: list[Statement] = []
        own = (x for statement in block.body for x in defined(statement))
        inner = (x for loop in loops(block.body) for x in varying(loop))
        # What may differ from thread to thread.
        self.private = frozenset([*block.lanes, *own, *inner, *(x.value for x in block.totals)])

    def body(self) -> list[Statement]:
        body = [x for statement in self.block.body for x in self._in_runs(statement)]
        return self._staged(body, self._tiles(body, self.block.lanes, self.places, self.private))

    def _in_runs(self, loop: Statement) -> list[Statement]:
        """A loop that is as long in all threads, as runs with tiles of their own."""
        if not isinstance(loop, Loop) or loop.exit is not FALSE or _is_window(loop):
            return [loop]
        if not loop.count or loop.count.symbols & self.private:
            return [loop]
        run, step = symbol(I64, "run"), symbol(I64, "step")
        for length in _RUNS[0 if len(self.block.lanes) == 1 else 3 :]:
            first = op("mul", run, length)
            change = Substitution({loop.counter: op("add", first, step)})
            places = {x: _changed(place, change) for x, place in self.places.items()}
            extents = self.block.lanes | {step: length}
            tiles = self._tiles(loop.body, extents, places, self.private | {step}, fitting=False)
            if sum(tile.bytes for tile in tiles) <= self.room:
                break
        else:
            return [loop]
        if not tiles:
            return [loop]
        outer = [replace(x, value=symbol(x.value.type, x.value.name)) for x in loop.carried]
        steps = rewrite_loop(loop, change)
        inner = [
            replace(x, init=y.value, result=symbol(x.value.type, x.value.name))
            for x, y in zip(steps.carried, outer, strict=True)
        ]
        count = op("smin", op("sub", loop.count, first), length)
        steps = replace(steps, counter=step, count=count, carried=tuple(inner))
        carried = tuple(replace(x, next=y.result) for x, y in zip(outer, inner, strict=True))
        # Idle threads must reach the barriers too. The count holds only if some thread is not.
        anyone = symbol(I1, "anyone")
        body = tuple(self._staged([steps], tiles))
        return [
            computed(anyone, "__nvvm_bar0_or({})", loop.guard),
            Loop(run, divided_up(loop.count, length), body, carried, guard=anyone),
        ]

    def _tiles(
        self,
        body: Sequence[Statement],
        extents: dict[Value, int],
        places: dict[Value, _Place],
        private: frozenset[Value],
        fitting: bool = True,
    ) -> list[_Tile]:
        """Those that pay. `extents` are of the coordinates along which a box may stretch."""
        groups: dict[object, list[tuple[Load, _Place, dict[Value, int]]]] = {}
        for load, spans in _loads(body, extents):
            place = places.get(load.value)
            if place and (key := _box_key(place, load.value.type, spans, private)):
                groups.setdefault(key, []).append((load, place, spans))
        tiles, room = [], self.room
        for group in groups.values():
            tile = _tile(group, next(iter(self.block.lanes)))
            if tile and (not fitting or tile.bytes <= room):
                tiles.append(tile)
                room -= tile.bytes
        return tiles

    def _staged(self, body: Sequence[Statement], tiles: list[_Tile]) -> list[Statement]:
        fills, addresses = [], {}
        for tile in tiles:
            cells, declaration = array(SHARED, f"{tile.corner.root.name}_tile", tile.bytes)
            self.declarations.append(declaration)
            self.room -= tile.bytes
            fills.append(self._fill(tile, cells))
            for value, position in tile.positions.items():
                del self.places[value]
                index = (x * math.prod(tile.widths[:n]) for n, x in enumerate(position))
                addresses[value] = (sum(index, Poly()) * tile.type.bytes + cells).value()

        def redirected(statement: Statement) -> Statement:
            if isinstance(statement, Loop):
                return replace(statement, body=tuple(map(redirected, statement.body)))
            if isinstance(statement, Load) and statement.value in addresses:
                return replace(statement, address=addresses[statement.value], subscripts=())
            return statement

        filling: list[Statement] = [BARRIER, *fills, BARRIER] if tiles else []
        return [*filling, *map(redirected, body)]

    def _fill(self, tile: _Tile, cells: Value) -> Loop:
        corner, size, count = tile.corner, tile.type.bytes, math.prod(tile.widths)
        turn, value = symbol(I64, "turn"), symbol(tile.type, "copied")
        cell = op("add", op("mul", turn, BLOCK_THREADS), THREAD)
        address, rest = corner.base, cast("trunc", cell, I32)
        for dimension, width in enumerate(tile.widths):
            index = Poly.of(cast("zext", op("urem", rest, width), I64)) * (1 if dimension else size)
            address += (corner.subscripts[dimension] + index * int(width > 1)) * corner.pitches[
                dimension
            ]
            rest = op("udiv", rest, width)
        first, end = self.bounds[corner.root]
        offset = (address - corner.root).value()
        is_held = all_of(op("sle", first, offset), op("sle", offset, op("sub", end, size)))
        acts = all_of(op("slt", cell, count), is_held)
        target = op("add", cells, op("mul", cell, size))
        body = Load(value, address.value(), acts), Store(value, target, acts)
        return Loop(turn, word(ceil_div(count, BLOCK_THREADS)), body)


def _places(
    order: Order, phase: Phase, block: Block, bounds: Mapping[Value, object]
) -> Iterator[tuple[Value, _Place]]:
    """Of the loads that no store of the phase meets."""
    dependences = order.dependences(phase.path)
    met = {ref for pair in dependences.pairs for ref in (pair.first, pair.second)}
    groups: dict[Value, list[Reference]] = {}
    for ref in dependences.references:
        if (
            ref.root
            and ref.root in bounds
            and not (ref.writes or ref in met or ref.root in phase.private)
        ):
            groups.setdefault(ref.root, []).append(ref)
    for root, refs in groups.items():
        space = delinearise(refs, Ranges(order.facts), len(phase.band.outer), unique=False)
        # Elements and small structures are parts of a row.
        short = sum(0 < (pitch.constant or 0) <= SECTOR_BYTES for pitch in space.pitches)
        for ref in refs:
            subscripts = space.subscripts[ref]
            column = sum(map(Poly.__mul__, subscripts[:short], space.pitches), Poly())
            pitches = space.pitches[0], *space.pitches[short:]
            place = _Place(root, space.base, pitches, (column, *subscripts[short:]))
            yield ref.access.value, _changed(place, block.change)


def _changed(place: _Place, change: Substitution) -> _Place:
    return replace(place, subscripts=tuple(Poly.of(change(x.value())) for x in place.subscripts))


def _is_window(loop: Loop) -> bool:
    return bool(loop.count and loop.count.is_const and loop.count.bits <= _LONGEST_WINDOW)


def _loads(
    body: Sequence[Statement], spans: dict[Value, int]
) -> Iterator[tuple[Load, dict[Value, int]]]:
    """Each with the extents of the short loops around it too."""
    for statement in body:
        if isinstance(statement, Load):
            yield statement, spans
        elif isinstance(statement, Loop):
            own = (
                {statement.counter: statement.count.bits}
                if statement.count and _is_window(statement)
                else {}
            )
            yield from _loads(statement.body, spans | own)


def _box_key(
    place: _Place, type_: Type, spans: dict[Value, int], private: frozenset[Value]
) -> object:
    """What the loads of one tile have in common, or None if no box of whole elements holds it."""
    in_bytes = [place.base - place.root, place.subscripts[0], *place.pitches[1:]]
    if any(factor % type_.bytes for poly in in_bytes for factor in poly.terms.values()):
        return None
    key: list[object] = [place.root, type_]
    for dimension, subscript in enumerate(place.subscripts):
        moving, fixed = subscript.split(private)
        if not all(len(term) == 1 and term[0] in spans for term in moving.terms):
            return None
        far = round(fixed.offset / (2 * _LONGEST_WINDOW * (1 if dimension else type_.bytes)))
        lanes = [moving.coefficient(x) for x in list(spans)[:2]]
        key.append((fixed - fixed.offset, far, *lanes))
    return tuple(key)


def _tile(group: list[tuple[Load, _Place, dict[Value, int]]], fastest: Value) -> _Tile | None:
    (load, first, _), size = group[0], group[0][0].value.type.bytes
    corner, widths = [], []
    positions: dict[Value, list[Poly]] = {member.value: [] for member, _, _ in group}
    for dimension in range(len(first.pitches)):
        unit, ends, parts = 1 if dimension else size, [], []
        for _, place, spans in group:
            moving, fixed = place.subscripts[dimension].split(spans.keys())
            reaches = [factor * (spans[x] - 1) for (x,), factor in moving.terms.items()]
            ends += [fixed.offset + sum(pick(x, 0) for x in reaches) for pick in (min, max)]
            parts.append(moving + fixed.offset)
        corner.append(fixed - fixed.offset + min(ends))
        widths.append((max(ends) - min(ends)) // unit + 1)
        for position, part in zip(positions.values(), parts, strict=True):
            position.append((part - min(ends)).divide(Poly.of(unit))[0])
    reads = sum(math.prod(spans.values()) for _, _, spans in group)
    steps = [subscript.coefficient(fastest).offset for subscript in first.subscripts]
    is_across = any(steps[1:]) or abs(steps[0]) > SECTOR_BYTES
    least = 1 if is_across and widths[0] >= _SHORTEST_ROW else _LEAST_REUSE
    if math.prod(widths) < _SHORTEST_ROW or reads < least * math.prod(widths):
        return None
    widths[0] |= any(steps[1:])  # an odd row puts a column in different banks
    return _Tile(load.value.type, replace(first, subscripts=tuple(corner)), widths, positions)
