"""A function that can pause deep inside its calls, which a generator cannot."""

from collections.abc import Callable
from queue import SimpleQueue
from threading import Thread
from typing import Generic, TypeVar

Message = TypeVar("Message")


class _Closed(BaseException):
    pass


class Coroutine(Generic[Message]):
    """`work` has a thread of its own, but runs only while `resume` waits for it."""

    def __init__(self, work: Callable[[], object]) -> None:
        self._orders: SimpleQueue[bool] = SimpleQueue()
        self._replies: SimpleQueue[Message | Exception | None] = SimpleQueue()
        self._has_ended = False
        self._thread = Thread(target=self._run, args=(work,), daemon=True)
        self._thread.start()

    def resume(self) -> Message | None:
        """What the work next pauses with, or None once it has ended. Its exceptions arrive here."""
        if self._has_ended:
            return None
        self._orders.put(True)
        reply = self._replies.get()
        self._has_ended = reply is None or isinstance(reply, Exception)
        if isinstance(reply, Exception):
            raise reply
        return reply

    def pause(self, message: Message) -> None:
        """For the work to call."""
        self._replies.put(message)
        self._await_order()

    def close(self) -> None:
        self._orders.put(False)
        self._thread.join()

    def _await_order(self) -> None:
        if not self._orders.get():
            raise _Closed

    def _run(self, work: Callable[[], object]) -> None:
        try:
            self._await_order()
            work()
            self._replies.put(None)
        except Exception as error:
            self._replies.put(error)
        except _Closed:
            pass
