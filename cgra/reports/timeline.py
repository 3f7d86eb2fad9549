"""The timeline: what the host and each cluster spent the measured cycles on."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element

import numpy as np
from matplotlib.ticker import MaxNLocator

from cgra.reports.costs import Cost, percent
from cgra.reports.geometry import IDLE_COLOUR, Points
from cgra.reports.svg import FAINT_INK, add, group_at, label, picture, points, swatches

if TYPE_CHECKING:
    from cgra.sim.chip import Span

COLOURS = {
    "host": "#6a51a3",
    "compute": "#2b7bba",
    "stall": "#d7301f",
    "dma": "#41ab5d",
    "config": "#fdae42",
    "sync": "#9e9e9e",
    "launch": "#37474f",
}
_MEANINGS = {
    "dma": "waiting for DMA",
    "config": "configuration",
    "sync": "launch, barrier, control",
    "launch": "on the array",
}
_COLUMNS, _LETTER_PIXELS = 760, 6.2
_MOST_NESTS, _NAMED_COSTS = 6, 3
_HOST = -1

Intervals = list[tuple[int, int]]


@dataclass(frozen=True)
class Timeline:
    cycles: int
    clusters: int
    rows: dict[tuple[int, str], Intervals]  # by cluster, or _HOST, and what it did
    launches: Intervals
    nests: Sequence[int] = ()  # of each launch


@dataclass(frozen=True)
class _Lane:
    name: str
    bands: dict[str, Intervals]  # by what it did
    share: str = ""


def lay_out_timeline(
    spans: Sequence["Span"],
    starts: Mapping[int, int],
    cycles: int,
    clusters: int,
    nests: Sequence[int] = (),
) -> Timeline:
    """`starts` gives the measured cycle at which each measured launch began."""
    rows: dict[tuple[int, str], Intervals] = defaultdict(list)
    ends = dict(starts)
    for launch, cluster, start, stop, doing in spans:
        if launch in starts:
            rows[cluster, doing].append((starts[launch] + start, starts[launch] + stop))
            ends[launch] = max(ends[launch], starts[launch] + stop)
    # The host stands still during a launch.
    rows[_HOST, "host"] = list(zip([0, *ends.values()], [*starts.values(), cycles], strict=True))
    launches = list(zip(starts.values(), ends.values(), strict=True))
    return Timeline(cycles, clusters, rows, launches, nests)


def timelines(timeline: Timeline, costs: Sequence[Cost] = ()) -> dict[str, Element]:
    """The whole run, and its longest launch alone if that is too short to see in it."""
    end = max(timeline.cycles, 1)
    costliest = "; ".join(f"{percent(x.cycles, end)} {x.name}" for x in costs[:_NAMED_COSTS])
    pictures = {"timeline": _draw(_lanes(timeline, costs, 0, end), "Timeline", costliest, 0, end)}
    start, stop = max(timeline.launches, key=lambda each: each[1] - each[0], default=(0, 0))
    if 0 < 2 * (stop - start) < timeline.cycles:
        lanes, length = _lanes(timeline, costs, start, stop), f"{stop - start:,} cycles"
        pictures["longest-launch"] = _draw(lanes, "The longest launch", length, start, stop)
    return pictures


def shares(intervals: Intervals, edges: Points) -> Points:
    """How much of the time between each two edges the intervals cover."""
    times = np.array(intervals, dtype=np.float64).ravel()
    covered = np.cumsum(np.diff(times, prepend=0) * (np.arange(len(times)) % 2))
    return np.diff(np.interp(edges, times, covered)) / np.diff(edges)


def room_for(names: Iterable[str]) -> int:
    """The pixels for these labels, to the left of their rows."""
    return round(20 + _LETTER_PIXELS * max(map(len, names), default=0))


def draw_key(body: Element, parts: Collection[str], x: float, y: float) -> None:
    colours = COLOURS | {"idle": IDLE_COLOUR}
    swatches(body, {_MEANINGS.get(p, p): colours[p] for p in colours if p in parts}, x, y)


def _lanes(timeline: Timeline, costs: Sequence[Cost], start: int, stop: int) -> list[_Lane]:
    """The host and the costliest nests by falling time, then the clusters that did anything."""

    def within(intervals: Intervals) -> int:
        return sum(max(min(end, stop) - max(begin, start), 0) for begin, end in intervals)

    def own(row: int) -> dict[str, Intervals]:
        found = {doing: timeline.rows.get((row, doing), []) for doing in COLOURS}
        return {doing: intervals for doing, intervals in found.items() if within(intervals)}

    launches: dict[int, Intervals] = defaultdict(list)
    for nest, interval in zip(timeline.nests, timeline.launches, strict=False):
        launches[nest].append(interval)
    names = {cost.loop: cost.name for cost in costs if cost.nest}
    timed = [(within(x), names.get(n, f"nest {n}"), {"launch": x}) for n, x in launches.items()]
    timed = sorted(timed, key=lambda entry: -entry[0])[:_MOST_NESTS]
    timed.append((within(timeline.rows[_HOST, "host"]), "host", own(_HOST)))
    lanes = [
        _Lane(name, bands, percent(cycles, stop - start))
        for cycles, name, bands in sorted(timed, key=lambda entry: -entry[0])
        if cycles
    ]
    clusters = (_Lane(f"cluster {row}", own(row)) for row in range(timeline.clusters))
    return lanes + [lane for lane in clusters if lane.bands]


def _draw(lanes: Sequence[_Lane], title: str, subtitle: str, start: int, stop: int) -> Element:
    high = 22 if len(lanes) <= 32 else 12
    left, bottom = room_for(["cycle", *(lane.name for lane in lanes)]), high * len(lanes)
    root, whole = picture(title, subtitle, left + _COLUMNS + 50, bottom + 70)
    body, edges = group_at(whole, left, 0), np.linspace(start, stop, _COLUMNS + 1)
    for row, lane in enumerate(lanes):
        y = high * row
        label(body, lane.name, -8, y + high / 2 + 2, "end", 10)
        label(body, lane.share, _COLUMNS + 6, y + high / 2 + 2, "start", 10)
        add(body, "rect", x=0, y=y, width=_COLUMNS, height=high - 3, fill=IDLE_COLOUR)
        level, bands = np.zeros(_COLUMNS), []
        for doing, intervals in lane.bands.items():
            share = shares(intervals, edges)
            level = level + share
            bands.append((doing, level, share.mean()))
        # Each band reaches down to the floor, and the lower ones are painted over it.
        for doing, level, mean in reversed(bands):
            outline = _skyline(y + high - 3, np.round((high - 3) * level, 1))
            band = add(body, "polygon", points=outline, fill=COLOURS[doing])
            if doing != "launch":
                add(band, "title", f"{lane.name}, {doing}: {mean * (stop - start):,.0f} cycles")
    for tick in MaxNLocator(8, integer=True).tick_values(start, stop):
        if start <= tick <= stop:
            x = _COLUMNS * (tick - start) / (stop - start)
            add(body, "line", x1=x, x2=x, y1=bottom - 2, y2=bottom + 3, stroke=FAINT_INK)
            label(body, f"{tick:,.0f}", x, bottom + 15, "middle", 10)
    label(body, "cycle", -24, bottom + 15, "end", 10)
    draw_key(body, {"idle", *(doing for lane in lanes for doing in lane.bands)}, 0, bottom + 40)
    label(body, "where a column holds several cycles, heights are shares of them", 0, bottom + 60)
    return root


def _skyline(floor: float, heights: Points) -> str:
    levels = [0, *heights.tolist(), 0]
    steps = np.flatnonzero(np.diff(levels)).tolist()
    return points((x, floor - levels[x + side]) for x in steps for side in (0, 1))
