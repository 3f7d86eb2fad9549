"""Linking a program with our runtime and the libraries, and saying what is missing."""

import re
import tempfile
from pathlib import Path

from cgra.arch.abi import OFFLOAD_SYMBOL
from cgra.arch.errors import InputError
from cgra.frontend.listing import Listing, unquote
from cgra.frontend.toolchain import run_zig
from cgra.host import libraries

# High enough that a null pointer with a fair offset still faults.
_IMAGE_BASE = 0x10_0000
_LISTED_SYMBOLS = 6
_LIBSTDCXX = r"(\w+ for |void )?std::(?!__1)"


def link(code: bytes, listing: Listing, runtime: tuple[str, ...], *options: str) -> bytes:
    start, *archives = libraries.c_library()
    objects = {"start.o": start.read_bytes(), "program.o": code}
    objects |= {f"{name}.o": libraries.runtime_object(name) for name in runtime}
    # The simulator calls these by name, whether or not the program does.
    kept = [OFFLOAD_SYMBOL, "malloc", "realloc", "exit"]
    kept += [function.name for function in listing.definitions() if function.is_exported]
    arguments = ["ld.lld", "-static", "--gc-sections", "--eh-frame-hdr", "--discard-locals"]
    arguments += [f"--image-base={_IMAGE_BASE}", "--threads=1", "--error-limit=0", *options]
    arguments += [
        "-z",
        "norelro",
        "-o",
        "program",
        *objects,
        *(f"--undefined={name}" for name in kept),
    ]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, content in objects.items():
            (folder / name).write_bytes(content)
        result = run_zig([*arguments, *map(str, archives)], folder=folder)
        if _needs_cxx_library(result.stderr.decode(errors="replace")):
            archives = libraries.cxx_library() + archives
            result = run_zig([*arguments, *map(str, archives)], folder=folder)
        if result.returncode != 0:
            raise InputError(_explain(result.stderr.decode(errors="replace"), listing))
        return (folder / "program").read_bytes()


def _needs_cxx_library(log: str) -> bool:
    """It takes minutes to build, so only a link that fails without it asks for it."""
    names = (
        r"std::|operator (new|delete)|__cxa_|__gxx_|_Unwind_|__dynamic_cast|__cxxabiv1|typeinfo for"
    )
    return any(re.search(names, symbol) for symbol in re.findall(r"undefined .*", log))


def _explain(log: str, listing: Listing) -> str:
    undefined = re.findall(r"undefined (?:hidden )?symbol: (.*)\n>>> referenced by (.*)\n(.*)", log)
    files = [
        unquote(line.split(" = ")[1]) for line in listing.top if line.startswith("source_file")
    ]
    source = files[0] if files else "the program"
    if not undefined:
        if "out of range" in log:
            return f"{source}: its global variables do not fit in the host's 2 GiB of memory"
        return f"{source}: cannot be linked: {log.strip()[:1000]}"
    if foreign := [each for each in undefined if re.match(_LIBSTDCXX, each[0])]:
        name = min((symbol.split("(")[0] for symbol, _, _ in foreign), key=len)
        return (
            f"{source}: its IR needs {name} from libstdc++, and the host has libc++; "
            "pass the .cpp file instead"
        )
    lines = []
    for symbol, referrer, detail in undefined[:_LISTED_SYMBOLS]:
        place = re.match(r".*?:\d+", referrer)
        function = re.search(r"program\.o:\((.*)\)", detail)
        user = f" in {function[1]}" if function else ""
        lines.append(f"{place[0] if place else source}: undefined symbol {symbol}{user}")
    if len(undefined) > _LISTED_SYMBOLS:
        lines.append(f"and {len(undefined) - _LISTED_SYMBOLS} more")
    return "\n".join([*lines, _advice([symbol for symbol, _, _ in undefined])])


def _advice(symbols: list[str]) -> str:
    if any(re.match(r"__kmpc_|omp_|GOMP_", symbol) for symbol in symbols):
        return "the host has no OpenMP library: compile without -fopenmp and without omp_ calls"
    if any(re.match(r"__(\w+san|llvm_gcov|llvm_profile)_|llvm_gc", symbol) for symbol in symbols):
        return "compile without sanitizers, coverage and profiling"
    return "add the file that defines it to the inputs"
