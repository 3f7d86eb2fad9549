"""Reads a compile_commands.json, and compiles each of its entries for the host.

The format is at https://clang.llvm.org/docs/JSONCompilationDatabase.html.
"""

import json
import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from cgra.arch.errors import InputError, blaming
from cgra.arch.files import read_text
from cgra.frontend.command_line import (
    File,
    as_argument,
    expand_responses,
    parse_command_line,
    split_words,
)
from cgra.frontend.compiler import CompileError, Job, language_for
from cgra.frontend.load import as_input
from cgra.frontend.source import NOTE
from cgra.progress import track

_MAX_BYTES = 64 << 20
_MOST_THREADS = 8
_MESSAGE_LINES = 30
_UNKNOWN_FLAG = re.compile(r"error: (?:unknown argument:?|unsupported option) '([^']*)'")
# The build made these with its own compiler. CMake also names their headers with -include.
_PRECOMPILED = re.compile(r"-include-pch|-emit-pch|.*\.[gp]ch")
# They change nothing that a program computes, and may refuse what its own compiler took.
_CHECKING = re.compile(
    r"-Werror.*|-pedantic-errors|-f(sanitize|profile|test-coverage).*|--?coverage|-pg?"
)


class ForeignError(InputError):
    """A file is in a language that we do not read."""


class _Fields(BaseModel):
    directory: str
    file: str
    arguments: list[str] | None = None
    command: str | None = None


@dataclass(frozen=True)
class Entry:
    place: str
    folder: Path
    source: Path  # with no links in it
    words: tuple[str, ...]

    @property
    def name(self) -> str:
        """The source, as the user would type it."""
        return min(os.path.relpath(self.source), str(self.source), key=len)


def is_database(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def read_database(path: Path) -> list[Entry]:
    try:
        value = json.loads(read_text(path, _MAX_BYTES))
        listed = TypeAdapter(list[_Fields]).validate_python(value)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}:{error.colno}: not JSON: {error.msg}") from None
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].replace(" or instance of _Fields", "")
        keys = (f"entry {int(key) + 1}" if n == 0 else key for n, key in enumerate(first["loc"]))
        place = "".join(f"{key}: " for key in keys)
        raise InputError(f"{path}: not a compilation database: {place}{cause}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path}: not a compilation database: a value is too large") from None
    if not listed:
        raise InputError(f"{path}: it lists no file; record a build that starts clean")
    return [_entry(path, number, fields) for number, fields in enumerate(listed, 1)]


def _entry(path: Path, number: int, fields: _Fields) -> Entry:
    place = f"{path}: entry {number}"
    with blaming(place):
        words = fields.arguments or split_words(fields.command or "")
        if not words:
            raise InputError("it has neither arguments nor a command")
        texts = [fields.directory, fields.file, *words]
        if re.search("[\0\ud800-\udc7f\udd00-\udfff]", "".join(texts)):
            raise InputError("it has a character that no file name or argument can have")
        if any(re.search(r"\xa0-\S", word) for word in words):
            raise InputError("a no-break space hides a flag in its command; type a plain space")
        directory, file, *words = map(as_argument, texts)
        folder = path.parent / directory
        if re.fullmatch(r"(.*[/\\-])?cl(\.exe)?", words[0], re.IGNORECASE):
            raise InputError("its flags are for Microsoft's compiler; configure with gcc or clang")
        if not os.path.isdir(folder):
            raise InputError(f"there is no folder {folder}; configure the project again here")
        return Entry(place, folder, Path(os.path.realpath(folder / file)), tuple(words))


def compile_entries(
    entries: Sequence[Entry], includes: Sequence[str | Path], defines: Sequence[str]
) -> list[str | InputError | None]:
    """The IR of each, or why there is none; None for a precompiled header."""
    more = [f"-I{os.path.abspath(folder)}" for folder in includes] + [f"-D{x}" for x in defines]

    def outcome(entry: Entry) -> str | InputError | None:
        try:
            return _compile(entry, more)
        except CompileError as error:
            return InputError("\n".join(str(error).split("\n")[:_MESSAGE_LINES]))
        except InputError as error:
            return type(error)(f"{entry.place}: {error}")

    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS))
    try:
        jobs = [pool.submit(outcome, entry) for entry in entries]
        return [job.result() for job in track(jobs, "compiling", "files")]
    finally:
        pool.shutdown(cancel_futures=True)


def _compile(entry: Entry, more: Sequence[str]) -> str | None:
    words = [x for x in expand_responses(entry.words, entry.folder) if not _CHECKING.fullmatch(x)]
    line = parse_command_line([*words, *more])
    # The compiler, and a launcher such as ccache before it, look like files.
    own = [x for x in line.files if os.path.realpath(entry.folder / x.name) == str(entry.source)]
    file = own[0] if own else File(str(entry.source))
    is_cxx = any(
        "++" in Path(word).name for word in words[:2] if word != file.name and word[:1] != "-"
    )
    language = language_for(file, is_cxx)
    if language is None:
        raise ForeignError(f"{entry.name} is neither C nor C++")
    if language.endswith("-header"):
        return None
    flags, unknown = (
        [flag for flag in line.flags if not _PRECOMPILED.fullmatch(flag[-1])],
        set[str](),
    )
    while True:
        kept = [flag for flag in flags if flag[0] not in unknown]
        job = Job(replace(line, flags=[*kept, ("-w",)]), file.name, language, entry.folder)
        try:
            text = as_input(entry.source, job.ir())
        except CompileError as error:
            if not (found := set(_UNKNOWN_FLAG.findall(str(error))) - unknown):
                raise
            unknown |= found
        else:
            notes = (f"{NOTE}clang has no {flag}, so it is ignored\n" for flag in sorted(unknown))
            return text + "".join(notes)
