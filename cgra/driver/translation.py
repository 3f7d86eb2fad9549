"""A program for a CPU's threads and a GPU, stage by stage."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cgra.arch.errors import InputError
from cgra.frontend.native import read_native
from cgra.llvm.reader import read_module
from cgra.nest.tree import Unsupported
from cgra.parallel.back_ends import Program, c_program, gpu_version, native_program
from cgra.parallel.finding import SerialLoop, find_nests
from cgra.parallel.gpu_nest import GpuNest
from cgra.parallel.library_calls import as_operations
from cgra.parallel.prologue import ParallelNest
from cgra.parallel.ptx import kernels_ir, ptx_text
from cgra.parallel.shared_libraries import find_libraries
from cgra.progress import stage
from cgra.reports.loop_places import LoopPlaces

Form = Literal["c", "ptx", "native"]


@dataclass(frozen=True)
class Parallelised:
    content: bytes
    loops: list[LoopPlaces]
    kernels_ir: str = ""  # what became the PTX
    ptx: str = ""


def parallelise(
    modules: Sequence[tuple[Path, str]],
    form: Form,
    reassociate: bool = False,
    always: bool = False,
    libraries: Sequence[str] = (),
    folders: Sequence[str] = (),
) -> Parallelised:
    """`modules` are printed IR for x86-64, and `libraries` file names to look for in `folders`."""
    source = read_native(modules)
    module = read_module(as_operations(source.text))
    if form == "native" and "main" not in module.functions:
        where = ", ".join(str(path) for path, _ in modules)
        raise InputError(f"{where}: an executable needs a main; for part of a program, use --to c")
    found = find_nests(module, reassociate, always)
    program = Program(
        module, source.text, [x for x in found if isinstance(x, ParallelNest)], always
    )
    on_gpu: dict[str, GpuNest] = {}
    refusals: dict[str, str] = {}
    for nest in program.nests if form != "c" else ():
        try:
            on_gpu[nest.name] = gpu_version(program, nest)
        except Unsupported as reason:
            refusals[nest.name] = f"no kernel, as {reason}"

    def outcome(loop: ParallelNest | SerialLoop) -> LoopPlaces:
        if isinstance(loop, SerialLoop):
            return LoopPlaces(loop.site.function, loop.site.location, (), loop.reason)
        places = ("threads",) * (form != "ptx") + ("GPU",) * (loop.name in on_gpu)
        sharing = on_gpu[loop.name].sharing if places == ("GPU",) else loop.threads
        remark = refusals.get(loop.name) or sharing.order.style or ""
        return LoopPlaces(loop.site.function, loop.site.location, places, remark)

    loops = list(map(outcome, found))
    with stage("writing the program"):
        if form == "c":
            return Parallelised(c_program(program).encode(), loops)
        kernels = [kernel for version in on_gpu.values() for kernel in version.kernels]
        ir = kernels_ir(kernels) if kernels or form == "ptx" else ""
        ptx = ptx_text(ir, kernels) if ir else ""
        if form == "ptx":
            return Parallelised(ptx.encode(), loops, ir, ptx)
        needed = find_libraries([*libraries, *source.libraries], folders)
        return Parallelised(native_program(program, on_gpu, ptx, needed), loops, ir, ptx)
