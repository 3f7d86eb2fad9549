"""Reading the DOT language into vertices and edges that remember their lines.

A file means what it does to Graphviz, with two departures: attribute names may be in any letter
case, and a word such as `2x`, which Graphviz splits with a warning, is one name.
"""

import re
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise, product
from typing import NamedTuple, NoReturn

from cgra.arch.errors import InputError
from cgra.arch.files import NOT_UTF8, UNDECODED

MAX_NESTING = 64
MAX_VERTICES = 20_000
MAX_EDGES = 200_000
MAX_ATTRIBUTES = 256  # defaults, which every vertex or edge copies

_TOKEN = re.compile(
    r"""(?P<skip>\s+|//[^\n]*|/\*.*?\*/|\#[^\n]*)
      | (?P<quoted>"(?:[^"\\]|\\.)*+")
      | (?P<mark>->|--|[{}\[\];,=:+<])
      | (?P<word>-?(?:[\w.]|[^\s\x00-\x7f])+)""",
    re.VERBOSE | re.DOTALL,
)
_ANGLE = re.compile("[<>]")
_ESCAPES = {'"': '"', "\\": "\\", "n": "\n", "\n": ""}
_KEYWORDS = ("strict", "graph", "digraph", "subgraph", "node", "edge")

Attributes = dict[str, str]


class Vertex(NamedTuple):
    name: str
    attributes: Attributes
    line: int


class Edge(NamedTuple):
    source: str
    target: str
    attributes: Attributes
    line: int


@dataclass
class Drawing:
    name: str = ""
    vertices: dict[str, Vertex] = field(default_factory=dict)
    edges: list[Edge] = field(default_factory=list)


class _Token(NamedTuple):
    kind: str  # a keyword, a mark, "name" or "end"
    text: str
    line: int


@dataclass
class _Scope:
    """A graph or subgraph. Opened again by name, it still has its defaults and members."""

    defaults: dict[str, ChainMap[str, str]]  # for "node" and "edge", then those of outer scopes
    depth: int = 0
    members: dict[str, int] = field(default_factory=dict)  # with their places in the drawing
    subgraphs: dict[str, "_Scope"] = field(default_factory=dict)

    def inner(self) -> "_Scope":
        defaults = {kind: outer.new_child() for kind, outer in self.defaults.items()}
        return _Scope(defaults, self.depth + 1)


def parse_dot(text: str, path: str) -> list[Drawing]:
    """Attribute names come back in lower case, with the defaults of their scope applied."""
    parser = _Parser(text, path)
    drawings = [parser.drawing()]
    while parser.token.kind != "end":
        drawings.append(parser.drawing())
    return drawings


def _tokens(text: str, path: str) -> Iterator[_Token]:
    position, line = 0, 1
    while position < len(text):
        match = _TOKEN.match(text, position)
        if match is None:
            opened = text.startswith(('"', "/*"), position)
            cause = "a string or comment never ends" if opened else f"unexpected {text[position]!r}"
            raise InputError(f"{path}:{line}: {cause}")
        word, end = match[0], match.end()
        if word == "<":
            depth = 0
            for angle in _ANGLE.finditer(text, position):
                depth, end = depth + (1 if angle[0] == "<" else -1), angle.end()
                if depth == 0:
                    break
            if depth:
                raise InputError(f"{path}:{line}: an HTML string never ends")
            yield _Token("name", text[position + 1 : end - 1], line)
        elif match.lastgroup == "quoted":
            plain = re.sub(
                r"\\(.)", lambda m: _ESCAPES.get(m[1], m[0]), word[1:-1], flags=re.DOTALL
            )
            yield _Token("name", plain, line)
        elif match.lastgroup == "mark" or word.lower() in _KEYWORDS:
            yield _Token(word.lower(), word, line)
        elif match.lastgroup == "word":
            yield _Token("name", word, line)
        line += text.count("\n", position, end)
        position = end
    yield _Token("end", "", line)


