"""The arrays that the kernels work on. Records keep them few, and so cheap to pass."""

from typing import Any, NamedTuple

import numpy as np

from cgra.arch.jit import by_reference

# A numpy array of records, or one record. Kernels read the fields as attributes.
Records = Any
Record = Any

NONE = -1
UNREACHABLE = 1000  # hops


def record(ints: str, floats: str = "", **others: Any) -> np.dtype[Any]:
    fields = [(name, np.float64) for name in floats.split()] + list(others.items())
    return np.dtype(fields + [(name, np.int32) for name in ints.split()], align=True)


NODE = record(
    "tile time slot latency has_result"
    " kind"  # nodes of one kind can run on the same tiles
    " recurrence"  # its component, if that has other nodes, or NONE
    " first_use end_use"  # its routed arcs out
    " first_incident end_incident"  # all its arcs but loops, in `State.incident`
    " access"  # its place in `State.accesses`, or NONE
    " parameter_count"
    " busy"  # the cycles for which it holds the unit that is not pipelined
    " length next_length",  # of its net's spanning tree
    "trouble",  # what its slot has lately cost in clashes and conflicts
    parameters=(np.int32, 4),
)
ARC = record(
    "source target latency routed cyclic"
    " carried"  # distance * ii
    " slack"  # cycles that the router would like beyond the shortest path
    " blame"  # the rounds of routing that it ended congested
    " tap end"  # the tiles between which its branch of the spanning tree is laid
    " forwarded"  # the branch starts away from the producer
    " next_tap gap"  # the same while a tree is grown
    " depth"  # hops from the source along the tree
    " feed old_feed",  # the last step of its route
    "share"  # its part of its net's registers
    " penalty"  # the price of a cycle's lateness
    " pull",  # the price of a hop, for the latency that it adds
)
ACCESS = record("node group writes", "activity", offset=np.int64, stride=np.int64, grain=np.int64)
TILE = record(
    "first_channel end_channel registers parameter_count is_pe is_shared"
    " gate"  # the only tile that it has a link to, or else itself
    " operations passing",  # nodes placed on it; half-words laid through its switch
    "penalty",  # what a clash of results or parameters costs here, beyond the usual price
)
# The parallel links from one tile to another. Load is in half-words an iteration.
# `arrival` tells it from the other channels to its target.
CHANNEL = record("source target tracks latency load arrival", "price")
KNOBS = record(
    "ii hops_per_cycle banks exclusive"
    " timed"  # 0 while only the arcs of recurrences bind times
    " reach"  # how many of the nearest tiles a move chooses among
    " start finish",  # the cycles between which the schedule should stay
    "temperature late_price clash_price bank_price wait_price slack_price congestion_price"
    " stay_price",  # of a wait, however short
    random=np.uint64,
)
MOVE = record("node tile time other other_tile other_time")


@by_reference
class State(NamedTuple):
    """A placed schedule. No two nodes share an issue slot; every other rule has a price."""

    knobs: Record
    move: Record
    nodes: Records
    arcs: Records
    incident: Records
    accesses: Records
    tiles: Records
    channels: Records
    hops: Records  # [from, to]
    delays: Records  # [from, to]: the fewest cycles
    nearest: Records  # [kind, tile, rank]: the tiles of a kind by distance, repeating if few
    offers: Records  # [kind, tile]
    issuing: Records  # [tile, slot]: a node or NONE
    results: Records  # [tile, slot]: how many arrive
    busy: Records  # [tile, slot]: how many nodes hold the unit that is not pipelined
    readers: Records  # [tile, parameter]: how many nodes
    scratch: Records


# What a step of a route does. After WRITE and HOLD the word is in a register, and otherwise at
# the tile's switch.
RESULT, LINK, READ, WRITE, HOLD = range(5)
UNROUTED, SELF = -1, -2  # feeds that are no step

# Resources come in planes of [tile or channel, slot], in this order.
WRITE_PORTS, READ_PORTS, REGISTERS, SWITCH, LINKS = range(5)
RESOURCE = record("used capacity", "base history")
STEP = record(
    "kind parent channel"
    " tile time"  # where the word is afterwards
    " first second"  # the resources that it takes, or NONE
    " age"  # cycles in this register, or hops in this cycle
    " source"  # what a LINK or WRITE takes, as a place in `Routes.sources`
    " users mark"
)
LABEL = record(
    "search closed kind parent channel age tile elapsed"
    " entered"  # the label at which this stay in a register began
    " own"  # cycles that this path has spent in this tile's registers
    " step",  # where it is part of the tree already, or NONE
    "cost",
)
QUEUED = record("label", "priority")
ROUTER = record(
    "step_count queue_length rotates"
    " planes"  # labels for each tile and cycle
    " horizon"  # the most cycles that a route can take
    " detour"  # the hops that it may add
    " search source target span longest",  # the search under way
    "pressure"  # the price of overuse
    " likeness"  # the price of a step that is unlike those in the other slots
    " renaming"  # the price of a stay of several cycles, which needs a register of its own
    " budget",
    work=np.int64,  # labels expanded
)


@by_reference
class Routes(NamedTuple):
    """Each net is a tree of steps, which follow their parents in `steps`."""

    router: Record
    resources: Records
    steps: Records
    labels: Records  # flat [cycles since the result, tile, plane]
    queue: Records
    ripped: Records
    renumbered: Records
    readers: Records  # as in `State`
    sources: Records  # [resource // ii, source]: how many steps take it; the last is their total
