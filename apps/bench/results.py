"""docs/results.json, and the parts of the manual that are generated from it.

docs/testing.md describes the marks by which a page asks for a table or a figure.
"""

import json
import platform
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from cgra.arch.errors import InputError
from cgra.arch.files import write_file
from cgra.reports.table import table as aligned

ROOT = Path(__file__).parents[2]
Results = dict[str, dict[str, Any]]

_FILE = "docs/results.json"
_OPENING = r"<!-- table (\w+)(?: across ([1-9]))? -->\n"
_TABLE = re.compile(rf"^({_OPENING})(?:(?!<!--).*\n)*(<!-- end -->)", re.M)
# The mark follows its figure, since a comment that starts a line would end the paragraph.
_WORD = r"[^\s*(|]+"
_FIGURE = re.compile(rf"(?<![^\s*(|]){_WORD}(<!--(\w+)\.(\w+)-->)")


@dataclass(frozen=True)
class Table:
    """Cells are Markdown. A figure is one word, for a sentence to quote."""

    name: str
    headings: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    figures: Mapping[str, str] = field(default_factory=dict)
    left: int = 1  # columns that are aligned left

    def __post_init__(self) -> None:
        assert all(len(row) == len(self.headings) for row in self.rows), self.rows
        assert all(re.fullmatch(_WORD, word) for word in self.figures.values()), self.figures

    def __str__(self) -> str:
        headings, *rows = (
            [cell.replace("`", "") for cell in row] for row in (self.headings, *self.rows)
        )
        lines = aligned(headings, rows, self.left) if rows else []
        figures = (f"{name.replace('_', ' ')}: {word}" for name, word in self.figures.items())
        return "\n".join([*lines, *(figure.replace("`", "") for figure in figures), ""])


def load(root: Path = ROOT) -> Results:
    try:
        results: Results = json.loads((root / _FILE).read_bytes())
    except ValueError as error:
        raise InputError(f"{_FILE}: {error}") from None
    return results


def record(table: Table, command: str, root: Path = ROOT) -> None:
    """Replace the table in the results file, and then in the pages."""
    entry = {"command": command, "processor": _processor(), **vars(table)}
    del entry["name"]
    save(load(root) | {table.name: entry}, root)
    rewrite_pages(root)


def save(results: Results, root: Path = ROOT) -> None:
    text = json.dumps(dict(sorted(results.items())), indent=1, ensure_ascii=False)
    # A row to a line, for legible differences.
    text = re.sub(r'\[\n +(".*?")\n +\]', lambda row: f"[{_joined(row[1])}]", text, flags=re.S)
    write_file(root / _FILE, text + "\n")


def _joined(lines: str) -> str:
    return re.sub(r"\n +", " ", lines)


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else None
    return model[1].replace("(R)", "") if model else platform.machine()


def pages(root: Path = ROOT) -> dict[Path, str]:
    paths = root / "README.md", *sorted(root.glob("docs/*.md"))
    return {path: path.read_text("utf-8") for path in paths}


def rewrite_pages(root: Path = ROOT) -> None:
    results = load(root)
    for path, text in pages(root).items():
        if (fresh := generated(text, results)) != text:
            write_file(path, fresh)


def marks(texts: Iterable[str]) -> set[tuple[str, str]]:
    """The table and figure of each mark. A whole table has the figure ''."""
    text = "\n".join(texts)
    tables = {(mark[2], "") for mark in _TABLE.finditer(text)}
    return tables | {(mark[2], mark[3]) for mark in _FIGURE.finditer(text)}


def generated(text: str, results: Results) -> str:
    """The page with today's results. What has not been measured yet stays as it is."""

    def table(mark: re.Match[str]) -> str:
        opening, name, across, closing = mark.groups()
        if name not in results:
            return mark[0]
        return f"{opening}{_markdown(results[name], int(across or 1))}\n{closing}"

    def figure(mark: re.Match[str]) -> str:
        comment, name, key = mark.groups()
        word = results.get(name, {}).get("figures", {}).get(key)
        return f"{word}{comment}" if word else mark[0]

    return _FIGURE.sub(figure, _TABLE.sub(table, text))


def _markdown(entry: dict[str, Any], across: int) -> str:
    """The rows in that many groups side by side, and a line that says where they come from."""
    headings, rows = entry["headings"], entry["rows"]
    source = f"From `{entry['command']}`{entry['processor'] and ', on '}{entry['processor']}."
    if not rows:
        return source
    height = -(-len(rows) // across)
    groups = [rows[first : first + height] for first in range(0, len(rows), height)]
    body = (chain(*parts) for parts in zip_longest(*groups, fillvalue=[""] * len(headings)))
    heading, *lines = (f"| {' | '.join(row)} |" for row in (headings * len(groups), *body))
    rule = ["---" if column < entry["left"] else "--:" for column in range(len(headings))]
    return "\n".join([heading, f"|{'|'.join(rule * len(groups))}|", *lines, "", source])
