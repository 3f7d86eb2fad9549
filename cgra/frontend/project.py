"""One program out of the files of a build, which a compilation database lists without any link."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cgra.arch.errors import InputError
from cgra.frontend.database import ForeignError, compile_entries, read_database
from cgra.frontend.modules import Module, module_of

_LISTED = 8


class Project:
    def __init__(self, databases: Sequence[Path]) -> None:
        self._where = ", ".join(map(str, databases))
        self._entries = [entry for path in databases for entry in read_database(path)]
        self._modules: list[Module] = []
        self._left_out: list[str] = []
        self.programs: set[str] = set()  # the files that define main

    def has(self, path: Path) -> bool:
        return any(str(entry.source) == os.path.realpath(path) for entry in self._entries)

    def compile(
        self,
        named: Sequence[Path],
        has_start: bool,
        includes: Sequence[str | Path],
        defines: Sequence[str],
    ) -> list[Module]:
        """Those that are `named` must be linked. With a start, others need not even compile."""
        wanted = {Path(os.path.realpath(path)) for path in named}
        outcomes = compile_entries(self._entries, includes, defines)
        for entry, outcome in zip(self._entries, outcomes, strict=True):
            if isinstance(outcome, str):
                is_optional = entry.source not in wanted
                self._modules.append(module_of(entry.name, outcome, is_optional, is_built=True))
                wanted.discard(entry.source)
            elif outcome is not None:
                if entry.source in wanted or not (has_start or isinstance(outcome, ForeignError)):
                    raise outcome
                lines = str(outcome).split("\n")
                cause = next((line for line in lines if "error: " in line), lines[0])
                self._left_out.append(f"{entry.name} is left out: {cause}")
        self.programs = {x.name for x in self._modules if "main" in x.symbols.defined}
        # A file that only registers itself belongs to the program, if there is just one.
        met = set()
        for number, module in enumerate(self._modules):
            if module.symbols.runs_itself and len(self.programs) < 2 and module.name not in met:
                self._modules[number] = replace(module, is_optional=False)
            met.add(module.name)
        return self._modules

    def choose(self, symbol: str, candidates: Sequence[Module]) -> Module:
        """The first, but the files of a build have no order as archives have."""
        if candidates[0] not in self._modules:
            return candidates[0]
        rivals = [x for x in candidates if symbol in x.symbols.strong]
        rivals = [x for x in rivals if x.name not in self.programs] or rivals
        if len(names := list(dict.fromkeys(rival.name for rival in rivals))) > 1:
            shown = ", ".join(names[:_LISTED]) + ", ..." * (len(names) > _LISTED)
            raise InputError(
                f"{self._where}: {symbol} is defined in {shown}; "
                "add the one that you mean to the inputs"
            )
        return (rivals or candidates)[0]

    def notes(self, chosen: Sequence[Module]) -> list[str]:
        notes, taken = list(self._left_out), {module.name: module for module in chosen}
        for module in self._modules:
            twin, own = taken.get(module.name), module.symbols.strong
            if twin is None and module.symbols.runs_itself and module.name not in self.programs:
                notes.append(f"{module.name} is left out, with its constructors: nothing needs it")
            elif twin and twin.symbols.strong == own and twin.read() != module.read():
                notes.append(f"{module.name} is compiled in several ways; the first is taken")
        return list(dict.fromkeys(notes))
