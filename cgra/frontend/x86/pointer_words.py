"""Which parameters and results of the inferred functions are pointers.

A word is one if either side of a call has a pointer there, or uses it as an address. Each finding
may show more in the callers and callees, so the call graph is swept up and down until none is new.
"""

from collections.abc import Iterator, Sequence

from cgra.frontend.x86.code import Position
from cgra.frontend.x86.demand import Function, Word
from cgra.frontend.x86.interfaces import Interfaces
from cgra.frontend.x86.pointers import Typed, recover_pointers
from cgra.frontend.x86.signatures import LONG


def with_pointers(interfaces: Interfaces, functions: Sequence[Function]) -> dict[Function, Typed]:
    """`functions` has callers before their callees."""
    typed: dict[Function, Typed] = {}
    stale, order = set(functions), list(functions)
    while stale:
        order.reverse()
        for function in (x for x in order if x in stale):
            stale.remove(function)
            typed[function] = recover_pointers(interfaces.code(function))
            for owner, word in _new_pointers(interfaces, function, typed[function]):
                owner.pointers.add(word)
                stale.update([owner, *(caller for caller, _ in owner.callers)])
    return {function: typed[function] for function in functions}


def _new_pointers(
    interfaces: Interfaces, function: Function, typed: Typed
) -> Iterator[tuple[Function, Word]]:
    code, lifted = typed.code, function.lifted
    assert lifted is not None
    if function.is_inferred:
        takes, signature = list(interfaces.takes(function)), code.signature
        for value in typed.pointers:
            if value.op == "parameter" and value.data[1] is LONG:
                yield function, ("takes", takes[value.data[0]])
        for block in lifted.returning():
            words = zip(
                interfaces.gives(function), signature.results, code.endings[block], strict=True
            )
            for cell, type_, value in words:
                if type_ is LONG and typed.is_pointer(value):
                    yield function, ("gives", cell)
    for block, effects in code.effects.items():
        for effect in effects:
            call = lifted.calls.get(Position(block, effect.epoch))
            if call is None or call.target or not effect.callee or effect.callee.kind != "inferred":
                continue
            callee = interfaces.demand.inferred[call.callee]
            sides = {
                "takes": (interfaces.takes(callee), effect.callee.parameters, effect.operands),
                "gives": (interfaces.gives(callee), effect.callee.results, effect.results),
            }
            for side, (cells, types, values) in sides.items():
                for cell, type_, value in zip(cells, types, values, strict=True):
                    if type_ is LONG and typed.is_pointer(value):
                        yield callee, (side, cell)
