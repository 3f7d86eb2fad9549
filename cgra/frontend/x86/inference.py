"""What LLVM's IR states and machine code does not: which values are floats, and alignments."""

import re
from collections import defaultdict
from typing import cast

from cgra.frontend.x86.code import Code
from cgra.frontend.x86.signatures import CType
from cgra.frontend.x86.slots import slot_contents
from cgra.frontend.x86.values import FLOAT_COMPARISONS, STACK, Value, const, walk

FLOAT_ARITHMETIC = ("fadd", "fsub", "fmul", "fdiv")
FLOAT_INTRINSICS = ("sqrt", "roundeven", "floor", "ceil", "trunc", "fabs", "fma")
GIVE_FLOATS = (*FLOAT_ARITHMETIC, *FLOAT_INTRINSICS, "fneg", "fpcast", "sitofp")
TAKE_FLOATS = (*(op for op in GIVE_FLOATS if op != "sitofp"), *FLOAT_COMPARISONS, "fptosi")
_ALLOCATORS = re.compile(r"(m|c|re|p?v|aligned_)alloc|reallocarray|memalign|mmap(64)?|_Zn[wa]m.*")
_WORD_ZEROS = 3  # no access is wider than a word


def find_floats(code: Code, values: list[Value]) -> set[Value]:
    """A load, phi or select is a float if it exchanges its bits with one."""
    neighbours: dict[Value, list[Value]] = defaultdict(list)
    seeds = []
    for value in values:
        if value.op in GIVE_FLOATS or _declared(value, "float"):
            seeds.append(value)
        if value.op in TAKE_FLOATS:
            seeds += filter(_is_untyped, value.args)
        if value.op in ("phi", "select") or sign_operation(value):
            choices = value.args[:1] if sign_operation(value) else value.args[1:]
            for choice in code.phis.get(value, choices):
                neighbours[choice].append(value)
                neighbours[value] += [choice] * _is_untyped(choice)
    return set(walk(seeds, neighbours.__getitem__))


def _declared(value: Value, kind: str) -> bool:
    return value.op in ("parameter", "result") and value.data[1].kind == kind


def _is_untyped(value: Value) -> bool:
    return value.op in ("load", "phi", "select") or bool(sign_operation(value))


def sign_operation(value: Value) -> str | None:
    """What it is, if it is a float."""
    sign = 1 << value.bits - 1
    name, mask = {"xor": ("fneg", sign), "and": ("fabs", sign - 1)}.get(value.op, (None, 0))
    return name if name and value.bits in (32, 64) and value.args[1].equals(mask) else None


class Alignments:
    """Alignments proved from the types of the pointers and the low bits of the offsets.

    x86-64 allows any address, so the width of an access says nothing.
    """

    def __init__(self, code: Code, values: list[Value]) -> None:
        calls = (effect for found in code.effects.values() for effect in found if effect.callee)
        self.allocated = {
            result
            for x in calls
            for result in x.results
            if x.callee and _ALLOCATORS.fullmatch(x.callee.name)
        }
        # A slot of the frame joins what is stored in it, as a phi joins its inputs.
        joins = {value: list(code.phis[value]) for value in values if value.op == "phi"}
        joins |= slot_contents(code, values)
        assumed = dict.fromkeys(joins, _WORD_ZEROS)
        while True:
            self._zeros = dict(assumed)
            found = {join: min(map(self.zeros, inputs)) for join, inputs in joins.items()}
            if found == assumed:
                break
            assumed = found

    def of(self, address: Value, bits: int) -> int:
        size = bits // 8
        return min(1 << self.zeros(address), size & -size)

    def zeros(self, value: Value) -> int:
        """How many of its lowest bits are known to be zero."""
        if value not in self._zeros:
            self._zeros[value] = min(self._count(value), _WORD_ZEROS)
        return self._zeros[value]

    def _count(self, value: Value) -> int:
        op, args = value.op, value.args
        if op == "const":
            return _trailing_zeros(value.data)
        if value is STACK or op == "undefined" or value in self.allocated:
            return _WORD_ZEROS
        if op == "region":
            return _trailing_zeros(value.data.start | value.data.alignment)
        if type_ := _pointer_type(value):
            return _trailing_zeros(type_.element.alignment) if type_.element else 0
        if op in ("gep", "add", "sub", "or", "xor"):
            return min(self.zeros(args[0]), self.zeros(args[1]))
        if op == "select":
            return min(self.zeros(args[1]), self.zeros(args[2]))
        if op in ("zext", "sext") or (op == "extract" and value.data == 0):
            return self.zeros(args[0])
        if op == "and":
            return max(self.zeros(args[0]), self.zeros(args[1]))
        if op == "mul":
            return self.zeros(args[0]) + self.zeros(args[1])
        if op == "shl":
            return self.zeros(args[0]) + (args[1].data if args[1].is_const else 0)
        return min(self.zeros(args[0]), args[0].bits) if op == "concat" else 0


def _pointer_type(value: Value) -> CType | None:
    """The pointer type of a parameter or result, or of a word that is loaded through one."""
    if _declared(value, "pointer"):
        return cast(CType, value.data[1])
    if value.op != "load" or value.bits != 64:
        return None
    address = value.args[0]
    root, offset = address.args if address.op == "gep" else (address, const(0, 64))
    outer = _pointer_type(root)
    element = outer and outer.element
    if element is None or element.kind == "pointer":
        return element
    return dict(element.pointers).get(offset.data) if offset.is_const else None


def _trailing_zeros(number: int) -> int:
    return (number & -number).bit_length() - 1 if number else _WORD_ZEROS
