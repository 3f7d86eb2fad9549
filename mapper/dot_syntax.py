"""Reading the DOT language into vertices and edges that remember their lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple, NoReturn

from cgra.arch.errors import InputError

MAX_NESTING = 64
MAX_VERTICES = 20_000
MAX_EDGES = 200_000
MAX_ATTRIBUTES = 256  # defaults, which every vertex or edge copies

_TOKEN = re.compile(
    r"""(?P<skip>\s+|//[^\n]*|/\*.*?\*/|(?<![^\n])\#[^\n]*)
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
        self.path, self.result = path, Drawing()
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

    def drawing(self) -> Drawing:
        self.result = Drawing()
        self.accept("strict")
        self.expect("digraph")
        if self.token.kind == "name":
            self.result.name = self.name()
        self.block({"node": {}, "edge": {}, "graph": {}}, 0)
        self.accept(";")
        return self.result

    def block(self, outer: dict[str, Attributes], depth: int) -> list[str]:
        """The statements between braces. Returns the vertices that they name."""
        if depth > MAX_NESTING:
            self.fail(f"subgraphs nest deeper than the limit of {MAX_NESTING}")
        defaults = dict(outer)
        named: list[str] = []
        self.expect("{")
        while not self.accept("}"):
            kind = self.token.kind
            if self.accept("node", "edge", "graph"):
                defaults[kind] = defaults[kind] | self.attributes()
                if len(defaults[kind]) > MAX_ATTRIBUTES:
                    self.fail(f"more than the limit of {MAX_ATTRIBUTES} default attributes")
            elif not self.accept(";"):
                named += self.statement(defaults, depth)
        return list(dict.fromkeys(named))

    def statement(self, defaults: dict[str, Attributes], depth: int) -> list[str]:
        line = self.token.line
        ends = [self.end(defaults, depth)]
        while self.accept("->"):
            ends.append(self.end(defaults, depth))
        if self.token.kind == "--":
            self.fail("the edges of a data-flow graph have a direction; write ->")
        attributes = self.attributes()
        for name in ends[0] if len(ends) == 1 else ():
            self.result.vertices[name].attributes.update(attributes)
        for sources, targets in pairwise(ends):
            if len(self.result.edges) + len(sources) * len(targets) > MAX_EDGES:
                self.fail(f"more than the limit of {MAX_EDGES:,} edges")
            own = defaults["edge"] | attributes
            self.result.edges += (Edge(a, b, own, line) for a in sources for b in targets)
        return [name for end in ends for name in end]

    def end(self, defaults: dict[str, Attributes], depth: int) -> list[str]:
        """A vertex or a subgraph; nothing for an attribute of the graph."""
        if self.accept("subgraph") or self.token.kind == "{":
            self.accept("name")
            return self.block(defaults, depth + 1)
        line, name = self.token.line, self.name()
        if self.accept("="):
            self.name()
            return []
        while self.accept(":"):
            self.name()
        self.result.vertices.setdefault(name, Vertex(name, dict(defaults["node"]), line))
        if len(self.result.vertices) > MAX_VERTICES:
            self.fail(f"more than the limit of {MAX_VERTICES:,} nodes")
        return [name]

    def attributes(self) -> Attributes:
        attributes: Attributes = {}
        while self.accept("["):
            while not self.accept("]"):
                key = self.name().lower()
                if key in attributes:
                    self.fail(f"the attribute {key!r} is given twice")
                attributes[key] = self.name() if self.accept("=") else "true"
                self.accept(",", ";")
        return attributes
