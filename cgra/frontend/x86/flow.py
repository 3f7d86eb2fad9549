"""The control-flow graph of a function.

A named function has the functions that it calls inlined, so that its signature serves them too.
Only recursion, and growth past a limit, leave calls behind. In a whole program all calls stay,
and an instruction that is refused becomes a trap.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from cgra.arch.errors import InputError
from cgra.frontend.x86.convention import RETURNED, Cell
from cgra.frontend.x86.decode import Decoder, Instruction, Op, registers
from cgra.frontend.x86.layout import Region
from cgra.frontend.x86.library import never_returns
from cgra.frontend.x86.unwinding import Landing

# In place of addresses: the function that a register points to, and a case that has no code.
INDIRECT, NOWHERE = -1, -2
_INLINED_INSTRUCTIONS = 20_000
_TRAPS = ("UD2", "UD1", "HLT", "INT3")
_EXITS_WITH_STATUS = ("error", "error_at_line")
_SEARCH_DEPTH = 4  # in blocks, back from a call


class Frame(NamedTuple):
    call: Instruction
    callee: int


class Point(NamedTuple):
    frames: tuple[Frame, ...]
    address: int
    # `repeat` is a string instruction after its test; `outside` a whole call that stays one.
    # After the call at the address, `check` asks if it threw; `stop` is a return that never comes.
    part: Literal["whole", "repeat", "outside", "check", "landing", "stop"] = "whole"


@dataclass(frozen=True)
class Step:
    point: Point
    instruction: Instruction
    ops: tuple[Op, ...]
    # A branch goes to its first successor if its last op's condition holds. A table is an
    # indirect jump or call, with a successor for each value of its index.
    kind: Literal["plain", "branch", "table", "call", "return", "trap"]
    successors: tuple[Point, ...] = ()
    callee: Region | int | None = None  # runs first: an import, or the address of a function
    landing: Landing | None = None  # of that call
    problem: InputError | None = None  # why this is a trap


@dataclass(eq=False)
class Block:
    steps: list[Step]
    index: int = 0  # in reverse postorder, so a block comes after those that dominate it
    successors: list["Block"] = field(default_factory=list)
    predecessors: list["Block"] = field(default_factory=list)  # each once


class Outline(NamedTuple):
    """What a caller must know of a function before either is lifted."""

    returns: bool = True
    written: tuple[Cell, ...] = RETURNED  # gcc keeps values in the rest across a call


@dataclass
class Routes:
    """What lifting has found out about a function's flow."""

    tables: dict[Point, list[int]] = field(default_factory=dict)
    stops: set[Point] = field(default_factory=set)  # calls that do not return
    traps: dict[Point, InputError] = field(default_factory=dict)
    # Its stack grows by a variable amount. What a callee saved there would be lost to sight.
    grows: bool = False


class Flow:
    def __init__(self, decoder: Decoder, named: Collection[int] = ()) -> None:
        self.decoder, self.image = decoder, decoder.image
        self.apart = set(named)  # functions that are not inlined
        self._outlines: dict[int, Outline] = {}

    def blocks(self, entry: int, routes: Routes) -> list[Block]:
        """A function's basic blocks, of which the first is empty."""
        while True:
            blocks = _blocks(_Explorer(self, entry, routes).explore())
            exits = {
                step.point
                for block in blocks
                for index, step in enumerate(block.steps)
                if isinstance(step.callee, Region) and step.callee.name in _EXITS_WITH_STATUS
                if _has_status(block, index - 1, _SEARCH_DEPTH)
            }
            if exits <= routes.stops:
                return blocks
            routes.stops |= exits

    def outline(self, callee: Region | int) -> Outline:
        if isinstance(callee, Region):
            return Outline(not never_returns(callee.name))
        if callee not in self._outlines:
            self._outlines[callee] = Outline()  # for recursive calls
            if self.image.is_program and callee != INDIRECT:
                self._outlines[callee] = self._outline(callee)
        return self._outlines[callee]

    def _outline(self, entry: int) -> Outline:
        steps = [step for block in self.blocks(entry, Routes()) for step in block.steps]
        if any(step.kind == "table" or step.problem for step in steps):
            return Outline()
        outputs = [op.output for step in steps for op in step.ops]
        # AVX is not run from its P-code, which need not be complete.
        vector = (
            x.instruction.operands[:1] for x in steps if x.instruction.mnemonic.startswith("V")
        )
        outputs += [registers().get(re.sub("^X", "Y", name)) for first in vector for name in first]
        spans = {range(x.offset, x.offset + x.size) for x in outputs if x and x.space == "register"}
        written = {("register", offset - offset % 8) for span in spans for offset in span}
        for step in steps:
            if step.callee is not None and step.kind == "return":
                written.update(self.outline(step.callee).written)
        returns = any(step.kind == "return" and not step.successors for step in steps)
        return Outline(returns, tuple(cell for cell in RETURNED if cell in written))


