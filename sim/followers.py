"""Runs that belong after the one on the chip, and get ahead with their work on spare cores.

They give what they would give one after the other. Until its turn, a follower may use only what an
earlier run has already had from the world; for anything else it waits. Its turn comes when its
result is asked for.
"""

from collections.abc import Callable, Hashable
from concurrent.futures import Future
from contextvars import ContextVar
from functools import partial
from threading import Event, Semaphore, Thread
from typing import Any, TypeVar

Result = TypeVar("Result")

# Looking again now and then spares the leading run a signal at each reading of the clock.
_LOOK_SECONDS = 0.02
# One that takes longer to stop is waiting for input, and nothing but the input can wake it.
_STOPPING_SECONDS = 2


class _Abandoned(BaseException):
    pass


class _Follower:
    def __init__(self, work: Callable[[], object], cores: Semaphore, abandoned: Event) -> None:
        self.cores, self.abandoned, self.turn = cores, abandoned, Event()
        self.outcome: Future[Any] = Future()
        self.thread = Thread(target=self._run, args=(work,), daemon=True)

    def _run(self, work: Callable[[], object]) -> None:
        _current.set(self)
        try:
            with self.cores:
                stop_if_abandoned()
                self.outcome.set_result(work())
        except BaseException as error:
            self.outcome.set_exception(error)


_current: ContextVar[_Follower | None] = ContextVar("follower", default=None)


class Followers:
    def __init__(self, spare_cores: int) -> None:
        self._has_spare = spare_cores > 0
        self._cores, self._abandoned = Semaphore(spare_cores), Event()
        self._started: list[_Follower] = []

    def start(self, work: Callable[[], Result]) -> Callable[[], Result]:
        """The function that gives its result, or raises its error. Call that once."""
        if not self._has_spare:
            return work
        follower = _Follower(work, self._cores, self._abandoned)
        follower.thread.start()
        self._started.append(follower)
        return partial(self._result, follower)

    def _result(self, follower: _Follower) -> Any:
        follower.turn.set()
        self._cores.release()  # this thread's own, which from now on mostly waits
        return follower.outcome.result()

    def close(self) -> None:
        self._abandoned.set()
        for follower in self._started:
            follower.turn.set()
            self._cores.release()
        for follower in self._started:
            follower.thread.join(_STOPPING_SECONDS)
        self._started.clear()


def stop_if_abandoned() -> None:
    if (follower := _current.get()) and follower.abandoned.is_set():
        raise _Abandoned


def await_turn(unless: Callable[[], bool]) -> None:
    """Hold a follower back until its turn, or until an earlier run has recorded what it needs."""
    follower = _current.get()
    if follower is None or unless():
        return
    if not follower.turn.is_set():
        follower.cores.release()
        while not (follower.turn.wait(_LOOK_SECONDS) or unless()):
            continue
        follower.cores.acquire()
    stop_if_abandoned()


def recorded(ask: Callable[..., Result]) -> Callable[..., Result]:
    """Like `functools.cache`, for a question to the world, which a run asks only in its turn."""
    answers: dict[Hashable, Result] = {}

    def answer(*question: Hashable) -> Result:
        await_turn(unless=lambda: question in answers)
        if question not in answers:
            answers[question] = ask(*question)
        return answers[question]

    return answer
