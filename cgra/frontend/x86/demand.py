"""Which words each function takes and gives, found for all of them together.

A word is a parameter if something that the function needs is computed from it, and a result if a
caller needs it. So a need is followed from the stores, branches and typed calls, through the
values, into callers and callees. Functions are lifted as they are reached.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from cgra.frontend.x86.calls import OPEN, Callees, OpenCall
from cgra.frontend.x86.convention import (
    AREA,
    AREA_BYTES,
    FLOAT_ARGUMENTS,
    INTEGER_ARGUMENTS,
    Cell,
    is_argument,
    word_of,
)
from cgra.frontend.x86.flow import INDIRECT, Flow
from cgra.frontend.x86.lift import Lifted, lift
from cgra.frontend.x86.machine import cell_value
from cgra.frontend.x86.signatures import Signature
from cgra.frontend.x86.slices import needed
from cgra.frontend.x86.tables import terms
from cgra.frontend.x86.values import COMPARISONS, STACK, Value, displacement, extract, walk
from cgra.frontend.x86.variadic import CLOBBERED, outgoing_bytes

# What a function may take and give when it is called from outside the file.
NATIVE_ARGUMENTS = tuple(map(word_of, (*INTEGER_ARGUMENTS, *FLOAT_ARGUMENTS)))
NATIVE_RESULTS = (word_of("RAX"), word_of("XMM0"))
NOT_THROUGH_POINTERS = (word_of("RAX"), word_of("R10"))
Word = tuple[str, Cell]  # one that a function "takes" or "gives"


@dataclass(eq=False)
class Function:
    entry: int
    signature: Signature = OPEN
    lifted: Lifted | None = None  # None for the one that stands for all indirect callees
    takes: dict[Cell, int] = field(default_factory=dict)  # how many bits of each word
    gives: dict[Cell, int] = field(default_factory=dict)
    callers: list[tuple["Function", OpenCall]] = field(default_factory=list)
    needs: set[Value] = field(default_factory=set)
    pointers: set[Word] = field(default_factory=set)
    floor: int | None = None  # below this, the slots of a frame in memory are still values

    @property
    def is_inferred(self) -> bool:
        return self.signature.kind == "inferred"

    def calls(self) -> Iterator[OpenCall]:
        return iter(self.lifted.calls.values() if self.lifted else ())


class Demand:
    def __init__(self, flow: Flow, callees: Callees) -> None:
        self.flow, self.callees = flow, callees
        self.declared: list[Function] = []
        self.indirect = Function(INDIRECT, gives=dict.fromkeys(NATIVE_RESULTS, 64))
        self.inferred = {INDIRECT: self.indirect}
        self.taken: dict[int, Function] = {}  # those whose address is
        self._unlifted: list[tuple[Function, bool]] = []  # and whether the frame is in memory
        self._pending: list[tuple[Function, Lifted | None, Value]] = []

    def declare(self, entry: int, signature: Signature) -> Function:
        function = Function(entry, signature)
        self.declared.append(function)
        self._unlifted.append((function, False))
        return function

    def take_address(self, entry: int) -> None:
        region = self.flow.image.region_at(entry)
        is_unknown = region and region.kind == "import" and not self.callees.known(region.name)
        if entry in self.taken or is_unknown:
            return
        function = self.taken[entry] = self._function(entry)
        for cell in list(function.takes):
            self._take_through_pointers(cell)
        for cell in self.indirect.gives:
            self._give_through_pointers(function, cell)

    def solve(self) -> None:
        while self._pending or self._unlifted:
            if not self._pending:
                self._lift(*self._unlifted.pop())
                continue
            function, lifted, value = self._pending.pop()
            if lifted and lifted is function.lifted and value not in function.needs:
                function.needs.add(value)
                self._follow(function, lifted, value)

    def in_order(self) -> list[Function]:
        """The functions, each after its callers unless they are recursive."""
        order: dict[Function, None] = {}
        seen: set[Function] = set()

        def visit(function: Function) -> None:
            if function not in seen:
                seen.add(function)
                for call in function.calls():
                    visit(self.inferred[call.callee])
                order[function] = None

        for function in reversed([*self.declared, *self.taken.values()]):
            visit(function)
        return [function for function in reversed(order) if function.lifted]

    def argument(self, call: OpenCall, cell: Cell, bits: int) -> Value:
        value = call.argument(cell)
        if call.callee == INDIRECT and cell not in self.indirect.takes:
            caller = next(x for x, site in self.indirect.callers if site is call)
            value = CLOBBERED if _is_left_over(caller, value, cell) else value
        return extract(value, 0, bits)

    def _function(self, entry: int) -> Function:
        if entry not in self.inferred:
            self.inferred[entry] = Function(entry)
            self._unlifted.append((self.inferred[entry], False))
        return self.inferred[entry]

    def _need(self, function: Function, *values: Value) -> None:
        self._pending += [(function, function.lifted, value) for value in values]

    def _lift(self, function: Function, in_memory: bool) -> None:
        entry, signature = function.entry, function.signature
        lifted = lift(self.flow, self.callees, entry, signature, in_memory, function.floor)
        if lifted.findings.returns_twice and not in_memory:
            self._lift(function, True)
            return
        function.lifted, function.needs = lifted, set()
        for cell, bits in function.gives.items():
            self._need_result(function, cell, bits)
        for call in lifted.calls.values():
            callee = self._function(call.callee)
            callee.callers.append((function, call))
            for cell, bits in callee.takes.items():
                self._need(function, self.argument(call, cell, bits))
            if call.target:
                self._call_through_pointer(function, call, call.target)
        for block in lifted.code.blocks:
            self._need(function, *lifted.code.endings[block])
            for effect in lifted.code.effects[block]:
                is_direct = not effect.callee and displacement(effect.operands[0])[0] is STACK
                self._need(function, *effect.operands[is_direct:])

    def _call_through_pointer(self, function: Function, call: OpenCall, target: Value) -> None:
        """The callee may be in a library, so every word that may be an argument is passed."""
        self._need(function, target, *(self.argument(call, x, 64) for x in NATIVE_ARGUMENTS))
        last = call.argument(word_of(INTEGER_ARGUMENTS[-1]))
        if last.op != "undefined":
            for offset in range(0, outgoing_bytes(call.machine), 8):
                self._take_through_pointers(("frame", 8 + offset))

    def put_in_memory(self, function: Function, floor: int | None = None) -> None:
        """Has it lifted again, with its frame in memory from the floor upwards."""
        function.floor = floor
        for call in function.calls():
            callee = self.inferred[call.callee]
            callee.callers = [pair for pair in callee.callers if pair[0] is not function]
        function.lifted = None
        self._unlifted.append((function, True))

    def _follow(self, function: Function, lifted: Lifted, value: Value) -> None:
        whole, start = (value.args[0], value.data) if value.op == "extract" else (value, 0)
        bits = 32 if start + value.bits <= 32 else 64
        parts, offset = terms(value) if value.op == "add" else ([value], 0)
        if STACK in parts:
            if not lifted.is_in_memory:
                self.put_in_memory(function)
                return
            if offset >= (8 if len(parts) == 1 else 0):
                self._take(function, AREA, 64)
                self._take(function, AREA_BYTES, 64)
            self._need(function, *parts)
        elif whole.op == "undefined" and is_argument(whole.data):
            self._take(function, whole.data, bits)
        elif whole.op == "result" and (call := lifted.calls.get(whole.data[0][0])):
            if whole.data[0][1][0] == "register":
                self._give(self.inferred[call.callee], whole.data[0][1], bits)
        elif whole.op == "result":
            function.needs.add(whole)
        elif whole.op == "function":
            self.take_address(whole.data.address)
        elif whole.op == "load" and displacement(whole.args[0])[0] is STACK:
            first = displacement(whole.args[0])[1]
            for word in range(max(first - first % 8, 8), first + whole.bits // 8, 8):
                self._take(function, ("frame", word), 64)
        elif value.op in COMPARISONS:
            # The bound of a loop over a local array may lie among the arguments.
            self._need(function, *(displacement(arg)[0] for arg in value.args))
        else:
            self._need(function, *needed(value, lifted.incoming))

    def _take(self, function: Function, cell: Cell, bits: int) -> None:
        if not function.is_inferred or bits <= function.takes.get(cell, 0):
            return
        function.takes[cell] = bits
        for caller, call in function.callers:
            self._need(caller, self.argument(call, cell, bits))
        if function.entry in self.taken:
            self._take_through_pointers(cell)

    def _take_through_pointers(self, cell: Cell) -> None:
        """The words on the stack are passed without gaps, as a library would expect them."""
        if cell[0] == "frame":
            for offset in range(8, cell[1] + 1, 8):
                self._take(self.indirect, ("frame", offset), 64)
        elif cell not in NOT_THROUGH_POINTERS:
            self._take(self.indirect, cell, 64)

    def _give(self, function: Function, cell: Cell, bits: int) -> None:
        bits = 64 if function is self.indirect else bits
        if bits <= function.gives.get(cell, 0):
            return
        function.gives[cell] = bits
        self._need_result(function, cell, bits)
        for callee in list(self.taken.values()) if function is self.indirect else ():
            self._give_through_pointers(callee, cell)

    def _give_through_pointers(self, function: Function, cell: Cell) -> None:
        if cell in self.flow.outline(function.entry).written:
            self._give(function, cell, 64)

    def _need_result(self, function: Function, cell: Cell, bits: int) -> None:
        if lifted := function.lifted:
            words = (cell_value(lifted.exits[block], cell) for block in lifted.returning())
            self._need(function, *(extract(word, 0, bits) for word in words))


def _is_left_over(function: Function, value: Value, cell: Cell) -> bool:
    """Whether, on some path, the second register for results is as an earlier call left it."""
    lifted = function.lifted
    if lifted is None or cell in NATIVE_RESULTS:
        return False

    def choices(part: Value) -> list[Value]:
        return needed(part, lifted.incoming) if part.op in ("phi", "extract", "concat") else []

    return any(x.op == "result" and x.data[0][1] == cell for x in walk([value], choices))
