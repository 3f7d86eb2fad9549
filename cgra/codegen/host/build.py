"""Static RISC-V executables from IR: the host program, and the baseline that it must beat."""

import re
from collections.abc import Sequence

from cgra.arch.abi import OFFLOAD_SYMBOL
from cgra.arch.audit import AUDIT_SYMBOL
from cgra.codegen.host import extent
from cgra.codegen.host.link import link
from cgra.frontend.float_environment import FloatEnvironment, constrain
from cgra.frontend.load import parse_module
from cgra.frontend.toolchain import optimise, run_clang
from cgra.llvm.listing import NAME, Listing, is_translated, split_result

_RUNTIME = ("support", "heap", "customs", "foreign", "libstdcxx")
_FAST_MATH = r"(?:(?:fast|reassoc|nnan|ninf|nsz|arcp|contract|afn) )+"


def build_baseline(text: str, flags: Sequence[str] = ()) -> bytes:
    """The module as an ordinary compiler builds it, with fused multiply-add: -O2, then `flags`."""
    code = run_clang([*_from_ir(text), *flags, "-c"], text)
    return _link(code, Listing(text), text, (), "--strip-debug")


def build_host(text: str) -> bytes:
    """The module at -O2, rounding after every operation in the order written, as the array does."""
    listing = Listing(str(parse_module(_declare_runtime(text))))
    _make_arithmetic_exact(listing)
    text = constrain(str(listing))
    audit = ("audit",) if f"@{AUDIT_SYMBOL}" in text else ()
    if not re.search(rf"call .*@{extent.EXTENT_SYMBOL}\(", text):
        return _link(run_clang([*_from_ir(text), "-c"], text), listing, text, audit)
    # Announcing arrays makes them escape, so that waits until the optimiser has finished.
    tracked = extent.track_stack_arrays(optimise(text))
    flags = ["-S", "-Xclang", "-disable-llvm-passes", "-mllvm", "-riscv-enable-global-merge=false"]
    assembly = run_clang([*_from_ir(text), *flags], tracked).decode(errors="replace")
    code = run_clang(["-x", "assembler", "-", "-c"], extent.list_globals(assembly))
    return extent.sort_globals(_link(code, listing, text, (*audit, "extent")))


def _link(code: bytes, listing: Listing, text: str, more: tuple[str, ...], *options: str) -> bytes:
    """With the usual runtime, `more` of it, and what the rounding modes of `text` need."""
    if FloatEnvironment.of(text).sets_mode:
        more, options = (*more, "rounding"), (*options, "--wrap=__addtf3", "--wrap=__subtf3")
    more += ("x86",) * ("@__cgra_x86_" in text)
    return link(code, listing, (*_RUNTIME, *more), *options)


def _from_ir(text: str) -> list[str]:
    """Machine code states no alignments, and each of its accesses must stay one instruction."""
    return ["-x", "ir", "-", "-O2", *["-mno-scalar-strict-align"] * is_translated(text)]


def _declare_runtime(text: str) -> str:
    if not re.search(rf"^@{OFFLOAD_SYMBOL} = ", text, re.MULTILINE):
        text += f"\n@{OFFLOAD_SYMBOL} = external dso_local global i8"
    if not re.search(rf"^declare .*@{extent.EXTENT_SYMBOL}\(", text, re.MULTILINE):
        text += f"\ndeclare {{ i64, i64 }} @{extent.EXTENT_SYMBOL}(i64) nounwind"
    if f"@{AUDIT_SYMBOL}" in text:
        text += "\ndeclare void @__cgra_note(i64, i64, i64, i64, double) nounwind"
        text += "\ndeclare double @__cgra_radius_at(i64, i64, i64, i64) nounwind"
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
