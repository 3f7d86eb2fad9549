"""Guesses at integers that are only known at run time, from the constants that can reach them."""

from collections.abc import Mapping, Sequence
from itertools import chain, islice, product

from cgra.lift.intrinsics import intrinsic_name
from cgra.lift.lanes import evaluate
from cgra.llvm.module import Function, Instruction, Module, Operand
from cgra.nest.build import Substitution
from cgra.nest.tree import Unsupported
from cgra.nest.value import FALSE, Value, const

_MAX_DEPTH = 24
_MAX_CONSTANTS = 8

# The constants that an integer can be, the likeliest first. Empty if it can be anything else.
Constants = tuple[Value, ...]


def likeliest(
    options: Mapping[Value, Constants], conditions: Sequence[Value]
) -> dict[Value, Value]:
    """A constant for each symbol, if possible one with which the conditions can hold."""
    hints = {symbol: constants[0] for symbol, constants in options.items()}

    def are_possible(trial: dict[Value, Value]) -> bool:
        return FALSE not in map(Substitution(trial), conditions)

    tested = [hint for hint in hints if any(hint in x.symbols for x in conditions)]
    choices = islice(product(*(options[size] for size in tested)), _MAX_CONSTANTS**2)
    trials = (hints | dict(zip(tested, choice, strict=True)) for choice in choices)
    return next(filter(are_possible, trials), hints)


class Hints:
    def __init__(self, module: Module) -> None:
        self.module = module
        self._known: dict[tuple[str, str], Constants] = {}

    def of(self, function: Function, operand: Operand, depth: int = _MAX_DEPTH) -> Constants:
        if operand.type.kind != "int" or not operand.type.is_machine_scalar or not depth:
            return ()
        if not operand.name:
            return () if operand.bits is None else (const(operand.type.scalar, operand.bits),)
        key = (function.name, operand.name)
        if key not in self._known:
            self._known[key] = ()  # a value that depends on itself has no hint
            definition = function.definitions.get(operand.name)
            if definition is None:
                self._known[key] = self._any_of(self._arguments(function, operand), depth)
            elif definition.understood:
                self._known[key] = self._computed(function, definition, depth)
        return self._known[key]

    def _any_of(self, sources: list[tuple[Function, Operand]], depth: int) -> Constants:
        """The largest first, as most of the time is likely to go there."""
        found = [self.of(function, operand, depth - 1) for function, operand in sources]
        if not all(found):
            return ()
        found.sort(key=lambda constants: -constants[0].signed)
        return tuple(dict.fromkeys(chain(*found)))[:_MAX_CONSTANTS]

    def _arguments(self, function: Function, parameter: Operand) -> list[tuple[Function, Operand]]:
        index = [declared.name for declared in function.parameters].index(parameter.name)
        users = list(self.module.users(function.name))
        if not all(use.callee == function.name and index < len(use.operands) for _, use in users):
            return []
        arguments = [(caller, call.operands[index]) for caller, call in users]
        return arguments if all(each.type == parameter.type for _, each in arguments) else []

    def _computed(self, function: Function, definition: Instruction, depth: int) -> Constants:
        if definition.op == "load":
            return self._any_of(self._stored(function, definition), depth)
        if definition.op == "phi":
            return self._any_of([(function, operand) for operand in definition.operands], depth)
        if definition.op in ("call", "invoke") and not intrinsic_name(definition.callee):
            return ()
        options = [self.of(function, operand, depth - 1) for operand in definition.operands]
        choices = islice(product(*options), _MAX_CONSTANTS)
        try:
            results = [evaluate(definition, [(arg,) for arg in args])[0] for args in choices]
        except Unsupported:
            return ()
        return tuple(dict.fromkeys(results)) if all(result.is_const for result in results) else ()

    def _stored(self, function: Function, load: Instruction) -> list[tuple[Function, Operand]]:
        """All that a global variable is ever given, if it is only used directly."""
        name = load.operands[0].name
        variable = self.module.globals.get(name)
        if variable is None or variable.initial is None or variable.type != load.type:
            return []
        stored = []
        for user, use in self.module.users(name[1:].strip('"')):
            if use.op == "store" and use.understood and use.operands[0].type == load.type:
                stored.append((user, use.operands[0]))
            elif use.op != "load":
                return []
        return [*stored, (function, variable.initial)]
