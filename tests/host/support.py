"""Packages without launches, native builds, and the IR of other compilers."""

import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

from cgra.arch.loader import load_machine
from cgra.arch.package import Package
from cgra.codegen.host.build import build_baseline, build_host
from cgra.frontend.read import read_program
from cgra.frontend.toolchain import zig_folder

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(__file__).with_name("programs")
SHIPPED = [
    path
    for folder in ("apps/workloads", "apps/large", "tests/hazards")
    for path in sorted((ROOT / folder).glob("*.c"))
]
HEADERS = "".join(f"#include <{name}.h>\n" for name in ("stdio", "stdlib", "string", "stdint"))


@cache
def machine():
    return load_machine("16pe")


def write(folder, text, name="app.c"):
    path = folder / name
    path.write_text(HEADERS + "#line 1\n" + text if path.suffix == ".c" else text)
    return path


def package_of(*paths, function=None, splice=lambda text: text, baseline=True, **fields):
    """Without `baseline` the host stands in for it, for programs that call our runtime."""
    source = read_program(paths, function=function)
    host = build_host(splice(source.clean))
    baseline = build_baseline(source.baseline) if baseline else host
    return Package(
        machine(), host, baseline, function=source.function, signatures=source.signatures, **fields
    )


def need(tool):
    if shutil.which(tool) is None:
        pytest.skip(f"{tool} is not installed")
    return tool


def native_output(path, folder, stdin=b""):
    compiler = need("g++" if path.suffix == ".cpp" else "gcc")
    command = [compiler, "-w", "-ffp-contract=off", path, "-lm", "-o", folder / "native"]
    subprocess.run(command, check=True)
    return subprocess.run([folder / "native"], input=stdin, capture_output=True).stdout


def foreign_ir(path, output, clang, *flags, target=None):
    """IR for this machine, or for another with the glibc headers that ziglang carries."""
    if target:
        headers = zig_folder() / "lib/libc/include"
        family = {"x86_64": "x86", "riscv64": "riscv"}.get(target, target)
        folders = (f"{family}-linux-gnu", "generic-glibc", f"{family}-linux-any", "any-linux-any")
        flags += (f"--target={target}-linux-gnu", "-nostdlibinc", "-D__GLIBC_MINOR__=36")
        flags += tuple(f"-isystem{headers / folder}" for folder in folders)
    form = "-S" if output.suffix == ".ll" else "-c"
    subprocess.run([need(clang), "-w", *flags, form, "-emit-llvm", path, "-o", output], check=True)
    return output
