"""A kernel's sizes, and its arrays of one to three dimensions in the layouts that C offers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from apps.fuzz.data import Data
from apps.fuzz.nests.domain import ZERO, Affine, Domain, variable
from apps.fuzz.program import Array, Field, Scalar
from apps.fuzz.syntax import I32, I64, Expr, named

_LAYOUTS = {"global": 2.0, "fixed": 2.0, "variable": 3.0, "flat": 3.0}
_OVERRUN = 2  # the most elements by which a row may run into the next
INPUT_MAGNITUDE = 2  # of the floats that `main` supplies


@dataclass(frozen=True)
class Grid:
    """An array as the kernel sees it."""

    name: str
    field: Field
    shape: tuple[Affine, ...]
    strides: tuple[Affine, ...] = ()  # behind a flat pointer, the lengths of all but the first axis
    overruns: bool = False
    scratch: bool = False  # its elements are overwritten, not updated

    @property
    def rank(self) -> int:
        return len(self.shape)

    def reaches(self, domain: Domain, subscripts: Sequence[Affine]) -> bool:
        *rows, column = subscripts
        if not all(map(domain.contains, self.shape, rows)):
            return False
        if not self.overruns:
            return domain.contains(self.shape[-1], column)
        has_row_above = domain.ordered(ZERO + 1, rows[-1])
        has_row_above &= domain.ordered(ZERO + 1, self.strides[-1])
        return domain.contains(self.shape[-1] + _OVERRUN + has_row_above, column + has_row_above)

    def element(self, subscripts: Sequence[Affine]) -> Expr:
        indices = [format(subscript) for subscript in subscripts]
        if self.strides:
            flat = format(subscripts[0], "tight")
            for stride, subscript in zip(self.strides, subscripts[1:], strict=True):
                flat = f"({flat} * {stride:tight} + {subscript})"
            indices = [flat[1:-1]]
        text = self.name + "".join(f"[{index}]" for index in indices)
        return named(text, self.field.type, self.field.low, self.field.high)


class Grids:
    """Chooses the sizes and each call's values for them, and then makes arrays of those sizes."""

    def __init__(self, data: Data, smallest: int, largest: int) -> None:
        dice = self._dice = data.dice
        self._data = data
        self._fields = [data.field() for _ in range(dice.weighted({1: 3, 2: 1}))]
        self._layout = dice.weighted(_LAYOUTS)
        self._type = dice.weighted({I32: 5, I64: 1})
        self._constant = dice.chance(0.3)
        self._scales = [1.0] + [dice.choice([0, dice.uniform(0.2, 0.9)]) for _ in range(2)]
        del self._scales[dice.weighted({1: 4, 2: 1 if self._constant else 4, 3: 1}) :]
        self._calls: tuple[dict[str, int], ...] = tuple({} for _ in self._scales)
        self._leading: dict[Affine, Affine] = {}
        self.domain = Domain(self._calls)
        self.sizes = [self.size(name, dice.randint(smallest, largest)) for name in "nm"]
        self.sizes[1] = dice.weighted({self.sizes[1]: 3, self.sizes[0] + 1: 1})
        self._sizes_differ = dice.chance(0.3)
        self._bases: list[Array] = []

    def size(self, name: str, full: int) -> Affine:
        if self._constant:
            return ZERO + full
        tiny = min(self._dice.choice([0, 1, 1, 2, 2, 3]), full)
        return self._parameter(name, [round(full * scale) or tiny for scale in self._scales])

    def shape(self, rank: int) -> tuple[Affine, ...]:
        return tuple(self.sizes[self._sizes_differ and self._dice.chance(0.4)] for _ in range(rank))

    def make(self, shape: tuple[Affine, ...], written: bool = True) -> Grid:
        dice, data = self._dice, self._data
        field = self._fields[-1 if dice.chance(0.3) else 0]
        base = dice.choice(self._bases) if self._bases else None
        base = base if dice.chance(data.overlap_chance) else None
        # Nothing can change an input that is kept apart from the other arrays.
        unchanging = not written and not base and not data.overlap_chance
        if field.type.is_float and unchanging:
            field = replace(field, low=-INPUT_MAGNITUDE, high=INPUT_MAGNITUDE)
        elements = math.prod(map(self.domain.largest, shape))
        array = data.array("xAV"[len(shape) - 1], field, elements=elements)
        array.written = written
        layout = dice.weighted(_LAYOUTS) if dice.chance(0.15) else self._layout
        layout = "fixed" if base and layout == "global" else layout
        grid = self._laid_out(array, shape, layout)
        if base:
            row = self.domain.largest(shape[-1])
            offset = dice.choice([0, 0, 0, 1, 2, row, row + 1, base.extents[0] // 2])
            array.fields, array.storage, array.inside = base.fields, "heap", (base, offset)
            return replace(grid, field=base.fields[0])
        if len(array.extents) == 1:
            self._bases.append(array)
        return grid

    def twin(self, grid: Grid) -> Grid:
        """Another array in the same layout, so that pointers to the two can be swapped."""
        array = next(array for array in self._data.arrays if array.name == grid.name)
        twin = replace(array, name=self._data.name(grid.name[0]), salt=array.salt + 1, inside=None)
        self._data.arrays.append(twin)
        return replace(grid, name=twin.name)

    def _parameter(self, name: str, values: Sequence[int]) -> Affine:
        self._data.scalars.append(Scalar(name, self._type, tuple(values)))
        for sizes, value in zip(self._calls, values, strict=True):
            sizes[name] = value
        return variable(name)

    def _leading_dimension(self, size: Affine) -> Affine:
        if size not in self._leading:
            lengths = [max(size.at(sizes), 1) for sizes in self._calls]
            padding = self._dice.choice([0, 1, 3, -lengths[0] % 16])
            values = [length + padding for length in lengths]
            self._leading[size] = self._parameter(self._data.name("ld"), values)
        return self._leading[size]

    def _laid_out(self, array: Array, shape: tuple[Affine, ...], layout: str) -> Grid:
        dice, domain = self._dice, self.domain
        grid, lengths = Grid(array.name, array.fields[0], shape), list(shape)
        if layout in ("global", "fixed"):
            lengths = [ZERO + domain.largest(size) + dice.choice([0, 0, 0, 1, 5]) for size in shape]
        for axis in range(1, grid.rank) if layout in ("variable", "flat") else ():
            # C has no array type of length 0.
            may_be_empty = layout == "variable" and not domain.ordered(ZERO + 1, shape[axis])
            if may_be_empty or dice.chance(0.2):
                lengths[axis] = self._leading_dimension(shape[axis])
        array.extents = [domain.largest(length) for length in lengths]
        if layout == "global":
            array.storage = "direct"
            return grid
        array.storage = "global" if array.storage == "direct" else array.storage
        if layout == "flat":
            overruns = grid.rank > 1 and dice.chance(0.35)
            grid = replace(grid, strides=tuple(lengths[1:]), overruns=overruns)
        else:
            first = format(lengths[0]) if domain.ordered(ZERO + 1, lengths[0]) else ""
            array.declared = (first, *map(format, lengths[1:]))
        array.extents = [math.prod(array.extents) + _OVERRUN * grid.overruns]
        return grid
