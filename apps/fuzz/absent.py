"""Code behind a guard that never holds in one call, where its arrays are null or unmapped."""

import re
from collections.abc import Callable

from apps.fuzz import arithmetic as c
from apps.fuzz.data import CALLS
from apps.fuzz.program import Array
from apps.fuzz.statements import Scope, Writer
from apps.fuzz.syntax import I32, Expr, named

# Null, an address inside main memory where nothing is mapped, and one outside it.
_BAD_POINTERS = ("NULL", "(void *)0x40000000", "(void *)0x7000000000")


def optional_statement(scope: Scope) -> None:
    def write(inner: Scope) -> None:
        writer = Writer(inner)
        choices: dict[Callable[[], None], float] = {
            writer.histogram: 3,
            writer.statement: 4,
            lambda: inner.add(
                "if ({0:bare}) return {1};", writer.rare_event(), c.integer(writer.leaf())
            ): 1,
        }
        scope.data.dice.weighted(choices)()

    optional(scope, write)


def optional(scope: Scope, write: Callable[[Scope], None]) -> None:
    """Puts what `write` adds to a block under a guard."""
    data, dice = scope.data, scope.data.dice
    inner, known = scope.child(), len(data.arrays)
    write(inner)
    block = inner.block()
    # A sum's first value may have been stored outside the block.
    outside = " ".join(format(x) for around in (*scope.outer, scope) for x in around.statements)
    names = set(re.findall(r"\w+", format(block))) - set(re.findall(r"\w+", outside))
    own = [array for array in data.arrays[known:] if array.name in names and not array.absent]
    data.shared[:] = [(array, shape) for array, shape in data.shared if array not in own]

    call = dice.choice([0, *range(CALLS)])
    for array in own:
        array.storage = "heap" if array.storage == "direct" else array.storage
        array.absent = call, dice.choice(_BAD_POINTERS)
    scope.add("if ({0:bare}) {1}", _guard(scope, own, call), block)


def _guard(scope: Scope, arrays: list[Array], call: int) -> Expr:
    """A condition that is false throughout `call`."""
    data = scope.data
    match data.dice.weighted({"pointer": bool(arrays), "flag": 1, "data": 1.5 * bool(scope.axes)}):
        case "pointer":
            arrays[0].absent = call, "NULL"
            return named(arrays[0].name, I32)
        case "flag":
            return data.parameter("enabled", I32, [int(n != call) for n in range(CALLS)])
    limit = data.parameter("limit", I32, [100 if n == call else 30 for n in range(CALLS)])
    return c.truth("{0} > {1}", Writer(scope).column("level", 0, 100), limit)
