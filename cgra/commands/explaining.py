"""The flag --explain, for cgra-compile and cgra-sim."""

import argparse
import os
import re
from collections.abc import Sequence
from itertools import zip_longest

_FLAG = "--explain"
# FILE:LINE, or FUNCTION:%BLOCK for IR without debug information.
_PLACE = re.compile(r"[^-].*:(\d+|%.+)")


def add_explain_option(group: argparse._ActionsContainer) -> None:
    """Its value is None if it is absent, and empty if it names no loop."""
    meaning = "say what bounds each II and what is checked, or only for this loop"
    group.add_argument(_FLAG, metavar="FILE:LINE", nargs="?", const="", help=meaning)


def with_bare_explain(arguments: Sequence[str]) -> list[str]:
    """An input may follow the flag, and argparse would take that for its value."""
    return [
        f"{_FLAG}="
        if word == _FLAG and (not _PLACE.fullmatch(following) or os.path.exists(following))
        else word
        for word, following in zip_longest(arguments, arguments[1:], fillvalue="")
    ]
