"""Guesses at integers that are only known at run time, from the constants that can reach them."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache, reduce
from itertools import chain, islice, product

from cgra.lift.intrinsics import intrinsic_name
from cgra.lift.lanes import evaluate
from cgra.lift.objects import Objects, Piecemeal, Source, Spot, key_of, origins
from cgra.llvm.module import Function, Instruction, Module, Operand
from cgra.llvm.parser import BINARY
from cgra.llvm.types import IrType, integer
from cgra.nest.build import Substitution
from cgra.nest.tree import Unsupported
from cgra.nest.value import FALSE, Value, const, symbols_of, walk

_MAX_DEPTH = 32
_MAX_CONSTANTS = 8
_SHARES = ("sdiv", "udiv", "lshr", "ashr")

# The constants that an integer can be, the likeliest first. Empty if it can be anything else.
Constants = tuple[Value, ...]


def likeliest(
    options: Mapping[Value, Constants], conditions: Sequence[Value]
) -> dict[Value, Value]:
    """A constant for each symbol, if possible one with which the conditions can hold.

    The most work comes with the largest size, and with the smallest divisor of one.
    """
    divisions = (part for part in walk(conditions) if part.op in ("sdiv", "udiv"))
    divisors = symbols_of(division.args[1] for division in divisions)
    options = {x: constants[:: -1 if x in divisors else 1] for x, constants in options.items()}
    hints = {symbol: constants[0] for symbol, constants in options.items()}

    def are_possible(trial: dict[Value, Value]) -> bool:
        return FALSE not in map(Substitution(trial), conditions)

    tested = [hint for hint in hints if any(hint in x.symbols for x in conditions)]
    choices = islice(product(*(options[size] for size in tested)), _MAX_CONSTANTS**2)
    trials = (hints | dict(zip(tested, choice, strict=True)) for choice in choices)
    return next(filter(are_possible, trials), hints)


@lru_cache(maxsize=1)
def hints_of(module: Module) -> "Hints":
    return Hints(module)


class Hints:
    def __init__(self, module: Module) -> None:
        self.module, self.objects = module, Objects(module)
        self._known: dict[tuple[object, ...], Constants] = {}
        self._passing: set[tuple[object, ...]] = set()  # which holds for one search only
        # The values that are being looked for, each with whether it is at most its operands.
        self._open: dict[tuple[object, ...], bool] = {}
        self._from_memory: set[tuple[object, ...]] = set()

    def is_certain(self, source: Source) -> bool:
        """What passed through memory is not: a store may have been missed."""
        return len(self.of(source)) == 1 and key_of(source) not in self._from_memory

    def of(self, source: Source) -> Constants:
        found = self._of(source)
        self._passing.clear()
        return found or ()

    def _of(self, source: Source) -> Constants | None:
        """None if it only passes on a value that is being looked for, or a share of that."""
        function, operand, path = source
        type_ = reduce(IrType.member, path, operand.type)
        if type_.kind != "int" or not type_.is_machine_scalar or len(self._open) > _MAX_DEPTH:
            return ()
        if operand.bits is not None:
            return (const(type_.scalar, operand.bits),)
        seen = self.module.profile.ranges.get(function.name, {}).get(operand.name)
        if seen and not path:
            return tuple(const(type_.scalar, end) for end in dict.fromkeys(reversed(seen)))
        if (key := key_of(source)) in self._open:
            cycle = list(self._open.values())[list(self._open).index(key) :]
            return None if all(cycle) else ()
        if key not in self._known and key not in self._passing:
            definition = operand.expression or function.definitions.get(operand.name)
            self._open[key] = (
                not definition or definition.op in _SHARES or definition.op not in BINARY
            )
            if (found := self._find(source, definition)) is None:
                self._passing.add(key)
            else:
                self._known[key] = found
            del self._open[key]
        if key in self._from_memory:
            self._from_memory.update(self._open)
        return self._known.get(key)

    def object_bytes(self, function: Function, pointer: Operand) -> int | None:
        """The size of the largest object that a pointer may lead to."""
        sizes = [self._size(spot) for spot in self.objects.spots((function, pointer, ()))]
        return max(sizes) if sizes and all(sizes) else None

    def _size(self, spot: Spot) -> int:
        try:
            if spot.owner is None:
                return self.module.globals[spot.name].type.size
            made = spot.owner.definitions[spot.name]
            factors = made.operands[made.callee == "aligned_alloc" :]
            counts = [self.of((spot.owner, factor, ())) for factor in factors]
            element = made.element.size if made.op == "alloca" else 1
            return element * math.prod(count[0].bits if count else 0 for count in counts)
        except Unsupported:
            return 0

    def _find(self, source: Source, definition: Instruction | None) -> Constants | None:
        function, _, path = source
        if definition and definition.op == "phi" and (end := _end(function, definition)):
            last = self._of((function, end, ()))
            return last and (*last, const(last[0].type, 0))
        if (given := origins(self.module, source)) is not None:
            return self._any_of(given)
        if definition and definition.op == "load":
            self._from_memory.add(key_of(source))
            return self._loaded(source)
        if not definition or path:
            return ()
        if definition.op in ("call", "invoke") and not intrinsic_name(definition.callee):
            return ()
        options = [self._of((function, operand, ())) for operand in definition.operands]
        if options and options[0] is None and self._open[key_of(source)]:
            return None
        choices = islice(product(*(option or () for option in options)), _MAX_CONSTANTS)
        try:
            results = [evaluate(definition, [(arg,) for arg in args])[0] for args in choices]
        except Unsupported:
            return ()
        return tuple(dict.fromkeys(results)) if all(x.is_const for x in results) else ()

    def _loaded(self, source: Source, part: range | None = None) -> Constants | None:
        try:
            return self._any_of(self.objects.stored(source, part=part))
        except Piecemeal:
            part = part or range(reduce(IrType.member, source[2], source[1].type).stored_bytes)
        half = len(part) // 2
        lows, highs = (self._loaded(source, x) or () for x in (part[:half], part[half:]))
        words = (low.bits | high.bits << 8 * half for low, high in product(lows, highs))
        type_ = integer(8 * len(part)).scalar
        return tuple(const(type_, bits) for bits in islice(words, _MAX_CONSTANTS))

    def _any_of(self, sources: list[Source]) -> Constants | None:
        """The largest first, as most of the time is likely to go there."""
        found = []
        for constants in map(self._of, sources):
            if constants == ():
                return ()
            found += [constants] if constants else []
        if sources and not found:
            return None
        found.sort(key=lambda constants: -constants[0].signed)
        return tuple(dict.fromkeys(chain(*found)))[:_MAX_CONSTANTS]


def _end(function: Function, phi: Instruction) -> Operand | None:
    """For a counter that goes up to a limit, its last value."""
    for operand in phi.operands:
        step = function.definitions.get(operand.name)
        if not step or step.op != "add" or not step.understood:
            continue
        counter, stride = step.operands
        if counter.name != phi.name or not 0 < (stride.bits or 0) < 1 << phi.type.bits - 1:
            continue
        for test in function.users[step.name]:
            is_exit = any(user.op == "br" for user in function.users.get(test.name, ()))
            if test.op == "icmp" and is_exit and test.understood:
                limit = test.operands[test.operands[0].name == step.name]
                last = Instruction("sub", type=phi.type, operands=(limit, stride))
                return Operand(phi.type, expression=last)
    return None
