"""Decides which values are written inside the expressions that use them, with no variable."""

from itertools import accumulate

from cgra.csource.body import TERMINATORS, Body, has_effect
from cgra.csource.induction import DERIVED
from cgra.llvm.module import Instruction

_MAX_OPERATIONS = 14  # in one expression
_MAX_COPIES = 24
_MAX_INDICES = 3
_EXTENSIONS = ("sext", "zext")
_FREE = (*_EXTENSIONS, "trunc", "freeze", "ptrtoint", "inttoptr")
_SUBSCRIPTING = (*_FREE, "add", "sub", "mul", "shl", "or")
_MAX_SUBSCRIPT_DEPTH = 5
# Where a value is computed: by the time of which instruction, and whether only on some condition.
Site = tuple[Instruction, bool]


def is_lazy(user: Instruction, position: int) -> bool:
    """Whether C may leave the operand unevaluated."""
    return user.op == "select" and position > 0


def _may_be_skipped(user: Instruction, position: int) -> bool:
    """Also behind && and ||, and as an index of elements that have no size."""
    is_logical = user.type.bits == 1 and user.op not in ("icmp", "call")
    return is_lazy(user, position) or is_logical or (user.op == "getelementptr" and position > 0)


def folded_values(body: Body) -> set[str]:
    folder = _Folder(body)
    for instruction in reversed(body.instructions):
        if instruction.name:
            folder.decide(instruction)
    sizes: dict[str, int] = {}
    for instruction in (x for x in body.instructions if x.op != "phi"):
        names = [operand.name for operand in instruction.operands if operand.name in folder.sites]
        own = instruction.op not in (*_FREE, "getelementptr", "load")
        while names and own + sum(sizes[name] for name in names) > _MAX_OPERATIONS:
            largest = max(names, key=sizes.__getitem__)
            names = [name for name in names if name != largest]
            del folder.sites[largest]
        sizes[instruction.name] = own + sum(sizes[name] for name in names)
    return set(folder.sites)


class _Folder:
    def __init__(self, body: Body) -> None:
        self.body = body
        self.sites: dict[str, list[Site]] = {}  # of the values that are folded
        self.depths: dict[str, int] = {}  # of those that are parts of subscripts
        # How many of each come before an instruction. A block's instructions are adjacent.
        order = body.instructions
        effects = accumulate(map(has_effect, order), initial=0)
        loads = accumulate((x.op == "load" for x in order), initial=0)
        self.effects = dict(zip(order, effects, strict=False))
        self.loads = dict(zip(order, loads, strict=False))

    def decide(self, value: Instruction) -> None:
        users = self.body.users[value.name]
        if value.op in ("phi", "alloca", "allocate") or not users:
            return
        sites: list[Site] = []
        for user, position in users:
            if user.op == "phi":
                source = user.labels[position]
                if value.op not in _EXTENSIONS and not self._suits_edge(value, user, source):
                    return
                sites.append((self.body.blocks[source][-1], True))
                continue
            lazy = _may_be_skipped(user, position)
            if user.name in self.sites and not has_effect(user):
                sites += [(anchor, lazy or outer) for anchor, outer in self.sites[user.name]]
            else:
                sites.append((user, lazy))
        if value.op in _SUBSCRIPTING:
            depths = (self.depths.get(user.name, _MAX_SUBSCRIPT_DEPTH) for user, _ in users)
            self.depths[value.name] = max(depths) + (value.op not in _FREE)
        elif value.op == "getelementptr":
            self.depths[value.name] = 0
        if self._can_move(value, sites) or self._can_repeat(value, sites):
            self.sites[value.name] = sites
        else:
            self.depths.pop(value.name, None)

    def _suits_edge(self, value: Instruction, phi: Instruction, source: str) -> bool:
        """Whether to compute a phi's operand only with the other copies, once the old value of its
        variable has been used."""
        if value.op == "add" and value.operands[1].bits is not None:
            outer, loop = (
                self.body.definition(value.operands[0], "phi"),
                self.body.innermost.get(phi.block),
            )
            if outer and loop and loop.header == phi.block and outer.block not in loop.blocks:
                return True  # where an inner loop starts
        if value.block != source or len(self.body.users[value.name]) > 1 or value.op == "load":
            return False
        branch = self.body.blocks[source][-1]
        if not branch.operands:
            return value.op in ("add", "getelementptr") and value.operands[-1].bits is not None
        test = self.body.definition(branch.operands[0], "icmp")
        return value.op == "add" and test is not None and value.operands[0] in test.operands

    def _can_move(self, value: Instruction, sites: list[Site]) -> bool:
        (anchor, lazy), *others = sites
        if others:
            return False
        if value.op != "load" and not has_effect(value):
            return self.body.innermost.get(anchor.block) is self.body.innermost.get(value.block)
        if anchor.block != value.block:
            return False
        if not has_effect(value):
            return self.effects[anchor] == self.effects[value]
        is_next = self.effects[anchor] == self.effects[value] + 1
        is_plain = anchor.op in (*TERMINATORS, "store", "call") or not has_effect(anchor)
        is_unread = self.loads[anchor] == self.loads[value]
        return value.op == "call" and is_next and is_plain and is_unread and not lazy

    def _can_repeat(self, value: Instruction, sites: list[Site]) -> bool:
        """Whether it reads better written out at each use. The C compiler shares it again."""
        loop = self.body.innermost.get(value.block)
        if loop and any(anchor.block not in loop.blocks for anchor, _ in sites):
            return False
        if value.op in (*_EXTENSIONS, "member"):
            return True
        if len(sites) > _MAX_COPIES:
            return False
        if value.op == "getelementptr":
            return self._indices(value) <= _MAX_INDICES
        is_outside = all(anchor.block != value.block for anchor, _ in sites)
        depth = self.depths.get(value.name, _MAX_SUBSCRIPT_DEPTH)
        is_scaling = value.op == "shl" or (
            value.op == "mul" and (depth == 1 or bool(value.operands[1].bits))
        )
        if depth < _MAX_SUBSCRIPT_DEPTH and (is_outside or is_scaling or DERIVED in value.flags):
            return True
        if value.op in _FREE:
            return self._is_variable(value.operands[0].name)
        if value.op in ("add", "icmp") and value.operands[1].bits is not None:
            source = self.body.definitions.get(value.operands[0].name)
            if value.op == "add":
                return source is not None and source.op == "phi"
            is_guard = all(anchor.op == "br" for anchor, _ in sites)
            return is_guard and self._is_variable(value.operands[0].name)
        return False

    def _is_variable(self, name: str) -> bool:
        source = self.body.definitions.get(name)
        return source is None or source.op == "phi" or len(self.body.users[name]) > 1

    def _indices(self, address: Instruction | None) -> int:
        count = 0
        for _ in range(_MAX_COPIES):
            if address is None:
                return count
            count += sum(index.bits is None for index in address.operands[1:])
            address = self.body.definition(address.operands[0], "getelementptr")
        return _MAX_INDICES + 1
