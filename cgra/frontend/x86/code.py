"""A function in SSA form: for each block, what it changes and how it ends.

Other values belong to no block until they are written out. A load or a division carries the
`Position` at which it must happen; a phi carries its block.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from cgra.frontend.x86.decode import Instruction
from cgra.frontend.x86.flow import Block
from cgra.frontend.x86.signatures import Signature
from cgra.frontend.x86.unwinding import Landing
from cgra.frontend.x86.values import STACK_ALIGNMENT, Value, walk

DIVISIONS = ("sdiv", "udiv", "srem", "urem")


class Position(NamedTuple):
    block: Block
    epoch: int  # how many stores and calls of the block came before


@dataclass(frozen=True)
class Effect:
    """A call with its arguments, or without a callee, a store of an address and a value.

    A masked store has its guard as a third operand, as a masked load has as a second.
    """

    epoch: int
    instruction: Instruction
    operands: tuple[Value, ...]
    callee: Signature | None = None
    results: tuple[Value, ...] = ()
    landing: Landing | None = None
    thrown: tuple[Value, ...] = ()  # with a landing: whether it threw, what, and the pad's number


@dataclass
class Code:
    signature: Signature
    blocks: list[Block]
    effects: dict[Block, list[Effect]] = field(default_factory=dict)
    # A branch's condition, a table's index, or the results.
    endings: dict[Block, tuple[Value, ...]] = field(default_factory=dict)
    phis: dict[Value, tuple[Value, ...]] = field(default_factory=dict)  # by predecessor
    origins: Mapping[Value, Instruction] = field(default_factory=dict)
    frame: range = range(0)  # the offsets from the entry's stack pointer that stay in memory
    frame_alignment: int = STACK_ALIGNMENT
    is_volatile: bool = False  # after a longjmp, the frame has to be as it was last written
    cases: dict[Block, list[int]] = field(default_factory=dict)  # of a table that does not count

    def roots(self) -> Iterator[Value]:
        for block in self.blocks:
            for effect in self.effects[block]:
                yield from effect.operands
            yield from self.endings[block]

    def inputs(self, value: Value) -> tuple[Value, ...]:
        return self.phis.get(value, value.args)

    def values(self) -> list[Value]:
        return list(walk(self.roots(), self.inputs))

    def forward_inputs(self, phi: Value) -> list[Value]:
        """The inputs of a phi that do not come round a loop."""
        block = phi.data[0]
        pairs = zip(block.predecessors, self.phis[phi], strict=True)
        return [value for source, value in pairs if source.index < block.index]

    def rewritten(
        self, change: Callable[[Value], Value], inputs: Callable[[Value], tuple[Value, ...]]
    ) -> "Code":
        """The code with `change` applied.

        `inputs` gives the changed inputs of each phi that results.
        """
        effects = {
            block: [replace(x, operands=tuple(map(change, x.operands))) for x in found]
            for block, found in self.effects.items()
        }
        endings = {block: tuple(map(change, found)) for block, found in self.endings.items()}
        code = replace(self, effects=effects, endings=endings, phis={})
        for value in walk(code.roots(), code.inputs):
            if value.op == "phi":
                code.phis[value] = inputs(value)
        return code
