"""The two ways in which a command fails."""


class InputError(Exception):
    """Bad input. The message names the file, the place and the cause; commands exit with 2."""


class RunError(Exception):
    """The simulated program or chip went wrong; commands exit with 1."""
