"""The control-flow graph of a function, with the functions that it calls inlined.

Inlining means that no callee needs a signature: its arguments, results and the registers that it
spares are whatever its instructions make them. Only recursion, and growth past a limit, leave
calls behind.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from cgra.frontend.x86.decode import Decoder, Instruction, Op
from cgra.frontend.x86.layout import Region

_INLINED_INSTRUCTIONS = 20_000
_TRAPS = ("UD2", "UD1", "HLT", "INT3")
_NO_RETURN = ("abort", "exit", "_exit", "_Exit", "quick_exit", "__assert_fail", "__stack_chk_fail")


class Frame(NamedTuple):
    call: Instruction
    callee: int


class Point(NamedTuple):
    frames: tuple[Frame, ...]
    address: int
    # `repeat` is a string instruction after its test; `outside` a whole call that stays one.
    part: Literal["whole", "repeat", "outside"] = "whole"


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


@dataclass(eq=False)
class Block:
    steps: list[Step]
    index: int = 0  # in reverse postorder, so a block comes after those that dominate it
    successors: list["Block"] = field(default_factory=list)
    predecessors: list["Block"] = field(default_factory=list)  # each once


def build_blocks(
    decoder: Decoder, entry: int, named: Collection[int], tables: Mapping[Point, Sequence[int]]
) -> list[Block]:
    """A function's basic blocks, of which the first is empty.

    Calls of the `named` functions are not inlined.
    """
    steps = _Explorer(decoder, entry, named, tables).explore()
    start = Point((), entry)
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
    ordered = _reverse_postorder(Block([], successors=[blocks[start]]))
    for index, block in enumerate(ordered):
        block.index = index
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
    def __init__(
        self,
        decoder: Decoder,
        entry: int,
        named: Collection[int],
        tables: Mapping[Point, Sequence[int]],
    ) -> None:
        self.decoder, self.image = decoder, decoder.image
        self.entry, self.named, self.tables = entry, named, tables
        self.steps: dict[Point, Step] = {}

    def explore(self) -> dict[Point, Step]:
        pending = [(Point((), self.entry), self.decoder.at(self.entry))]
        while pending:
            point, source = pending.pop()
            if point not in self.steps:
                step = self.steps[point] = self._step(point, source)
                pending += [(successor, step.instruction) for successor in step.successors]
        return self.steps

    def _step(self, point: Point, source: Instruction) -> Step:
        if point.part == "outside":
            return self._outside(point, source)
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
        if not instruction.mnemonic.startswith(("J", "LOOP")):
            return Step(point, instruction, ops, "plain", (following,))
        target = self._direct_target(instruction)
        if target is None:
            cases = tuple(
                self._enter(frames, destination) for destination in self.tables.get(point, ())
            )
            return Step(point, instruction, ops, "table", cases)
        if ops[-1].code == "CBRANCH":
            return Step(point, instruction, ops, "branch", (self._enter(frames, target), following))
        return Step(point, instruction, (), "plain", (self._enter(frames, target),))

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
        is_apart = address in self.named and (address != self.entry or bool(frames))
        return Point(frames, address, "outside" if is_apart or self._import(address) else "whole")

    def _import(self, address: int) -> Region | None:
        region = self.image.region_at(address)
        return region if region and region.kind == "import" else None

    def _call(self, point: Point, instruction: Instruction) -> Step:
        callee = self._direct_target(instruction)
        if callee is not None:
            return Step(point, instruction, (), "call", (self._called(point, instruction, callee),))
        cases = tuple(self._called(point, instruction, x) for x in self.tables.get(point, ()))
        without_push = (*instruction.ops[:-3], instruction.ops[-1])
        return Step(point, instruction, without_push, "table", cases)

    def _called(self, point: Point, call: Instruction, callee: int) -> Point:
        if self.image.is_code(callee):
            callee = self._behind_stub(callee)
        entered = self._enter((*point.frames, Frame(call, callee)), callee)
        is_recursive = callee in (self.entry, *(frame.callee for frame in point.frames))
        if is_recursive or len(self.steps) > _INLINED_INSTRUCTIONS:
            return entered._replace(part="outside")
        return entered

    def _behind_stub(self, address: int) -> int:
        first = self.decoder.at(address)
        if first.mnemonic == "ENDBR64":
            first = self.decoder.at(first.end)
        is_stub = first.mnemonic == "JMP" and first.ops[-1].code == "BRANCHIND"
        return (is_stub and self._direct_target(first)) or address

    def _outside(self, point: Point, source: Instruction) -> Step:
        imported = self._import(point.address)
        if imported and imported.name in _NO_RETURN:
            return Step(point, source, (), "trap", callee=imported)
        return Step(point, source, (), "return", _caller(point.frames), imported or point.address)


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
