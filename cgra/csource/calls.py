"""Calls, and the whole vectors and aggregates that they pass."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from cgra.csource import integers, types
from cgra.csource.expressions import PRIMARY, UNARY, Expr, assigned, call, cast, unary
from cgra.csource.spelling import comment, string_literal
from cgra.csource.strings import string_at
from cgra.csource.types import ADDRESS, INT, CType, pointer
from cgra.csource.unit import Unit, is_vector_register
from cgra.llvm.module import Instruction, Operand, Passed, Prototype
from cgra.llvm.types import IrType
from cgra.nest.tree import Unsupported

_SHOWN_BYTES = 32
_FOREIGN_CONVENTIONS = {"win64cc", "x86_vectorcallcc", "x86_regcallcc", "swiftcc", "ghccc"}


def called(unit: Unit, instruction: Instruction, value_of: Callable[[Operand], Expr]) -> Expr:
    assert instruction.called is not None
    target, *operands = instruction.operands
    stated, passed = instruction.called.prototype, instruction.called.arguments
    symbol = unit.resolved(target.name)
    if symbol and not symbol.is_defined:
        _check_convention(instruction, (stated.result, *passed))
    if symbol and symbol.prototype and _agree(stated, symbol.prototype):
        function, signature = unit.names[symbol.name], unit.signatures[symbol.name]
    else:
        address, signature = value_of(target), unit.signature(stated)
        if symbol:  # gcc objects to a cast of a function that it can see through
            opaque = unit.inline("any_function", ADDRESS, {"f": ADDRESS}, "return f;")
            address = call(opaque, ADDRESS, assigned(address, ADDRESS))
        function = f"(({signature.declare('(*)')}){address.at(UNARY)})"
    fixed = iter(signature.parameters)
    arguments = [
        _argument(unit, value_of(operand), how, next(fixed, None))
        for operand, how in zip(operands, passed, strict=True)
    ]
    return call(function, signature.result, *map(partial(_annotated, unit), arguments, operands))


def _annotated(unit: Unit, argument: Expr, operand: Operand) -> Expr:
    """With the start of the text that it points to, inside a larger constant."""
    found = string_at(operand, unit.module) if operand.expression else None
    if not found or not found.isascii() or not " ".join(found.decode().split()).isprintable():
        return argument
    shown = string_literal(found[:_SHOWN_BYTES]) + "..." * (len(found) > _SHOWN_BYTES)
    return replace(argument, text=f"{argument.text} {comment(shown)}")


def _agree(stated: Prototype, declared: Prototype) -> bool:
    def shape(prototype: Prototype) -> list[object]:
        passed = (prototype.result, *prototype.parameters)
        return [prototype.is_variadic, *((x.type, x.copied and x.copied.size) for x in passed)]

    is_open = declared.is_variadic and not declared.parameters
    return shape(stated) == shape(declared) or (is_open and shape(stated)[:2] == shape(declared))


def _check_convention(instruction: Instruction, passed: Sequence[Passed]) -> None:
    """Within the file, any convention will do. A library expects LLVM's."""
    if instruction.flags & _FOREIGN_CONVENTIONS:
        raise Unsupported("its calling convention is not C's")
    for type_ in (x.type for x in passed):
        parts = type_.members if type_.kind == "struct" else (type_,)
        is_pair = len(parts) == 2 and type_.offset(1) == 8 and type_.size <= 16
        if (len(parts) > 1 and not is_pair) or any(
            part.kind in ("array", "struct", "vector") and not is_vector_register(part)
            for part in parts
        ):
            raise Unsupported(f"C would pass {type_.text} to the library in other registers")


def _argument(unit: Unit, value: Expr, passed: Passed, parameter: CType | None) -> Expr:
    kind = passed.type
    if passed.copied:
        type_ = unit.passed_type(passed)
        return unary("*", cast(value, pointer(type_, value.type.is_const)), type_)
    if parameter:
        return integers.held(value, kind, parameter)
    if kind.kind == "float" and kind.bits < 64:
        raise Unsupported(f"C cannot pass a {kind.text} as a variable argument")
    if kind.kind != "int" or types.promoted(value.type).bits == kind.bits:
        return value
    if kind.bits < 32:
        return cast(integers.view(value, kind.bits, "signext" in passed.attributes), INT)
    return cast(value, types.integer(kind.bits, value.type.signed))


def packed(unit: Unit, type_: IrType, lanes: Sequence[Expr]) -> Expr:
    def braced(part: IrType, rest: Iterator[Expr]) -> str:
        if part.kind in ("int", "float", "ptr"):
            return integers.held(next(rest), part, types.scalar(part)).text
        members = (braced(part.member(index), rest) for index in range(part.member_count))
        return "{" + ", ".join(members) + "}"

    whole = unit.value_type(type_)
    return Expr(f"({whole.name}){braced(type_, iter(lanes))}", whole)


def member(whole: Expr, type_: IrType, path: Sequence[int]) -> Expr:
    text = whole.at(PRIMARY)
    for index in path:
        text += f"[{index}]" if is_vector_register(type_) else f".f{index}"
        type_ = type_.member(index)
    return Expr(text, types.scalar(type_))


def va_list(address: Expr) -> str:
    """LLVM's intrinsics take its address."""
    return f"*(__builtin_va_list *){address.at(UNARY)}"
