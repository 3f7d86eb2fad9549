"""Reads a program that is to run for real, on x86-64 with glibc, into one clean module."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cgra.arch.errors import InputError, blaming
from cgra.frontend.clean import clean_up
from cgra.frontend.float_environment import constrain
from cgra.frontend.load import parse_module
from cgra.frontend.mathematics import purify_mathematics, split_sincos
from cgra.frontend.openmp import with_openmp
from cgra.frontend.read import keep_only_line_tables, link
from cgra.frontend.retarget import refuse_unsupported, set_target
from cgra.frontend.toolchain import NATIVE_TRIPLE
from cgra.llvm.listing import Listing, split_list, unquote

_LAYOUT = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
_FOREIGN_TRIPLE = re.compile(r'target triple = "(?!(?:x86_64|amd64)-(?:\w+-)?linux(?:-gnu)?")(.+)"')
_CXX_LIBRARY = re.compile(r"@(_Z|__cxa_(?!atexit|finalize)|__gxx_)")


@dataclass(frozen=True)
class NativeSource:
    text: str
    libraries: tuple[str, ...]  # the file names of the shared ones that it is known to need


def read_native(modules: Sequence[tuple[Path, str]]) -> NativeSource:
    paths, libraries = [path for path, _ in modules], []
    listings = [Listing(text) for _, text in modules]
    for path, listing in zip(paths, listings, strict=True):
        if foreign := next(filter(None, map(_FOREIGN_TRIPLE.match, listing.top)), None):
            raise InputError(
                f"{path}: IR for {foreign[1]} cannot become an x86-64 program; compile it with "
                "--target=x86_64-linux-gnu, or pass the source"
            )
        refuse_unsupported(listing, path)
        libraries += _needed(listing)
        set_target(listing, NATIVE_TRIPLE, _LAYOUT)
    linked, where = with_openmp(link(paths, listings)), ", ".join(map(str, paths))
    if not linked.definitions():
        raise InputError(f"{where}: no function is defined")
    if any(_CXX_LIBRARY.match(function.header.callee) for function in linked.declarations()):
        libraries += ["libstdc++.so.6"]
    split_sincos(linked)
    purify_mathematics(linked)
    keep_only_line_tables(linked)
    with blaming(f"{where}: LLVM cannot optimise it"):
        text = clean_up(constrain(str(parse_module(str(linked)))), None)
    return NativeSource(text, tuple(libraries))


def _needed(listing: Listing) -> list[str]:
    lines = (line for line in listing.top if line.startswith("!llvm.dependent-libraries"))
    keys = (key for line in lines for key in split_list(line, line.index("{") + 1)[0])
    names = (unquote(listing.elements(key)[0].removeprefix("!")) for key in keys)
    return [name if ".so" in name else f"lib{name}.so" for name in names]
