"""Make a failing program small, one greedy edit at a time, the largest edits first.

As in C-Reduce, an edit may give an invalid program, and the test must refuse those.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import TypeVar

from apps.fuzz.check import Setup
from apps.fuzz.program import Program, render
from apps.fuzz.syntax import Block, Expr, Statement, literal

Item = TypeVar("Item")


def shrink(program: Program, still_fails: Callable[[Program], bool], tries: int) -> Program:
    tried = {render(program)}
    progress = True
    while progress:
        progress = False
        for edits in (_fewer_calls, _fewer_statements, _simpler_expressions, _simpler_data):
            # After a success, the edits before this position have already failed once.
            position = 0
            while candidate := next(islice(edits(program), position, None), None):
                if len(tried) > tries:
                    return program
                source = render(candidate)
                if source not in tried and still_fails(candidate):
                    program, progress = candidate, True
                else:
                    position += 1
                tried.add(source)
    return program


def shrink_setup(setup: Setup, still_fails: Callable[[Setup], bool]) -> Setup:
    """Nearer to the defaults: whole options first, then one change to the machine at a time."""

    def tried(plainer: Setup) -> Setup:
        return plainer if plainer != setup and still_fails(plainer) else setup

    for field in ("engine", "form", "disable", "offload", "overrides"):
        setup = tried(replace(setup, **{field: getattr(Setup(), field)}))
    for override in reversed(setup.overrides):
        setup = tried(replace(setup, overrides=tuple(x for x in setup.overrides if x != override)))
    return setup


def _spliced(items: tuple[Item, ...], position: int, *new: Item) -> tuple[Item, ...]:
    return (*items[:position], *new, *items[position + 1 :])


def _fewer_calls(program: Program) -> Iterator[Program]:
    if len(program.calls) > 1:
        yield from (replace(program, calls=(call,)) for call in program.calls)


def _fewer_statements(program: Program) -> Iterator[Program]:
    return (replace(program, body=body) for body in _with_fewer_statements(program.body))


def _with_fewer_statements(block: Block) -> Iterator[Block]:
    def with_statements(position: int, *new: Statement) -> Block:
        return replace(block, statements=_spliced(block.statements, position, *new))

    # Backwards, so that a variable's uses go before its declaration.
    for position, statement in reversed(list(enumerate(block.statements))):
        yield with_statements(position)
        for number, part in enumerate(statement.parts):
            if isinstance(part, Block):
                opening = [Statement(statement.once)] if statement.once else []
                yield with_statements(position, *opening, *part.statements)
                for inner in _with_fewer_statements(part):
                    parts = _spliced(statement.parts, number, inner)
                    yield with_statements(position, replace(statement, parts=parts))


def _simpler_expressions(program: Program) -> Iterator[Program]:
    return (replace(program, body=body) for body in _with_simpler_expressions(program.body))


def _with_simpler_expressions(block: Block) -> Iterator[Block]:
    for position, statement in enumerate(block.statements):
        for number, part in enumerate(statement.parts):
            edits = _with_simpler_expressions(part) if isinstance(part, Block) else _simpler(part)
            for edit in edits:
                edited = replace(statement, parts=_spliced(statement.parts, number, edit))
                yield replace(block, statements=_spliced(block.statements, position, edited))


def _simpler(expression: Expr) -> Iterator[Expr]:
    if expression.parts:
        yield literal(1)
    yield from expression.parts
    for number, part in enumerate(expression.parts):
        for edit in _simpler(part):
            yield replace(expression, parts=_spliced(expression.parts, number, edit))


def _simpler_data(program: Program) -> Iterator[Program]:
    for position, array in enumerate(program.arrays):
        plain = replace(array, inside=None, restrict=False)
        yield replace(program, arrays=_spliced(program.arrays, position, plain))
    for position, scalar in enumerate(program.scalars):
        for limit in (1, 2, 3, 5, 9, 17, 65, 257, 1025):
            smaller = replace(scalar, values=tuple(min(value, limit) for value in scalar.values))
            yield replace(program, scalars=_spliced(program.scalars, position, smaller))
