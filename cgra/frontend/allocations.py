"""Moves a buffer that each iteration allocates and frees out of the loop, so that it is a nest."""

from cgra.llvm.flow import NaturalLoop
from cgra.llvm.module import Function, Instruction, Operand
from cgra.llvm.reader import read_module
from cgra.llvm.sites import Site, find_sites

_FREES = {
    "malloc": ("free",),
    "calloc": ("free",),
    "_Znwm": ("_ZdlPv", "_ZdlPvm"),
    "_Znam": ("_ZdaPv", "_ZdaPvm"),
}
# Where malloc has failed, `new` is asked as the program would have, and throws.
_HELPERS = """
define internal ptr @__cgra_new(ptr %block, i64 %size) alwaysinline {
  %failed = icmp eq ptr %block, null
  br i1 %failed, label %throw, label %done
throw:
  call ptr @_Znwm(i64 %size)
  unreachable
done:
  ret ptr %block
}
"""
_DECLARATIONS = {
    "@malloc": "declare noalias ptr @malloc(i64)",
    "@free": "declare void @free(ptr)",
    "@_Znwm": "declare ptr @_Znwm(i64)",
}


def hoist_allocations(text: str, measured: str | None) -> str | None:
    """None if there is no such buffer. The result needs optimising."""
    module = read_module(text)
    if module.functions.keys() & {*_FREES, "free"}:
        return None
    lines, moved = list(module.lines), set[Instruction]()
    pending = find_sites(module, measured)
    for site in pending:
        pending += site.children
        for call in site.instructions():
            if call.callee in _FREES and call not in moved and _is_scratch(call, site):
                _hoist(call, site, lines, f"%cgra.buffer{len(moved)}")
                moved.add(call)
    lines += [line for name, line in _DECLARATIONS.items() if name not in module.listing.functions]
    return "\n".join([*lines, _HELPERS]) if moved else None


def _is_fixed(operand: Operand, function: Function, loop: NaturalLoop) -> bool:
    definition = function.definitions.get(operand.name)
    return operand.bits is not None or (
        bool(operand.name) and not (definition and definition.block in loop.blocks)
    )


def _is_scratch(call: Instruction, site: Site) -> bool:
    """Whether its size never changes, and nothing but this iteration sees it."""
    function, loop = site.owner, site.loop
    if call.op != "call" or function.is_given_away(call.name):
        return False
    users = function.derived_users(call.name)
    calls = [user for user in users if user.op in ("call", "invoke")]
    frees = [user for user in calls if user.op == "call" and user.callee in _FREES[call.callee]]
    merges = (
        x
        for x in users
        if x.op in ("phi", "select") and any(x.name == y.operands[0].name for y in frees)
    )
    others = (x for merge in merges for x in merge.operands[merge.op == "select" :])
    return (
        bool(frees)
        and all(_is_fixed(size, function, loop) for size in call.operands)
        and all(user in frees or user.callee.startswith("llvm.") for user in calls)
        and all(user.block in loop.blocks for user in users)
        and not any(user.op == "phi" and user.block == loop.header for user in users)
        and all(other.name == call.name or other.bits == 0 for other in others)
        and len(site.flow.entries(loop)) == 1
    )


def _hoist(call: Instruction, site: Site, lines: list[str], name: str) -> None:
    function, flow = site.owner, site.flow
    first, *rest = (size.name or str(size.bits) for size in call.operands)
    size, (preheader,) = f"{name}.size", flow.entries(site.loop)
    end = function.blocks[preheader].terminator.line
    product = f"call i64 @llvm.umul.fix.sat.i64(i64 {first}, i64 {rest[0] if rest else 1}, i32 0)"
    computed = product if rest else f"add i64 {first}, 0"
    lines[end] = f"  {size} = {computed}\n  {name} = call ptr @malloc(i64 {size})\n{lines[end]}"
    place = f", !dbg {call.metadata('dbg')}" * bool(call.metadata("dbg"))
    own = (
        f"call ptr @__cgra_new(ptr {name}, i64 {size})"
        if call.callee[0] == "_"
        else f"getelementptr i8, ptr {name}, i64 0"
    )
    code = [f"  {call.name} = {own}{place}"]
    if call.callee == "calloc":
        code += [
            f"  {name}.failed = icmp eq ptr {name}, null",
            f"  {name}.zeros = select i1 {name}.failed, i64 0, i64 {size}",
            f"  call void @llvm.memset.p0.i64(ptr align 16 {name}, i8 0, "
            f"i64 {name}.zeros, i1 false){place}",
        ]
    lines[call.line] = lines[call.line].replace(f"  {call.text}", "\n".join(code))
    for user in function.derived_users(call.name):
        if user.callee in _FREES[call.callee]:
            lines[user.line] = lines[user.line].replace(f"  {user.text}", "")
    for label in flow.exits(site.loop):
        opening = next(
            x for x in function.blocks[label].instructions if x.op not in ("phi", "landingpad")
        )
        lines[opening.line] = f"  call void @free(ptr {name})\n{lines[opening.line]}"
