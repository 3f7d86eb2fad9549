"""Machine code to SSA form, by symbolic execution of each block.

Construction is optimistic, as in Simpson's value numbering in reverse postorder: at a join, a cell
keeps the value that the earlier predecessors agree on, and the pass is repeated with a phi for
each cell that a later one contradicts. So the stack pointer is a known offset everywhere, slots of
the frame are cells like registers, and no phi is redundant. The two halves of a cell are judged
apart, so a 32-bit counter has a 32-bit phi.
"""

from dataclasses import dataclass
from functools import lru_cache

from cgra.arch.errors import InputError
from cgra.frontend.x86 import calls
from cgra.frontend.x86.calls import Callees, OpenCall
from cgra.frontend.x86.code import Code, Position
from cgra.frontend.x86.convention import Cell, word_of
from cgra.frontend.x86.cycles import needs_mending, with_single_entries
from cgra.frontend.x86.execute import execute
from cgra.frontend.x86.flags import drop_unread_flags
from cgra.frontend.x86.flow import INDIRECT, NOWHERE, Block, Flow, Point, Routes, Step
from cgra.frontend.x86.layout import Region
from cgra.frontend.x86.library import vector_form
from cgra.frontend.x86.machine import (
    SECOND_STACK,
    Findings,
    Machine,
    State,
    cell_value,
    initial_state,
    target_of,
)
from cgra.frontend.x86.processor import QUESTIONS, identify
from cgra.frontend.x86.signatures import Signature
from cgra.frontend.x86.support import ENTER_STACK, LEAVE_STACK
from cgra.frontend.x86.tables import likely_targets, read_table
from cgra.frontend.x86.values import STACK, Value, binary, concat, displacement, lanes, node, truth

_TARGET = "target", 0  # the cell that holds where an indirect call goes
_PASSED_ON = 16  # words on the stack, which an import gets when it is called through a pointer


@dataclass(frozen=True, eq=False)
class Lifted:
    """A function before it is known which words it takes and gives. Its phis have no inputs yet."""

    code: Code
    exits: dict[Block, State]
    calls: dict[Position, OpenCall]
    findings: Findings
    is_in_memory: bool  # its frame, or else the slots of that are values

    def incoming(self, phi: Value, source: Block) -> Value:
        return cell_value(self.exits[source], phi.data[1])

    def returning(self) -> list[Block]:
        last = (x for x in self.code.blocks if not x.successors)
        return [block for block in last if block.steps[-1].kind == "return"]


def lift(
    flow: Flow,
    callees: Callees,
    entry: int,
    signature: Signature,
    in_memory: bool,
    floor: int | None,
) -> Lifted:
    """Without the frame in memory, the result holds only if no address in it proves to be used."""
    return _Lifter(flow, callees, entry, signature, in_memory, floor).lift()


