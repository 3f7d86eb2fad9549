"""Static RISC-V executables from IR: the host program, and the baseline that it must beat."""

import re
import tempfile
from pathlib import Path

from cgra.arch.abi import OFFLOAD_SYMBOL
from cgra.arch.errors import InputError
from cgra.frontend.listing import NAME, Listing, split_result, unquote
from cgra.frontend.load import parse_module
from cgra.frontend.toolchain import optimise, run_clang, run_zig
from cgra.host import extent, libraries

_RUNTIME = ("support", "heap", "customs", "foreign", "libstdcxx")
# High enough that a null pointer with a fair offset still faults.
_IMAGE_BASE = 0x10_0000
_FROM_IR = ("-x", "ir", "-", "-O2")
_FAST_MATH = r"(?:(?:fast|reassoc|nnan|ninf|nsz|arcp|contract|afn) )+"
_LISTED_SYMBOLS = 6
_LIBSTDCXX = r"(\w+ for |void )?std::(?!__1)"


def build_baseline(text: str) -> bytes:
    """The module at -O2 as an ordinary compiler builds it, with fused multiply-add."""
    return _link(run_clang([*_FROM_IR, "-c"], text), Listing(text), _RUNTIME, "--strip-debug")


def build_host(text: str) -> bytes:
    """The module at -O2, rounding after every operation in the order written, as the array does."""
    listing = Listing(str(parse_module(_declare_runtime(text))))
    _make_arithmetic_exact(listing)
    text = str(listing)
    if not re.search(rf"call .*@{extent.EXTENT_SYMBOL}\(", text):
        return _link(run_clang([*_FROM_IR, "-c"], text), listing, _RUNTIME)
    # Announcing arrays makes them escape, so that waits until the optimiser has finished.
    tracked = extent.track_stack_arrays(optimise(text))
    flags = ["-S", "-Xclang", "-disable-llvm-passes", "-mllvm", "-riscv-enable-global-merge=false"]
    assembly = run_clang([*_FROM_IR, *flags], tracked).decode(errors="replace")
    code = run_clang(["-x", "assembler", "-", "-c"], extent.list_globals(assembly))
    return extent.sort_globals(_link(code, listing, (*_RUNTIME, "extent")))


def _declare_runtime(text: str) -> str:
    if not re.search(rf"^@{OFFLOAD_SYMBOL} = ", text, re.MULTILINE):
        text += f"\n@{OFFLOAD_SYMBOL} = external dso_local global i8"
    if not re.search(rf"^declare .*@{extent.EXTENT_SYMBOL}\(", text, re.MULTILINE):
        text += f"\ndeclare {{ i64, i64 }} @{extent.EXTENT_SYMBOL}(i64) nounwind"
    return text


def _make_arithmetic_exact(listing: Listing) -> None:
    for attributes in listing.attributes.values():
        attributes[:] = [name for name in attributes if not re.match(r'"[\w-]+-fp-math"', name)]
    flags = re.compile(rf"^(\s+(?:%{NAME} = )?(?:\w*tail )?\w+ ){_FAST_MATH}")
    for function in listing.definitions():
        function.body = [flags.sub(r"\1", line) for line in function.body]
        for index, call in reversed(list(function.calls())):
            if call.callee.startswith("@llvm.fmuladd."):
                parts = [_typed_operand(argument) for argument in call.arguments]
                (kind, a), (_, b), (_, c) = parts
                result = split_result(function.body[index])[0]
                place = "".join(re.findall(r", !dbg !\d+", call.after))
                function.body[index : index + 1] = [
                    f"  %cgra.product.{index} = fmul {kind} {a}, {b}{place}",
                    f"  {result} = fadd {kind} %cgra.product.{index}, {c}{place}",
                ]


def _typed_operand(argument: str) -> tuple[str, str]:
    match = re.fullmatch(r"(<[^>]*>|\w+) (?:noundef |nofpclass\([^)]*\) )*(.*)", argument)
    assert match is not None, argument
    return match[1], match[2]


def _link(code: bytes, listing: Listing, runtime: tuple[str, ...], *options: str) -> bytes:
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
