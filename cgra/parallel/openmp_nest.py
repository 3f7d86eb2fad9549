"""A nest as one C function with OpenMP's pragmas."""

from cgra.csource.spelling import comment
from cgra.nest.build import op
from cgra.nest.tree import Command, Statement, statements
from cgra.nest.value import I64, Value, symbol
from cgra.parallel.prologue import ParallelNest, checked, in_workspace
from cgra.parallel.routine import OUT, Routine, call, computed, escaped, packed
from cgra.parallel.teams import for_threads
from cgra.parallel.work import is_fixed


def openmp_routine(nest: ParallelNest) -> Routine:
    """It is false, and has done nothing, where the original loop must run. One that needs no test
    is `void`."""
    order, threaded = nest.threads.order, for_threads(nest.threads)

    def decline(condition: Value, wanted: str) -> list[Statement]:
        return [call(f"return false; {escaped(comment(f'unless {wanted}'))}", guard=condition)]

    def enough(work: Value) -> list[Statement]:
        if is_fixed(order.facts.nest.loop):
            return []
        least = symbol(I64, "least")
        small = op("slt", work, least)
        return [computed(least, "CGRA_LEAST_WORK"), *decline(small, "it is worth sharing")]

    workspace = symbol(I64, "workspace")
    arrays, size = in_workspace(order.temporaries, workspace)
    body = [*arrays, threaded.loop, *packed(order.facts.nest.outputs, OUT)]
    if arrays:
        body = [
            computed(workspace, "(int64_t)__builtin_malloc({})", size),
            *decline(op("eq", workspace, 0), "there is memory for its temporary arrays"),
            *body,
            call("__builtin_free((void *){})", workspace),
        ]
    body = checked(nest, enough, decline, body)
    may_decline = any(
        isinstance(x, Command) and x.name.startswith("return") for x in statements(body)
    )
    return Routine(
        f"static {'bool' if may_decline else 'void'} {nest.name}",
        [*nest.parameters, *[OUT] * bool(nest.raw.outputs)],
        [*body, *[call("return true")] * may_decline],
        nest.pointers | {OUT},
        threaded.teams,
        [*nest.sizes, nest.shared_work],
        f"The loop at {nest.site.location}, {order.style or 'in its own order'}.",
    )
