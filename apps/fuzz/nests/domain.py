"""Affine forms, and proofs about them over the iterations of a nest."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property


@dataclass(frozen=True)
class Affine:
    """A constant plus multiples of counters and sizes."""

    constant: int = 0
    terms: tuple[tuple[str, int], ...] = ()

    def __add__(self, other: "Affine | int") -> "Affine":
        if isinstance(other, int):
            return Affine(self.constant + other, self.terms)
        factors = dict(self.terms)
        for name, factor in other.terms:
            factors[name] = factors.get(name, 0) + factor
        terms = sorted(term for term in factors.items() if term[1])
        return Affine(self.constant + other.constant, tuple(terms))

    def __mul__(self, scale: int) -> "Affine":
        terms = tuple((name, factor * scale) for name, factor in self.terms if scale)
        return Affine(self.constant * scale, terms)

    def __sub__(self, other: "Affine | int") -> "Affine":
        return self + other * -1

    def factor(self, name: str) -> int:
        return dict(self.terms).get(name, 0)

    def at(self, sizes: Mapping[str, int]) -> int:
        return self.constant + sum(factor * sizes[name] for name, factor in self.terms)

    def __format__(self, spec: str) -> str:
        """As C. With the spec `tight`, in any parentheses that a product needs."""
        terms = sorted(self.terms, key=lambda term: term[1] < 0)
        words = [(k, name if abs(k) == 1 else f"{abs(k)} * {name}") for name, k in terms]
        words += [(self.constant, str(abs(self.constant)))] * bool(self.constant or not terms)
        text = "".join(f" {'-' if k < 0 else '+'} {word}" for k, word in words)
        text = text[3:] if words[0][0] >= 0 else f"-{text[3:]}"
        return f"({text})" if spec == "tight" and len(words) > 1 else text


ZERO = Affine()


def variable(name: str) -> Affine:
    return Affine(0, ((name, 1),))


@dataclass(frozen=True)
class Range:
    first: Affine
    last: Affine


@dataclass(frozen=True)
class Domain:
    """The iterations that reach a statement, in each call of the kernel."""

    calls: tuple[Mapping[str, int], ...]  # the sizes; the first call has the largest
    loops: tuple[tuple[str, Range], ...] = ()
    facts: tuple[Affine, ...] = (ZERO,)  # none of them is negative

    def inside(self, counter: str, values: Range) -> "Domain":
        entered = self.where(values.last - values.first)
        return replace(entered, loops=(*self.loops, (counter, values)))

    def where(self, *facts: Affine) -> "Domain":
        return replace(self, facts=(*self.facts, *facts))

    def ordered(self, low: Affine, high: Affine) -> bool:
        """Whether low <= high is proved for every iteration. One fact may be used in each call."""
        unproved, gap = self._reaching, high - low
        for fact in self.facts:
            if unproved:
                margin = self._least(gap - fact)
                unproved = [sizes for sizes in unproved if margin.at(sizes) < 0]
        return not unproved

    def contains(self, extent: Affine, subscript: Affine) -> bool:
        return self.ordered(ZERO, subscript) and self.ordered(subscript, extent - 1)

    def largest(self, size: Affine) -> int:
        return max(size.at(sizes) for sizes in self.calls)

    @cached_property
    def _reaching(self) -> list[Mapping[str, int]]:
        """The calls that may come here. In the others, some fact is always negative."""
        excesses = [self._least(fact * -1) for fact in self.facts]
        return [sizes for sizes in self.calls if all(excess.at(sizes) <= 0 for excess in excesses)]

    def _least(self, form: Affine) -> Affine:
        """A lower bound in the sizes alone: each counter gives way to an end of its range."""
        for counter, values in reversed(self.loops):
            if factor := form.factor(counter):
                form += ((values.first if factor > 0 else values.last) - variable(counter)) * factor
        return form
