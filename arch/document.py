"""YAML as a tree of text that remembers where each value was written.

Scalars stay text, so that the reader who knows a field's type decides what `no` or `010` means.
The tree is built from the parser's events, which lets the limits stop a hostile file early.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import yaml

from cgra.arch.errors import InputError
from cgra.arch.files import NOT_UTF8, UNDECODED, decode_text

MAX_DOCUMENT_BYTES = 1 << 20
MAX_DEPTH = 16
MAX_VALUES = 100_000  # with aliases expanded

_NULLS = ("null", "~")
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass(frozen=True)
class Node:
    """Keys are folded with `fold`. A value left out is "", and only an explicit null is None."""

    value: "str | list[Node] | dict[str, Node] | None"
    source: str
    line: int | None

    @property
    def place(self) -> str:
        return self.source if self.line is None else f"{self.source}:{self.line}"


def fold(name: str) -> str:
    """One spelling for a name in any letter case, with hyphens, spaces or underscores."""
    return re.sub(r"[-\s]+", "_", name.strip().lower())


def parse_document(text: bytes | str, source: str, numbered: bool = True) -> Node:
    """The one document in `text`. Places have line numbers if `numbered`."""
    saved = text.encode(errors="surrogateescape") if isinstance(text, str) else text
    # A comment may be in any encoding. A key or value that did not decode is refused below.
    data = decode_text(saved, errors="replace").encode()
    builder = _Builder(yaml.parse(data, _Loader), source, numbered)
    try:
        return builder.document()
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position)
        raise builder.error(line, "not plain text; save it as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        raise builder.error(line, _syntax_error(error, data.splitlines(), line)) from None


def _syntax_error(error: yaml.MarkedYAMLError, rows: list[bytes], line: int) -> str:
    row = rows[line].decode(errors="replace") if line < len(rows) else ""
    if re.match(r" *\t", row):
        return "a tab in the indentation; YAML allows only spaces"
    if any("\xa0".encode() in near for near in rows[max(line - 1, 0) : line + 1]):
        return "a no-break space on this line or the one before; type a plain space"
    cause = f"invalid YAML at {row.strip()[:40]!r}" if row.strip() else "invalid YAML"
    cause += f": {error.problem}"
    if error.context_mark and error.context_mark.line != line:
        cause += f" {error.context} that starts on line {error.context_mark.line + 1}"
    return cause


@dataclass
class _Builder:
    events: Iterator[yaml.Event]
    source: str
    numbered: bool
    values: int = 0
    # With each anchor, the number of values that an alias of it stands for.
    anchors: dict[str, tuple[Node, int]] = field(default_factory=dict)

    def node_at(self, line: int, value: str | list[Node] | dict[str, Node] | None) -> Node:
        return Node(value, self.source, line + 1 if self.numbered else None)

    def error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.node_at(line, None).place}: {cause}")

    def document(self) -> Node:
        root = self.node_at(0, "")
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                node = self.node(event, 0)
                if node.value != "" and root.value != "":
                    raise self.error(_line(event), "a second document; remove the `---` before it")
                root = node if root.value == "" else root
        return root

    def node(self, event: yaml.NodeEvent, depth: int) -> Node:
        line, before = _line(event), self.values
        if depth > MAX_DEPTH:
            raise self.error(line, f"nested deeper than the limit of {MAX_DEPTH} levels")
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event, depth)
        self.count(line, 1)
        if isinstance(event, yaml.ScalarEvent):
            if UNDECODED in event.value:
                raise self.error(line, NOT_UTF8)
            is_null = not event.style and event.value.lower() in _NULLS
            node = self.node_at(line, None if is_null else event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = self.node_at(line, list(self.children(depth)))
        else:
            node = self.node_at(line, self.mapping(self.children(depth)))
        if event.anchor:
            self.anchors[event.anchor] = node, self.values - before
        return node

    def alias(self, event: yaml.AliasEvent, depth: int) -> Node:
        line = _line(event)
        if event.anchor not in self.anchors:
            raise self.error(line, f"*{event.anchor} needs a complete &{event.anchor} before it")
        node, values = self.anchors[event.anchor]
        self.count(line, values)
        if depth + _height(node) > MAX_DEPTH:
            raise self.error(line, f"*{event.anchor} nests deeper than {MAX_DEPTH} levels")
        return node

    def count(self, line: int, values: int) -> None:
        self.values += values
        if self.values > MAX_VALUES:
            raise self.error(line, f"more than the limit of {MAX_VALUES:,} values")

    def children(self, depth: int) -> Iterator[Node]:
        while isinstance(event := next(self.events), yaml.NodeEvent):
            yield self.node(event, depth + 1)

    def mapping(self, children: Iterator[Node]) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        for key, value in zip(children, children, strict=True):
            if not isinstance(key.value, str):
                raise InputError(f"{key.place}: a key must be a name")
            name = fold(key.value)
            if name in entries:
                first = f", first on line {entries[name].line}" if self.numbered else ""
                raise InputError(f"{key.place}: duplicate key {key.value!r}{first}; keep one")
            entries[name] = replace(value, line=key.line)
        return _merged(entries.pop("<<")) | entries if "<<" in entries else entries


def _line(event: yaml.Event) -> int:
    return event.start_mark.line if event.start_mark else 0


def _height(node: Node) -> int:
    if isinstance(node.value, str | None):
        return 0
    children = node.value.values() if isinstance(node.value, dict) else node.value
    return 1 + max(map(_height, children), default=0)


def _merged(node: Node) -> dict[str, Node]:
    """The entries behind a `<<` key. Of several mappings, the earlier wins."""
    entries: dict[str, Node] = {}
    for part in node.value if isinstance(node.value, list) else [node]:
        if not isinstance(part.value, dict):
            raise InputError(f"{node.place}: `<<` takes a mapping or a list of mappings")
        entries = part.value | entries
    return entries
