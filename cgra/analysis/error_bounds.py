"""Running error analysis: how far regrouping can move each value of a nest.

A value's *radius* is a double, computed beside it, that bounds the distance between that value in
any two executions that differ only in the grouping of sums and products. It is 0 for all that does
not depend on one. An integer or a condition has 0 or, if rounding could change it, infinity.

In any order, n additions of numbers whose magnitudes add up to m are off by at most n·u·m, where u
is the unit roundoff, however large n is (Jeannerod and Rump, "Improved error bounds for inner
products in floating-point arithmetic", 2013). Other operations follow interval arithmetic.
"""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

from cgra.analysis.reductions import find_reductions
from cgra.arch import audit
from cgra.nest.build import all_of, any_of, cast, negate, op, select, word
from cgra.nest.tree import Carried, Command, Load, Loop, Nest, Statement, Store, loops
from cgra.nest.value import F32, F64, FALSE, I1, TRUE, Type, Value, const, symbol, walk


def _number(number: float) -> Value:
    return const(F64, int.from_bytes(struct.pack("<d", number), "little"))


_ZERO, _ONE, _TWO, _INFINITY = map(_number, (0, 1, 2, math.inf))
# Twice the unit roundoff, for two executions, and a little for the rounding of the radius itself.
_EPSILON = {F32: _number(1.001 * 2.0**-23), F64: _number(1.001 * 2.0**-52)}
_TINIEST = {F32: _number(2.0**-149), F64: _number(2.0**-1074)}
_LARGEST = {F32: _number(3.4e38), F64: _number(1.79e308)}
_KINDS = {F32: audit.Kind.FLOAT, F64: audit.Kind.DOUBLE}
_TO_WHOLE = ("ffloor", "fceil", "ftrunc", "frint")


class _SumError(NamedTuple):
    """The error terms of a sum whose terms may come in any order."""

    inherited: Value  # the radii of the terms
    additions: Value
    magnitude: Value


@dataclass
class _Inexact:
    """What is known so far to have a radius. It grows until a pass over the nest adds nothing."""

    carried: frozenset[Carried] = frozenset()
    memory: bool = False


def with_error_bounds(nest: Nest, reassociate: bool, is_flagged: bool) -> list[Statement]:
    """The nest's loop, noting the radius of all that it stores and of its outputs.

    `is_flagged` says that the IR let sums be regrouped. Rerolling a vector loop may then have
    regrouped any run of additions.
    """
    reductions = [
        reduction
        for loop in loops([nest.loop])
        for reduction in find_reductions(loop, reassociate)
        if reduction.rounds_differently
    ]
    steps: set[Value] = set()
    for reduction in reductions:
        partial = {part for member in reduction.members for part in (member.value, member.result)}
        ends = [end for member in reduction.members for end in (member.init, member.next)]
        steps.update(step for step in walk(ends) if step.symbols & partial)
    sums = {member for found in reductions if found.op == "fadd" for member in found.members}
    sums |= {value for loop in loops([nest.loop]) for value in loop.carried if value.reassociable}
    inexact = _Inexact()
    while True:
        before, analysis = replace(inexact), _Analysis(steps, sums, is_flagged, inexact)
        body = analysis.body([nest.loop])
        if inexact == before:
            break
    for slot, output in enumerate(nest.outputs):
        if (radius := analysis.radius(output)) is not _ZERO:
            body.append(_note(word(audit.EXPECTED + 8 * slot), output.type, radius, TRUE))
    return body


def _add(*terms: Value) -> Value:
    present = [term for term in terms if term is not _ZERO]
    return reduce(lambda a, b: op("fadd", a, b), present) if present else _ZERO


def _times(a: Value, b: Value) -> Value:
    return _ZERO if _ZERO in (a, b) else op("fmul", a, b)


def _larger(a: Value, b: Value) -> Value:
    return _add(a, b) if _ZERO in (a, b) else op("fmax", a, b)


def _wide(value: Value) -> Value:
    return cast("fpext", value, F64)


def _size(value: Value) -> Value:
    return op("fabs", _wide(value))


def _gap(a: Value, b: Value) -> Value:
    return op("fabs", op("fsub", _wide(a), _wide(b)))


def _is_open(*radii: Value) -> Value:
    """Whether rounding can move any of them."""
    return any_of(*(op("fne", radius, _ZERO) for radius in radii if radius is not _ZERO))


def _doubt(condition: Value) -> Value:
    return select(condition, _INFINITY, _ZERO)


def _in_range(radius: Value, size: Value, type_: Type) -> Value:
    """The radius, unless some execution may overflow or give a NaN."""
    return select(op("flt", _add(size, radius), _LARGEST[type_]), radius, _INFINITY)


