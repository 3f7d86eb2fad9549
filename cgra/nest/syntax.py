"""The words and signs that the printer and the parser of nests share."""

import json
import math
import re
import struct
from typing import NamedTuple

from cgra.nest.value import F32, F64, I1, I8, I16, I32, I64, Type, Value, const

POINTER = "ptr"
TYPES = {str(type_): type_ for type_ in (I1, I8, I16, I32, I64, F32, F64)} | {POINTER: I64}
CASTS = frozenset(
    {"sext", "zext", "trunc", "bitcast", "sitofp", "uitofp", "fptosi", "fptoui", "fpext", "fptrunc"}
)
KEYWORDS = frozenset(
    {"nest", "input", "source", "pitch", "scanned", "check", "output"}
    | {"for", "carry", "next", "exit", "require", "command"}
    | {"if", "and", "or", "not", "true", "false", *TYPES}
)
# `%` and `@` begin LLVM's names, and `#` numbers a lane.
PLAIN_NAME = r"[%@A-Za-z_][A-Za-z0-9_.#$]*"

# Precedences, from the loosest to the tightest.
OR, AND, NOT, COMPARISON, BIT_OR, BIT_XOR, BIT_AND, SHIFT, SUM, PRODUCT, SIGN, ATOM = range(12)


class Operator(NamedTuple):
    precedence: int
    on_integers: str
    on_floats: str = ""


OPERATORS = {
    "or": Operator(OR, "or"),
    "and": Operator(AND, "and"),
    "==": Operator(COMPARISON, "eq", "feq"),
    "!=": Operator(COMPARISON, "ne", "fne"),
    "<": Operator(COMPARISON, "slt", "flt"),
    "<=": Operator(COMPARISON, "sle", "fle"),
    "|": Operator(BIT_OR, "or"),
    "^": Operator(BIT_XOR, "xor"),
    "&": Operator(BIT_AND, "and"),
    "<<": Operator(SHIFT, "shl"),
    ">>": Operator(SHIFT, "ashr"),
    "+": Operator(SUM, "add", "fadd"),
    "-": Operator(SUM, "sub", "fsub"),
    "*": Operator(PRODUCT, "mul", "fmul"),
    "/": Operator(PRODUCT, "sdiv", "fdiv"),
}

_FLOAT_FORMATS = {32: "<f", 64: "<d"}


def quoted(text: str) -> str:
    return json.dumps(text)


def name_text(name: str) -> str:
    return name if re.fullmatch(PLAIN_NAME, name) and name not in KEYWORDS else quoted(name)


def float_constant(type_: Type, number: float) -> Value:
    """The nearest one. Raises `OverflowError` if that is not finite."""
    if not math.isfinite(number):
        raise OverflowError
    return const(type_, int.from_bytes(struct.pack(_FLOAT_FORMATS[type_.bits], number), "little"))


def float_text(constant: Value) -> str | None:
    """The shortest decimal that reads back as the constant; None for an infinity or a NaN."""
    type_ = constant.type
    bits = constant.bits.to_bytes(type_.bytes, "little")
    (number,) = struct.unpack(_FLOAT_FORMATS[type_.bits], bits)
    for digits in range(1, 18):
        rounded = float(f"{number:.{digits}g}")
        try:
            if float_constant(type_, rounded) is constant:
                return repr(rounded)
        except OverflowError:
            continue
    return None
