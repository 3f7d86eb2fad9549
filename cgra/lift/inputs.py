"""What a loop takes from the code before it.

Pure instructions before the loop are followed back to arguments, loads, calls and phis, so that
`n`, `n - 1` and `4 * n` are seen to be one unknown. An input's symbol is named after its IR value,
with "#lane" for a part of one: that is how `cgra.codegen.splice` finds it again.
"""

from dataclasses import replace

from cgra.lift.float_environment import environment_of
from cgra.lift.hints import Constants, Hints
from cgra.lift.intrinsics import intrinsic_name
from cgra.lift.lanes import Lanes, evaluate
from cgra.llvm.module import Instruction, Operand, Parameter, has_no_effect
from cgra.llvm.sites import GROUP_BYTES, Site
from cgra.nest.build import negate, op
from cgra.nest.flags import undefined
from cgra.nest.traced import Traced
from cgra.nest.tree import Unsupported
from cgra.nest.value import Value, const, symbol

_MAX_DEPTH = 40
_OPAQUE = frozenset({"phi", "load", "alloca", "invoke", "inttoptr"})
_ALLOCATORS = frozenset({"malloc", "calloc", "aligned_alloc", "_Znwm", "_Znam"})


def is_pure_call(instruction: Instruction, site: Site) -> bool:
    """A program's own `round` or `abs` is not the library's."""
    callee = instruction.callee
    return intrinsic_name(callee) is not None and callee not in site.module.functions


