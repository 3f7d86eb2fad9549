"""Reading machine files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from cgra.arch.machine import Machine


def _merge(base: Any, change: Any) -> Any:
    if isinstance(base, dict) and isinstance(change, dict):
        return base | {key: _merge(base.get(key), value) for key, value in change.items()}
    return change


def _read(name: str | Path) -> Any:
    path = Path(name) if Path(name).is_file() else Path(__file__).with_name(f"{name}.yaml")
    fields = yaml.safe_load(path.read_text())
    return _merge(_read(fields.pop("extends")), fields) if "extends" in fields else fields


def load_machine(name: str | Path, overrides: Sequence[str] = ()) -> Machine:
    """The machine at a path or with a shipped name, after `key=value` overrides."""
    fields = _read(name)
    for override in overrides:
        key, text = override.split("=", 1)
        value = yaml.safe_load(text)
        for part in reversed(key.split(".")):
            value = {part: value}
        fields = _merge(fields, value)
    return Machine.model_validate(fields)
