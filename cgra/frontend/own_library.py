"""Puts the math library in libm/ in the place of the C library's, where a loop calls that.

The whole module then uses it, so a function gives the same bits on the host and on the array. The
baseline keeps the C library.
"""

import hashlib
import re
from functools import cache
from importlib.metadata import version
from pathlib import Path

from cgra.arch.cache import cache_folder
from cgra.arch.files import write_file
from cgra.frontend.float_environment import FloatEnvironment
from cgra.frontend.lending import with_functions
from cgra.frontend.toolchain import SCALAR_FLAGS, run_clang
from cgra.llvm.listing import Listing, split_list
from cgra.llvm.reader import read_module
from cgra.llvm.sites import find_sites

FOLDER = Path(__file__).with_name("libm")
_PREFIX = "__cgra_"
_FLAGS = ("-O2", "-std=c++20", "-fno-exceptions", "-ffp-contract=off", "-fno-math-errno")
_NAMES = "|".join(re.findall(r"BOTH\([A-Z]+, (\w+)\)", (FOLDER / "libm.cpp").read_text()))
_FUNCTION = re.compile(
    rf"@(?:(?P<plain>(?:{_NAMES})f?)|llvm\.(?P<name>{_NAMES})\.(?:v(?P<lanes>\d+))?f(?P<bits>32|64)"
    r"(?:\.(?:v\d+)?i32)?)(?![-\w$.])"
)
_REMAINDER = re.compile(r"= frem (?:[a-z]+ )*?(float|double) (.*)")


def with_own_library(text: str, measured: str | None) -> str | None:
    """None if no loop calls it. It is right only when rounding to nearest, and raises any flags."""
    if not (_FUNCTION.search(text) or _REMAINDER.search(text)):
        return None
    if FloatEnvironment.of(text) != FloatEnvironment(None, None):
        return None
    module = read_module(text)
    repeated = "\n".join(
        x.text for site in find_sites(module, measured) for x in site.instructions()
    )
    listing = Listing(text)
    replaced = _replacements(listing)
    calls = (found[0] for found in _FUNCTION.finditer(repeated))
    if replaced.keys().isdisjoint(calls) and not _REMAINDER.search(repeated):
        return None
    for name in replaced:
        del listing.functions[name]
    for function in listing.definitions():
        function.body = [_REMAINDER.sub(_as_call, line) for line in function.body]
    lines = str(listing).split("\n")
    renamed = "\n".join(
        line if ' c"' in line else _FUNCTION.sub(lambda x: replaced.get(x[0], x[0]), line)
        for line in lines
    )
    return with_functions(renamed, _library())


def _replacements(listing: Listing) -> dict[str, str]:
    """Ours for each declared function that has the library's types. Vectors go lane by lane."""
    replaced, ours = {}, Listing(_library()).functions
    for function in listing.declarations():
        found = _FUNCTION.fullmatch(function.header.callee)
        if not found or found["name"] == "sincos":
            continue
        own = f"@{_PREFIX}{found['plain'] or found['name'] + 'f' * (found['bits'] == '32')}"
        if found["lanes"]:
            replaced[found[0]] = f"{own}.v{found['lanes']}"
            listing.add_functions(_lanewise(own, int(found["lanes"]), ours[own].prototype()))
        elif function.prototype() == ours[own].prototype():
            replaced[found[0]] = own
    return replaced


def _lanewise(own: str, lanes: int, prototype: str) -> str:
    result, *kinds = re.findall(r"\w+", prototype)
    whole, body = "poison", []
    for lane in range(lanes):
        parts = [f"{kind} %a{n}.{lane}" for n, kind in enumerate(kinds)]
        body += [
            f"%a{n}.{lane} = extractelement <{lanes} x {kind}> %a{n}, i32 {lane}"
            for n, kind in enumerate(kinds)
        ]
        body += [
            f"%r{lane} = call {result} {own}({', '.join(parts)})",
            f"%v{lane} = insertelement <{lanes} x {result}> {whole}, {result} %r{lane}, i32 {lane}",
        ]
        whole = f"%v{lane}"
    parameters = ", ".join(f"<{lanes} x {kind}> %a{n}" for n, kind in enumerate(kinds))
    head = f"define internal <{lanes} x {result}> {own}.v{lanes}({parameters}) {{"
    return "\n  ".join([head, *body, f"ret <{lanes} x {result}> {whole}"]) + "\n}"


def _as_call(remainder: re.Match[str]) -> str:
    kind, (a, b, *attachments) = remainder[1], split_list(remainder[2])[0]
    call = f"= call {kind} @{_PREFIX}fmod{'f' * (kind == 'float')}({kind} {a}, {kind} {b})"
    return ", ".join([call, *attachments])


@cache
def _library() -> str:
    sources = b"".join(path.read_bytes() for path in (Path(__file__), *sorted(FOLDER.iterdir())))
    path = (
        cache_folder(f"host-{version('ziglang')}")
        / f"libm-{hashlib.sha256(sources).hexdigest()[:16]}.ll"
    )
    if not path.exists():
        flags = [*_FLAGS, *SCALAR_FLAGS, "-mllvm", "-inline-threshold=100000", "-S", "-emit-llvm"]
        write_file(path, run_clang([*flags, str(FOLDER / "libm.cpp")]))
    return path.read_text()
