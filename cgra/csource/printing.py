"""Prints statements, with each variable declared in the innermost scope that holds its uses."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial

from cgra.csource.expressions import assigned
from cgra.csource.spelling import identifier
from cgra.csource.statements import (
    MARKER,
    Assign,
    Goto,
    If,
    Label,
    Line,
    Loop,
    Statement,
    Switch,
    bodies,
    own_text,
    walk,
)
from cgra.csource.types import CType

_INDENT, _WIDTH = "    ", 100
_COUNTERS = "ijklmn"
# Where a line may break, from the most to the least welcome.
_BREAKS = ("; ", ", ", " ? ", " : ", " || ", " && ", " | ", " ^ ", " + ", " - ", " & ", " * ", "= ")
_PIECE = re.compile(
    r""""(?:\\.|[^"\\])*"|'.'|[][(){}]|[=!<>]= |""" + "|".join(map(re.escape, _BREAKS))
)


@dataclass(frozen=True)
class Variable:
    type: CType
    stem: str  # none for a counter without a name


class Printer:
    def __init__(self, variables: Mapping[str, Variable], taken: set[str]) -> None:
        self.variables = variables  # by marker
        self.taken = taken  # the names that are visible
        self.names: dict[str, str] = {}
        self.labels: dict[str, str] = {}
        self.mentions = cache(self._mentions)

    def name(self, marker: str) -> str:
        stem = self.variables[marker].stem
        stem = stem or next((letter for letter in _COUNTERS if letter not in self.taken), "i")
        name = identifier(stem)
        if name in self.taken:
            name += "_" * name[-1].isdigit()
            # Names are freed in the opposite order, so the numbers in use are mostly a range.
            is_free = partial(self._is_free, name)
            number = bisect_left(range(len(self.taken) + 3), True, 2, key=is_free)
            name = identifier(f"{name}{number}", self.taken)
        self.names[marker] = name
        self.taken.add(name)
        return name

    def _is_free(self, stem: str, number: int) -> bool:
        return f"{stem}{number}" not in self.taken

    def _mentions(self, statement: Statement) -> dict[str, None]:
        found = dict.fromkeys(MARKER.findall(own_text(statement)))
        for inner in (inner for body in bodies(statement) for inner in body):
            found |= self.mentions(inner)
        return found

    def body(self, statements: list[Statement], unscoped: Container[str]) -> Iterator[str]:
        """`unscoped` has the variables that must be declared at the top."""
        for statement in walk(statements):
            if isinstance(statement, Label):
                self.labels[statement.label] = f"label{len(self.labels) + 1}"
        used = {marker: None for statement in statements for marker in self.mentions(statement)}
        for marker in used:
            if marker in unscoped and marker not in self.names:
                yield f"{_INDENT}{self._declared(marker)};"
        yield from self._block(statements, used.keys() - self.names.keys(), 1)

    def _declared(self, marker: str) -> str:
        return self.variables[marker].type.declare(self.name(marker))

    def _line(self, text: str, depth: int) -> str:
        text = MARKER.sub(lambda match: self.names[match[0]], text)
        return "\n".join(wrapped(_INDENT * depth + text, _INDENT * (depth + 2)))

    def _assignment(self, line: Assign, declares: bool) -> str:
        if not declares:
            return line.text
        return f"{self._declared(line.target.text)} = {assigned(line.value, line.target.type).text}"

    def _block(self, statements: list[Statement], own: set[str], depth: int) -> Iterator[str]:
        """`own` has the variables that nothing outside these statements mentions."""
        users: dict[str, list[Statement]] = defaultdict(list)
        for statement in statements:
            for marker in self.mentions(statement):
                if marker in own:
                    users[marker].append(statement)
        first: dict[Statement, list[str]] = defaultdict(list)
        for marker, found in users.items():
            first[found[0]].append(marker)
        declared: list[str] = []
        for position, statement in enumerate(statements):
            inner = {
                x for x in first[statement] if len(users[x]) == 1 and self._holds(statement, x)
            }
            here = [marker for marker in first[statement] if marker not in inner]
            declares = isinstance(statement, Assign) and statement.target.text in here
            for marker in here:
                if not (isinstance(statement, Assign) and marker == statement.target.text):
                    yield self._line(f"{self._declared(marker)};", depth)
            declared += here
            if isinstance(statement, Label):
                # A label must stand before a statement, and a declaration is none.
                end = ";" * all(first[x] for x in statements[position + 1 : position + 2])
                yield f"{_INDENT * (depth - 1)}{self.labels[statement.label]}:{end}"
            else:
                yield from self._statement(statement, inner, declares, depth)
        self.taken.difference_update(self.names[marker] for marker in declared)

    def _holds(self, statement: Statement, marker: str) -> bool:
        """Whether a variable can be declared inside a statement."""
        if (
            isinstance(statement, Loop)
            and statement.start
            and statement.start.target.text == marker
        ):
            return True
        inner = (any(marker in self.mentions(x) for x in body) for body in bodies(statement))
        return marker not in own_text(statement) and sum(inner) == 1

    def _statement(
        self, statement: Statement, own: set[str], declares: bool, depth: int
    ) -> Iterator[str]:
        match statement:
            case Line():
                yield self._line(f"{statement.text};", depth)
            case Assign():
                yield self._line(f"{self._assignment(statement, declares)};", depth)
            case Goto():
                yield self._line(f"goto {self.labels[statement.label]};", depth)
            case If():
                yield from self._if(statement, own, depth)
            case Loop():
                yield from self._loop(statement, own, depth)
            case Switch():
                yield from self._switch(statement, own, depth)

    def _if(self, branch: If, own: set[str], depth: int) -> Iterator[str]:
        opening = "if"
        while True:
            yield self._line(f"{opening} ({branch.test.text}) {{", depth)
            yield from self._block(branch.then, own, depth + 1)
            match branch.otherwise:
                case [If() as inner] if all(
                    self._holds(inner, marker) for marker in self.mentions(inner) if marker in own
                ):
                    opening, branch = "} else if", inner
                    continue
                case [_, *_]:
                    yield self._line("} else {", depth)
                    yield from self._block(branch.otherwise, own, depth + 1)
            yield self._line("}", depth)
            return

    def _loop(self, loop: Loop, own: set[str], depth: int) -> Iterator[str]:
        counter = loop.start.target.text if loop.start else ""
        test, closing = loop.test.text if loop.test else "", "}"
        if not loop.tests_first:
            opening, closing = "do", f"}} while ({test});"
        elif loop.steps:
            start = self._assignment(loop.start, counter in own) if loop.start else ""
            opening = f"for ({start}; {test}; {', '.join(step.text for step in loop.steps)})"
        else:
            opening = f"while ({test})" if test else "for (;;)"
        yield self._line(f"{opening} {{", depth)
        yield from self._block(loop.body, own - {counter}, depth + 1)
        yield self._line(closing, depth)
        if counter in own:
            self.taken.discard(self.names[counter])

    def _switch(self, switch: Switch, own: set[str], depth: int) -> Iterator[str]:
        yield self._line(f"switch ({switch.test.text}) {{", depth)
        for arm in switch.arms:
            heads = [f"case {case.text}:" for case in arm.cases] or ["default:"]
            is_scope = any(marker in own for x in arm.body for marker in self.mentions(x))
            heads[-1] += " {" * is_scope
            yield from (self._line(head, depth) for head in heads)
            yield from self._block(arm.body or [Line("", False)], own, depth + 1)
            if is_scope:
                yield self._line("}", depth)
        yield self._line("}", depth)


def wrapped(line: str, indent: str) -> Iterator[str]:
    """Broken where the fewest brackets are open."""
    depth = 0
    while len(line) > _WIDTH and len(indent) < _WIDTH // 2:
        choices, level = [], depth
        for piece in _PIECE.finditer(line):
            level += (piece[0] in ("(", "[", "{")) - (piece[0] in (")", "]", "}"))
            if piece[0] in _BREAKS and len(indent) + 12 < piece.start() < _WIDTH - 3:
                choices.append((level, _BREAKS.index(piece[0]), -piece.end()))
        if not choices:
            break
        depth, _, end = min(choices)
        yield line[:-end].rstrip()
        line = indent + line[-end:]
    yield line
