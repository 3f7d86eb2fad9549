"""Vector code as scalar code, which is how the same work is written in C.

For a processor without vectors, LLVM takes them apart only as it selects instructions. Before that
it cannot price them, so it unrolls no loop that has one, and keeps dead lanes round every loop.

Each vector `%v` gets the lanes `%v.lane0` and on, and is put together again from them for any user
that needs it whole. The optimiser removes what is not needed.
"""

import re

from cgra.llvm.listing import split_list
from cgra.llvm.module import Function, Instruction, Operand
from cgra.llvm.reader import read_module

_LANEWISE = re.compile(
    r"f?(add|sub|mul)|[fsu](div|rem)|fneg|shl|[al]shr|and|x?or|[fi]cmp|select|freeze|phi|"
    r"(fp)?trunc|([sz]|fp)ext|fpto[su]i|[su]itofp"
)
_VECTOR_TYPE = re.compile(r"<\d+ x (\w+)>")
_VECTOR_CONSTANT = r"<\w+ [^x][^>]*>|splat \([^)]*\)"


def scalarise(text: str) -> str:
    """Rewrites a module's vector code as scalar code. No local name may be a number."""
    module = read_module(text)
    lines = text.split("\n")
    for function in module.functions.values():
        writer = _Writer(function)
        for block in function.blocks.values():
            joins: list[str] = []  # those of the phis must wait for the last of them
            for instruction in block.instructions:
                own, join = writer.replace(instruction)
                written = own or [lines[instruction.line]]
                if instruction.op == "phi":
                    joins += join
                else:
                    written, joins = [*joins, *written, *join], []
                lines[instruction.line] = "\n".join(written)
        first = next(function.instructions()).line
        lines[first] = "\n".join([*writer.prologue, lines[first]])
    return "\n".join(lines)


def _lane(name: str, index: int) -> str:
    return f"{name}.lane{index}"


def _cut(name: str, type_: str, source: str, count: int) -> list[str]:
    return [f"{_lane(name, k)} = extractelement {type_} {source}, i32 {k}" for k in range(count)]


class _Writer:
    def __init__(self, function: Function) -> None:
        self.prologue: list[str] = []
        self._constants: dict[tuple[str, str], str] = {}
        for parameter in function.parameters:
            if parameter.type.kind == "vector":
                self.prologue += _cut(
                    parameter.name, parameter.type.text, parameter.name, parameter.type.length
                )

    def replace(self, instruction: Instruction) -> tuple[list[str], list[str]]:
        """What stands in its place, if anything, and what follows to give both lanes and whole."""
        name, type_ = instruction.name, instruction.type
        if instruction.op == "store" and instruction.operands[0].type.kind == "vector":
            return self._accesses(instruction), []
        if type_.kind != "vector":
            return [], []
        lanes = self._lanes(instruction)
        if not lanes:
            return [], _cut(name, type_.text, name, type_.length)
        wholes = ["poison", *(f"{name}.first{k}" for k in range(1, type_.length)), name]
        return lanes, [
            f"{wholes[k + 1]} = insertelement {type_.text} {wholes[k]}, "
            f"{type_.element.text} {_lane(name, k)}, i32 {k}"
            for k in range(type_.length)
        ]

    def _lanes(self, instruction: Instruction) -> list[str]:
        """An instruction as one for each lane.

        Empty if it stays whole. Moves of lanes do: the optimiser sees through those.
        """
        if instruction.op == "load":
            return self._accesses(instruction)
        if not _LANEWISE.fullmatch(instruction.op) and "llvm.fmuladd." not in instruction.callee:
            return []
        return [self._in_lane(instruction, k) for k in range(instruction.type.length)]

    def _in_lane(self, instruction: Instruction, index: int) -> str:
        vectors = [source for source in instruction.operands if source.type.kind == "vector"]
        names = {instruction.name, *(vector.name for vector in vectors)}
        constants = iter(vector for vector in vectors if not vector.name)

        def change(found: re.Match[str]) -> str:
            if found["name"]:
                return _lane(found[0], index) if found[0] in names else found[0]
            return self._constant(next(constants), found[0], index)

        operand = rf"(?P<name>%[\w.$-]+)|{_VECTOR_CONSTANT}|\b(zeroinitializer|poison|undef)\b"
        text = _VECTOR_TYPE.sub(r"\1", re.sub(operand, change, instruction.text))
        return re.sub(r"(@llvm\.fmuladd\.)v\d+", r"\1", text)

    def _constant(self, operand: Operand, text: str, index: int) -> str:
        key = operand.type.text, text
        if key not in self._constants:
            self._constants[key] = f"%cl.constant{len(self._constants)}"
            self.prologue += _cut(self._constants[key], *key, operand.type.length)
        return _lane(self._constants[key], index)

    def _accesses(self, instruction: Instruction) -> list[str]:
        if instruction.flags:
            return []
        text = instruction.text
        value, pointer, alignment, *rest = split_list(text, text.index("<"))[0]
        stored = None if instruction.name else instruction.operands[0]
        type_ = stored.type if stored else instruction.type
        element, lines = type_.element.text, []
        aligned = min(int(alignment.split()[1]), type_.element.size)
        for k in range(type_.length):
            place = f"%cl.place{instruction.line}.{k}"
            lines.append(f"{place} = getelementptr {element}, {pointer}, i64 {k}")
            if stored is None:
                access = f"{_lane(instruction.name, k)} = load {element}"
            elif stored.name:
                access = f"store {element} {_lane(stored.name, k)}"
            else:
                access = f"store {element} {self._constant(stored, value[len(type_.text) :], k)}"
            lines.append(", ".join([access, f"ptr {place}", f"align {aligned}", *rest]))
        return lines
