"""The modules that cgra-compile's inputs stand for."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cgra.arch.errors import InputError
from cgra.arch.files import read_file
from cgra.frontend.database import is_database
from cgra.frontend.limits import MAX_INPUT_BYTES
from cgra.frontend.load import load_input
from cgra.frontend.modules import Module, is_linkable, module_of, modules_in
from cgra.frontend.project import Project
from cgra.frontend.selection import defined_in, select, symbols_named, texts_of
from cgra.frontend.source import NOTE


def load_inputs(
    paths: Sequence[Path],
    includes: Sequence[str | Path],
    defines: Sequence[str],
    function: str | None,
) -> list[tuple[Path, str]]:
    """The name and the IR of each module that goes into the program."""
    project = Project([path for path in paths if is_database(path)])
    files = [path for path in paths if not is_database(path)]
    modules = [x for path in files if not project.has(path) for x in _in(path, includes, defines)]
    named = [path for path in files if project.has(path)]
    has_start = bool(named) or not all(module.is_optional for module in modules)
    modules += project.compile(named, has_start, includes, defines)

    roots = symbols_named(function, defined_in(modules))
    if not (has_start and len(project.programs) > 1):
        roots.append("main")
    chosen = select(modules, roots, project.choose)
    if not has_start and set(roots).isdisjoint(defined_in(chosen)):
        chosen = _whole_library(modules)
    if not chosen:
        raise InputError(f"{', '.join(map(str, paths))}: no function is defined")
    (path, text), *others = texts_of(chosen)
    return [(path, text + "".join(f"{NOTE}{note}\n" for note in project.notes(chosen))), *others]


def _in(path: Path, includes: Sequence[str | Path], defines: Sequence[str]) -> Sequence[Module]:
    if os.path.isfile(path) and is_linkable(content := read_file(path, MAX_INPUT_BYTES)):
        return modules_in(path, content)
    return [module_of(str(path), load_input(path, includes, defines))]


def _whole_library(modules: Sequence[Module]) -> list[Module]:
    """Nothing says what is needed, so any function may be called. A build may have it twice."""
    distinct = {(module.name, module.symbols.strong): module for module in reversed(modules)}
    return select([replace(x, is_optional=False) for x in reversed(distinct.values())], ())
