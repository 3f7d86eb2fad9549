"""Gives Rust's IR what it expects of the standard library in order to panic and to allocate.

A panic prints its place and aborts, as with `-C panic=abort`. Any function of the library that
never returns is taken to be one, so no list has to follow rustc's releases.
"""

import re
from pathlib import Path

from cgra.frontend.lending import with_functions
from cgra.frontend.toolchain import run_clang, source_header_flags
from cgra.llvm.listing import NAME, Function, Listing, split_list, split_result

_RUNTIME = Path(__file__).with_suffix(".c")
_PERSONALITY = "rust_eh_personality"
_MANGLED = re.compile(r"_R[A-Z].*|_ZN.*17h[0-9a-f]{16}E")  # version 0, and the older scheme
_LIBRARY = re.compile(r"(?:\b|[_C]|^_ZN)(?:4core|5alloc|3std|7___rustc)|\$(?:core|alloc|std)\.\.")
_ALLOCATOR = re.compile(r"(?:^|___rustc\d+_)__rust_(alloc|alloc_zeroed|dealloc|realloc)$")
_MARKER = "__rust_no_alloc_shim_is_unstable"  # only there to make a link without std fail
_LOCATION = re.compile(r"(@\S+) = .* constant <\{ ptr, \[16 x i8\] \}> ")
_WITH_TEXT = ("panic", "panic_nounwind", "expect_failed", "unwrap_failed")
_NO_FORMATTING = "formatting needs Rust's standard library, which the host lacks"


def is_of_library(symbol: str) -> bool:
    return bool(_MANGLED.fullmatch(symbol) and _LIBRARY.search(symbol))


def with_rust(listing: Listing) -> Listing:
    missing = [
        function
        for function in listing.declarations()
        if is_of_library(function.name) or function.name.startswith(("__rust_", _PERSONALITY))
    ]
    if not missing:
        return listing
    located = _told_their_caller(listing)
    for number, function in enumerate(missing):
        if body := _body(listing, function, function.header.callee in located, number):
            _define(listing, function, body)
    for function in listing.definitions():  # nothing unwinds, so no unwinder is linked
        if _PERSONALITY in function.header.after:
            function.body = [re.sub(r"^  resume .*", "  unreachable", x) for x in function.body]
    marker = f"@{_MARKER} = external global i8"
    listing.top = [f"@{_MARKER} = internal global i8 0" if x == marker else x for x in listing.top]
    flags = ["-O2", "-std=c23", "-S", "-emit-llvm", *source_header_flags(cxx=False), str(_RUNTIME)]
    return Listing(with_functions(str(listing), run_clang(flags).decode()))


def _told_their_caller(listing: Listing) -> set[str]:
    """The functions whose last argument is a place in the source."""
    places = {found[1] for line in listing.top if (found := _LOCATION.match(line))}
    located = set()
    for function in listing.definitions():
        # The optimiser merges calls that differ only in their places.
        merging = (split_result(x) for x in function.body if re.search(" = (phi|select) ", x))
        merged = {result for result, rest in merging if places & set(re.findall(f"@{NAME}", rest))}
        for _, call in function.calls():
            last = call.arguments[-1].split()[-1] if call.arguments else ""
            if last in places or last in merged:
                located.add(call.callee)
    return located


def _types(function: Function) -> tuple[str, list[str]]:
    result, _, parameters = function.prototype().partition(" (")
    return result, split_list(parameters)[0]


def _body(listing: Listing, function: Function, is_located: bool, number: int) -> list[str]:
    """Nothing for a function that must come from another input."""
    result, kinds = _types(function)
    arguments = [f"{kind} %a{position}" for position, kind in enumerate(kinds)]
    if allocator := _ALLOCATOR.search(function.name):
        call = f"call {result} @__cgra_rust_{allocator[1]}({', '.join(arguments)})"
        return [call, "ret void"] if result == "void" else [f"%block = {call}", "ret ptr %block"]
    if _MARKER in function.name:
        return ["ret void"]
    path, place = source_path(function.name), arguments[-1] if is_located else "ptr null"
    if path == "std::process::exit":
        return ["call void @__cgra_rust_exit(i32 signext %a0)", "unreachable"]
    name = path.rpartition("::")[2]
    if name == "panic_bounds_check" and kinds[:2] == ["i64", "i64"]:
        return [f"call void @__cgra_rust_bounds({place}, i64 %a0, i64 %a1)", "unreachable"]
    if "noreturn" in listing.attributes_of(function.header) or function.name == _PERSONALITY:
        text = name.removeprefix("panic_const_") if name != "panic_fmt" else "panic!"
    elif "::fmt::" in f"{path}::":  # the messages of panics name these
        text = _NO_FORMATTING
    else:
        return []
    if name in _WITH_TEXT and kinds[:2] == ["ptr", "i64"]:
        message = "ptr %a0, i64 %a1"
    else:
        constant = f"@cgra.panic.{number}"
        listing.top.append(f'{constant} = private constant [{len(text)} x i8] c"{text}"')
        message = f"ptr {constant}, i64 {len(text)}"
    return [f"call void @__cgra_rust_panic({place}, {message})", "unreachable"]


def _define(listing: Listing, function: Function, body: list[str]) -> None:
    (result, kinds), header = _types(function), function.header
    header.before, header.after = f"define internal {result} ", ""
    header.arguments = [f"{kind} %a{position}" for position, kind in enumerate(kinds)]
    ends = ("noreturn", "cold", "noinline") * (body[-1] == "unreachable")
    listing.set_attributes(header, ("nounwind", *ends))
    function.body = [f"  {line}" for line in body]


def source_path(symbol: str) -> str:
    """`core::option::unwrap_failed`: the names in a symbol, up to any generic arguments."""
    names, at = [], 0
    # Hashes and references to earlier parts also have digits in them.
    token = re.compile(r"C?s[0-9a-zA-Z]*_|B[0-9a-zA-Z]*_|17h[0-9a-f]{16}E$|([1-9]\d{0,3})_?|.")
    while found := token.match(symbol, at):
        at = found.end()
        if found[1]:
            at -= found[0].endswith("_") and symbol.startswith("_ZN")
            names.append(re.sub(r"[^\w.$]", "", symbol[at : at + int(found[1])], flags=re.ASCII))
            at += int(found[1])
    return "::".join(names).replace("..", "::") or symbol
