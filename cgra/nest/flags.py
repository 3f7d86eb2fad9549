"""What LLVM promises about a value, kept in the name of its operation: "add nsw".

Such values exist only between `cgra.lift` and scalar evolution, which uses the promises and drops
them. The same sum can then be promised not to wrap on one path and be free to on another.
Two more operations live as briefly: "freeze", and "undef", which has no operands.
"""

from collections.abc import Iterable

from cgra.nest.build import make
from cgra.nest.value import Type, Value, intern

NO_WRAP = frozenset({"nsw", "nuw"})


def flagged(name: str, type_: Type, args: tuple[Value, ...], flags: Iterable[str]) -> Value:
    promises = sorted(flags)
    if not promises or all(arg.is_const for arg in args):
        return make(name, type_, args)
    return intern(" ".join([name, *promises]), type_, args)


def name_of(value: Value) -> str:
    return value.op.partition(" ")[0]


def flags_of(value: Value) -> frozenset[str]:
    return frozenset(value.op.split()[1:])


def undefined(type_: Type) -> Value:
    return intern("undef", type_, ())


def frozen(value: Value) -> Value:
    return value if value.op in ("const", "symbol") else intern("freeze", value.type, (value,))
