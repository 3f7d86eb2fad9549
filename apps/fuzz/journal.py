"""A campaign's verdicts in a file, one JSON line each, so that it can be resumed or split."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from apps.fuzz.check import Verdict
from cgra.arch.errors import InputError


class Journal:
    """`choices` are the options that decide what a seed means. Processes may share the file."""

    def __init__(self, path: Path, choices: Mapping[str, object]) -> None:
        self.path, self.choices = path, json.loads(json.dumps(choices))

    def read(self) -> dict[int, Verdict]:
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        verdicts = {}
        for number, line in enumerate(lines, 1):
            try:
                entry = json.loads(line)
                choices, fields = entry["choices"], entry["verdict"]
                verdicts[entry["seed"]] = Verdict(**fields | {"reasons": tuple(fields["reasons"])})
            except (ValueError, KeyError, TypeError):
                raise InputError(f"{self.path}:{number}: not a verdict; remove the line") from None
            if choices != self.choices:
                raise InputError(f"{self.path}:{number}: made with other options; use another file")
        return verdicts

    def add(self, seed: int, verdict: Verdict) -> None:
        line = json.dumps({"seed": seed, "verdict": asdict(verdict), "choices": self.choices})
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab", buffering=0) as file:
            file.write(f"{line}\n".encode())
