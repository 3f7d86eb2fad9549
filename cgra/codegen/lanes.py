"""Turns a function's values into the scalars that a launcher takes, and its results back."""

import re
from collections.abc import Callable

from cgra.llvm.module import Function
from cgra.llvm.types import IrType
from cgra.nest.value import Value


def type_of(function: Function, name: str) -> IrType:
    """From a use: the instruction that defines it need not be understood."""
    users = function.users[name]
    pending = [operand for user in users for operand in user.operands]
    while pending[-1].name != name:
        operand = pending.pop()
        pending += operand.members + (operand.expression.operands if operand.expression else ())
    return pending[-1].type


def lane_argument(function: Function, value: Value, emit: Callable[[str], str]) -> str:
    """An input of a nest as a typed argument. `emit` adds an instruction and names its result."""
    name, index = re.findall(r"(.*?)(?:#(\d+))?$", value.name)[0]
    type_ = type_of(function, name)
    if index and type_.kind == "ptr":  # a part of a global
        name, index = emit(f"getelementptr i8, ptr {name}, i64 {index}"), ""
    if index and type_.text == "i64":  # one of its halves
        half = emit(f"lshr i64 {emit(f'freeze i64 {name}')}, {32 * int(index)}")
        return f"i32 {emit(f'trunc i64 {half} to i32')}"
    return lane_of(name, type_, int(index or 0), value, emit)


def lane_of(name: str, type_: IrType, index: int, value: Value, emit: Callable[[str], str]) -> str:
    lane = type_.lanes()[index]
    for position in lane.path:
        whole = f"{type_.text} {name}"
        if type_.kind == "vector":
            name = emit(f"extractelement {whole}, i64 {position}")
        else:
            name = emit(f"extractvalue {whole}, {position}")
        type_ = type_.member(position)
    wanted = value.type.llvm
    # The loop may never have used a value that is poison, but the launcher tests it.
    name = emit(f"freeze {type_.text} {name}")
    if type_.text != wanted:
        conversion = {"ptr": "ptrtoint", "float": "bitcast"}.get(type_.kind, "zext")
        name = emit(f"{conversion} {type_.text} {name} to {wanted}")
    return f"{wanted} {name}"


def assembled(type_: IrType, outputs: list[str], emit: Callable[[str], str]) -> str:
    """A value from as many of the first outputs as it has lanes."""
    if not type_.members and type_.kind != "struct":
        name, held = outputs.pop(0), type_.scalar.llvm
        if held == type_.text:
            return name
        conversion = {"ptr": "inttoptr", "float": "bitcast"}.get(type_.kind, "trunc")
        return emit(f"{conversion} {held} {name} to {type_.text}")
    whole = "poison"
    for index in range(type_.member_count):
        member = type_.member(index)
        parts = f"{type_.text} {whole}, {member.text} {assembled(member, outputs, emit)}"
        if type_.kind == "vector":
            whole = emit(f"insertelement {parts}, i64 {index}")
        else:
            whole = emit(f"insertvalue {parts}, {index}")
    return whole
