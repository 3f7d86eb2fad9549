"""Keeps the spills of a frame out of memory, although its arrays have to be there.

Compilers put spills below the arrays. So a *floor* is guessed from where the frame's pointers
start, and the function is lifted again with the slots below it as values. That stands if it can
then be shown that no pointer reaches below the floor: by induction none ever does. The proof takes
two things on trust: an index of 32 bits or more into the frame does not overflow, and the C library
reaches only upwards from a pointer.
"""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator

import networkx

from cgra.frontend.x86.code import Code, Effect
from cgra.frontend.x86.demand import Demand
from cgra.frontend.x86.flow import Block
from cgra.frontend.x86.interfaces import Interfaces
from cgra.frontend.x86.pointers import recover_pointers
from cgra.frontend.x86.support import COPY
from cgra.frontend.x86.values import COMPARISONS, STACK, TRUE, Value, is_undefined, walk

_UNBOUNDED = -math.inf
# These pass a pointer on to a function of the program, or keep it for later.
_CALLS_BACK = re.compile(r"^_Z|pthread_|thrd_|tss_|sort|search|exit|context|que$|cookie|tok|^sig")
_MAX_LOWERINGS = 3  # of a phi's bound, before it is given up


def split_frames(demand: Demand, interfaces: Interfaces) -> None:
    library = demand.callees.library
    for function in [*demand.declared, *demand.inferred.values()]:
        lifted = function.lifted
        if not lifted or not lifted.is_in_memory or lifted.findings.returns_twice:
            continue
        guess = _Reach(recover_pointers(interfaces.code(function)).code, library, is_guess=True)
        lowest = guess.lowest()
        if not math.isfinite(lowest) or not guess.has_spills_in_loops(lowest):
            continue
        floor = int(lowest) // 4 * 4
        demand.put_in_memory(function, floor)
        demand.solve()
        code = recover_pointers(interfaces.code(function)).code
        if _Reach(code, library, is_guess=False).lowest() < floor:
            demand.put_in_memory(function)
            demand.solve()


def _slot(address: Value) -> int | None:
    if address.op == "gep" and address.args[0] is STACK and address.args[1].is_const:
        return address.args[1].signed
    return 0 if address is STACK else None


