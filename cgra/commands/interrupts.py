"""Ctrl-C and SIGTERM for a command: unwind if Python can, and end the process if it cannot.

Python runs a signal's handler only between bytecodes of the main thread, so a solver that stays
in native code delays it. The exception that the handler raises is also lost if it falls in a
finaliser or a callback. A watchdog thread, which the signal itself wakes, covers both.
"""

import os
import signal
import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn

from cgra.arch.files import SCRATCH_IN_USE

_PATIENCE_SECONDS = 0.5
_DEFAULTS: dict[signal.Signals, Any] = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
}


class Interrupt(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.status = 128 + number  # what a shell reports for a process that the signal ends


class _Watchdog:
    def __init__(self, last_words: str) -> None:
        self._last_words = last_words
        self.number = 0  # of the signal whose handler has run
        self._unwinding = weakref.WeakSet[Interrupt]()
        self._finished = threading.Event()

    def handle(self, number: int, frame: object) -> NoReturn:
        self.number = number
        # In no variable of this frame, or its traceback would keep a lost one alive.
        raise self._tracked(Interrupt(number))

    def _tracked(self, interrupt: Interrupt) -> Interrupt:
        self._unwinding.add(interrupt)
        return interrupt

    @contextmanager
    def watching(self, numbers: list[signal.Signals]) -> Iterator[None]:
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        previous = signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        thread = threading.Thread(target=self._watch, args=(reader, numbers), daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._finished.set()
            signal.set_wakeup_fd(previous)
            os.write(writer, b"\0")  # closing would not wake it while a fork holds a copy
            thread.join()
            os.close(writer)
            os.close(reader)

    def _watch(self, reader: int, numbers: list[signal.Signals]) -> None:
        while (number := os.read(reader, 1)[0]) and number not in numbers:
            continue
        while not self._finished.wait(_PATIENCE_SECONDS):
            if not self.number:
                self._end_process(number)
            if not self._unwinding:
                os.kill(os.getpid(), number)

    def _end_process(self, number: int) -> NoReturn:
        with SCRATCH_IN_USE:
            print("\n" * sys.stderr.isatty() + self._last_words, file=sys.stderr, flush=True)
            os._exit(Interrupt(number).status)


def _release_child() -> None:
    """A fork has no watchdog, and a signal for it must not wake its parent's."""
    for number, default in _DEFAULTS.items():
        if isinstance(getattr(signal.getsignal(number), "__self__", None), _Watchdog):
            signal.signal(number, default)
            signal.set_wakeup_fd(-1)


os.register_at_fork(after_in_child=_release_child)


@contextmanager
def prompt_interrupts(last_words: str) -> Iterator[None]:
    """Raise Interrupt inside, or print `last_words` and exit. A caller's own handlers stay."""
    numbers = [each for each, default in _DEFAULTS.items() if signal.getsignal(each) == default]
    if not numbers or threading.current_thread() is not threading.main_thread():
        yield
        return
    watchdog, report_lost = _Watchdog(last_words), sys.unraisablehook

    def report_others(lost: Any) -> None:
        if not watchdog.number:
            report_lost(lost)

    with ExitStack() as undo:
        for number in numbers:
            undo.callback(signal.signal, number, signal.signal(number, watchdog.handle))
        sys.unraisablehook = report_others
        undo.callback(setattr, sys, "unraisablehook", report_lost)
        undo.enter_context(watchdog.watching(numbers))
        try:
            yield
        except Exception:
            # Native code wraps the interrupt in errors of its own, and a child process dies of it.
            if not watchdog.number:
                raise
    if watchdog.number:
        raise Interrupt(watchdog.number)
