"""The instructions of one work-item, rewritten to run inside the loops over all of them."""

import re
from collections.abc import Mapping

from cgra.frontend.opencl.prepare import QUERY
from cgra.frontend.opencl.regions import Piece, incoming
from cgra.frontend.opencl.storage import Storage
from cgra.llvm.listing import NAME, split_list
from cgra.llvm.module import Instruction

_ANY_NAME = re.compile(rf"[%@]{NAME}")
# What holds of one work-item's run, or of a stack that it no longer has.
_DROPPED = re.compile(r", !(?:noalias|alias\.scope) !\d+|\btail (?=call)|(?<=[de] )volatile ")
_UNDEFINED = re.compile(r"(?<= )(?:poison|undef)\b")
_CONSTANT_ADDRESS = re.compile(r"\b(getelementptr(?: inbounds| nuw| nusw)*|ptrtoint) \(")


def write_piece(piece: Piece, labels: Mapping[str, str], storage: Storage) -> None:
    """Writes a piece's code. `labels` has the blocks that stand for its successors."""
    writer, code = _Writer(storage), storage.code
    for instruction in piece.instructions:
        if instruction.name in storage.regions.repeatable:
            continue
        if instruction.op == "phi":
            writer.names[instruction.name] = storage.read(incoming(instruction.name))
        else:
            writer.instruction(instruction)
        if instruction.name:
            storage.write(instruction.name, writer.names[instruction.name])
    for copy in piece.copies:
        storage.write(copy.variable, writer.translated(f" {copy.text}").lstrip())
    targets = [f"label {labels[successor]}" for successor in piece.successors]
    if piece.branch:
        condition = writer.translated(piece.branch.text.split(", label")[0])
        properties = "".join(re.findall(r", !(?:dbg|llvm\.loop) !\d+", piece.branch.text))
        code.add(f"{condition}, {', '.join(targets)}{properties}")
    else:
        code.add(f"br {targets[0]}")


class _Writer:
    def __init__(self, storage: Storage) -> None:
        self.storage, self.code, self.regions = storage, storage.code, storage.regions
        self.names: dict[str, str] = {}  # the values that this block has at hand

    def instruction(self, instruction: Instruction) -> None:
        name, code = instruction.name, self.code
        text = _DROPPED.sub("", instruction.text.removeprefix(f"{name} = "))
        if instruction.op == "alloca":
            self.names[name] = self.storage.address(name)
        elif instruction.callee.startswith(QUERY):
            wide = self.storage.items.query(instruction.callee.removeprefix(QUERY))
            self.names[name] = code.value(f"trunc nuw nsw i64 {wide} to i32")
        elif name:
            self.names[name] = code.value(self.translated(text), name)
        else:
            code.add(self.translated(text))

    def translated(self, text: str) -> str:
        """An instruction's text with its operands at hand.

        Nothing is left undefined, for the array to differ in.
        """
        defined = _UNDEFINED.sub("zeroinitializer", text)
        return self._unfolded(_ANY_NAME.sub(lambda found: self._operand(found[0]), defined))

    def _operand(self, name: str) -> str:
        if name in self.names:
            return self.names[name]
        if name in self.regions.repeatable:
            self.instruction(self.regions.definitions[name])
        elif name in self.regions.types:
            self.names[name] = self.storage.read(name)
        elif name in self.storage.scratch:
            self.names[name] = self.storage.address(name)
        return self.names.get(name, name)

    def _unfolded(self, text: str) -> str:
        """An address in a __local variable is no longer a constant."""
        for found in reversed(list(_CONSTANT_ADDRESS.finditer(text))):
            parts, end = split_list(text, found.end())
            value = self.code.value(f"{found[1]} {', '.join(parts)}")
            text = text[: found.start()] + value + text[end + 1 :]
        return text
