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
from cgra.analysis.scope import INTEGER_COMPARISONS
from cgra.nest.build import COMMUTATIVE, negate
from cgra.nest.poly import Poly
from cgra.nest.value import I1, Value, walk
from cgra.passes.devectorise.cover import Example
from cgra.passes.devectorise.positions import unrounded

_ORDERS = {"eq": operator.eq, "ne": operator.ne, "lt": operator.lt, "le": operator.le}
_LOGIC = {"and": z3.And, "or": z3.Or, "xor": z3.Xor}
_CONDITIONS = {*_LOGIC, *INTEGER_COMPARISONS, "select", "trunc"}


class Undecided(Exception):
    """The work limit was reached."""


class Prover:
    work_limit = 2_000_000  # in Z3's own units, which do not depend on the clock

    def __init__(
        self, facts: Iterable[Value], ranges: ConstantRanges, pointers: set[Value]
    ) -> None:
        self.context, self.ranges, self.pointers = z3.Context(), ranges, pointers
        self._terms: dict[Value, Any] = {}
        self._tests: dict[object, int] = {}
        self._serials = itertools.count()
        self._facts: list[Any] = []
        for fact in facts:
            self._facts.append(self._term(fact))

    def _solver(self) -> Any:
        solver = z3.SimpleSolver(ctx=self.context)
        solver.set("rlimit", self.work_limit)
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
        is_overlap_test = name in ("ult", "ule") and not self.pointers.isdisjoint(value.symbols)
        if is_overlap_test and name == "ule":
            return z3.Not(self._term(negate(value)))
        if is_overlap_test:
            # Only whether it is the same test matters, which gcc may write in two widths.
            sides = (name, *(unrounded(Poly.of(side)) for side in value.args))
            number = self._tests.setdefault(sides, len(self._tests))
            sorts = (*(arg.sort() for arg in args), z3.BoolSort(self.context))
            return z3.Function(f"test{number}", *sorts)(*args)
        if not args or value.args[0].type.is_float:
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

    def proves(self, claim: Value) -> bool:
        denial = z3.Not(self._term(claim))
        solver = self._solver()
        solver.add(denial)
        return bool(solver.check() == z3.unsat)

    def cases(self, conditions: Sequence[Value]) -> Iterator[Example]:
        """An example of each possible outcome of the conditions."""
        terms = [self._term(condition) for condition in conditions]
        solver = self._solver()
        while self._is_possible(solver):
            example = self._example(solver)
            yield example
            pairs = zip(terms, map(example, conditions), strict=True)
            solver.add(z3.Or(*(z3.Not(x) if holds else x for x, holds in pairs), self.context))


class _DataProver(Prover):
    """For what loops compute. An operation that is not linear is a function that nothing is known
    of but its range. Those of integers do not depend on the width."""

    work_limit = 300_000

    def _translate(self, value: Value, args: list[Any]) -> Any:
        name, span = value.op, self.ranges.span(value)
        if not args:
            return super()._translate(value, args)
        if value.type == I1:
            is_plain = name in (*_LOGIC, "select") or value.args[0].type != I1
            known = self._condition(value, args) if is_plain and name in _CONDITIONS else None
            return self._function(value, args) != 0 if known is None else known
        half = 1 << value.type.bits - 1
        match name:
            case "bitcast":
                return args[0]
            case "select":
                return z3.If(*args)
            case "fabs" | "fneg":
                return z3.If(args[0] < 0, args[0] + half, args[0] - half * (name == "fneg"))
            case "abs":
                low, high = self.ranges.span(value.args[0])
                return _wrapped(z3.If(args[0] < 0, -args[0], args[0]), (0, max(-low, high)), value)
        is_integer = not any(x.type.is_float for x in (value, *value.args))
        is_integer &= name in ("sext", "zext") or value.args[0].type != I1
        term = self._number(value, args) if is_integer else None
        if term is not None:
            return term
        term = self._function(value, args)
        spans = [self.ranges.span(arg) for arg in value.args]
        if name == "mul":
            corners = [x * y for x in spans[0] for y in spans[1]]
            span = min(corners), max(corners)
        self._facts += [span[0] <= term, term <= span[1]]
        for at in (0, 1) if name in _LOGIC else ():
            mask, other = args[at], args[1 - at]
            if spans[at][0] >= -1 and spans[at][1] <= 0:
                outcomes = {"and": (0, other), "or": (other, -1), "xor": (other, -1 - other)}
                return z3.If(mask == 0, *outcomes[name])
        return _wrapped(term, span, value)

    def _function(self, value: Value, args: list[Any]) -> Any:
        name, context = value.op, self.context
        if name not in ("mul", *_LOGIC) or value.type == I1:
            name += f" {value.type} {value.args[0].type}"
        args = [z3.If(arg, -1, 0) if z3.is_bool(arg) else arg for arg in args]
        if value.op in COMMUTATIVE:
            args = [z3.If(args[0] < args[1], *order) for order in (args, args[::-1])]
        return z3.Function(name, *(arg.sort() for arg in args), z3.IntSort(context))(*args)

    def are_equal(self, a: Value, b: Value) -> bool:
        denial = self._term(a) != self._term(b)
        solver = self._solver()
        solver.add(denial)
        return bool(solver.check() == z3.unsat)


def are_equal(a: Value, b: Value) -> bool:
    """Whether they are proved to have the same bits, whatever their symbols are."""
    return _DataProver((), ConstantRanges(), set()).are_equal(a, b)


def _wrapped(term: Any, span: Interval, value: Value) -> Any:
    low, high = limits(value.type, signed=True)
    if low <= span[0] and span[1] <= high:
        return term
    if 3 * low <= span[0] and span[1] <= 3 * high:
        return z3.If(term < low, term - 2 * low, z3.If(term > high, term + 2 * low, term))
    return (term - low) % (-2 * low) + low
