"""The link of cgra-cc: a shared library, a joined object, or a package that can be executed."""

import os
import shlex
import sys
import sysconfig
from dataclasses import replace
from pathlib import Path

from cgra.arch.errors import InputError
from cgra.arch.files import write_file
from cgra.commands.common import check_outputs, write_json
from cgra.frontend.command_line import CommandLine, File
from cgra.frontend.compiler import Job, dependency_flags, language_for
from cgra.frontend.link_line import Link, read_link
from cgra.frontend.load import as_input, load_input
from cgra.frontend.modules import Module, module_of
from cgra.frontend.selection import (
    defined_in,
    select,
    symbols_named,
    texts_of,
    with_names,
)
from cgra.frontend.shared import joined_object, shared_library
from cgra.frontend.symbols import functions_in
from cgra.frontend.unreachable import without_unreachable

_DEFAULT_MACHINE = "1024pe"
_MOST_LINES = 20  # of a summary, among a build's own output


def link(name: str, line: CommandLine, is_cxx: bool) -> None:
    output = Path(line.output or "a.out")
    check_outputs([output], [file.name for file in line.files])

    def compile_source(file: File) -> Module | None:
        path, language = Path(file.name), language_for(file, is_cxx)
        if path.suffix.lower() == ".ll":
            return module_of(file.name, load_input(path, (), ()))
        if language is None:
            return None
        if language.endswith("-header"):  # makefiles that pass all their prerequisites
            return module_of(file.name, "", is_optional=True)
        rules = dependency_flags(line, line.output or f"{path.stem}.o")
        text = Job(line, file.name, language).ir(*rules)
        return module_of(file.name, as_input(path, text), is_built=True)

    request = read_link(line.linked, compile_source)
    request.modules = [_with_wrappers(module, request.wrapped) for module in request.modules]
    if line.product is None:
        _write_program(name, line, request, output)
        return
    whole = [replace(x, is_optional=False) if x.library else x for x in request.modules]
    modules = select(whole, request.roots)
    if line.product == "-r":
        write_file(output, joined_object(modules))
    else:
        write_file(output, shared_library(modules, output.name, request.version_script))


def _with_wrappers(module: Module, wrapped: list[str]) -> Module:
    names = {symbol: f"__wrap_{symbol}" for symbol in wrapped}
    names |= {f"__real_{symbol}": symbol for symbol in wrapped}
    return with_names(module, {x: new for x, new in names.items() if x in module.symbols.needed})


def _write_program(name: str, line: CommandLine, request: Link, output: Path) -> None:
    from cgra.arch.loader import load_machine
    from cgra.arch.package import executable_bytes, package_to_bytes
    from cgra.commands.compile import compile_options, compile_parser
    from cgra.driver.compile import compile_source
    from cgra.frontend.read import read_modules
    from cgra.reports.compile_summary import count_loops, summarise_compilation

    own = ["--explain=" if word == "--explain" else word for word in line.own]
    parser = compile_parser()
    parser.prog, parser.usage = name, "%(prog)s --help"
    flags = parser.parse_args([f"--arch={_DEFAULT_MACHINE}", *own, "input"])
    options, machine = compile_options(flags), load_machine(flags.arch, flags.set)
    check_outputs([output, flags.report], [flags.arch, *(file.name for file in line.files)])

    measured = symbols_named(options.function, defined_in(request.modules))
    roots = ["main", *measured, *request.roots]
    modules = select(request.modules, roots)
    if not any(root in x.symbols.defined for x in modules for root in ("main", *measured)):
        raise InputError(f"{output}: undefined symbol main; for a library, use ar or -shared")
    texts = texts_of(modules, request.first_wins)
    functions = (symbol for _, text in texts for symbol in functions_in(text))
    # The same flags link configure's little programs, and all those of a project.
    if options.function and not symbols_named(options.function, functions):
        absent = f"{output} has no function {options.function}, so all of it is compiled"
        print(f"{name}: warning: {absent}", file=sys.stderr)
        options = replace(options, function=None)
    if not (request.keeps_all or options.profile):  # cgra-compile took that, and drops nothing
        texts = without_unreachable(texts, roots)
    sources = [Path(file.name) for file in line.files if language_for(file, False)]
    source = read_modules(texts, str(output), options.function)
    compilation = compile_source(source, machine, options, sources)

    report, explains = compilation.report, flags.explain is not None
    summary = summarise_compilation(report, explains, flags.explain or "")
    if summary.count("\n") >= _MOST_LINES and not explains:
        summary = count_loops(report, "with --explain")
    content = package_to_bytes(compilation.package)
    if output.suffix.lower() == ".cgra":
        write_file(output, content)
    else:
        write_file(output, executable_bytes(_starter(), content), executable=True)
    if report["loops"] or "notes" in report:
        print(f"{output}, for {machine.name}:\n{summary}", file=sys.stderr)
    if flags.report:
        write_json(flags.report, report)


def _starter() -> bytes:
    """Shell commands that run the file they are in, by this installation while it is there."""
    folder = shlex.quote(sysconfig.get_path("scripts"))
    run = 'exec cgra-sim --as-program $CGRA_SIM_FLAGS "$0" -- "$@"'
    return os.fsencode(f'set -f\nPATH={folder}:"$PATH"\n{run}\n')
