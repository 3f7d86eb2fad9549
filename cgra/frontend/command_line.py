"""A C compiler's command line, sorted into what clang gets, what the link gets, and the rest."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cgra.arch.errors import InputError
from cgra.arch.files import decode_text, read_file

_MAX_RESPONSE_BYTES = 16 << 20
_MAX_RESPONSE_FILES = 1000
# Options that may have their value in the same word, and those that never do.
_JOINED = re.compile(
    r"(-M[FTQJ]|-isystem|-idirafter|-iquote|-isysroot|-[IDULlxoB]|-u(?!n[dw]))(.+)", re.DOTALL
)
_WITH_VALUE = re.compile(
    r"-M[FTQJ]|-[IDULlxoBuTzeF]|-X(clang|preprocessor|assembler|linker)|-mllvm|--param|-target"
    r"|-i(system|dirafter|quote|sysroot|nclude(-pch)?|macros|prefix|withprefix(before)?)"
    r"|-arch|-framework|--sysroot|--serialize-diagnostics|-dumpbase|-dumpdir"
)
# cgra-compile's flags that cgra-cc takes for its link: with a value, and without.
OWN_OPTIONS = (
    *("--arch", "--set", "--function", "--loop", "--offload", "--disable", "--profile"),
    *("--mapper", "--plugin", "--seed", "--effort", "--ii", "--report"),
)
OWN_SWITCHES = ("--reassociate", "--explain")
_STAGES = ("-E", "-M", "-MM", "-fsyntax-only", "-S", "-c")  # the first that is given holds
# They choose how code is generated or where a toolchain lies, which we settle ourselves.
_WITHOUT_EFFECT = re.compile(
    r"-g.*|-s|-pipe|-B|--param.*|-Wa,.*|-Xassembler|-mllvm|-(no-?)?pie|-static.*|-shared-lib.*"
    r"|-rdynamic|-no(stdlib.*|defaultlibs)|-(std|rt|unwind)lib=.*|--sysroot.*|-isysroot|-arch"
    r"|-target|--target=.*|--gcc-(toolchain|install-dir)=.*|-dump(base|dir)|-save-temps.*|-MJ"
    r"|-m(arch|cpu|tune|fpmath|cmodel|abi|macosx-version-min)=.*|-m64|-m(no-)?omit-leaf.*"
    r"|-f(no-)?(pic|PIC|pie|PIE|plt|lto.*|fat-lto-objects|use-l.*|inline(-functions.*|-limit.*)?"
    r"|stack-protector.*|stack-clash-protection|cf-protection.*|(function|data)-sections"
    r"|(tree|ipa|opt-info|graphite|loop|sched|align)(-.*)?|unroll-.*|(slp-)?vectorize|openmp-simd)"
)
_REFUSED = {
    r"-m(16|x?32)": "the host has 64-bit pointers; build without it",
    r"-f(sanitize=.*|profile-(arcs|(instr-)?generate.*)|test-coverage)|--?coverage|-pg?": (
        "the host has no sanitizers, coverage or profiling; build without it"
    ),
    r"-T.*|-e|-nostartfiles": "the simulator lays the program out and starts it; build without it",
    r"-framework": "the host runs Linux, which has no frameworks",
}
_OPENMP_VERSION = "-D_OPENMP=201511"
_SYSTEM_HEADERS = re.compile(r"/usr/include(/\w+-linux-gnu)?/*")


@dataclass(frozen=True)
class File:
    name: str
    language: str | None = None  # what -x says


@dataclass
class CommandLine:
    stage: str | None = None  # the flag that stops it before the link
    output: str | None = None
    flags: list[tuple[str, ...]] = field(default_factory=list)  # for clang, each with its value
    dependencies: list[tuple[str, ...]] = field(default_factory=list)  # -MD and its kin
    # Files and the linker's words, in their order.
    linked: list[File | str] = field(default_factory=list)
    own: list[str] = field(default_factory=list)  # for cgra-compile
    ignored: list[str] = field(default_factory=list)  # options of other processors
    optimises: bool = False
    product: str | None = None  # -shared or -r

    @property
    def files(self) -> list[File]:
        return [item for item in self.linked if isinstance(item, File)]

    def has(self, *names: str) -> bool:
        return any(flag[0] in names for flag in (*self.flags, *self.dependencies))


def as_argument(text: str) -> str:
    """Text from a file, such that a process gets it as UTF-8 in any locale."""
    return os.fsdecode(text.encode(errors="surrogateescape"))


def split_words(text: str) -> list[str]:
    try:
        return shlex.split(text.replace("\\\n", ""))
    except ValueError as error:
        raise InputError(str(error).lower()) from None


def expand_responses(words: Sequence[str], folder: Path = Path()) -> list[str]:
    """The words, with those of each @file in its place."""
    expanded, pending, files = [], list(reversed(words)), 0
    while pending:
        word = pending.pop()
        if not word.startswith("@"):
            expanded.append(word)
            continue
        path, files = folder / word[1:], files + 1
        if files > _MAX_RESPONSE_FILES:
            raise InputError(f"{path}: more than {_MAX_RESPONSE_FILES:,} @files; one names itself")
        content = read_file(path, _MAX_RESPONSE_BYTES)
        try:
            text = decode_text(content, "surrogateescape")
            if "\0" in text:
                raise InputError("it has a zero byte; save it as UTF-8")
            pending += reversed(split_words(as_argument(text)))
        except (InputError, UnicodeDecodeError) as error:
            raise InputError(f"{path}: not a list of arguments: {error}") from None
    return expanded


def parse_command_line(words: Sequence[str]) -> CommandLine:
    line, language, stages = CommandLine(), None, set()
    for option in _options(words):
        name, value = option[0], option[-1]
        for pattern, cause in _REFUSED.items():
            if re.fullmatch(pattern, name):
                raise InputError(f"{name}: {cause}")
        if name == "-" or not name.startswith("-"):
            line.linked.append(File(name, language))
        elif name.partition("=")[0] in (*OWN_OPTIONS, *OWN_SWITCHES):
            line.own.append("=".join(option))
        elif name in _STAGES:
            stages.add(name)
        elif name == "-o":
            line.output = value
        elif name == "-x":
            language = None if value == "none" else value
        elif name in ("-shared", "-r"):
            line.product = name
        elif name in ("-l", "-L", "-u", "-z"):
            line.linked += option
        elif name == "-Xlinker" or name.startswith("-Wl,"):
            line.linked += [value] if name == "-Xlinker" else filter(None, name.split(",")[1:])
        elif name in ("-MD", "-MMD", "-MP", "-MG", "-MF", "-MT", "-MQ"):
            line.dependencies.append(option)
        elif rule := re.fullmatch(r"-Wp,(-MM?D),([^,]+)", name):
            line.dependencies += [(rule[1],), ("-MF", rule[2])]
        elif re.fullmatch(r"-O(\d*|[szg]|fast)", name):
            line.optimises = name not in ("-O0", "-O", "-O1", "-Og")
            line.flags += [("-ffast-math",)] * (name == "-Ofast")
        elif re.fullmatch(r"-fopenmp(=.*)?", name):
            line.flags.append((_OPENMP_VERSION,))  # the pragmas are read as promises
        elif name in ("-I", "-isystem") and _SYSTEM_HEADERS.fullmatch(value):
            line.flags.append(("-idirafter", value))  # or glibc's headers would hide the host's
        elif _WITHOUT_EFFECT.fullmatch(name):
            continue
        elif name.startswith("-m"):
            line.ignored.append(name)
        else:
            line.flags.append(option)
    line.stage = next((stage for stage in _STAGES if stage in stages), None)
    return line


def _options(words: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Each word, with its value if it takes one."""
    rest = iter(words)
    for word in rest:
        if _WITH_VALUE.fullmatch(word) or word in OWN_OPTIONS:
            if (value := next(rest, None)) is None:
                raise InputError(f"{word}: its value is missing")
            yield word, value
        elif joined := _JOINED.fullmatch(word):
            yield joined.groups()
        elif word:
            yield (word,)
