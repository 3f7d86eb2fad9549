"""Build x86-64 files, and run translations on this processor."""

import platform
import shutil
import subprocess

import pytest

from cgra.frontend.toolchain import run_zig

needs_x86 = pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("gcc"), reason="needs gcc on x86-64"
)


def clang(*arguments, target="x86_64-linux-gnu"):
    result = run_zig(["clang", "-target", target, "-w", *map(str, arguments)])
    assert result.returncode == 0, result.stderr.decode()


def run(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, check=True).stdout


def compile_c(folder, text, *flags):
    (folder / "input.c").write_text(text)
    clang("-O2", "-c", *flags, folder / "input.c", "-o", folder / "input.o")
    return folder / "input.o"


def assemble(folder, functions):
    """From each function's name to its instructions, in Intel's syntax with semicolons."""
    lines = [".intel_syntax noprefix", '.section .note.GNU-stack,"",@progbits', ".text"]
    for name, body in functions.items():
        lines += [f".globl {name}", f".type {name}, @function", f"{name}:", *body.split(";")]
        lines.append(f".size {name}, . - {name}")
    (folder / "input.s").write_text("\n".join(lines) + "\n")
    clang("-c", folder / "input.s", "-o", folder / "input.o")
    return folder / "input.o"


def link_translation(translation, output, *flags, level="-O2"):
    source, object_ = output.with_suffix(".ll"), output.with_suffix(".lifted.o")
    source.write_text(translation.text)
    clang(level, "-fPIC", "-c", source, "-o", object_)
    run("gcc", *flags, object_, "-lm", "-o", output)
    return output
