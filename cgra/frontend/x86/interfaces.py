"""Give each function the signature that its demands imply, and its calls their operands."""

from collections.abc import Callable
from dataclasses import replace

from cgra.frontend.x86.calls import OPEN, frame_top, incoming
from cgra.frontend.x86.code import Code, Effect, Position
from cgra.frontend.x86.convention import (
    AREA,
    AREA_BYTES,
    PASSED,
    RETURNED,
    VECTOR_WORDS,
    Cell,
    word_name,
)
from cgra.frontend.x86.demand import NATIVE_ARGUMENTS, Demand, Function
from cgra.frontend.x86.flow import Block
from cgra.frontend.x86.layout import Target
from cgra.frontend.x86.lift import Lifted
from cgra.frontend.x86.machine import THREAD, address_of, cell_value
from cgra.frontend.x86.signatures import DOUBLE, FLOAT, INT, LONG, POINTER, CType, Signature
from cgra.frontend.x86.slices import narrow
from cgra.frontend.x86.support import COPY
from cgra.frontend.x86.values import STACK, Value, binary, const, extract, node, zext

_RED_ZONE = 128
Words = dict[Cell, int]  # the bits of each, in the order of a signature


def _in_order(words: Words) -> Words:
    registers = [cell for cell in PASSED if cell in words]
    return {cell: words[cell] for cell in (*registers, *sorted(words.keys() - {*registers}))}


def word_type(cell: Cell, bits: int) -> CType:
    if cell in VECTOR_WORDS:
        return FLOAT if bits == 32 else DOUBLE
    return POINTER if cell == AREA else INT if bits == 32 else LONG


class Interfaces:
    def __init__(self, demand: Demand, name_of: Callable[[int], str]) -> None:
        self.demand, self.name_of = demand, name_of

    def takes(self, function: Function) -> Words:
        native = dict.fromkeys(NATIVE_ARGUMENTS if function is self.demand.indirect else (), 64)
        return _in_order(function.takes | native)

    def gives(self, function: Function) -> Words:
        return {cell: function.gives[cell] for cell in RETURNED if cell in function.gives}

    def signature(self, function: Function) -> Signature:
        if not function.is_inferred:
            return function.signature

        def typed(side: str, words: Words) -> list[CType]:
            known = {cell for own, cell in function.pointers if own == side}
            return [POINTER if x in known else word_type(x, bits) for x, bits in words.items()]

        types = [POINTER] * (function is self.demand.indirect)
        types += typed("takes", self.takes(function))
        results = tuple(typed("gives", self.gives(function)))
        return replace(
            OPEN,
            name=self.name_of(function.entry),
            parameters=tuple(types),
            names=(None,) * (function is self.demand.indirect)
            + tuple(map(word_name, self.takes(function))),
            result=results[0] if results else None,
            more_results=results[1:],
        )

    def code(self, function: Function) -> Code:
        """The function in its final form, but for its pointers."""
        lifted, signature = function.lifted, self.signature(function)
        assert lifted is not None
        meanings: dict[Value, Value] = {}
        for index, cell in enumerate(self.takes(function)):
            parameter = incoming("parameter", signature.parameters[index], index)
            meanings[cell_value({}, cell)] = zext(parameter, 64)
        if region := self.demand.flow.image.thread:
            meanings[THREAD] = address_of(Target(region, region.start + region.size))
        effects = {
            block: [self._effect(function, lifted, block, effect, meanings) for effect in found]
            for block, found in lifted.code.effects.items()
        }
        endings = dict(lifted.code.endings)
        for block in lifted.returning() if function.is_inferred else ():
            state, words = lifted.exits[block], self.gives(function).items()
            endings[block] = tuple(extract(cell_value(state, x), 0, bits) for x, bits in words)
        code = replace(lifted.code, signature=signature, effects=effects, endings=endings)
        if lifted.is_in_memory:
            code = self._with_frame(function, lifted, code)
        return narrow(code, lifted.incoming, meanings.get)

    def _effect(
        self,
        function: Function,
        lifted: Lifted,
        block: Block,
        effect: Effect,
        meanings: dict[Value, Value],
    ) -> Effect:
        """Also notes in `meanings` what stands for each word that a call leaves."""
        if effect.callee and effect.callee.kind == "unknown":
            return _with_needed_results(effect, effect.callee, function.needs)
        if effect.callee is not OPEN:
            return effect
        position = Position(block, effect.epoch)
        call = lifted.calls[position]
        callee = self.demand.inferred[call.callee]
        operands = [self.demand.argument(call, *word) for word in self.takes(callee).items()]
        results, signature = [], self.signature(callee)
        for index, cell in enumerate(self.gives(callee)):
            results.append(incoming("result", signature.results[index], (position, index)))
            meanings[incoming("result", LONG, (position, cell))] = zext(results[-1], 64)
        return replace(
            effect,
            callee=signature,
            operands=(*filter(None, [call.target]), *operands),
            results=tuple(results),
        )

    def _with_frame(self, function: Function, lifted: Lifted, code: Code) -> Code:
        """The code with its frame, into which it first puts its arguments from the stack."""
        entry, findings = code.blocks[0], lifted.findings
        effects, first = code.effects[entry], entry.successors[0].steps[0].instruction
        top = max(frame_top(function.signature), findings.highest_stack)
        if AREA in function.takes:
            room = self._area_bytes(function, set())
            count = node("umin", 64, cell_value({}, AREA_BYTES), const(room, 64))
            operands = (binary("add", STACK, 8), cell_value({}, AREA), count, const(0, 1))
            effects.append(Effect(len(effects), first, operands, COPY))
            top = max(top, 8 + room)
        for cell in self.takes(function):
            if cell[0] == "frame":
                stored = binary("add", STACK, cell[1]), cell_value({}, cell)
                effects.append(Effect(len(effects), first, stored))
                top = max(top, cell[1] + 8)
        return replace(
            code,
            frame=range(findings.lowest_stack - _RED_ZONE, top + -top % 8),
            frame_alignment=findings.alignment,
            is_volatile=findings.returns_twice,
        )

    def _area_bytes(self, function: Function, seen: set[Function]) -> int:
        """The most that any caller passes on the stack."""
        seen.add(function)
        calls = function.callers + self.demand.indirect.callers * (
            function.entry in self.demand.taken
        )
        passing_on = (x for x, call in calls if call.is_tail and x not in seen)
        sizes = [call.area_bytes() for _, call in calls]
        return max([0, *sizes, *(self._area_bytes(caller, seen) for caller in passing_on)])


def _with_needed_results(effect: Effect, callee: Signature, needs: set[Value]) -> Effect:
    """A call of an unknown import, with the fewest results that keep each in its register."""
    kept: list[Value] = []
    for pair in (effect.results[:2], effect.results[2:]):
        kept += pair[: max((at + 1 for at, x in enumerate(pair) if x in needs), default=0)]
    first, *more = [value.data[1] for value in kept] or [None]
    callee = replace(callee, result=first, more_results=tuple(more))
    return replace(effect, callee=callee, results=tuple(kept))
