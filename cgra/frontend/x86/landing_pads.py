"""Calls that may throw, as IR.

To the lifted code such a call has three more results: whether it threw, the exception, and the
number that the file's landing pad has for its type. So the two ways out of an `invoke` join again.
"""

from collections.abc import Iterator, Sequence

from cgra.frontend.x86.data import Data
from cgra.frontend.x86.unwinding import Landing

RESUME = "_Unwind_Resume"
# LLVM's own number for the type has to go on with the exception, if the function is inlined.
SELECTOR_SLOT = "%selector.0 = alloca i32"
_EXCEPTION = "{ ptr, i32 }"


def joined_label(name: str) -> str:
    return f"{name[1:]}.both"


def thrown_names(name: str) -> Sequence[str]:
    return [f"{name}.{part}" for part in ("has.thrown", "exception", "number")]


def invoke(
    name: str, call: str, place: str, type_: str, landing: Landing, data: Data
) -> Iterator[str]:
    """The lines that define `name` as the call's result, of that type, and its `thrown_names`."""
    returned, threw, both = f"{name}.returned", f"{name}.threw", f"%{joined_label(name)}"
    result = f"{name}.result = " * (type_ != "void")
    yield f"{result}invoke {call} to label {returned} unwind label {threw}{place}"
    yield from (f"{returned[1:]}:", f"br label {both}", f"{threw[1:]}:")
    types = {own: data.alias(x) if x else "null" for own, x in landing.catches}
    clauses = "".join(f" catch ptr {caught}" for caught in types.values())
    yield f"{name}.pad = landingpad {_EXCEPTION} cleanup{clauses}"
    yield f"{name}.object = extractvalue {_EXCEPTION} {name}.pad, 0"
    yield f"{name}.selector = extractvalue {_EXCEPTION} {name}.pad, 1"
    yield f"store i32 {name}.selector, ptr %selector.0"
    number = "0"
    for own, caught in types.items():
        yield f"{name}.type.{own} = call i32 @llvm.eh.typeid.for.p0(ptr {caught})"
        yield f"{name}.is.{own} = icmp eq i32 {name}.selector, {name}.type.{own}"
        yield f"{name}.as.{own} = select i1 {name}.is.{own}, i32 {own}, i32 {number}"
        number = f"{name}.as.{own}"
    yield from (f"br label {both}", f"{both[1:]}:")
    values = zip(
        thrown_names(name), ("i1", "ptr", "i32"), ("true", f"{name}.object", number), strict=True
    )
    for own_name, own_type, value in values:
        yield f"{own_name} = phi {own_type} [ zeroinitializer, {returned} ], [ {value}, {threw} ]"
    if result:
        yield f"{name} = phi {type_} [ {name}.result, {returned} ], [ zeroinitializer, {threw} ]"


def resume(name: str, exception: str) -> list[str]:
    """The lines that stand for a call of `RESUME`. The last ends the block."""
    return [
        f"{name}.selector = load i32, ptr %selector.0",
        f"{name}.half = insertvalue {_EXCEPTION} poison, ptr {exception}, 0",
        f"{name} = insertvalue {_EXCEPTION} {name}.half, i32 {name}.selector, 1",
        f"resume {_EXCEPTION} {name}",
    ]
