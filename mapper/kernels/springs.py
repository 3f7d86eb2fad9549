"""Annealing of tiles alone, on a model so plain that a move costs a few dozen instructions.

A net of k ends is a spring of strength 1 / (k - 1) between each two of them, which for up to three
ends on a mesh is exactly the length of its shortest tree.
"""

from typing import NamedTuple

import numpy as np

from cgra.arch.jit import by_reference, entry, inlined
from cgra.mapper.kernels.moves import below, tolerance
from cgra.mapper.kernels.state import NONE, Records, State, record

SPRING = np.dtype([("other", np.int32), ("strength", np.float32)])
END = record("first end tile pace")  # `pace` numbers the latencies
LOAD = record("nodes paces")


@by_reference
class Springs(NamedTuple):
    ends: Records  # by node; its springs are those from `first` to `end`
    springs: Records
    loads: Records  # by tile: how many nodes it has, and how many different `pace`s
    paces: Records  # [tile, pace]: how many nodes


@inlined
def _stretch(s: State, k: Springs, number: int, partner: int, tile: int) -> float:
    """What moving a node to `tile` adds. Its springs to the one it swaps with keep their length."""
    end, cost = k.ends[number], 0.0
    for index in range(end.first, end.end):
        spring = k.springs[index]
        if spring.other != partner:
            there = k.ends[spring.other].tile
            cost += spring.strength * (s.hops[tile, there] - s.hops[end.tile, there])
    return cost


@inlined
def _load(s: State, k: Springs, number: int, tile: int, change: int) -> float:
    """Results of different latencies meet unless the tile has an idle slot between them."""
    load, pace = k.loads[tile], k.ends[number].pace
    before = max(load.nodes + load.paces - 1 - s.knobs.ii, 0)
    k.paces[tile, pace] += change
    load.nodes += change
    load.paces += change * (k.paces[tile, pace] == max(change, 0))
    return float(s.knobs.clash_price * (max(load.nodes + load.paces - 1 - s.knobs.ii, 0) - before))


@inlined
def _swap_loads(s: State, k: Springs, number: int, other: int, home: int, tile: int) -> float:
    cost = _load(s, k, number, home, -1) + _load(s, k, number, tile, 1)
    if other != NONE:
        cost += _load(s, k, other, tile, -1) + _load(s, k, other, home, 1)
    return cost


@entry
def relax(s: State, k: Springs, moves: int) -> int:
    """Try moves at the present temperature, in `s.issuing` and `k.ends`. Returns those taken."""
    knobs, taken = s.knobs, 0
    for _ in range(moves):
        number = below(knobs, len(k.ends))
        node, end = s.nodes[number], k.ends[number]
        home = near = end.tile
        if end.first < end.end and below(knobs, 2):
            near = k.ends[k.springs[end.first + below(knobs, end.end - end.first)].other].tile
        tile = s.nearest[node.kind, near, below(knobs, 1 + below(knobs, knobs.reach))]
        slot = below(knobs, knobs.ii)
        other = s.issuing[tile, slot]
        if tile == home:
            continue
        cost = _stretch(s, k, number, other, tile)
        if other != NONE:
            if not s.offers[s.nodes[other].kind, home]:
                continue
            cost += _stretch(s, k, other, number, home)
        if cost > 10 * knobs.temperature + knobs.clash_price:
            continue
        if cost + _swap_loads(s, k, number, other, home, tile) > tolerance(knobs):
            _swap_loads(s, k, number, other, tile, home)
            continue
        s.issuing[home, node.slot], s.issuing[tile, slot] = other, number
        if other != NONE:
            k.ends[other].tile, s.nodes[other].slot = home, node.slot
        end.tile, node.slot = tile, slot
        taken += 1
    return taken