def _rounded(value: Value, spread: Value) -> Value:
    """The radius of a result whose exact values lie within `spread` of each other."""
    size = _size(value)
    rounding = _times(_EPSILON[value.type], _add(size, spread))
    return _in_range(_add(spread, rounding, _TINIEST[value.type]), size, value.type)


def _place(address: Value, type_: Type) -> tuple[Value, ...]:
    kind = _KINDS.get(type_, audit.Kind.OTHER)
    return word(audit.PAGE_TABLE), address, word(type_.bytes), word(int(kind))


def _note(address: Value, type_: Type, radius: Value, guard: Value) -> Command:
    return Command("@__cgra_note", (*_place(address, type_), radius), guard=guard)


def _lose_if(condition: Value) -> list[Statement]:
    return [] if condition is FALSE else [Store(word(1), word(audit.LOST), condition)]


class _Analysis:
    def __init__(
        self, steps: set[Value], sums: set[Carried], is_flagged: bool, inexact: _Inexact
    ) -> None:
        self._steps, self._carried_sums = steps, sums
        self._is_flagged, self._inexact = is_flagged, inexact
        self._radii: dict[Value, Value] = {}
        self._sums: dict[Value, _SumError] = {}

    def radius(self, root: Value) -> Value:
        for value in walk([root], self._radii.__contains__):
            if total := self._as_sum(value):
                self._define_sum(value, total)
            else:
                self._radii[value] = self._propagate(value)
        return self._radii[root]

    def body(self, body: Sequence[Statement]) -> list[Statement]:
        analysed: list[Statement] = []
        for statement in body:
            if isinstance(statement, Load):
                analysed += self._load(statement)
            elif isinstance(statement, Store):
                analysed += self._store(statement)
            elif isinstance(statement, Loop):
                analysed += self._loop(statement)
        return analysed

    def _load(self, load: Load) -> list[Statement]:
        radius = _doubt(_is_open(self.radius(load.guard), self.radius(load.address)))
        if not self._inexact.memory:
            self._radii[load.value] = radius
            return [load]
        stored = symbol(F64, "radius")
        self._radii[load.value] = _add(radius, select(load.guard, stored, _ZERO))
        place = _place(load.address, load.value.type)
        return [load, Command("@__cgra_radius_at", place, value=stored)]

    def _store(self, store: Store) -> list[Statement]:
        is_doubtful = _is_open(self.radius(store.guard))
        may_act = any_of(store.guard, is_doubtful)
        radius = _add(self.radius(store.value), _doubt(is_doubtful))
        self._inexact.memory |= radius is not _ZERO
        lost = _lose_if(all_of(may_act, _is_open(self.radius(store.address))))
        return [*lost, _note(store.address, store.value.type, radius, may_act), store]

    def _loop(self, loop: Loop) -> list[Statement]:
        has_open_count = all_of(loop.guard, _is_open(self.radius(loop.count or TRUE)))
        lost = _lose_if(any_of(_is_open(self.radius(loop.guard)), has_open_count))
        # For each carried value, the symbols of what is carried beside it, inside and after.
        beside: dict[Carried, list[tuple[Value, Value]]] = {}
        for carried in loop.carried:
            count = 3 if carried in self._carried_sums else int(carried in self._inexact.carried)
            beside[carried] = [(symbol(F64, "in"), symbol(F64, "out")) for _ in range(count)]
            self._define(carried.value, [inside for inside, _ in beside[carried]])
        body = [*self.body(loop.body), *_lose_if(_is_open(self.radius(loop.exit)))]
        added = []
        for carried, symbols in beside.items():
            starts, nexts = (self._state(carried, end) for end in (carried.init, carried.next))
            if any(part is not _ZERO for part in (*starts, *nexts)):
                self._inexact.carried |= {carried}
            for (inside, after), start, next_ in zip(symbols, starts, nexts, strict=False):
                added.append(Carried(inside, start, next_, after))
            self._define(carried.result, [after for _, after in symbols])
        return [*lost, replace(loop, body=tuple(body), carried=(*loop.carried, *added))]

    def _state(self, carried: Carried, value: Value) -> Sequence[Value]:
        radius = self.radius(value)
        return self._terms(value) if carried in self._carried_sums else [radius]

    def _define(self, value: Value, state: list[Value]) -> None:
        if len(state) == len(_SumError._fields):
            self._define_sum(value, _SumError(*state))
        else:
            self._radii[value] = _add(*state)

    def _define_sum(self, value: Value, total: _SumError) -> None:
        inherited, additions, magnitude = self._sums[value] = total
        reach = _add(magnitude, inherited)
        radius = _add(inherited, _times(_times(additions, _EPSILON[value.type]), reach))
        if self._is_flagged:  # the sign of a zero may change
            radius = _add(radius, _TINIEST[value.type])
        has_order = FALSE if additions is _ONE else op("fle", _TWO, additions)
        moves = any_of(has_order, _is_open(inherited))
        self._radii[value] = select(moves, _in_range(radius, reach, value.type), _ZERO)

    def _terms(self, value: Value) -> _SumError:
        return self._sums.get(value) or _SumError(self._radii[value], _ZERO, _size(value))

    def _as_sum(self, value: Value) -> _SumError | None:
        if not self._is_flagged and value not in self._steps:
            return None
        if value.op in ("fadd", "fsub"):
            a, b = map(self._terms, value.args)
            inherited, additions, magnitude = map(_add, a, b)
            return _SumError(inherited, _add(additions, _ONE), magnitude)
        if value.op == "select" and not self._sums.keys().isdisjoint(value.args):
            condition, then, otherwise = value.args
            if not self._is_choice_of_extreme(value):
                arms = zip(self._terms(then), self._terms(otherwise), strict=True)
                chosen = _SumError(*(select(condition, a, b) for a, b in arms))
                return chosen._replace(inherited=_add(chosen.inherited, self._radii[condition]))
        return None

    @staticmethod
    def _is_choice_of_extreme(value: Value) -> bool:
        condition, *arms = value.args
        return condition.op in ("flt", "fle") and set(condition.args) == set(arms)

    def _propagate(self, value: Value) -> Value:
        radii = [self._radii[arg] for arg in value.args]
        if value.op == "fmul" and value in self._steps:
            return _rounded(value, _spread(value, radii))
        moves = _is_open(*radii)
        if moves is FALSE:
            return _ZERO
        if value.op in ("fneg", "fabs", "fpext"):
            return radii[0]
        if value.op in ("fmin", "fmax"):
            return _larger(*radii)
        if value.op == "select":
            return self._choice(value, *radii)
        if value.op in ("fadd", "fsub", "fmul", "fdiv", "fsqrt", "fptrunc"):
            return select(moves, _rounded(value, _spread(value, radii)), _ZERO)
        if value.op in _TO_WHOLE:
            steps = _steps_between(value.op, value.args[0], radii[0])
            return select(moves, _in_range(steps, _ZERO, value.type), _ZERO)
        return _doubt(all_of(moves, _may_change(value, radii)))

    def _choice(self, value: Value, doubt: Value, first: Value, second: Value) -> Value:
        condition, then, otherwise = value.args
        if self._is_choice_of_extreme(value):
            either = _larger(first, second)
        elif value.type.is_float:
            spread = _add(_gap(then, otherwise), first, second, _TINIEST[value.type])
            either = _rounded(value, spread)
        else:
            either = _INFINITY
        return select(_is_open(doubt), either, select(condition, first, second))


