"""A function's instructions on their way to C, in a form that can be rewritten."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from cgra.arch.errors import InputError
from cgra.llvm.flow import Flow, NaturalLoop
from cgra.llvm.listing import unquote
from cgra.llvm.module import Instruction, Operand
from cgra.llvm.types import IrType, integer
from cgra.llvm.whole import Symbol
from cgra.nest.tree import Unsupported

TERMINATORS = ("br", "switch", "ret", "unreachable")
# An "intrinsic" only computes, and an "action" is an intrinsic that does more.
_EFFECTS = ("store", "call", "action", "asm", "atomicrmw", "cmpxchg", "fence", "va_arg", "allocate")
# What clang and LLVM call the values that the source does not name.
_MADE_UP = re.compile(
    r"(indvars?|lsr|index|vec|wide|scevgep|arrayidx|arraydecay|idxprom|idx|incdec|add|sub|mul|div"
    r"|rem|inc|dec|conv|cmp|tobool|call|cond|and|or|xor|shl|shr|not|lnot|neg|fneg|spec|storemerge"
    r"|narrow|invariant|gep|exitcond|retval|ref|agg|umax|umin|smax|smin|trunc|sext|zext|frombool"
    r"|loadedv|storedv|bf|niter|xtraiter|prol|epil|unroll_iter|store_forwarded|load_initial|factor"
    r"|compoundliteral|vecext|vecins|foldExtExtBinop|reltable|atomic-\w+|vaarg|ext|offset(?=\.idx)"
    r"|reass|brmerge|switch|cleanup|bin|rdx|broadcast|next|n(?=\.)|v|t|tmp|)\d*(\..*)?"
)
_LONG = integer(64)
Blocks = dict[str, list[Instruction]]


def has_effect(instruction: Instruction) -> bool:
    is_ordered = instruction.op == "load" and bool(instruction.flags & {"volatile", "atomic"})
    return is_ordered or instruction.op in _EFFECTS


def result_of(instruction: Instruction) -> Operand:
    return Operand(instruction.type, instruction.name)


def use(user: Instruction, position: int, operand: Operand) -> None:
    user.operands = (*user.operands[:position], operand, *user.operands[position + 1 :])


def number(value: int, type_: IrType = _LONG) -> Operand:
    return Operand(type_, bits=value % (1 << type_.bits))


def signed_constant(operand: Operand) -> int | None:
    if operand.bits is None or operand.type.kind != "int":
        return None
    return operand.bits - (operand.bits >> operand.type.bits - 1 << operand.type.bits)


def source_stem(names: Iterable[str], is_parameter: bool = False) -> str:
    """The first name that comes from the source."""
    for name in names:
        plain = unquote(name[1:].split("#")[0]).lstrip(".")
        if not (plain.isdigit() if is_parameter else _MADE_UP.fullmatch(plain)):
            return re.sub(r"(?<=[a-z])\d{2,}$", "", plain.split(".")[0])
    return ""


@contextmanager
def refusing(symbol: Symbol, instruction: Instruction | None = None) -> Iterator[None]:
    """Says where something has no C."""
    try:
        yield
    except Unsupported as cause:
        place = f"in {unquote(symbol.name[1:])}"
        if instruction:
            place += ": `" + re.sub(r"( #\d+)?(, ![\w.]+ !\d+)*$", "", instruction.text) + "`"
        raise InputError(f"{place}: cannot be written as C: {cause}") from None


@dataclass(eq=False)
class Body:
    """What it has worked out is kept, so a rewrite makes a new one."""

    symbol: Symbol
    blocks: Blocks

    def successors(self) -> dict[str, list[str]]:
        return {label: list(block[-1].labels) for label, block in self.blocks.items()}

    @cached_property
    def flow(self) -> Flow:
        return Flow(self)

    @cached_property
    def innermost(self) -> dict[str, NaturalLoop]:
        return {label: loop for loop in self.flow.all_loops() for label in loop.blocks}

    @cached_property
    def instructions(self) -> list[Instruction]:
        """Each after those that it uses, unless it is a phi."""
        return [instruction for label in self.flow.order for instruction in self.blocks[label]]

    @cached_property
    def definitions(self) -> dict[str, Instruction]:
        return {value.name: value for value in self.instructions if value.name}

    @cached_property
    def users(self) -> dict[str, list[tuple[Instruction, int]]]:
        """With the position of the operand."""
        users: dict[str, list[tuple[Instruction, int]]] = {name: [] for name in self.definitions}
        for instruction in self.instructions:
            for position, operand in enumerate(instruction.operands):
                users.setdefault(operand.name, []).append((instruction, position))
        return users

    def definition(self, operand: Operand, *ops: str) -> Instruction | None:
        found = self.definitions.get(operand.name)
        return found if found and found.op in ops else None

    def phis(self, label: str) -> list[Instruction]:
        return [instruction for instruction in self.blocks[label] if instruction.op == "phi"]


def incoming(phi: Instruction, source: str) -> Operand:
    return phi.operands[phi.labels.index(source)]


def pruned(body: Body) -> Body:
    """Without what is never reached or used, and without phis that have no choice."""
    body = Body(body.symbol, body.blocks)
    flow = body.flow
    same: dict[str, Operand] = {}
    for label in flow.order:
        for instruction in body.blocks[label]:
            instruction.block = label
        for phi in body.phis(label):
            sources = tuple(flow.predecessors[label])
            phi.operands, phi.labels = tuple(incoming(phi, source) for source in sources), sources
            values = [_resolved(value, same) for value in phi.operands]
            values = [value for value in values if value.name != phi.name]
            if all(value == values[0] for value in values):
                same[phi.name] = values[0]
    for instruction in body.instructions:
        instruction.operands = tuple(_resolved(value, same) for value in instruction.operands)
    pending = [x for x in body.instructions if has_effect(x) or x.op in TERMINATORS]
    live = set(pending)
    while pending:
        for operand in pending.pop().operands:
            if (definition := body.definitions.get(operand.name)) and definition not in live:
                live.add(definition)
                pending.append(definition)
    blocks = {label: [x for x in body.blocks[label] if x in live] for label in flow.order}
    return Body(body.symbol, blocks)


def _resolved(operand: Operand, same: Mapping[str, Operand]) -> Operand:
    while operand.name in same:
        operand = same[operand.name]
    return operand
