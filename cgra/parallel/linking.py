"""Links a module, its nests, their PTX and the run-time library into an x86-64 executable."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from cgra.arch.errors import InputError
from cgra.frontend.toolchain import (
    NATIVE_FLAGS,
    glibc_minor,
    native_header_flags,
    run_clang,
    run_zig,
)
from cgra.parallel.shared_libraries import is_usual

_RUNTIME = Path(__file__).with_name("runtime")
_LIBRARY = ("runtime.h", "cuda.h", "nests.c", "threads.c", "gpu.c")
_EXACT = ("-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing", "-ffunction-sections")
_MESSAGE_LINES = 12


def runtime_text(name: str) -> str:
    return (_RUNTIME / name).read_text()


def link_executable(module: str, nests: str, settings: str, libraries: Sequence[Path]) -> bytes:
    """`nests` is C, and `settings` are macros for it and for the run-time library."""
    c = ["-x", "c", "-", "-c", "-D_GNU_SOURCE", *_EXACT, *native_header_flags()]
    library = settings + "".join(map(runtime_text, _LIBRARY))
    nests = settings + runtime_text("runtime.h") + nests
    objects = {
        "program.o": run_clang(["-x", "ir", "-", "-c", "-O2", *_EXACT], module, NATIVE_FLAGS),
        "nests.o": run_clang([*c, "-O2", "-fopenmp-simd"], nests, NATIVE_FLAGS),
        "runtime.o": run_clang([*c, "-O1"], library, NATIVE_FLAGS),
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, code in objects.items():
            (folder / file).write_bytes(code)
        places = dict.fromkeys(
            f"-Wl,-rpath,{path.parent}" for path in libraries if not is_usual(path)
        )
        target = f"x86_64-linux-gnu.2.{glibc_minor()}"
        # Zig's own helpers would take the place of glibc's memcpy and of its math library.
        flags = ["-O2", "-s", "-rtlib=none", "-target", target, *places, "-o", "out"]
        arguments = ["cc", *objects, *map(str, libraries), *flags]
        result = run_zig(arguments, folder=folder)
        if result.returncode:
            lines = result.stderr.decode(errors="replace").splitlines()
            causes = [line.partition("error: ")[2] for line in lines if "error: " in line]
            raise InputError(
                f"cannot link: {'; '.join((causes or lines)[:_MESSAGE_LINES])}. "
                "Give all of the program's files, and name its libraries with -l"
            )
        return (folder / "out").read_bytes()
