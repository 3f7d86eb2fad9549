"""The limit on a process's addresses that batch schedulers set, and what to say about it."""

import resource

# Less than this does not hold the libraries, some of which abort when they find no room.
LEAST_KIB = 1_000_000
_ENOUGH_KIB = 6_000_000


def tightest_limit() -> tuple[int, str] | None:
    """In KiB, with the flag of `ulimit` that sets it."""
    kinds = {"-v": resource.RLIMIT_AS, "-d": resource.RLIMIT_DATA}
    limits = ((resource.getrlimit(kind)[0], flag) for flag, kind in kinds.items())
    return min(
        ((size >> 10, flag) for size, flag in limits if size != resource.RLIM_INFINITY),
        default=None,
    )


def out_of_memory(cause: str = "out of memory") -> str:
    if (limit := tightest_limit()) is None:
        return cause
    kibibytes, flag = limit
    goal = f" to {_ENOUGH_KIB}" if kibibytes < _ENOUGH_KIB else ""
    return f"{cause}: `ulimit {flag}` is {kibibytes}; raise it{goal}"
