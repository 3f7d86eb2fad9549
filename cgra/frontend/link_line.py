"""The linker's part of a C compiler's command line: libraries, and the options that pick code."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cgra.arch.errors import InputError
from cgra.arch.files import read_file
from cgra.frontend.command_line import File, expand_responses
from cgra.frontend.limits import MAX_INPUT_BYTES
from cgra.frontend.modules import Module, NativeError, is_linkable, modules_in
from cgra.frontend.toolchain import run_zig

# What is in these, or stands in for it, every program gets.
_BUILT_IN = re.compile(
    r"c|m|mvec|pthread|dl|rt|util|crypt|resolv|xnet|gcc(_s|_eh)?|atomic|ssp|unwind"
    r"|(std|sup)?c\+\+(abi|fs)?|g?omp|iomp5"
)
_LIBRARY_FILE = re.compile(r"lib([^.]+)\.(a|so(\.\d+)*)")
_WITH_VALUE = re.compile(
    r"[lLuzhRmOy]|library(-path)?|undefined|require-defined|wrap|version-script|soname|Map"
    r"|rpath(-link)?|dynamic-(list|linker)|exclude-libs|dependency-file|out-implib|plugin(-opt)?"
)
_JOINED = re.compile(r"-([lL])(.+)")
_STATIC = {"Bstatic": True, "dn": True, "static": True, "Bdynamic": False, "dy": False}
_LAYING_OUT = re.compile(r"T.*|script|defsym|e|entry|section-start|b|format|oformat|init|fini")


@dataclass
class Link:
    modules: list[Module] = field(default_factory=list)
    roots: list[str] = field(default_factory=list)  # what -u asks for
    wrapped: list[str] = field(default_factory=list)
    first_wins: bool = False  # of several definitions
    keeps_all: bool = False  # also the functions that main cannot reach
    version_script: Path | None = None


def read_link(items: Sequence[File | str], compile_source: Callable[[File], Module | None]) -> Link:
    """`compile_source` gives None for a file that is no source."""
    options = list(_options(items))
    folders = [
        Path(x[1]) for x in options if isinstance(x, tuple) and x[0] in ("L", "library-path")
    ]
    link, is_whole, is_static = Link(), False, False

    def add(modules: Sequence[Module]) -> None:
        link.modules += [replace(x, is_optional=False) if is_whole else x for x in modules]

    for option in options:
        match option:
            case File():
                module = compile_source(option)
                add([module] if module else _file(Path(option.name)))
            case ("l" | "library", name):
                add(_library(name, folders, is_static))
            case ("u" | "undefined" | "require-defined", symbol):
                link.roots.append(symbol)
            case ("wrap", symbol):
                link.wrapped.append(symbol)
            case ("whole-archive" | "no-whole-archive" as name, _):
                is_whole = name == "whole-archive"
            case ("allow-multiple-definition", _) | ("z", "muldefs"):
                link.first_wins = True
            case ("no-gc-sections", _):
                link.keeps_all = True
            case ("version-script", script):
                link.version_script = Path(script)
            case (name, _) if name in _STATIC:
                is_static = _STATIC[name]
    return link


def _options(items: Sequence[File | str]) -> Iterator[File | tuple[str, str]]:
    """Each file, and each option without its dashes and with its value."""
    expanded = ([x] if isinstance(x, File) else expand_responses([x]) for x in items)
    rest, unchecked = (item for part in expanded for item in part), []
    for item in rest:
        if isinstance(item, File) or not item.startswith("-"):
            yield item if isinstance(item, File) else File(item)
            continue
        joined = _JOINED.fullmatch(item)
        name, equals, value = (joined[1], "=", joined[2]) if joined else item.partition("=")
        name = name.lstrip("-")
        if _LAYING_OUT.fullmatch(name):
            raise InputError(f"{item}: the simulator lays the program out; link without it")
        if not _WITH_VALUE.fullmatch(name):
            unchecked.append(item)
        elif not equals:
            if (following := next(rest, None)) is None:
                raise InputError(f"{item}: its value is missing")
            value = following.name if isinstance(following, File) else following
        yield name, value
    # Configure scripts try the flags of other systems' linkers, and must be told no.
    if unchecked and (result := run_zig(["ld.lld", *unchecked, "--version"])).returncode != 0:
        complaint = result.stderr.decode(errors="replace").split("\n")[0]
        raise InputError(f"linker: {complaint.partition('error: ')[2]}")


def _file(path: Path) -> Sequence[Module]:
    """CMake names the system's own libm.so by its path."""
    library = _LIBRARY_FILE.fullmatch(path.name)
    try:
        return _built(path)
    except NativeError:
        if library and _BUILT_IN.fullmatch(library[1]):
            return []
        raise


def _built(path: Path) -> Sequence[Module]:
    content = read_file(path, MAX_INPUT_BYTES)
    if is_linkable(content) or content.startswith(b"BC"):
        return modules_in(path, content)
    if re.search(rb"\b(GROUP|INPUT) ?\(", content[:1000]):
        raise NativeError(f"{path}: it is a linker script; build the library with cgra-cc")
    raise InputError(f"{path}: unknown kind of input; expected source, an object or a library")


def _library(name: str, folders: Sequence[Path], is_static: bool) -> Sequence[Module]:
    files = [name[1:]] if name.startswith(":") else [f"lib{name}.so", f"lib{name}.a"][is_static:]
    native = None
    for path in (folder / file for folder in folders for file in files):
        try:
            if os.path.isfile(path):
                return _built(path)
        except NativeError as error:  # as linkers pass over a library for another processor
            native = native or error
    if _BUILT_IN.fullmatch(name):
        return []
    searched = f"in {', '.join(map(str, folders))}" if folders else "without -L"
    raise native or InputError(
        f"-l{name}: there is no {' or '.join(files)} {searched}. The system's libraries are not "
        "for the host: build this one from source with cgra-cc, and give its folder with -L"
    )
