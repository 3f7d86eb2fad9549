"""A run's cycles as rows that add up to them, each with why it costs what it does."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from cgra.arch.loops import LoopEntry
from cgra.reports.loop_names import function_name, layer_name, loop_names
from cgra.reports.plain import one_line

# Above this a nest is as fast as one could hope, unless it takes much of the run.
_GOOD_SPEEDUP, _LARGE_SHARE = 10, 0.2
_MOST_CAUSES = 3  # of a function whose loops cannot be told apart


@dataclass(frozen=True)
class Cause:
    text: str
    remedy: str | None = None


_SHORT_LAUNCHES = Cause("each launch has little work, so starting it takes the most time")
# By the parts of the breakdown that take most of a nest's cycles.
_LIMITS = {
    ("host", "config", "sync"): _SHORT_LAUNCHES,
    ("dma",): Cause("it mostly waits for main memory, so more PEs would not help"),
    ("stall",): Cause("it mostly stalls, on bank conflicts or on direct accesses to main memory"),
}


@dataclass
class Cost:
    """A nest, a loop on the host, a function's code outside its loops, or a library function."""

    name: str
    cycles: int = 0
    loop: int | None = None
    nest: dict[str, Any] | None = None  # its entry in the run's "nests"
    library: Counter[str] = field(default_factory=Counter)  # the part in each function it calls
    refusals: dict[Cause, int] = field(default_factory=dict)  # of launches, and how many
    causes: list[Cause] = field(default_factory=list)

    @property
    def parts(self) -> dict[str, int]:
        """Its cycles by the parts of the run's breakdown."""
        on_chip = self.nest["breakdown"] | {"host": 0} if self.nest else {}
        return on_chip | {"host": self.cycles - sum(on_chip.values())}


def percent(cycles: int, total: int) -> str:
    return f"{cycles / total:.0%}" if 200 * cycles > total else "<1%"


def run_costs(run: dict[str, Any], loops: Sequence[LoopEntry]) -> list[Cost]:
    """The costliest first. What never ran has no row."""
    loops = _padded(run, loops)
    rows: dict[object, Cost] = {n: Cost(name, loop=n) for n, name in enumerate(loop_names(loops))}
    for nest in run["nests"]:
        row = rows[nest["loop"]]
        row.nest, row.cycles = nest, nest["cycles"] - nest["breakdown"]["host"]
        first, *others = loops[nest["loop"]].region or [None]
        if first == nest["loop"] and any(nest["launches_by_version"][:1]):
            row.name += f", with {len(others)} more"
    # A report that the first release stored has no profile.
    for entry in run.get("profile", ()):
        function, is_library = function_name(entry["function"]), entry["kind"] == "library"
        key = (entry["function"], entry["kind"]) if entry["loop"] is None else entry["loop"]
        if key not in rows:
            rows[key] = _outside_loops(entry, function, loops)
        rows[key].cycles += entry["cycles"]
        if is_library and entry["loop"] is not None:
            rows[key].library[function] += entry["cycles"]
    costs = sorted((row for row in rows.values() if row.cycles), key=lambda row: -row.cycles)
    for row in costs:
        if row.loop is not None:
            _explain(row, loops[row.loop], row.cycles / run["cycles"])
            row.causes += _blame_outer_loop(row, loops[row.loop], loops)
    return costs


def _padded(run: dict[str, Any], loops: Sequence[LoopEntry]) -> list[LoopEntry]:
    """With what the run itself says of the loops that the compiler's report lacks."""
    entries = (*run["nests"], *run.get("profile", ()))
    places = {entry["loop"]: entry["location"] for entry in entries if entry["loop"] is not None}
    missing = range(len(loops), max(places, default=-1) + 1)
    return [*loops, *(LoopEntry(location=places.get(number) or "") for number in missing)]


def _outside_loops(entry: dict[str, Any], function: str, loops: Sequence[LoopEntry]) -> Cost:
    on_host = [loop for loop in loops if loop.status == "host"]
    if entry["kind"] == "library":
        place = f", from {one_line(entry['location'])}" if entry["location"] else ""
        name, cause = f"{function}{place}", Cause("library code runs on the host")
    else:
        layer = next((x for x in loops if x.layers and x.function == entry["function"]), None)
        function = layer_name(layer) if layer else function
        name, cause = f"{function}, outside loops", Cause("only loops run on the array")
    own = [loop for loop in on_host if loop.function == entry["function"]]
    untagged = [x for x in own if not entry["location"] or "inlined" not in x.model_fields_set]
    calling = re.compile(rf"it calls {re.escape(function)}[ ;]")
    if blamed := untagged or [loop for loop in on_host if calling.match(loop.reason or "")]:
        by_reason = {loop.reason: loop for loop in blamed}
        causes = [
            Cause(f"the loop at {loop.location} is on the host: {loop.reason}", loop.remedy)
            for loop in list(by_reason.values())[-_MOST_CAUSES:]
        ]
        if untagged and not entry["location"]:
            causes.append(Cause("its loops are counted together", "compile the IR with -g"))
        return Cost(function if untagged else name, causes=causes)
    return Cost(name, causes=[cause])


def _explain(row: Cost, loop: LoopEntry, share: float) -> None:
    nest = row.nest
    if nest is None:
        row.causes += [Cause(loop.reason, loop.remedy)] if loop.reason else []
        return
    remedies = {way.reason: way.remedy for way in loop.declines}
    for key, lead in ("declined", "declined"), ("slowed", "a slower version ran"):
        for reason, count in nest.get(key, {}).items():
            row.refusals[Cause(f"{lead}: {reason}", remedies.get(reason))] = count
    if loop.remedy:
        row.causes.append(Cause("it adds up floating-point numbers in order", loop.remedy))
    elif 2 * sum(row.refusals.values()) < nest["on_array"] + nest["on_host"] and (
        nest["speedup"] < _GOOD_SPEEDUP or share > _LARGE_SHARE
    ):
        row.causes.append(_limit(nest["breakdown"], loop))


def _blame_outer_loop(row: Cost, loop: LoopEntry, loops: Sequence[LoopEntry]) -> list[Cause]:
    """A loop with too little work of its own gains only as part of one around it."""
    is_small = _SHORT_LAUNCHES in row.causes or "--offload always" in (loop.reason or "")
    around: list[LoopEntry] = []
    while loop.parent is not None and loop.parent < len(loops) and len(around) < len(loops):
        loop = loops[loop.parent]
        around.append(loop)
    hindered = [x for x in around if x.reason and "--offload always" not in x.reason]
    outer = next((x for x in around if x.remedy), hindered[0] if hindered else None)
    if outer is None or not is_small or any(cause.remedy for cause in row.causes):
        return []
    return [Cause(f"{outer.location}, around it, is on the host: {outer.reason}", outer.remedy)]


def _limit(breakdown: dict[str, int], loop: LoopEntry) -> Cause:
    """What a nest that does run on the array is bound by."""
    for parts, cause in _LIMITS.items():
        if 2 * sum(breakdown[part] for part in parts) > sum(breakdown.values()):
            return cause
    clusters = "one cluster" if loop.clusters == 1 else f"{loop.clusters} clusters"
    text = f"it computes on {clusters}, at II {loop.ii}"
    return Cause(f"{text}; --explain says what bounds that")
