"""Trials in a process of their own, so that an abort or a hang is one more verdict."""

import multiprocessing
import signal
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from apps.fuzz.check import Setup, Verdict, check

TIMEOUT = "timeout"


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends this process
    while True:
        try:
            source, setup = pipe.recv()
        except EOFError:
            return
        pipe.send(check(source, setup))


class Worker:
    """The process lives on between trials, which keeps its imports and compiled code."""

    def __init__(self, timeout_seconds: float) -> None:
        self._timeout_seconds = timeout_seconds
        self._running: tuple[BaseProcess, Connection] | None = None

    def check(self, source: str, setup: Setup) -> Verdict:
        process, pipe = self._running = self._running or self._start()
        try:
            pipe.send((source, setup))
            if pipe.poll(self._timeout_seconds):
                verdict: Verdict = pipe.recv()
                return verdict
            verdict = Verdict(TIMEOUT, f"no result in {self._timeout_seconds:g} s")
        except (EOFError, OSError):
            process.join()
            verdict = Verdict(f"the process ended with status {process.exitcode}")
        self.stop()
        return verdict

    def stop(self) -> None:
        if running := self._running:
            self._running = None
            running[0].kill()
            running[0].join()

    @staticmethod
    def _start() -> tuple[BaseProcess, Connection]:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs,), daemon=True)
        process.start()
        theirs.close()
        return process, ours
