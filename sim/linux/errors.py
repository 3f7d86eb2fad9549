"""How a system call ends when it does not succeed."""

import errno
import os

# Linux's numbers for the errors that a call can give and that macOS numbers differently.
_LINUX_NUMBERS = {
    errno.EAGAIN: 11,
    errno.ENAMETOOLONG: 36,
    errno.ENOLCK: 37,
    errno.ENOSYS: 38,
    errno.ENOTEMPTY: 39,
    errno.ELOOP: 40,
    errno.EOVERFLOW: 75,
    errno.ENOTSUP: 95,
    errno.ETIMEDOUT: 110,
    errno.ESTALE: 116,
    errno.EDQUOT: 122,
}


def linux_number(error: OSError) -> int:
    number = error.errno or errno.EIO
    return _LINUX_NUMBERS.get(number, number)


def failure(number: int) -> OSError:
    """The error that Linux gives."""
    return OSError(number, os.strerror(number))


class Refusal(OSError):
    """An error where Linux might have succeeded. Its text becomes a note to the user."""


def cannot(number: int, action: str) -> Refusal:
    return Refusal(number, f"the program tried to {action}, which the host cannot do")


class Killed(Exception):
    """The program cannot go on. The text says what it did."""
