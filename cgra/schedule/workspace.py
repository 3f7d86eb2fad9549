"""The part of main memory that a launch has to itself."""

from cgra.analysis.ranges import Check
from cgra.arch.abi import IMAGE_START, WORKSPACE_START
from cgra.nest.build import op, word
from cgra.nest.value import Value

RESULTS_START = WORKSPACE_START
ARGUMENTS_START = RESULTS_START + 4096
# What clusters pass to each other between phases.
PARTIALS_START = ARGUMENTS_START + 4096
PARTIALS_END = IMAGE_START


def place_temporaries(sizes: dict[Value, Value]) -> tuple[dict[Value, Value], list[Check], int]:
    """Where a schedule's arrays lie, the checks that they fit, and the address after them."""
    room = (PARTIALS_END - PARTIALS_START) // (len(sizes) + 1) // 64 * 64
    reason = "the workspace holds its intermediate values"
    checks = [Check("order", op("ule", size, room), reason) for size in sizes.values()]
    bindings = {array: word(PARTIALS_START + n * room) for n, array in enumerate(sizes)}
    return bindings, checks, PARTIALS_START + len(sizes) * room
