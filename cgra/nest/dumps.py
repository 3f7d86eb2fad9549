"""What `--print-after` shows.

A stage offers its result with `dump`. Nothing is built or printed unless a command has asked for
that stage with `printing_after`.
"""

from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

from cgra.progress import note


@dataclass(frozen=True)
class _DumpRequest:
    stages: Collection[str]
    is_trial: bool = False
    claimed: set[Hashable] = field(default_factory=set)


_request: ContextVar[_DumpRequest | None] = ContextVar("stages to print", default=None)


@contextmanager
def _asking(request: _DumpRequest | None) -> Iterator[None]:
    token = _request.set(request)
    try:
        yield
    finally:
        _request.reset(token)


@contextmanager
def printing_after(stages: Collection[str]) -> Iterator[None]:
    with _asking(_DumpRequest(stages) if stages else None):
        yield


@contextmanager
def trial() -> Iterator[None]:
    """Silences planning that only asks what would happen. It also serves as a decorator."""
    request = _request.get()
    with _asking(request and replace(request, is_trial=True)):
        yield


@contextmanager
def once_for(subject: Hashable) -> Iterator[None]:
    """Lets only the first run print, of work whose result may be cached or worked out again.

    That holds in a trial too, since the real plan may then take the result from a cache.
    """
    request = _request.get()
    is_first = request is not None and subject not in request.claimed
    if request:
        request.claimed.add(subject)
    with _asking(replace(request, is_trial=False) if request and is_first else None):
        yield


def dump(stage: str, subject: str, text: Callable[[], str] | None = None) -> None:
    """The heading is a comment, so that a nest can be parsed back together with it."""
    request = _request.get()
    if request and not request.is_trial and stage in request.stages:
        note(f"# after {stage}: {subject}\n" + (f"{text()}\n" if text else ""))
