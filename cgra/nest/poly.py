"""Addresses and trip counts as polynomials with integer coefficients.

An atom is any i64 value that is not a sum or product, read as a signed integer. Rearranging a
polynomial is exact modulo 2**64; comparing two assumes that neither overflows 64 bits.
"""

from collections.abc import Iterable, Mapping
from collections.abc import Set as AbstractSet
from functools import lru_cache

from cgra.nest.build import op, word
from cgra.nest.value import Value, in_order, walk

Monomial = tuple[Value, ...]

# Products of long sums are hashes, not addresses: they stay atoms.
_MAX_PRODUCT_TERMS = 64
_MAX_DEGREE = 6
_SIGN = 1 << 63


def _rank(monomial: Monomial) -> tuple[object, ...]:
    """Graded lexicographic order, which products preserve and division therefore needs."""
    return len(monomial), [atom.key for atom in reversed(monomial)]


class Poly:
    """An immutable polynomial. `terms` has no zero factor, and each is a signed 64-bit integer."""

    __slots__ = ("_hash", "terms")

    def __init__(self, terms: Iterable[tuple[Monomial, int]] = ()) -> None:
        sums: dict[Monomial, int] = {}
        is_plain = True
        for monomial, factor in terms:
            total = sums[monomial] = sums.get(monomial, 0) + factor
            if not total or not -_SIGN <= total < _SIGN:
                is_plain = False
        if not is_plain:
            wrapped = ((m, (f + _SIGN) % (2 * _SIGN) - _SIGN) for m, f in sums.items())
            sums = {monomial: factor for monomial, factor in wrapped if factor}
        self.terms = sums
        self._hash: int | None = None

    @staticmethod
    def of(source: "Poly | Value | int") -> "Poly":
        if isinstance(source, Poly):
            return source
        if isinstance(source, int):
            return Poly([((), source)])
        return _expanded(source) if is_polynomial(source) else _leaf(source)

    def value(self) -> Value:
        """The polynomial as a value.

        The oldest atoms come first, so that what is invariant in a loop stays one operand.
        """
        total = word(0)
        by_age = sorted(self.terms, key=lambda m: [atom.key for atom in reversed(m)])
        for monomial in [m for m in by_age if m] + [m for m in by_age if not m]:
            factor = self.terms[monomial]
            subtract = factor < 0 and bool(monomial) and not total.is_const
            term = word(-factor if subtract else factor)
            for atom in monomial:
                term = op("mul", term, atom)
            total = op("sub" if subtract else "add", total, term)
        return total

    def __add__(self, other: "Poly | Value | int") -> "Poly":
        return Poly([*self.terms.items(), *Poly.of(other).terms.items()])

    def __sub__(self, other: "Poly | Value | int") -> "Poly":
        return Poly([*self.terms.items(), *[(m, -f) for m, f in Poly.of(other).terms.items()]])

    def __neg__(self) -> "Poly":
        return Poly((monomial, -factor) for monomial, factor in self.terms.items())

    def __mul__(self, other: "Poly | Value | int") -> "Poly":
        theirs = Poly.of(other).terms.items()
        return Poly([(_product(m, n), f * g) for m, f in self.terms.items() for n, g in theirs])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Poly) and self.terms == other.terms

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.terms.items()))
        return self._hash

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __repr__(self) -> str:
        parts = (
            "*".join([str(f)] * (f != 1 or not m) + [repr(atom) for atom in m])
            for m, f in sorted(self.terms.items(), key=lambda t: _rank(t[0]), reverse=True)
        )
        return " + ".join(parts) or "0"

    @property
    def degree(self) -> int:
        return max(map(len, self.terms), default=0)

    @property
    def offset(self) -> int:
        """The constant term."""
        return self.terms.get((), 0)

    @property
    def constant(self) -> int | None:
        return None if self.degree else self.offset

    @property
    def leading(self) -> tuple[Monomial, int]:
        return max(self.terms.items(), key=lambda term: _rank(term[0]))

    @property
    def atoms(self) -> list[Value]:
        return in_order({atom for monomial in self.terms for atom in monomial})

    @property
    def symbols(self) -> frozenset[Value]:
        return frozenset().union(*(atom.symbols for monomial in self.terms for atom in monomial))

    def split(self, symbols: AbstractSet[Value]) -> tuple["Poly", "Poly"]:
        """The terms that depend on any of `symbols`, and the others."""
        varying: list[tuple[Monomial, int]] = []
        fixed: list[tuple[Monomial, int]] = []
        for term in self.terms.items():
            is_fixed = all(atom.symbols.isdisjoint(symbols) for atom in term[0])
            (fixed if is_fixed else varying).append(term)
        return Poly(varying), Poly(fixed)

    def coefficient(self, atom: Value) -> "Poly":
        """The q of self = q * atom + r, where no term of r has that atom as a factor."""
        return Poly(
            (m[: m.index(atom)] + m[m.index(atom) + 1 :], factor)
            for m, factor in self.terms.items()
            if atom in m
        )

    def replace(self, replacements: Mapping[Value, "Poly | Value | int"]) -> "Poly":
        """The polynomial with whole atoms replaced. It does not look inside them."""
        terms: list[tuple[Monomial, int]] = []
        for monomial, factor in self.terms.items():
            changed = [atom for atom in monomial if atom in replacements]
            if not changed:
                terms.append((monomial, factor))
                continue
            product = Poly([(tuple(a for a in monomial if a not in changed), factor)])
            for atom in changed:
                product *= replacements[atom]
            terms += product.terms.items()
        return Poly(terms)

    def divide(self, divisor: "Poly") -> tuple["Poly", "Poly"]:
        """Quotient and remainder: terms that the divisor's leading term does not divide remain."""
        lead, lead_factor = divisor.leading
        quotient, remainder, rest = Poly(), Poly(), self
        while rest:
            monomial, factor = rest.leading
            term = Poly([(monomial, factor)])
            part = term
            for atom in lead:
                part = part.coefficient(atom)
            if part and factor % lead_factor == 0:
                part = Poly([(part.leading[0], factor // lead_factor)])
                quotient, rest = quotient + part, rest - part * divisor
            else:
                remainder, rest = remainder + term, rest - term
        return quotient, remainder


@lru_cache(maxsize=1 << 12)
def _expanded(source: Value) -> Poly:
    polys: dict[Value, Poly] = {}

    def get(value: Value) -> Poly:
        return polys[value] if value in polys else _leaf(value)

    for value in walk([source], lambda value: not is_polynomial(value)):
        a, b = get(value.args[0]), get(value.args[1])
        if value.op in ("add", "sub"):
            polys[value] = a + b if value.op == "add" else a - b
        elif value.op == "shl":
            polys[value] = a * (1 << value.args[1].bits % 64)
        elif is_small_product(a, b):
            polys[value] = a * b
    return get(source)


def _leaf(value: Value) -> Poly:
    return Poly([((), value.signed) if value.is_const else ((value,), 1)])


def _product(a: Monomial, b: Monomial) -> Monomial:
    return tuple(in_order(a + b)) if a and b else a + b


def is_small_product(a: Poly, b: Poly) -> bool:
    return len(a.terms) * len(b.terms) <= _MAX_PRODUCT_TERMS and a.degree + b.degree <= _MAX_DEGREE


def is_polynomial(value: Value) -> bool:
    """Whether its operation is one that `Poly.of` looks into."""
    return value.op in ("add", "sub", "mul") or (value.op == "shl" and value.args[1].is_const)
