"""Makes two loops of one that takes a row and a column from its counter: `p / w` and `p % w`."""

from dataclasses import replace

from cgra.analysis.aliasing import enter
from cgra.analysis.scope import Demands, ValueScope
from cgra.nest.build import Substitution, cast, op, select
from cgra.nest.edit import Copier, inner_roots, invariants
from cgra.nest.poly import Poly
from cgra.nest.tree import Carried, Loop, Nest, Require, Statement, accesses, children
from cgra.nest.value import FALSE, I64, TRUE, Value, symbol, walk
from cgra.passes.simplify.scalar_evolution import outermost_scope

_DIVISIONS = ("sdiv", "udiv", "srem", "urem")
# Shifts and masks are cheap and often no row and column, so they count only from this width on.
_LEAST_POWER_OF_TWO = 16
_REASON = "a flat index counts whole rows"


def unflatten(nest: Nest) -> Nest:
    fixed, pointers = invariants(nest), set(nest.pointers)

    def visit(loop: Loop, outer: ValueScope) -> Loop:
        scope = enter(outer, loop)
        body = tuple(visit(x, scope) if isinstance(x, Loop) else x for x in loop.body)
        loop = replace(loop, body=body)
        if loop.count is None or not loop.count.symbols <= fixed or loop.exit is not FALSE:
            return loop
        return _Rows(loop, scope, fixed, pointers).split() or loop

    loop = visit(nest.loop, outermost_scope(nest))
    return replace(nest, loop=loop, pointers=frozenset(pointers))


class _Rows:
    def __init__(
        self, loop: Loop, scope: ValueScope, fixed: frozenset[Value], pointers: set[Value]
    ) -> None:
        self.loop, self.scope, self.fixed, self.pointers = loop, scope, fixed, pointers
        self.demands: Demands = []

    def split(self) -> Loop | None:
        loop = self.loop
        indexing = self._divisors([access.address for access in accesses([loop])])
        masks = {width for part, width in indexing.items() if part.op == "and"}
        shifts = {width for part, width in indexing.items() if part.op in ("lshr", "ashr")}
        widths = [w for part, w in indexing.items() if part.op in _DIVISIONS or w in masks & shifts]
        if not widths or loop.group is not None:
            return None
        assert loop.count
        width = min(widths, key=lambda poly: (poly.degree, abs(poly.leading[1])))
        rows, rest = Poly.of(loop.count).divide(width)
        if rest and children(loop):  # the guard for the last row would mask every inner loop
            return None
        if width.constant == 1 or (rows.constant is not None and rows.constant < 2 and not rest):
            return None
        row, column = symbol(I64, f"{loop.counter.name}.row"), symbol(I64, loop.counter.name)
        flat = (width * row + column).value()
        change = Substitution({loop.counter: flat})
        for part, divisor in self._divisors(inner_roots(loop)).items():
            times, left = divisor.divide(width)
            if not left:
                change[part] = cast("trunc", _divided(part, row, column, width, times), part.type)
        acts = op("slt", flat, loop.count) if rest else TRUE
        count = (
            op("udiv", (width + loop.count - 1).value(), width.value()) if rest else rows.value()
        )
        return self._nested(row, count, column, width, change, acts)

    def _divisors(self, roots: list[Value]) -> dict[Value, Poly]:
        """Of the quotients and remainders of the counter itself."""
        counter, found = self.loop.counter, {}
        for part in walk(roots, lambda value: counter not in value.symbols):
            if len(part.args) != 2 or not part.args[1].symbols <= self.fixed:
                continue
            number = part.args[1].signed if part.args[1].is_const else 0
            size = number + 1 if part.op == "and" else 1 << number % 64
            is_power = part.op in ("and", "lshr", "ashr") and not size & size - 1
            if not (part.op in _DIVISIONS or (is_power and size >= _LEAST_POWER_OF_TWO)):
                continue
            needed: Demands = []
            is_signed = part.op in ("sdiv", "srem", "ashr") or part.type.bits >= 32
            dividend, divisor = (self.scope.number(x, is_signed, needed) for x in part.args)
            divisor = Poly.of(size) if is_power else divisor
            if dividend == Poly.of(counter) and divisor and self.scope.ensure(divisor - 1, needed):
                found[part] = divisor
                self.demands += needed
        return found

    def _nested(
        self, row: Value, rows: Value, column: Value, width: Poly, change: Substitution, acts: Value
    ) -> Loop:
        """`acts` is false in what the last row has too much."""
        loop, copier = self.loop, Copier(self.pointers, change)
        inner_values = [copier.fresh(carried.value) for carried in loop.carried]
        body = copier.body(loop.body, acts)
        inner, outer = [], []
        for carried, value in zip(loop.carried, inner_values, strict=True):
            result = Copier(self.pointers).fresh(carried.result)
            following = select(acts, change(carried.next), value)
            inner.append(Carried(value, carried.value, following, result, carried.reassociable))
            outer.append(replace(carried, next=result))
        columns = replace(
            loop,
            counter=column,
            count=width.value(),
            body=tuple(body),
            carried=tuple(inner),
            guard=TRUE,
        )
        # One about the flat counter is at its tightest in the first or the last iteration.
        ends = [Poly(), Poly.of(loop.count or TRUE) - 1]
        margins = {x.replace({loop.counter: end}): None for x in self.demands for end in ends}
        required: list[Statement] = [Require(x.value(), reason=_REASON) for x in margins]
        return replace(
            loop, counter=row, count=rows, body=(*required, columns), carried=tuple(outer)
        )


def _divided(part: Value, row: Value, column: Value, width: Poly, times: Poly) -> Value:
    """The counter's quotient by `times` rows, or its remainder."""
    if part.op in ("sdiv", "udiv", "lshr", "ashr"):
        return op("udiv", row, times.value())
    return (
        column if times.constant == 1 else (width * op("urem", row, times.value()) + column).value()
    )
