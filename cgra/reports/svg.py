"""SVG and HTML as element trees, so that a name from the user's files is only ever text."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from cgra.reports.plain import one_line

INK, FAINT_INK = "#222222", "#666666"
HEADING_PIXELS = 50
_MIN_WIDTH = 520
_LETTER_PIXELS = 7.5  # about, in a title


def add(parent: Element, tag: str, text: str = "", /, **attributes: object) -> Element:
    """`class_` and `data_tile` stand for `class` and `data-tile`."""
    named = {
        name.rstrip("_").replace("_", "-"): _number(value) if isinstance(value, float) else value
        for name, value in attributes.items()
    }
    element = SubElement(parent, tag, {name: one_line(str(v)) for name, v in named.items()})
    element.text = one_line(text) or None
    return element


def _number(value: float) -> str:
    return f"{value:.2f}".rstrip("0").removesuffix(".")


def points(corners: Iterable[Sequence[float]]) -> str:
    return " ".join(f"{_number(x)},{_number(y)}" for x, y in corners)


def label(
    parent: Element, text: str, x: float, y: float, anchor: str = "start", size: float = 11
) -> Element:
    return add(parent, "text", text, x=x, y=y, text_anchor=anchor, font_size=size, fill=FAINT_INK)


def picture(title: str, subtitle: str, width: float, height: float) -> tuple[Element, Element]:
    """A picture under a heading, and the group to draw it in. Sizes are in pixels."""
    letters = max(len(title), 0.8 * len(subtitle))
    width = round(max(width, _MIN_WIDTH, _LETTER_PIXELS * letters + 20))
    height = round(height + HEADING_PIXELS)
    root = Element("svg", xmlns="http://www.w3.org/2000/svg", role="img")
    root.attrib |= {"width": str(width), "height": str(height), "viewBox": f"0 0 {width} {height}"}
    root.attrib |= {"font-family": "sans-serif", "aria-label": one_line(title)}
    add(root, "rect", width=width, height=height, fill="white")
    add(root, "text", title, x=10, y=20, font_size=14, fill=INK)
    label(root, subtitle, 10, 38)
    return root, group_at(root, 0, HEADING_PIXELS)


def group_at(parent: Element, x: float, y: float) -> Element:
    return add(parent, "g", transform=f"translate({points([(x, y)])})")


def swatches(parent: Element, colours: dict[str, str], x: float, y: float) -> None:
    """A row of colours with their meanings."""
    for meaning, colour in colours.items():
        add(parent, "rect", x=x, y=y - 10, width=12, height=12, fill=colour)
        label(parent, meaning, x + 16, y)
        x += 32 + 6.2 * len(meaning)


def svg_text(root: Element) -> str:
    return tostring(root, encoding="unicode") + "\n"
