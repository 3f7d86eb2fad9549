"""A C function as a nest's statements, and the commands that only such functions have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from cgra.nest.build import cast, op, word
from cgra.nest.edit import read_by
from cgra.nest.tree import Command, Load, Loop, Statement, Store, defined, loops, statements
from cgra.nest.value import I1, I8, I64, TRUE, Type, Value, in_order, symbol

WORD_BYTES = 8
OUT = symbol(I64, "out")  # the words in which a nest leaves its outputs
# Declare an array of `fields[0]` bytes: a thread's own, or one that a GPU's block shares.
LOCAL, SHARED = "local", "shared"


@dataclass(frozen=True)
class Team:
    """The threads that share a loop."""

    work: Value | None  # if it may be too little to share
    totals: Mapping[Value, str]  # for each carried value, the operation that adds to it
    is_uneven: bool  # some iterations may take far longer than others


@dataclass(frozen=True)
class Routine:
    head: str  # up to and with its name
    parameters: Sequence[Value]
    body: Sequence[Statement]
    pointers: frozenset[Value]
    teams: Mapping[Value, Team] = field(default_factory=dict)  # by counter, for OpenMP
    # Values whose sums and products the analyses take not to overflow, beside addresses and counts.
    sizes: Sequence[Value] = ()
    remark: str = ""


def call(template: str, *args: Value | int, guard: Value = TRUE) -> Command:
    """A C statement, with `{}` for each argument. Pointers are given as integers."""
    return Command(template, tuple(map(word, args)), guard=guard)


def computed(value: Value, template: str, *args: Value | int, guard: Value = TRUE) -> Command:
    """Defines a symbol by a C expression, written as for `call`."""
    return Command(template, tuple(map(word, args)), value=value, guard=guard)


def array(kind: str, name: str, size: int) -> tuple[Value, Command]:
    pointer = symbol(I64, name)
    return pointer, Command(kind, fields=(size,), value=pointer)


def free_symbols(body: Sequence[Statement]) -> list[Value]:
    """Those that it reads and does not define."""
    own = {value for statement in statements(body) for value in defined(statement)}
    for loop in loops(body):
        own |= {loop.counter, *(carried.value for carried in loop.carried)}
    return in_order(read_by(body) - own)


def word_at(words: Value, index: Value | int) -> Value:
    return op("add", words, op("mul", word(index), WORD_BYTES))


def packed(values: Sequence[Value], words: Value, guard: Value = TRUE) -> list[Statement]:
    """Stores each value at the start of a word of its own."""
    return [
        Store(cast("zext", value, _stored(value.type)), word_at(words, index), guard)
        for index, value in enumerate(values)
    ]


def unpacked(symbols: Sequence[Value], words: Value, guard: Value = TRUE) -> list[Statement]:
    """Defines symbols by what `packed` has stored."""
    body: list[Statement] = []
    for index, wanted in enumerate(symbols):
        loaded = symbol(I8, wanted.name) if wanted.type == I1 else wanted
        body.append(Load(loaded, word_at(words, index), guard))
        body += [computed(wanted, "{}", loaded, guard=guard)] * (loaded is not wanted)
    return body


def _stored(type_: Type) -> Type:
    return I8 if type_ == I1 else type_


def combined(
    loop: Loop, totals: Mapping[Value, str], parts: Value, count: Value
) -> list[Statement]:
    """Defines a loop's results from `count` sets of partial totals, which `packed` stored."""
    if not loop.carried:
        return []
    counter = symbol(I64, "part")
    terms = [symbol(carried.value.type, "partial") for carried in loop.carried]
    body = unpacked(terms, word_at(parts, op("mul", counter, len(terms))))
    sums = tuple(
        replace(carried, next=op(totals[carried.value], carried.value, term))
        for carried, term in zip(loop.carried, terms, strict=True)
    )
    return [Loop(counter, count, tuple(body), sums, guard=loop.guard)]


def escaped(text: str) -> str:
    """For a template."""
    return text.replace("{", "{{").replace("}", "}}")
