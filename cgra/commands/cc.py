"""cgra-cc and cgra-c++: a C compiler's command line in; objects, libraries or a package out.

A build runs this once for each file, so what only a link needs is imported there.
"""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from cgra.arch.errors import InputError
from cgra.arch.files import write_file
from cgra.commands.common import BAD_INPUT, check_outputs, command
from cgra.frontend.command_line import (
    OWN_OPTIONS,
    OWN_SWITCHES,
    CommandLine,
    File,
    expand_responses,
    parse_command_line,
)
from cgra.frontend.compiler import CompileError, Job, dependency_flags, language_for, object_of
from cgra.frontend.toolchain import TARGET_FLAGS, run_zig

_QUESTIONS = ("-dump", "-print-", "--print-")
_USAGE = """usage: {name} [--arch MACHINE] [-c | -S | -E | -shared | -r] [-o FILE] [--version]
{own}
    [a C compiler's other arguments] FILE...

A C and C++ compiler for Make, CMake and configure scripts. Objects hold bitcode, and linking
writes a package, which runs in the simulator when it is executed. The long flags are
cgra-compile's, and count only for the link. The default machine is 1024pe."""


def drive(name: str, arguments: Sequence[str]) -> int:
    line = parse_command_line(expand_responses(arguments))
    for option in line.ignored:  # in the words by which CMake knows that a flag is not supported
        print(f"{name}: warning: unknown RISC-V option {option} is ignored", file=sys.stderr)
    if _answer(name, line):
        return 0
    if not line.linked:
        raise InputError("no input files")
    is_cxx = name.endswith("++")
    languages = [language_for(file, is_cxx) or "" for file in line.files]
    try:
        if line.stage or (languages and all(x.endswith("-header") for x in languages)):
            _compile(name, line, languages)
        else:
            from cgra.commands.linking import link

            link(name, line, is_cxx)
    except CompileError as error:
        print(error, file=sys.stderr)
        return BAD_INPUT
    return 0


def _answer(name: str, line: CommandLine) -> bool:
    """Whether the command only asks about the compiler."""
    questions = [flag[0] for flag in line.flags if flag[0].startswith(_QUESTIONS)]
    if line.has("--help", "-h"):
        from textwrap import fill, indent

        own = [*(f"[{x}=...]" for x in OWN_OPTIONS[1:]), *(f"[{x}]" for x in OWN_SWITCHES)]
        print(_USAGE.format(name=name, own=indent(fill(" ".join(own), 92), "    ")))
        sys.exit(0)
    if line.has("--version") or (line.has("-v") and not line.linked):
        from importlib.metadata import version

        # Build systems take the first number, and choose their flags by it.
        clang, target, *_ = (
            run_zig(["clang", *TARGET_FLAGS, "--version"]).stdout.decode().split("\n")
        )
        stream = sys.stdout if line.has("--version") else sys.stderr
        print(f"{clang} ({name} {version('cgra')})\n{target}", file=stream)
    elif "--version" in line.linked or line.linked == ["-v"]:
        sys.stdout.buffer.write(run_zig(["ld.lld", "--version"]).stdout)
    elif questions:
        result = run_zig(["clang", *TARGET_FLAGS, *questions])
        if result.returncode != 0:
            raise InputError(f"{shlex.join(questions)}: clang has no answer to that")
        sys.stdout.buffer.write(result.stdout)
    else:
        return False
    return True


def _compile(name: str, line: CommandLine, languages: Sequence[str]) -> None:
    if line.output and sum(map(bool, languages)) > 1:
        raise InputError(f"-o: {line.stage} writes one file for each input, and there are several")
    for file, language in zip(line.files, languages, strict=True):
        if not language and Path(file.name).suffix in (".ll", ".bc"):
            raise InputError(f"{file.name}: IR needs no {line.stage}; give it to the link as it is")
        if not language and (file.name != "-" or line.stage not in ("-E", "-M", "-MM")):
            if not any(languages):
                raise InputError(f"{file.name}: neither C nor C++ by its name; say which with -x")
            print(f"{name}: warning: {file.name} is unused without a link", file=sys.stderr)
        else:
            _compile_file(line, file, language or ("c++" if name.endswith("++") else "c"))


def _compile_file(line: CommandLine, file: File, language: str) -> None:
    job, stem = Job(line, file.name, language), Path(file.name).stem
    only_reads = line.stage not in ("-c", "-S", None)
    is_header = language.endswith("-header")
    made = f"{file.name}.gch" if is_header else f"{stem}.{'s' if line.stage == '-S' else 'o'}"
    output = line.output or ("-" if only_reads else made)
    if output != "-":
        check_outputs([output], [file.name])
    if line.stage in ("-M", "-MM"):
        content = job.run(line.stage, *(x for flag in line.dependencies for x in flag), "-o", "-")
    else:
        rules = dependency_flags(line, f"{stem}.o" if output == "-" else output)
        if only_reads or is_header:
            content = job.run(*rules, line.stage or "-c", "-o", "-")
        elif line.stage == "-S":
            content = job.ir(*rules).encode()
        else:
            content = object_of(file.name, job.ir(*rules))
    if output == "-":
        sys.stdout.buffer.write(content)
    elif line.stage != "-fsyntax-only":
        write_file(output, content)


@command("cgra-cc")
def main(arguments: Sequence[str]) -> int:
    return drive("cgra-cc", arguments)
