"""Machine code to SSA form, by symbolic execution of each block.

Construction is optimistic, as in Simpson's value numbering in reverse postorder: at a join, a cell
keeps the value that the earlier predecessors agree on, and the pass is repeated with a phi for
each cell that a later one contradicts. So the stack pointer is a known offset everywhere, slots of
the frame are cells like registers, and no phi is redundant. The two halves of a cell are judged
apart, so a 32-bit counter has a 32-bit phi.
"""

from dataclasses import replace

from cgra.frontend.x86 import calls
from cgra.frontend.x86.calls import Callees
from cgra.frontend.x86.code import Code
from cgra.frontend.x86.decode import Decoder
from cgra.frontend.x86.execute import execute
from cgra.frontend.x86.flow import Block, Point, Step, build_blocks
from cgra.frontend.x86.machine import Cell, Findings, Machine, State, cell_value, initial_state
from cgra.frontend.x86.signatures import Signature
from cgra.frontend.x86.slices import narrow
from cgra.frontend.x86.tables import read_table
from cgra.frontend.x86.values import STACK, Value, binary, concat, lanes, node

_RED_ZONE = 128


def lift(decoder: Decoder, callees: Callees, entry: int, signature: Signature) -> Code:
    """The frame stays in memory if anything but a direct access uses an address in it."""
    lifter = _Lifter(decoder, callees, entry, signature)
    code = lifter.lift(frame_top=None)
    if STACK in code.values():
        top = calls.frame_top(signature)
        code = lifter.lift(top)
        code = replace(code, frame=range(lifter.findings.lowest_stack - _RED_ZONE, top))
    for problem in lifter.findings.problems:
        raise problem
    return code


class _Lifter:
    def __init__(self, decoder: Decoder, callees: Callees, entry: int, signature: Signature):
        self.decoder, self.callees, self.entry, self.signature = decoder, callees, entry, signature
        self.findings = Findings()
        self.exits: dict[Block, State] = {}

    def lift(self, frame_top: int | None) -> Code:
        """Lift the function to SSA form.

        Each table that is resolved adds code, which may hold more, or widen an index.
        """
        tables: dict[Point, list[int]] = {}
        while True:
            blocks = build_blocks(self.decoder, self.entry, self.callees.named, tables)
            varying: set[tuple[Block, Cell, int]] = set()
            while not (code := self._pass(blocks, varying, frame_top)):
                pass
            if not self._resolve(code, tables):
                return narrow(code, self._incoming)

    def _incoming(self, phi: Value, source: Block) -> Value:
        return cell_value(self.exits[source], phi.data[1])

    def _resolve(self, code: Code, tables: dict[Point, list[int]]) -> bool:
        has_grown = False
        for block in code.blocks[1:]:
            step = block.steps[-1]
            if step.kind != "table":
                continue
            found = read_table(self.decoder.image, code, block, self._incoming)
            known = tables.get(step.point, [])
            if found is None or not set(known) <= set(found[1]):
                kind = "call" if step.instruction.mnemonic == "CALL" else "jump"
                cause = f"the targets of this indirect {kind} are not known"
                self.findings.problems.append(step.instruction.refuse(cause))
                continue
            code.endings[block] = (found[0],)
            if found[1] != known:
                tables[step.point], has_grown = found[1], True
        return has_grown

    def _pass(
        self, blocks: list[Block], varying: set[tuple[Block, Cell, int]], frame_top: int | None
    ) -> Code | None:
        """The code from one pass, or None if a back edge contradicts what was assumed."""
        self.findings, self.exits = Findings(), {}
        code = Code(self.signature, blocks, origins=self.findings.origins)
        entries: dict[Block, State] = {}
        recent: dict[Block, dict[int, Value]] = {}
        for block in blocks:
            entries[block] = self._join(block, varying) if block.steps else initial_state()
            state = dict(entries[block])
            machine = Machine(self.decoder.image, block, state, self.findings, frame_top)
            if len(block.predecessors) == 1:
                machine.recent = recent[block.predecessors[0]]
            if not block.steps:
                machine.instruction = self.decoder.at(self.entry)
                calls.receive_arguments(machine, self.signature)
            endings = [self._run(machine, step) for step in block.steps]
            code.endings[block] = endings[-1] if endings else ()
            code.effects[block], self.exits[block] = machine.effects, state
            recent[block] = machine.recent
        contradicted = {
            (block, cell, half)
            for block in blocks
            for source in block.predecessors
            if source.index >= block.index
            for cell, half in _differences(entries[block], self.exits[source])
        }
        if contradicted <= varying:
            return code
        varying |= contradicted
        return None

    def _join(self, block: Block, varying: set[tuple[Block, Cell, int]]) -> State:
        first, *others = (self.exits[x] for x in block.predecessors if x.index < block.index)
        differing = {difference for other in others for difference in _differences(first, other)}
        if any(source.index >= block.index for source in block.predecessors):
            differing |= {(cell, half) for at, cell, half in varying if at is block}
        state = dict(first)
        for cell in {cell for cell, _ in differing}:
            old = cell_value(first, cell)
            phi = node("phi", old.bits, data=(block, cell))
            halves = enumerate(zip(_halves(old), _halves(phi), strict=True))
            state[cell] = concat(*(pair[(cell, half) in differing] for half, pair in halves))
        return state

    def _run(self, machine: Machine, step: Step) -> tuple[Value, ...]:
        """What the step gives its block to end with."""
        machine.instruction = step.instruction
        depth = len(step.point.frames)
        if step.callee is not None:
            calls.call(machine, self.callees.signature(step.callee, step.instruction))
        ending = execute(machine, step.ops) if step.ops else None
        if step.kind in ("call", "table") and step.instruction.mnemonic == "CALL":
            machine.set("RSP", binary("sub", machine.get("RSP"), 8))
            machine.state["return", depth + 1] = machine.get("RSP")
        elif step.kind == "return":
            if machine.state.pop(("return", depth), None) is not machine.get("RSP"):
                machine.doubt("the stack pointer is not at the return address")
            if not depth:
                return calls.results(machine, self.signature)
            machine.set("RSP", binary("add", machine.get("RSP"), 8))
        return (ending,) if ending else ()


def _halves(value: Value) -> list[Value]:
    return lanes(value, min(value.bits, 32))


def _differences(first: State, second: State) -> list[tuple[Cell, int]]:
    found = []
    for cell in first.keys() | second.keys():
        if first.get(cell) is not second.get(cell):
            pairs = zip(*(_halves(cell_value(x, cell)) for x in (first, second)), strict=True)
            found += [(cell, half) for half, (a, b) in enumerate(pairs) if a is not b]
    return found
