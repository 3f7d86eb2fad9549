"""The C expression for an operand, with all that is folded into it."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field, replace

from cgra.csource import calls, integers, intrinsics, types
from cgra.csource.addresses import Address
from cgra.csource.atomics import atomic
from cgra.csource.body import refusing, signed_constant
from cgra.csource.expressions import (
    NULL,
    UNARY,
    Expr,
    assignment,
    binary,
    call,
    cast,
    conditional,
    literal,
    negation,
    real,
    unary,
)
from cgra.csource.facts import predicate_of
from cgra.csource.spelling import string_literal
from cgra.csource.types import ADDRESS, BOOL, FLOAT, LONG, ULONG, VOID, CType, pointer
from cgra.csource.unit import Unit
from cgra.llvm.module import Instruction, Operand
from cgra.llvm.types import IrType
from cgra.llvm.whole import Symbol

_OPERATORS = {
    **{"add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%"},
    **{"and": "&", "or": "|", "xor": "^"},
}
_UNORDERED = {"ult": ">=", "ule": ">", "ugt": "<=", "uge": "<"}
_FAR = 1 << 59  # bytes; sums of less do not overflow
_MAX_FACTOR_BITS = 4  # a shift by more is seldom meant as a product


@dataclass
class Values:
    """With only a unit, it writes constants."""

    unit: Unit
    owner: Symbol | None = None
    folded: Mapping[str, Instruction] = field(default_factory=dict)
    trusted: Container[str] = ()
    is_signed: Callable[[str], bool] = lambda name: True
    known: dict[str, Expr] = field(default_factory=dict)

    def of(self, operand: Operand) -> Expr:
        name, type_ = operand.name, operand.type
        if name.startswith("%"):
            if name not in self.known:
                assert self.owner is not None
                with refusing(self.owner, self.folded[name]):
                    self.known[name] = self.compute(self.folded[name])
            return self.known[name]
        if name:
            return self._symbol(name)
        if operand.expression:
            return self.compute(operand.expression)
        if operand.string is not None:
            return Expr(string_literal(operand.string), pointer(types.CHAR), op="string")
        if type_.kind == "float":
            return real(operand.bits or 0, types.scalar(type_))
        if types.scalar(type_).kind == "pointer":
            return NULL
        return integers.constant(operand.bits or 0, type_.bits)

    def _symbol(self, name: str) -> Expr:
        symbol = self.unit.module.symbols[name]
        if "alias" in symbol.words and symbol.initial:
            return self.of(symbol.initial)
        if symbol.prototype:
            return Expr(f"(void *){self.unit.names[name]}", ADDRESS, UNARY)
        return self.unit.addresses[name]

    def held(self, operand: Operand, type_: CType) -> Expr:
        """As it is written to be kept in something of a type."""
        return integers.held(self.of(operand), operand.type, type_)

    def address(self, operand: Operand, is_accessed: bool = True) -> Address:
        symbol = self.unit.module.symbols.get(operand.name)
        if symbol and symbol.initial and "alias" in symbol.words:
            return self.address(symbol.initial, is_accessed)
        step = operand.expression or self.folded.get(operand.name)
        if step is None or step.op != "getelementptr":
            return Address(self.of(operand))
        return self._stepped(step, is_accessed)

    def _stepped(self, step: Instruction, is_accessed: bool) -> Address:
        is_trusted = is_accessed or step.name in self.trusted
        address, type_ = self.address(step.operands[0], is_trusted), step.element
        in_bounds = is_trusted and "inbounds" in step.flags
        for position, index in enumerate(step.operands[1:]):
            if position and type_.kind == "struct":
                address = address.moved(type_.offset(index.bits or 0))
                type_ = type_.member(index.bits or 0)
                continue
            stride = type_.stride if position else type_.size
            type_ = type_.member(0) if position else type_
            if not in_bounds and abs(signed_constant(index) or 1 << 32) * stride >= 1 << 32:
                address = replace(address, in_bounds=False)
            is_positive = in_bounds and "nuw" in step.flags
            address = self._indexed(address, index, stride, stride == 1, is_positive)
        return address

    def _indexed(
        self,
        address: Address,
        index: Operand,
        stride: int,
        in_bytes: bool,
        is_positive: bool = False,
    ) -> Address:
        """A count of bytes is taken apart, in search of the size of the elements."""
        if (number := signed_constant(index)) is not None or not stride:
            return address.moved((number or 0) * stride)
        value, part = self.of(index), self.folded.get(index.name)
        if part and part.op in ("shl", "mul", "add") and index.type.bits == 64:
            first, second = part.operands
            is_promised = "nsw" in part.flags and part.name in self.trusted
            parts, far = (self.of(first), self.of(second), value), _FAR // abs(stride)
            is_exact = is_promised or all(x.fits(-far, far) for x in parts)
            if part.op == "add" and in_bytes and (is_exact or stride == 1):
                address = replace(address, in_bounds=address.in_bounds and is_exact)
                address = self._indexed(address, first, stride, True)
                return self._indexed(address, second, stride, True)
            if part.op != "add" and is_exact and (amount := signed_constant(second)):
                factor = 1 << amount % 64 if part.op == "shl" else amount
                return self._indexed(address, first, stride * factor, in_bytes)
        if index.type.bits < 64:
            value = integers.view(value, index.type.bits, True)
        elif is_positive and value.type == ULONG:
            value = value.within(value.low, min(value.high, LONG.high))
        return replace(address, terms=(*address.terms, (value, stride)))

    def compute(self, instruction: Instruction) -> Expr:
        op, type_, operands = instruction.op, instruction.type, instruction.operands
        match op:
            case "getelementptr":
                return self._stepped(instruction, False).pointer()
            case "load":
                return self._load(instruction)
            case "store":
                return self._store(instruction)
            case "call":
                return calls.called(self.unit, instruction, self.of)
            case "blockaddress":
                number = self.unit.block_number(instruction.callee, instruction.labels[0])
                return cast(literal(number), ADDRESS)
        values = [self.of(operand) for operand in operands]
        match op:
            case "intrinsic" | "action":
                is_trusted = instruction.name in self.trusted
                return intrinsics.intrinsic(self.unit, instruction, values, is_trusted)
            case "freeze":
                return values[0]
            case "select":
                return _choice(type_, *values)
            case "icmp":
                return self._comparison(instruction, *values)
            case "fcmp":
                return _float_comparison(instruction.flags, *values)
            case "fneg":
                return unary("-", values[0], types.scalar(type_))
            case "frem":
                return intrinsics.mathematics(self.unit, "fmod", types.scalar(type_), values)
            case "fadd" | "fsub" | "fmul" | "fdiv":
                return _float_arithmetic(_OPERATORS[op[1:]], *values)
            case "pack":
                return calls.packed(self.unit, type_, values)
            case "member":
                return calls.member(values[0], operands[0].type, instruction.indices)
            case "atomicrmw" | "cmpxchg" | "fence":
                return atomic(self.unit, instruction, self.of)
            case "va_arg":
                result = self.unit.value_type(type_)
                return Expr(f"__builtin_va_arg({calls.va_list(values[0])}, {result.name})", result)
            case "asm":
                return Expr('__asm__ volatile("" ::: "memory")', VOID)
            case "allocate":
                return self._allocation(instruction, values[0])
        if len(values) == 2:
            return self._integer(instruction, *values)
        return self._conversion(instruction, values[0])

    def _integer(self, instruction: Instruction, left: Expr, right: Expr) -> Expr:
        op, bits = instruction.op, instruction.type.bits
        is_trusted = instruction.name in self.trusted
        no_wrap = is_trusted and "nsw" in instruction.flags
        if op in ("add", "sub", "mul"):
            return integers.arithmetic(_OPERATORS[op], left, right, bits, no_wrap)
        if op in ("and", "or", "xor"):
            return integers.bitwise(_OPERATORS[op], left, right, bits)
        if op[1:] in ("div", "rem"):
            return integers.division(_OPERATORS[op[1:]], left, right, bits, op[0] == "s")
        if op == "shl" and no_wrap and 0 < (right.constant or 0) <= min(_MAX_FACTOR_BITS, bits - 2):
            return integers.arithmetic("*", literal(1 << right.low), left, bits, True)
        return integers.shift(op, left, right, bits, is_trusted)

    def _conversion(self, instruction: Instruction, value: Expr) -> Expr:
        op, source, result = instruction.op, instruction.operands[0].type, instruction.type
        if op in ("sext", "zext", "sitofp", "uitofp", "inttoptr"):
            if "nneg" in instruction.flags:
                value = integers.either_view(value, source.bits)
            elif op != "inttoptr" or source.bits < 64:
                value = integers.view(value, source.bits, op[0] == "s")
        type_ = types.scalar(result, op != "fptoui" and self.is_signed(instruction.name))
        match op:
            case "sext" | "zext":
                return value
            case "trunc":
                return integers.truncated(value, result.bits)
            case "ptrtoint" | "ptrtoaddr":
                word = type_ if type_.bits == 64 else ULONG
                return integers.truncated(cast(value, word), result.bits)
            case "inttoptr":
                return cast(value if value.type.bits == 64 else cast(value, LONG), ADDRESS)
            case "fptosi" | "fptoui":
                number = cast(value, types.integer(result.bits, op == "fptosi"))
                return integers.truncated(number, result.bits)
            case "bitcast":
                return intrinsics.reinterpreted(self.unit, value, source, result)
        return cast(value, type_)

    def _comparison(self, instruction: Instruction, left: Expr, right: Expr) -> Expr:
        predicate, type_ = predicate_of(instruction), instruction.operands[0].type
        if type_.kind == "ptr":
            steps = (self.folded.get(operand.name) for operand in instruction.operands)
            may_wrap = any(step and "inbounds" not in step.flags for step in steps)
            needs_numbers = predicate[0] == "s" or may_wrap or NULL in (left, right)
            if predicate in ("eq", "ne") or not needs_numbers:
                return binary(integers.RELATIONS[predicate[-2:]], *_alike(left, right), BOOL)
            left, right = cast(left, ULONG), cast(right, ULONG)
        same_sign = "samesign" in instruction.flags
        return integers.comparison(predicate, left, right, type_.bits, same_sign)

    def _place(self, access: Instruction, type_: IrType, signed: bool) -> Expr:
        element = types.scalar(type_, signed)
        self.unit.accessed.add(element)
        if access.alignment < element.size or element.bits == 128:  # which clang must let alias
            element = self.unit.unaligned(element)
        address = self.address(access.operands[access.op == "store"])
        if access.op == "store" and address.base.type.is_const:
            address = replace(address, base=cast(address.base, ADDRESS))
        if "volatile" in access.flags:
            return Address(cast(address.pointer(), ADDRESS)).element(element.qualified("volatile"))
        place = address.element(element)
        is_fixed = address.base.text in self.unit.segments and not address.terms
        if is_fixed and address.offset >= 0 and "(" in place.text:
            place = self.unit.part(address.base.text, address.offset, place)
        self.unit.accessed.add(place.type)
        return place

    def _load(self, load: Instruction) -> Expr:
        type_ = load.type
        if load.orderings:
            return atomic(self.unit, load, self.of)
        if _is_partial(type_):
            address = self.address(load.operands[0]).pointer()
            return intrinsics.partial_load(self.unit, address, type_)
        place = self._place(load, type_, self.is_signed(load.name))
        return replace(place, type=plain(place.type), op="load")

    def _store(self, store: Instruction) -> Expr:
        stored, address = store.operands
        if store.orderings:
            return atomic(self.unit, store, self.of)
        if _is_partial(stored.type):
            value = self.held(stored, types.scalar(stored.type))
            return intrinsics.partial_store(self.unit, self.of(address), value, stored.type)
        place = self._place(store, stored.type, self.is_signed(stored.name))
        place = replace(place, type=plain(place.type))
        return Expr(assignment(place, self.held(stored, place.type)), VOID)

    def _allocation(self, alloca: Instruction, count: Expr) -> Expr:
        size = integers.view(count, alloca.operands[0].type.bits, False)
        if alloca.element.size != 1:
            size = integers.arithmetic("*", size, literal(alloca.element.size), 64)
        if alloca.alignment <= 16:
            return call("__builtin_alloca", ADDRESS, size)
        spare = alloca.alignment - 1
        room = call("__builtin_alloca", ADDRESS, integers.arithmetic("+", size, literal(spare), 64))
        raised = integers.arithmetic("+", cast(room, ULONG), literal(spare), 64)
        return cast(integers.bitwise("&", raised, literal(~spare), 64), ADDRESS)


def plain(type_: CType) -> CType:
    """Without what only matters to an access."""
    if type_.kind == "pointer":
        return pointer(type_.pointee, type_.is_const)
    if type_.kind == "int":
        return BOOL if type_.bits == 1 else types.integer(type_.bits, type_.signed)
    return types.floating(type_.bits)


def _is_partial(type_: IrType) -> bool:
    """Whether it takes fewer bytes in memory than the C type that holds it."""
    return type_.kind == "int" and type_.stored_bytes != types.scalar(type_).size


def _alike(left: Expr, right: Expr) -> tuple[Expr, Expr]:
    if VOID in (left.type.target, right.type.target) and NULL in (left, right):
        return left, right
    return left, right if right.type.target == left.type.target else cast(right, left.type)


def _choice(type_: IrType, condition: Expr, chosen: Expr, other: Expr) -> Expr:
    if type_.kind == "int":
        return integers.choice(condition, chosen, other, type_.bits)
    result = other.type if chosen is NULL else chosen.type
    if type_.kind == "ptr" and chosen.type != other.type and NULL not in (chosen, other):
        result, chosen, other = ADDRESS, cast(chosen, ADDRESS), cast(other, ADDRESS)
    return conditional(condition, chosen, other, result)


def _float_arithmetic(op: str, left: Expr, right: Expr) -> Expr:
    if op == "+" and (positive := _unnegated(right)):
        op, right = "-", positive
    elif op == "+" and (positive := _unnegated(left)):
        op, left, right = "-", right, positive
    wide = FLOAT if left.type.bits == 16 else left.type  # and then rounded once
    return cast(binary(op, cast(left, wide), right, wide), left.type)


def _unnegated(value: Expr) -> Expr | None:
    """The opposite of a value that is written with a minus sign in front."""
    if value.op == "unary -":
        return value.parts[0]
    if value.op == "real" and value.text[0] == "-":
        return Expr(value.text[1:], value.type, op="real")
    return None


def _float_comparison(flags: frozenset[str], left: Expr, right: Expr) -> Expr:
    if constant := flags & {"true", "false"}:
        return literal("true" in constant, BOOL)
    if flags & {"ord", "uno"}:
        if right.op == "real" and "nan" not in right.text:
            test = call("__builtin_isnan", BOOL, left)
            test = binary("!=", test, literal(0), BOOL)
        else:
            test = call("__builtin_isunordered", BOOL, left, right)
        return test if "uno" in flags else negation(test)
    if flags & {"one", "ueq"}:
        test = call("__builtin_islessgreater", BOOL, left, right)
        return test if "one" in flags else negation(test)
    predicate = next(flag for flag in flags if flag[1:] in integers.RELATIONS)
    if predicate in _UNORDERED:
        return negation(binary(_UNORDERED[predicate], left, right, BOOL))
    return binary(integers.RELATIONS[predicate[1:]], left, right, BOOL)
