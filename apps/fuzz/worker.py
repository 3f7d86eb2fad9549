"""Trials in a process of their own, so that an abort or a hang is one more verdict."""

import faulthandler
import multiprocessing
import signal
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from apps.fuzz.check import Setup, Verdict, check

TIMEOUT = "timeout"
# The limit is on CPU time, so that a busy computer causes no faults. A trial that only waits, or
# whose time goes in another process, is ended after this many times as long.
_WALL_FACTOR = 10


def _serve(pipe: Connection, timeout_seconds: float) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends this process
    faulthandler.register(signal.SIGPROF, chain=True)  # says where a hang is, and then ends it
    while True:
        try:
            source, setup = pipe.recv()
        except EOFError:
            return
        signal.setitimer(signal.ITIMER_PROF, timeout_seconds)
        pipe.send(check(source, setup))


class Worker:
    """The process lives on between trials, which keeps its imports and compiled code."""

    def __init__(self, timeout_seconds: float) -> None:
        self._timeout_seconds = timeout_seconds
        self._running: tuple[BaseProcess, Connection] | None = None

    def check(self, source: str, setup: Setup) -> Verdict:
        process, pipe = self._running = self._running or self._start()
        verdict = Verdict(TIMEOUT, f"no result in {self._timeout_seconds:g} s")
        try:
            pipe.send((source, setup))
            if pipe.poll(_WALL_FACTOR * self._timeout_seconds):
                answer: Verdict = pipe.recv()
                return answer
        except (EOFError, OSError):
            process.join()
            if process.exitcode != -signal.SIGPROF:
                verdict = Verdict(f"the process ended with status {process.exitcode}")
        self.stop()
        return verdict

    def stop(self) -> None:
        if running := self._running:
            self._running = None
            running[0].kill()
            running[0].join()

    def _start(self) -> tuple[BaseProcess, Connection]:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, self._timeout_seconds), daemon=True)
        process.start()
        theirs.close()
        return process, ours
