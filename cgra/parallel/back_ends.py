"""A module and its parallel nests as C with OpenMP, as PTX, or as a native executable."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import llvmlite.binding as llvm

from cgra.csource.module import c_source
from cgra.csource.spelling import string_literal
from cgra.frontend.clean import run_passes
from cgra.frontend.load import parse_module
from cgra.llvm.module import Module
from cgra.nest.edit import roots
from cgra.nest.tree import Unsupported
from cgra.nest.value import walk
from cgra.parallel.c_operations import Operations, needs_library
from cgra.parallel.c_routine import routine_text
from cgra.parallel.coherence import with_coherence
from cgra.parallel.gpu_nest import GpuNest, for_gpu
from cgra.parallel.linking import link_executable, runtime_text
from cgra.parallel.native_nest import native_text
from cgra.parallel.nest_calls import with_calls
from cgra.parallel.openmp_nest import openmp_routine
from cgra.parallel.prologue import ParallelNest
from cgra.parallel.ptx import libdevice
from cgra.parallel.sharing import GPU, share
from cgra.parallel.work import LEAST_SHARED

_STARTS_THREADS = re.compile(r"@(pthread_create|thrd_create|clone|GOMP_\w+|_ZNSt6thread\w+)")
_ASKS_FOR_OBJECTS = re.compile(r"\bcgra_(object_start|object_end|readable)\(")


@dataclass(frozen=True)
class Program:
    module: Module  # as the analyses read it
    text: str  # the same lines, with the math library's own names
    nests: list[ParallelNest]
    always: bool  # no loop is too short to share

    def preamble(self, code: str) -> str:
        """What the nests' C code needs before it."""
        least = 0 if self.always else LEAST_SHARED
        text = (
            "#ifndef CGRA_LEAST_WORK /* instructions: a shorter loop stays with one thread */\n"
            f"#define CGRA_LEAST_WORK {least}\n#endif\n"
        )
        if _ASKS_FOR_OBJECTS.search(code):
            text += "#define CGRA_OWN_ALLOCATOR\n" * ("malloc" in self.module.functions)
            text += "\n" + runtime_text("objects.c")
        return text


def gpu_version(program: Program, nest: ParallelNest) -> GpuNest:
    """Raises `Unsupported` with the reason if there is none."""
    if any(map(_STARTS_THREADS.fullmatch, program.module.listing.functions)):
        raise Unsupported("the program starts threads, which could read what the GPU holds")
    values = walk(roots([nest.orders.as_written.facts.nest.loop]))
    if any(needs_library(value.op) for value in values) and not libdevice():
        raise Unsupported("it calls the math library; for NVIDIA's, pip install 'cgra[gpu]'")
    sharing = share(nest.orders, GPU, always=True)
    assert sharing, "what threads can share, a GPU can"
    return for_gpu(nest.orders, sharing, nest.name)


def c_program(program: Program) -> str:
    operations = Operations()
    routines = {nest.name: openmp_routine(nest) for nest in program.nests}
    given = {name: routine_text(routine, operations) for name, routine in routines.items()}
    certain = {name for name, routine in routines.items() if " void " in routine.head}
    text = with_calls(program.module, program.text, program.nests, certain)
    passes = llvm.create_new_module_pass_manager()
    passes.add_simplify_cfg_pass()
    preamble = [program.preamble("".join(given.values()))] * bool(given)
    forks = any(f"@{name}" in program.module.listing.functions for name in ("fork", "daemon"))
    preamble += [
        *[runtime_text("forking.c")] * (forks and bool(given)),
        *operations.helpers.values(),
    ]
    return c_source(run_passes(text, passes), given, "\n".join(preamble))


def native_program(
    program: Program, on_gpu: dict[str, GpuNest], ptx: str, libraries: Sequence[Path]
) -> bytes:
    """`on_gpu` has the versions of its nests whose kernels are in `ptx`, by name."""
    operations = Operations()
    code = "\n".join(native_text(nest, on_gpu.get(nest.name), operations) for nest in program.nests)
    text = with_calls(program.module, program.text, program.nests)
    if on_gpu:
        text = with_coherence(str(parse_module(text)), {nest.name for nest in program.nests})
    embedded = f"const char cgra_ptx[] = {string_literal(ptx)};"
    source = "\n".join(
        [
            "#include <stddef.h>",
            program.preamble(code),
            *operations.helpers.values(),
            code,
            embedded,
        ]
    )
    return link_executable(text, source, program.preamble(""), libraries)
