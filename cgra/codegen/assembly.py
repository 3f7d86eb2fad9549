"""Register allocation and encoding of controller code, by linear scan."""

import heapq
from dataclasses import dataclass, field

from cgra.arch.control import CLUSTER_REGISTER, FIRST_ARGUMENT_REGISTER, Instruction
from cgra.arch.machine import Controller
from cgra.nest.tree import DoesNotFit


@dataclass(frozen=True, eq=False)
class Register:
    pass


@dataclass(frozen=True, eq=False)
class Label:
    pass


# The last of these always holds the number of the latest transfer.
ZERO, CLUSTER, TICKET = Register(), Register(), Register()


@dataclass(frozen=True)
class Draft:
    """An instruction whose fields may still be virtual registers or a label."""

    opcode: int
    d: Register | int = 0
    a: Register | int = 0
    b: Register | int = 0
    imm: Register | Label | int = 0

    @property
    def fields(self) -> tuple[Register | Label | int, ...]:
        return self.d, self.a, self.b, self.imm


@dataclass
class Assembly:
    code: list[Draft | Label] = field(default_factory=list)
    arguments: list[Register] = field(default_factory=list)

    def register(self) -> Register:
        return Register()

    def argument(self) -> Register:
        self.arguments.append(Register())
        return self.arguments[-1]


def assemble(assembly: Assembly, controller: Controller) -> list[Instruction]:
    drafts: list[Draft] = []
    numbers: dict[Register | Label, int] = {}
    for item in assembly.code:
        if isinstance(item, Label):
            numbers[item] = len(drafts)
        else:
            drafts.append(item)
    if len(drafts) > controller.instructions:
        raise DoesNotFit(
            f"its cluster program has {len(drafts)} instructions, "
            f"and controller.instructions is {controller.instructions}"
        )
    numbers |= _allocate(assembly, _lifetimes(assembly, drafts, numbers), controller.registers)
    return [
        Instruction(draft.opcode, *(x if isinstance(x, int) else numbers[x] for x in draft.fields))
        for draft in drafts
    ]


def _lifetimes(
    assembly: Assembly, drafts: list[Draft], labels: dict[Register | Label, int]
) -> dict[Register, tuple[int, int]]:
    """The registers' live ranges, in order of their starts."""
    spans = dict.fromkeys([CLUSTER, *assembly.arguments], (-1, -1))
    for position, draft in enumerate(drafts):
        for operand in draft.fields:
            if isinstance(operand, Register) and operand not in (ZERO, TICKET):
                spans[operand] = spans.get(operand, (position,))[0], position
    for position, draft in enumerate(drafts):
        if isinstance(draft.imm, Label) and (top := labels[draft.imm]) <= position:
            # What enters a loop is needed in its next iteration too.
            for register, (start, end) in spans.items():
                if start < top <= end < position:
                    spans[register] = start, position
    return spans


def _allocate(
    assembly: Assembly, spans: dict[Register, tuple[int, int]], registers: int
) -> dict[Register | Label, int]:
    numbers: dict[Register | Label, int] = {
        ZERO: 0,
        CLUSTER: CLUSTER_REGISTER,
        TICKET: registers - 1,
    }
    numbers |= {
        argument: FIRST_ARGUMENT_REGISTER + n for n, argument in enumerate(assembly.arguments)
    }
    first_free = FIRST_ARGUMENT_REGISTER + len(assembly.arguments)
    free = list(range(first_free, registers - 1))
    taken: list[tuple[int, int]] = []
    for register, (start, end) in spans.items():
        while taken and taken[0][0] < start:
            heapq.heappush(free, heapq.heappop(taken)[1])
        if first_free >= registers or (register not in numbers and not free):
            raise DoesNotFit(
                f"its cluster program needs more than controller.registers, {registers}"
            )
        if register not in numbers:
            numbers[register] = heapq.heappop(free)
        heapq.heappush(taken, (end, numbers[register]))
    return numbers