def _spread(value: Value, radii: list[Value]) -> Value:
    """How far the radii of its operands can move an operation's exact result."""
    sizes = [_size(arg) for arg in value.args]
    if value.op == "fmul":
        a, b = map(_add, sizes, radii)
        return _add(_times(a, radii[1]), _times(b, radii[0]))
    if value.op not in ("fdiv", "fsqrt"):
        return _add(*radii)
    least = op("fsub", sizes[-1], radii[-1])
    if value.op == "fsqrt":
        spread = op("fdiv", radii[0], _times(_TWO, op("fsqrt", least)))
    else:
        largest = op("fdiv", _add(sizes[0], radii[0]), least)
        spread = op("fdiv", _add(radii[0], _times(largest, radii[1])), least)
    return select(op("flt", _ZERO, least), spread, _INFINITY)


def _steps_between(rounding: str, value: Value, radius: Value) -> Value:
    """How far apart the whole numbers can be. Near zero, the tiniest covers a change of sign."""
    low, high = (op(rounding, op(name, _wide(value), radius)) for name in ("fsub", "fadd"))
    return _add(
        op("fsub", high, low), select(op("flt", radius, _size(value)), _ZERO, _TINIEST[F64])
    )


def _may_change(value: Value, radii: list[Value]) -> Value:
    """Whether a result without a measure of distance can change, given that an operand moves."""
    if value.op in ("feq", "fne") and value.args[0] is value.args[1]:  # a test for NaN
        return op("feq", radii[0], _INFINITY)
    if value.op in ("feq", "fne", "flt", "fle"):
        return negate(op("flt", _add(*radii), _gap(*value.args)))
    if value.op in ("fptosi", "fptoui"):
        return negate(op("flt", _steps_between("ftrunc", value.args[0], radii[0]), _ONE))
    if value.op in ("and", "or") and value.type == I1:
        decisive = [arg if value.op == "or" else negate(arg) for arg in value.args]
        pairs = zip(decisive, radii, strict=True)
        return negate(any_of(*(all_of(arg, negate(_is_open(radius))) for arg, radius in pairs)))
    return TRUE
