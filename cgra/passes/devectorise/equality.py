"""Whether two normal forms that differ are equal all the same.

A vectoriser computes in narrower lanes than the scalar copy, and with minima, masks and saturation
where that has branches. Samples refute most pairs. Z3 proves the rest, once for each shape.
"""

import random
from functools import reduce

from cgra.nest.build import make, op
from cgra.nest.value import Value, const, walk

_SAMPLES = 4
_MAX_SIZE = 1500

_Shape = tuple[object, ...]


class Equality:
    def __init__(self) -> None:
        self._verdicts: dict[_Shape, bool] = {}
        self._has_failed = False
        # Each lane is compared with many others, so what is found out about a value is kept.
        self._plain: dict[Value, Value] = {}
        self._samples = [_Sample(seed) for seed in range(_SAMPLES)]

    def holds(self, a: Value, b: Value) -> bool:
        if a is b or a.type != b.type or a.symbols != b.symbols:
            return a is b
        left, right = plain(a, b, done=self._plain)
        if any(sample.of(left) is not sample.of(right) for sample in self._samples):
            return False
        shape = _shape(a, b)
        if shape not in self._verdicts:
            self._verdicts[shape] = len(shape) <= _MAX_SIZE and self._prove(left, right)
        return self._verdicts[shape]

    def _prove(self, a: Value, b: Value) -> bool:
        if self._has_failed:
            return False
        from cgra.passes.devectorise.prover import are_equal  # Z3 is slow to import

        # A proof that fails takes long, and the next is likely to be of the next lane.
        self._has_failed = not are_equal(a, b)
        return not self._has_failed


def _shape(*roots: Value) -> _Shape:
    """The same for values that differ only in the names of their symbols."""
    numbers = {value: number for number, value in enumerate(walk(roots))}
    nodes = ((x.op, x.type, x.bits, *map(numbers.get, x.args)) for x in numbers)
    return *nodes, *map(numbers.get, roots)


def plain(*roots: Value, done: dict[Value, Value] | None = None) -> list[Value]:
    """Normal forms as ordinary values. `done` has those that are known, and gains the others."""
    done = {} if done is None else done
    for value in walk(roots, done.__contains__):
        name, args = value.op, [done[arg] for arg in value.args]
        if name == "term":
            name, args = "mul", [*args, const(value.type, value.bits)]
        elif name in ("sum", "product") or name.startswith("all "):
            name = {"sum": "add", "product": "mul"}.get(name, name.removeprefix("all "))
        else:
            done[value] = make(name, value.type, tuple(args)) if args else value
            continue
        done[value] = reduce(lambda a, b: op(name, a, b), args)
    return [done[root] for root in roots]


class _Sample:
    """Values for random inputs, with random functions for those of floats."""

    def __init__(self, seed: int) -> None:
        self.noise = random.Random(seed)
        self.samples: dict[Value, Value] = {}
        self.results: dict[Value, Value] = {}

    def of(self, root: Value) -> Value:
        for value in walk([root], self.samples.__contains__):
            args = tuple(self.samples[arg] for arg in value.args)
            folded = make(value.op, value.type, args) if args else value
            if value.op in ("fabs", "fneg"):
                sign, bits = 1 << value.type.bits - 1, args[0].bits
                folded = const(value.type, bits ^ sign if value.op == "fneg" else bits & ~sign)
            if not folded.is_const:
                noise = const(value.type, self.noise.getrandbits(64))
                folded = self.results.setdefault(folded, noise)
            self.samples[value] = folded
        return self.samples[root]
