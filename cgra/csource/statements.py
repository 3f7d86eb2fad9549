"""C statements. In their text a variable is a marker, until its scope and its name are known."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from cgra.csource.expressions import Expr, assignment

MARKER = re.compile("\x01\\d+\x02")


def marker(number: int) -> str:
    return f"\x01{number}\x02"


@dataclass(eq=False)
class Line:
    text: str  # without its semicolon
    is_last: bool = False  # control does not go on to the next


@dataclass(eq=False)
class Assign:
    target: Expr  # a variable
    value: Expr

    @property
    def text(self) -> str:
        return assignment(self.target, self.value)

    @property
    def is_copy(self) -> bool:
        is_constant = self.value.op in ("literal", "real") or self.value.text == "NULL"
        is_variable = self.value.op != "load" and MARKER.fullmatch(self.value.text)
        return is_constant or bool(is_variable)

    @property
    def is_increment(self) -> bool:
        parts = self.value.parts
        is_sum = self.value.op in ("+", "-") and parts[1].constant is not None
        return (
            is_sum
            and set(MARKER.findall(parts[0].text)) == {self.target.text}
            and (
                parts[0].text == self.target.text
                or (parts[0].op == "cast" and not parts[0].parts[0].parts)
            )
        )


@dataclass(eq=False)
class Goto:
    label: str


@dataclass(eq=False)
class Label:
    label: str


@dataclass(eq=False)
class If:
    test: Expr
    then: list["Statement"]
    otherwise: list["Statement"] = field(default_factory=list)


@dataclass(eq=False)
class Loop:
    header: str
    body: list["Statement"]
    test: Expr | None = None
    tests_first: bool = True
    start: Assign | None = None
    steps: list[Assign] = field(default_factory=list)


@dataclass(eq=False)
class Arm:
    cases: list[Expr]  # none for the default
    body: list["Statement"]


@dataclass(eq=False)
class Switch:
    test: Expr
    arms: list[Arm]


Simple = Line | Assign
Statement = Line | Assign | Goto | Label | If | Loop | Switch


def bodies(statement: Statement) -> list[list[Statement]]:
    match statement:
        case If():
            return [statement.then, statement.otherwise]
        case Loop():
            return [statement.body]
        case Switch():
            return [arm.body for arm in statement.arms]
    return []


def walk(statements: list[Statement]) -> Iterator[Statement]:
    pending = statements[::-1]
    while pending:
        yield (statement := pending.pop())
        for body in reversed(bodies(statement)):
            pending += reversed(body)


def own_text(statement: Statement) -> str:
    """Without that of the statements inside it."""
    match statement:
        case Line():
            return statement.text
        case Assign():
            return f"{statement.target.text} {statement.value.text}"
        case If() | Switch():
            return statement.test.text
        case Loop():
            parts = (*filter(None, [statement.start]), *statement.steps)
            return " ".join([statement.test.text if statement.test else "", *map(own_text, parts)])
    return ""


def read_text(line: Simple) -> str:
    return line.value.text if isinstance(line, Assign) else line.text


def jumps_away(statements: list[Statement]) -> bool:
    """Whether control never reaches their end."""
    match statements[-1:]:
        case [Goto()] | [Line(is_last=True)]:
            return True
        case [If() as last]:
            return jumps_away(last.then) and jumps_away(last.otherwise)
    return False
