"""What the host must check so that the accesses of a nest are aligned to their size.

Machine code states no alignments, and the array would have to access such values byte by byte.
"""

import math
from collections.abc import Collection

from cgra.analysis.conditions import is_rounded
from cgra.nest.build import op
from cgra.nest.flags import name_of
from cgra.nest.poly import Poly
from cgra.nest.tree import Access, Nest, accesses, loops
from cgra.nest.value import I64, TRUE, Value, symbols_of


def alignment_conditions(nest: Nest, size: int, known: Collection[Value]) -> list[Value] | None:
    """Conditions on the `known` symbols that align the accesses of a size. None if none would."""
    proof = _Proof(nest, frozenset(known))
    sized = [x for x in accesses([nest.loop]) if x.value.type.bytes == size]
    if _are_words_of_vectors(sized, size, nest) or not all(
        proof.divides(size, access.address) for access in sized
    ):
        return None
    parts = [Poly.of(multiple) for multiple in proof.multiples]
    if len({part - part.offset for part in parts}) < len(parts):
        return None  # one pointer at two offsets, of which one must be wrong
    conditions = (op("eq", op("and", x, unit - 1), 0) for x, unit in proof.multiples.items())
    return [condition for condition in conditions if condition is not TRUE]


def _are_words_of_vectors(sized: list[Access], size: int, nest: Nest) -> bool:
    """Whether an epilogue moves words of an array of narrower elements, aligned only as those."""
    resumed = (x for x in sized if not x.value.type.is_float and is_rounded(x.address))
    bases = symbols_of(x.address for x in resumed) & nest.pointers
    narrow = (x for x in accesses([nest.loop]) if x.value.type.bytes < size)
    return any(bases & x.address.symbols and is_rounded(x.address) for x in narrow)


class _Proof:
    def __init__(self, nest: Nest, known: frozenset[Value]) -> None:
        self.known = known
        carried = [variable for loop in loops([nest.loop]) for variable in loop.carried]
        self.carried = {value: x for x in carried for value in (x.value, x.result)}
        self.multiples: dict[Value, int] = {}  # what has to divide each
        self._assumed: dict[tuple[int, Value], bool] = {}

    def divides(self, size: int, value: Value) -> bool:
        if size > 1 and (size, value) not in self._assumed:
            self._assumed[size, value] = True  # by induction, for a carried value
            self._assumed[size, value] = self._divides(size, value)
        return size <= 1 or self._assumed[size, value]

    def _divides(self, size: int, value: Value) -> bool:
        if value.is_const:
            return value.bits % size == 0
        if value.type != I64:
            return self._divides_operation(size, value)
        moving, fixed = Poly.of(value).split(value.symbols - self.known)
        rest = Poly((x, factor % size) for x, factor in fixed.terms.items())
        if rest.constant:
            return False
        self._require(size, rest)
        for atoms, factor in moving.terms.items():
            lacking = size // math.gcd(size, factor)
            if steady := tuple(atom for atom in atoms if atom.symbols <= self.known):
                self._require(lacking, Poly([(steady, 1)]))  # a stride in bytes
            elif lacking > 1 and not self._divides_operation(lacking, atoms[0]):
                return False
        return True

    def _require(self, size: int, number: Poly) -> None:
        if number and size > 1:
            self.multiples[number.value()] = max(size, self.multiples.get(number.value(), 1))

    def _divides_operation(self, size: int, value: Value) -> bool:
        name, args = name_of(value), value.args
        if variable := self.carried.get(value):
            return self.divides(size, variable.init) and self.divides(size, variable.next)
        if name in ("select", "add", "sub", "or", "xor", "sext", "zext", "trunc"):
            return all(self.divides(size, arg) for arg in args[name == "select" :])
        if name in ("mul", "shl", "and") and args[1].is_const:
            factor = 1 << args[1].bits % 64 if name == "shl" else args[1].bits
            rest = size // math.gcd(size, factor)
            return self.divides(size if name == "and" and rest > 1 else rest, args[0])
        return False
