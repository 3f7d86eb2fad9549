"""How C and C++ become IR, whoever runs clang. It imports little, so that cgra-cc starts fast."""

import re
from pathlib import Path

from cgra.frontend.pragmas import mark_loops
from cgra.llvm.listing import Listing

NOTE = "; note: "  # starts a line with something to tell the user
SOURCE_FLAGS = (
    # Unoptimised, but with the type-based alias information that only -O2 emits.
    *("-O2", "-Xclang", "-disable-llvm-passes", "-g", "-fno-math-errno"),
    "-fsigned-char",  # as it is where most programs were written and tested
    "-fno-discard-value-names",  # for messages
)
# Older compilers accept these in C, and much numerical code relies on it.
LENIENT_FLAGS = (
    "-Wno-error=implicit-function-declaration",
    "-Wno-error=implicit-int",
    "-Wno-error=incompatible-pointer-types",
    "-Wno-error=int-conversion",
    "-Wno-error=return-mismatch",
)
_LANGUAGES = {".c": "c", ".i": "c"} | dict.fromkeys((".cpp", ".cc", ".cxx", ".c++", ".ii"), "c++")


def language_of(path: Path) -> str | None:
    return "c++" if path.suffix == ".C" else _LANGUAGES.get(path.suffix.lower())


def with_promises(text: str, preprocessed: str) -> str:
    """The IR with what its pragmas promise, and a note for each that has less effect.

    A listing forgets where variables live, so only the metadata is taken from it.
    """
    listing = Listing(text)
    notes = mark_loops(listing, preprocessed)
    lines = [line for line in text.split("\n") if not re.match(r"!\d+ = ", line)]
    lines += [f"{key} = {node}" for key, node in listing.metadata.items()]
    return "\n".join([*lines, *(f"{NOTE}{note}" for note in notes), ""])
