"""Reading a study file, with errors that give the line and the key."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cgra.arch.document import MAX_DOCUMENT_BYTES, parse_document
from cgra.arch.errors import InputError, blaming
from cgra.arch.files import read_file
from cgra.arch.loader import ImpossibleMachine, find_machine
from cgra.arch.machine import Machine
from cgra.arch.problems import likely_fix
from cgra.driver.added_passes import added_passes
from cgra.driver.mappers import mapper_of
from cgra.driver.options import Options
from cgra.driver.plugins import find_plugin
from cgra.explore.coefficients import load_coefficients
from cgra.explore.fields import Field
from cgra.explore.study import COSTS, MERITS, Axis, Change, Choice, Program, Search, Study

MAX_DESIGNS = 100_000
MAX_VALUES = 1024  # of one axis

_KEYS = (
    *("machine", "set", "options", "programs", "sweep", "search", "rank"),
    *("timeout", "coefficients"),
)
_PROGRAM_KEYS = ("inputs", "name", "options", "arguments", "files", "stdin", "call", "input")
_OPTIONS: dict[str, Callable[[Field], object]] = {
    "function": Field.text,
    "includes": Field.texts,
    "defines": Field.texts,
    "sizes": Field.texts,
    "loops": Field.texts,
    "disable": Field.texts,
    "offload": lambda each: each.text().lower(),
    "reassociate": Field.truth,
    "seed": Field.whole,
    "effort": Field.number,
    "mapper": Field.text,
    "plugins": Field.texts,
    "ii": lambda each: None if each.node.value is None else each.whole(1),
}
_DEFAULT_TIMEOUT_SECONDS = 600
_MAX_TIMEOUT_SECONDS = 1_000_000


def read_study(path: Path) -> Study:
    root = Field(parse_document(read_file(path, MAX_DOCUMENT_BYTES), str(path)))
    top, folder = root.entries(_KEYS, required=["programs"]), path.parent
    common = Change(find_machine("1024pe", Path()))
    for key in ("machine", "options"):
        common = common.then(_change(key, top[key], folder)) if key in top else common
    if "set" in top:
        common = common.then(_changes(top["set"], folder))
    axes = top["sweep"].entries() if "sweep" in top else {}
    timeout, coefficients = top.get("timeout"), top.get("coefficients")
    merit = top["rank"].choice(MERITS) if "rank" in top else MERITS[0]
    study = Study(
        folder.absolute(),
        common,
        _programs(top["programs"], folder),
        tuple(_axis(name, each, folder) for name, each in axes.items()),
        _search(top["search"], merit) if "search" in top else None,
        timeout.number(0.001, _MAX_TIMEOUT_SECONDS) if timeout else _DEFAULT_TIMEOUT_SECONDS,
        load_coefficients(folder / _file(coefficients, folder) if coefficients else None),
        merit,
    )
    if study.search is None and study.size > MAX_DESIGNS:
        raise top["sweep"].error(
            f"{study.size:,} designs pass the limit of {MAX_DESIGNS:,}; add `search: {{budget: N}}`"
        )
    _check_values(study)
    return study


def _check_values(study: Study) -> None:
    """A value that its field cannot take is a mistake. Values that clash only spoil a design."""
    first = (0,) * len(study.axes)
    for choice in dict.fromkeys([first, *_one_step_from(first, study.axes)]):
        for program in study.programs:
            with blaming(program.place):
                mapper_of(study.options(choice, program))
        try:
            study.machine(choice)
        except ImpossibleMachine:
            continue


def _one_step_from(choice: Choice, axes: Sequence[Axis]) -> Iterator[Choice]:
    for position, axis in enumerate(axes):
        for number in range(len(axis.labels)):
            yield (*choice[:position], number, *choice[position + 1 :])


def _changes(changes: Field, folder: Path) -> Change:
    total = Change()
    for key, value in changes.entries().items():
        total = total.then(_change(key, value, folder))
    return total


def _change(key: str, value: Field, folder: Path) -> Change:
    """`key` is `machine`, `options`, one option, or a field of the machine."""
    first, *rest = key.split(".")
    if key == "machine":
        return Change(find_machine(value.text(), folder, f"{value.node.place}: {value.key}: "))
    if first not in ("options", *Machine.model_fields):
        known = ("machine", "options", *Machine.model_fields)
        raise value.error(f"neither a field of the machine nor an option; {_key_fix(first, known)}")
    node = value.node
    for part in reversed(rest):
        node = replace(node, value={part: node})
    if first != "options":
        return Change(layers=(replace(node, value={first: node}),))
    entries = Field(node, first if rest else value.key).entries(_OPTIONS)
    return Change(options={name: _option(name, each, folder) for name, each in entries.items()})


def _key_fix(name: str, known: Sequence[str]) -> str:
    if name in _OPTIONS:
        return f"did you mean 'options.{name}'?"
    for section, kind in Machine.model_fields.items():
        if name in getattr(kind.annotation, "model_fields", ()):
            return f"did you mean '{section}.{name}'?"
    return likely_fix(name, known)


def _option(name: str, given: Field, folder: Path) -> Any:
    value: Any = _OPTIONS[name](given)
    try:
        if name == "plugins":
            value = tuple(find_plugin(each, folder) for each in value)
            added_passes(value)
        Options(**{name: value})
    except InputError as error:
        raise given.error(re.sub(r"^--\w+: ", "", str(error))) from None
    return value


def _axis(name: str, given: Field, folder: Path) -> Axis:
    """A list or a range of one key's values, or named alternatives that each set several keys."""
    entries = given.entries() if given.is_mapping else {}
    if "from" in entries or "to" in entries:
        values = _range(given)
    elif given.is_mapping and name.split(".")[0] not in ("options", *Machine.model_fields):
        if not entries:
            raise given.error("has no alternatives")
        return Axis(name, tuple(entries), tuple(_changes(e, folder) for e in entries.values()))
    elif given.is_mapping:
        raise given.error(f"expected a list or a range; write a field's key as {name}.FIELD")
    else:
        values = given.several()
    if not 1 <= len(values) <= MAX_VALUES:
        raise given.error(f"has {len(values):,} values; an axis takes 1 to {MAX_VALUES:,}")
    labels = [value.label() for value in values]
    for number, value in enumerate(values):
        if labels[number] in labels[:number]:
            raise value.error(f"{labels[number]} is listed twice; keep one")
    return Axis(name, tuple(labels), tuple(_change(name, value, folder) for value in values))


