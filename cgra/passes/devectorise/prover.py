"""Decides statements about integers with Z3, for the bit tricks that split a range among loops.

Values become signed integers, and masks and shifts become remainders and quotients by constants:
bit vectors would make the solver reason through 64-bit adders, a hundred times more slowly.
Whatever does not fit linear arithmetic is an unknown within its range.
"""

import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import z3

from cgra.analysis.constant_ranges import ConstantRanges, Interval, limits
from cgra.nest.build import negate
from cgra.nest.value import I1, Value, walk
from cgra.passes.devectorise.cover import Example

# In Z3's own units of work, which do not depend on the clock.
_WORK_LIMIT = 2_000_000

_ORDERS = {"eq": operator.eq, "ne": operator.ne, "lt": operator.lt, "le": operator.le}
_LOGIC = {"and": z3.And, "or": z3.Or, "xor": z3.Xor}


class Undecided(Exception):
    """The work limit was reached."""


class Prover:
    def __init__(
        self, facts: Iterable[Value], ranges: ConstantRanges, pointers: set[Value]
    ) -> None:
        self.context, self.ranges, self.pointers = z3.Context(), ranges, pointers
        self._terms: dict[Value, Any] = {}
        self._serials = itertools.count()
        self._facts: list[Any] = []
        for fact in facts:
            self._facts.append(self._term(fact))

    def _solver(self) -> Any:
        solver = z3.SimpleSolver(ctx=self.context)
        solver.set("rlimit", _WORK_LIMIT)
        solver.set("ctrl_c", False)  # or Z3 would swallow a Ctrl-C, and answer unknown
        solver.add(*self._facts)
        return solver

    def _term(self, root: Value) -> Any:
        for value in walk([root], self._terms.__contains__):
            self._terms[value] = self._translate(value, [self._terms[arg] for arg in value.args])
        return self._terms[root]

    def _translate(self, value: Value, args: list[Any]) -> Any:
        name = f"v{next(self._serials)}"
        if value.type == I1:
            known = self._condition(value, args)
            return z3.Bool(name, self.context) if known is None else known
        if value.is_const:
            return z3.IntVal(value.signed, self.context)
        term = None if value.type.is_float or not args else self._number(value, args)
        if term is None:
            term, (low, high) = z3.Int(name, self.context), self.ranges.span(value)
            self._facts += [low <= term, term <= high]
        return term

    def _condition(self, value: Value, args: list[Any]) -> Any:
        name = value.op
        if value.is_const:
            return z3.BoolVal(bool(value.bits), self.context)
        if name in _LOGIC or name == "select":
            return _LOGIC.get(name, z3.If)(*args)
        is_overlap_test = name[0] == "u" and not self.pointers.isdisjoint(value.symbols)
        if is_overlap_test and name == "ule":
            return z3.Not(self._term(negate(value)))
        if not args or value.args[0].type.is_float or is_overlap_test:
            return None
        if name == "trunc":
            return args[0] % 2 == 1
        return _ORDERS[name[-2:]](*(map(self._unsigned, value.args) if name[0] == "u" else args))

    def _unsigned(self, value: Value) -> Any:
        term = self._terms[value]
        if self.ranges.span(value)[0] >= 0:
            return term
        return z3.If(term < 0, term + (1 << value.type.bits), term)

    def _number(self, value: Value, args: list[Any]) -> Any:
        name, first = value.op, value.args[0]
        if name == "select":
            return z3.If(*args)
        if first.type == I1:
            return z3.If(args[0], -1 if name == "sext" else 1, 0, self.context)
        spans = [self.ranges.span(arg) for arg in value.args]
        match name:
            case "sext":
                return args[0]
            case "zext":
                return self._unsigned(first)
            case "trunc":
                return _wrapped(args[0], spans[0], value)
            case "add":
                return _wrapped(
                    sum(args), (spans[0][0] + spans[1][0], spans[0][1] + spans[1][1]), value
                )
            case "sub":
                span = spans[0][0] - spans[1][1], spans[0][1] - spans[1][0]
                return _wrapped(args[0] - args[1], span, value)
            case "smin" | "smax" | "umin" | "umax":
                a, b = map(self._unsigned, value.args) if name[0] == "u" else args
                return z3.If(a < b if name.endswith("min") else b < a, *args)
        if len(args) == 2 and value.args[1].is_const:
            return self._with_constant(value, args[0], spans[0], value.args[1].signed)
        return None

    def _with_constant(self, value: Value, term: Any, span: Interval, constant: int) -> Any:
        name, bits = value.op, value.type.bits
        if name in ("shl", "lshr", "ashr"):
            constant = 1 << constant % bits
        if name in ("mul", "shl"):
            low, high = sorted(end * constant for end in span)
            return _wrapped(term * constant, (low, high), value)
        if name == "ashr" or (name == "sdiv" and span[0] >= 0 and constant > 0):
            return term / constant
        if name in ("lshr", "udiv", "urem") and constant > 1:
            unsigned = self._unsigned(value.args[0])
            return unsigned % constant if name == "urem" else unsigned / constant
        if name == "xor" and constant == -1:
            return -1 - term
        if name in ("and", "or") and constant:
            lowest = constant & -constant
            above = constant + lowest  # the bit above a mask of adjacent bits; 0 if there is none
            if above >= 0 and above & above - 1 == 0:
                is_whole = not above or (span[0] >= 0 and span[1] < above)
                masked = (term if is_whole else term % above) - term % lowest
                return masked if name == "and" else term - masked + constant
        return None

    def _is_possible(self, solver: Any) -> bool:
        verdict = solver.check()
        if verdict == z3.unknown:
            raise Undecided
        return bool(verdict == z3.sat)

    def _example(self, solver: Any) -> Example:
        model = solver.model()

        def evaluate(value: Value) -> int:
            result = model.eval(self._term(value), model_completion=True)
            return int(z3.is_true(result) if value.type == I1 else result.as_long())

        return evaluate

    def counterexample(self, claim: Value) -> Example | None:
        denial = z3.Not(self._term(claim))
        solver = self._solver()
        solver.add(denial)
        return self._example(solver) if self._is_possible(solver) else None

    def cases(self, conditions: Sequence[Value]) -> Iterator[Example]:
        """An example of each possible outcome of the conditions."""
        terms = [self._term(condition) for condition in conditions]
        solver = self._solver()
        while self._is_possible(solver):
            example = self._example(solver)
            yield example
            pairs = zip(terms, map(example, conditions), strict=True)
            solver.add(z3.Or(*(z3.Not(x) if holds else x for x, holds in pairs), self.context))


def _wrapped(term: Any, span: Interval, value: Value) -> Any:
    low, high = limits(value.type, signed=True)
    if low <= span[0] and span[1] <= high:
        return term
    if 3 * low <= span[0] and span[1] <= 3 * high:
        return z3.If(term < low, term - 2 * low, z3.If(term > high, term + 2 * low, term))
    return (term - low) % (-2 * low) + low
