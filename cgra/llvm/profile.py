"""What one run showed of a module: how often each block ran, and the range of some integers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Profile:
    """By function. An empty one knows nothing. It guides choices, never results."""

    runs: Mapping[str, Mapping[str, int]] = field(default_factory=dict)  # by label
    ranges: Mapping[str, Mapping[str, tuple[int, int]]] = field(default_factory=dict)  # by name

    def count(self, function: str, labels: Iterable[str]) -> int | None:
        """How often some blocks ran, together."""
        runs = self.runs.get(function, {})
        return sum(runs.get(label, 0) for label in labels) if self.runs else None

    def trips(self, function: str, entries: Iterable[str], header: str) -> int:
        """Of a loop, on average; 0 if that is not known."""
        started = self.count(function, entries)
        return round(self.runs[function].get(header, 0) / started) if started else 0