class _Parser:
    def __init__(self, text: str, path: str) -> None:
        self.path, self.result, self.is_strict = path, Drawing(), False
        self.places: dict[str, int] = {}
        # The edges that a later statement can mean again, by their ends and key.
        self.known_edges: dict[tuple[str, str, str | None], Edge] = {}
        self.tokens = _tokens(text, path)
        self.token = next(self.tokens)

    def fail(self, cause: str) -> NoReturn:
        raise InputError(f"{self.path}:{self.token.line}: {cause}")

    def accept(self, *kinds: str) -> bool:
        found = self.token.kind in kinds
        if found:
            self.token = next(self.tokens, self.token)
        return found

    def expect(self, kind: str) -> str:
        text = self.token.text
        if not self.accept(kind):
            wanted = "a name" if kind == "name" else repr(kind)
            found = "the end of the file" if self.token.kind == "end" else repr(text[:40])
            self.fail(f"expected {wanted}, found {found}")
        return text

    def name(self) -> str:
        text = self.expect("name")
        while self.accept("+"):
            text += self.expect("name")
        return text

    def identifier(self) -> str:
        """A name that tells things apart, which undecoded characters might fail to."""
        if UNDECODED in self.token.text:
            self.fail(NOT_UTF8)
        return self.name()

    def drawing(self) -> Drawing:
        self.result, self.places, self.known_edges = Drawing(), {}, {}
        self.is_strict = self.accept("strict")
        if self.token.kind == "graph":
            self.fail("the edges of a data-flow graph have a direction; write digraph and ->")
        self.expect("digraph")
        if self.token.kind == "name":
            self.result.name = self.name()
        self.block(_Scope({"node": ChainMap(), "edge": ChainMap()}))
        self.accept(";")
        return self.result

    def block(self, scope: _Scope) -> None:
        if scope.depth > MAX_NESTING:
            self.fail(f"subgraphs nest deeper than the limit of {MAX_NESTING}")
        self.expect("{")
        while not self.accept("}"):
            kind = self.token.kind
            if self.accept("node", "edge"):
                scope.defaults[kind].update(self.attributes())
                if len(scope.defaults[kind]) > MAX_ATTRIBUTES:
                    self.fail(f"more than the limit of {MAX_ATTRIBUTES} default attributes")
            elif self.accept("graph"):
                self.attributes()
            elif not self.accept(";"):
                self.statement(scope)

    def statement(self, scope: _Scope) -> None:
        line = self.token.line
        ends = [self.end(scope)]
        while self.accept("->"):
            ends.append(self.end(scope))
        if self.token.kind == "--":
            self.fail("the edges of a data-flow graph have a direction; write ->")
        attributes = self.attributes()
        if len(ends) == 1:
            for name in ends[0] if isinstance(ends[0], list) else ():
                self.result.vertices[name].attributes.update(attributes)
            return
        defaults = dict(scope.defaults["edge"])
        for sources, targets in pairwise(map(_names, ends)):
            if len(self.result.edges) + len(sources) * len(targets) > MAX_EDGES:
                self.fail(f"more than the limit of {MAX_EDGES:,} edges")
            for source, target in product(sources, targets):
                self.connect(Edge(source, target, defaults | attributes, line), attributes)

    def connect(self, edge: Edge, written: Attributes) -> None:
        """Add the edge, unless `strict` or its `key` makes it an earlier one."""
        key = written.get("key")
        earlier = self.known_edges.get((edge.source, edge.target, key))
        if earlier and (self.is_strict or key is not None):
            earlier.attributes.update(written)
        elif not (self.is_strict and (edge.source, edge.target, None) in self.known_edges):
            self.result.edges.append(edge)
            for known_as in (key, None):
                self.known_edges[edge.source, edge.target, known_as] = edge

    def end(self, scope: _Scope) -> list[str] | _Scope:
        """A subgraph or a list of vertices, which is empty for an attribute of the graph."""
        if self.accept("subgraph") or self.token.kind == "{":
            subgraph = scope.inner()
            if self.token.kind == "name":
                subgraph = scope.subgraphs.setdefault(self.identifier(), subgraph)
            self.block(subgraph)
            scope.members |= subgraph.members
            return subgraph
        names: list[str] = []
        while not names or self.accept(","):
            line, name = self.token.line, self.identifier()
            if not names and self.accept("="):
                self.name()
                break
            while self.accept(":"):
                self.name()
            if name not in self.result.vertices:
                self.result.vertices[name] = Vertex(name, dict(scope.defaults["node"]), line)
            if len(self.result.vertices) > MAX_VERTICES:
                self.fail(f"more than the limit of {MAX_VERTICES:,} nodes")
            scope.members[name] = self.places.setdefault(name, len(self.places))
            names.append(name)
        return names

    def attributes(self) -> Attributes:
        """The last value of each."""
        attributes: Attributes = {}
        while self.accept("["):
            while not self.accept("]"):
                key = self.name().lower()
                attributes[key] = self.name() if self.accept("=") else "true"
                self.accept(",", ";")
        return attributes


def _names(end: list[str] | _Scope) -> list[str]:
    return end if isinstance(end, list) else sorted(end.members, key=end.members.__getitem__)
