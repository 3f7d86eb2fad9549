"""Runs a loop up to the first iteration that takes a rare path, which the host then runs.

A test that the host can make beforehand becomes a requirement. For the others, a scan with no
effects finds that iteration, so the source's effects keep their order. A loop that can be run
again without harm needs no scan: it looks for the iteration as it goes.
"""

from dataclasses import replace

from cgra.analysis.aliasing import enter
from cgra.analysis.conditions import disjuncts, facts
from cgra.analysis.dependence import AliasAssumption, Dependence, find_dependences
from cgra.analysis.ranges import NestAnalyses
from cgra.analysis.scope import INTEGER_COMPARISONS, Demands, ValueScope
from cgra.arch.abi import MEMORY_END, MEMORY_START
from cgra.llvm.sites import RareKind
from cgra.nest.build import Substitution, all_of, cast, negate, op, select, word
from cgra.nest.edit import Copier, invariants, live_out, once, with_loops
from cgra.nest.poly import Poly
from cgra.nest.tree import (
    Carried,
    Input,
    Load,
    Loop,
    Nest,
    Require,
    Statement,
    Store,
    Unsupported,
    accesses,
    loops,
    statements,
)
from cgra.nest.value import FALSE, I32, I64, TRUE, Value, const, symbol, symbols_of, walk
from cgra.passes.pipeline import with_setup
from cgra.passes.resume import Resumption, rare_kind, started_at, state_of, without_marks
from cgra.passes.simplify.prune import prune
from cgra.passes.simplify.scalar_evolution import outermost_scope, scalar_evolution
from cgra.passes.unswitch import assume_work

WIDEST_WINDOW = 1 << 30
_NEVER = const(I32, WIDEST_WINDOW)
_NO_FAILURE = "a test that would end the program does not fail"
_IN_MEMORY = "the tests for its rare paths stay inside memory"
_GROWTH = 4


def without_rare_paths(marked: Nest, least: int) -> tuple[Nest, Resumption | None]:
    """`least` iterations repay a launch. The nest is right only if its pointers are apart."""
    nest = scalar_evolution(_required(assume_work(with_setup(marked))))
    kinds = {kind for statement in statements([nest.loop]) if (kind := rare_kind(statement))}
    if not kinds:
        return scalar_evolution(without_marks(nest)), None
    if nest.loop.count is None or nest.loop.exit is not FALSE:
        raise Unsupported("its count is not known when it starts")
    is_pure, whole = kinds == {RareKind.PURE}, nest.loop.count
    is_repeatable = is_pure and _is_repeatable(nest)
    checks = () if is_repeatable else _scan_checks(nest, is_pure)

    start, window, patience = pace = tuple(symbol(I64, x) for x in ("start", "window", "patience"))
    nest, given = started_at(nest, start)
    count = op("smin", op("sub", whole, start), window)
    root = replace(nest.loop, count=count)
    pointers = set(nest.pointers)
    searching = _with_first(root if is_repeatable else _scan(root, pointers, is_pure), _NEVER)
    first = searching.carried[-1].result
    done = op("smin", cast("sext", first, I64), count)
    main = replace(root, count=done, guard=op("slt", word(0), done))
    body = [searching] if is_repeatable else [searching, main]

    # What the phis are when the host goes on.
    results = {carried.value: carried.result for carried in root.carried}
    state = map(Substitution({root.counter: done, **results}), state_of(root))
    reached = op("add", start, done)
    outputs = (
        *nest.outputs,
        op("eq", reached, whole),
        reached,
        *_paced(done, count, pace, least),
        *state,
    )
    bounds = (
        (word(0), start),
        (word(1), op("sub", whole, start)),
        (word(1), window),
        (window, word(WIDEST_WINDOW)),
    )
    nest = replace(
        nest,
        inputs=(*nest.inputs, *map(Input, pace)),
        checks=(*nest.checks, *checks, *(op("sle", *pair) for pair in bounds)),
        pointers=frozenset(pointers),
        hints={
            **nest.hints,
            start: word(0),
            window: word(WIDEST_WINDOW),
            patience: word(0),
            first: _NEVER,
        },
    )
    return scalar_evolution(without_marks(_rooted(nest, body, outputs))), Resumption(
        given, pace=pace
    )


