"""What IR from cgra-translate needs on the host, beyond other IR for x86-64.

Machine code fills its own `va_list`, leaves the upper half of an `int` result as it falls, and
imports whatever its libraries have. `cgra/codegen/host/x86.c` is the other half of this.
"""

import re
from pathlib import Path

from cgra.arch.errors import InputError
from cgra.llvm.listing import Call, Function, Listing

WHOLE_PROGRAM = '"cgra-whole-program"'  # on main: an import that the host lacks is no error
_FORMATTED = re.compile(
    r"@(?:__(?:isoc\d\d_)?)?(v?)(?:\w*?(w?)(printf|scanf)|err|warn|syslog|error).*"
)
# These call back for an int, or have other defaults in musl.
_ADAPTED = re.compile(r"@(qsort(_r)?|[blt]search|[lt]find|tdelete|setlocale)")
# Their structures have another layout in musl.
_BY_LIBRARY = re.compile(r"@(reg(comp|exec|error|free)|\w*utx?ent|sched_[gs]etparam)")
_HELPERS = """
declare ptr @__cgra_x86_list(ptr, i32 signext, ptr)
declare ptr @__cgra_x86_order(ptr, i32 signext, i32 signext, i32 signext, i32 signext, ...)
"""


def adapt_translation(
    listing: Listing, path: Path, defined: set[str], unportable: str
) -> dict[str, str]:
    """Adapt the calls, and give the new names of imports. `unportable` matches some of those."""
    renames, unknown = {}, set()
    for function in listing.definitions():
        for index, call in reversed(list(function.calls())):
            marks = listing.attributes_of(call)
            unknown.update([call.callee] * ('"x86-unknown"' in marks))
            if call.callee not in defined and (found := _FORMATTED.fullmatch(call.callee)):
                kind = 2 * (found[3] == "scanf") + bool(found[2])
                if found[1]:
                    _flatten_list(function, index, call, kind)
                elif '"x86-unordered"' in marks:
                    _order_arguments(function, index, call, kind)
    main = listing.functions.get("@main")
    is_whole = bool(main and main.body)
    for name in (function.header.callee for function in listing.declarations()):
        if name in unknown and name in defined:
            raise InputError(
                f"{path}: it calls {name[1:]} without knowing its type; "
                "translate it again with a --signature for that"
            )
        is_foreign = re.match(unportable, name) or _BY_LIBRARY.fullmatch(name)
        if name in defined:
            continue
        if name in unknown or (is_whole and is_foreign):
            renames[name] = f"@x86.{name[1:]}"  # which nothing defines
        elif is_whole and _ADAPTED.fullmatch(name):
            renames[name] = f"@__cgra_x86_{name[1:]}"
    if main and is_whole:
        listing.set_attributes(main.header, [*listing.attributes_of(main.header), WHOLE_PROGRAM])
    listing.add_functions(_HELPERS)
    return renames


def _flatten_list(function: Function, index: int, call: Call, kind: int) -> None:
    """The host's `va_list` is a pointer to consecutive words."""
    name, (format_, list_) = f"%cgra.list.{index}", call.arguments[-2:]
    call.arguments[-1] = f"ptr {name}"
    helper = f"  {name} = call ptr @__cgra_x86_list({format_}, i32 {kind}, {list_})"
    function.body[index : index + 1] = [helper, str(call)]


def _order_arguments(function: Function, index: int, call: Call, kind: int) -> None:
    """The call passes its integer registers, its floats and its stack, which the format mixes."""
    fixed = call.before[call.before.index("(") :].count(",")
    rest, name = call.arguments[fixed:], f"%cgra.words.{index}"
    floats = [at for at, argument in enumerate(rest) if argument.startswith("double ")]
    counts = ", ".join(f"i32 {count}" for count in (kind, floats[0], len(floats), len(rest)))
    arguments = ", ".join([call.arguments[fixed - 1], counts, *rest])
    lines = [f"  {name} = call ptr (ptr, i32, i32, i32, i32, ...) @__cgra_x86_order({arguments})"]
    for at in range(len(rest)):
        lines.append(f"  {name}.{at}.at = getelementptr i64, ptr {name}, i64 {at}")
        lines.append(f"  {name}.{at} = load i64, ptr {name}.{at}.at")
    call.arguments[fixed:] = [f"i64 {name}.{at}" for at in range(len(rest))]
    function.body[index : index + 1] = [*lines, str(call)]
