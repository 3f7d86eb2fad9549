"""Linking a program with our runtime and the libraries, and saying what is missing."""

import re
import tempfile
from pathlib import Path

from cgra.arch.abi import OFFLOAD_SYMBOL
from cgra.arch.errors import InputError
from cgra.codegen.host import absent, libraries
from cgra.frontend import rust
from cgra.frontend.names import source_name
from cgra.frontend.toolchain import optimise, run_zig
from cgra.frontend.translated import WHOLE_PROGRAM
from cgra.llvm.listing import Listing, attached, unquote

# High enough that a null pointer with a fair offset still faults.
_IMAGE_BASE = 0x10_0000
_LISTED_SYMBOLS = 6
_UNDEFINED = re.compile(r"error: undefined (?:\w+ )?symbol: (.*)")
_LIBSTDCXX = r"(\w+ for |void )?std::(?!__1)"


def link(code: bytes, listing: Listing, runtime: tuple[str, ...], *options: str) -> bytes:
    start, *archives = libraries.c_library()
    objects = {"start.o": start.read_bytes(), "program.o": code}
    objects |= {f"{name}.o": libraries.runtime_object(name) for name in runtime}
    # The simulator calls these by name, whether or not the program does.
    kept = [OFFLOAD_SYMBOL, "malloc", "realloc", "exit"]
    kept += [function.name for function in listing.definitions() if function.is_exported]
    # The local labels in zig's libraries depend on which thread compiled them.
    arguments = ["ld.lld", "-static", "--gc-sections", "--eh-frame-hdr", "--discard-locals"]
    arguments += [f"--image-base={_IMAGE_BASE}", "--threads=1", "--error-limit=0", *options]
    arguments += ["-z", "norelro", *(f"--undefined={name}" for name in kept)]
    executable, log = _run_linker(arguments, objects, archives)
    if _needs_cxx_library(log):
        archives = libraries.cxx_library() + archives
        executable, log = _run_linker(arguments, objects, archives)
    if shown := _UNDEFINED.findall(log):
        symbols = _UNDEFINED.findall(
            _run_linker([*arguments, "--no-demangle"], objects, archives)[1]
        )
        objects["absent.o"] = _stand_in_for(dict(zip(symbols, shown, strict=True)), listing)
        executable, log = _run_linker(arguments, objects, archives)
    if executable is not None:
        return executable
    if "out of range" in log:
        cause = "its global variables do not fit in the host's 2 GiB of memory"
    else:
        cause = f"cannot be linked: {log.strip()[:1000]}"
    raise InputError(f"{_source_of(listing)}: {cause}")


def _run_linker(
    arguments: list[str], objects: dict[str, bytes], archives: list[Path]
) -> tuple[bytes | None, str]:
    """The executable, if there is one, and the linker's complaints."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, content in objects.items():
            (folder / name).write_bytes(content)
        result = run_zig(
            [*arguments, "-o", "program", *objects, *map(str, archives)], folder=folder
        )
        executable = (folder / "program").read_bytes() if result.returncode == 0 else None
    return executable, result.stderr.decode(errors="replace")


def _needs_cxx_library(log: str) -> bool:
    """It takes minutes to build, so only a link that fails without it asks for it."""
    names = (
        r"std::|operator (new|delete)|__cxa_|__gxx_|_Unwind_|__dynamic_cast|__cxxabiv1|typeinfo for"
    )
    return any(re.search(names, symbol) for symbol in re.findall(r"undefined .*", log))


def _source_of(listing: Listing) -> str:
    lines = (line for line in listing.top if line.startswith("source_file"))
    return next((unquote(line.split(" = ")[1]) for line in lines), "the program")


def _stand_in_for(undefined: dict[str, str], listing: Listing) -> bytes:
    """`undefined` has the source's name for each symbol. Those that are needed are an error."""
    main = listing.functions.get("@main")
    if main and WHOLE_PROGRAM in listing.attributes_of(main.header):
        needed: set[str] | None = set()  # its user cannot add what is missing, or take it out
    else:
        # Without the calls that can never happen.
        needed = absent.needed_symbols(Listing(optimise(str(listing))))
    missing = {
        symbol: name
        for symbol, name in undefined.items()
        if needed is None or symbol in needed or not absent.can_stand_in(listing, symbol)
    }
    if missing:
        raise InputError(_explain(missing, listing, needed or set()))
    return absent.stand_ins(listing, undefined)


def _explain(missing: dict[str, str], listing: Listing, needed: set[str]) -> str:
    if foreign := [name for name in missing.values() if re.match(_LIBSTDCXX, name)]:
        name = min((name.split("(")[0] for name in foreign), key=len)
        return (
            f"{_source_of(listing)}: its IR needs {name} from libstdc++, and the host has libc++; "
            "pass the .cpp file instead"
        )
    lines = []
    for symbol, name in list(missing.items())[:_LISTED_SYMBOLS]:
        # From the IR, since the linker's own answer is often line 0.
        uses = [
            (function.name, listing.location(attached(line, "dbg")))
            for function, line in absent.uses_of(listing, symbol)
        ]
        user, place = min(
            uses, key=lambda use: (use[0] not in needed, not use[1]), default=("", "")
        )
        within = f" in {source_name(user)}" if user else ""
        lines.append(f"{place or _source_of(listing)}: undefined symbol {name}{within}")
    if len(missing) > _LISTED_SYMBOLS:
        lines.append(f"and {len(missing) - _LISTED_SYMBOLS} more")
    return "\n".join([*lines, _advice(list(missing))])


def _advice(symbols: list[str]) -> str:
    if any(map(rust.is_of_library, symbols)):
        return (
            "of Rust's standard library, the host has only panics and allocation; compile with "
            "-C opt-level=2, and leave main and printing to a C file"
        )
    if any(re.match(r"__kmpc_|omp_|GOMP_", symbol) for symbol in symbols):
        return "of OpenMP, only clang's loops and sections run, with one thread; pass the source"
    if any(re.match(r"__(\w+san|llvm_gcov|llvm_profile)_|llvm_gc", symbol) for symbol in symbols):
        return "compile without sanitizers, coverage and profiling"
    return "add the file that defines it to the inputs"
