"""A real pipe or terminal, remembered as it is read so that every run gets the same pieces."""

import os
import select
from collections.abc import Iterator
from itertools import count

from cgra.sim.followers import await_turn

# A pipe that is silent for so long may be waiting for the program's answer.
_PATIENCE_SECONDS = 0.2
_CHUNK_BYTES = 1 << 16


class Feed:
    def __init__(self, source: int | bytes) -> None:
        """`source` is a descriptor, or all that a pipe holds."""
        self._descriptor = source if isinstance(source, int) else None
        self._pieces = [] if isinstance(source, int) else [source]

    def piece(self, number: int, size: int) -> bytes:
        """What a read gave, or now gives if no run has come so far. An empty piece is an end."""
        await_turn(unless=lambda: number < len(self._pieces))
        if number == len(self._pieces):
            self._pieces.append(b"".join(self._receive(size)))
        return self._pieces[number]

    def _receive(self, size: int) -> Iterator[bytes]:
        """A pipe is read until `size`, so that cycles do not depend on how it delivers."""
        if self._descriptor is None:
            return
        for turn in count():
            patience = _PATIENCE_SECONDS if turn else None
            if not select.select([self._descriptor], [], [], patience)[0]:
                return
            data = os.read(self._descriptor, min(size, _CHUNK_BYTES))
            yield data
            size -= len(data)
            if not data or not size or os.isatty(self._descriptor):
                return
