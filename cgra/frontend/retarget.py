"""Move a module that was made for x86-64, AArch64 or RISC-V to the host's RV64GC and musl.

All three have 64-bit little-endian pointers, and a front end has already made char's sign explicit.
What differs is long double, the alignment of a few types (`cgra.frontend.layout`), and the calling
convention and the C library (`cgra.frontend.calls`).
"""

import re
import struct
from pathlib import Path

from cgra.arch.errors import InputError, blaming
from cgra.frontend.layout import keep_layout
from cgra.frontend.toolchain import DATA_LAYOUT, TRIPLE
from cgra.llvm.listing import Listing, split_list

_FAMILIES = {"x86_64": "x86", "amd64": "x86", "aarch64": "arm", "arm64": "arm", "riscv64": "riscv"}
# Attributes that describe the old processor, or a way of building that is not the host's.
_FOREIGN_ATTRIBUTE = re.compile(
    r'"(target-|tune-cpu|frame-pointer|probe-stack|min-legal|prefer-vector|stack-protector|'
    r"sign-return|branch-|guarded-control|ptrauth|patchable|no-builtin|denormal-fp|aarch64_|"
    r"reciprocal-est|fentry|instrument-function|zero-call)|"
    r"ssp|optsize|minsize|vscale_range|uwtable|nocf_check|optdebug"
)
_REPLACED = ("target ", "!llvm.dependent-libraries")  # the host has its own libraries
_KEPT_MODULE_FLAGS = ("Dwarf Version", "Debug Info Version")
_UNSUPPORTED = {
    r"@(llvm\.(?:x86|aarch64|arm|riscv)\.[\w.]+)": "the intrinsic {} belongs to one processor",
    r"(<vscale x [^>]*>)": "scalable vectors such as {} need a vector processor",
    r"\b(bitcast x86_fp80|bitcast i80|x86_amx|ppc_fp128)\b": "`{}` has no meaning on the host",
}
_ANY_UNSUPPORTED = re.compile("|".join(_UNSUPPORTED))
_ASSEMBLY = re.compile(r'\basm [a-z ]*"([^"]*)", "([^"]*)"')


def family_of(listing: Listing, path: Path) -> str:
    """`x86`, `arm` or `riscv`; `apple` for AArch64 with Apple's simpler va_list."""
    triples = [line.split('"')[1] for line in listing.top if line.startswith("target triple")]
    triple = triples[0] if triples else TRIPLE
    family = _FAMILIES.get(triple.split("-")[0])
    if family is None or re.search("windows|mingw|x32|ilp32", triple):
        raise InputError(
            f"{path}: IR for {triple} cannot run on the host, which needs 64-bit pointers and "
            "longs; compile it with --target=x86_64-linux-gnu, aarch64-linux-gnu or "
            "riscv64-linux-gnu, or pass the source"
        )
    return "apple" if family == "arm" and "apple" in triple else family


def retarget(listing: Listing, path: Path, family: str) -> None:
    refuse_unsupported(listing, path)
    if family != "riscv":
        _adapt_assembly(listing, path)
    if family == "apple":
        _refuse_short_long_double(listing, path)
    if family == "x86":
        _widen_long_double(listing)
    with blaming(path):
        keep_layout(listing)
    set_target(listing, TRIPLE, DATA_LAYOUT)


def set_target(listing: Listing, triple: str, layout: str) -> None:
    """Also forgets the processor that it was built for, and the way in which it was."""
    for function in listing.definitions():
        attributes = listing.attributes_of(function.header)
        if "optnone" in attributes:  # -O0, which marks every function noinline as well
            kept = [name for name in attributes if name not in ("optnone", "noinline")]
            listing.set_attributes(function.header, kept)
    for attributes in listing.attributes.values():
        attributes[:] = [name for name in attributes if not _FOREIGN_ATTRIBUTE.match(name)]
    listing.top = [
        f'target datalayout = "{layout}"',
        f'target triple = "{triple}"',
        *(_module_line(listing, line) for line in listing.top if not line.startswith(_REPLACED)),
    ]


