"""Guesses at integers that are only known at run time, from the constants that can reach them."""

from cgra.ir.intrinsics import intrinsic_name
from cgra.ir.lanes import evaluate
from cgra.ir.module import Function, Instruction, Module, Operand
from cgra.nest.tree import Unsupported
from cgra.nest.value import Value, const

_MAX_DEPTH = 24


class Hints:
    def __init__(self, module: Module) -> None:
        self.module = module
        self._known: dict[tuple[str, str], Value | None] = {}

    def of(self, function: Function, operand: Operand) -> int | None:
        """Of several constants, the largest."""
        value = self._value(function, operand, _MAX_DEPTH)
        return None if value is None else value.bits

    def _value(self, function: Function, operand: Operand, depth: int) -> Value | None:
        if operand.type.kind != "int" or not operand.type.is_machine_scalar or not depth:
            return None
        if not operand.name:
            return None if operand.bits is None else const(operand.type.scalar, operand.bits)
        key = (function.name, operand.name)
        if key not in self._known:
            self._known[key] = None  # a value that depends on itself has no hint
            definition = function.definitions.get(operand.name)
            if definition is None:
                self._known[key] = self._largest(self._arguments(function, operand), depth)
            elif definition.understood:
                self._known[key] = self._computed(function, definition, depth)
        return self._known[key]

    def _largest(self, sources: list[tuple[Function, Operand]], depth: int) -> Value | None:
        values = [self._value(function, operand, depth - 1) for function, operand in sources]
        known = [value for value in values if value is not None]
        return max(known, key=lambda v: v.signed) if values and known == values else None

    def _arguments(self, function: Function, parameter: Operand) -> list[tuple[Function, Operand]]:
        index = [each.name for each in function.parameters].index(parameter.name)
        users = list(self.module.users(function.name))
        if not all(use.callee == function.name and index < len(use.operands) for _, use in users):
            return []
        arguments = [(caller, call.operands[index]) for caller, call in users]
        return arguments if all(each.type == parameter.type for _, each in arguments) else []

    def _computed(self, function: Function, definition: Instruction, depth: int) -> Value | None:
        if definition.op == "load":
            return self._largest(self._stored(function, definition), depth)
        if definition.op == "phi":
            return self._largest([(function, each) for each in definition.operands], depth)
        if definition.op in ("call", "invoke") and not intrinsic_name(definition.callee):
            return None
        args = [self._value(function, each, depth - 1) for each in definition.operands]
        if None in args:
            return None
        try:
            (result,) = evaluate(definition, [(arg,) for arg in args if arg is not None])
        except Unsupported:
            return None
        return result if result.is_const else None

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
