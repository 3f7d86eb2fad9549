"""The statements of a nest: predicated loads, stores and loops, in program order.

There are no branches. A statement acts when its guard holds, in an iteration of the loop around
it; a guard does not repeat that loop's own. Pure values have no place: each may be used wherever
its symbols are defined. A symbol defined in a loop is seen outside only through a `Carried`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal

from cgra.nest.value import FALSE, TRUE, Value

Promise = Literal["", "parallel", "simd"]


@dataclass(frozen=True, eq=False)
class Load:
    """Defines the symbol `value`, of 1, 2, 4 or 8 bytes; it is arbitrary when the guard fails."""

    value: Value
    address: Value
    guard: Value = TRUE
    location: str = ""
    subscripts: tuple[Value, ...] = ()  # if its pointer has a `Shape`


@dataclass(frozen=True, eq=False)
class Store:
    value: Value
    address: Value
    guard: Value = TRUE
    location: str = ""
    subscripts: tuple[Value, ...] = ()


@dataclass(frozen=True, eq=False)
class Require:
    """The nest is right only if the i64 `margin` is at least 0 whenever this acts.

    The margin is a polynomial in counters and in values that depend on no load inside the nest,
    so that the host can check it before the launch.
    """

    margin: Value
    guard: Value = TRUE
    reason: str = ""


@dataclass(frozen=True, eq=False)
class Command:
    """An effect that only generated host or controller code has. It may define `value`."""

    name: str
    args: tuple[Value, ...] = ()
    fields: tuple[int, ...] = ()
    value: Value | None = None
    guard: Value = TRUE


@dataclass(frozen=True, eq=False)
class Carried:
    """The symbol `value` is `init` in the first iteration, then the `next` of the one before.

    After the loop, the symbol `result` is the last `next`, or `init` if the guard failed.
    """

    value: Value
    init: Value
    next: Value
    result: Value
    reassociable: bool = False  # its floating-point updates may be regrouped


@dataclass(frozen=True, eq=False)
class Loop:
    """The i64 symbol `counter` runs from 0.

    The loop ends after `count` iterations, at least 1 whenever the guard holds, or after an
    iteration in which `exit` holds. A count of None sets no limit.
    """

    counter: Value
    count: Value | None
    body: tuple["Statement", ...]
    carried: tuple[Carried, ...] = ()
    exit: Value = FALSE
    guard: Value = TRUE
    location: str = ""
    # Its iterations do not race: OpenCL promises that of work-items, and a schedule proves it.
    independent: bool = False
    group: int | None = None  # the dimension, if it runs over all the work-groups of one
    # If it runs a band of a schedule: the band's variable in its first iteration.
    first: Value | None = None
    # Local arrays whose contents matter neither when an iteration starts nor after it.
    fresh: tuple[Value, ...] = ()
    # A pragma's: no two iterations race, or at least none updates what another does.
    promise: Promise = ""
    likely_trips: int = 0  # for where its count or its exit comes from the data

    @property
    def runs_once(self) -> bool:
        return self.count is not None and self.count.is_const and self.count.bits == 1


Access = Load | Store
Statement = Load | Store | Require | Command | Loop


@dataclass(frozen=True)
class Input:
    """A value from the host. An address is a pointer input, or a loaded pointer, plus integers.

    Two pointers cannot reach the same bytes when both are objects, or when one is private and the
    other is anything but a plain pointer.
    """

    value: Value
    # object: a global; private: a stack array, a fresh heap block or a `restrict` argument.
    kind: Literal["number", "pointer", "argument", "object", "private"] = "number"
    size: int | None = None  # of the object that starts here, in bytes, if known


@dataclass(frozen=True)
class Shape:
    """An array: each address in it is `base` plus the sum of pitch * subscript.

    The first pitch is 1. If the array is written, different subscripts are different bytes.
    """

    base: Value
    pitches: tuple[Value, ...]


@dataclass(frozen=True, eq=False)
class Nest:
    """A loop with all inside it. The host runs `setup`, then `loop`, then takes `outputs`."""

    function: str
    inputs: tuple[Input, ...]
    loop: Loop
    outputs: tuple[Value, ...] = ()
    # Loads lifted out of the loop. The nest is right only if no store in it touches them.
    setup: tuple[Load, ...] = ()
    # Conditions on the inputs and the setup under which the nest is right.
    checks: tuple[Value, ...] = ()
    # The symbols that are pointers: inputs, loads, carried values and results.
    pointers: frozenset[Value] = frozenset()
    # Likely constants for some inputs and setup loads. They guide costs, never results.
    hints: Mapping[Value, Value] = field(default_factory=dict)
    # Those of them that may be wrong: the largest of several, or traced through memory.
    varied: frozenset[Value] = frozenset()
    # Memory that the host read to find some inputs, each from a start to an end. As with the
    # setup, no store may touch it.
    scanned: tuple[tuple[Value, Value], ...] = ()
    # For inputs that stand for an array of row pointers: the bytes from one row to the next. The
    # rows may be separate objects.
    row_pitches: Mapping[Value, Value] = field(default_factory=dict)
    # By pointer. Only a nest that was generated from a schedule has any.
    shapes: Mapping[Value, Shape] = field(default_factory=dict)
    # For some loaded pointers, the likely bytes of the object behind each.
    likely_sizes: Mapping[Value, int] = field(default_factory=dict)
    # The sizes of accesses whose alignment rests on loaded pointers. Each version has to check it.
    doubted_sizes: frozenset[int] = frozenset()

    @property
    def is_generated(self) -> bool:
        """From a schedule. Its loops have minima and maxima as bounds, and may share a launch."""
        return bool(self.shapes)


class Unsupported(Exception):
    """Why a loop stays on the host, and what would change that."""


class DoesNotFit(Unsupported):
    """A loop needs more contexts, registers or instructions than the machine has."""


def statements(body: Sequence[Statement]) -> Iterator[Statement]:
    """Every statement at any depth, a loop before its body."""
    for statement in body:
        yield statement
        if isinstance(statement, Loop):
            yield from statements(statement.body)


def accesses(body: Sequence[Statement]) -> list[Access]:
    return [statement for statement in statements(body) if isinstance(statement, Load | Store)]


def loops(body: Sequence[Statement]) -> list[Loop]:
    return [statement for statement in statements(body) if isinstance(statement, Loop)]


def children(loop: Loop) -> list[Loop]:
    """The loops directly inside it."""
    return [statement for statement in loop.body if isinstance(statement, Loop)]


def operands(statement: Statement) -> list[Value]:
    """The values that a statement itself reads; for a loop, not those of its body."""
    match statement:
        case Load():
            return [statement.guard, statement.address]
        case Store():
            return [statement.guard, statement.address, statement.value]
        case Require():
            return [statement.guard, statement.margin]
        case Command():
            return [statement.guard, *statement.args]
    count = [] if statement.count is None else [statement.count]
    carried = [value for variable in statement.carried for value in (variable.init, variable.next)]
    return [statement.guard, *count, statement.exit, *carried]


def defined(statement: Statement) -> list[Value]:
    """The symbols that a statement gives to those after it."""
    if isinstance(statement, Loop):
        return [carried.result for carried in statement.carried]
    if isinstance(statement, Load | Command) and statement.value is not None:
        return [statement.value]
    return []


@lru_cache(maxsize=256)
def varying(loop: Loop) -> frozenset[Value]:
    """Every symbol defined inside a loop, at any depth."""
    symbols = {symbol for statement in statements(loop.body) for symbol in defined(statement)}
    for inner in loops([loop]):
        symbols |= {inner.counter, *(carried.value for carried in inner.carried)}
    return frozenset(symbols)


def rewrite(statement: Statement, change: Callable[[Value], Value]) -> Statement:
    """The statement with `change` applied to all that it reads, at any depth."""
    guard = change(statement.guard)
    match statement:
        case Load() | Store():
            address, subscripts = change(statement.address), (*map(change, statement.subscripts),)
            value = change(statement.value) if isinstance(statement, Store) else statement.value
            return replace(
                statement, guard=guard, address=address, value=value, subscripts=subscripts
            )
        case Require():
            return replace(statement, guard=guard, margin=change(statement.margin))
        case Command():
            return replace(statement, guard=guard, args=tuple(map(change, statement.args)))
    return rewrite_loop(statement, change)


def rewrite_loop(loop: Loop, change: Callable[[Value], Value]) -> Loop:
    return replace(
        loop,
        guard=change(loop.guard),
        count=None if loop.count is None else change(loop.count),
        first=None if loop.first is None else change(loop.first),
        body=tuple(rewrite(statement, change) for statement in loop.body),
        carried=tuple(replace(c, init=change(c.init), next=change(c.next)) for c in loop.carried),
        exit=change(loop.exit),
    )


def undefined(nest: Nest) -> set[Value]:
    """The symbols that are read where nothing defines them: none, in a well-formed nest."""
    missing: set[Value] = set()

    def visit(body: Sequence[Statement], known: set[Value]) -> set[Value]:
        for statement in body:
            before = operands(statement)
            if isinstance(statement, Loop):
                inside = visit(
                    statement.body,
                    known | {statement.counter, *(c.value for c in statement.carried)},
                )
                at_end = [statement.exit, *(c.next for c in statement.carried)]
                missing.update(*(value.symbols - inside for value in at_end))
                before = [
                    statement.guard,
                    statement.count or TRUE,
                    *(c.init for c in statement.carried),
                ]
            missing.update(*(value.symbols - known for value in before))
            known.update(defined(statement))
        return known

    known = visit([*nest.setup, nest.loop], {input_.value for input_ in nest.inputs})
    return missing.union(*(value.symbols - known for value in (*nest.checks, *nest.outputs)))
