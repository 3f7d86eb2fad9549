"""Rewrites a clamped subscript as the unclamped one plus a small correction.

Filters repeat an image's edge with `clamp(x + 1, 0, width - 1)`. As it stands, that could be any
column, and the image would have to be reached in main memory. As `x + 1 + correction` it moves
with the tile, which then needs only a wider halo.
"""

from dataclasses import replace

from cgra.nest.build import op, word
from cgra.nest.poly import Poly
from cgra.nest.tree import Load, Loop, Nest, Statement
from cgra.nest.value import Value
from cgra.transform.aliasing import enter
from cgra.transform.edit import invariants
from cgra.transform.evolve import outermost_scope
from cgra.transform.scope import Scope

_CLAMPS = ("smin", "smax", "umin", "umax")
# In elements. A subscript that can be further from its clamp is better known by the clamp.
_LARGEST_CORRECTION = 16


def split_clamps(nest: Nest) -> Loop:
    """The nest's own loop, if there are none."""
    fixed = invariants(nest)

    def visit(loop: Loop, outer: Scope) -> Loop:
        scope = enter(outer, loop)
        body: list[Statement] = []
        for each in loop.body:
            if isinstance(each, Load):
                each = _load(each, scope, fixed)
            body.append(visit(each, scope) if isinstance(each, Loop) else each)
        return loop if tuple(body) == loop.body else replace(loop, body=tuple(body))

    return visit(nest.loop, outermost_scope(nest))


def _load(load: Load, scope: Scope, fixed: frozenset[Value]) -> Load:
    address = Poly.of(load.address)
    clamped = [atom for atom in address.atoms if _unextended(atom).op in _CLAMPS]
    if not clamped:
        return load
    splitter = _Splitter(scope.assuming(load.guard), fixed)
    sums = {atom: found[0] + found[1] for atom in clamped if (found := splitter.split(atom))}
    return replace(load, address=address.replace(sums).value()) if sums else load


def _unextended(value: Value) -> Value:
    return value.args[0] if value.op in ("sext", "zext") else value


class _Splitter:
    def __init__(self, scope: Scope, fixed: frozenset[Value]) -> None:
        self.scope, self.ranges, self.fixed = scope, scope.ranges, fixed

    def split(self, atom: Value) -> tuple[Poly, Value] | None:
        """An affine part and a correction, whose sum is the atom read as a signed integer."""
        clamp = _unextended(atom)
        unsigned = [clamp] if atom.op == "zext" else []
        unsigned += clamp.args if clamp.op.startswith("u") else ()
        if clamp.op not in _CLAMPS or any(self._may_be_negative(each) for each in unsigned):
            return None
        subscript, limit = sorted(clamp.args, key=lambda each: each.symbols <= self.fixed)
        found = self._parts(self.scope.integer(subscript))
        if found is None or not limit.symbols <= self.fixed:
            return None
        affine, correction = found
        room = self.scope.integer(limit) - affine
        excess = self.ranges.upper(room if clamp.op.endswith("max") else -room)
        if excess > _LARGEST_CORRECTION:
            return None
        return affine, op("s" + clamp.op[1:], correction, room.value())

    def _parts(self, subscript: Poly) -> tuple[Poly, Value] | None:
        """It must move with the counters, and may hold another clamp."""
        moving = [atom for atom in subscript.atoms if not atom.symbols <= self.fixed]
        others = [atom for atom in moving if atom not in self.ranges.counts]
        if not others:
            return (subscript, word(0)) if moving else None
        rest = subscript - others[0]
        found = self.split(others[0]) if rest.symbols <= self.fixed else None
        return found and (found[0] + rest, found[1])

    def _may_be_negative(self, value: Value) -> bool:
        return self.ranges.lower(self.scope.integer(value)) < 0
