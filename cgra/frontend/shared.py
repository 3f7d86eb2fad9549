"""What -shared and -r write: one object with the modules of many. Nothing is loaded at run time."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from cgra.arch.errors import InputError
from cgra.arch.files import decode_text, read_file
from cgra.frontend.compiler import unit_of
from cgra.frontend.modules import Module
from cgra.frontend.objects import Unit, with_units
from cgra.frontend.toolchain import run_clang

_MAX_SCRIPT_BYTES = 16 << 20


def joined_object(modules: Sequence[Module]) -> bytes:
    return _object([_unit(module) for module in modules])


def shared_library(modules: Sequence[Module], name: str, version_script: Path | None) -> bytes:
    """The modules of libraries that it uses are in it too, since a later link may not name them."""
    units, is_local = [], _local_symbols(version_script)
    for unit in map(_unit, modules):
        if not unit.library:
            hidden = [x for x in unit.symbols.strong if x in unit.symbols.hidden or is_local(x)]
            unit = replace(unit, library=name, symbols=replace(unit.symbols, hidden=tuple(hidden)))
        units.append(unit)
    return _object(units)


def _unit(module: Module) -> Unit:
    unit = module.unit
    if unit is None or unit.symbols != module.symbols:  # a source, or one with other names
        unit = replace(unit_of(module.name, module.read()), library=module.library)
    return unit


def _object(units: Sequence[Unit]) -> bytes:
    """Its symbols are for nm, and for an archive's index."""
    owners: dict[tuple[str, str], Unit] = {}
    for unit in units:
        for symbol in unit.symbols.strong:
            if (first := owners.setdefault((unit.library, symbol), unit)) is not unit:
                raise InputError(f"{unit.name}: {symbol} is already defined in {first.name}")
    names = dict.fromkeys(x for _, x in owners if re.fullmatch(r"[\w.$]+", x, re.ASCII))
    labels = "".join(f'.globl "{symbol}"\n"{symbol}": unimp\n' for symbol in names)
    return with_units(run_clang(["-x", "assembler", "-", "-c"], labels), units)


def _local_symbols(version_script: Path | None) -> Callable[[str], bool]:
    """C++ patterns match demangled names, so with any of those all C++ symbols stay visible."""
    content = read_file(version_script, _MAX_SCRIPT_BYTES) if version_script else b""
    text = re.sub(r"/\*.*?\*/|#[^\n]*", "", decode_text(content, "replace"), flags=re.DOTALL)
    patterns: dict[str, list[str]] = {"global": ["_Z*"] * ('"C++"' in text), "local": []}
    for node in re.findall(r"\{(.*?)\}", text, re.DOTALL):
        scope = "global"
        for word, end in re.findall(r'([^\s:;{}"]+)"?\s*([:;])', node):
            if end == ":" and word in patterns:
                scope = word
            else:
                patterns[scope].append(word)

    def matches(symbol: str, scope: str) -> bool:
        return any(fnmatchcase(symbol, pattern) for pattern in patterns[scope])

    return lambda symbol: matches(symbol, "local") and not matches(symbol, "global")
