"""Splits vectors and aggregates into scalars, and sorts calls by what they can do.

Whole values remain only where a function takes or returns them: "pack" makes one, and "member"
takes a scalar out. A "call" has its target as its first operand. An "alloca" is a local variable,
and an "allocate" grows the stack.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

from cgra.csource.body import Blocks, Body, number, pruned, refusing, result_of
from cgra.llvm.module import Instruction, Operand, has_no_effect
from cgra.llvm.types import POINTER, VOID, IrType, integer
from cgra.nest.tree import Unsupported

WHOLE = ("vector", "array", "struct")
_BIT, _LONG = integer(1), integer(64)
_OVERLOADS = re.compile(r"(\.(v\d+)?(i\d+|b?f\d+|p\d+))+$")
_IGNORED = ("llvm.invariant.", "llvm.sideeffect", "llvm.var.annotation", "llvm.fake.use")
_IDENTITIES = (
    *("expect", "expect.with.probability", "threadlocal.address", "ssa.copy", "annotation"),
    *("launder.invariant.group", "strip.invariant.group", "ptr.annotation", "arithmetic.fence"),
)
_ACTIONS = ("mem", "va_", "stack", "trap", "debugtrap", "ubsantrap", "readcyclecounter", "masked")
_REDUCING_OPS = ("add", "mul", "and", "or", "xor", "fadd", "fmul")
_REDUCING_INTRINSICS = {"fmax": "maxnum", "fmin": "minnum"} | {
    "fmaximum": "maximum",
    "fminimum": "minimum",
}
_STRICT_OPS = ("fadd", "fsub", "fmul", "fdiv", "frem", "fptrunc", "fpext")
_STRICT_CASTS = ("fptosi", "fptoui", "sitofp", "uitofp")
Lanes = list[Operand]


def in_scalars(body: Body, block_number: Callable[[str], int]) -> Body:
    """`block_number` gives what stands for the address of a block."""
    return pruned(Body(body.symbol, _Splitter(body, block_number).run()))


class _Splitter:
    def __init__(self, body: Body, block_number: Callable[[str], int]) -> None:
        self.body, self.block_number = body, block_number
        self.known: dict[str, Lanes] = {}
        self.written: list[Instruction] = []
        self.current = Instruction("")
        self.count = 0

    def run(self) -> Blocks:
        blocks: Blocks = {}
        phis: list[tuple[Instruction, list[Instruction]]] = []
        assert self.body.symbol.prototype is not None
        for parameter in self.body.symbol.prototype.parameters:
            with refusing(self.body.symbol):
                self.known[parameter.name] = self.unpack(Operand(parameter.type, parameter.name))
        for label in self.body.flow.order:
            for instruction in self.body.blocks[label]:
                self.current = instruction
                with refusing(self.body.symbol, instruction):
                    if instruction.op == "phi":
                        lanes = [self.emit("phi", lane.type) for lane in instruction.type.lanes()]
                        phis.append((instruction, self.written[len(self.written) - len(lanes) :]))
                    else:
                        lanes = self.split(instruction, is_entry=not blocks)
                self.known[instruction.name] = lanes
                self.known.pop("", None)
            blocks[label], self.written = self.written, []
        for phi, parts in phis:
            edges = [
                pair for pair in zip(phi.labels, phi.operands, strict=True) if pair[0] in blocks
            ]
            with refusing(self.body.symbol, phi):
                rows = [self.lanes(operand) for _, operand in edges]
            for part, column in zip(parts, zip(*rows, strict=True), strict=True):
                part.operands, part.labels = column, tuple(label for label, _ in edges)
        return blocks

    def add(self, instruction: Instruction) -> Operand:
        self.count += 1
        is_named = instruction.type != VOID
        instruction.name = f"{self.current.name or '%'}#{self.count}" if is_named else ""
        instruction.text = self.current.text
        self.written.append(instruction)
        return result_of(instruction)

    def emit(self, op: str, type_: IrType, *operands: Operand, flag: str = "") -> Operand:
        return self.add(Instruction(op, "", type_, operands, frozenset(flag.split())))

    def intrinsic(self, name: str, type_: IrType, *operands: Operand) -> Operand:
        op = "action" if name.startswith(_ACTIONS) else "intrinsic"
        return self.add(Instruction(op, "", type_, operands, callee=name))

    def lanes(self, operand: Operand) -> Lanes:
        type_ = operand.type
        if operand.name in self.known:
            return self.known[operand.name]
        if type_.kind not in WHOLE:
            return [operand]
        if operand.expression:
            raise Unsupported("it has a constant expression of vectors")
        if operand.members:
            return [lane for member in operand.members for lane in self.lanes(member)]
        if operand.string is not None:
            return [number(byte, type_.members[0]) for byte in operand.string]
        return [Operand(lane.type, bits=operand.bits) for lane in type_.lanes()]

    def pack(self, operand: Operand) -> Operand:
        lanes = self.lanes(operand)
        return self.emit("pack", operand.type, *lanes) if operand.type.kind in WHOLE else lanes[0]

    def unpack(self, whole: Operand) -> Lanes:
        if whole.type.kind not in WHOLE:
            return [whole]
        return [
            self.add(Instruction("member", "", lane.type, (whole,), indices=lane.path))
            for lane in whole.type.lanes()
        ]

    def split(self, instruction: Instruction, is_entry: bool) -> Lanes:
        op, type_, operands = instruction.op, instruction.type, instruction.operands
        if not instruction.understood or op in ("landingpad", "resume"):
            raise Unsupported("C has no such instruction")
        if op == "call":
            return self.call(instruction)
        if op in ("ret", "va_arg"):
            whole = self.add(replace(instruction, operands=tuple(map(self.pack, operands))))
            return self.unpack(whole)
        values = [self.lanes(operand) for operand in operands if operand.type.text != "label"]
        match op:
            case "alloca" if not is_entry or (operands and operands[0].bits is None):
                count = values[0][0] if values else number(1)
                return [self.add(replace(instruction, op="allocate", operands=(count,)))]
            case "indirectbr":
                return self.computed_jump(instruction, values[0][0])
            case "freeze":
                return [x if x.name[:1] != "%" else self.emit(op, x.type, x) for x in values[0]]
            case "load" | "store":
                return self.access(instruction, values[-1][0], values[0])
            case "bitcast":
                return self.bitcast(values[0], type_)
            case "cmpxchg":
                address, expected, new = (value[0] for value in values)
                scalars = (address, expected, new)
                old = self.add(replace(instruction, type=expected.type, operands=scalars))
                return [old, self.emit("icmp", _BIT, old, expected, flag="eq")]
            case "extractvalue" | "insertvalue":
                paths = [lane.path[: len(instruction.indices)] for lane in operands[0].type.lanes()]
                pairs = list(zip(values[0], paths, strict=True))
                if op == "extractvalue":
                    return [lane for lane, path in pairs if path == instruction.indices]
                inserted = iter(values[1])
                return [next(inserted) if path == instruction.indices else x for x, path in pairs]
            case "extractelement":
                picked = values[0][0]
                for position, lane in enumerate(values[0][1:], 1):
                    picked = self.at(values[1][0], position, lane, picked)
                return [picked]
            case "insertelement":
                index, new = values[2][0], values[1][0]
                return [self.at(index, at, new, lane) for at, lane in enumerate(values[0])]
            case "shufflevector":
                both, undefined = values[0] + values[1], Operand(type_.element)
                return [undefined if x.bits is None else both[x.bits] for x in values[2]]
        return [
            self.add(replace(instruction, type=lane.type, operands=_column(values, position)))
            for position, lane in enumerate(type_.lanes())
        ]

    def at(self, index: Operand, position: int, then: Operand, otherwise: Operand) -> Operand:
        if index.bits is not None or position >> index.type.bits:
            return then if index.bits == position else otherwise
        is_here = self.emit("icmp", _BIT, index, number(position, index.type), flag="eq")
        return self.emit("select", then.type, is_here, then, otherwise)

    def computed_jump(self, jump: Instruction, address: Operand) -> Lanes:
        labels = tuple(dict.fromkeys(jump.labels))
        cases = [number(self.block_number(label)) for label in labels[1:]]
        operands = (self.emit("ptrtoint", _LONG, address), *cases)
        op = "switch" if labels else "unreachable"
        return [self.add(Instruction(op, operands=operands, labels=labels))]

    def offset(self, address: Operand, offset: int) -> Operand:
        step = Instruction("getelementptr", "", POINTER, (address, number(offset)))
        return self.add(replace(step, element=integer(8))) if offset else address

    def access(self, instruction: Instruction, address: Operand, stored: Lanes) -> Lanes:
        is_load = instruction.op == "load"
        type_ = held = instruction.type if is_load else instruction.operands[0].type
        shares_bytes = type_.kind == "vector" and type_.element.bits % 8
        if shares_bytes or (instruction.orderings and type_.kind in ("float", "vector")):
            held = integer(max(type_.length, 1) * type_.element.bits)
            stored = stored if is_load else self.bitcast(stored, held)
        results = []
        for position, lane in enumerate(held.lanes()):
            place = self.offset(address, lane.offset)
            alignment = min(instruction.alignment, lane.offset & -lane.offset or 1 << 32)
            part = replace(instruction, alignment=alignment, operands=(place,), type=lane.type)
            if not is_load:
                part.type, part.operands = VOID, (stored[position], place)
            results.append(self.add(part))
        return self.bitcast(results, type_) if is_load and held != type_ else results

    def converted(self, value: Operand, type_: IrType) -> Operand:
        """The same low bits in another type."""
        if value.type == type_:
            return value
        if value.type.bits == type_.bits:
            return self.emit("bitcast", type_, value)
        return self.emit("zext" if type_.bits > value.type.bits else "trunc", type_, value)

    def bitcast(self, lanes: Lanes, type_: IrType) -> Lanes:
        old, new = lanes[0].type.bits, type_.element.bits
        if old == new:
            return [self.converted(lane, type_.element) for lane in lanes]
        sources, word, results = [self.converted(x, integer(old)) for x in lanes], integer(new), []
        for start in range(0, old * len(lanes), new):
            pieces = []
            for position in range(start // old, (start + new - 1) // old + 1):
                piece, distance = sources[position], position * old - start
                if distance < 0:
                    piece = self.emit("lshr", piece.type, piece, number(-distance, piece.type))
                piece = self.converted(piece, word)
                if distance > 0:
                    piece = self.emit("shl", word, piece, number(distance, word))
                pieces.append(piece)
            joined = reduce(lambda low, high: self.emit("or", word, low, high), pieces)
            results.append(self.converted(joined, type_.element))
        return results

    def call(self, call: Instruction) -> Lanes:
        assert call.called is not None
        if has_no_effect(call) or call.callee.startswith(_IGNORED):
            return [Operand(call.type)]
        if call.callee.startswith("llvm."):
            return self.built_in(call, _OVERLOADS.sub("", call.callee.removeprefix("llvm.")))
        if call.called.target is None:
            return self.assembly(call, *call.called.assembly)
        operands = tuple(map(self.pack, (call.called.target, *call.operands)))
        return self.unpack(self.add(replace(call, operands=operands)))

    def assembly(self, call: Instruction, template: str, constraints: str) -> Lanes:
        """An empty one is a barrier to the optimiser, and leaves its operands as they are."""
        inputs = [x for x in constraints.split(",") if x[:1] != "~" and not re.match("=[^*]", x)]
        pairs = zip(inputs, call.operands, strict=False)
        tied = {int(constraint): operand for constraint, operand in pairs if constraint.isdigit()}
        lanes = [lane for _, operand in sorted(tied.items()) for lane in self.lanes(operand)]
        outputs = [] if call.type == VOID else [lane.type for lane in call.type.lanes()]
        if template.strip() or [lane.type for lane in lanes] != outputs:
            raise Unsupported("it is inline assembly")
        self.emit("asm", VOID)
        return lanes

    def built_in(self, call: Instruction, name: str) -> Lanes:
        type_ = call.type
        values = [self.lanes(operand) for operand in call.operands if operand.type.kind != "other"]
        name = name.removeprefix("experimental.constrained.")
        if name.startswith(_IDENTITIES):
            return values[0]
        if name.startswith("vector.reduce."):
            return [self.reduction(name.split(".")[2], [x for value in values for x in value])]
        if name == "vector.reverse":
            return values[0][::-1]
        if name in ("masked.load", "masked.gather", "masked.store", "masked.scatter"):
            return self.masked(name, values)
        if name in ("is.constant", "objectsize"):  # nothing is known
            return [number(-(name == "objectsize" and not values[1][0].bits), type_)]
        results = type_.members if type_.kind == "struct" else (type_,)
        if any(len(value) not in (1, len(x.lanes())) for value in values for x in results):
            raise Unsupported("C has nothing for this intrinsic")
        return [
            self.scalar_built_in(call, name, part, result.element, _column(values, position))
            for part, result in enumerate(results)
            for position in range(len(result.lanes()))
        ]

    def scalar_built_in(
        self, call: Instruction, name: str, part: int, type_: IrType, operands: Sequence[Operand]
    ) -> Operand:
        """`part` counts the results of one that has several."""
        if name == "fmuladd":
            source = call.operands[0]
            if minus := self.body.definition(source, "fneg"):  # as clang writes c - a*b
                lane = self.lanes(source).index(operands[0])
                product = self.emit("fmul", type_, self.lanes(minus.operands[0])[lane], operands[1])
                return self.emit("fsub", type_, operands[2], product)
            return self.emit("fadd", type_, self.emit("fmul", type_, *operands[:2]), operands[2])
        if name in (*_STRICT_OPS, *_STRICT_CASTS):
            return self.emit(name, type_, *operands)
        if name in ("fcmp", "fcmps"):
            predicate = (call.operands[2].string or b"").decode()
            return self.emit("fcmp", type_, *operands, flag=predicate)
        if name.endswith(".with.overflow") and part == 0:
            return self.emit(name[1:4], type_, *operands)
        if name == "sincos":
            name = ("sin", "cos")[part]
        elif name in ("frexp", "modf"):
            name += f".{part}"
        return self.intrinsic(name, type_, *operands)

    def reduction(self, op: str, lanes: Lanes) -> Operand:
        type_, name = lanes[0].type, _REDUCING_INTRINSICS.get(op, op)
        if op in _REDUCING_OPS:
            return reduce(lambda total, lane: self.emit(op, type_, total, lane), lanes)
        return reduce(lambda total, lane: self.intrinsic(name, type_, total, lane), lanes)

    def masked(self, name: str, values: list[Lanes]) -> Lanes:
        if name in ("masked.load", "masked.gather"):
            (addresses, *_, masks, data), name = values, "masked.load"
        else:
            (data, addresses, *_, masks), name = values, "masked.store"
        type_ = data[0].type
        if len(addresses) < len(data):
            addresses = [self.offset(addresses[0], at * type_.size) for at in range(len(data))]
        result = type_ if name == "masked.load" else VOID
        return [self.intrinsic(name, result, *x) for x in zip(data, addresses, masks, strict=True)]


def _column(values: Sequence[Lanes], position: int) -> tuple[Operand, ...]:
    """A scalar among vectors goes with each lane."""
    return tuple(value[position if len(value) > 1 else 0] for value in values)
