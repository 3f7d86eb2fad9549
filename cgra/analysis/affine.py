"""Values as isl's piecewise affine functions and sets, and isl's constraints as values.

Every variable is an isl parameter with a name, so sets from different places combine without any
care for the order of dimensions. As with `Poly`, nothing is taken to overflow 64 bits.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache, reduce

import islpy as isl

from cgra.nest.build import Substitution, all_of, any_of, conjuncts, op, resize, word
from cgra.nest.poly import Poly
from cgra.nest.tree import Loop
from cgra.nest.value import I64, TRUE, Value, in_order

PARAMETER, VARIABLE = isl.dim_type.param, isl.dim_type.set
# isl's own steps for one question. It counts them, so giving up is the same on any computer.
_MOST_OPERATIONS = 6_000_000
# Larger factors are hashes, on which isl's integer tests are slow.
_LARGEST_FACTOR = 1 << 32
# Pieces multiply when sets meet, so a value with more of them counts as not affine.
_MOST_PIECES = 12
_RESERVED = re.compile(
    r"and|or|not|implies|exists|m(in|ax|od)|(floor|ceil)d?|true|false|inf(ty|inity)|nan|rat|[bcev]\d+|v",
    re.IGNORECASE,
)
_COMPARISONS = {"slt": "lt_set", "sle": "le_set", "eq": "eq_set", "ne": "ne_set"}


class TooHard(Exception):
    """isl gave up."""


@contextmanager
def bounded_effort(operations: int = _MOST_OPERATIONS) -> Iterator[None]:
    context = isl.DEFAULT_CONTEXT
    before = context.get_max_operations()
    context.reset_operations()
    context.set_max_operations(operations)
    try:
        yield
    except isl.Error as error:
        raise TooHard("isl gave up on it") from error
    finally:
        context.set_max_operations(before)
        context.reset_operations()


@cache
def everything() -> isl.Set:
    return isl.Set("{ : }")


def intersection(sets: Iterable[isl.Set]) -> isl.Set:
    return reduce(isl.Set.intersect, sets, everything())


@lru_cache(maxsize=1024)
def variable(name: str) -> isl.PwAff:
    return isl.PwAff(f"[{name}] -> {{ [({name})] }}")


@lru_cache(maxsize=1024)
def constant(number: int) -> isl.PwAff:
    return isl.PwAff(f"{{ [({number})] }}")


def without(conditions: isl.Set, names: Iterable[str]) -> isl.Set:
    """The conditions on the other variables under which some values of `names` exist."""
    for name in names:
        if (position := conditions.find_dim_by_name(PARAMETER, name)) >= 0:
            conditions = conditions.project_out(PARAMETER, position, 1)
    return conditions


def points(conditions: isl.Set, names: Sequence[str], label: str = "") -> isl.Set:
    """The tuples of the named variables that meet the conditions."""
    result = isl.Set.from_params(conditions & isl.Set(f"[{', '.join(names)}] -> {{ : }}"))
    for number, name in enumerate(names):
        position = result.find_dim_by_name(PARAMETER, name)
        result = result.move_dims(VARIABLE, number, PARAMETER, position, 1)
    return result.set_tuple_name(label) if label else result


def conditions_of(tuples: isl.Set, names: Sequence[str]) -> isl.Set:
    """The inverse of `points`."""
    for number, name in enumerate(names):
        tuples = tuples.set_dim_name(VARIABLE, number, name)
    return tuples.move_dims(PARAMETER, tuples.dim(PARAMETER), VARIABLE, 0, len(names)).params()


def relation(conditions: isl.Set, sources: Sequence[str], targets: Sequence[str]) -> isl.Map:
    both = isl.Map.from_range(points(conditions, [*sources, *targets]))
    return both.move_dims(isl.dim_type.in_, 0, isl.dim_type.out, 0, len(sources))


def fixed_value(tuples: isl.Set, position: int) -> int | None:
    """What one coordinate of a set always is, whatever the parameters are."""
    low, high = tuples.dim_min_val(position), tuples.dim_max_val(position)
    return low.to_python() if low.is_int() and low == high else None


class Affine:
    """Names values for isl. `counters` may appear in affine expressions only. Any other expression
    is a parameter of its own if `is_fixed` holds of all its symbols, and is not affine otherwise.
    """

    def __init__(self, counters: Iterable[Value], is_fixed: Callable[[Value], bool]) -> None:
        self.counters, self.is_fixed = set(counters), is_fixed
        self.names: dict[Value, str] = {}
        self.values: dict[str, Value] = {}
        self._functions: dict[Poly, isl.PwAff | None] = {}
        self._sets: dict[Value, isl.Set | None] = {}
        self.gave_up = False  # on some question about these loops
        self._iterations: dict[tuple[Loop, ...], isl.Set] = {}
        self._shifted, self._unshifted = Substitution(), Substitution()
        self._is_shifted = False

    def shift(self, loops: Iterable[Loop]) -> None:
        """Lets the names of these loops' counters, outermost first, stand for their bands'
        variables. A band is convex, but counted from a maximum it falls into many pieces."""
        for loop in loops:
            if loop.first is not None:
                self._unshifted[loop.counter] = op("add", loop.counter, loop.first)
                self._is_shifted = True
                self._shifted[loop.counter] = op("sub", loop.counter, self._shifted(loop.first))

    def name(self, value: Value) -> str:
        if value not in self.names:
            words = (
                re.sub(r"\W", "", part.name, flags=re.ASCII) for part in in_order(value.symbols)
            )
            stem = "_".join(words)[:24]
            stem = stem if stem[:1].isalpha() and not _RESERVED.fullmatch(stem) else f"p{stem}"
            name = stem
            while name in self.values:
                name = f"{stem}_{len(self.values)}" if name == stem else f"{name}_"
            self.names[value], self.values[name] = name, value
        return self.names[value]

    def call(self, value: Value, name: str) -> None:
        """Gives a counter a name that nothing else has."""
        self.names[value], self.values[name] = name, value
        self.counters.add(value)

    def all_names(self, values: Iterable[Value]) -> list[str]:
        return [self.name(value) for value in values]

    def function(self, source: Poly | Value | int) -> isl.PwAff | None:
        poly = Poly.of(source)
        return self._function(Poly.of(self._shifted(poly.value())) if self._is_shifted else poly)

    def _function(self, poly: Poly) -> isl.PwAff | None:
        if poly not in self._functions:
            self._functions[poly] = self._sum(poly)
        return self._functions[poly]

    def _sum(self, poly: Poly) -> isl.PwAff | None:
        total = constant(poly.offset)
        for monomial, factor in poly.terms.items():
            if not monomial:
                continue
            term = self._atom(monomial[0]) if len(monomial) == 1 else None
            if term is None:
                term = self._parameter(Poly([(monomial, 1)]).value())
            if term is None or abs(factor) > _LARGEST_FACTOR:
                return None
            total = total.add(term.scale_val(isl.Val(str(factor))))
            if (
                total.n_piece() > _MOST_PIECES
                and (total := total.coalesce()).n_piece() > _MOST_PIECES
            ):
                return None
        return total

    def _parameter(self, value: Value) -> isl.PwAff | None:
        is_known = value in self.counters or all(map(self.is_fixed, value.symbols))
        return variable(self.name(value)) if is_known else None

    def _atom(self, atom: Value) -> isl.PwAff | None:
        if quotient := _as_floor(atom):
            dividend = self._function(quotient[0])
            return None if dividend is None else dividend.scale_down_val(quotient[1]).floor()
        if atom.op not in ("smin", "smax", "select"):
            return None
        a, b = (self._function(Poly.of(arg)) for arg in atom.args[-2:])
        if a is None or b is None:
            return None
        if atom.op != "select":
            return a.min(b) if atom.op == "smin" else a.max(b)
        chosen = self._holds(atom.args[0])
        if chosen is None:
            return None
        return a.intersect_params(chosen).union_add(b.intersect_params(chosen.complement()))

    def _not_negative(self, margin: Poly) -> isl.Set | None:
        """Takes minima, maxima and quotients apart where that leaves one convex set."""
        for atom in margin.atoms:
            factor, rest = margin.coefficient(atom).constant or 0, margin.replace({atom: 0})
            if factor and atom.op == ("smin" if factor > 0 else "smax"):
                a, b = (self._not_negative(rest + Poly.of(arg) * factor) for arg in atom.args)
                if a is not None and b is not None:
                    return a & b
            elif factor == 1 and (quotient := _as_floor(atom)):
                found = self._not_negative(rest * quotient[1] + quotient[0])
                if found is not None:
                    return found
        function = self._function(margin)
        return None if function is None else function.ge_set(constant(0))

    def holds(self, condition: Value) -> isl.Set | None:
        return self._holds(self._shifted(condition))

    def _holds(self, condition: Value) -> isl.Set | None:
        if condition not in self._sets:
            found = self._condition(condition)
            found = found if found is None or found.n_basic_set() <= _MOST_PIECES else None
            if found is None and (flag := self._parameter(condition)) is not None:
                found = flag.ge_set(constant(1))
            self._sets[condition] = found
        return self._sets[condition]

    def _condition(self, condition: Value) -> isl.Set | None:
        if condition.is_const:
            return everything() if condition.bits else everything().complement()
        if condition.op in ("and", "or", "xor"):
            a, b = map(self._holds, condition.args)
            if a is None or b is None:
                return None
            either = a & b if condition.op == "and" else (a | b).coalesce()
            return either - (a & b) if condition.op == "xor" else either
        if not condition.args or condition.args[0].type != I64:
            return None
        if condition.op not in (*_COMPARISONS, "ult", "ule"):
            return None
        if condition.op in ("slt", "sle"):
            low, high = map(Poly.of, condition.args)
            return self._not_negative(high - low - int(condition.op == "slt"))
        left, right = (self._function(Poly.of(arg)) for arg in condition.args)
        if left is None or right is None:
            return None
        ordered: isl.Set = getattr(left, _COMPARISONS[condition.op.replace("u", "s")])(right)
        if condition.op[0] != "u":
            return ordered
        small, large = left.ge_set(constant(0)), right.lt_set(constant(0))
        return ((small & large) | (ordered & (small | large))).coalesce()

    def implied(self, condition: Value) -> isl.Set:
        """The affine part of a condition."""
        parts = map(self.holds, conjuncts(condition))
        return intersection(part for part in parts if part is not None)

    def iterations(self, path: Sequence[Loop]) -> isl.Set:
        """Those that the loops may run: a count that is not affine sets no limit."""
        if not path:
            return everything()
        if (key := tuple(path)) not in self._iterations:
            loop = path[-1]
            started = op("sle", word(0), loop.counter)
            unfinished = TRUE if loop.count is None else op("slt", loop.counter, loop.count)
            own = self.implied(all_of(loop.guard, started, unfinished))
            self._iterations[key] = (self.iterations(path[:-1]) & own).coalesce()
        return self._iterations[key]

    def poly(self, constraint: isl.Constraint, but: str = "") -> Poly:
        """What the constraint says is 0 or at least 0, without the term of the variable `but`."""
        total = Poly.of(constraint.get_constant_val().to_python())
        for position in range(constraint.get_space().dim(PARAMETER)):
            name = constraint.get_dim_name(PARAMETER, position)
            factor = constraint.get_coefficient_val(PARAMETER, position).to_python()
            if factor and name and name != but:
                total += self.term(name) * factor
        return total

    def term(self, name: str) -> Poly:
        """What a name stands for, in counters again: a parameter may hold a shifted one."""
        return Poly.of(resize(self._unshifted(self.values[name]), I64, signed=False))

    def test(self, conditions: isl.Set) -> Value:
        """The conditions as a value."""
        options = []
        for option in conditions.coalesce().get_basic_sets():
            if option.dim(isl.dim_type.div):
                raise TooHard("a condition needs a remainder")
            tests = []
            for constraint in option.get_constraints():
                margin = self.poly(constraint)
                name = "eq" if constraint.is_equality() else "sle"
                tests.append(op(name, word(-margin.offset), (margin - margin.offset).value()))
            options.append(all_of(*tests))
        return any_of(*options)

    def bounds(
        self, conditions: isl.Set, name: str, known: isl.Set
    ) -> tuple[list[Poly], list[Poly], isl.Set]:
        """Lower and upper bounds of a variable, which hold wherever the conditions do, and the set
        between them. Those that follow from what is `known` are left out."""
        relaxed = conditions.remove_divs().coalesce()
        for hull in (isl.Set.simple_hull, isl.Set.polyhedral_hull):
            lows, highs, between = self._bounds(hull(relaxed), name, known)
            if lows and highs:
                break
        return lows, highs, between

    def _bounds(
        self, hull: isl.BasicSet, name: str, known: isl.Set
    ) -> tuple[list[Poly], list[Poly], isl.Set]:
        lows: list[Poly] = []
        highs: list[Poly] = []
        between = everything()
        needed = hull.gist(known.remove_divs().simple_hull().align_params(hull.get_space()))
        position = needed.get_space().find_dim_by_name(PARAMETER, name)
        for constraint in needed.remove_divs().get_constraints() if position >= 0 else ():
            factor = constraint.get_coefficient_val(PARAMETER, position).to_python()
            if not factor:
                continue
            between &= isl.Set.from_basic_set(isl.BasicSet.from_constraint(constraint))
            rest = self.poly(constraint, but=name)
            for sign in (1, -1) if constraint.is_equality() else (1,):
                bound = _floor(rest * sign, abs(factor))
                (lows if factor * sign > 0 else highs).append(
                    -bound if factor * sign > 0 else bound
                )
        return lows, highs, between


def _floor(poly: Poly, divisor: int) -> Poly:
    whole = Poly((term, factor // divisor) for term, factor in poly.terms.items() if term)
    if whole * divisor == poly - poly.offset:
        return whole + poly.offset // divisor
    return Poly.of(floor_quotient(poly.value(), divisor))


def floor_quotient(dividend: Value, divisor: int) -> Value:
    """In the form that `Affine` reads back."""
    if divisor.bit_count() == 1:
        return op("ashr", dividend, divisor.bit_length() - 1)
    return op("sdiv", op("add", dividend, _below_zero(dividend, divisor)), divisor)


def _below_zero(dividend: Value, divisor: int) -> Value:
    """What to add so that a division, which rounds towards zero, rounds down."""
    return op("and", op("ashr", dividend, 63), 1 - divisor)


def _as_floor(atom: Value) -> tuple[Poly, int] | None:
    """The dividend and the divisor, if it is a quotient rounded down."""
    if atom.op not in ("ashr", "sdiv") or not 0 < (number := atom.args[1].bits) < 1 << 16:
        return None
    if atom.op == "ashr":
        return (Poly.of(atom.args[0]), 1 << number) if number < 32 else None
    total = Poly.of(atom.args[0])
    for signs in (part.args[0] for part in total.atoms if part.op == "and"):
        if (
            signs.op == "ashr"
            and total == Poly.of(_below_zero(signs.args[0], number)) + signs.args[0]
        ):
            return Poly.of(signs.args[0]), number
    return None
