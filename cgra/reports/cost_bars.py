"""The picture of what took a run's cycles: a bar for each of the costliest loops and functions."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

from cgra.reports.costs import Cost, percent
from cgra.reports.svg import add, label, picture
from cgra.reports.timeline import COLOURS, draw_key, room_for

_MOST_BARS, _LONGEST_BAR, _PITCH = 12, 560, 20


def cost_bars(costs: Sequence[Cost]) -> Element:
    cycles = sum(cost.cycles for cost in costs)
    shown, rest = list(costs[:_MOST_BARS]), costs[_MOST_BARS:]
    left = room_for(cost.name for cost in shown)
    subtitle = f"of {cycles:,} cycles"
    if rest:
        subtitle += f"; {len(rest)} more take {percent(sum(cost.cycles for cost in rest), cycles)}"
    bottom = _PITCH * len(shown)
    root, body = picture("What took the time", subtitle, left + _LONGEST_BAR + 110, bottom + 36)
    scale = _LONGEST_BAR / shown[0].cycles
    for row, cost in enumerate(shown):
        x, y = float(left), _PITCH * row
        label(body, cost.name, left - 8, y + 12, "end")
        for part in filter(cost.parts.get, COLOURS):
            width = cost.parts[part] * scale
            bar = add(body, "rect", x=x, y=y, width=width, height=_PITCH - 4, fill=COLOURS[part])
            add(bar, "title", f"{cost.name}, {part}: {cost.parts[part]:,} cycles")
            x += width
        label(body, percent(cost.cycles, cycles), x + 6, y + 12)
    parts = {part for cost in shown for part, spent in cost.parts.items() if spent}
    draw_key(body, parts, left, bottom + 20)
    return root
