"""The host's caches: set-associative, least recently used, write-back and write-allocate.

They hold tags only. The data stays in main memory, where the array finds it, as it would after
the flush that each launch pays for. Times are the host's cycles.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cgra.arch.host import CACHES
from cgra.arch.host_timing import HostTiming
from cgra.arch.jit import inlined, macro
from cgra.arch.machine import LINE_BYTES
from cgra.sim.host_native import array_at, element, record

INSTRUCTIONS, DATA, SECOND = range(len(CACHES))
COUNTS = ("accesses", "misses", "write_backs")
# `tags` is a table's address. In each set the most recent comes first: line << 1 | dirty, or -2.
CACHE = record("tags", "sets", "ways", "latency", *COUNTS)
# `caches` is the address of a CACHE for each name; one that the host lacks has no ways.
MEMORY = record("caches", "fill_cycles", "write_back_cycles", "counts", "lines")
_EMPTY = -2


def new_memory(timing: HostTiming) -> tuple[NDArray[Any], NDArray[Any], list[NDArray[Any]]]:
    """A MEMORY, its caches, and their tags, all of which must outlive the run."""
    host, caches, tags = timing.host, np.zeros(len(CACHES), CACHE), []
    for name, cache in host.caches.items():
        lines = cache.size // LINE_BYTES
        tags.append(np.full(lines, _EMPTY, np.int64))
        row = caches[CACHES.index(name)]
        row["tags"] = tags[-1].ctypes.data
        row["sets"], row["ways"] = lines // cache.ways, cache.ways
    caches[SECOND]["latency"] = host.l2_cache.latency if host.l2_cache else 0
    memory = np.zeros(1, MEMORY)
    memory["caches"] = caches.ctypes.data
    memory["fill_cycles"] = timing.fill_cycles
    memory["write_back_cycles"] = timing.write_back_cycles
    return memory, caches, tags


@macro
def _set_of(cache: Any, line: int) -> Any:
    return array_at(cache.tags + 8 * cache.ways * (line & cache.sets - 1), cache.ways, np.int64)


@inlined
def _touch(cache: Any, line: int, dirties: int, counts: int) -> tuple[bool, int]:
    """Make a line the most recent. Returns whether it was there, and a dirty victim or -1."""
    tags = _set_of(cache, line)
    way = 0
    while way < cache.ways - 1 and tags[way] >> 1 != line:
        way += 1
    old = tags[way]
    for younger in range(way, 0, -1):
        tags[younger] = tags[younger - 1]
    cache.accesses += counts
    if old >> 1 == line:
        tags[0] = old | dirties
        return True, -1
    tags[0] = line << 1 | dirties
    cache.misses += counts
    cache.write_backs += counts * (old & 1)
    return False, old >> 1 if old & 1 else -1


@macro
def _write_to_memory(memory: Any, victim: int) -> Any:
    memory.lines += memory.counts * (victim >= 0)
    return memory.write_back_cycles * (victim >= 0)


@inlined
def access(memory: Any, level: int, line: int, dirties: int) -> int:
    """The cycles that it takes beyond those of a hit in the first level."""
    first = element(memory.caches, level, CACHE)
    if not first.ways:
        return 0
    hits, victim = _touch(first, line, dirties, memory.counts)
    if hits:
        return 0
    second = element(memory.caches, SECOND, CACHE)
    cycles: int = second.latency
    if second.ways:
        if victim >= 0:  # a whole line, so nothing is fetched to make room for it
            cycles += _write_to_memory(memory, _touch(second, victim, 1, memory.counts)[1])
        hits, victim = _touch(second, line, 0, memory.counts)
    if not hits:
        memory.lines += memory.counts
        cycles += _write_to_memory(memory, victim) + memory.fill_cycles
    return cycles


@inlined
def flush(memory: Any) -> int:
    """Empty the caches that hold data. Returns how many lines go to main memory."""
    first, second = element(memory.caches, DATA, CACHE), element(memory.caches, SECOND, CACHE)
    written = 0
    for cache in first, second:
        tags = array_at(cache.tags, cache.sets * cache.ways, np.int64)
        dirty = 0
        for number in range(len(tags)):
            tag, tags[number] = tags[number], _EMPTY
            if tag & 1:
                dirty += 1
                if cache.tags == first.tags:  # the second level's copy is older
                    older = _set_of(second, tag >> 1)
                    for way in range(second.ways):
                        if older[way] == tag:
                            older[way] = _EMPTY
        cache.write_backs += memory.counts * dirty
        written += dirty
    memory.lines += memory.counts * written
    return written
