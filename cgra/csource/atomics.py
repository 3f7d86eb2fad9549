"""Atomic accesses and fences, as the built-ins that gcc and clang share."""

from collections.abc import Callable

from cgra.csource import types
from cgra.csource.expressions import Expr, call, cast
from cgra.csource.integers import held
from cgra.csource.types import VOID, pointer
from cgra.csource.unit import Unit
from cgra.llvm.module import Instruction, Operand
from cgra.nest.tree import Unsupported

_ORDERINGS = {"unordered": "relaxed", "monotonic": "relaxed"}
_FETCHES = ("add", "sub", "and", "or", "xor", "nand")
_UPDATES = {
    **{"fadd": "old + value", "fsub": "old - value", "xchg": "value"},
    **{"fmax": "__builtin_fmax(old, value)", "fmin": "__builtin_fmin(old, value)"},
    **dict.fromkeys(("max", "umax"), "old > value ? old : value"),
    **dict.fromkeys(("min", "umin"), "old < value ? old : value"),
}


def atomic(unit: Unit, access: Instruction, value_of: Callable[[Operand], Expr]) -> Expr:
    op, words = access.op, access.orderings or sorted(access.flags & {"acquire", "release"})
    word = words[0] if len(words) == 1 else "seq_cst"
    order = Expr(f"__ATOMIC_{_ORDERINGS.get(word, word).upper()}", types.INT)
    if op == "fence":
        return call("__atomic_thread_fence", VOID, order)
    address, *others = access.operands[::-1] if op == "store" else access.operands
    kind = others[0].type if others else access.type
    if kind.bits > 64:
        raise Unsupported("an atomic operation on more than 64 bits needs another library")
    type_ = types.scalar(kind, not access.flags & {"umax", "umin"})
    place = cast(value_of(address), pointer(type_))
    values = [held(value_of(operand), kind, type_) for operand in others]
    if op == "cmpxchg":
        return call("__sync_val_compare_and_swap", type_, place, *values)
    if op != "atomicrmw":
        return call(f"__atomic_{op}_n", type_ if op == "load" else VOID, place, *values, order)
    (update,) = access.flags - {"volatile"}
    if update in _FETCHES:
        return call(f"__atomic_fetch_{update}", type_, place, *values, order)
    if update not in _UPDATES:
        raise Unsupported("C has no such atomic operation")
    helper = unit.inline(
        f"atomic_{update}",
        type_,
        {"p": pointer(type_), "value": type_},
        type_.declare("old;"),
        type_.declare("new;"),
        "__atomic_load(p, &old, __ATOMIC_RELAXED);",
        f"do new = {_UPDATES[update]};",
        "while (!__atomic_compare_exchange(p, &old, &new, 0, __ATOMIC_SEQ_CST, 0));",
        "return old;",
    )
    return call(helper, type_, place, *values)