class _Lifter:
    def __init__(
        self,
        flow: Flow,
        callees: Callees,
        entry: int,
        signature: Signature,
        in_memory: bool,
        floor: int | None,
    ) -> None:
        self.flow, self.image, self.callees = flow, flow.image, callees
        self.entry, self.signature, self.floor = entry, signature, floor
        self.frame_top = calls.frame_top(signature) if in_memory else None
        self.routes, self.findings = Routes(), Findings()
        self.exits: dict[Block, State] = {}
        self.calls: dict[Position, OpenCall] = {}
        self.guessed: set[Point] = set()  # the jumps whose tables have no bound
        self.second_stack: tuple[Value, ...] = ()

    def lift(self) -> Lifted:
        """Lift the function to SSA form.

        Each table that is resolved adds code, which may hold more, or widen an index.
        """
        known: set[tuple[Point, Cell, int]] = set()
        while True:
            blocks = self.flow.blocks(self.entry, self.routes)
            drop_unread_flags(blocks)
            starts = {block.steps[0].point: block for block in blocks[1:]}
            varying = {(starts[at], cell, half) for at, cell, half in known if at in starts}
            while not (code := self._pass(blocks, varying)):
                pass
            lifted = Lifted(code, self.exits, self.calls, self.findings, self.frame_top is not None)
            if self._cut_calls(blocks) or self._let_grow():
                known = set()
            elif self._resolve(lifted) or self._set_traps():
                # What varied before there was more code still does.
                known = {(block.steps[0].point, cell, half) for block, cell, half in varying}
            else:
                return self._with_plain_loops(lifted)

    def _with_plain_loops(self, lifted: Lifted) -> Lifted:
        """Only now, since the blocks that it adds would hide a call that does not return."""
        if not needs_mending(lifted.code.blocks):
            return lifted
        blocks = with_single_entries(self.flow.blocks(self.entry, self.routes))
        drop_unread_flags(blocks)
        varying: set[tuple[Block, Cell, int]] = set()
        while not (code := self._pass(blocks, varying)):
            pass
        mended = Lifted(code, self.exits, self.calls, self.findings, lifted.is_in_memory)
        has_grown, found = self._resolve(mended), self.findings
        is_same = found.problems.keys() == lifted.findings.problems.keys()
        is_same &= set(found.growth) == set(lifted.findings.growth)
        return mended if is_same and not has_grown else lifted

    def _cut_calls(self, blocks: list[Block]) -> bool:
        """Find the calls that cannot return, since the code after them expects another stack."""
        stops = set()
        for block in blocks:
            ends = {x: displacement(self.exits[x][word_of("RSP")]) for x in block.predecessors}
            depths = {x: depth for x, (base, depth) in ends.items() if base is STACK}
            for source, depth in depths.items():
                steps = [step for step in source.steps if step.instruction.mnemonic != "NOP"]
                if steps and steps[-1].callee is not None and depth < max(depths.values()):
                    stops.add(steps[-1].point)
        is_new = not stops <= self.routes.stops
        self.routes.stops |= stops
        return is_new

    def _let_grow(self) -> bool:
        if self.routes.grows or not self.findings.growth:
            return False
        frames = self.findings.growth[0].frames
        if frames and frames[-1].callee not in self.flow.apart and not self.image.is_program:
            self.flow.apart.add(frames[-1].callee)
        else:
            self.routes.grows = True
        return True

    def _set_traps(self) -> bool:
        if not self.image.is_program:
            return False
        problems = self.findings.problems
        found = {x: problems[x] for x in problems.keys() - self.routes.traps.keys()}
        self.routes.traps |= found
        return bool(found)

    def _resolve(self, lifted: Lifted) -> bool:
        code, tables, has_grown = lifted.code, self.routes.tables, False
        for block in code.blocks[1:]:
            step = block.steps[-1]
            if step.kind != "table" or not code.endings[block]:
                continue
            found = read_table(self.image, code, block, lifted.incoming)
            known = tables.get(step.point, [])
            if found is None or not set(known) <= set(found[1]) or step.point in self.guessed:
                found = self._guess(code, block)
            if found is None:
                kind = "call" if step.instruction.mnemonic == "CALL" else "jump"
                cause = f"the targets of this indirect {kind} are not known"
                self.findings.problems[step.point] = step.instruction.refuse(cause)
                continue
            code.endings[block] = (found[0],)
            if found[1] != known:
                tables[step.point], has_grown = found[1], True
        return has_grown

    def _guess(self, code: Code, block: Block) -> tuple[Value, list[int]] | None:
        """The jump's likely targets. Any other is a function if the frame is gone, or a trap."""
        point, functions = block.steps[-1].point, self.image.functions
        if functions is None:
            return None
        region, targets = likely_targets(self.image, functions, code, block)
        if point in self.guessed:
            targets = sorted({*targets, *self.routes.tables.get(point, ())[:-1]})
        self.guessed.add(point)
        is_tail = self.exits[block][word_of("RSP")] is STACK
        if not targets and not is_tail:
            return None
        code.cases[block] = [target - region.start for target in targets]
        offset = binary("sub", code.endings[block][0], node("region", 64, data=region))
        return offset if targets else binary("and", offset, 0), [
            *targets,
            INDIRECT if is_tail else NOWHERE,
        ]

    def _pass(self, blocks: list[Block], varying: set[tuple[Block, Cell, int]]) -> Code | None:
        """The code from one pass, or None if a back edge contradicts what was assumed."""
        self.findings, self.exits, self.calls = Findings(), {}, {}
        code = Code(self.signature, blocks, origins=self.findings.origins)
        entries: dict[Block, State] = {}
        machines: dict[Block, Machine] = {}
        for block in blocks:
            entries[block] = self._join(block, varying) if block.steps else initial_state()
            state = dict(entries[block])
            machine = Machine(self.image, block, state, self.findings, self.frame_top)
            machine.floor = self.floor
            machine.is_inferred = self.signature.kind == "inferred"
            earlier = [machines[x] for x in block.predecessors if x.index < block.index]
            machine.fresh = {address for other in earlier for address in other.fresh}
            if len(block.predecessors) == 1:
                machine.recent = earlier[0].recent
            if not block.steps:
                self._start(machine, blocks[1].steps[0])
            endings = [self._run_or_doubt(machine, step) for step in block.steps]
            code.endings[block] = endings[-1] if endings else ()
            code.effects[block], self.exits[block] = machine.effects, state
            machines[block] = machine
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

    def _start(self, machine: Machine, first: Step) -> None:
        machine.instruction, machine.point = first.instruction, first.point
        calls.receive_arguments(machine, self.signature)
        self.second_stack = calls.call_own(machine, ENTER_STACK) if self.routes.grows else ()
        if isinstance(first.callee, Region):
            machine.fresh = {binary("add", STACK, 8 + 8 * at) for at in range(_PASSED_ON)}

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

    def _run_or_doubt(self, machine: Machine, step: Step) -> tuple[Value, ...]:
        machine.instruction, machine.point = step.instruction, step.point
        try:
            return self._run(machine, step)
        except InputError as error:
            if not self.image.is_program:
                raise
            self.findings.problems[step.point] = error
            self._pass_control(machine, step)
            return ()

    def _run(self, machine: Machine, step: Step) -> tuple[Value, ...]:
        """What the step gives its block to end with."""
        if step.point.part in ("check", "landing"):
            return _after_throw(machine, step)
        if step.callee is not None:
            self._call(machine, step, step.callee)
        if step.ops and step.instruction.mnemonic in QUESTIONS and self.image.is_program:
            identify(machine)
            return ()
        ending = execute(machine, step.ops) if step.ops else None
        if ending and any(point.address == INDIRECT for point in step.successors):
            machine.state[_TARGET] = ending
        if self.second_stack and _sets_frame_pointer(machine.block, step):
            # From here on the fixed part of the frame is reached only from the frame pointer.
            machine.state[SECOND_STACK] = second = self.second_stack[0]
            machine.set("RSP", binary("add", second, displacement(machine.get("RBP"))[1]))
        self._pass_control(machine, step)
        if step.kind == "return" and not step.point.frames:
            if self.second_stack:
                calls.call_own(machine, LEAVE_STACK, *self.second_stack)
            return calls.results(machine, self.signature)
        return (ending,) if ending and step.kind != "call" else ()

    def _pass_control(self, machine: Machine, step: Step) -> None:
        """Push or pop a return address."""
        depth = len(step.point.frames)
        if step.kind in ("call", "table") and step.instruction.mnemonic == "CALL":
            machine.set("RSP", binary("sub", machine.stack_pointer, 8))
            machine.state["return", depth + 1] = machine.stack_pointer
        elif step.kind == "return":
            if machine.state.pop(("return", depth), None) is not machine.stack_pointer:
                machine.doubt("the stack pointer is not at the return address")
            if depth:
                top = displacement(machine.stack_pointer)[1]
                for cell in [x for x in machine.state if x[0] == "realigned" and x[1] < top]:
                    del machine.state[cell]
                machine.set("RSP", binary("add", machine.stack_pointer, 8))

    def _call(self, machine: Machine, step: Step, callee: Region | int) -> None:
        target = machine.state.pop(_TARGET, None) if callee == INDIRECT else None
        if target and (known := target_of(target)):
            callee = calls.imported_callee(target) or (
                known.address if target.op == "function" else callee
            )
        if isinstance(callee, Region) and (form := vector_form(callee.name)):
            calls.call_on_lanes(machine, self.callees.imported(form[0], step.instruction), form[1])
        elif isinstance(callee, Region):
            calls.call(machine, self.callees.imported(callee.name, step.instruction), step.landing)
        elif callee in self.callees.named:
            calls.call(machine, self.callees.named[callee], step.landing)
        else:
            position, written = machine.position, self.flow.outline(callee).written
            target = target if callee == INDIRECT else None
            self.calls[position] = calls.call_open(machine, callee, target, written, step.landing)


