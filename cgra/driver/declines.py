"""The reasons for which a launcher can pass over a version, as the report's "declines"."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from cgra.analysis.ranges import Check
from cgra.lift.wording import Wording
from cgra.nest.build import conjuncts
from cgra.nest.infix import condition_text
from cgra.nest.tree import Command
from cgra.nest.value import Value

# A check's reason says what must hold. The first of these phrases that it has is turned round.
_OPPOSITES = (
    (" holds ", " does not hold "),
    (" holds", " is false"),
    (" do not overlap", " overlap"),
    (" are apart", " overlap"),
    (" fits ", " does not fit "),
    (" fit ", " do not fit "),
    (" is short enough ", " is too long "),
    (" is aligned ", " is not aligned "),
    (" is not ", " is "),
    (" has a real limit", " has no real limit"),
    (" does not wrap", " may wrap"),
    (" neither wraps nor changes sign", " may wrap or change sign"),
    (" stays well below ", " may come near "),
    (" do not run into ", " run into "),
    (" fills all of ", " does not fill all of "),
    (" counts whole rows", " does not count whole rows"),
    (" does not fail", " may fail"),
    (" stay inside ", " may read outside "),
    (" spans at least ", " spans fewer than "),
)
# Kinds of check whose reasons may name neither a value nor a place.
_VAGUE = ("source", "shape", "apart", "far")


@dataclass(frozen=True)
class Decline:
    version: int
    reason: str
    remedy: str | None = None


@dataclass
class Declines:
    """Those of one nest, in the order of their labels."""

    nest: int
    found: list[Decline] = field(default_factory=list)
    first_version: int = 0  # the number that the launcher's first has among the nest's

    def label(self, version: int, reason: str, remedy: str | None = None) -> Command:
        """Until the next label, a launcher that gives up does so for this reason."""
        self.found.append(Decline(self.first_version + version, reason, remedy))
        return Command("label", fields=(self.nest, len(self.found) - 1))

    def too_small(self) -> Command:
        return self.label(
            0,
            "too little work to repay a launch",
            "--offload always launches it, which seldom gains",
        )

    def labelled(self, version: int, checks: Sequence[Check]) -> Iterator[tuple[Command, Value]]:
        """A label for each part of the checks' conditions. Nothing is tested twice."""
        parts: dict[Value, Check] = {}
        for check in checks:
            for part in conjuncts(check.condition):
                parts.setdefault(part, check)
        for part, check in parts.items():
            reason = opposite(check.reason)
            if check.kind in _VAGUE and not re.search(r"[%@]|:\d", reason):
                reason += f": {condition_text(part)} is false"
            yield self.label(version, reason, _remedy(check)), part


def _remedy(check: Check) -> str | None:
    if "scratchpad" in check.reason:
        return "a larger scratchpad.size raises the limit"
    return None


def decline_entry(decline: Decline, worded: Wording) -> dict[str, Any]:
    return asdict(decline) | {"reason": worded(decline.reason)}


def opposite(reason: str) -> str:
    for phrase, turned in _OPPOSITES:
        before, found, after = reason.rpartition(phrase)
        if found:
            return before + turned + after
    return f"it is not so that {reason}"
