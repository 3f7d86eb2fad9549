"""Runs clang on one file of a C compiler's command line, as far as IR or an object."""

import os
import re
import sys
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from cgra.arch.errors import InputError
from cgra.arch.files import read_file
from cgra.frontend.command_line import CommandLine, File
from cgra.frontend.limits import MAX_INPUT_BYTES
from cgra.frontend.objects import Unit, elf_symbols, with_units
from cgra.frontend.source import LENIENT_FLAGS, NOTE, SOURCE_FLAGS, language_of, with_promises
from cgra.frontend.symbols import read_symbols
from cgra.frontend.toolchain import (
    DATA_LAYOUT,
    TARGET_FLAGS,
    TRIPLE,
    placeless_flags,
    run_clang,
    run_zig,
    source_header_flags,
)

_OTHER_LANGUAGES = {
    ".s": "assembler",
    ".S": "assembler-with-cpp",
    ".sx": "assembler-with-cpp",
    ".h": "c-header",
    **dict.fromkeys((".hh", ".hpp", ".hxx", ".H"), "c++-header"),
}
_IR_START = b"; ModuleID"  # of what -S writes
_FROM_IR = ("-x", "ir", "-", "-c", "-fno-discard-value-names")


class CompileError(InputError):
    """Its message is clang's own, complete with the places."""


def language_for(file: File, cxx: bool) -> str | None:
    """clang's name for it; None for what only a linker reads. As with g++, `cxx` makes C C++."""
    path = Path(file.name)
    language = language_of(path) or _OTHER_LANGUAGES.get(path.suffix)
    if cxx and language in ("c", "c-header"):
        language = language.replace("c", "c++", 1)
    return file.language or language


def clang_flags(line: CommandLine, language: str) -> list[str]:
    flags = [*TARGET_FLAGS, *placeless_flags(), *SOURCE_FLAGS, "-Qunused-arguments"]
    if not line.optimises:
        flags.append("-fno-strict-aliasing")  # such builds often rely on that
    if "c++" not in language and not line.has("-Werror", "-pedantic-errors"):
        flags += LENIENT_FLAGS
    flags += [word for flag in line.flags for word in flag]
    if not line.has("-nostdinc"):
        flags += source_header_flags(cxx="c++" in language)
    return [*flags, "-x", language]


def dependency_flags(line: CommandLine, output: str) -> list[str]:
    """For -MD. clang would take the names from -o, but it writes to us."""
    if not line.has("-MD", "-MMD"):
        return []
    flags = [word for flag in line.dependencies for word in flag]
    flags += [] if line.has("-MF") else ["-MF", f"{os.path.splitext(output)[0]}.d"]
    return flags if line.has("-MT", "-MQ") else [*flags, "-MQ", output]


@dataclass
class Job:
    line: CommandLine
    name: str  # of the source, or "-"
    language: str
    folder: Path | None = None  # where clang runs

    def run(self, *flags: str, quiet: bool = False) -> bytes:
        """What clang writes with the user's flags and then these."""
        arguments = ["clang", *clang_flags(self.line, self.language), self.name, *flags]
        result = run_zig(arguments, self._stdin, self.folder)
        said = result.stderr.decode(errors="replace").split("PLEASE submit")[0]
        if result.returncode != 0:
            raise CompileError(said.strip() or f"{self.name}: clang stopped: {result.returncode}")
        if not quiet:
            sys.stderr.write(said)
        return result.stdout

    def ir(self, *flags: str) -> str:
        """The `flags` are for the first run of clang alone."""
        if self.language.startswith("assembler"):
            return self._assembly(flags)
        text = self.run(*flags, "-S", "-emit-llvm", "-o", "-").decode(errors="replace")
        preprocessed = self.run("-E", "-o", "-", quiet=True).decode(errors="replace")
        return with_promises(text, preprocessed) if "pragma" in preprocessed else text

    @cached_property
    def _stdin(self) -> bytes:
        return sys.stdin.buffer.read() if self.name == "-" else b""

    def _assembly(self, flags: tuple[str, ...]) -> str:
        """Projects often build the files of every processor, each empty on the others."""
        if self.language == "assembler-with-cpp":
            content = self.run(*flags, "-E", "-P", "-o", "-")
        else:
            content = self._stdin or read_file(Path(self.folder or "", self.name), MAX_INPUT_BYTES)
        if content.startswith(_IR_START):
            return content.decode(errors="replace")
        try:
            run_clang(["-x", "assembler", "-", "-c"], content.decode(errors="replace"))
        except InputError as error:
            first = "\n".join(str(error).replace("<stdin>", self.name).split("\n")[:3])
            advice = "the host is RISC-V; have the build use its plain C instead"
            raise InputError(f"{first}\n{advice}") from None
        lines = [b".pushsection .text", *content.splitlines(), b".popsection"]
        escaped = (re.sub(rb'[^ -~]|["\\]', lambda x: b"\\%02X" % x[0][0], line) for line in lines)
        head = f'target datalayout = "{DATA_LAYOUT}"\ntarget triple = "{TRIPLE}"\n'
        return head + "".join(f'module asm "{line.decode()}"\n' for line in escaped)


def machine_code(text: str) -> bytes:
    """Only tools look at it, so it is made in the quickest way."""
    return run_clang([*_FROM_IR, "-O0"], text)


def unit_of(name: str, text: str) -> Unit:
    flags = [*_FROM_IR, "-emit-llvm", "-Xclang", "-disable-llvm-passes"]
    symbols = read_symbols(text)
    if "\nmodule asm " in text:  # which may define and use anything
        symbols = replace(elf_symbols(machine_code(text)), runs_itself=symbols.runs_itself)
    notes = tuple(re.findall(f"^{NOTE}(.*)", text, re.MULTILINE))
    return Unit(os.path.normpath(name), run_clang(flags, text), symbols, notes)


def object_of(name: str, text: str) -> bytes:
    try:
        return with_units(machine_code(text), [unit_of(name, text)])
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
