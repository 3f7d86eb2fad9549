"""A place in a nest, and the loop ranges, guards and operands that can be drawn there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations

from apps.fuzz.expressions import Dice
from apps.fuzz.nests.domain import ZERO, Affine, Domain, Range
from apps.fuzz.nests.grids import Grid
from apps.fuzz.nests.values import Values, converted
from apps.fuzz.syntax import Expr, Type

Subscripts = tuple[Affine, ...]
_TRIES = 12  # to find an operand that is in bounds


@dataclass(frozen=True)
class Style:
    """Biases that hold for a whole nest. Independent choices would leave no loop parallel."""

    triangular: float = 0  # the chance that a range ends at another subscript
    downward: float = 0
    transposed: float = 0
    margin: int = 0  # left at both ends of the axes along which operands are shifted
    shifted_axes: tuple[int, ...] = ()  # counted from the last, which is -1
    # How many of the target's subscripts are chosen outside the pivot loop, if there is one.
    pivot_depth: int | None = None


@dataclass(frozen=True)
class Site:
    """A *pivot* is a counter that is not a subscript of the target: k, in most factorisations."""

    dice: Dice
    domain: Domain
    levels: int  # how many more loops may be nested
    grids: tuple[Grid, ...]  # that may be read
    sources: tuple[Grid, ...] = ()  # that are read most
    style: Style = Style()
    anchors: Subscripts = ()  # the pivots and subscripts chosen so far
    descending: Subscripts = ()
    pivot: Affine | None = None
    variables: tuple[Expr, ...] = ()

    def focused(self) -> "Site":
        """For an operand that should come from the first source: the latest to be written."""
        return replace(self, sources=self.sources[:1], variables=())

    def range(self, extent: Affine, margin: int = 0, for_pivot: bool = False) -> Range:
        whole = Range(ZERO + margin, extent - 1 - margin)
        if not self.dice.chance(self.style.triangular):
            return whole
        usable = {
            part: weight
            for part, weight in self._parts(whole, for_pivot)
            if self.domain.ordered(ZERO, part.first)
            and self.domain.ordered(part.last, extent - 1)
            and not self.domain.ordered(part.last, part.first)
        }
        return self.dice.weighted(usable) if usable else whole

    def _parts(self, whole: Range, for_pivot: bool) -> Iterator[tuple[Range, float]]:
        """A pivot tends to run over what is finished, and a target to lie in what is not."""
        for anchor in self.anchors:
            finished = 6.0 if for_pivot else 0.15 if anchor == self.pivot else 1.0
            below, above = (1.0, finished) if anchor in self.descending else (finished, 1.0)
            yield Range(whole.first, anchor - 1), below
            yield Range(whole.first, anchor), below / 3
            yield Range(anchor + 1, whole.last), above
            yield Range(anchor, whole.last), above / 3
        for low, high in permutations(self.anchors, 2):
            if self.domain.ordered(low, high):
                weight = 4.0 if self.descending or len(high.terms) > 1 else 1.0
                yield Range(low + 1, high if not for_pivot else high - 1), weight
                yield Range(low, high - 1), weight / 2

    def point(self, extent: Affine, border: Affine) -> Affine | None:
        """A single subscript: on a diagonal, in the pivot's row, or else on the border."""
        options = [*self.anchors, *[self.pivot] * 3] if self.style.triangular else [border]
        usable = [point for point in options if point and self.domain.contains(extent, point)]
        return self.dice.choice(usable) if usable else None

    def affine_guard(self, grid: Grid, subscripts: Subscripts) -> tuple[str, Domain]:
        """A test of the counters, and the iterations that pass it."""
        dice, axis = self.dice, self.dice.randrange(grid.rank)
        a, extent = subscripts[axis], grid.shape[axis]
        b = dice.choice([anchor for anchor in self.anchors if anchor != a] or [ZERO + 3])
        tests = {
            f"{a} >= 1": [a - 1],
            f"{a + 1} < {extent}": [extent - a - 2],
            f"{a} > 0 && {a} < {extent - 1}": [a - 1, extent - a - 2],
            f"{a} < {b}": [b - a - 1],
            f"{a} >= {b}": [a - b],
            f"{a} == {b}": [a - b, b - a],
            f"{a} != {b}": [],
            f"({a + b}) % 2 == 0": [],
        }
        undecided = [
            test
            for test, facts in tests.items()
            if not any(self.domain.ordered(fact, ZERO - 1) for fact in facts)
            and not (facts and all(self.domain.ordered(ZERO, fact) for fact in facts))
        ]
        test = dice.choice(undecided)
        return test, self.domain.where(*tests[test])

    def neighbour(self, subscripts: Subscripts, type: Type) -> Expr:
        """An operand at or near the target's position, or its mirror image."""
        if self.variables and self.dice.chance(0.2):
            return converted(self.dice.choice(self.variables), type)
        options = ((grid, self._shifted(grid, subscripts)) for grid in self._arrays())
        return self._first_in_bounds(options, type)

    def factor(self, subscripts: Subscripts, axis: int, type: Type) -> Expr:
        """An operand like the target, but with the pivot for one subscript."""
        options = (
            (grid, self._contracted(grid, subscripts, axis))
            for grid in self._arrays(least_rank=2 if axis == -1 else 1)
        )
        return self._first_in_bounds(options, type)

    def diagonal(self, subscripts: Subscripts, type: Type) -> Expr:
        anchor = self.pivot if self.pivot in subscripts else subscripts[-1]
        options = ((grid, [anchor or ZERO] * grid.rank) for grid in self._arrays(least_rank=2))
        return self._first_in_bounds(options, type)

    def _arrays(self, least_rank: int = 1) -> Iterator[Grid]:
        for attempt in range(_TRIES):
            least_rank = least_rank if attempt < _TRIES // 2 else 1
            sources = [grid for grid in self.sources if grid.rank >= least_rank]
            others = [grid for grid in self.grids if grid.rank >= least_rank] or list(self.grids)
            yield self.dice.choice(sources if sources and self.dice.chance(0.85) else others)

    def _first_in_bounds(self, options: Iterator[tuple[Grid, list[Affine]]], type: Type) -> Expr:
        for grid, subscripts in options:
            if grid.reaches(self.domain, subscripts):
                return converted(grid.element(subscripts), type)
        return Values(self.dice).constant(type)

    def _fitted(self, grid: Grid, subscripts: Sequence[Affine]) -> list[Affine]:
        """As many subscripts as the array has axes: some of the target's, or outer ones too."""
        dice, fitted = self.dice, list(subscripts)
        outer = [anchor for anchor in self.anchors if anchor not in (*subscripts, self.pivot)]
        while len(fitted) < grid.rank:
            fitted.insert(0, outer.pop() if outer else fitted[0])
        while len(fitted) > grid.rank:
            del fitted[0 if dice.chance(0.6) else dice.randrange(len(fitted))]
        return fitted

    def _transposed(self, subscripts: list[Affine]) -> list[Affine]:
        swaps = self.dice.chance(self.style.transposed)
        return [*subscripts[:-2], *subscripts[:-3:-1]] if swaps else subscripts

    def _shifted(self, grid: Grid, subscripts: Subscripts) -> list[Affine]:
        dice, fitted = self.dice, self._fitted(grid, subscripts)
        axes = [axis for axis in self.style.shifted_axes if -axis <= grid.rank]
        axes += [-1] * grid.overruns
        for axis in dice.choices(axes, k=dice.weighted({0: 1, 1: 4, 2: 1.2})) if axes else ():
            behind = 1 if fitted[axis] in self.descending else -1
            sign = dice.weighted({behind: 4 if len(axes) < grid.rank else 1, -behind: 1})
            fitted[axis] += sign * dice.randint(1, max(self.style.margin, 1))
        if dice.chance(0.02):
            fitted[-1] = grid.shape[-1] - 1 - fitted[-1]
        return self._transposed(fitted)

    def _contracted(self, grid: Grid, subscripts: Subscripts, axis: int) -> list[Affine]:
        assert self.pivot
        dice, fitted = self.dice, self._fitted(grid, subscripts)
        reflected = subscripts[-1] - self.pivot - 1
        position = dice.weighted({self.pivot: 20, self.pivot + 1: 2, reflected: 1})
        # A vector may as well follow the target, as in an outer product.
        if grid.rank > 1 or len(subscripts) == 1 or dice.chance(0.5):
            fitted[max(axis, -grid.rank)] = position
        return self._transposed(fitted)
