"""Instructions without effects, as functions from the lanes of a result to those of the operands.

Every IR value is a tuple of scalar values. Shuffles, inserts and extracts only rearrange tuples,
so they compose into nothing; equal lanes are one value, and a lane that nothing reads is never
reached.
"""

from collections.abc import Sequence
from functools import reduce

from cgra.ir import arithmetic
from cgra.ir.intrinsics import expand, intrinsic_name, is_expandable, with_overflow
from cgra.ir.module import Instruction
from cgra.ir.parser import BINARY, CASTS
from cgra.ir.types import IrType, integer
from cgra.nest.build import cast, op, resize, word
from cgra.nest.tree import Unsupported
from cgra.nest.value import I1, I64, Value, const
from cgra.transform.flags import flagged, frozen, undefined

Lanes = tuple[Value, ...]

_PREDICATES = frozenset({"eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"})
_FLOAT_PREDICATES = frozenset(
    {"ord", "uno", "true", "false"}
    | {order + relation for order in "ou" for relation in ("eq", "ne", "lt", "le", "gt", "ge")}
)


def evaluate(instruction: Instruction, args: Sequence[Lanes]) -> Lanes:
    name, types = instruction.op, [each.type for each in instruction.operands]
    match name:
        case "call":
            return _call(instruction, args)
        case "bitcast":
            return reinterpret(args[0], types[0].element, instruction.type.element)
        case "shufflevector":
            source = args[0] + args[1]
            return tuple(_lane(source, index) for index in args[2])
        case "extractelement":
            return (_lane(args[0], args[1][0]),)
        case "insertelement":
            return tuple(
                arithmetic.choose(op("eq", args[2][0], index), args[1][0], old)
                if not args[2][0].is_const
                else (args[1][0] if index == args[2][0].bits else old)
                for index, old in enumerate(args[0])
            )
        case "extractvalue" | "insertvalue":
            depth = len(instruction.indices)
            inside = [lane.path[:depth] == instruction.indices for lane in types[0].lanes()]
            if name == "extractvalue":
                return tuple(value for value, hit in zip(args[0], inside, strict=True) if hit)
            new = iter(args[1])
            return tuple(next(new) if hit else x for x, hit in zip(args[0], inside, strict=True))
    return tuple(_scalar(instruction, lane) for lane in _across(args))


def _across(args: Sequence[Lanes]) -> list[list[Value]]:
    """The operands of each lane. A scalar among vectors goes to every lane."""
    width = max(map(len, args))
    return [[arg[index % len(arg)] for arg in args] for index in range(width)]


def _lane(source: Lanes, index: Value) -> Value:
    result = undefined(source[0].type)
    if index.is_const or index.op == "undef":
        return source[index.bits] if index.is_const and index.bits < len(source) else result
    for position, value in enumerate(source):
        result = arithmetic.choose(op("eq", index, position), value, result)
    return result


def _scalar(instruction: Instruction, args: list[Value]) -> Value:
    name, flags = instruction.op, instruction.flags
    source = instruction.operands[0].type.element
    if name in BINARY:
        return arithmetic.binary(name, args[0], args[1], source.bits, flags)
    if name in CASTS:
        return arithmetic.convert(name, args[0], source, instruction.type.element, flags)
    match name:
        case "icmp":
            (predicate,) = flags & _PREDICATES
            return arithmetic.compare_integers(predicate, args[0], args[1], source.bits)
        case "fcmp":
            (predicate,) = flags & _FLOAT_PREDICATES
            return arithmetic.compare_floats(predicate, *args)
        case "select":
            return arithmetic.choose(*args)
        case "fneg":
            return op("fneg", args[0])
        case "freeze":
            return frozen(args[0])
        case "getelementptr":
            return _element_address(instruction, args)
    raise Unsupported(f"it holds the instruction `{name}`, which the array does not run")


