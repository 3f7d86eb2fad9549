"""Computes 64-bit integers in halves, for PEs with 32-bit words.

Fixed-point code multiplies two words into a long one, perhaps sums those, and shifts the result
back. Addresses need none of this: they stay within a word.
"""

from collections.abc import Sequence
from dataclasses import replace

from cgra.nest.build import Substitution, all_of, any_of, cast, make, op, resize, select
from cgra.nest.edit import invariants, resolver, rewrite_nest, roots, with_loops
from cgra.nest.tree import Carried, Load, Loop, Nest, Statement, Store, accesses, loops
from cgra.nest.value import I32, I64, Value, const, symbol, symbols_of, walk

Halves = tuple[Value, Value]  # the low one first
_EXTREMES = {"smin": "slt", "smax": "slt", "umin": "ult", "umax": "ult"}


def split_long_words(nest: Nest) -> Nest:
    everything = loops([nest.loop])
    counted = invariants(nest) | {loop.counter for loop in everything}
    steering = [access.address for access in accesses([nest.loop])]
    steering += [loop.count for loop in everything if loop.count]
    kept = set(walk(steering))
    data = (x for x in walk(roots([nest.loop])) if x.type == I64 and x not in kept)
    if not any(x.op in ("mul", "shl") and not x.symbols <= counted for x in data):
        return nest
    whole = symbols_of(steering) | nest.pointers
    joined: dict[Value, Value] = {}
    loop = with_loops(nest.loop, lambda inner: _in_halves(inner, whole, joined))
    nest = rewrite_nest(replace(nest, loop=loop), resolver(joined))
    splitter = _Splitter(counted, invariants(nest))
    return replace(rewrite_nest(nest, splitter.lowered), outputs=nest.outputs)


def _joined(low: Value, high: Value) -> Value:
    return op("or", op("shl", cast("zext", high, I64), 32), cast("zext", low, I64))


def _cut(value: Value) -> Halves:
    return cast("trunc", value, I32), cast("trunc", op("lshr", value, 32), I32)


def _in_halves(loop: Loop, whole: frozenset[Value], joined: dict[Value, Value]) -> Loop:
    """With two loads, stores or carried values for each long one."""

    def fresh(old: Value) -> Halves:
        halves = symbol(I32, old.name), symbol(I32, old.name)
        joined[old] = _joined(*halves)
        return halves

    body: list[Statement] = []
    for statement in loop.body:
        if (
            isinstance(statement, Load | Store)
            and statement.value.type == I64
            and statement.value not in whole
        ):
            halves = (fresh if isinstance(statement, Load) else _cut)(statement.value)
            body += [
                replace(statement, value=half, address=op("add", statement.address, 4 * n))
                for n, half in enumerate(halves)
            ]
        else:
            body.append(statement)
    carried: list[Carried] = []
    for old in loop.carried:
        if old.value.type != I64 or {old.value, old.result} & whole:
            carried.append(old)
        else:
            carried += map(
                Carried, fresh(old.value), _cut(old.init), _cut(old.next), fresh(old.result)
            )
    return replace(loop, body=tuple(body), carried=tuple(carried))