def _has_status(block: Block, end: int, depth: int) -> bool:
    """Whether `edi` has been given a constant other than zero, on every way to a step."""
    for step in reversed(block.steps[:end]):
        mnemonic, operands = step.instruction.mnemonic, step.instruction.operands
        if mnemonic == "MOV" and operands[0] == "EDI" and operands[1].startswith("0x"):
            return operands[1] != "0x0"
        outputs = (op.output[:2] for op in step.ops if op.output)
        if mnemonic == "CALL" or registers()["RDI"][:2] in outputs:
            return False
    sources = block.predecessors if depth else []
    return bool(sources) and all(_has_status(x, len(x.steps), depth - 1) for x in sources)


def _blocks(steps: Mapping[Point, Step]) -> list[Block]:
    start = next(iter(steps))
    arrivals = dict.fromkeys(steps, 0) | {start: 1}
    for step in steps.values():
        for point in step.successors:
            arrivals[point] += 1 if step.kind not in ("branch", "table") else 2
    blocks = {point: Block([steps[point]]) for point in steps if arrivals[point] > 1}
    blocks.setdefault(start, Block([steps[start]]))
    for block in blocks.values():
        while (following := block.steps[-1].successors) and following[0] not in blocks:
            block.steps.append(steps[following[0]])
        block.successors = [blocks[point] for point in following]
    return in_order(Block([], successors=[blocks[start]]))


def in_order(first: Block) -> list[Block]:
    """The blocks that it leads to, each given its index and its predecessors."""
    ordered = _reverse_postorder(first)
    for index, block in enumerate(ordered):
        block.index, block.predecessors = index, []
    for block in ordered:
        for successor in dict.fromkeys(block.successors):
            successor.predecessors.append(block)
    return ordered


def _reverse_postorder(first: Block) -> list[Block]:
    order, seen, path = [], {first}, [(first, iter(first.successors))]
    while path:
        block = next((successor for successor in path[-1][1] if successor not in seen), None)
        if block is None:
            order.append(path.pop()[0])
        else:
            seen.add(block)
            path.append((block, iter(block.successors)))
    return order[::-1]


