"""Turns a loop's control flow into predicated statements.

With its inner loops collapsed, a loop's body is an acyclic graph. A block's guard and a phi's
value are both read off that graph as a decision tree from the block's immediate dominator, as in
gated SSA (Tu and Padua, PLDI 1995). Values are hash-consed, so paths that rejoin cancel.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial

from cgra.analysis.alignment import alignment_conditions
from cgra.analysis.conditions import facts
from cgra.analysis.reductions import find_reductions
from cgra.analysis.scope import INTEGER_COMPARISONS
from cgra.lift.arithmetic import choose
from cgra.lift.hints import likeliest
from cgra.lift.inputs import Inputs, is_pure_call
from cgra.lift.lanes import Lanes, as_one_value
from cgra.lift.memory import Accesses, Trust, touches_memory
from cgra.lift.partial_sums import gather_partial_sums
from cgra.lift.parts import split_globals
from cgra.llvm.flow import Flow
from cgra.llvm.loop_marks import PARALLEL, REGROUP, SIMD
from cgra.llvm.module import Instruction, has_no_effect
from cgra.llvm.regions import Region
from cgra.llvm.sites import Resumable, Site
from cgra.nest.build import all_of, negate, op, select, word
from cgra.nest.dumps import dump, once_for
from cgra.nest.edit import invariants, with_loops
from cgra.nest.flags import undefined
from cgra.nest.text import nest_text
from cgra.nest.ties import untied
from cgra.nest.traced import sources, with_sources
from cgra.nest.tree import (
    Carried,
    Load,
    Loop,
    Nest,
    Promise,
    Statement,
    Unsupported,
    accesses,
    loops,
    operands,
    statements,
    varying,
)
from cgra.nest.value import FALSE, I32, I64, TRUE, Value, const, located, symbol, walk
from cgra.passes.resume import MARKS, rare_mark, state_mark, with_marks
from cgra.passes.simplify.pointers import settle_pointers
from cgra.passes.simplify.scalar_evolution import scalar_evolution

# Reading and planning a nest take time that grows steeply with its depth.
_MAX_DEPTH = 8
_WORD_SIZES = (2, 4, 8)

# What an edge from one node to another yields; None where it does not matter.
Arrival = Callable[[str, str], Lanes | None]


def nest_of(site: Site, gathers_sums: bool = True, whole_vectors: bool = False) -> Nest:
    """The outputs are the lanes of `site.live_outs()`, then, if there are several exit blocks,
    the position of the one that is taken. A `Resumable` gets marks: see `cgra.passes.resume`."""
    refuse_early(site)
    trusted = frozenset(_WORD_SIZES if site.module.is_translated else ())
    while True:
        inputs = Inputs(site, whole_vectors)
        inputs.trust = Trust(trusted)
        nest, lost = _with_alignment_checks(_lifted(site, inputs, gathers_sums), inputs)
        if not lost:
            break
        trusted -= lost
    with once_for(site.loop):
        dump("lift", site.location, lambda: nest_text(nest))
    return nest


def _with_alignment_checks(nest: Nest, inputs: Inputs) -> tuple[Nest, set[int]]:
    """Also the sizes of accesses for which no check will do, and which must go in pieces."""
    known, lost = invariants(nest), set()
    # A version may know a pointer that is loaded from one place, or from a table of rows.
    loads = (x for x in accesses([nest.loop]) if isinstance(x, Load) and x.value in nest.pointers)
    loaded = {x.value for x in loads if inputs.site.children or x.address.symbols <= known}
    for size in sorted(inputs.trust.used):
        if (conditions := alignment_conditions(nest, size, known)) is not None:
            nest = replace(nest, checks=tuple(dict.fromkeys((*nest.checks, *conditions))))
        elif alignment_conditions(nest, size, known | loaded) is not None:
            nest = replace(nest, doubted_sizes=nest.doubted_sizes | {size})
        else:
            lost.add(size)
    return nest, lost


def _lifted(site: Site, inputs: Inputs, gathers_sums: bool) -> Nest:
    _read_inputs(site, inputs)
    conditions = inputs.conditions()
    (preheader,) = site.flow.entries(site.loop)
    inputs.pointers.update([MARKS] * isinstance(site, Resumable))
    graph = _RegionGraph(site, inputs) if isinstance(site, Region) else _LoopGraph(site, inputs)
    loop = graph.lower(TRUE, lambda phi: inputs.lanes(phi.operands[phi.labels.index(preheader)]))
    live_outs = gather_partial_sums(site, graph.live_outs) if gathers_sums else graph.live_outs
    outputs = [lane for phi in site.live_outs() for lane in live_outs[phi.name]]
    if len(graph.taken) > 1:
        number = const(I32, len(graph.taken) - 1)
        for position, (condition, _) in reversed(list(enumerate(graph.taken))[:-1]):
            number = select(condition, const(I32, position), number)
        outputs.append(number)
    nest = Nest(
        site.function,
        tuple(inputs.inputs.values()),
        loop,
        tuple(outputs),
        pointers=frozenset(inputs.pointers),
    )
    if isinstance(site, Resumable):
        nest = with_marks(nest)
    nest = replace(nest, checks=_relevant(conditions, nest))
    nest = scalar_evolution(settle_pointers(scalar_evolution(nest)))
    nest = replace(nest, loop=with_loops(nest.loop, partial(_regrouped, inputs.regrouping)))
    nest = replace(
        nest,
        hints=likeliest(inputs.hints, nest.checks),
        varied=frozenset(inputs.varied),
        likely_sizes=inputs.likely_sizes,
    )
    return _drop_unused_inputs(split_globals(nest) if site.module.is_translated else nest)


def _regrouped(counters: Collection[Value], loop: Loop) -> Loop:
    sums = find_reductions(loop, reassociate=True) if loop.counter in counters else []
    tops = [found.top for found in sums if found.rounds_differently]
    return replace(
        loop, carried=tuple(replace(x, reassociable=True) if x in tops else x for x in loop.carried)
    )


def refuse_early(site: Site) -> None:
    if site.depth > _MAX_DEPTH:
        raise Unsupported(f"it is {site.depth} loops deep, and a nest has at most {_MAX_DEPTH}")
    flow = site.flow
    entries = flow.entries(site.loop)
    if len(entries) != 1 or site.owner.blocks[entries[0]].terminator.op != "br":
        raise Unsupported("it is entered by a computed jump")
    for instruction in site.instructions():
        place = site.module.location(instruction.metadata("dbg"))
        place = f" at {place}" if place else ""
        if instruction.op in ("call", "invoke") and not is_pure_call(instruction, site):
            callee = instruction.callee or "through a pointer or into assembly"
            raise Unsupported(
                f"it calls {callee}{place}; only calls that can be inlined run on the array"
            )
        if not instruction.understood or instruction.op in ("alloca", "invoke"):
            raise Unsupported(
                f"it holds the instruction `{instruction.op}`{place}, which the array does not run"
            )
    for target in () if isinstance(site, Region) else flow.exits(site.loop):
        if any(source not in site.loop.blocks for source in flow.predecessors[target]):
            raise Unsupported("it shares an exit with other code")


def _read_inputs(site: Site, inputs: Inputs) -> None:
    """First, so that inputs are older than every counter and sums group them together."""
    blocks = (site.whole if isinstance(site, Resumable) else site).loop.blocks
    for instruction in (*site.instructions(), *site.live_outs()):
        for operand in () if has_no_effect(instruction) else instruction.operands:
            definition = site.owner.definitions.get(operand.name)
            is_inside = definition is not None and definition.block in blocks
            if not is_inside and operand.type.text != "label":
                inputs.lanes(operand)


def _used_symbols(nest: Nest) -> frozenset[Value]:
    values = [value for statement in statements([nest.loop]) for value in operands(statement)]
    return frozenset().union(*(read.symbols for read in (*values, *nest.outputs, *nest.checks)))


def _relevant(conditions: list[Value], nest: Nest) -> tuple[Value, ...]:
    """Conditions that hold on entry stay as checks: later passes reason from them."""
    numbers = _used_symbols(nest) - nest.pointers
    parts = facts(all_of(*conditions))
    return tuple(x for x in parts if x.op in INTEGER_COMPARISONS and x.symbols <= numbers)


def _drop_unused_inputs(nest: Nest) -> Nest:
    used = _used_symbols(nest).union(*(loop.fresh for loop in loops([nest.loop])))
    addresses = {value: at for value, at in sources(nest).items() if at.symbols <= used}
    return replace(
        nest,
        inputs=tuple(x for x in with_sources(nest, addresses).inputs if x.value in used),
        hints={value: hint for value, hint in nest.hints.items() if value in used},
    )


class _LoopGraph:
    """One loop. Its nodes are its own blocks and its inner loops, named by their headers."""

    def __init__(self, site: Site, inputs: Inputs) -> None:
        self.site, self.inputs, self.flow = site, inputs, site.flow
        self.header = site.loop.header
        self.inner = {child.loop.header: _LoopGraph(child, inputs) for child in site.children}
        self.node_of = {label: label for label in site.loop.blocks}
        for header, graph in self.inner.items():
            self.node_of.update(dict.fromkeys(graph.site.loop.blocks, header))
        self.body: list[Statement] = []
        self.guards = {self.header: TRUE}
        # A node goes to the first target whose condition holds, or else to the last.
        self.branches: dict[str, list[tuple[Value, str]]] = {}
        self.taken: list[tuple[Value, str]] = []  # the same for the whole loop
        self.live_outs: dict[str, Lanes] = {}  # by the name of the phi that takes them

    def lower(self, guard: Value, initial: Callable[[Instruction], Lanes]) -> Loop:
        exits = self.site.flow.exits(self.site.loop)
        if not exits:
            raise Unsupported("it never ends")
        counter = symbol(I64, f"i{self.header[1:]}")
        phis = self.site.owner.blocks[self.header].phis
        starts = [initial(phi) for phi in phis]
        for phi in phis:
            self.inputs.values[phi.name] = self._symbols(phi, phi.name)
        if isinstance(self.site, Resumable):
            state = [lane for phi in phis for lane in self.inputs.values[phi.name]]
            self.body += [state_mark(slot, lane) for slot, lane in enumerate(state)]
        for node in dict.fromkeys(self.node_of.values()):
            self._lower_node(node)
        carried: list[Carried] = []
        for phi, start in zip(phis, starts, strict=True):
            values, results = self.inputs.values[phi.name], self._symbols(phi, f"{phi.name}.out")
            for parts in zip(values, start, self._phi(phi, self.header), results, strict=True):
                carried.append(Carried(*parts, self._may_regroup(parts[0], parts[2])))
        exit_ = self._reaches(self.header, exits, (FALSE,))
        count, exit_ = (word(1), FALSE) if exit_ is TRUE else (None, exit_)
        loop = Loop(counter, count, tuple(self.body), tuple(carried), exit_, guard)
        loop = replace(
            loop,
            independent=self.site.is_independent,
            group=self.site.group,
            fresh=self.inputs.fresh_in(self.site),
        )
        promise: Promise = "simd" if self.site.promises(SIMD) else ""
        loop = replace(loop, promise="parallel" if self.site.promises(PARALLEL) else promise)
        self.inputs.regrouping.update([counter] * self.site.promises(REGROUP))
        trips = self.site.module.profile.trips(
            self.site.function, self.flow.entries(self.site.loop), self.header
        )
        carried_out = self._carry_out(loop, exits)
        return replace(loop, carried=carried_out, location=self.site.location, likely_trips=trips)

    def _symbols(self, phi: Instruction, name: str) -> Lanes:
        lanes = phi.type.lanes()
        values = tuple(
            symbol(lane.type.scalar, f"{name}#{index}" if lane.path else name)
            for index, lane in enumerate(lanes)
        )
        self.inputs.pointers.update(
            value for value, lane in zip(values, lanes, strict=True) if lane.type.kind == "ptr"
        )
        return values

    def _may_regroup(self, value: Value, next_: Value) -> bool:
        if not value.type.is_float:
            return False
        inner = [c for loop in loops(self.body) for c in loop.carried if value in c.init.symbols]
        chain = {value, *(member.result for member in inner)}
        steps = [step.op for step in walk([next_], lambda x: chain.isdisjoint(x.symbols))]
        allowed = all(op in ("symbol", "select") or op.endswith("reassoc") for op in steps)
        has_flag = bool(inner) or any(op.endswith("reassoc") for op in steps)
        return allowed and has_flag and all(member.reassociable for member in inner)

    def _carry_out(self, loop: Loop, exits: list[str]) -> tuple[Carried, ...]:
        """What is used after the loop leaves it as the result of a carried value."""
        changing, carried = varying(loop), list(loop.carried)
        results = {variable.next: variable.result for variable in reversed(carried)}

        def after(value: Value, fresh: Callable[[str], Value]) -> Value:
            if changing.isdisjoint(value.symbols):
                return value
            if value not in results:
                results[value] = fresh(".out")
                carried.append(Carried(fresh(".in"), undefined(value.type), value, results[value]))
            return results[value]

        for target in exits:
            others = {exit_: (FALSE,) for exit_ in exits}
            arrivals = {**others, target: (TRUE,)}
            decided = self._decide(self.header, arrivals, lambda _, to: arrivals[to], None)  # noqa: B023
            assert decided is not None
            (condition,) = decided
            self.taken.append(
                (after(condition, lambda end: symbol(TRUE.type, f"exit{end}")), target)
            )
            for phi, lanes in self._leaving(target):
                self.live_outs[phi.name] = tuple(
                    after(value, lambda end: self._symbols(phi, phi.name + end)[index])  # noqa: B023
                    for index, value in enumerate(lanes)
                )
        return tuple(carried)

    def _leaving(self, target: str) -> Iterator[tuple[Instruction, Lanes]]:
        for phi in self.site.owner.blocks[target].phis:
            yield phi, self._phi(phi, self.header)

    def _lower_node(self, node: str) -> None:
        flow, block = self.flow, self.site.owner.blocks[node]
        dominator = self.node_of.get(flow.dominator[node], node)
        if node != self.header:
            sources = {self.node_of[source] for source in flow.predecessors[node]} - {node}
            if not sources <= self.branches.keys():
                raise Unsupported("it has a cycle with two entries; remove the jump into it")
            reached = self._reaches(dominator, [node], (FALSE,))
            self.guards[node] = all_of(self.guards[dominator], reached)
        guard = self.guards[node]
        if inner := self.inner.get(node):
            self.body.append(inner.lower(guard, lambda phi: self._phi(phi, dominator)))
            self.branches[node] = inner.taken
            return
        for instruction in block.instructions[:-1]:
            if instruction.op != "phi":
                self._lower_instruction(instruction, guard)
            elif node != self.header:
                self.inputs.values[instruction.name] = self._phi(instruction, dominator)
        self.branches[node] = self._common(node, self._targets(block.terminator), guard)

    def _common(
        self, node: str, targets: list[tuple[Value, str]], guard: Value
    ) -> list[tuple[Value, str]]:
        """Without the branch to a rare path, for which it leaves a mark."""
        whole = self.inputs.site
        if not isinstance(whole, Resumable):
            return targets
        for condition, target in targets:
            if target in whole.rare:
                self.body.append(rare_mark(whole.rare[target], all_of(guard, condition)))
            guard = all_of(guard, negate(condition))
        return [(condition, target) for condition, target in targets if target not in whole.rare]

    def _operands(self, instruction: Instruction) -> list[Lanes]:
        return [self.inputs.lanes(x) for x in instruction.operands if x.type.text != "label"]

    def _lower_instruction(self, instruction: Instruction, guard: Value) -> None:
        if has_no_effect(instruction):
            return
        args = self._operands(instruction)
        location = self.site.module.location(instruction.metadata("dbg"))
        if touches_memory(instruction):
            # Ties in an address would turn a stream into a gather, which is not what they are for.
            for index, operand in enumerate(instruction.operands):
                if self.inputs.whole_vectors and operand.type.element.kind == "ptr":
                    args[index] = untied(args[index])
            memory = Accesses(self.body, self.inputs.pointers, self.inputs.trust, guard, location)
            self.inputs.values[instruction.name] = lanes = memory.lower(instruction, args)
            if instruction.op == "load":
                self.inputs.loaded(instruction, args[0][0], lanes)
        else:
            lanes = self.inputs.computed(instruction, args)
            if self.inputs.whole_vectors:
                lanes = as_one_value(instruction, args, lanes)
            self.inputs.values[instruction.name] = tuple(located(x, location) for x in lanes)

    def _targets(self, terminator: Instruction) -> list[tuple[Value, str]]:
        args, labels = [arg[0] for arg in self._operands(terminator)], terminator.labels
        if terminator.op == "switch":
            cases = zip(args[1:], labels[1:], strict=True)
            return [*((op("eq", args[0], case), label) for case, label in cases), (TRUE, labels[0])]
        return list(zip([*args, TRUE], labels, strict=True))

    def _reaches(self, start: str, goals: Collection[str], missed: Lanes) -> Value:
        decided = self._decide(start, goals, lambda *_: (TRUE,), missed)
        assert decided is not None
        return decided[0]

    def _phi(self, phi: Instruction, start: str) -> Lanes:
        def incoming(node: str, _: str) -> Lanes:
            if node in self.inner:
                return self.inner[node].live_outs[phi.name]
            return self.inputs.lanes(phi.operands[phi.labels.index(node)])

        decided = self._decide(start, [phi.block], incoming, None)
        assert decided is not None
        return decided

    def _decide(
        self, start: str, goals: Collection[str], arrive: Arrival, missed: Lanes | None
    ) -> Lanes | None:
        """What the path from `start` yields on its edge into a goal, over the nodes so far."""
        reachable = {start}
        for node, branches in self.branches.items():
            if node in reachable:
                reachable.update(to for _, to in branches if to != self.header and to not in goals)
        yields: dict[str, Lanes | None] = {}
        for node in reversed([known for known in self.branches if known in reachable]):
            result = None
            for condition, target in reversed(self.branches[node]):
                outcome = arrive(node, target) if target in goals else yields.get(target, missed)
                if outcome is not None and result is not None:
                    pairs = zip(outcome, result, strict=True)
                    outcome = tuple(choose(condition, a, b) for a, b in pairs)
                result = result if outcome is None else outcome
            yields[node] = result
        return yields[start]


class _RegionGraph(_LoopGraph):
    """A region, as a loop of one iteration. Its header is its first loop's."""

    def __init__(self, region: Region, inputs: Inputs) -> None:
        super().__init__(region, inputs)
        self.flow = Flow(region)

    def lower(self, guard: Value, initial: Callable[[Instruction], Lanes]) -> Loop:
        first = self.inner[self.header]
        self.body.append(first.lower(TRUE, initial))
        self.branches[self.header] = first.taken
        for node in list(dict.fromkeys(self.node_of.values()))[1:]:
            self._lower_node(node)
        loop = Loop(symbol(I64, "once"), word(1), tuple(self.body), guard=guard)
        carried = self._carry_out(loop, self.flow.exits(self.site.loop))
        return replace(loop, carried=carried, location=self.site.location)

    def _leaving(self, target: str) -> Iterator[tuple[Instruction, Lanes]]:
        values = self.inputs.values
        for kept in self.site.live_outs():
            yield kept, self._phi(kept, self.header) if kept.block == target else values[kept.name]