def _module_line(listing: Listing, line: str) -> str:
    if line.startswith("!llvm.module.flags"):
        flags = split_list(line, line.index("{") + 1)[0]
        kept = [key for key in flags if listing.elements(key)[1].strip('!"') in _KEPT_MODULE_FLAGS]
        return f"!llvm.module.flags = !{{{', '.join(kept)}}}"
    return re.sub(r', section "__[A-Z]+,[^"]*"', "", line)  # Mach-O's


def refuse_unsupported(listing: Listing, path: Path) -> None:
    for function in listing.definitions():
        for line in filter(_ANY_UNSUPPORTED.search, function.body):
            for pattern, cause in _UNSUPPORTED.items():
                if match := re.search(pattern, line):
                    raise InputError(
                        f"{path}: {listing.place(function, line)}: {cause.format(match[1])}; "
                        "write it in plain C, and compile without -march"
                    )
    for line in listing.top:
        if re.match(r"@\S+ = [a-z_ ]*ifunc ", line):
            raise InputError(
                f"{path}: {line.split()[0][1:]} picks its code by processor (ifunc); "
                "remove target_clones or the ifunc attribute"
            )


def _refuse_short_long_double(listing: Listing, path: Path) -> None:
    """Refuse library calls that take a long double.

    Apple's long double is a double, which the host's library would misread.
    """
    uses = [re.search(r' c"[^"]*(%[-+ #\d.*]*L[aefgAEFG])', line) for line in listing.top]
    for function in listing.declarations():
        if "double" in function.prototype():
            uses.append(re.fullmatch(r"(?!ceil$|llvm\.)(strtold|[a-z\d]+l)", function.name))
    if use := next(filter(None, uses), None):
        raise InputError(
            f"{path}: {use[1]} takes a long double, which is shorter on Apple's processors than "
            "on the host; pass the source instead of its IR"
        )


def _adapt_assembly(listing: Listing, path: Path) -> None:
    """Adapts inline assembly.

    Empty assembly is a barrier to the optimiser on any processor; the rest is foreign.
    """
    for function in listing.definitions():
        for index, line in enumerate(function.body):
            match = _ASSEMBLY.search(line)
            if match is None:
                continue
            constraints = re.sub(r",?~\{(dirflag|fpsr|flags|cc)\}", "", match[2]).lstrip(",")
            if match[1].strip() or re.search(
                r"[^-=*&~,|\dgimrX]", constraints.replace("{memory}", "")
            ):
                raise InputError(
                    f'{path}: {listing.place(function, line)}: the inline assembly "{match[1]}" '
                    "is for another processor; write it in plain C"
                )
            function.body[index] = line[: match.start(2)] + constraints + line[match.end(2) :]
    for line in [line for line in listing.top if line.startswith("module asm")]:
        # libstdc++'s <iostream> uses one only to make the linker pull in its initialiser.
        if "ios_base_library_init" not in line:
            raise InputError(f"{path}: `{line}` is for another processor; write it in plain C")
        listing.top.remove(line)


def _widen_long_double(listing: Listing) -> None:
    """x87's 80 bits become the host's 128, which have the same size, alignment and exponents."""

    def widen(match: re.Match[str]) -> str:
        if match[1]:
            exponent, fraction = struct.unpack(">HQ", bytes.fromhex(match[1]))
            bits = exponent << 112 | (fraction & (1 << 63) - 1) << 49
            return f"0xL{bits & (1 << 64) - 1:016X}{bits >> 64:016X}"
        return match[0] if match[0].startswith('"') else "fp128"

    def widen_line(line: str) -> str:
        return re.sub(r'"[^"]*"|\b0xK([0-9A-F]{20})|\bx86_fp80\b', widen, line)

    # The parser renames intrinsics whose suffix no longer fits their types.
    listing.top = [widen_line(line) for line in listing.top]
    for function in listing.functions.values():
        header = function.header
        header.before = widen_line(header.before)
        header.arguments = [widen_line(argument) for argument in header.arguments]
        function.body = [widen_line(line) if "x86_fp80" in line else line for line in function.body]
