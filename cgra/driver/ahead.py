"""A first run's slow builds, in other processes, while this one compiles and maps.

These only get ahead. Whatever needs a library or compiled code waits for its lock, and builds it if
it is still missing, so that is also where a failure is reported.
"""

import gc
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from cgra.codegen.host import libraries


@contextmanager
def c_library_ahead() -> Iterator[None]:
    with _in_background("c_library") if libraries.announce_c_library() else nullcontext():
        yield


@contextmanager
def simulator_ahead() -> Iterator[None]:
    from cgra.arch.jit import announce_if_missing
    from cgra.sim.chip.clock import advance

    with _in_background("simulator") if announce_if_missing(advance) else nullcontext():
        yield


@contextmanager
def _in_background(build: str) -> Iterator[None]:
    # With -P, no file of the user's in the current folder is taken for a module.
    command, silent = [sys.executable, "-P", "-m", __name__, build], subprocess.DEVNULL
    with subprocess.Popen(command, stdin=silent, stdout=silent, stderr=silent) as process:
        try:
            yield
        finally:
            process.terminate()


def _build_c_library() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwinding ends zig too
    libraries.c_library()


def _build_simulator() -> None:
    gc.disable()  # numba would spend a tenth of its time there
    from cgra.sim import host  # noqa: F401 (its hooks compile as it is imported)
    from cgra.sim.chip.engine import load_engine

    load_engine()


if __name__ == "__main__":
    {"c_library": _build_c_library, "simulator": _build_simulator}[sys.argv[1]]()
