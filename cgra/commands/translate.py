"""cgra-translate: x86-64 machine code as LLVM IR, and a program for CPU threads and a GPU."""

import argparse
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from cgra.arch.errors import InputError
from cgra.arch.files import read_file, write_file
from cgra.commands.common import argument_parser, check_outputs, command
from cgra.frontend.limits import MAX_INPUT_BYTES
from cgra.frontend.source import language_of

_SHOWN_VARIABLES = 8
_FOR_MACHINE_CODE = ("function", "signature", "export", "address", "no_constructors")


def _address(text: str) -> int:
    try:
        return int(text, 16)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a hexadecimal address") from None


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argument_parser(
        "cgra-translate",
        "Translate x86-64 machine code to LLVM IR that cgra-compile takes. Or translate it, C or "
        "IR to a program whose parallel loops run on CPU threads and a GPU.",
    )
    add = parser.add_argument
    add(
        "files",
        type=Path,
        nargs="+",
        metavar="FILE",
        help="an executable, library or object; C; IR",
    )
    add(
        "--to",
        type=str.lower,
        choices=("llvm", "c", "ptx", "native"),
        default="llvm",
        help="IR (default), C with OpenMP, GPU kernels, or an executable for threads and a GPU",
    )
    add("-o", "--output", metavar="OUT", help="by default, standard output")

    add = parser.add_argument_group("part of a file").add_argument
    repeated = {
        "--function": ("NAME", "a function to translate, with all that it calls"),
        "--signature": ("PROTOTYPE", "the C prototype of a function, or of one that it imports"),
        "--export": ("NAME", "let other inputs use this static variable"),
    }
    for flag, (metavar, text) in repeated.items():
        add(flag, action="append", default=[], metavar=metavar, help=f"{text}; may be repeated")
    add("--address", type=_address, metavar="HEX", help="the function's, as objdump shows it")
    add("--no-constructors", action="store_true", help="leave out constructors and destructors")

    add = parser.add_argument_group("for --to c, ptx and native").add_argument
    listed = {
        "-I": ("includes", "DIR", "look for headers here"),
        "-D": ("defines", "NAME[=VALUE]", "define a macro"),
        "-l": ("libraries", "NAME", "link the executable against libNAME.so"),
        "-L": ("folders", "DIR", "look for shared libraries here"),
    }
    for flag, (name, metavar, text) in listed.items():
        add(flag, dest=name, action="append", default=[], metavar=metavar, help=text)
    add("--reassociate", action="store_true", help="allow floating-point sums to be regrouped")
    add(
        "--offload",
        choices=("profitable", "always"),
        default="profitable",
        help="always: share short loops too",
    )
    options = parser.parse_intermixed_args(arguments)
    if options.address is not None and len(options.function) > 1:
        parser.error("--address is that of one function, which one --function may name")
    if options.to == "llvm" and len(options.files) > 1:
        parser.error("--to llvm takes one file")
    if options.to == "native" and not options.output:
        parser.error("--to native needs a name for the executable: give -o")
    return options


@command("cgra-translate")
def main(arguments: Sequence[str]) -> None:
    options = _parse(arguments)
    check_outputs([options.output], options.files)
    if options.to == "llvm":
        (path,) = options.files
        if language_of(path) or path.suffix.lower() in (".ll", ".bc"):
            raise InputError(
                f"{path}: not machine code; for source or IR, give --to c, ptx or native"
            )
        _write(options.output, _translated(path, options).encode())
        return
    from cgra.driver.translation import parallelise
    from cgra.reports.loop_places import places_text

    libraries = [f"lib{name}.so" for name in options.libraries]
    always = options.offload == "always"
    result = parallelise(
        _modules(options), options.to, options.reassociate, always, libraries, options.folders
    )
    _write(options.output, result.content, is_executable=options.to == "native")
    print(places_text(result.loops), file=sys.stderr)


def _modules(options: argparse.Namespace) -> list[tuple[Path, str]]:
    from cgra.frontend.load import load_input

    binaries = [x for x in options.files if read_file(x, MAX_INPUT_BYTES).startswith(b"\x7fELF")]
    if len(binaries) > 1:
        raise InputError(f"{binaries[1]}: only one file may be machine code, and {binaries[0]} is")
    for name in _FOR_MACHINE_CODE:
        if not binaries and getattr(options, name):
            raise InputError(f"--{name.replace('_', '-')} is for machine code, and no file is that")
    if path := next((x for x in options.files if language_of(x) == "c++"), None):
        raise InputError(
            f"{path}: a {path.suffix} file is C++, which needs its own compiler's library; "
            "build it, and pass the executable"
        )
    return [
        (
            x,
            _translated(x, options)
            if x in binaries
            else load_input(x, options.includes, options.defines, native=True),
        )
        for x in options.files
    ]


def _translated(path: Path, options: argparse.Namespace) -> str:
    if find_spec("pypcode") is None:
        raise InputError(
            "translation needs pypcode; install it with: pip install 'cgra[translate]'"
        )
    from cgra.frontend.x86.program import translate

    translation = translate(
        path,
        options.function,
        options.address,
        options.signature,
        options.export,
        not options.no_constructors,
    )
    for note in translation.notes:
        print(f"cgra-translate: note: {note}", file=sys.stderr)
    if names := translation.private_variables:
        shown = ", ".join(names[:_SHOWN_VARIABLES]) + ", ..." * (len(names) > _SHOWN_VARIABLES)
        print(
            f"cgra-translate: note: static variables start as they are in the file ({shown}); "
            "--export lets other inputs set one",
            file=sys.stderr,
        )
    return translation.text


def _write(output: str | None, content: bytes, is_executable: bool = False) -> None:
    if output is None:
        sys.stdout.write(content.decode())
        return
    write_file(output, content)
    if is_executable and (file := Path(output)).is_file():
        mode = file.stat().st_mode
        file.chmod(mode | (mode & 0o444) >> 2)
