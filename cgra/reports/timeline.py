"""The timeline: what the host and each cluster spent the measured cycles on."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element

import numpy as np
from matplotlib.ticker import MaxNLocator

from cgra.reports.geometry import IDLE_COLOUR, Points
from cgra.reports.svg import FAINT_INK, add, label, picture, points, swatches

if TYPE_CHECKING:
    from cgra.sim.chip import Span

_COLOURS = {
    "host": "#6a51a3",
    "compute": "#2b7bba",
    "stall": "#d7301f",
    "dma": "#41ab5d",
    "config": "#fdae42",
    "sync": "#9e9e9e",
}
_MEANINGS = {
    "dma": "waiting for DMA",
    "config": "configuration",
    "sync": "launch, barrier, control",
}
_COLUMNS, _LEFT = 840, 76
_HOST = -1

Intervals = list[tuple[int, int]]


@dataclass(frozen=True)
class Timeline:
    cycles: int
    clusters: int
    rows: dict[tuple[int, str], Intervals]  # by cluster, or _HOST, and what it did
    launches: Intervals


def lay_out_timeline(
    spans: Sequence["Span"], starts: Mapping[int, int], cycles: int, clusters: int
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
    return Timeline(cycles, clusters, rows, list(zip(starts.values(), ends.values(), strict=True)))


def timelines(timeline: Timeline) -> dict[str, Element]:
    """The whole run, and its longest launch alone if that is too short to see in it."""
    pictures = {"timeline": _draw(timeline, "Timeline", 0, max(timeline.cycles, 1))}
    start, stop = max(timeline.launches, key=lambda each: each[1] - each[0], default=(0, 0))
    if 0 < 2 * (stop - start) < timeline.cycles:
        pictures["longest-launch"] = _draw(timeline, "The longest launch", start, stop)
    return pictures


def shares(intervals: Intervals, edges: Points) -> Points:
    """How much of the time between each two edges the intervals cover."""
    times = np.array(intervals, dtype=np.float64).ravel()
    covered = np.cumsum(np.diff(times, prepend=0) * (np.arange(len(times)) % 2))
    return np.diff(np.interp(edges, times, covered)) / np.diff(edges)


def _draw(timeline: Timeline, title: str, start: int, stop: int) -> Element:
    high = 26 if timeline.clusters <= 32 else 12
    bottom = high * (timeline.clusters + 1)
    meaning = "where a column holds several cycles, heights are shares of them"
    root, body = picture(title, meaning, _LEFT + _COLUMNS + 40, bottom + 70)
    edges = np.linspace(start, stop, _COLUMNS + 1)
    for row in range(_HOST, timeline.clusters):
        y, name = high * (row + 1), "host" if row == _HOST else f"cluster {row}"
        label(body, name, _LEFT - 8, y + high / 2 + 2, "end", 10)
        add(body, "rect", x=_LEFT, y=y, width=_COLUMNS, height=high - 3, fill=IDLE_COLOUR)
        level, bands = np.zeros(_COLUMNS), []
        for doing in (each for each in _COLOURS if (row, each) in timeline.rows):
            share = shares(timeline.rows[row, doing], edges)
            level = level + share
            bands.append((doing, level, share.mean()))
        # Each band reaches down to the floor, and the lower ones are painted over it.
        for doing, level, mean in reversed(bands):
            outline = _skyline(y + high - 3, np.round((high - 3) * level, 1))
            band = add(body, "polygon", points=outline, fill=_COLOURS[doing])
            add(band, "title", f"{name}, {doing}: {mean * (stop - start):,.0f} cycles")
    for tick in MaxNLocator(8, integer=True).tick_values(start, stop):
        if start <= tick <= stop:
            x = _LEFT + _COLUMNS * (tick - start) / (stop - start)
            add(body, "line", x1=x, x2=x, y1=bottom - 2, y2=bottom + 3, stroke=FAINT_INK)
            label(body, f"{tick:,.0f}", x, bottom + 15, "middle", 10)
    label(body, "cycle", _LEFT - 24, bottom + 15, "end", 10)
    key = {_MEANINGS.get(doing, doing): colour for doing, colour in _COLOURS.items()}
    swatches(body, key | {"idle": IDLE_COLOUR}, _LEFT, bottom + 46)
    return root


def _skyline(floor: float, heights: Points) -> str:
    levels = [0, *heights.tolist(), 0]
    steps = np.flatnonzero(np.diff(levels)).tolist()
    return points((_LEFT + x, floor - levels[x + side]) for x in steps for side in (0, 1))