class _Reach:
    """Lower bounds on signed integers, and on the offsets of the pointers into the frame.

    For a guess, whatever has no bound is zero, and a pointer may be spilled.
    """

    def __init__(self, code: Code, library: Collection[str], is_guess: bool) -> None:
        self.code, self.library, self.is_guess = code, library, is_guess
        self.values = code.values()
        self.effects = [(block, x) for block in code.blocks for x in code.effects[block]]
        self.graph = networkx.DiGraph([(a, b) for a in code.blocks for b in a.successors])
        self.calls = {result: (block, x) for block, x in self.effects for result in x.results}
        self.derived = self._derived()
        self.tested = self._tested()
        self.phis: dict[Value, float] = {}
        self._known: dict[tuple[Value, Block], float] = {}

    def _derived(self) -> set[Value]:
        """The values that are made from an address in the frame."""
        users = defaultdict(list)
        for value in self.values:
            is_pointer = value in self.calls and value.data[1].kind == "pointer"
            inputs = self.calls[value][1].operands if is_pointer else self.code.inputs(value)
            for source in () if value.op in ("load", *COMPARISONS) else inputs:
                users[source].append(value)
        return set(walk([STACK], users.__getitem__))

    def _tested(self) -> dict[Block, dict[Value, float]]:
        """The bounds that the branches on every way to each block have established."""
        entry, *others = self.code.blocks
        dominators = networkx.immediate_dominators(self.graph, entry)
        found: dict[Block, dict[Value, float]] = {entry: {}}
        for block in others:
            source = dominators[block]
            found[block] = found[source]
            if len(block.predecessors) == 1 and (test := self._test(source, block)):
                found[block] = found[source] | {test[0]: test[1]}
        return found

    def _test(self, source: Block, block: Block) -> tuple[Value, float] | None:
        if not source.steps or source.steps[-1].kind != "branch" or len({*source.successors}) == 1:
            return None
        (condition,), holds = self.code.endings[source], source.successors[0] is block
        if condition.op == "xor" and condition.args[1] is TRUE:
            condition, holds = condition.args[0], not holds
        if condition.op not in ("slt", "sle"):
            return None
        low, high = condition.args if holds else condition.args[::-1]
        return (high, low.signed + ((condition.op == "slt") == holds)) if low.is_const else None

    def has_spills_in_loops(self, floor: float) -> bool:
        cycles = networkx.strongly_connected_components(self.graph)
        looping = {x for cycle in cycles for x in cycle if len(cycle) > 1 or x in x.successors}
        slots = (_slot(x.args[0]) for x in self.values if x.op == "load" and x.data[0] in looping)
        return any(slot is not None and slot < floor for slot in slots)

    def lowest(self) -> float:
        """The lowest offset that may be reached in memory; for a guess, other than directly."""
        lowerings: dict[Value, int] = defaultdict(int)
        while True:
            # A loop's phi is taken to stay at or above where it starts, until an input says not.
            self._known, assumed, has_changed = {}, set[Value](), False
            lowest = min(self._reaches(), default=math.inf)
            while not self.is_guess and (pending := self.phis.keys() - assumed):
                assumed |= pending
                for phi in pending:
                    if (bound := self._inputs(phi, with_back_edges=True)) < self.phis[phi]:
                        lowerings[phi], has_changed = lowerings[phi] + 1, True
                        self.phis[phi] = bound if lowerings[phi] < _MAX_LOWERINGS else _UNBOUNDED
            if not has_changed:
                return lowest

    def _reaches(self) -> Iterator[float]:
        addresses = [(x.data[0], x.args[0]) for x in self.values if x.op == "load"]
        addresses += [(block, x.operands[0]) for block, x in self.effects if not x.callee]
        for block, address in addresses:
            if address in self.derived and not (self.is_guess and _slot(address) is not None):
                yield self._lower(address, block)
        for block, effect in self.effects:
            passed = [x for x in effect.operands[not effect.callee :] if x in self.derived]
            is_spill = not effect.callee and _slot(effect.operands[0]) is not None
            is_followed = self._reaches_upwards(effect, passed) or (is_spill and self.is_guess)
            yield from (self._lower(x, block) if is_followed else _UNBOUNDED for x in passed)
        if any(not self.derived.isdisjoint(ending) for ending in self.code.endings.values()):
            yield _UNBOUNDED

    def _reaches_upwards(self, effect: Effect, passed: list[Value]) -> bool:
        """Whether it calls the C library, which has no way to hand a pointer to the program."""
        callee = effect.callee
        if callee is None or callee.kind in ("inferred", "unknown"):
            return False
        elements = (type_.element for type_ in callee.parameters if type_.element)
        leaves_pointer = any(element.kind == "pointer" for element in elements) and len(passed) > 1
        is_known = callee is COPY or callee.name in self.library
        return is_known and not leaves_pointer and not _CALLS_BACK.search(callee.name)

    def _inputs(self, phi: Value, with_back_edges: bool) -> float:
        block = phi.data[0]
        pairs = zip(block.predecessors, self.code.phis[phi], strict=True)
        return min(
            self._choice(phi, value, source)
            for source, value in pairs
            if with_back_edges or source.index < block.index
        )

    def _choice(self, whole: Value, value: Value, block: Block) -> float:
        """An undefined value is not used, and another pointer leads elsewhere."""
        is_elsewhere = whole in self.derived and value not in self.derived
        return math.inf if is_elsewhere or is_undefined(value) else self._lower(value, block)

    def _lower(self, value: Value, block: Block) -> float:
        if (value, block) not in self._known:
            bound = self._by_form(value, block)
            bound = _UNBOUNDED if math.isnan(bound) else bound
            if value not in self.derived:
                bound = max(bound, self.tested[block].get(value, _UNBOUNDED))
            self._known[value, block] = 0 if self.is_guess and bound == _UNBOUNDED else bound
        return self._known[value, block]

    def _is_part_of(self, part: Value, whole: Value) -> bool:
        """Whether it is some of the bits of the whole, on every way that leads here."""
        if part.op == "phi" and len(self.code.forward_inputs(part)) == len(self.code.phis[part]):
            return all(self._is_part_of(choice, whole) for choice in self.code.phis[part])
        return part.equals(0) or (part.op == "and" and whole in part.args)

    def _by_form(self, value: Value, block: Block) -> float:
        op, args = value.op, value.args

        def lower(at: int) -> float:
            return self._lower(args[at], block)

        if value is STACK or op == "const":
            return value.signed if op == "const" else 0
        if op == "phi" and value.bits >= 32:
            if value not in self.phis:
                self.phis[value] = self._inputs(value, with_back_edges=False)
            return self.phis[value]
        if op == "select":
            return min(self._choice(value, arm, block) for arm in args[1:])
        if value in self.derived and value in self.calls:
            source, effect = self.calls[value]
            return min(self._lower(x, source) for x in effect.operands if x in self.derived)
        if value in self.derived:
            is_indexed = op == "gep" and args[1] not in self.derived
            return lower(0) + lower(1) if is_indexed else _UNBOUNDED
        if op == "zext" or (op == "lshr" and args[1].is_const and args[1].data):
            return 0
        if op == "sext":
            return lower(0) if args[0].bits >= 32 else -(1 << args[0].bits - 1)
        if value.bits < 32:
            return _UNBOUNDED
        match op:
            case "add":
                return lower(0) + lower(1)
            case "mul" | "shl" if args[1].is_const and args[1].signed > 0:
                return lower(0) * int(args[1].data if op == "mul" else 1 << args[1].data)
            case "mul" | "or" | "smin":
                return 0 if min(lower(0), lower(1)) >= 0 else _UNBOUNDED
            case "and" | "smax":
                return 0 if max(lower(0), lower(1)) >= 0 else _UNBOUNDED
            case "sub" if self._is_part_of(args[1], args[0]):
                return 0 if lower(0) >= 0 else _UNBOUNDED  # what a vector loop has left to do
        return _UNBOUNDED
