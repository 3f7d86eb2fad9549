"""A stand-in for the CUDA driver, which runs each kernel's IR on the CPU over the same grid."""

import re
import subprocess
from pathlib import Path

from cgra.frontend.toolchain import NATIVE_TRIPLE, run_clang
from cgra.llvm.listing import Listing
from cgra.parallel.c_operations import LIBDEVICE
from cgra.parallel.ptx import ARCHITECTURE, nvidia_file

_DRIVER = Path(__file__).with_name("driver.c")


def build_driver(folder: Path) -> None:
    """As libcuda.so.1, for a program that has the folder in LD_LIBRARY_PATH."""
    command = ["gcc", "-O1", "-Wall", "-Werror", "-shared", "-fPIC", str(_DRIVER)]
    subprocess.run([*command, "-o", str(folder / "libcuda.so.1")], check=True)


def build_kernels(ir: str, library: Path) -> None:
    """For the driver, which finds the library through MOCK_GPU_KERNELS."""
    flags = ["-x", "ir", "-", "-c", "-O1", "-ffp-contract=off"]
    code = library.with_suffix(".o")
    code.write_bytes(run_clang(flags, _for_cpu(ir), ("-target", NATIVE_TRIPLE, "-fPIC")))
    subprocess.run(["gcc", "-shared", str(code), "-lm", "-o", str(library)], check=True)


def _for_cpu(ir: str) -> str:
    """Blocks run one after the other, so shared memory is a plain variable."""
    ir = re.sub(r"@llvm\.nvvm\.([\w.]+)", lambda x: "@mock_" + x[1].replace(".", "_"), ir)
    ir = ir.replace(f"@{LIBDEVICE}", "@").replace("ptx_kernel ", "").replace("dso_local ", "")
    listing = Listing(ir)
    listing.top = [line for line in listing.top if not line.startswith("target ")]
    for attributes in listing.attributes.values():
        attributes[:] = ["nounwind"]
    for kernel in (x for x in listing.definitions() if x.is_exported):
        kinds = [argument.split()[0] for argument in kernel.header.arguments]
        lines = []
        for n, kind in enumerate(kinds):
            lines += [
                f"%slot{n} = getelementptr ptr, ptr %parameters, i64 {n}",
                f"%place{n} = load ptr, ptr %slot{n}",
                f"%value{n} = load {kind}, ptr %place{n}",
            ]
        arguments = ", ".join(
            f"{x.rsplit(' ', 1)[0]} %value{n}" for n, x in enumerate(kernel.header.arguments)
        )
        lines += [f"call void @{kernel.name}({arguments})", "ret void"]
        body = "".join(f"  {line}\n" for line in lines)
        listing.add_functions(f"define void @{kernel.name}.thread(ptr %parameters) {{\n{body}}}")
    return str(listing)


def assemble(ptx: str, folder: Path) -> str:
    """What ptxas says against the PTX, or nothing."""
    (folder / "kernels.ptx").write_text(ptx)
    command = [
        str(nvidia_file("bin/ptxas")),
        f"-arch={ARCHITECTURE}",
        "-O1",
        "kernels.ptx",
        "-o",
        "kernels.cubin",
    ]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    return result.stderr if result.returncode else ""
