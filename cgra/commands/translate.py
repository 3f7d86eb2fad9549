"""cgra-translate: turn functions of an x86-64 ELF file into LLVM IR."""

import argparse
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from cgra.arch.errors import InputError
from cgra.arch.files import write_file
from cgra.commands.common import argument_parser, check_outputs, command

_SHOWN_VARIABLES = 8


def _address(text: str) -> int:
    try:
        return int(text, 16)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a hexadecimal address") from None


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argument_parser(
        "cgra-translate", "Translate x86-64 functions to LLVM IR that cgra-compile takes."
    )
    parser.add_argument("file", type=Path, metavar="FILE", help="an executable, library or object")
    repeated = {
        "--function": ("NAME", "a function to translate, with all that it calls"),
        "--signature": ("PROTOTYPE", "the C prototype of a function, or of one that it imports"),
        "--export": ("NAME", "let other inputs use this static variable"),
    }
    for flag, (metavar, text) in repeated.items():
        text += "; may be repeated"
        parser.add_argument(flag, action="append", default=[], metavar=metavar, help=text)
    parser.add_argument(
        "--address", type=_address, metavar="HEX", help="the function's, as objdump shows it"
    )
    parser.add_argument(
        "--no-constructors", action="store_true", help="leave out constructors and destructors"
    )
    parser.add_argument("-o", "--output", metavar="OUT.ll", help="by default, standard output")
    options = parser.parse_args(arguments)
    if options.address is not None and len(options.function) > 1:
        parser.error("--address is that of one function, which one --function may name")
    return options


@command("cgra-translate")
def main(arguments: Sequence[str]) -> None:
    options = _parse(arguments)
    if find_spec("pypcode") is None:
        raise InputError(
            "translation needs pypcode; install it with: pip install 'cgra[translate]'"
        )
    from cgra.frontend.x86.program import translate

    check_outputs([options.output], [options.file])
    translation = translate(
        options.file,
        options.function,
        options.address,
        options.signature,
        options.export,
        not options.no_constructors,
    )
    if options.output:
        write_file(options.output, translation.text)
    else:
        sys.stdout.write(translation.text)
    for note in translation.notes:
        print(f"cgra-translate: note: {note}", file=sys.stderr)
    if names := translation.private_variables:
        shown = ", ".join(names[:_SHOWN_VARIABLES]) + ", ..." * (len(names) > _SHOWN_VARIABLES)
        print(
            f"cgra-translate: note: static variables start as they are in the file ({shown}); "
            "--export lets other inputs set one",
            file=sys.stderr,
        )
