"""Tells two places in one array apart where their distance is a size that has several forms.

gcc may halve a size in one way for an address, and in another for the tests around a vector loop.
"""

from collections.abc import Callable
from functools import lru_cache

from cgra.analysis.aliasing import Aliasing, Place
from cgra.analysis.conditions import is_rounded
from cgra.analysis.scope import ValueScope
from cgra.nest.build import any_of, op, word
from cgra.nest.poly import Poly
from cgra.nest.tree import Nest
from cgra.nest.value import Value
from cgra.passes.devectorise.equality import plain
from cgra.passes.devectorise.leftovers import known_in


class ProvedAliasing(Aliasing):
    """Asks Z3 where ranges cannot tell."""

    def __init__(self, nest: Nest, optimistic: bool) -> None:
        super().__init__(nest, optimistic)
        self._least: dict[tuple[Poly, ValueScope], int] = {}

    def may_overlap(self, a: Place, b: Place, scope: ValueScope) -> bool:
        if not super().may_overlap(a, b, scope):
            return False
        distance = a.address - b.address
        if a.base is not b.base or distance.degree != 1:
            return True
        size = distance - distance.offset
        size = size if size.leading[1] > 0 else -size
        if (size, scope) not in self._least:
            self._least[size, scope] = _least_magnitude(plain(size.value())[0], scope)
        return self._least[size, scope] < abs(distance.offset) + max(a.size, b.size)


def _least_magnitude(size: Value, scope: ValueScope) -> int:
    """The largest vector's worth of bytes that it is proved to reach, in either direction."""
    least = 0
    for bound in (8, 16, 32, 64, 128) if is_rounded(size) else ():
        if not _prover(scope)(any_of(op("sle", size, -bound), op("sle", word(bound), size))):
            break
        least = bound
    return least


@lru_cache(maxsize=4)
def _prover(scope: ValueScope) -> Callable[[Value], bool]:
    from cgra.passes.devectorise.prover import Prover  # Z3 is slow to import

    return Prover(known_in(scope), scope.ranges, set()).proves
