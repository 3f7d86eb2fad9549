"""Carried values that only accumulate, so that their updates can be regrouped."""

from dataclasses import dataclass

from cgra.nest.build import ASSOCIATIVE, identity, op, select
from cgra.nest.tree import Carried, Loop, children, loops, operands, statements
from cgra.nest.value import F32, Type, Value, const, walk

_EXACT = ASSOCIATIVE | {"fmin", "fmax"}
_INEXACT = frozenset({"fadd", "fmul"})
_INVERSE = {"sub": "add", "fsub": "fadd"}


@dataclass(frozen=True, eq=False)
class Reduction:
    """`top.result` is `top.init` combined with each term, once an iteration of the term's loop.

    `members` are `top` and the carried values of inner loops that the sum passes through.
    """

    op: str
    top: Carried
    members: tuple[Carried, ...]
    terms: tuple[tuple[Loop, Value], ...]

    @property
    def neutral(self) -> Value:
        return neutral(self.op, self.top.value.type)

    @property
    def rounds_differently(self) -> bool:
        return self.op in _INEXACT


def neutral(name: str, type_: Type) -> Value:
    if not type_.is_float:
        return identity(name, type_)
    one, nan = (0x3F80 << 16, 0x7FC0 << 16) if type_ == F32 else (0x3FF0 << 48, 0x7FF8 << 48)
    return const(type_, {"fadd": 1 << (type_.bits - 1), "fmul": one}.get(name, nan))


def find_reductions(loop: Loop, reassociate: bool) -> list[Reduction]:
    """The reductions that start at `loop`."""
    found = (_reduction(loop, carried, reassociate) for carried in loop.carried)
    return [reduction for reduction in found if reduction]


def contribution(name: str, value: Value, total: Value) -> Value | None:
    """The x for which `value` is `name(total, x)`, where x does not depend on `total`."""
    parts: dict[Value, Value] = {total: neutral(name, total.type)}
    for part in walk([value], lambda v: v is total or total not in v.symbols):
        depends = [total in arg.symbols for arg in part.args]
        args = [parts.get(arg, arg) for arg in part.args]
        if part.op == "select" and depends == [False, True, True]:
            parts[part] = select(*args)
        elif part.op == name and depends in ([True, False], [False, True]):
            own, other = args if depends[0] else args[::-1]
            parts[part] = other if own is parts[total] else op(name, own, other)
        elif _INVERSE.get(part.op) == name and depends == [True, False]:
            parts[part] = op(part.op, *args)
        else:
            return None
    return parts.get(value)


def combining_ops(value: Value, total: Value) -> list[str]:
    on_path = walk([value], lambda part: total not in part.symbols)
    return [_INVERSE.get(part.op, part.op) for part in on_path if part.args and part.op != "select"]


def _reduction(loop: Loop, top: Carried, reassociate: bool) -> Reduction | None:
    hops = hops_of(loop, top)
    if hops is None:
        return None
    members = tuple(dict.fromkeys(carried for _, carried, _, _ in hops))
    names = {name for _, _, value, total in hops for name in combining_ops(value, total)}
    inexact = reassociate or any(member.reassociable for member in members)
    if len(names) != 1 or not names <= (_EXACT | _INEXACT if inexact else _EXACT):
        return None
    name = names.pop()
    terms = []
    for owner, _, value, total in hops:
        term = contribution(name, value, total)
        if term is None:
            return None
        if term is not neutral(name, term.type):
            terms.append((owner, term))
    partial = {member.value for member in members} | {member.result for member in members}
    readers = [term for _, term in terms] + _other_reads(loop, members)
    if any(not partial.isdisjoint(value.symbols) for value in readers):
        return None
    return Reduction(name, top, members, tuple(terms))


def hops_of(loop: Loop, carried: Carried) -> list[tuple[Loop, Carried, Value, Value]] | None:
    """Each step of the sum's way round: its loop, and a value that extends the total before it."""
    hops = []
    total = carried.value
    for inner in children(loop):
        through = [variable for variable in inner.carried if total in variable.init.symbols]
        if not through:
            continue
        inner_hops = hops_of(inner, through[0])
        if len(through) > 1 or inner_hops is None:
            return None
        hops += [(loop, carried, through[0].init, total), *inner_hops]
        total = through[0].result
    return [*hops, (loop, carried, carried.next, total)] if total in carried.next.symbols else None


def _other_reads(loop: Loop, members: tuple[Carried, ...]) -> list[Value]:
    reads = [v for s in statements(loop.body) if not isinstance(s, Loop) for v in operands(s)]
    for inner in loops([loop]):
        reads += [inner.guard, inner.exit, inner.count or inner.exit]
        reads += [v for c in inner.carried if c not in members for v in (c.init, c.next)]
    return reads
