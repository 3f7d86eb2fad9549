"""Rewrites a clamped subscript as the unclamped one plus a small correction.

Filters repeat an image's edge with `clamp(x + 1, 0, width - 1)`. As it stands, that could be any
column, and the image would have to be reached in main memory. As `x + 1 + correction` it moves
with the tile, which then needs only a wider halo.
"""

from dataclasses import replace

from cgra.analysis.aliasing import enter
from cgra.analysis.estimates import LoopStack
from cgra.analysis.ranges import Check, NestAnalyses, Ranges
from cgra.analysis.scope import Demands, ValueScope
from cgra.nest.build import op, word
from cgra.nest.edit import invariants
from cgra.nest.poly import Poly
from cgra.nest.tree import Load, Loop, Statement
from cgra.nest.value import Value
from cgra.passes.simplify.scalar_evolution import outermost_scope

_CLAMPS = ("smin", "smax", "umin", "umax")
# In elements. A subscript that can be further from its clamp is better known by the clamp.
_LARGEST_CORRECTION = 16
_NO_WRAP = "a clamped index does not wrap around"


def split_clamps(facts: NestAnalyses) -> tuple[Loop, list[Check]]:
    """The nest's own loop if it has none. The checks show that no subscript wraps around."""
    nest, ranges = facts.nest, Ranges(facts)

    def visit(path: LoopStack, outer: ValueScope) -> Loop:
        loop = path[-1]
        scope = enter(outer, loop)
        body: list[Statement] = []
        for statement in loop.body:
            if isinstance(statement, Load):
                statement = split(statement, path, scope)
            body.append(
                visit((*path, statement), scope) if isinstance(statement, Loop) else statement
            )
        return loop if tuple(body) == loop.body else replace(loop, body=tuple(body))

    def split(load: Load, path: LoopStack, scope: ValueScope) -> Load:
        address, sums = Poly.of(load.address), {}
        for atom in (atom for atom in address.atoms if _unextended(atom).op in _CLAMPS):
            splitter = _Splitter(scope.assuming(load.guard), invariants(nest))
            found, demands = splitter.split(atom), splitter.demands
            if found and all(ranges.require(x, path, "source", _NO_WRAP) for x in demands):
                sums[atom] = found[0] + found[1]
        return replace(load, address=address.replace(sums).value()) if sums else load

    return visit((nest.loop,), outermost_scope(nest)), list(ranges.checks)


def _unextended(value: Value) -> Value:
    return value.args[0] if value.op in ("sext", "zext") else value


class _Splitter:
    def __init__(self, scope: ValueScope, fixed: frozenset[Value]) -> None:
        self.scope, self.ranges, self.fixed = scope, scope.ranges, fixed
        self.demands: Demands = []

    def split(self, atom: Value) -> tuple[Poly, Value] | None:
        """An affine part and a correction, whose sum is the atom read as a signed integer."""
        clamp = _unextended(atom)
        unsigned = [clamp] if atom.op == "zext" else []
        unsigned += clamp.args if clamp.op.startswith("u") else ()
        if clamp.op not in _CLAMPS or any(self._may_be_negative(operand) for operand in unsigned):
            return None
        subscript, limit = sorted(clamp.args, key=lambda value: value.symbols <= self.fixed)
        found = self._parts(self.scope.integer(subscript, self.demands))
        if found is None or not limit.symbols <= self.fixed:
            return None
        affine, correction = found
        room = self.scope.integer(limit, self.demands) - affine
        if not self._is_small(room if clamp.op.endswith("max") else -room):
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

    def _is_small(self, excess: Poly) -> bool:
        """Only speed rests on it, so offsets and the like are taken not to be negative."""
        only_falls = all(factor < 0 for monomial, factor in excess.terms.items() if monomial)
        return (excess.offset if only_falls else self.ranges.upper(excess)) <= _LARGEST_CORRECTION

    def _may_be_negative(self, value: Value) -> bool:
        return self.ranges.lower(self.scope.integer(value)) < 0
