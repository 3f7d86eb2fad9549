"""Takes C++ exception handling out of a function.

Where nothing catches, a throw ends the program before any destructor runs, and it does the same
through C. So a landing pad can go if it only cleans up, terminates or throws the exception on.
"""

from dataclasses import replace

from cgra.csource.body import Body, refusing
from cgra.llvm.module import Instruction
from cgra.nest.tree import Unsupported

# The last two are how the standard streams pass on what their buffers throw.
_PASSING_ON = (
    *("__cxa_rethrow", "__clang_call_terminate", "_ZSt9terminatev"),
    *("__set_badbit_and_consider_rethrow", "_M_setstate"),
)


def without_exceptions(body: Body) -> Body:
    for label, block in body.blocks.items():
        for position, instruction in enumerate(block):
            if instruction.callee == "__cxa_begin_catch" and _handles(body, label, position):
                with refusing(body.symbol, instruction):
                    raise Unsupported("it catches an exception, and C would lose the handler")
    blocks = dict(body.blocks)
    for label, (*others, last) in body.blocks.items():
        if last.op == "invoke":
            jump = Instruction("br", labels=last.labels[:1])
            blocks[label] = [*others, replace(last, op="call", labels=()), jump]
    return Body(body.symbol, blocks)


def _handles(body: Body, label: str, position: int) -> bool:
    """Whether some path from the start of a handler keeps the exception."""
    pending = [body.blocks[label][position:]]
    seen: set[str] = set()
    while pending:
        block = pending.pop()
        if any(name in instruction.callee for instruction in block for name in _PASSING_ON):
            continue
        last = block[-1]
        if not last.labels or any(x.callee == "__cxa_end_catch" for x in block):
            return True
        targets = set(last.labels[:1] if last.op == "invoke" else last.labels) - seen
        seen |= targets
        pending += (body.blocks[target] for target in targets)
    return False