def _after_throw(machine: Machine, step: Step) -> tuple[Value, ...]:
    state = machine.state
    if step.landing is None:
        return (truth(cell_value(state, calls.THREW)),)
    machine.set("RAX", cell_value(state, calls.EXCEPTION))
    machine.set("RDX", cell_value(state, calls.SELECTOR))
    machine.set("RSP", binary("add", machine.stack_pointer, step.landing.pushed))
    return ()


def _sets_frame_pointer(block: Block, step: Step) -> bool:
    if (step.instruction.mnemonic, step.instruction.operands) != ("MOV", ("RBP", "RSP")):
        return False
    before = (other.instruction for other in block.steps[: block.steps.index(step)])
    moves = [x for x in before if x.mnemonic == "PUSH" or x.operands[:1] == ("RSP",)]
    return bool(step.ops and moves) and moves[-1].operands == ("RBP",)


@lru_cache(maxsize=1 << 14)
def _halves(value: Value) -> list[Value]:
    return lanes(value, min(value.bits, 32))


def _differences(first: State, second: State) -> list[tuple[Cell, int]]:
    found = []
    for cell in {cell for cell, _ in first.items() ^ second.items()}:
        pairs = zip(*(_halves(cell_value(x, cell)) for x in (first, second)), strict=True)
        found += [(cell, half) for half, (a, b) in enumerate(pairs) if a is not b]
    return found
