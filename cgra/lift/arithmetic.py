"""LLVM's scalar instructions as values."""

from cgra.llvm.types import IrType
from cgra.nest.build import any_of, cast, make, negate, op, resize, select
from cgra.nest.flags import NO_WRAP, flagged
from cgra.nest.tree import Unsupported
from cgra.nest.value import FALSE, I1, I8, TRUE, Value, const

_SWAPPED = {"sgt": "slt", "sge": "sle", "ugt": "ult", "uge": "ule"}
# Each unordered comparison of floats is the negation of an ordered one.
_ORDERED = {"ueq": "one", "une": "oeq", "ugt": "ole", "uge": "olt", "ult": "oge", "ule": "ogt"}
_ON_BITS = {"add": "xor", "sub": "xor", "mul": "and"}


def sign_extended(value: Value, bits: int) -> Value:
    """An integer of an odd width, with copies of its sign in the rest of its container."""
    spare = value.type.bits - bits
    return op("ashr", op("shl", value, spare), spare)


def wrapped(value: Value, bits: int) -> Value:
    return op("and", value, (1 << bits) - 1)


def binary(name: str, a: Value, b: Value, bits: int, flags: frozenset[str]) -> Value:
    if name == "frem":
        raise Unsupported("it takes a floating-point remainder, which no PE computes")
    if a.type.is_float:
        return flagged(name, a.type, (a, b), flags & {"reassoc"} if name != "fdiv" else ())
    if a.type == I1:
        name = _ON_BITS.get(name, name)
        if name in ("and", "or", "xor"):
            return op(name, a, b)
        return FALSE if name.endswith("rem") else a
    if bits != a.type.bits:
        if name in ("sdiv", "srem", "ashr"):
            a, b = sign_extended(a, bits), b if name == "ashr" else sign_extended(b, bits)
        return wrapped(op(name, a, b), bits)
    if "disjoint" in flags:
        return flagged("add", a.type, (a, b), NO_WRAP)
    return flagged(name, a.type, (a, b), flags & NO_WRAP)


def compare_integers(predicate: str, a: Value, b: Value, bits: int) -> Value:
    if predicate in _SWAPPED:
        predicate, a, b = _SWAPPED[predicate], b, a
    if a.type == I1:
        if predicate in ("eq", "ne"):
            return op("xor", op("xor", a, b), int(predicate == "eq"))
        a, b = (resize(operand, I8, predicate[0] == "s") for operand in (a, b))
    elif predicate[0] == "s":
        a, b = sign_extended(a, bits), sign_extended(b, bits)
    return op(predicate, a, b)


def compare_floats(predicate: str, a: Value, b: Value) -> Value:
    if predicate in _ORDERED:
        return negate(compare_floats(_ORDERED[predicate], a, b))
    match predicate:
        case "oeq" | "olt" | "ole":
            return op(f"f{predicate[1:]}", a, b)
        case "ogt" | "oge":
            return op(f"fl{predicate[2]}", b, a)
        case "one":
            return any_of(op("flt", a, b), op("flt", b, a))
        case "uno":
            return any_of(is_nan(a), is_nan(b))
        case "ord":
            return negate(compare_floats("uno", a, b))
    return TRUE if predicate == "true" else FALSE


def is_nan(value: Value) -> Value:
    if value.is_const:
        infinity = 0xFF << 23 if value.type.bits == 32 else 0x7FF << 52
        return const(I1, value.bits % (1 << value.type.bits - 1) > infinity)
    return op("fne", value, value)


def convert(name: str, value: Value, source: IrType, to: IrType, flags: frozenset[str]) -> Value:
    target = to.scalar
    if name in ("sext", "sitofp"):
        value = sign_extended(value, source.bits)
    if name in ("sitofp", "uitofp") and value.type == I1:
        value = resize(value, I8, name == "sitofp")
    if name in ("fptosi", "fptoui"):
        whole = make(name, I8 if target == I1 else target, (value,))
        return wrapped(resize(whole, target, signed=False), to.bits)
    if target.is_float:
        return cast("sitofp" if "nneg" in flags else name, value, target)
    is_regular = source.bits == value.type.bits and to.bits == target.bits
    if name in ("trunc", "zext") and is_regular and I1 not in (value.type, target):
        return flagged(name, target, (value,), flags & (NO_WRAP | {"nneg"}))
    return wrapped(resize(value, target, signed=name == "sext"), to.bits)


def choose(condition: Value, then: Value, otherwise: Value) -> Value:
    """A select that takes an undefined arm to equal the other, and uses logic for conditions."""
    if "undef" in (then.op, otherwise.op):
        return otherwise if then.op == "undef" else then
    if then is TRUE:
        return op("or", condition, otherwise)
    if otherwise is TRUE:
        return op("or", negate(condition), then)
    return select(condition, then, otherwise)
