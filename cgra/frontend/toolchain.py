"""The clang and lld that the ziglang package carries, set up for RV64GC with musl.

A program that runs for real, and not on the simulator, is `native`: for x86-64 with glibc.
"""

import platform
import re
import subprocess
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from cgra.arch.errors import InputError

TRIPLE = "riscv64-unknown-linux-musl"
DATA_LAYOUT = "e-m:e-p:64:64-i64:64-i128:128-n32:64-S128"
TARGET_FLAGS = ("-target", TRIPLE, "-march=rv64gc", "-mabi=lp64d", "-fno-pic", "-fno-pie")
NATIVE_TRIPLE = "x86_64-unknown-linux-gnu"
NATIVE_FLAGS = ("-target", NATIVE_TRIPLE, "-fPIE")
SCALAR_FLAGS = (
    *("-fno-vectorize", "-fno-slp-vectorize", "-fno-unroll-loops"),
    # To forward a store to the next iteration, LLVM would copy the loop behind checks of its own.
    *("-mllvm", "-runtime-check-per-loop-load-elim=0"),
    *("-mllvm", "-loop-load-elimination-scev-check-threshold=0"),
    # A bounds check is easier to read in its loop than as LLVM's formula for where it first fails.
    *("-mllvm", "-indvars-predicate-loops=false"),
)

_C_HEADERS = (
    "include",
    "libc/include/riscv64-linux-musl",
    "libc/include/generic-musl",
    "libc/include/riscv-linux-any",
    "libc/include/any-linux-any",
)
_NATIVE_HEADERS = (
    "include",
    "libc/include/x86-linux-gnu",
    "libc/include/generic-glibc",
    "libc/include/x86-linux-any",
    "libc/include/any-linux-any",
)
_CXX_HEADERS = ("libcxx/include", "libcxxabi/include")
# libc++ ships without its configuration header; these are the settings that zig builds it with.
_CXX_SETTINGS = (
    "ABI_VERSION=1",
    "ABI_NAMESPACE=__1",
    "HAS_THREADS=1",
    "HAS_MONOTONIC_CLOCK",
    "HAS_TERMINAL",
    "HAS_MUSL_LIBC=1",
    "DISABLE_VISIBILITY_ANNOTATIONS",
    "HAS_VENDOR_AVAILABILITY_ANNOTATIONS=0",
    "HAS_FILESYSTEM=1",
    "HAS_RANDOM_DEVICE",
    "HAS_LOCALIZATION",
    "HAS_UNICODE",
    "HAS_WIDE_CHARACTERS",
    "HAS_TIME_ZONE_DATABASE",
    "PSTL_BACKEND_SERIAL",
    "HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE",
    "ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_IGNORE",
)
_MESSAGE_LINES = 30
_USUAL_GLIBC, _NEWEST_GLIBC = 34, 41


@cache
def zig_folder() -> Path:
    spec = find_spec("ziglang")
    assert spec is not None and spec.origin is not None, "ziglang is a declared dependency"
    return Path(spec.origin).parent


def header_flags(cxx: bool) -> list[str]:
    """The options that find the host's C, or C++, library headers."""
    flags = ["-nostdinc"]
    for folder in _CXX_HEADERS + _C_HEADERS if cxx else _C_HEADERS:
        flags += ["-isystem", str(zig_folder() / "lib" / folder)]
    if cxx:
        flags += [f"-D_LIBCPP_{setting}" for setting in _CXX_SETTINGS]
    return flags


def source_header_flags(cxx: bool) -> list[str]:
    """Header flags for users' source, which mostly expects the names that glibc's headers show."""
    return ["-isystem", str(Path(__file__).with_name("include")), *header_flags(cxx)]


def placeless_flags() -> list[str]:
    """Line tables name headers, and a package must not depend on where those are installed."""
    folders = (zig_folder(), Path(__file__).parents[1])
    maps = [f"-ffile-prefix-map={folder}/={folder.name}/" for folder in folders]
    return ["-fno-crash-diagnostics", "-fdebug-compilation-dir=.", *maps]


@cache
def glibc_minor() -> int:
    """Of the glibc that native programs are built for: this computer's, if it has one."""
    name, version = platform.libc_ver()
    return min(int(version.split(".")[1]), _NEWEST_GLIBC) if name == "glibc" else _USUAL_GLIBC


def native_header_flags() -> list[str]:
    """Ours come last, for omp.h."""
    folders = [zig_folder() / "lib" / folder for folder in _NATIVE_HEADERS]
    folders.append(Path(__file__).with_name("include"))
    searched = (flag for folder in folders for flag in ("-isystem", str(folder)))
    return ["-nostdinc", f"-D__GLIBC_MINOR__={glibc_minor()}", *searched]


def run_zig(
    arguments: Sequence[str],
    stdin: bytes = b"",
    folder: Path | None = None,
    environment: Mapping[str, str] | None = None,
) -> subprocess.CompletedProcess[bytes]:
    command = [str(zig_folder() / "zig"), *arguments]
    return subprocess.run(
        command, input=stdin, capture_output=True, cwd=folder, env=environment, check=False
    )


def run_clang(
    arguments: Sequence[str], stdin: str = "", target: Sequence[str] = TARGET_FLAGS
) -> bytes:
    """What clang writes, or an InputError with its diagnostics."""
    flags = [*target, "-w", *placeless_flags()]
    result = run_zig(["clang", *flags, *arguments, "-o", "-"], stdin.encode())
    if result.returncode != 0:
        message = result.stderr.decode(errors="replace").split("PLEASE submit")[0].strip()
        # A long chain of headers would crowd the error out.
        message = re.sub(r"(In file included from .*\n)(?:In file included.*\n)+", r"\1", message)
        lines = message.splitlines()[:_MESSAGE_LINES]
        raise InputError("\n".join(lines) or f"clang stopped with status {result.returncode}")
    return result.stdout


def optimise(text: str, flags: Sequence[str] = ()) -> str:
    """LLVM's -O2 pipeline. It runs in clang so that an abort cannot take this process along."""
    arguments = ["-x", "ir", "-", "-O2", "-S", "-emit-llvm", "-fno-discard-value-names", *flags]
    target = NATIVE_FLAGS if is_native(text) else TARGET_FLAGS
    return run_clang(arguments, text, target).decode(errors="replace")


def is_native(text: str) -> bool:
    return f'\ntarget triple = "{NATIVE_TRIPLE}"' in text
