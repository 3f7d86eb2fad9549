"""Sliding windows: a load of what another loaded a few iterations ago takes it from registers."""

from collections.abc import Container

from cgra.kernel.body import Delay, Kernel, MemoryOp
from cgra.nest.poly import Poly
from cgra.nest.value import TRUE

# Iterations. Each costs a register and a warm-up iteration in every row.
_LONGEST_DELAY = 4


def slide_windows(kernel: Kernel, ordered: Container[object]) -> None:
    """Replaces loads by delays of others.

    `ordered` are the accesses whose data may change during the run.
    """
    chains: dict[tuple[object, ...], list[MemoryOp]] = {}
    for load in kernel.memory:
        steady = not (load.is_store or load.first or load.last or load.source in ordered)
        steady &= load.guard is TRUE
        if steady and load.place.memory == "scratchpad" and (stride := _stride(kernel, load)):
            address = load.place.address
            key = address - address.offset, address.offset % stride, load.value.type
            chains.setdefault(key, []).append(load)

    for chain in chains.values():
        stride = _stride(kernel, chain[0])
        head, *others = sorted(chain, key=lambda load: -load.place.address.offset * stride)
        for load in others:
            distance = (head.place.address.offset - load.place.address.offset) // stride
            if distance > _LONGEST_DELAY:
                head = load
                continue
            head.early, head.lanes = True, (0,) * len(head.lanes)
            kernel.symbols[load.value] = Delay(head.value, distance)
            kernel.memory.remove(load)
            kernel.lead = max(kernel.lead, distance)


def _stride(kernel: Kernel, load: MemoryOp) -> int:
    generated, computed = kernel.stream_part(load, streams=True)
    return 0 if computed != Poly() else generated.coefficient(kernel.counters[0]).constant or 0
