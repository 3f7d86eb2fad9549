"""Puts a loop of one iteration around each long `memcpy` or `memset` that is in no loop.

That makes it a nest like the others, which can be launched alone or in their region. LLVM also
turns plain loops into these. The host's optimiser takes the loop away again.
"""

from cgra.llvm.flow import Flow
from cgra.llvm.module import Function, Instruction
from cgra.llvm.reader import read_module
from cgra.llvm.sites import compiled_functions

_BLOCK_OPERATIONS = ("llvm.memcpy.p0", "llvm.memset.p0")
_LEAST_BYTES = 4096  # a shorter one does not repay a launch


def with_block_loops(text: str, measured: str | None) -> str:
    if not any(name in text for name in _BLOCK_OPERATIONS):
        return text
    module = read_module(text)
    lines = list(module.lines)
    for name in compiled_functions(module, measured):
        function = module.functions[name]
        flow = Flow(function)
        looping = {label for loop in flow.loops for label in loop.blocks}
        for label in flow.order:
            if label not in looping:
                _wrap(function, label, flow, lines, guesses=bool(looping) or name == measured)
    return "\n".join(lines)


def _is_long(call: Instruction, guesses: bool) -> bool:
    """With `guesses`, a size that varies is taken to be long."""
    is_block = call.op == "call" and call.understood and call.callee.startswith(_BLOCK_OPERATIONS)
    if not is_block:
        return False
    size = call.operands[2].bits
    return guesses if size is None else size >= _LEAST_BYTES


def _wrap(function: Function, label: str, flow: Flow, lines: list[str], guesses: bool) -> None:
    last, instructions = label, function.blocks[label].instructions
    for position, call in enumerate(instructions):
        # Stack arrays must stay in the entry block.
        if not _is_long(call, guesses) or any(
            later.op == "alloca" for later in instructions[position:]
        ):
            continue
        loop, last = f"%block.{call.line}", f"%block.{call.line}.end"
        place = f", !dbg {call.metadata('dbg')}" * bool(call.metadata("dbg"))
        back = f"  br i1 true, label {last}, label {loop}{place}"
        lines[call.line] = (
            f"  br label {loop}\n{loop[1:]}:\n{lines[call.line]}\n{back}\n{last[1:]}:"
        )
    for successor in flow.successors[label] if last != label else ():
        for phi in function.blocks[successor].phis:
            lines[phi.line] = lines[phi.line].replace(f", {label} ]", f", {last} ]")
