"""How a system call ends when it does not succeed."""

import os


def failure(number: int) -> OSError:
    """The error that Linux gives."""
    return OSError(number, os.strerror(number))


class Refusal(OSError):
    """An error where Linux might have succeeded. Its text becomes a note to the user."""


def cannot(number: int, action: str) -> Refusal:
    return Refusal(number, f"the program tried to {action}, which the host cannot do")


class Killed(Exception):
    """The program cannot go on. The text says what it did."""
