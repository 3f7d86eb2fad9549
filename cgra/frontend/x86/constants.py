"""Which constants in the code of a program at fixed addresses are only numbers.

Each is first lifted as an address, and followed through choices, sums and calls to its uses.
"""

from collections import defaultdict
from collections.abc import Sequence

from cgra.frontend.x86.code import DIVISIONS, Code
from cgra.frontend.x86.fixed import is_round
from cgra.frontend.x86.image import Image
from cgra.frontend.x86.machine import target_of
from cgra.frontend.x86.pointers import addresses
from cgra.frontend.x86.values import COMPARISONS, Value, displacement, walk

_Place = tuple[str, Value | int]  # a function's name, and a value or the index of a parameter
_COUNTING = ("extract", "sext", "zext", "mul", "shl", "ashr", "slt", "sle", "sitofp", *DIVISIONS)
_INDICES = ("const", "mul", "shl", "zext", "sext", "and")
_NEIGHBOURHOOD = 256  # a member's offset may have been folded into the constant


def find_numbers(image: Image, codes: Sequence[Code]) -> tuple[list[int], list[int]]:
    """The constants that are numbers, and those that stay addresses though nothing shows it."""
    uses = _Uses()
    for code in codes:
        uses.add(code)
    as_address, as_number = uses.as_address(), uses.as_number()
    numbers, guessed = [], []
    for number in sorted(image.candidates - image.numbers):
        target = image.target(number)
        if target is None or target.region.kind == "import" or number in as_address:
            continue
        if number in as_number:
            numbers.append(number)
        elif is_round(number):
            is_folded = number not in uses.constants and image.is_constant(target, 1)
            if not is_folded and as_address.isdisjoint(range(number, number + _NEIGHBOURHOOD)):
                numbers.append(number)
        elif number in uses.constants and not _is_known(image, number, as_address):
            guessed.append(number)
    return numbers, guessed


def _is_known(image: Image, number: int, as_address: set[int]) -> bool:
    """Whether it is a function or a string, a symbol's or the data's, or near another address."""
    target = image.target(number)
    assert target is not None
    is_constant = image.is_constant(target, 1) and not image.is_code(number)
    return (
        is_constant
        or number in target.region.functions
        or any(symbol.address == number for symbol in image.symbols)
        or target in image.pointers.values()
        or not as_address.isdisjoint(range(number, number + _NEIGHBOURHOOD))
    )


def _is_counter(code: Code, value: Value) -> bool:
    """Whether it counts from a plain constant."""
    base = displacement(value)[0]
    return (
        base.op == "phi"
        and all(x.is_const for x in code.forward_inputs(base))
        and all(x.op in ("const", "add") for x in code.phis[base])
    )


class _Uses:
    def __init__(self) -> None:
        self.constants: dict[int, list[_Place]] = defaultdict(list)
        self.copied: dict[_Place, list[_Place]] = defaultdict(list)  # from these
        self.indexed: dict[_Place, list[_Place]] = defaultdict(list)
        self.pointers: list[_Place] = []
        self.counts: list[_Place] = []

    def add(self, code: Code) -> None:
        name, values = code.signature.name, code.values()
        self.pointers += [(name, address) for address in addresses(code, values)]
        for value in values:
            if target := target_of(value):
                self.constants[target.address].append((name, value))
            elif value.op in ("phi", "select"):
                self.copied[name, value] += [(name, x) for x in code.inputs(value)]
            elif value.op == "parameter":
                self.copied[name, value].append((name, value.data[0]))
            elif value.op == "add":
                pairs = (value.args, value.args[::-1])
                self.indexed[name, value] += [(name, x) for x, y in pairs if y.op in _INDICES]
            elif value.op in _COUNTING:
                self.counts += [(name, arg) for arg in value.args]
            elif value.op in COMPARISONS:
                pairs = (value.args, value.args[::-1])
                self.counts += [(name, x) for x, y in pairs if _is_counter(code, y)]
        for effect in (effect for found in code.effects.values() for effect in found):
            if (callee := effect.callee) is None:
                continue
            for index, operand in enumerate(effect.operands):
                if callee.kind == "inferred":
                    self.copied[callee.name, index].append((name, operand))
                elif index < len(callee.names) and callee.parameters[index].kind != "pointer":
                    self.counts.append((name, operand))

    def as_address(self) -> set[int]:
        return self._among(set(walk(self.pointers, lambda x: self.copied[x] + self.indexed[x])))

    def as_number(self) -> set[int]:
        return self._among(set(walk(self.counts, lambda place: self.copied[place])))

    def _among(self, places: set[_Place]) -> set[int]:
        return {number for number, found in self.constants.items() if not places.isdisjoint(found)}
