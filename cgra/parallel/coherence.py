"""Lets arrays stay on a GPU from nest to nest, by making the CPU's code ask for them back.

Only functions that can reach a nest change. Where the GPU may hold something, a load or a store
first says which bytes it wants. A loop without nests, and a call of any other function, takes all.
"""

import re

from cgra.llvm.flow import Flow, NaturalLoop
from cgra.llvm.listing import split_list, split_result
from cgra.llvm.module import Function, Instruction, Module, has_no_effect
from cgra.llvm.reader import read_module
from cgra.parallel.nest_calls import OUT_SLOT

_ON_MEMORY = (
    "load",
    "store",
    "call",
    "invoke",
    "callbr",
    "atomicrmw",
    "cmpxchg",
    "va_arg",
    "fence",
)
_LEAVING = ("ret", "resume")
# `cgra.expected` tells a function that its caller has been changed too, and can take what it holds.
_HELPERS = """
@cgra_is_watching = external global i8
@cgra.expected = internal global i1 false
declare void @cgra_touch(ptr, i64, i1 zeroext) nounwind
declare void @cgra_release(i1 zeroext) nounwind
define internal void @cgra.touch(ptr %start, i64 %size, i1 %writes) alwaysinline nounwind {
  %flag = load i8, ptr @cgra_is_watching
  %watching = icmp ne i8 %flag, 0
  br i1 %watching, label %ask, label %done
ask:
  call void @cgra_touch(ptr %start, i64 %size, i1 zeroext %writes)
  br label %done
done:
  ret void
}
define internal void @cgra.release(i1 %spared, i1 %writes) alwaysinline nounwind {
  %flag = load i8, ptr @cgra_is_watching
  %idle = icmp eq i8 %flag, 0
  %skips = or i1 %idle, %spared
  br i1 %skips, label %done, label %ask
ask:
  call void @cgra_release(i1 zeroext %writes)
  br label %done
done:
  ret void
}
"""


def with_coherence(text: str, nests: set[str]) -> str:
    """For a module as LLVM prints it, which calls the functions `nests`."""
    module = read_module(text)
    keeping = set(nests)
    while callers := {
        name
        for name, references in module.references.items()
        if name not in keeping and not keeping.isdisjoint(references)
        if any(x.callee in keeping for x in module.functions[name].instructions())
    }:
        keeping |= callers
    lines = list(module.lines)
    for name in keeping - nests:
        _Guard(module, module.functions[name], keeping, lines).insert()
    return "\n".join([*lines, _HELPERS])


def _release(writes: bool = True, spared: str = "false") -> str:
    return f"call void @cgra.release(i1 {spared}, i1 {str(writes).lower()})"


class _Guard:
    def __init__(
        self, module: Module, function: Function, keeping: set[str], lines: list[str]
    ) -> None:
        self.module, self.function, self.keeping, self.lines = module, function, keeping, lines
        self.flow = Flow(function)
        self.before_loops: dict[str, bool] = {}  # by the block before each, whether it writes
        self.in_loops: set[str] = set()
        for loop in self.flow.loops:
            self._find_plain_loops(loop)

    def _find_plain_loops(self, loop: NaturalLoop) -> None:
        blocks, entries = self.function.blocks, self.flow.entries(loop)
        used = [
            x for label in loop.blocks for x in blocks[label].instructions if self._uses_memory(x)
        ]
        is_plain = all(x.callee not in self.keeping for x in used)
        if is_plain and all(blocks[label].terminator.op == "br" for label in entries):
            self.in_loops.update(loop.blocks)
            writes = any(x.op != "load" for x in used)
            for label in entries if used else ():
                self.before_loops[label] = writes or self.before_loops.get(label, False)
            return
        for child in loop.children:
            self._find_plain_loops(child)

    def _uses_memory(self, instruction: Instruction) -> bool:
        if instruction.op not in _ON_MEMORY or has_no_effect(instruction):
            return False
        listing = self.module.listing
        declared = listing.functions.get(f"@{instruction.callee}")
        groups = re.findall(
            r"#\d+", f"{instruction.text} {declared.header.after if declared else ''}"
        )
        return not any("memory(none)" in listing.attributes.get(group, ()) for group in groups)

    def insert(self) -> None:
        holding, pending = {self.flow.order[0]}, [self.flow.order[0]]
        pending += (x for x in self.flow.order if self._visit(x, False, {}))
        code: dict[int, list[str]] = {}
        for label in pending:
            if self._visit(label, label in holding, {}):
                pending += (x for x in self.flow.successors[label] if x not in holding)
                holding.update(self.flow.successors[label])
        for label in self.flow.order:
            self._visit(label, label in holding, code)
        first = next(x for x in self.function.instructions() if x.op != "alloca")
        opening = [
            "%cgra.spared = load i1, ptr @cgra.expected",
            "store i1 false, ptr @cgra.expected",
        ]
        code[first.line] = [*opening, *code.get(first.line, [])]
        for line, added in code.items():
            self.lines[line] = "".join(f"  {x}\n" for x in added) + self.lines[line]

    def _visit(self, label: str, holds: bool, code: dict[int, list[str]]) -> bool:
        """Whether the GPU may hold something after a block. `code` gets what precedes its lines."""
        instructions = self.function.blocks[label].instructions
        for instruction in () if label in self.in_loops else instructions:
            added: list[str] = []
            if instruction.callee in self.keeping:
                added += [_release()] * (holds and " byval(" in instruction.text)
                is_ours = instruction.callee in self.module.functions
                added += ["store i1 true, ptr @cgra.expected"] * is_ours
                holds = True
            elif holds and instruction.op in _LEAVING:
                added = self._on_leaving()
            elif holds and self._uses_memory(instruction):
                touch = self._touch(instruction)
                added, holds = ([_release()], False) if touch is None else (touch, True)
            code[instruction.line] = added
        if holds and label in self.before_loops:
            code[instructions[-1].line] = [_release(self.before_loops[label])]
            return not self.before_loops[label]
        return holds

    def _touch(self, access: Instruction) -> list[str] | None:
        """None if it is not known which bytes it reaches."""
        if access.op not in ("load", "store") or not access.understood or access.flags:
            return None
        writes = access.op == "store"
        pointer = split_list(split_result(access.text)[1])[0][1]
        source = self.function.definitions.get(access.operands[-1].name)
        if source and any(x.startswith(OUT_SLOT) for x in source.mentions):
            return []
        size = (access.operands[0].type if writes else access.type).size
        return [f"call void @cgra.touch({pointer}, i64 {size}, i1 {str(writes).lower()})"]

    def _on_leaving(self) -> list[str]:
        """What lies in its frame must come back before another call uses that memory."""
        code = [_release(spared="%cgra.spared")]
        entry = self.flow.order[0]
        for slot in (x for x in self.function.instructions() if x.op == "alloca"):
            count = slot.operands[0].bits if slot.operands else 1
            if not slot.understood or slot.block != entry or count is None:
                return [_release()]
            size = slot.element.size * count
            code.append(f"call void @cgra.touch(ptr {slot.name}, i64 {size}, i1 true)")
        is_copied = any(
            "byval" in x for given in self.function.parameters for x in given.attributes
        )
        return [_release()] if is_copied else code
