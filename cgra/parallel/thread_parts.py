"""Moves each shared loop into a function, of which the run-time library gives threads a part."""

from dataclasses import replace

from cgra.analysis.reductions import neutral
from cgra.nest.build import Substitution, op, word
from cgra.nest.tree import Loop, Statement, rewrite_loop
from cgra.nest.value import I64, Value, symbol
from cgra.parallel.routine import (
    LOCAL,
    WORD_BYTES,
    Routine,
    Team,
    array,
    combined,
    computed,
    free_symbols,
    packed,
    unpacked,
)
from cgra.parallel.teams import Threaded

MOST_CHUNKS = 512  # into which a loop is cut
_PLENTY = 1 << 40


def in_parts(
    threaded: Threaded, name: str, pointers: frozenset[Value]
) -> tuple[list[Statement], dict[str, Routine]]:
    """What the program's own thread runs, and the functions by name."""
    parts: dict[str, Routine] = {}

    def lowered(statement: Statement) -> list[Statement]:
        if not isinstance(statement, Loop):
            return [statement]
        if (team := threaded.teams.get(statement.counter)) is None:
            return [replace(statement, body=tuple(x for s in statement.body for x in lowered(s)))]
        own = f"{name}_part_{len(parts)}"
        parts[own], captured = _part(statement, team, own, pointers)
        return _shared(statement, team, own, captured)

    return lowered(threaded.loop), parts


def _part(
    loop: Loop, team: Team, name: str, pointers: frozenset[Value]
) -> tuple[Routine, list[Value]]:
    parameters = [symbol(I64, x) for x in ("words", "first", "count", "totals")]
    words, first, count, totals = parameters
    counter = symbol(I64, "i")
    own = rewrite_loop(loop, Substitution({loop.counter: op("add", first, counter)}))
    carried = [replace(x, init=neutral(team.totals[x.value], x.value.type)) for x in own.carried]
    guard = op("slt", word(0), count)
    own = replace(own, counter=counter, count=count, carried=tuple(carried), guard=guard)
    body = [own, *packed([x.result for x in carried], totals)]
    captured = [value for value in free_symbols(body) if value not in parameters]
    head = f"CGRA_PART {name}_body"
    return Routine(head, parameters, [*unpacked(captured, words), *body], pointers), captured


def _shared(loop: Loop, team: Team, name: str, captured: list[Value]) -> list[Statement]:
    assert loop.count
    words, declared = array(LOCAL, "words", WORD_BYTES * max(len(captured), 1))
    parts, room = array(LOCAL, "parts", WORD_BYTES * max(MOST_CHUNKS * len(loop.carried), 1))
    chunks, work = symbol(I64, "chunks"), team.work or word(_PLENTY)
    template = f"cgra_share({name}, {{}}, {{}}, {{}}, {{}}, {len(loop.carried)})"
    return [
        declared,
        room,
        *packed(captured, words),
        computed(chunks, template, words, loop.count, work, parts, guard=loop.guard),
        *combined(loop, team.totals, parts, chunks),
    ]