def _element_address(instruction: Instruction, args: list[Value]) -> Value:
    flags = ["nsw"] if instruction.flags & {"inbounds", "nusw"} else []
    address, type_ = args[0], instruction.element
    for position, index in enumerate(args[1:]):
        if position and type_.kind == "struct":
            offset, type_ = word(type_.offset(index.bits)), type_.member(index.bits)
        else:
            type_ = type_.member(0) if position else type_
            bits = instruction.operands[position + 1].type.element.bits
            index = resize(arithmetic.sign_extended(index, bits), I64, signed=True)
            offset = flagged("mul", I64, (index, word(type_.size)), flags)
        address = flagged("add", I64, (address, offset), flags)
    return address


def reinterpret(lanes: Lanes, source: IrType, target: IrType) -> Lanes:
    """The same bits, cut into lanes of another type."""
    if source.bits == target.bits:
        return tuple(cast("bitcast", lane, target.scalar) for lane in lanes)
    whole = integer(target.bits).scalar
    parts = [cast("bitcast", lane, integer(source.bits).scalar) for lane in lanes]
    results = []
    for start in range(0, len(lanes) * source.bits, target.bits):
        result = const(whole, 0)
        for index in range(start // source.bits, -(-(start + target.bits) // source.bits)):
            shift = index * source.bits - start
            part = resize(op("lshr", parts[index], max(-shift, 0)), whole, signed=False)
            result = op("or", result, op("shl", part, max(shift, 0)))
        results.append(cast("bitcast", arithmetic.wrapped(result, target.bits), target.scalar))
    return tuple(results)


def _call(call: Instruction, args: Sequence[Lanes]) -> Lanes:
    name = intrinsic_name(call.callee)
    assert name is not None
    if not args:
        raise Unsupported(f"it calls {call.callee}, which no PE computes")
    source = call.operands[0].type.element
    if name.startswith("vector.reduce."):
        return (_reduce(name.removeprefix("vector.reduce."), call, args),)
    if name == "vector.reverse":
        return args[0][::-1]
    if source.kind == "int" and (source.bits != source.scalar.bits or source.bits == 1):
        return tuple(_odd_width(name, lane, source.bits) for lane in _across(args))
    if name.endswith(".with.overflow"):
        pairs = [with_overflow(name.split(".")[0], *lane) for lane in _across(args)]
        return (*(result for result, _ in pairs), *(flag for _, flag in pairs))
    result = call.type.element.scalar if is_expandable(name) else I64
    return tuple(expand(name, lane, result, call.flags) for lane in _across(args))


def _odd_width(name: str, args: list[Value], bits: int) -> Value:
    if name == "expect" or (name == "ctpop" and bits == 1):
        return args[0]
    if name in ("smin", "smax", "umin", "umax"):
        order = name[0] + ("lt" if name.endswith("min") else "gt")
        return arithmetic.choose(arithmetic.compare_integers(order, args[0], args[1], bits), *args)
    if name == "ctpop":
        return op("ctpop", args[0])
    if name == "abs" and bits > 1:
        return arithmetic.wrapped(op("abs", arithmetic.sign_extended(args[0], bits)), bits)
    if name == "cttz" and bits > 1:
        return op("cttz", op("or", args[0], 1 << bits))
    if name == "ctlz" and bits > 1:
        return op("sub", op("ctlz", args[0]), args[0].type.bits - bits)
    raise Unsupported(f"it calls llvm.{name} on i{bits}; use 8, 16, 32 or 64 bits")


def _reduce(name: str, call: Instruction, args: Sequence[Lanes]) -> Value:
    bits = call.type.bits

    def combine(a: Value, b: Value) -> Value:
        if name in BINARY:
            return arithmetic.binary(name, a, b, bits, call.flags)
        if a.type == I1 or a.type.bits != bits:
            return _odd_width(name, [a, b], bits)
        scalar = name.removeprefix("f") if name.endswith("imum") else name
        return expand(scalar, [a, b], a.type, call.flags)

    return reduce(combine, (lane for arg in args for lane in arg))
