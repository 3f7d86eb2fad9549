"""Guesses what LLVM's types leave out: signedness, and what pointers point to.

Any guess gives correct C. A good one needs fewer casts.
"""

from collections import Counter, defaultdict

from networkx.utils import UnionFind

from cgra.csource import types
from cgra.csource.body import Body
from cgra.csource.facts import predicate_of
from cgra.csource.induction import DERIVED
from cgra.csource.types import CType
from cgra.llvm.module import Instruction, Operand
from cgra.llvm.types import IrType, integer

_SIGNED = ("sdiv", "srem", "ashr", "sext", "sitofp", "fptosi", "smin", "smax", "abs")
_UNSIGNED = ("udiv", "urem", "lshr", "zext", "uitofp", "fptoui", "umin", "umax", "fshl", "fshr")
DECISIVE = 1000  # a leaning that outweighs all others
Element = tuple[IrType, bool]  # and whether it is aligned


class Accesses:
    """Those that go through one pointer, or through those computed from it."""

    def __init__(self) -> None:
        self.counts: Counter[Element] = Counter()
        self.leanings: Counter[IrType] = Counter()

    def add(self, other: "Accesses") -> None:
        self.counts.update(other.counts)
        self.leanings.update(other.leanings)

    def commonest(self) -> Element | None:
        return max(self.counts, key=lambda x: (self.counts[x], x[0].bits), default=None)

    def held(self, type_: IrType) -> CType:
        return types.scalar(type_, self.leanings[type_] >= 0)


class Guesses:
    def __init__(self, body: Body, trusted: set[str]) -> None:
        self.leanings: Counter[str] = Counter()  # towards signed
        self._families: UnionFind[str] = UnionFind()
        for instruction in body.instructions:
            self._lean(instruction, instruction.name in trusted)
            if instruction.op in ("getelementptr", "phi", "select", "freeze"):
                sources = (x.name for x in instruction.operands if x.type.kind == "ptr")
                self._families.union(instruction.name, *(x for x in sources if x[:1] == "%"))
        self._accesses: dict[str, Accesses] = defaultdict(Accesses)
        self.globals: dict[str, Accesses] = defaultdict(Accesses)
        for instruction in body.instructions:
            self._count(body, instruction)

    def is_signed(self, name: str) -> bool:
        return self.leanings[name] >= 0

    def accesses(self, pointer: str) -> Accesses:
        return self._accesses[self._families[pointer]]

    def _lean(self, instruction: Instruction, is_trusted: bool) -> None:
        op, flags = instruction.callee or instruction.op, instruction.flags
        names, leaning = [operand.name for operand in instruction.operands], 0
        if op == "icmp" and "samesign" not in flags:
            leaning = {"s": 2, "u": -1}.get(predicate_of(instruction)[0], 0)
        elif op in ("add", "sub", "mul", "shl") and instruction.type.bits >= 32:
            leaning = 1 if is_trusted and "nsw" in flags else -1
            leaning *= DERIVED not in flags
        elif op == "getelementptr":
            leaning = "nuw" not in flags
        elif op in (*_SIGNED, *_UNSIGNED) and "nneg" not in flags:
            leaning = 2 if op in _SIGNED else -2
        if op in ("shl", "lshr", "ashr"):
            names = names[:1]
        for name in (*names, *([] if op in ("sext", "zext") else [instruction.name])):
            self.leanings[name] += leaning

    def _count(self, body: Body, instruction: Instruction) -> None:
        if instruction.op in ("load", "store"):
            value = instruction.operands[0] if instruction.op == "store" else instruction
            type_, address = value.type, instruction.operands[-1]
            if type_.bits not in (1, 8, 16, 32, 64) or type_.text == "bfloat":
                return
            leaning = self.leanings[value.name] if value.name else 0
            element = (type_, instruction.alignment >= type_.size)
        elif instruction.op == "getelementptr" and instruction.element.text == "i8":
            users = (user for user, _ in body.users[instruction.name])
            is_of_bytes = all(8 in (x.type.bits, x.operands[0].type.bits) for x in users)
            if _is_scaled(body, instruction.operands[-1]) or is_of_bytes:
                return
            address, leaning, element = instruction.operands[0], 0, (integer(8), True)
        else:
            return
        tallies = [self.accesses(address.name)] if address.name[:1] == "%" else []
        if (root := _root(body, address))[:1] == "@":
            tallies.append(self.globals[root])
        for tally in tallies:
            tally.counts[element] += 1 + (instruction.op == "getelementptr")
            tally.leanings[element[0]] += leaning


def _is_scaled(body: Body, offset: Operand, depth: int = 3) -> bool:
    """Whether a count of bytes looks like one of larger elements."""
    source = body.definition(offset, "add", "shl", "mul")
    if source is None or source.op != "add":
        return (source.operands[1] if source else offset).bits is not None
    return depth > 0 and all(_is_scaled(body, x, depth - 1) for x in source.operands)


def _root(body: Body, address: Operand) -> str:
    while step := address.expression or body.definition(address, "getelementptr"):
        if not step.operands:
            break
        address = step.operands[0]
    return address.name
