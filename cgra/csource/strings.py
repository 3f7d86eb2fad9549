"""Finds the strings that lie inside larger constants, as those of a translated executable do.

A literal has another address and other neighbours, so it can only stand for an argument of a
library function that reads up to the zero and keeps nothing.
"""

import re

from cgra.csource.body import Body, signed_constant, use
from cgra.llvm.module import Operand
from cgra.llvm.types import POINTER
from cgra.llvm.whole import WholeModule

MAX_STRING_BYTES = 300  # that are written where they are used
_FORMATTERS = re.compile(r"(__)?(f|s|sn|d|as)?printf(_chk)?")
_READERS = re.compile(r"f?puts|perror|fopen(64)?|open(64)?|getenv|str(n|case)?cmp|__assert_fail")
_WHOLE_STRINGS_ONLY = re.compile(rb"([^%]|%[-+ #0-9.*hljztL]*[diouxXeEfFgGaAc%]|%[-0-9.*]*s)*")


def spell_out_strings(body: Body, module: WholeModule) -> None:
    for call in body.instructions:
        callee = module.symbols.get(call.operands[0].name) if call.op == "call" else None
        if not callee or callee.is_defined or not callee.prototype:
            continue
        strings = {at: string_at(x, module) for at, x in enumerate(call.operands) if at}
        if _FORMATTERS.fullmatch(call.callee):
            format_ = strings.get(len(callee.prototype.parameters))
            if format_ is None or not _WHOLE_STRINGS_ONLY.fullmatch(format_):
                continue
        elif not _READERS.fullmatch(call.callee):
            continue
        for position, string in strings.items():
            if string is not None:
                use(call, position, Operand(POINTER, string=string))


def string_at(address: Operand, module: WholeModule) -> bytes | None:
    """Without its zero."""
    offset, step = 0, address.expression
    if step and step.op == "getelementptr" and step.element.text == "i8":
        address, offset = step.operands[0], signed_constant(step.operands[1]) or -1
    symbol = module.symbols.get(address.name)
    if not (symbol and symbol.initial and "constant" in symbol.words) or "weak" in symbol.words:
        return None
    value = symbol.initial
    while value.members and value.type.kind == "struct":
        index = sum(value.type.offset(x) <= offset for x in range(1, len(value.members)))
        value, offset = value.members[index], offset - value.type.offset(index)
    end = (value.string or b"").find(0, offset, offset + MAX_STRING_BYTES) if offset >= 0 else -1
    return value.string[offset:end] if value.string and end >= 0 else None
