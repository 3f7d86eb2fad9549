"""The two ways in which a command fails."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_KEPT_CHARACTERS = 600  # at each end of a line


class InputError(Exception):
    """Bad input. The message names the file, the place and the cause; commands exit with 2."""

    def __init__(self, message: str) -> None:
        # Messages quote the input, in which one word can be megabytes long.
        super().__init__("\n".join(map(_shortened, message.split("\n"))))


class RunError(Exception):
    """The simulated program or chip went wrong; commands exit with 1."""


def _shortened(line: str) -> str:
    short = f"{line[:_KEPT_CHARACTERS]} ... {line[-_KEPT_CHARACTERS:]}"
    return min(line, short, key=len)


@contextmanager
def blaming(place: object) -> Iterator[None]:
    """Put a place before the message of an InputError from code that does not know it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def describe_bug(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"internal error at {Path(frame.filename).name}:{frame.lineno}: {error!r}"
