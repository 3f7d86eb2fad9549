"""What every command shares: exit statuses, messages and the care of output files."""

import argparse
import io
import json
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Protocol

from cgra import progress
from cgra.arch.address_limit import out_of_memory
from cgra.arch.errors import InputError, RunError, describe_bug
from cgra.arch.files import check_writable, write_file
from cgra.commands.interrupts import Interrupt, prompt_interrupts

FAILED = 1
BAD_INPUT = 2
INTERNAL_ERROR = 70  # EX_SOFTWARE in sysexits.h
# What a shell reports for a process that these signals end.
INTERRUPTED = 128 + signal.SIGINT
BROKEN_PIPE = 128 + signal.SIGPIPE

Body = Callable[[Sequence[str]], int | None]

_began: ContextVar[float] = ContextVar("command began")


class Main(Protocol):
    def __call__(self, arguments: Sequence[str] | None = None, began: float = 0.0) -> int:
        """`began` is when the user's wait did, by `time.perf_counter`, if that is not now."""


def command(name: str) -> Callable[[Body], Main]:
    """Make an entry point of a function that takes the arguments and may return a status."""

    def wrap(body: Body) -> Main:
        def main(arguments: Sequence[str] | None = None, began: float = 0.0) -> int:
            _began.set(began or time.perf_counter())
            return _run(name, body, sys.argv[1:] if arguments is None else arguments)

        return main

    return wrap


def seconds_waited() -> float:
    """Since the command began."""
    return time.perf_counter() - _began.get()


def _run(name: str, body: Body, arguments: Sequence[str]) -> int:
    def fail(status: int, message: str) -> int:
        print(f"{name}: {message}", file=sys.stderr)
        return status

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as standard error, for ASCII locales
    try:
        with prompt_interrupts(f"{name}: interrupted"), progress.shown():
            status = body(arguments)
        sys.stdout.flush()
        return status or 0
    except InputError as error:
        return fail(BAD_INPUT, f"error: {error}")
    except RunError as error:
        return fail(FAILED, f"error: {error}")
    except KeyboardInterrupt as error:
        return fail(error.status if isinstance(error, Interrupt) else INTERRUPTED, "interrupted")
    except BrokenPipeError:
        _discard_output()
        return BROKEN_PIPE
    except MemoryError:
        return fail(FAILED, f"error: {out_of_memory()}")
    except Exception as error:
        if os.environ.get("CGRA_TRACEBACK"):
            raise
        if isinstance(error, OSError) and error.strerror:
            place = f"{error.filename}: " if error.filename else ""
            _discard_output()
            return fail(FAILED, f"error: {place}{error.strerror}")
        advice = "This is a bug in cgra. Set CGRA_TRACEBACK=1 to see the traceback for a report."
        return fail(INTERNAL_ERROR, f"{describe_bug(error)}\n{advice}")


def _discard_output() -> None:
    """Python flushes standard output as it exits, and would report the same failure again."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def argument_parser(name: str, description: str) -> argparse.ArgumentParser:
    """A parser with --version. It takes no abbreviations, which a new flag could break."""
    from importlib.metadata import version

    parser = argparse.ArgumentParser(name, description=description, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('cgra')}")
    return parser


def check_outputs(outputs: Iterable[str | Path | None], inputs: Iterable[str | Path] = ()) -> None:
    """Refuse, before any work, an output that is unwritable, an input, or another output."""
    roles = {os.path.realpath(path): "an input" for path in inputs}
    for path in outputs:
        if path is None:
            continue
        check_writable(path)
        real = os.path.realpath(path)
        if real in roles and not Path(real).is_char_device():
            raise InputError(f"{path}: cannot write: it is also {roles[real]}; choose another name")
        roles[real] = "another output"


def write_json(path: str | Path, value: Any) -> None:
    write_file(path, json.dumps(value, indent=2) + "\n")
