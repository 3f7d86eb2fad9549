"""The bytes of a small constant, such as a table of weights."""

from cgra.llvm.listing import unquoted_bytes
from cgra.llvm.module import Operand
from cgra.llvm.parser import Parser, UnknownSyntax
from cgra.llvm.types import IrType
from cgra.nest.tree import Unsupported

_LARGEST_BYTES = 1024


def read_contents(parser: Parser, type_: IrType) -> bytes | None:
    """Of the initialiser that the parser is at. None unless it is all plain numbers."""
    try:
        if type_.kind != "array" or type_.size > _LARGEST_BYTES:
            return None
        if parser.peek().startswith('c"'):
            return unquoted_bytes(parser.take()[1:])
        return _bytes(parser.value(type_))
    except (UnknownSyntax, Unsupported):
        return None


def _bytes(operand: Operand) -> bytes:
    size = operand.type.size
    if operand.bits == 0 or (operand.bits and operand.type.is_machine_scalar):
        return operand.bits.to_bytes(size, "little")
    if not operand.members or operand.type.element.bits % 8:
        raise UnknownSyntax
    contents = b""
    for index, member in enumerate(operand.members):
        start = operand.type.offset(index)
        contents = contents[:start].ljust(start, b"\0") + _bytes(member)
    return contents[:size].ljust(size, b"\0")