def _range(given: Field) -> list[Field]:
    entries = given.entries(("from", "to", "step", "times"), required=("from", "to"))
    if "step" in entries and "times" in entries:
        raise given.error("give either step or times")
    times = entries["times"].whole(2) if "times" in entries else 1
    step = entries["step"].whole(1) if "step" in entries else int(times == 1)
    value = entries["from"].whole(int(times > 1))
    last, values = entries["to"].whole(value), list[Field]()
    while value <= last:
        if len(values) == MAX_VALUES:
            raise given.error(f"has more than the limit of {MAX_VALUES:,} values")
        values.append(replace(given, node=replace(given.node, value=str(value))))
        value = value * times + step
    return values


def _file(given: Field, folder: Path) -> Path:
    """The name, as written, of a file that can be read."""
    path = folder / given.text()
    try:
        path.open("rb").close()
    except OSError as error:
        raise given.error(f"{path}: cannot read: {error.strerror}") from None
    return Path(given.text())


def _programs(given: Field, folder: Path) -> tuple[Program, ...]:
    programs: dict[str, Program] = {}
    for element in given.several():
        program = _program(element, folder)
        if other := programs.get(program.name):
            raise element.error(f"{other.place} is also called {program.name!r}; give one a `name`")
        programs[program.name] = program
    if not programs:
        raise given.error("the list is empty")
    return tuple(programs.values())


def _program(given: Field, folder: Path) -> Program:
    entries = given.entries(_PROGRAM_KEYS, ["inputs"]) if given.is_mapping else {"inputs": given}

    def paths(key: str) -> tuple[Path, ...]:
        return (
            tuple(_file(element, folder) for element in entries[key].several())
            if key in entries
            else ()
        )

    inputs, files = paths("inputs"), paths("files")
    if not inputs:
        raise entries["inputs"].error("the list is empty")
    if len({path.name for path in files}) < len(files):
        raise entries["files"].error("two have one name, and all are copied into one folder")
    return Program(
        name=entries["name"].text() if "name" in entries else inputs[0].stem,
        place=given.node.place,
        inputs=inputs,
        change=_change("options", entries["options"], folder) if "options" in entries else Change(),
        arguments=entries["arguments"].texts() if "arguments" in entries else (),
        files=files,
        stdin=_file(entries["stdin"], folder) if "stdin" in entries else None,
        call=entries["call"].text() if "call" in entries else None,
        input=_file(entries["input"], folder) if "input" in entries else None,
    )


def _search(given: Field, merit: str) -> Search:
    entries = given.entries(("budget", "seed", "parallel", "objectives"), required=["budget"])
    search = Search(entries["budget"].whole(1, MAX_DESIGNS), objectives=(merit, *COSTS))
    if "seed" in entries:
        search = replace(search, seed=entries["seed"].whole(0, (1 << 31) - 1))
    if "parallel" in entries:
        search = replace(search, parallel=entries["parallel"].whole(1, MAX_DESIGNS))
    if "objectives" in entries:
        names = [x.choice((*MERITS, *COSTS)) for x in entries["objectives"].several()]
        if not names:
            raise entries["objectives"].error("the list is empty")
        search = replace(search, objectives=tuple(dict.fromkeys(names)))
    return search
