"""The loads of a band that must keep their guards.

Without its guard a load may read from a bad address, and it is a fault to store anything that is
computed from that. The source's own choices mostly keep such a value from being stored. They do
not where an undefined value was taken to equal it, where a loop runs idle, or in the stores that
the compiler adds: of tables, of values between pieces and nests, and of carried values.
"""

from functools import lru_cache

from cgra.analysis.conditions import facts, implies
from cgra.nest.build import all_of, negate
from cgra.nest.tree import Load, Loop, Store, varying
from cgra.nest.value import FALSE, I1, TRUE, Value, walk

# Loads that reach a value, each with a part of its guard that is not known to hold.
Doubts = frozenset[tuple[Load, Value]]


@lru_cache(maxsize=64)
def leaking_loads(root: Loop, spilled: Loop | None) -> frozenset[Load]:
    """The carried values of `root` and of `spilled` are stored."""
    carried: dict[Value, Doubts] = {}
    while True:
        search = _DoubtPass(carried, (root, spilled))
        search.visit(root, TRUE)
        if search.carried == carried:
            return frozenset(search.leaking)
        carried = search.carried


class _DoubtPass:
    """One pass, from what the pass before found that earlier iterations leave in carried values."""

    def __init__(self, carried: dict[Value, Doubts], saving: tuple[Loop | None, ...]) -> None:
        self.carried, self.saving = dict(carried), saving
        self.doubts: dict[Value, Doubts] = {}
        self.leaking: set[Load] = set()

    def visit(self, loop: Loop, around: Value) -> None:
        for carried in loop.carried:
            earlier = self.carried.get(carried.value, Doubts())
            self.doubts[carried.value] = self._of(carried.init) | earlier
        for statement in loop.body:
            if isinstance(statement, Load):
                guard = statement.guard
                inherited = self._of(guard) | _given(self._of(statement.address), guard)
                self.doubts[statement.value] = inherited | {(statement, x) for x in facts(guard)}
            elif isinstance(statement, Store):
                self._expose(statement.guard, around)
                self._expose(statement.value, all_of(around, statement.guard))
            elif isinstance(statement, Loop):
                self.visit(statement, all_of(around, statement.guard))
        self._expose(loop.exit, around)
        for carried in loop.carried:
            if loop in self.saving:
                self._expose(carried.next, around)
                continue
            last = _given(self._of(carried.next), around)
            skipped = self._of(carried.init) if loop.guard is not TRUE else Doubts()
            self.doubts[carried.result] = _outside(last, loop) | skipped
            if passed_on := _outside(_given(last, negate(loop.exit)), loop):
                self.carried[carried.value] = passed_on.union(self.carried.get(carried.value, ()))

    def _expose(self, value: Value, known: Value) -> None:
        self.leaking.update(load for load, _ in _given(self._of(value), known))

    def _of(self, root: Value) -> Doubts:
        for value in walk([root], self.doubts.__contains__):
            parts = [self.doubts[arg] for arg in value.args]
            if value.op == "select" and any(parts):
                condition = value.args[0]
                parts[1:] = _given(parts[1], condition), _given(parts[2], negate(condition))
            elif value.op in ("and", "or") and value.type == I1 and any(parts):
                # One operand matters only where the other does not decide.
                others = [arg if value.op == "and" else negate(arg) for arg in value.args[::-1]]
                parts = list(map(_given, parts, others))
            self.doubts[value] = Doubts().union(*parts)
        return self.doubts[root]


def _given(doubts: Doubts, known: Value) -> Doubts:
    return Doubts((load, part) for load, part in doubts if not implies(known, part))


def _outside(doubts: Doubts, loop: Loop) -> Doubts:
    """The doubts after a loop.

    Once an iteration is over, nothing can show that its own conditions held.
    """
    own = varying(loop)
    return Doubts((load, part if own.isdisjoint(part.symbols) else FALSE) for load, part in doubts)
