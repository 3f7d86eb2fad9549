"""cgra-c++: cgra-cc, with C++ as the language of .c and .h files."""

from collections.abc import Sequence

from cgra.commands.cc import drive
from cgra.commands.common import command


@command("cgra-c++")
def main(arguments: Sequence[str]) -> int:
    return drive("cgra-c++", arguments)