class _Splitter:
    """`counted` are the symbols that are no data, and of those the host computes with `fixed`."""

    def __init__(self, counted: frozenset[Value], fixed: frozenset[Value]) -> None:
        self.counted, self.fixed = counted, fixed
        self.change, self.halves = Substitution(), dict[Value, Halves]()

    def lowered(self, root: Value) -> Value:
        known = self.change.known
        for value in walk([root], lambda x: x in known or x.symbols <= self.counted):
            args = tuple(known.get(arg, arg) for arg in value.args)
            known[value] = make(value.op, value.type, args) if args else value
            if value.type == I64 and (halves := self._computed(value)):
                self.halves[value] = halves
            elif (
                args
                and value.args[0].type == I64
                and not all(x.symbols <= self.counted for x in args)
            ):
                known[value] = self._read(value) or known[value]
        return known.get(root, root)

    def _of(self, value: Value) -> Halves:
        if value.op in ("sext", "zext") or (
            value.symbols <= self.counted and not value.symbols <= self.fixed
        ):
            narrow = self.lowered(value.args[0] if value.op in ("sext", "zext") else value)
            low = resize(narrow, I32, value.op != "zext")
            return low, const(I32, 0) if value.op == "zext" else op("ashr", low, 31)
        return self.halves.get(value) or _cut(self.change.known.get(value, value))

    def _read(self, value: Value) -> Value | None:
        """What a word or a condition takes from long values."""
        if value.op == "trunc":
            return cast("trunc", self._of(value.args[0])[0], value.type)
        if value.op in ("eq", "ne", "slt", "sle", "ult", "ule") and any(
            x in self.halves for x in value.args
        ):
            return _compare(value.op, *map(self._of, value.args))
        return None

    def _computed(self, value: Value) -> Halves | None:
        name = value.op
        if name == "select":
            return _select(self.lowered(value.args[0]), *map(self._of, value.args[1:]))
        if len(value.args) != 2:
            return None
        a, b = map(self._of, value.args)
        if name in ("and", "or", "xor"):
            return op(name, a[0], b[0]), op(name, a[1], b[1])
        if name in ("add", "sub"):
            low = op(name, a[0], b[0])
            carry = op("ult", low, a[0]) if name == "add" else op("ult", a[0], b[0])
            return low, op(name, op(name, a[1], b[1]), cast("zext", carry, I32))
        if name in _EXTREMES:
            return _select(_compare(_EXTREMES[name], a, b), *((a, b) if "min" in name else (b, a)))
        if name == "mul":
            return _product(a, b)
        return _shifted(name, a, b[0]) if name in ("shl", "lshr", "ashr") else None


def _select(condition: Value, a: Sequence[Value], b: Sequence[Value]) -> Halves:
    return select(condition, a[0], b[0]), select(condition, a[1], b[1])


def _compare(name: str, a: Halves, b: Halves) -> Value:
    if name in ("eq", "ne"):
        return (all_of if name == "eq" else any_of)(op(name, a[0], b[0]), op(name, a[1], b[1]))
    return select(
        op("eq", a[1], b[1]), op(f"u{name[1:]}", a[0], b[0]), op(f"{name[0]}lt", a[1], b[1])
    )


def _product(a: Halves, b: Halves) -> Halves:
    """From four products of 16-bit parts (Warren, "Hacker's Delight", 8-2)."""
    is_signed = all(high is op("ashr", low, 31) for low, high in (a, b))
    shift = "ashr" if is_signed else "lshr"
    (a0, a1), (b0, b1) = ((op("and", x, 0xFFFF), op(shift, x, 16)) for x in (a[0], b[0]))
    middle = op("add", op("mul", a1, b0), op("lshr", op("mul", a0, b0), 16))
    other = op("add", op("mul", a0, b1), op("and", middle, 0xFFFF))
    high = op("add", op("add", op("mul", a1, b1), op(shift, middle, 16)), op(shift, other, 16))
    crossed = op("add", op("mul", a[0], b[1]), op("mul", a[1], b[0]))
    return op("mul", a[0], b[0]), high if is_signed else op("add", high, crossed)


def _shifted(name: str, value: Halves, amount: Value) -> Halves:
    (low, high), zero = value, const(I32, 0)
    within, is_far = op("and", amount, 31), op("ne", op("and", amount, 32), 0)

    def spilt(back: str, word: Value) -> Value:
        """In two steps, since a shift by 32 would be one by 0."""
        return op(back, op(back, word, 1), op("xor", within, 31))

    if name == "shl":
        moved = op("shl", low, within)
        return _select(
            is_far, (zero, moved), (moved, op("or", op("shl", high, within), spilt("lshr", low)))
        )
    moved, sign = op(name, high, within), op("ashr", high, 31) if name == "ashr" else zero
    return _select(
        is_far, (moved, sign), (op("or", op("lshr", low, within), spilt("shl", high)), moved)
    )
