"""Guesses the range that a loop had before it was split, from examples of what its pieces do."""

from collections.abc import Callable
from functools import cache

from cgra.analysis.conditions import facts
from cgra.analysis.scope import ValueScope
from cgra.nest.build import all_of, any_of, cast, negate, op, word
from cgra.nest.poly import Poly
from cgra.nest.tree import Loop
from cgra.nest.value import Value, walk
from cgra.passes.devectorise.cover import Case, Example, Mismatch
from cgra.passes.devectorise.pieces import Piece, moving_accesses
from cgra.passes.devectorise.positions import is_widened

_MAX_FORMS = 12


def fit_bounds(
    template: Loop, pieces: list[Piece], examples: list[tuple[Case, Example]]
) -> tuple[Poly, Poly, Value]:
    """The plainest start, count and guard that fit the examples."""
    runs = [(at, x.start, x.end) for x, at in examples if x.start is not None and x.end is not None]
    counter = template.counter
    address = Poly.of(moving_accesses(template)[0].address)
    start = _plainest(
        [(at, first) for at, first, _ in runs], lambda x: address.replace({counter: x})
    )
    count = _plainest([(at, end - start) for at, _, end in runs], lambda x: x)
    tests = (fact for piece in pieces for fact in facts(piece.loop.guard))
    shared = [x for x in dict.fromkeys(tests) if all(at(x) for at, _, _ in runs)]
    # The count's sign should make the vectoriser's own tests needless.
    guard = op("slt", word(0), count.value())
    for test in sorted(shared, key=_complexity):
        idle = [at for case, at in examples if case.start is None and at(guard)]
        guard = guard if all(at(test) for at in idle) else all_of(guard, test)
    return start, count, guard


def _complexity(value: Value) -> int:
    return len(list(walk([value])))


def _plainest(examples: list[tuple[Example, Poly]], use: Callable[[Poly], Poly]) -> Poly:
    """The polynomial with the right value in every example whose use is the simplest."""
    forms = dict.fromkeys(form for _, poly in examples for form in plain_forms(poly))
    wanted = [(at, at(poly.value())) for at, poly in examples]
    for form in sorted(forms, key=lambda form: _complexity(use(form).value())):
        if all(at(form.value()) == value for at, value in wanted):
            return form
    raise Mismatch


def covering(cases: list[Case], start: Poly, count: Poly, guard: Value) -> Value:
    """The claim that in every case the pieces run these iterations, one after another."""
    claims = []
    for case in cases:
        holds = negate(guard)
        if case.start is not None and case.end is not None:
            gaps = (case.start - start, case.end - start - count)
            holds = all_of(guard, *case.claims, *(op("eq", gap.value(), 0) for gap in gaps))
        claims.append(any_of(negate(case.condition), holds))
    return all_of(*claims)


def plain_forms(poly: Poly) -> list[Poly]:
    """What a bound may have been before it was rounded down and chosen between."""
    scope = ValueScope()

    @cache
    def forms(poly: Poly) -> list[Poly]:
        options = next(filter(None, (_undone(poly, atom, scope) for atom in poly.atoms)), [])
        found: dict[Poly, None] = {}
        for option in options:
            found |= dict.fromkeys(forms(option) if len(found) < _MAX_FORMS else ())
        return [*found | {poly: None}][:_MAX_FORMS]

    return forms(poly)


def _undone(poly: Poly, atom: Value, scope: ValueScope) -> list[Poly]:
    """The polynomial with an atom's choice replaced by each arm, or its rounding removed."""
    inner = atom.args[0] if atom.op in ("sext", "zext") else atom

    def widened(value: Value) -> Poly:
        return scope.residue(cast(atom.op, value, atom.type))

    def wholes() -> list[Poly]:
        """What was rounded; and the same if it did not wrap, as a difference of bounds may."""
        return [*dict.fromkeys([widened(inner.args[0]), scope.residue(inner.args[0])])]

    if inner.op == "select":
        return [poly.replace({atom: widened(arm)}) for arm in inner.args[1:]]
    if inner.op == "and" and inner.args[1].is_const and not inner.args[1].bits & 1:
        return [poly.replace({atom: whole}) for whole in wholes()]
    if inner.op == "lshr" and inner.args[1].is_const:
        factor, scale = poly.coefficient(atom).constant or 0, 1 << inner.args[1].bits % 64
        found = wholes() if factor % scale == 0 else plain_forms(wholes()[0])  # a count of bytes
        divided = ((whole * factor).divide(Poly.of(scale)) for whole in found)
        return [poly.replace({atom: 0}) + x for x, remainder in divided if factor and not remainder]
    if is_widened(inner):
        return [poly.replace({atom: scope.residue(inner.args[0].args[0])})]
    return []
