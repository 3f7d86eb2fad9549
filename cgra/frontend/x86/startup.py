"""The file's constructors and destructors, as the module's own."""

import re
from collections.abc import Iterator
from itertools import groupby

from cgra.arch.errors import InputError
from cgra.frontend.x86.data import global_name
from cgra.frontend.x86.decode import Decoder, Instruction
from cgra.frontend.x86.flow import Flow, Routes
from cgra.frontend.x86.layout import Routine

# The C runtime's routines serve only the runtime, and the host has its own.
_RUNTIME_NAMES = re.compile(
    r"frame_dummy|__do_global_[cd]tors_aux|__do_(init|fini)|init_cacheinfo|check_stdfiles_vtables"
)
# Their instructions, for stripped files: _init and _fini of glibc and of musl, and gcc's two
# routines by their test of the table of transactional clones. HOOK fetches one of _HOOKS.
# With -ffast-math there is one more, which has the processor flush subnormal numbers to zero.
_RUNTIME_CODE = re.compile(
    r"^(SUB (HOOK TEST JZ CALL )?ADD|PUSH POP|STMXCSR OR LDMXCSR) RET$|"
    r"(SHR SAR ADD SAR|(LEA LEA|MOV) CMP) JZ HOOK TEST JZ (MOV )?JMP RET"
)
_HOOKS = ("__gmon_start__", "_ITM_registerTMCloneTable", "_ITM_deregisterTMCloneTable")


def own_routines(decoder: Decoder, routines: list[Routine]) -> list[Routine]:
    return [routine for routine in routines if not _is_the_runtimes(decoder, routine)]


def _is_the_runtimes(decoder: Decoder, routine: Routine) -> bool:
    image, address = decoder.image, routine.target.address
    if image.is_object or not image.is_code(address):
        return False
    if _RUNTIME_NAMES.fullmatch(image.name_at(address) or ""):
        return True
    try:
        flow = Flow(decoder)
        blocks = flow.blocks(address, Routes())
        callees = {step.callee for block in blocks for step in block.steps}
        for callee in (x for x in callees if isinstance(x, int) and image.is_code(x)):
            blocks += flow.blocks(callee, Routes())
    except InputError:  # the runtime's always decode, and translating this one will say why not
        return False
    found = {step.instruction.address: step.instruction for x in blocks for step in x.steps}
    words = (_word(found[at]) for at in sorted(found) if found[at].mnemonic != "ENDBR64")
    return _RUNTIME_CODE.search(" ".join(words)) is not None


def _word(instruction: Instruction) -> str:
    """The mnemonic, or HOOK for the load of a hook.

    In an executable, the linker may have put zero for a hook that is absent.
    """
    slots = (x.offset for op in instruction.ops for x in op.inputs if x.space == "ram")
    pointers = filter(None, map(instruction.image.pointers.get, slots))
    is_hook = any(target.region.name in _HOOKS for target in pointers)
    is_absent = instruction.operands in (("EAX", "0x0"), ("RAX", "0x0"))
    mnemonic = instruction.mnemonic
    return "HOOK" if mnemonic == "MOV" and (is_hook or is_absent) else mnemonic


def routine_list(list_name: str, routines: list[tuple[int, str]]) -> Iterator[str]:
    """The IR that lists constructors or destructors, which are given by priority and name.

    LLVM defines no order within a priority, so one function makes the calls of each.
    """
    entries = []
    for priority, group in groupby(routines, lambda routine: routine[0]):
        name = f"@{list_name}.{priority}"
        calls = (f"  call void {global_name(callee)}()" for _, callee in group)
        yield "\n".join([f"define internal void {name}() {{", *calls, "  ret void", "}"])
        entries.append(f"{{ i32, ptr, ptr }} {{ i32 {priority}, ptr {name}, ptr null }}")
    if entries:
        type_ = f"[{len(entries)} x {{ i32, ptr, ptr }}]"
        yield f"@llvm.{list_name} = appending global {type_} [{', '.join(entries)}]"