def _paced(done: Value, count: Value, pace: tuple[Value, ...], least: int) -> tuple[Value, Value]:
    """The next window, and the host's iterations before it. Each follows how far this launch got,
    so that a path that is not rare after all costs few launches and short scans."""
    _, window, patience = pace
    further = op("mul", select(op("slt", done, count), done, window), _GROWTH)
    longer = op("smax", op("mul", patience, _GROWTH), least)
    is_too_often = all_of(op("slt", done, least), op("slt", word(0), patience))
    return (
        op("smin", op("smax", further, _GROWTH * least), WIDEST_WINDOW),
        select(is_too_often, longer, word(1)),
    )


def _rooted(nest: Nest, body: list[Loop], outputs: tuple[Value, ...]) -> Nest:
    if len(body) == 1:
        return replace(nest, loop=body[0], outputs=outputs)
    results = [carried.result for loop in body for carried in loop.carried]
    passed = {result: live_out(result, "out") for result in results}
    root = replace(once(body, nest.loop.location), carried=tuple(passed.values()))
    outside = Substitution({result: carried.result for result, carried in passed.items()})
    pointers = {s for x, c in passed.items() if x in nest.pointers for s in (c.value, c.result)}
    return replace(
        nest, loop=root, outputs=tuple(map(outside, outputs)), pointers=nest.pointers | pointers
    )


def _required(nest: Nest) -> Nest:
    """With checks in the place of the marks that the host can decide."""
    fixed, checks = invariants(nest), list(nest.checks)

    def visit(loop: Loop, outer: ValueScope) -> Loop:
        scope, body = enter(outer, loop), list[Statement]()
        for statement in loop.body:
            kind, guard = rare_kind(statement), statement.guard
            if isinstance(statement, Loop):
                body.append(visit(statement, scope))
            elif kind and guard.symbols <= fixed:
                checks.append(negate(guard))
            elif kind == RareKind.FATAL and (required := _never(guard, scope)):
                body += required
            else:
                body.append(statement)
        return replace(loop, body=tuple(body))

    loop = visit(nest.loop, outermost_scope(nest))
    return replace(nest, loop=loop, checks=tuple(checks))


def _never(guard: Value, scope: ValueScope) -> list[Require]:
    """Requirements that keep a guard false, if it only compares counters and sizes."""
    *around, last = facts(guard)
    if not guard.symbols <= scope.checkable:
        return []
    margins: Demands = []
    for test in map(negate, disjuncts(last)):
        if test.op not in INTEGER_COMPARISONS:
            return []
        low, high = (scope.integer(side, margins) for side in test.args)
        counters = [atom for atom in (high - low).atoms if atom in scope.ranges.counts]
        if test.op == "ne" and not counters:
            return []
        if test.op == "ne" and (high - low).coefficient(counters[-1]).offset > 0:
            low, high = high, low  # a counter stays short of a length
        margins += [high - low - int(test.op in ("slt", "ult", "ne"))]
        margins += {"ult": [low], "ule": [low], "eq": [low - high]}.get(test.op, [])
    moving = (
        atom for x in margins for atom in x.atoms if atom.symbols & scope.ranges.counts.keys()
    )
    if any(atom not in scope.ranges.counts for atom in moving):
        return []
    return [Require(margin.value(), all_of(*around), _NO_FAILURE) for margin in margins]


def _with_first(root: Loop, never: Value) -> Loop:
    """Its last carried value becomes the first iteration that meets a mark."""

    def threaded(loop: Loop, initial: Value) -> Loop:
        first = value = symbol(I32, "first")
        body: list[Statement] = []
        for statement in loop.body:
            if isinstance(statement, Loop) and any(map(rare_kind, statements([statement]))):
                body.append(inner := threaded(statement, value))
                value = inner.carried[-1].result
            elif rare_kind(statement):
                here = select(statement.guard, cast("trunc", root.counter, I32), never)
                value = op("smin", value, here)
            else:
                body.append(statement)
        carried = Carried(first, initial, value, symbol(I32, "first"))
        return replace(loop, body=tuple(body), carried=(*loop.carried, carried))

    return threaded(root, never)


