"""A nest as C for a new executable: it asks the run-time library to run it on threads or a GPU."""

from collections.abc import Sequence
from dataclasses import replace

from cgra.csource.spelling import string_literal
from cgra.nest.build import all_of, cast, negate, substitute, word
from cgra.nest.tree import Load, Loop, Statement
from cgra.nest.value import I1, I64, Value, symbol
from cgra.parallel.c_operations import Operations
from cgra.parallel.c_routine import routine_text
from cgra.parallel.gpu_nest import ARRAYS, WORKSPACE, GpuNest
from cgra.parallel.prologue import ParallelNest, checked, in_workspace
from cgra.parallel.routine import (
    LOCAL,
    OUT,
    WORD_BYTES,
    Routine,
    array,
    call,
    computed,
    escaped,
    free_symbols,
    packed,
    unpacked,
    word_at,
)
from cgra.parallel.sharing import GPU, THREADS
from cgra.parallel.teams import for_threads
from cgra.parallel.thread_parts import in_parts

_WORDS = symbol(I64, "words")


def native_text(nest: ParallelNest, gpu: GpuNest | None, operations: Operations) -> str:
    """Its values go to either version as words, whose first become its outputs."""
    name, order, pointers = nest.name, nest.threads.order, nest.pointers
    shared, parts = in_parts(for_threads(nest.threads), name, pointers)
    arrays, workspace = in_workspace(order.temporaries, WORKSPACE)
    bodies = {"threads": [*arrays, *shared, *packed(order.facts.nest.outputs, _WORDS)]}
    if gpu:
        bodies["gpu"] = [*gpu.body, *packed(gpu.sharing.order.facts.nest.outputs, _WORDS)]
    parameters = [_WORDS, WORKSPACE, ARRAYS]
    read = (value for body in bodies.values() for value in free_symbols(body))
    captured = [value for value in dict.fromkeys(read) if value not in parameters]
    given = unpacked(captured, word_at(_WORDS, len(nest.raw.outputs)))

    texts = [f"{routine_text(x, operations)}CGRA_FOR_ANY_CPU({own})\n" for own, x in parts.items()]
    for kernel in gpu.kernels if gpu else ():
        texts.append(
            f'static struct cgra_kernel {kernel.name} = {{"{kernel.name}", {kernel.threads}}};'
        )
    for where, body in bodies.items():
        routine = Routine(f"static void {name}_{where}", parameters, [*given, *body], pointers)
        texts.append(routine_text(routine, operations))
    fields = (
        string_literal(nest.site.location.encode()),
        f"{name}_threads",
        f"{name}_gpu" if gpu else "0",
    )
    texts.append(f"static struct cgra_nest {name}_about = {{{', '.join(fields)}}};")
    return "\n".join([*texts, routine_text(_entry(nest, gpu, captured, workspace), operations)])


def _entry(
    nest: ParallelNest, gpu: GpuNest | None, captured: list[Value], workspace: Value
) -> Routine:
    about, outputs = f"&{nest.name}_about", len(nest.raw.outputs)

    def decline(condition: Value, wanted: str) -> list[Statement]:
        reason = escaped(string_literal(f"it needs that {wanted}".encode()))
        return [call(f"return cgra_decline({about}, {reason})", guard=condition)]

    def enough(work: Value) -> list[Statement]:
        is_enough = symbol(I1, "is_enough")
        return [
            computed(is_enough, "cgra_may_pay({})", work),
            call(f"return cgra_decline({about}, CGRA_TOO_SMALL)", guard=negate(is_enough)),
        ]

    words, declared = array(LOCAL, "words", WORD_BYTES * (outputs + len(captured) + 1))
    records = [
        field
        for x in (gpu.transfers if gpu else ())
        for field in (x.low, x.high, word(0), word(x.writes), cast("zext", x.is_exact, I64))
    ]
    arrays, room = array(LOCAL, "arrays", WORD_BYTES * (len(records) + 1))
    fields = {
        "words": words,
        "word_count": word(outputs + len(captured)),
        "shared_work": nest.shared_work,
        "threads_time": nest.threads.time,
        "threads_workspace": workspace,
    }
    if gpu:
        own = (check.condition for check in gpu.checks if check not in nest.threads.checks)
        fields |= {
            "arrays": arrays,
            "array_count": word(len(gpu.transfers)),
            "fits_gpu": all_of(*own),
            "gpu_time": substitute(gpu.sharing.time, {THREADS: word(GPU.threads)}),
            "gpu_workspace": gpu.workspace,
        }
    request, ran = ", ".join(f".{field} = {{}}" for field in fields), symbol(I1, "ran")
    template = f"cgra_run({about}, &(struct cgra_request){{{{{request}}}}})"
    rest = [
        declared,
        room,
        *packed(captured, word_at(words, outputs)),
        *packed(records, arrays),
        computed(THREADS, "cgra_threads()"),
        computed(ran, template, *fields.values()),
        *[call(f"__builtin_memcpy((void *){{}}, (void *){{}}, {WORD_BYTES * outputs})", OUT, words)]
        * bool(outputs),
        call("return {}", ran),
    ]
    body = _with_touches(checked(nest, enough, decline, rest))
    parameters = [*nest.parameters, *[OUT] * bool(outputs)]
    return Routine(f"bool {nest.name}", parameters, body, nest.pointers | {OUT})


def _with_touches(body: Sequence[Statement]) -> list[Statement]:
    """An earlier nest may have left on the GPU what the checks read."""
    touched: list[Statement] = []
    for statement in body:
        if isinstance(statement, Load):
            size, guard = statement.value.type.bytes, statement.guard
            touched.append(
                call("cgra_before_reading({}, {})", statement.address, size, guard=guard)
            )
        elif isinstance(statement, Loop):
            statement = replace(statement, body=tuple(_with_touches(statement.body)))
        touched.append(statement)
    return touched
