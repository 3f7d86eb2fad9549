"""Takes a profile from a run of an instrumented build on the host, and reads one back."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt

from cgra.arch.errors import InputError
from cgra.arch.fabric import Fabric
from cgra.arch.files import read_file
from cgra.codegen.host.build import build_host
from cgra.codegen.promises import drop_promises
from cgra.frontend.operations import with_bodies, with_operations
from cgra.frontend.read import Source
from cgra.llvm.flow import Flow
from cgra.llvm.module import Function, Module
from cgra.llvm.profile import Profile
from cgra.llvm.reader import read_module
from cgra.llvm.sites import compiled_functions
from cgra.sim.run import words_after_run

_TABLE = "__cgra_profile"
_LARGEST_FILE = 1 << 27
# What no arithmetic on other values gives.
_SOURCES = ("load", "phi", "call", "extractvalue")
_LOWEST = -(1 << 63)
# A value has two words: its largest, and the complement of its smallest. Both start at the lowest.
_HELPERS = f"""
define internal void @__cgra_count(i64 %slot) alwaysinline {{
  %at = getelementptr i64, ptr @{_TABLE}, i64 %slot
  %old = load i64, ptr %at
  %new = add i64 %old, 1
  store i64 %new, ptr %at
  ret void
}}
define internal void @__cgra_raise(i64 %slot, i64 %value) alwaysinline {{
  %at = getelementptr i64, ptr @{_TABLE}, i64 %slot
  %old = load i64, ptr %at
  %new = call i64 @llvm.smax.i64(i64 %old, i64 %value)
  store i64 %new, ptr %at
  ret void
}}
"""


class _Stored(BaseModel):
    schema_: Literal[1] = Field(alias="schema")
    program: str
    runs: dict[str, dict[str, NonNegativeInt]]
    ranges: dict[str, dict[str, tuple[int, int]]]


def _digest(module: Module) -> str:
    """Of the code alone, so that a comment or another folder does not outdate a profile."""
    lines = (module.lines[n] for function in module.functions.values() for n in function.lines[1:])
    return hashlib.sha256(re.sub(r", ![\w.]+ !\d+", "", "\n".join(lines)).encode()).hexdigest()


def read_profile(path: Path, module: Module) -> Profile:
    try:
        stored = _Stored.model_validate(json.loads(read_file(path, _LARGEST_FILE)))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}:{error.colno}: not JSON: {error.msg}") from None
    except (ValueError, RecursionError):
        raise InputError(f"{path}: not a profile; --write-profile makes one") from None
    if stored.program != _digest(module):
        raise InputError(
            f"{path}: a profile of another program, or with other -D or --function; write it again"
        )
    return Profile(stored.runs, stored.ranges)


def take_profile(source: Source, fabric: Fabric, **request: Any) -> dict[str, Any]:
    """As JSON data. `request` says how the program runs."""
    module = read_module(with_operations(source, fabric).clean)
    lines, start = list(module.lines), list[int]()
    runs: dict[tuple[str, str], int] = {}
    ranges: dict[tuple[str, str], int] = {}
    for name in sorted(compiled_functions(module, source.function)):
        function = module.functions[name]
        for label, block in function.blocks.items():
            line = next(x.line for x in block.instructions if x.op not in ("phi", "landingpad"))
            runs[name, label] = len(start)
            lines[line] = f"  call void @__cgra_count(i64 {len(start)})\n{lines[line]}"
            start.append(0)
        for value, type_, line in _watched(function):
            ranges[name, value] = slot = len(start)
            wide = f"add i64 {value}, 0" if type_ == "i64" else f"sext {type_} {value} to i64"
            lines[line] = (
                f"  %cgra.any{slot} = {wide}\n  %cgra.seen{slot} = freeze i64 %cgra.any{slot}\n"
                f"  %cgra.not{slot} = xor i64 %cgra.seen{slot}, -1\n"
                f"  call void @__cgra_raise(i64 {slot}, i64 %cgra.seen{slot})\n"
                f"  call void @__cgra_raise(i64 {slot + 1}, i64 %cgra.not{slot})\n{lines[line]}"
            )
            start += [_LOWEST] * 2
    table = ", ".join(f"i64 {word}" for word in start)
    lines += [f"@{_TABLE} = global [{len(start)} x i64] [{table}]", _HELPERS]
    drop_promises(module, compiled_functions(module, source.function), lines)
    words = (
        words_after_run(
            build_host(with_bodies("\n".join(lines), fabric)), _TABLE, len(start), **request
        )
        if start
        else []
    )
    found: dict[str, dict[str, dict[str, Any]]] = {
        "runs": defaultdict(dict),
        "ranges": defaultdict(dict),
    }
    for (name, label), slot in runs.items():
        found["runs"][name] |= {label: words[slot]} if words[slot] else {}
    for (name, value), slot in ranges.items():
        if words[slot] > _LOWEST:
            found["ranges"][name][value] = ~words[slot + 1], words[slot]
    return {"schema": 1, "program": _digest(module), **found}


def _watched(function: Function) -> Iterator[tuple[str, str, int]]:
    """The integers that may be sizes, each with its type and the line before which it is known."""
    innermost = [loop for loop in Flow(function).all_loops() if not loop.children]
    repeated = {label for loop in innermost for label in loop.blocks}
    first = next(function.instructions()).line
    found = [(parameter.name, parameter.type.text, first) for parameter in function.parameters]
    for label, block in function.blocks.items():
        for position, value in enumerate(block.instructions):
            operands = (function.definitions.get(operand.name) for operand in value.operands)
            moves = label in repeated and any(x and x.block in repeated for x in operands)
            if value.op in _SOURCES and value.understood and not moves:
                later = (
                    x
                    for x in block.instructions[position + 1 :]
                    if x.op not in ("phi", "landingpad")
                )
                found.append((value.name, value.type.text, next(later).line))
    yield from (entry for entry in found if entry[0] and entry[1] in ("i8", "i16", "i32", "i64"))
