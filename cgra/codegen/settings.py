"""Fewer settings, parameters and configuration switches in a cluster program.

Every run and transfer comes with all that it needs. Here a write moves out of a loop in which it
never changes, and is dropped where its register is known to hold the value already.
"""

from collections.abc import Sequence
from dataclasses import replace

from cgra.arch.control import settings_at_launch
from cgra.nest.build import word
from cgra.nest.tree import Command, Loop, Statement, statements, varying
from cgra.nest.value import TRUE

Register = tuple[str, int]
_USE: Register = ("use", 0)


def thin_settings(program: Sequence[Statement]) -> list[Statement]:
    initial = enumerate(settings_at_launch())
    known: dict[Register, object] = {("set", n): (word(value),) for n, value in initial}
    return _without_repeats(_hoisted(program), known)


def _register(statement: Statement) -> Register | None:
    if not isinstance(statement, Command) or statement.name not in ("set", "parameter", "use"):
        return None
    return _USE if statement.name == "use" else (statement.name, statement.fields[0])


def _content(command: Command) -> object:
    return command.fields if command.name == "use" else command.args


def _writes(body: Sequence[Statement]) -> dict[Register, set[object]]:
    writes: dict[Register, set[object]] = {}
    for statement in statements(body):
        if (register := _register(statement)) and isinstance(statement, Command):
            writes.setdefault(register, set()).add(_content(statement))
    return writes


def _hoisted(body: Sequence[Statement]) -> list[Statement]:
    result: list[Statement] = []
    for statement in body:
        if not isinstance(statement, Loop):
            result.append(statement)
            continue
        inner, inside = _hoisted(statement.body), varying(statement)
        writes = _writes(inner)
        one_configuration = len(writes.get(_USE, ())) == 1
        kept: list[Statement] = []
        for inner_statement in inner:
            register = _register(inner_statement)
            steady = (
                register is not None
                and isinstance(inner_statement, Command)
                and inner_statement.guard is TRUE
                and len(writes[register]) == 1
                and (inner_statement.name == "set" or one_configuration)
                and all(inside.isdisjoint(arg.symbols) for arg in inner_statement.args)
            )
            (result if steady else kept).append(inner_statement)
        result.append(replace(statement, body=tuple(kept)))
    return result


def _forget(known: dict[Register, object], registers: Sequence[Register]) -> None:
    """Forgets what the registers hold.

    Another configuration uses the PEs' registers in its own way.
    """
    for register in list(known):
        if register in registers or (register[0] == "parameter" and _USE in registers):
            del known[register]


def _without_repeats(body: Sequence[Statement], known: dict[Register, object]) -> list[Statement]:
    result: list[Statement] = []
    for statement in body:
        register = _register(statement)
        if isinstance(statement, Loop):
            writes = _writes(statement.body).items()
            _forget(
                known, [written for written, values in writes if values != {known.get(written)}]
            )
            inner = _without_repeats(statement.body, dict(known))
            result.append(replace(statement, body=tuple(inner)))
        elif register is None or not isinstance(statement, Command):
            result.append(statement)
        elif known.get(register) != _content(statement):
            _forget(known, [register])
            if statement.guard is TRUE:
                known[register] = _content(statement)
            result.append(statement)
    return result