class _Explorer:
    def __init__(self, flow: Flow, entry: int, routes: Routes) -> None:
        self.flow, self.decoder, self.image = flow, flow.decoder, flow.image
        self.functions, self.entry, self.routes = flow.image.functions, entry, routes
        self.start = Point((), entry, "outside" if self._import(entry) else "whole")
        self.steps: dict[Point, Step] = {}
        self.outcomes: dict[Point, tuple[Landing, bool]] = {}  # of a call, and whether it returns

    def explore(self) -> dict[Point, Step]:
        # An instruction that cannot be decoded has no place of its own in the graph.
        pending = [(self.start, Instruction(self.image, self.entry, 0, "", (), (), ()))]
        while pending:
            point, source = pending.pop()
            if point not in self.steps:
                step = self.steps[point] = self._step_or_trap(point, source)
                pending += [(successor, step.instruction) for successor in step.successors]
        return self.steps

    def _step_or_trap(self, point: Point, source: Instruction) -> Step:
        problem = self.routes.traps.get(point)
        try:
            return (
                Step(point, source, (), "trap", problem=problem)
                if problem
                else self._step(point, source)
            )
        except InputError as error:
            if not self.image.is_program:
                raise
            return Step(point, source, (), "trap", problem=error)

    def _step(self, point: Point, source: Instruction) -> Step:
        if point.part == "outside":
            return self._outside(point, source)
        if point.part in ("check", "landing"):
            return self._thrown(point, source)
        if point.part == "stop" or point.address == NOWHERE:
            return Step(point, source, (), "trap")
        region = self.image.region_at(point.address)
        if region and region.kind == "unsupported":
            raise source.refuse(f"it calls {region.name}, which is not translated")
        if not self.image.is_code(point.address):
            raise source.refuse("control leaves the file's code after it")
        instruction = self.decoder.at(point.address)
        ops, frames = instruction.ops, point.frames
        following = Point(frames, instruction.end)
        # The linker has put zero for a weak function that is absent.
        is_null_call = instruction.mnemonic == "CALL" and instruction.operands == ("0x0",)
        if instruction.mnemonic in _TRAPS or is_null_call:
            return Step(point, instruction, (), "trap")
        if ".REP" in instruction.mnemonic:
            return _repeated(point, instruction)
        if instruction.mnemonic == "RET":
            if instruction.operands:
                raise instruction.refuse("it pops arguments, which the System V ABI never does")
            return Step(point, instruction, (), "return", _caller(frames))
        if instruction.mnemonic == "CALL":
            return self._call(point, instruction)
        if probe := self._probing(point, instruction):
            return probe
        if not instruction.mnemonic.startswith(("J", "LOOP")):
            return Step(point, instruction, ops, "plain", (following,))
        target = self._direct_target(instruction)
        if target is None:
            cases = tuple(self._enter(frames, x) for x in self.routes.tables.get(point, ()))
            return Step(point, instruction, ops, "table", cases)
        if ops[-1].code == "CBRANCH":
            return Step(point, instruction, ops, "branch", (self._enter(frames, target), following))
        return Step(point, instruction, (), "plain", (self._enter(frames, target),))

    def _probing(self, point: Point, first: Instruction) -> Step | None:
        """The loop that touches each page of a large frame, as one move of the stack pointer."""
        if (first.mnemonic, first.operands) != ("SUB", ("RSP", "0x1000")):
            return None
        test = self.decoder.at(self.decoder.at(first.end).end)
        if test.mnemonic != "CMP" or set(test.operands) != {"RSP", "R11"}:
            return None
        jump = self.decoder.at(test.end)
        if jump.mnemonic != "JNZ" or self._direct_target(jump) != first.address:
            return None
        move = Op("COPY", registers()["RSP"], (registers()["R11"],))
        return Step(point, first, (move,), "plain", (Point(point.frames, jump.end),))

    def _direct_target(self, instruction: Instruction) -> int | None:
        """Where a jump or call goes, through the offset and linkage tables if need be."""
        last = instruction.ops[-1]
        if last.code in ("BRANCHIND", "CALLIND"):
            slots = [x.offset for op in instruction.ops for x in op.inputs if x.space == "ram"]
            if not slots or not self.image.is_constant(instruction.relative_target(slots[0]), 8):
                return None
            target = self.image.pointers.get(slots[0])
        else:
            target = instruction.relative_target(last.inputs[0].offset)
        return target.address if target else None

    def _enter(self, frames: tuple[Frame, ...], address: int) -> Point:
        """Where a jump leads. One to a function that stays apart is a call in place of a return."""
        is_called = self.functions is not None and address in self.functions.called
        if is_called:
            address = self._behind_stub(address)
        is_apart = is_called or address in self.flow.apart or address == INDIRECT
        is_outside = is_apart and (address != self.entry or bool(frames))
        return Point(frames, address, "outside" if is_outside or self._import(address) else "whole")

    def _import(self, address: int) -> Region | None:
        region = self.image.region_at(address)
        return region if region and region.kind == "import" else None

    def _call(self, point: Point, instruction: Instruction) -> Step:
        callee = self._direct_target(instruction)
        if callee is not None:
            return Step(point, instruction, (), "call", (self._called(point, instruction, callee),))
        without_push = (*instruction.ops[:-3], instruction.ops[-1])
        if self.image.is_program:
            unknown = self._called(point, instruction, INDIRECT)
            return Step(point, instruction, without_push, "call", (unknown,))
        cases = tuple(
            self._called(point, instruction, x) for x in self.routes.tables.get(point, ())
        )
        return Step(point, instruction, without_push, "table", cases)

    def _called(self, point: Point, call: Instruction, callee: int) -> Point:
        if self.image.is_code(callee):
            callee = self._behind_stub(callee)
        entered = self._enter((*point.frames, Frame(call, callee)), callee)
        is_recursive = callee in (self.entry, *(frame.callee for frame in point.frames))
        is_large = len(self.steps) > _INLINED_INSTRUCTIONS
        stays = self.image.is_program or self.routes.grows or is_recursive or is_large
        if stays and (self.image.is_code(callee) or callee == INDIRECT):
            return entered._replace(part="outside")
        return entered

    def _behind_stub(self, address: int) -> int:
        first = self.decoder.at(address)
        if first.mnemonic == "ENDBR64":
            first = self.decoder.at(first.end)
        is_stub = first.mnemonic == "JMP" and first.ops[-1].code == "BRANCHIND"
        return (is_stub and self._direct_target(first)) or address

    def _outside(self, point: Point, source: Instruction) -> Step:
        callee, frames = self._import(point.address) or point.address, point.frames
        call = frames[-1].call if frames else None
        landing = self.functions.landing(call.end) if call and self.functions else None
        if call and landing:
            check = Point(frames[:-1], call.address, "check")
            self.outcomes[check] = landing, self._returns(point, callee)
            return Step(point, source, (), "return", (check,), callee, landing)
        if not self._returns(point, callee):
            return Step(point, source, (), "trap", callee=callee)
        return Step(point, source, (), "return", _caller(frames), callee)

    def _returns(self, point: Point, callee: Region | int) -> bool:
        is_last = (
            self.functions and point.frames and self.functions.ends_at(point.frames[-1].call.end)
        )
        return not is_last and point not in self.routes.stops and self.flow.outline(callee).returns

    def _thrown(self, point: Point, call: Instruction) -> Step:
        landing, returns = self.outcomes[point._replace(part="check")]
        if point.part == "landing":
            pad = Point(point.frames, landing.pad)
            return Step(point, call, (), "plain", (pad,), landing=landing)
        onwards = Point(point.frames, call.end) if returns else point._replace(part="stop")
        return Step(point, call, (), "branch", (point._replace(part="landing"), onwards))


def _caller(frames: tuple[Frame, ...]) -> tuple[Point, ...]:
    return (Point(frames[:-1], frames[-1].call.end),) if frames else ()


def _repeated(point: Point, instruction: Instruction) -> Step:
    """A string instruction with a prefix is a loop: a test of the count, then one element."""
    ops, following = instruction.ops, Point(point.frames, instruction.end)
    body = 1 + [op.code for op in ops].index("CBRANCH")
    if point.part == "whole":
        successors = (following, point._replace(part="repeat"))
        return Step(point, instruction, ops[:body], "branch", successors)
    again = point._replace(part="whole")
    if ops[-1].code == "CBRANCH":
        return Step(point, instruction, ops[body:], "branch", (again, following))
    return Step(point, instruction, ops[body:-1], "plain", (again,))
