"""Writes the addresses and indices of an epilogue in terms of one position in the range.

gcc works out where an epilogue resumes several times over: in 32 and in 64 bits, from either end of
the loop, and once for each array. So equal addresses look different. Each rewriting here is a
guess, and comes with a claim that Z3 must prove.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

from cgra.analysis.conditions import is_rounded
from cgra.analysis.scope import ValueScope
from cgra.nest.build import cast, op, resize, word
from cgra.nest.poly import Poly
from cgra.nest.tree import Access, Load, Loop, Statement, Store
from cgra.nest.value import I1, I64, Value, symbol, walk
from cgra.passes.devectorise.reroll import slope

_MAX_DEPTH = 12

# Gives the constant that a polynomial may be.
Guess = Callable[[Poly], int]


def is_widened(value: Value) -> bool:
    """Whether it is LLVM's way to extend the low half of a word."""
    shifts = (value.op, value.args[0].op) if value.args else ()
    return shifts == ("ashr", "shl") and value.args[1] is value.args[0].args[1] is word(32)


@lru_cache(maxsize=1 << 10)
def _unrounded_atom(atom: Value, depth: int) -> Poly:
    inner = atom.args[0] if atom.op in ("sext", "zext") else atom
    if not depth or not inner.args:
        return ValueScope().residue(inner)
    if inner.op in ("and", "lshr") and inner.args[1].is_const:
        is_extension = inner.op == "and" and inner.args[1].bits == 0xFFFFFFFF
        return unrounded(Poly.of(inner.args[0]), depth - 1) if is_extension else Poly()
    if is_widened(inner):
        return unrounded(Poly.of(inner.args[0].args[0]), depth - 1)
    if inner.op == "select":
        arms = (unrounded(ValueScope().residue(arm), depth - 1) for arm in inner.args[1:])
        return min(arms, key=lambda arm: (len(arm.terms) - bool(arm.offset), arm.offset))
    poly = ValueScope().residue(op("add", *inner.args) if inner.op == "or" else inner)
    return poly if poly == Poly.of(atom) else unrounded(poly, depth - 1)


def unrounded(poly: Poly, depth: int = _MAX_DEPTH) -> Poly:
    """What it would be if nothing wrapped, and the vector loops before it had done nothing."""
    return poly.replace({x: _unrounded_atom(x, depth) for x in poly.atoms if x.args})


@lru_cache(maxsize=1 << 10)
def _line(address: Value, counter: Value) -> tuple[Poly, Poly]:
    poly = Poly.of(address)
    return poly.replace({counter: 0}), poly.coefficient(counter)


@lru_cache(maxsize=1 << 12)
def _is_near(address: Value, model: Value, counter: Value, origin: Poly | None) -> bool:
    """Whether, rounding aside, it is at a fixed distance from the model's address at `origin`."""
    first, step = _line(model, counter)
    gap = unrounded(Poly.of(address) - first - step * (origin or 0))
    index, remainder = gap.divide(unrounded(step) or step)
    return not remainder.degree and (origin is None or not index.degree)


class Positions:
    """Rewrites accesses as those of the template's `models`, in iterations near one `position`.

    The position is its `origin` plus the iterations `done`. If that is a symbol, it is at least 0.
    """

    def __init__(
        self, models: Sequence[Access], counter: Value, position: Poly, is_symbolic: bool
    ) -> None:
        self.models, self.counter, self.position = models, counter, position
        self.origin = unrounded(position)
        self.claims: list[Value] = []
        self.done, self.meaning = position - self.origin, dict[Value, Poly]()
        if is_symbolic and self.done:
            self.claims.append(op("sle", word(0), self.done.value()))
            self.claims.append(op("slt", self.done.value(), 1 << 48))
            self.meaning[symbol(I64, "done")] = self.done
            self.done = Poly.of(*self.meaning)

    def rewritten(self, statement: Statement, guess: Guess) -> Statement:
        if not isinstance(statement, Load | Store):
            return statement
        for model in self.models:
            if not _is_near(statement.address, model.address, self.counter, self.origin):
                continue
            first, step = _line(model.address, self.counter)
            distance = Poly.of(statement.address) - first - step * self.position
            gap, remainder = distance.divide(step)
            if remainder and step.degree:
                continue
            gap, unit = (distance, Poly.of(1)) if remainder else (gap, step)
            ahead = guess(gap)
            self.claims.append(op("eq", (gap - gap.offset).value(), ahead - gap.offset))
            address = first + step * (self.origin + self.done) + unit * ahead
            return replace(statement, address=address.value())
        return statement

    def indices(
        self, values: Sequence[Value], sizes: frozenset[Value], guess: Guess
    ) -> dict[Value, Value]:
        """What the positions in the values are, for where an index is computed with."""

        def is_position(value: Value) -> bool:
            is_whole = value.op in ("and", "select") and value.type != I1
            return is_whole and value.symbols <= sizes and is_rounded(value)

        found = {}
        parts = [*values, *(arg for value in walk(values, is_position) for arg in value.args)]
        for value in dict.fromkeys(filter(is_position, parts)):
            # What is left of the range after a rounded count is small, and known in each case.
            is_rest = value.op == "and" and (value.args[1].signed >= 0 or is_rounded(value.args[0]))
            wide = Poly.of(resize(value, I64, signed=True))
            base = unrounded(wide)
            gap = wide - base - (self.position - self.origin) * (not is_rest)
            self.claims.append(op("eq", gap.value(), guess(gap)))
            index = base + self.done * (not is_rest) + guess(gap)
            found[value] = cast("trunc", index.value(), value.type)
        return found


def first_position(
    body: Sequence[Statement], models: Sequence[Access], counter: Value, guess: Guess
) -> Poly | None:
    """The earliest iteration in which some of the statements would be the template's."""
    anchor = max(models, key=lambda model: isinstance(model, Store))
    first, step = _line(anchor.address, counter)
    found = []
    for access in body:
        if isinstance(access, type(anchor)):
            index, remainder = (Poly.of(access.address) - first).divide(step)
            if not remainder and _is_near(access.address, anchor.address, counter, None):
                found.append(index)
    simplest = min((len(unrounded(x - x.offset).atoms) for x in found), default=0)
    found = [x for x in found if len(unrounded(x - x.offset).atoms) == simplest]
    return min(found, key=guess, default=None)


def aligned(loop: Loop, models: Sequence[Access], counter: Value) -> tuple[Loop, list[Value]]:
    """The loop with all its accesses starting from one position, and the claims that this takes."""

    def guess(poly: Poly) -> int:
        return unrounded(poly).offset

    steps = {x: slope(x, loop.counter) for x in loop.body if isinstance(x, Load | Store)}
    firsts = {
        access: replace(access, address=(Poly.of(access.address) - step * loop.counter).value())
        for access, step in steps.items()
        if step
    }
    position = first_position([*firsts.values()], models, counter, guess)
    if position is None:
        return loop, []
    positions, body = Positions(models, counter, position, is_symbolic=False), list(loop.body)
    for access, first in firsts.items():
        moved = positions.rewritten(first, guess)
        assert isinstance(moved, Load | Store)
        address = steps[access] * loop.counter + moved.address
        body[body.index(access)] = replace(access, address=address.value())
    return replace(loop, body=tuple(body)), positions.claims
