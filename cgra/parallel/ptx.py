"""Kernels as LLVM IR for NVIDIA's GPUs, and as PTX."""

from collections.abc import Sequence
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

from cgra.frontend.toolchain import run_clang, zig_folder
from cgra.parallel.c_operations import LIBDEVICE, Operations
from cgra.parallel.c_routine import routine_text
from cgra.parallel.gpu_nest import Kernel

# A driver compiles PTX for any GPU that is no older: this is Pascal, with CUDA 10's instructions.
ARCHITECTURE = "sm_60"
_TARGET = ("-target", "nvptx64-nvidia-cuda", f"-march={ARCHITECTURE}", "--cuda-feature=+ptx63")
# Without contraction, sums and products name their rounding, which forbids the driver to fuse them.
_FLAGS = ("-O2", "-ffp-contract=off", "-fno-strict-aliasing", "-fno-math-errno", "-nogpulib")
_PREAMBLE = """#include <stdbool.h>
#include <stdint.h>
#define CGRA_SHARED static __attribute__((address_space(3), aligned(8), loader_uninitialized))
"""


def nvidia_file(name: str) -> Path | None:
    """One of NVIDIA's, if the extra `gpu` is installed."""
    try:
        wheel = distribution("nvidia-cuda-nvcc-cu12")
    except PackageNotFoundError:
        return None
    return Path(str(wheel.locate_file(f"nvidia/cuda_nvcc/{name}")))


def libdevice() -> Path | None:
    return nvidia_file("nvvm/libdevice/libdevice.10.bc")


def kernels_source(kernels: Sequence[Kernel]) -> str:
    operations = Operations(uses_libdevice=True)
    texts = [routine_text(kernel.routine, operations, typed_pointers=True) for kernel in kernels]
    return "\n".join([_PREAMBLE, *operations.helpers.values(), *texts])


def kernels_ir(kernels: Sequence[Kernel]) -> str:
    """Optimised. It still calls the math library."""
    headers = "-ffreestanding", "-nostdinc", "-isystem", str(zig_folder() / "lib" / "include")
    flags = [*_FLAGS, *headers, "-fbuiltin", "-fno-discard-value-names", "-S", "-emit-llvm"]
    return run_clang(["-x", "c", "-", *flags], kernels_source(kernels), _TARGET).decode()


def ptx_text(ir: str, kernels: Sequence[Kernel]) -> str:
    flags = [*_FLAGS, "-S", "-fno-verbose-asm"]
    if f"@{LIBDEVICE}" in ir:
        flags += ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", str(libdevice())]
    else:
        flags += ["-Xclang", "-disable-llvm-passes"]
    text = run_clang(["-x", "ir", "-", *flags], ir, _TARGET).decode()
    for kernel in kernels:
        head = f".visible .entry {kernel.name}("
        text = text.replace(head, f"{_description(kernel)}\n{head}")
    return text


def _description(kernel: Kernel) -> str:
    names = ", ".join(value.name.lstrip("%@") for value in kernel.routine.parameters)
    lines = kernel.routine.remark, f"Parameters: {names or 'none'}."
    return "\n".join(f"// {line.encode('unicode_escape').decode()}" for line in lines)