def _without_effects(root: Loop) -> Loop:
    def kept(loop: Loop) -> Loop:
        body = (x for x in loop.body if not isinstance(x, Store) or rare_kind(x))
        return replace(loop, body=tuple(body), fresh=())

    return with_loops(root, kept)


def _scan(root: Loop, pointers: set[Value], is_pure: bool) -> Loop:
    """A copy that only tests. It reads ahead of where the program might have stopped."""
    tested = _tested(root)

    def bounded(loop: Loop) -> Loop:
        loads = (x for x in loop.body if isinstance(x, Load) and x.value in tested and not is_pure)
        ends = [(Poly.of(x.address), x.value.type.bytes) for x in loads]
        margins = [m for at, size in ends for m in (at - MEMORY_START, -at + MEMORY_END - size)]
        return replace(
            loop, body=(*(Require(m.value(), TRUE, _IN_MEMORY) for m in margins), *loop.body)
        )

    return Copier(pointers).loop(with_loops(_without_effects(root), bounded))


def _slice(root: Loop) -> Loop:
    """What the tests need."""
    searching = _with_first(_without_effects(root), _NEVER)
    return prune(Nest("", (), searching, (searching.carried[-1].result,))).loop


def _tested(root: Loop) -> set[Value]:
    return {load.value for load in accesses([_slice(root)])}


def _is_repeatable(nest: Nest) -> bool:
    """Whether it reads nothing that it writes, and no data decides where it goes."""
    root = prune(without_marks(nest)).loop
    stores = [access for access in accesses([root]) if isinstance(access, Store)]
    written = symbols_of(store.address for store in stores) & nest.pointers
    loads = [access for access in accesses([root]) if isinstance(access, Load)]
    steering = [x for access in accesses([root]) for x in (access.address, access.guard)]
    steering += [x for loop in loops([root]) for x in (loop.guard, loop.count or TRUE, loop.exit)]
    is_fixed = symbols_of(steering) <= invariants(nest) | {loop.counter for loop in loops([root])}
    reads_own = any(written & load.address.symbols for load in loads)
    return is_fixed and not (nest.loop.carried or reads_own)


def _scan_checks(nest: Nest, is_pure: bool) -> tuple[Value, ...]:
    """Those under which a scan sees what the loop itself would. Raises `Unsupported`."""
    scan, fixed = _slice(nest.loop), invariants(nest)
    tested = {load.value for load in accesses([scan])}
    steering = [load.address for load in accesses([scan])]
    steering += [loop.count for loop in loops([scan]) if loop.count]
    # Past a rare iteration the scan has wrong values, and the program may have stopped.
    is_safe = symbols_of(steering) <= fixed | {loop.counter for loop in loops([scan])}
    carried = {c.value for loop in loops([scan]) for c in loop.carried}
    is_safe |= is_pure and not any(x.type.is_float or x in carried for x in walk(steering))
    if not is_safe or any(loop.exit is not FALSE for loop in loops([scan])):
        raise Unsupported("the tests for its rare paths cannot be made ahead of it")
    plain = without_marks(nest)
    found = find_dependences(plain.loop, (), NestAnalyses(plain), AliasAssumption.ROWS)
    checks = tuple(check.condition for check in found.checks)
    if any(_feeds(pair, tested) for pair in found.pairs) or not symbols_of(checks) <= fixed:
        raise Unsupported("the tests for its rare paths read what it writes")
    return checks


def _feeds(pair: Dependence, tested: set[Value]) -> bool:
    """Whether its store may come before its load, and a test needs that."""
    loads = [ref for ref in (pair.first, pair.second) if not ref.writes]
    if not loads or loads[0].access.value not in tested:
        return False
    leading = next((distance for distance in pair.distances if distance != 0), 0)
    return leading is None or (leading >= 0 if pair.first.writes else leading < 0)