class Inputs:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.values: dict[str, Lanes] = {}  # the structurer adds the loop's own
        self.inputs: dict[Value, Traced] = {}
        self.pointers: set[Value] = set()
        self.hints: dict[Value, Constants] = {}
        self._likely = Hints(site.module)

    def lanes(self, operand: Operand, depth: int = 0) -> Lanes:
        if operand.name:
            if operand.name not in self.values:
                self.values[operand.name] = self._outside(operand, depth)
            return self.values[operand.name]
        if operand.expression:
            return evaluate(operand.expression, [*map(self.lanes, operand.expression.operands)])
        if operand.members:
            return tuple(lane for member in operand.members for lane in self.lanes(member))
        types = [lane.type.scalar for lane in operand.type.lanes()]
        return tuple(
            undefined(t) if operand.bits is None else const(t, operand.bits) for t in types
        )

    def _outside(self, operand: Operand, depth: int) -> Lanes:
        definition = self.site.owner.definitions.get(operand.name)
        assert definition is None or definition.block not in self.site.loop.blocks
        if definition and depth < _MAX_DEPTH and self._is_transparent(definition):
            try:
                args = [self.lanes(argument, depth + 1) for argument in definition.operands]
                return evaluate(definition, args)
            except Unsupported:
                pass  # the host computes it
        lanes = operand.type.lanes()
        values = tuple(
            symbol(lane.type.scalar, f"{operand.name}#{index}" if lane.path else operand.name)
            for index, lane in enumerate(lanes)
        )
        source = self._source(definition, depth) if definition else None
        for value, lane in zip(values, lanes, strict=True):
            entry = Traced(value)
            if lane.type.kind == "ptr":
                self.pointers.add(value)
                entry = self._pointer(value, operand.name, definition)
            elif not lane.path and (constants := self._likely.of(self.site.owner, operand)):
                self.hints[value] = constants
            if source is not None and lane.type.bits == 8 * value.type.bytes:
                entry = replace(entry, source=op("add", source, lane.offset))
            self.inputs[value] = entry
        return values

    def _is_transparent(self, definition: Instruction) -> bool:
        if not definition.understood or definition.op in _OPAQUE:
            return False
        may_round = definition.type.element.kind == "float" or "rint" in definition.callee
        if may_round and environment_of(self.site.module).sets_mode:
            return False  # the mode may have changed since
        if definition.op == "call":
            return is_pure_call(definition, self.site) and "masked" not in definition.callee
        if definition.op == "sub":  # the distance between two pointers is a plain number
            terms = (
                self.site.owner.definitions.get(operand.name) for operand in definition.operands
            )
            return not all(term and term.op.startswith("ptrto") for term in terms)
        return not (definition.op == "select" and definition.type.kind == "ptr")

    def _source(self, load: Instruction, depth: int) -> Value | None:
        """Where a value was loaded from, if nothing is written between there and the loop."""
        if load.op != "load" or not load.understood or load.flags or depth >= _MAX_DEPTH:
            return None
        flow, blocks = self.site.flow, self.site.owner.blocks
        between, pending = {load.block: None}, flow.entries(self.site.loop)
        while pending:
            label = pending.pop()
            if label not in between:
                between[label] = None
                pending = pending + flow.predecessors[label]
        for label in between:
            for instruction in blocks[label].instructions:
                if (label != load.block or instruction.line > load.line) and self._may_write(
                    instruction
                ):
                    return None
        return self.lanes(load.operands[0], depth + 1)[0]

    def _may_write(self, instruction: Instruction) -> bool:
        if instruction.op == "call" and is_pure_call(instruction, self.site):
            return any(operand.type.element.kind == "ptr" for operand in instruction.operands) and (
                not has_no_effect(instruction)
            )
        return instruction.op in ("store", "call", "invoke") or not instruction.understood

    def _pointer(self, value: Value, name: str, definition: Instruction | None) -> Traced:
        if variable := self.site.module.globals.get(name):
            is_sized = variable.is_defined and variable.type.kind != "other"
            size = variable.type.size if is_sized else None
            return Traced(value, "object", size, contents=variable.contents)
        for parameter in self.site.owner.parameters:
            if parameter.name == name:
                return self._parameter(value, parameter)
        if definition is None or not definition.understood:
            return Traced(value, "pointer")
        counts = [operand.bits for operand in definition.operands]
        if definition.op == "alloca":
            size = _product([definition.element.size, *counts])
            return Traced(value, "private", size, temporary=self._is_temporary(name))
        if definition.callee in _ALLOCATORS and definition.callee not in self.site.module.functions:
            sizes = counts[1:] if definition.callee == "aligned_alloc" else counts
            return Traced(value, "private", _product(sizes))
        return Traced(value, "pointer")

    def _parameter(self, value: Value, parameter: Parameter) -> Traced:
        for attribute in parameter.attributes:
            _, marked, size = attribute.strip('"').partition(GROUP_BYTES)
            if marked and self._is_temporary(parameter.name):
                return Traced(value, "private", group_bytes=int(size))
        return Traced(value, "private" if "noalias" in parameter.attributes else "argument")

    def _is_temporary(self, array: str) -> bool:
        """Whether only this loop reads a stack array, and no later run of it sees the contents."""
        site = self.site
        is_fresh = site.loop in site.flow.loops
        pending, seen = [array], {array}
        while pending:
            name = pending.pop()
            for user in site.owner.users.get(name, ()):
                is_inside = user.block in site.loop.blocks
                if user.callee.startswith("llvm.lifetime."):
                    is_fresh |= is_inside
                elif user.op in ("getelementptr", "phi", "select") and user.understood:
                    pending += [] if user.name in seen else [user.name]
                    seen.add(user.name)
                elif not (is_inside or user.op == "icmp") or (
                    user.op.startswith("ptrto") or (user.op == "store" and _stores(user, name))
                ):
                    return False
        return is_fresh

    def conditions(self) -> list[Value]:
        """What the branches that lead to the loop have established."""
        flow, blocks = self.site.flow, self.site.owner.blocks
        conditions = []
        for label in flow.dominators(flow.entries(self.site.loop)[0]):
            if len(flow.predecessors[label]) != 1:
                continue
            branch = blocks[flow.predecessors[label][0]].terminator
            if branch.op == "br" and branch.understood and len(set(branch.labels)) == 2:
                (condition,) = self.lanes(branch.operands[0])
                conditions.append(condition if branch.labels[0] == label else negate(condition))
        return conditions[::-1]


def _stores(store: Instruction, name: str) -> bool:
    return not store.understood or store.operands[0].name == name


def _product(factors: list[int | None]) -> int | None:
    product = 1
    for factor in factors:
        if factor is None:
            return None
        product *= factor
    return product
