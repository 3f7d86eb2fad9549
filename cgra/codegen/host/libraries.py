"""The host's C and C++ libraries and our runtime, built once into the user's cache."""

import hashlib
import os
import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from cgra.arch import abi
from cgra.arch.cache import announce, cache_folder, locked
from cgra.arch.cores import usable_cores
from cgra.arch.errors import InputError
from cgra.arch.files import make_folder, write_file
from cgra.frontend.toolchain import header_flags, run_clang, run_zig

_C_FILES = ("crt1.o", "libc.a", "libzigc.a", "libcompiler_rt.a")
_C_LIBRARY = "the host's C library"
_CXX_FILES = ("libc++.a", "libc++abi.a", "libunwind.a")
_MOST_THREADS = 8  # each of zig's reserves a large stack
_RUNTIME = Path(__file__).parent


def c_library() -> list[Path]:
    """The start-up object, then the archives."""
    return _zig_library("c", _C_FILES, _C_LIBRARY)


def cxx_library() -> list[Path]:
    return _zig_library("c++", _CXX_FILES, "the host's C++ library (a few minutes)")


def announce_c_library() -> bool:
    """Whether it is missing. If so, the user is told that it will be built."""
    return _announce_if_missing(_C_FILES, _C_LIBRARY)


def runtime_object(name: str) -> bytes:
    """The object code of one of the C files beside this one."""
    flags = ["-O2", "-c", "-fno-builtin", "-ffunction-sections", "-fdata-sections"]
    flags += [f"-DMEMORY_START={abi.MEMORY_START}UL", f"-DMEMORY_END={abi.MEMORY_END}UL"]
    source = _RUNTIME / f"{name}.c"
    contents = b"".join(path.read_bytes() for path in (source, *sorted(_RUNTIME.glob("*.h"))))
    digest = hashlib.sha256(contents + " ".join(flags).encode()).hexdigest()[:16]
    path = _folder() / f"{name}-{digest}.o"
    if not path.exists():
        arguments = [*flags, *header_flags(cxx=False), f"-I{_RUNTIME}", "-x", "c", "-"]
        write_file(path, run_clang(arguments, source.read_text()))
    return path.read_bytes()


def _folder() -> Path:
    return cache_folder(f"host-{version('ziglang')}")


def _is_missing(names: Sequence[str]) -> bool:
    return not all((_folder() / name).exists() for name in names)


def _announce_if_missing(names: Sequence[str], description: str) -> bool:
    if is_missing := _is_missing(names):
        announce(description, _folder())
    return is_missing


def _zig_library(language: str, names: Sequence[str], description: str) -> list[Path]:
    folder = _folder()
    if _announce_if_missing(names, description):
        with locked(folder):
            if _is_missing(names):
                _build(language, folder, names)
    return [folder / name for name in names]


def _build(language: str, folder: Path, names: Sequence[str]) -> None:
    """zig builds its libraries only on the way to an executable; its link line says where."""
    work = folder / "zig"
    settings = {"ZIG_GLOBAL_CACHE_DIR": str(work), "ZIG_LOCAL_CACHE_DIR": str(work)}
    environment = os.environ | settings | {"ZIG_VERBOSE_LINK": "1"}
    make_folder(work)
    write_file(work / "empty.c", "int main(void) { return 0; }\n")
    # Two of zig's threads only wait, so on two cores it would compile one file at a time.
    arguments = ["build-exe", f"-j{min(usable_cores() + 2, _MOST_THREADS)}", f"-l{language}"]
    arguments += ["-target", "riscv64-linux-musl", "-OReleaseFast", "-fstrip", "-static", "empty.c"]
    result = run_zig(arguments, folder=work, environment=environment)
    log = result.stderr.decode(errors="replace").strip()
    if result.returncode != 0:
        raise InputError(f"{folder}: the host's library could not be built: {log[-500:]}")
    for name in names:
        built = re.findall(rf"\bo/[0-9a-f]+/{re.escape(name)}", log)[-1]
        write_file(folder / name, (work / built).read_bytes())
