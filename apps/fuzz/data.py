"""A kernel's parameters and arrays, and the accesses that keep inside them."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from apps.fuzz import arithmetic as c
from apps.fuzz.expressions import Dice
from apps.fuzz.program import Array, Field, Scalar, Storage
from apps.fuzz.syntax import F32, F64, I32, I64, INTEGERS, SIZE, U32, Expr, Type, literal, named

CALLS = 3  # the first has the full sizes
_MAX_STACK_ELEMENTS = 2048


@dataclass(frozen=True)
class Axis:
    """A loop counter, which stays `margin` or more away from both ends of [0, size)."""

    counter: Expr
    size: Expr
    margin: int = 0


# For each dimension of an array, the sizes of the axes whose sum indexes it.
Shape = tuple[tuple[Expr, ...], ...]


def whole(type: Type, name: str = "") -> Field:
    return Field(name, type, type.low, type.high)


@dataclass
class Data:
    dice: Dice
    types: Sequence[Type]  # a program keeps to a few, as people do
    overlap_chance: float
    scalars: list[Scalar] = field(default_factory=list)
    arrays: list[Array] = field(default_factory=list)
    # The arrays that any statement may use. The others hold indices or bounded sums.
    shared: list[tuple[Array, Shape]] = field(default_factory=list)
    _names: Counter[str] = field(default_factory=Counter)

    def name(self, stem: str) -> str:
        self._names[stem] += 1
        return f"{stem}{self._names[stem]}"

    def parameter(self, stem: str, type: Type, values: Sequence[int]) -> Expr:
        name, in_memory = self.name(stem), self.dice.chance(0.08)
        self.scalars.append(Scalar(name, type, tuple(values), in_memory))
        return named(f"{name}[0]" if in_memory else name, type, min(0, *values), max(0, *values))

    def size(self, full: int) -> Expr:
        dice = self.dice
        others = [min(dice.choice([0, 1, 1, 2, 3, 5]), full), dice.randint(1, max(1, full // 2))]
        type = dice.weighted({I32: 7, SIZE: 1.5, I64: 1, U32: 1})
        return self.parameter("n", type, [full, *others])

    def coefficient(self) -> Expr:
        dice, type = self.dice, self.dice.choice(self.types)
        if type.is_float:
            values = tuple(dice.randint(-20, 20) / 16 for _ in range(CALLS))
            self.scalars.append(Scalar(self.name("alpha"), type, values))
            return named(self.scalars[-1].name, type)
        low = -100 if type.signed else 0
        return self.parameter("c", type, [dice.randint(low, 100) for _ in range(CALLS)])

    def field(self, name: str = "") -> Field:
        type = self.dice.choice(self.types)
        if type.is_float or self.dice.chance(0.8 if type.bits < 32 or not type.signed else 0.25):
            return whole(type, name)
        high = min(self.dice.choice([15, 255, 1023, 32767]), type.high)
        return Field(name, type, -high if type.signed and self.dice.chance(0.6) else 0, high)

    def _bit_field(self, name: str) -> Field:
        """Signed or not, it is promoted to int."""
        bits = self.dice.randint(2, 23)
        low = -(1 << bits - 1) * self.dice.chance(0.5)
        return Field(name, I32, low, low + (1 << bits) - 1, bits)

    def array(self, stem: str, *fields: Field, elements: int | None = None) -> Array:
        """A new flat array. Only one whose size is known to be small may go on the stack."""
        small = elements is not None and elements <= _MAX_STACK_ELEMENTS
        weights: dict[Storage, float] = {"heap": 6, "stack": 2 * small, "global": 1, "direct": 2}
        storage = self.dice.weighted(weights)
        array = Array(self.name(stem), fields, storage, [1], self.dice.getrandbits(16))
        array.restrict = self.dice.chance(0.25)
        self.arrays.append(array)
        return array

    def shared_array(self, shape: Shape) -> Array:
        dice = self.dice
        if dice.chance(0.12):
            member = self._bit_field if dice.chance(0.35) else self.field
            fields = [member(name) for name in "xyzw"[: dice.randint(2, 4)]]
        else:
            fields = [self.field()]
        elements = math.prod(sum(size.high for size in sizes) for sizes in shape)
        array = self.array("a", *fields, elements=elements)
        bases = [
            other
            for other, _ in self.shared
            if len(other.fields) == len(other.extents) == 1 and not other.inside
        ]
        if bases and dice.chance(self.overlap_chance):
            base = dice.choice(bases)
            offset = dice.choice([0, 0, 1, 2, 5, base.extents[0] // 2, base.extents[0] - 1])
            array.fields, array.storage, array.inside = base.fields, "heap", (base, offset)
        elif len(shape) == 2 and dice.chance(0.3):
            array.extents = [1, 1]
            if array.storage != "direct" and dice.chance(0.4):
                array.row_pointers = "swapped" if dice.chance(0.15) else "even"
            elif array.storage != "direct":
                array.variable_length = dice.chance(0.5)
        self.shared.append((array, shape))
        return array

    def element(self, array: Array, *indices: Expr) -> Expr:
        """The array grows to hold whatever the indices can reach."""
        assert all(index.low >= 0 for index in indices)
        array.extents = [
            max(old, i.high + 1) for old, i in zip(array.extents, indices, strict=True)
        ]
        member = self.dice.choice(array.fields)
        template = array.name + "".join(f"[{{{n}:bare}}]" for n in range(len(indices)))
        template += f".{member.name}" if member.name else ""
        return Expr(template, indices, member.type, member.low, member.high, tight=True)

    def access(self, axes: Sequence[Axis], writing: bool) -> Expr:
        """An element at an affine address, of an array already in use or of a new one."""
        dice, sizes = self.dice, [axis.size for axis in axes]
        fitting = [
            (array, shape)
            for array, shape in self.shared
            if all(size in sizes for dimension in shape for size in dimension)
            and (not writing or any(sizes[-1] in dimension for dimension in shape))
        ]
        if fitting and dice.chance(0.3 if writing else min(0.25 * len(fitting), 0.8)):
            array, shape = dice.choice(fitting)
        else:
            shape = self._shape(sizes, writing)
            array = self.shared_array(shape)
        array.written |= writing
        return self.element(array, *self._indices(array, shape, axes))

    def position(self, axes: Sequence[Axis]) -> Expr:
        """The row-major number of an iteration."""
        return _flatten([axis.counter for axis in axes], [axis.size for axis in axes])

    def _shape(self, sizes: list[Expr], writing: bool) -> Shape:
        dice = self.dice
        keep = 0.9 if writing else 0.65
        kept = [size for size in sizes[:-1] if dice.chance(keep)]
        kept += sizes[-1:] if not kept or dice.chance(0.9) else []
        if len(kept) > 1 and dice.chance(0.12):
            dice.shuffle(kept)
        shape: Shape = tuple((size,) for size in kept)
        if len(kept) > 1 and dice.chance(0.04 if writing else 0.2):  # a sliding window
            shape = (*shape[:-2], tuple(kept[-2:]))
        return shape

    def _indices(self, array: Array, shape: Shape, axes: Sequence[Axis]) -> list[Expr]:
        free = list(axes)
        indices: list[Expr] = []
        if self.dice.chance(0.15):
            self.dice.shuffle(free)  # transposes where sizes are equal
        for sizes in reversed(shape):
            terms = []
            for size in sizes:
                axis = next(axis for axis in [*free[::-1], *axes] if axis.size == size)
                free = [other for other in free if other is not axis]
                terms.append(self._term(axis, may_stride=len(shape) == 1))
            indices.insert(0, _sum(terms))
        if len(array.extents) == 2:
            return indices
        return [_flatten(indices, [_sum(sizes) for sizes in shape])]

    def _term(self, axis: Axis, may_stride: bool) -> Expr:
        dice, i = self.dice, axis.counter
        if axis.margin and dice.chance(0.6):
            return c.arithmetic(dice.choice("+-"), i, literal(dice.randint(1, axis.margin)))
        weights = {"plain": 16, "ahead": 2.5, "reversed": 0.6, "distance": 0.8}
        match dice.weighted(weights | {"strided": 1.2 * may_stride, "stride": 0.5 * may_stride}):
            case "ahead":
                return c.arithmetic("+", i, literal(dice.choice([1, 1, 1, 2, 3, 4, 9])))
            case "reversed":
                type = c.common_type(axis.size, i)
                return Expr("{0} - 1 - {1}", (axis.size, i), type, 0, axis.size.high)
            case "distance":
                distances = [dice.choice([0, 1, 2, 3, 7, 16, 40]) for _ in range(CALLS)]
                return c.arithmetic("+", i, self.parameter("distance", I32, distances))
            case "strided":
                scaled = c.arithmetic("*", literal(dice.randint(2, 4)), i)
                return c.arithmetic("+", scaled, literal(1)) if dice.chance(0.5) else scaled
            case "stride":
                strides = [dice.choice([1, 1, 2, 3, 0]) for _ in range(CALLS)]
                return c.arithmetic("*", i, self.parameter("stride", I32, strides))
        return i


def _sum(terms: Sequence[Expr]) -> Expr:
    return terms[0] if len(terms) == 1 else c.arithmetic("+", _sum(terms[:-1]), terms[-1])


def _flatten(indices: Sequence[Expr], sizes: Sequence[Expr]) -> Expr:
    flat = indices[0]
    for index, size in zip(indices[1:], sizes[1:], strict=True):
        flat = c.arithmetic("+", replace(c.arithmetic("*", flat, size), tight=True), index)
    return flat


def choose_types(dice: Dice) -> list[Type]:
    integers = [dice.choice([*INTEGERS, I32, I32, I32]) for _ in range(dice.randint(1, 3))]
    floats = [dice.choice([F32, F32, F64]) for _ in range(dice.randint(1, 2))]
    return dice.choices([integers, floats, integers + floats], [6, 2.5, 1.5])[0]
