"""What a loop takes from the code before it.

Pure instructions before the loop are followed back to arguments, loads, calls and phis, so that
`n`, `n - 1` and `4 * n` are seen to be one unknown. An input's symbol is named after its IR value,
with "#lane" for a part of one: that is how `cgra.codegen.splice` finds it again.
"""

from collections.abc import Sequence
from dataclasses import replace

from cgra.lift.float_environment import environment_of
from cgra.lift.hints import Constants, hints_of
from cgra.lift.intrinsics import intrinsic_name
from cgra.lift.lanes import Lanes, evaluate
from cgra.lift.memory import Trust, touches_memory
from cgra.lift.objects import ALLOCATORS, Source
from cgra.lift.packed import Pairs, is_packed
from cgra.llvm.loop_marks import ATOMIC, GROUP_BYTES
from cgra.llvm.module import DERIVING, Instruction, Operand, Parameter, has_no_effect
from cgra.llvm.sites import Resumable, Site
from cgra.nest.build import negate, op
from cgra.nest.flags import undefined
from cgra.nest.traced import Traced
from cgra.nest.tree import Unsupported
from cgra.nest.value import I32, Value, const, symbol

_MAX_DEPTH = 40
_OPAQUE = frozenset({"phi", "load", "alloca", "invoke", "inttoptr"})


def is_pure_call(instruction: Instruction, site: Site) -> bool:
    """A program's own `round` or `abs` is not the library's."""
    callee = instruction.callee
    return intrinsic_name(callee) is not None and callee not in site.module.functions


class Inputs:
    def __init__(self, site: Site, whole_vectors: bool = False) -> None:
        self.site, self.whole_vectors = site, whole_vectors
        self.values: dict[str, Lanes] = {}  # the structurer adds the loop's own
        self.inputs: dict[Value, Traced] = {}
        self.pointers: set[Value] = set()
        self.hints: dict[Value, Constants] = {}
        self.varied: set[Value] = set()  # those whose first hint may be wrong
        self.likely_sizes: dict[Value, int] = {}  # of the objects behind loaded pointers
        self._likely = hints_of(site.module)
        self.regrouping: set[Value] = set()  # the counters of loops whose pragmas allow that
        self.trust = Trust()
        self._pairs = Pairs()
        self._steady: set[Value] = set()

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

    def computed(self, instruction: Instruction, args: Sequence[Lanes]) -> Lanes:
        return tuple(self._pairs.simplified(instruction, x) for x in evaluate(instruction, args))

    def loaded(self, load: Instruction, address: Value, lanes: Lanes) -> None:
        """A load in the loop from an address that never changes may yet join the setup."""
        if all(x in self.inputs or x in self._steady for x in address.symbols):
            self._steady.update(lanes)
            if len(lanes) == 1 and lanes[0].op == "symbol":
                self._guess(lanes[0], operand := Operand(load.type, load.name))
                if load.type.kind == "ptr" and (
                    size := self._likely.object_bytes(self.site.owner, operand)
                ):
                    self.likely_sizes[lanes[0]] = size

    def _guess(self, value: Value, operand: Operand, path: tuple[int, ...] = ()) -> None:
        """Records what a lane of an operand is likely to be."""
        source = self.site.owner, operand, path
        if (constants := self._likely.of(source)) and constants[0].type == value.type:
            self._hint(value, constants, source)

    def _hint(self, value: Value, constants: Constants, source: Source) -> None:
        self.hints[value] = constants
        if not self._likely.is_certain(source):
            self.varied.add(value)

    def _halves(self, operand: Operand) -> Value:
        halves = [symbol(I32, f"{operand.name}#{index}") for index in range(2)]
        source = self.site.owner, operand, ()
        constants = self._likely.of(source)
        for index, half in enumerate(halves):
            self.inputs[half] = Traced(half)
            if constants:
                self._hint(half, tuple(const(I32, x.bits >> 32 * index) for x in constants), source)
        return self._pairs.word(*halves)

    def _outside(self, operand: Operand, depth: int) -> Lanes:
        definition = self.site.owner.definitions.get(operand.name)
        assert definition is None or definition.block not in self.site.loop.blocks
        is_whole = not definition or definition.op in (*_OPAQUE, "call", "extractvalue")
        if is_whole and operand.type.text == "i64" and is_packed(self.site.owner, operand.name):
            return (self._halves(operand),)
        if definition and depth < _MAX_DEPTH and self._is_transparent(definition):
            try:
                args = [self.lanes(argument, depth + 1) for argument in definition.operands]
                return self.computed(definition, args)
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
                likely = None if entry.size else self._likely.object_bytes(self.site.owner, operand)
                entry = replace(entry, likely_size=likely, atomic=self._may_be_atomic(operand.name))
            else:
                self._guess(value, operand, lane.path)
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
            return Traced(value, "private", size, temporary=self._is_temporary(name), on_stack=True)
        if definition.callee in ALLOCATORS and definition.callee not in self.site.module.functions:
            sizes = counts[1:] if definition.callee == "aligned_alloc" else counts
            return Traced(value, "private", _product(sizes))
        return Traced(value, "pointer")

    def _may_be_atomic(self, pointer: str) -> bool:
        """A pointer that is no parameter may have been made from any."""
        parameters = self.site.owner.parameters
        sources = [x for x in parameters if x.name == pointer] or parameters
        return any(ATOMIC in parameter.attributes for parameter in sources)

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
        for user in site.owner.derived_users(array):
            is_inside = user.block in site.loop.blocks
            if user.callee.startswith("llvm.lifetime."):
                is_fresh |= is_inside
            elif not (is_inside or user.op in (*DERIVING, "icmp")):
                return False
        return is_fresh and not site.owner.is_given_away(array)

    def fresh_in(self, site: Site) -> tuple[Value, ...]:
        """The stack arrays whose lifetime starts anew in each iteration, before all their uses."""
        found = []
        for array in self.inputs:
            definition = site.owner.definitions.get(array.name)
            if not definition or definition.op != "alloca":
                continue
            users = site.owner.derived_users(array.name)
            if site.owner.is_given_away(array.name):
                continue
            starts = [user for user in users if user.callee.startswith("llvm.lifetime.start")]
            if len(starts) != 1 or any(
                user.block not in site.loop.blocks
                for user in users
                if touches_memory(user) or user.callee
            ):
                continue
            start, accesses = starts[0], filter(touches_memory, users)
            if all(
                start.block in site.flow.dominators(x.block)
                and (x.block != start.block or x.line > start.line)
                for x in accesses
            ):
                found.append(array)
        return tuple(found)

    def conditions(self) -> list[Value]:
        """What the branches that lead to the loop have established."""
        site = self.site.whole if isinstance(self.site, Resumable) else self.site
        flow, blocks, conditions = site.flow, site.owner.blocks, []
        for label in flow.dominators(flow.entries(site.loop)[0]):
            if len(flow.predecessors[label]) != 1:
                continue
            branch = blocks[flow.predecessors[label][0]].terminator
            if branch.op == "br" and branch.understood and len(set(branch.labels)) == 2:
                (condition,) = self.lanes(branch.operands[0])
                conditions.append(condition if branch.labels[0] == label else negate(condition))
        return conditions[::-1]


def _product(factors: list[int | None]) -> int | None:
    product = 1
    for factor in factors:
        if factor is None:
            return None
        product *= factor
    return product
