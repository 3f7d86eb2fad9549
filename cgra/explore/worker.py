"""What runs on a Dask worker. Each of its threads keeps one measuring process, and watches it."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from contextlib import suppress
from pathlib import Path

from cgra.arch.errors import RunError
from cgra.explore.point import Measurement, Point, code_digest

_SEARCH_PATHS = ("PYTHONPATH", "CGRA_CACHE", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR")
_FIRST_FOLDER = os.getcwd()
_this_thread = threading.local()
_running: "weakref.WeakSet[_Process]" = weakref.WeakSet()


class _Process:
    def __init__(self) -> None:
        self._home = Path(tempfile.mkdtemp(prefix="cgra-dse-"))
        self._pipe, its_end = multiprocessing.Pipe()
        command = [sys.executable, "-P", "-m", "cgra.explore.measure", str(its_end.fileno())]
        with its_end, open(self._home / "log", "wb") as log:
            # A process group of its own: Ctrl-C is ours to handle, and a kill must reach clang too.
            self._child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[its_end.fileno()],
                cwd=self._home,
                env=_environment(),
                process_group=0,
            )
        _running.add(self)
        warm_up = self._answer(None)
        if warm_up.status != "ok":
            self.end()
            raise RunError(f"a worker cannot compile and run a trial program: {warm_up.reason}")

    @property
    def is_alive(self) -> bool:
        return self._child.poll() is None

    def measure(self, point: Point, timeout_seconds: float) -> Measurement:
        started = time.perf_counter()
        with suppress(ConnectionError):  # `_answer` says why it died
            self._pipe.send(point)
        measurement = self._answer(timeout_seconds)
        return measurement.model_copy(update={"seconds": round(time.perf_counter() - started, 3)})

    def _answer(self, timeout_seconds: float | None) -> Measurement:
        try:
            if self._pipe.poll(timeout_seconds):
                answer: Measurement = self._pipe.recv()
                return answer
        except (EOFError, ConnectionError):
            lost = Measurement(status="failed", reason=self._last_words(), code=code_digest())
        else:
            reason = f"not finished after {timeout_seconds:g} s"
            lost = Measurement(status="timeout", reason=reason, code=code_digest())
        self.end()
        self._pipe.close()
        return lost

    def _last_words(self) -> str:
        status, lines = self._child.wait(), []
        with suppress(OSError):
            lines = (self._home / "log").read_text(errors="replace").strip().splitlines()
        cause = signal.strsignal(-status) if status < 0 else f"status {status}"
        return ": ".join([f"the process died ({cause})", *lines[-1:]])

    def end(self) -> None:
        if self.is_alive:
            with suppress(ProcessLookupError):
                os.killpg(self._child.pid, signal.SIGKILL)
        self._child.wait()
        shutil.rmtree(self._home, ignore_errors=True)


def _environment() -> dict[str, str]:
    """Ours, with the paths in it made absolute, as the process works in another folder."""
    environment = dict(os.environ)
    for name in filter(os.environ.get, _SEARCH_PATHS):
        paths = environment[name].split(os.pathsep)
        environment[name] = os.pathsep.join(os.path.join(_FIRST_FOLDER, path) for path in paths)
    return environment


def measure_point(point: Point, timeout_seconds: float) -> Measurement:
    process: _Process | None = getattr(_this_thread, "process", None)
    if process is None or not process.is_alive:
        process = _this_thread.process = _Process()
    return process.measure(point, timeout_seconds)


def end_processes() -> None:
    for process in list(_running):
        process.end()
