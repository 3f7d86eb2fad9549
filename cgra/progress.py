"""Progress on standard error: on a terminal only, for slow steps only, and erased afterwards.

Library code marks its steps freely. Nothing is drawn unless a command has asked with `shown`.
"""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")

_DELAY_SECONDS = 0.5
_TICK_SECONDS = 0.2

_wanted = ContextVar("progress wanted", default=False)


@contextmanager
def shown() -> Iterator[None]:
    token = _wanted.set(sys.stderr is not None and sys.stderr.isatty())
    try:
        yield
    finally:
        _wanted.reset(token)


@contextmanager
def stage(
    description: str, total: int | None = None, unit: str = ""
) -> Iterator[Callable[[int], object]]:
    """Show that a step is under way. With a `unit`, the function yielded counts work done."""
    if not _wanted.get():
        yield lambda amount: None
        return
    from tqdm import tqdm

    bar = tqdm(
        desc=description,
        total=total,
        unit=f" {unit}",
        unit_scale=total is None,
        bar_format=None if unit else "{desc} [{elapsed}]",
        delay=_DELAY_SECONDS,
        miniters=0,
        leave=False,
        dynamic_ncols=True,
    )
    finished = threading.Event()
    counting = threading.Lock()

    def advance(amount: int) -> None:
        with counting:
            bar.update(amount)

    def tick() -> None:
        # A step that counts nothing must still appear, and its clock must run.
        while not finished.wait(_TICK_SECONDS):
            advance(0)

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield advance
    finally:
        finished.set()
        ticker.join()
        bar.close()


def track(items: Iterable[Item], description: str, unit: str = "items") -> Iterator[Item]:
    """The items, counted as they are consumed."""
    with stage(description, len(items) if isinstance(items, Sized) else None, unit) as advance:
        for item in items:
            yield item
            advance(1)


def note(text: str) -> None:
    """Print a line on standard error, above any progress that is showing."""
    if _wanted.get():
        from tqdm import tqdm

        tqdm.write(text, file=sys.stderr)
    else:
        print(text, file=sys.stderr)
