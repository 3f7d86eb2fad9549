"""Names beside the points of a plot, each in the nearest place where it covers nothing."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.transforms import Bbox

# Lengths are in points.
_FONT_SIZE = 8
_LETTER_WIDTH, _LINE_HEIGHT = 5.5, 10
_MARKER_RADIUS = 6
# Above and to the left of a Pareto front there is nothing, so those directions come first.
_OFFSETS = [
    (distance * math.cos(angle), distance * math.sin(angle))
    for distance in (20, 30, 42, 56)
    for angle in map(math.radians, (135, 180, 90, 157, 112, 45, 202, 67, 22, 225, 0, 315, 270))
]


def label_points(axes: Axes, places: Mapping[str, tuple[float, float]]) -> None:
    """Call this last: it lays the figure out, and avoids what the axes hold by then."""
    figure = axes.figure
    assert isinstance(figure, Figure)
    figure.draw_without_rendering()
    pixels, to_screen = figure.dpi / 72, axes.transData
    markers = to_screen.transform(
        np.vstack([collection.get_offsets() for collection in axes.collections])
    )
    lines = [to_screen.transform_path(line.get_path()) for line in axes.lines]
    leaders: list[Path] = []
    legend = axes.get_legend()
    texts = [legend.get_window_extent()] if legend else []

    def clashes(box: Bbox, leader: Path) -> int:
        outside = not (axes.bbox.contains(*box.min) and axes.bbox.contains(*box.max))
        hides_marker = box.padded(pixels * _MARKER_RADIUS).count_contains(markers) > 0
        covered = outside + hides_marker + box.count_overlaps(texts)
        struck = sum(line.intersects_bbox(box, filled=False) for line in lines + leaders)
        struck += sum(leader.intersects_bbox(text, filled=False) for text in texts)
        crossed = sum(leader.intersects_path(line, filled=False) for line in leaders)
        return 4 * covered + 2 * struck + crossed

    for name, place in places.items():
        point, choices = to_screen.transform(place), {}
        half = pixels * np.array([_LETTER_WIDTH * len(name), _LINE_HEIGHT]) / 2
        for offset in _OFFSETS:
            centre = point + pixels * np.array(offset)
            choices[offset] = Bbox([centre - half, centre + half]), Path([point, centre])
        offset = min(choices, key=lambda each: clashes(*choices[each]))
        texts.append(choices[offset][0])
        leaders.append(choices[offset][1])
        arrow = {"arrowstyle": "-", "lw": 0.5, "shrinkA": 0, "shrinkB": _MARKER_RADIUS}
        label = axes.annotate(name, place, offset, textcoords="offset points", arrowprops=arrow)
        label.set(ha="center", va="center", size=_FONT_SIZE, in_layout=False)
