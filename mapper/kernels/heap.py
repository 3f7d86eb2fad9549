"""The priority queue of a path search: a binary heap of `router.queue_length` labels."""

from cgra.arch.jit import inner
from cgra.mapper.kernels.state import Record, Records


@inner
def push(queue: Records, router: Record, label: int, priority: float) -> None:
    at = router.queue_length
    router.queue_length += 1
    while at > 0 and queue[(at - 1) >> 1].priority > priority:
        above = queue[(at - 1) >> 1]
        queue[at].label, queue[at].priority = above.label, above.priority
        at = (at - 1) >> 1
    queue[at].label, queue[at].priority = label, priority


@inner
def pop(queue: Records, router: Record) -> int:
    top = queue[0].label
    router.queue_length -= 1
    length = router.queue_length
    label, priority = queue[length].label, queue[length].priority
    at, child = 0, 1
    while child < length:
        if child + 1 < length and queue[child + 1].priority < queue[child].priority:
            child += 1
        if queue[child].priority >= priority:
            break
        queue[at].label, queue[at].priority = queue[child].label, queue[child].priority
        at, child = child, 2 * child + 1
    queue[at].label, queue[at].priority = label, priority
    return int(top)
