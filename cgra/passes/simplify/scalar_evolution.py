"""Scalar evolution: induction variables, counts and addresses as polynomials in loop counters.

One walk from the outside in simplifies every value by what is known where it is used. What a
loop leaves behind can make the loop around it regular, so the walk repeats until nothing changes.
"""

from collections.abc import Sequence
from dataclasses import replace

from cgra.analysis.conditions import absorbed, facts
from cgra.analysis.scope import Demands, ValueScope
from cgra.nest.build import (
    Substitution,
    all_of,
    cast,
    conjuncts,
    make,
    negate,
    op,
    resize,
    select,
    substitute,
    word,
)
from cgra.nest.edit import invariants
from cgra.nest.flags import NO_WRAP, flagged, flags_of, name_of
from cgra.nest.poly import Poly
from cgra.nest.traced import sources, with_sources
from cgra.nest.tree import (
    Carried,
    Load,
    Loop,
    Nest,
    Require,
    Statement,
    Store,
    children,
    loops,
    varying,
)
from cgra.nest.value import FALSE, I1, I64, TRUE, Value, const, symbols_of, walk
from cgra.passes.simplify.counts import solve_count
from cgra.passes.simplify.induction import proved_step
from cgra.passes.simplify.prune import fingerprint, prune

_MAX_ROUNDS = 12
_MAX_STEP_DEPTH = 64
_NO_WRAP = "an index or a count does not wrap around"


def scalar_evolution(nest: Nest) -> Nest:
    for _ in range(_MAX_ROUNDS):
        before = fingerprint(nest)
        nest = prune(_evolve_once(nest))
        if fingerprint(nest) == before:
            break
    return nest


def outermost_scope(nest: Nest) -> ValueScope:
    return ValueScope(checkable=invariants(nest)).assuming(all_of(*nest.checks))


def _evolve_once(nest: Nest) -> Nest:
    scope = outermost_scope(replace(nest, checks=()))
    # Setup comes before the checks, so it may not rely on them.
    setup = tuple(
        replace(load, address=scope.residue(load.address).value(), guard=scope.value(load.guard))
        for load in nest.setup
    )
    nest = with_sources(nest, {x: scope.residue(at).value() for x, at in sources(nest).items()})
    checks = scope.condition(all_of(*nest.checks))
    scope = scope.assuming(checks)
    loop = _loop(nest.loop, scope)
    if loop is None:
        loop = Loop(nest.loop.counter, word(1), (), guard=FALSE, location=nest.loop.location)
    outputs = tuple(map(scope.value, nest.outputs))
    return replace(nest, loop=loop, outputs=outputs, setup=setup, checks=(*conjuncts(checks),))


def _body(body: Sequence[Statement], scope: ValueScope) -> list[Statement]:
    unaided, scope = scope, scope.requiring(body)
    guarded = {TRUE: scope}
    result: list[Statement] = []
    for statement in body:
        if isinstance(statement, Require):
            result += _requirement(statement, unaided)
            continue
        if isinstance(statement, Loop):
            loop = _loop(statement, scope)
            result += [loop] if loop else []
            continue
        guard = absorbed(scope.value(statement.guard))
        if guard is FALSE:
            if isinstance(statement, Load):
                scope.equals[statement.value] = const(statement.value.type, 0)
            continue
        if guard not in guarded:
            guarded[guard] = scope.assuming(guard)
        result += _statement(statement, guard, scope, guarded[guard])
    return result


def _requirement(require: Require, scope: ValueScope) -> list[Statement]:
    """The simplified requirement.

    It stays even if it seems proved: the count of its loop may rest on it.
    """
    margin, guard = scope.residue(require.margin).value(), scope.value(require.guard)
    return [] if guard is FALSE else [replace(require, margin=margin, guard=guard)]


def _statement(
    statement: Statement, guard: Value, scope: ValueScope, under: ValueScope
) -> list[Statement]:
    demands: Demands = []
    assert isinstance(statement, Load | Store)
    address = under.residue(statement.address, demands).value()
    statement = replace(statement, address=address, guard=guard)
    if isinstance(statement, Store):
        statement = replace(statement, value=scope.value(statement.value))
    return [*_requirements(demands, guard, scope), statement]


def _requirements(demands: Demands, guard: Value, scope: ValueScope) -> list[Statement]:
    known = all_of(*(part for part in facts(guard) if part.symbols <= scope.checkable))
    return [Require(margin.value(), known, _NO_WRAP) for margin in dict.fromkeys(demands)]


def _loop(loop: Loop, outer: ValueScope) -> Loop | None:
    guard = outer.condition(loop.guard)
    if guard is FALSE:
        outer.equals.update({variable.result: variable.init for variable in loop.carried})
        return None
    entered = outer.assuming(guard)
    loop = _count_two(loop, outer.equals)
    changing = varying(loop)
    _close_induction_variables(loop, changing, entered)
    demands: Demands = []
    count, exit_ = solve_count(loop, entered, demands)
    inside = entered.inside(loop.counter, count)
    if loops(loop.body):
        inside = replace(inside, checkable=_predictable(loop, count, exit_, inside))
    body = _requirements(demands, TRUE, inside) + _body(loop.body, inside)
    exit_ = inside.value(exit_)
    carried = []
    for variable in loop.carried:
        init, next_ = outer.value(variable.init), inside.value(variable.next)
        outer.guards[variable.result] = guard
        is_formula = changing.isdisjoint(next_.symbols - {loop.counter})
        if is_formula and count is not None and exit_ is FALSE:
            last = substitute(next_, {loop.counter: (Poly.of(count) - 1).value()})
            outer.equals[variable.result] = select(guard, last, init)
        elif guard is not TRUE:
            outer.equals[select(guard, variable.result, init)] = variable.result
        carried.append(replace(variable, init=init, next=next_))
    return replace(
        loop, guard=guard, count=count, exit=exit_, body=tuple(body), carried=tuple(carried)
    )


def _count_two(loop: Loop, equals: dict[Value, Value]) -> Loop:
    """Gives a loop of two iterations its count.

    LLVM writes a loop of two iterations with a flag, and its counter as two constants.
    """
    fixed = [carried for carried in loop.carried if carried.init.is_const and carried.next.is_const]
    if loop.count is not None or not fixed:
        return loop
    first = substitute(loop.exit, {carried.value: carried.init for carried in fixed})
    second = substitute(loop.exit, {carried.value: carried.next for carried in fixed})
    if first is not FALSE or second is not TRUE:
        return loop
    for carried in fixed:
        if carried.value.type != I1 and not carried.value.type.is_float:
            step = op("sub", carried.next, carried.init)
            equals[carried.value] = _closed_form(carried, loop.counter, step, frozenset())
    return replace(loop, count=word(2), exit=FALSE)


def _predictable(
    loop: Loop, count: Value | None, exit_: Value, scope: ValueScope
) -> frozenset[Value]:
    """The checkable symbols, and those that the host can follow through an outer loop."""
    carried = [variable for variable in loop.carried if variable.value not in scope.equals]
    while True:
        known = scope.checkable | {loop.counter, *(variable.value for variable in carried)}
        kept = [
            variable
            for variable in carried
            if all(_symbols(value, scope) <= known for value in (variable.init, variable.next))
        ]
        if len(kept) == len(carried):
            end = exit_ if count is None else count
            return known if _symbols(end, scope) <= known else scope.checkable
        carried = kept


def _symbols(value: Value, scope: ValueScope) -> frozenset[Value]:
    """A value's symbols once closed forms are put in.

    It does not simplify, which must wait for the statements that define them.
    """
    parts = (_symbols(scope.equals[s], scope) if s in scope.equals else {s} for s in value.symbols)
    return frozenset().union(*parts)


def _close_induction_variables(loop: Loop, changing: frozenset[Value], scope: ValueScope) -> None:
    equals, unchanged = scope.equals, _unchanged(loop, {}, scope)
    for carried in loop.carried:
        if carried in unchanged:
            equals[carried.value] = carried.init
        elif carried.value.type == I1 and carried.next is negate(carried.value):
            equals[carried.value] = op("xor", carried.init, op("ne", op("and", loop.counter, 1), 0))
        elif carried.value.type.is_float or carried.value.type == I1:
            continue
        elif step := _step(carried.next, carried.value, changing, _MAX_STEP_DEPTH):
            equals[carried.value] = _closed_form(carried, loop.counter, *step)
        elif stride := proved_step(carried, loop.counter, changing):
            equals[carried.value] = _closed_form(carried, loop.counter, stride, frozenset())
        elif changing & carried.next.symbols == {loop.counter}:
            # LLVM carries the `i + 1` of a test such as `i + 1 < n` into the next iteration as `i`.
            earlier = substitute(carried.next, {loop.counter: op("add", loop.counter, -1)})
            first = substitute(earlier, {loop.counter: word(0)})
            if first is carried.init or (
                first.type == I64 and Poly.of(first) == Poly.of(carried.init)
            ):
                equals[carried.value] = earlier
        elif line := _guessed_line(carried, loop.counter, changing, scope):
            equals[carried.value] = line


def _guessed_line(
    carried: Carried, counter: Value, changing: frozenset[Value], scope: ValueScope
) -> Value | None:
    """The line through a carried value's first two values, if it stays on that by induction.

    gcc moves the end of an inner loop on from where that loop's pointer stopped, which LLVM writes
    with the quotient that is its count.
    """
    value, next_ = carried.value, carried.next
    if value.type != I64 or not changing & next_.symbols <= {value, counter}:
        return None
    if not any(name_of(x) in ("udiv", "lshr") and value in x.symbols for x in walk([next_])):
        return None

    def following(now: Poly, iteration: Value) -> Poly:
        done = {value: now.value(), counter: iteration}
        for part in walk([next_], done.__contains__):
            args = tuple(done[arg] for arg in part.args)
            new = make(name_of(part), part.type, args) if args else part
            done[part] = scope.residue(new).value() if new.type == I64 else new
        return Poly.of(done[next_])

    start = scope.residue(carried.init)
    step = following(start, word(0)) - start
    line = start + step * counter
    return line.value() if following(line, counter) == line + step else None


def _unchanged(loop: Loop, known: dict[Value, Value], scope: ValueScope) -> dict[Carried, Value]:
    """The carried values that keep their start, by induction over this loop and those inside.

    LLVM passes a size along in this way, where it loads it again after each store.
    """
    start = Substitution(known)
    kept = {c: start(c.init) for c in loop.carried if c.next.op == "select" or not c.next.args}
    kept |= {c: start(c.init) for c in loop.carried if c.next is c.init}
    while kept:
        trial = known | {carried.value: init for carried, init in kept.items()}
        needed = symbols_of(carried.next for carried in kept)
        for child in children(loop):
            if any(carried.result in needed for carried in child.carried):
                trial |= {c.result: init for c, init in _unchanged(child, trial, scope).items()}
        change = Substitution(trial)
        lost = [c for c, init in kept.items() if not _is_always(change(c.next), init, scope)]
        if not lost:
            break
        kept = {carried: init for carried, init in kept.items() if carried not in lost}
    return kept


def _is_always(value: Value, wanted: Value, scope: ValueScope) -> bool:
    if value is wanted:
        return True
    return (
        value.op == "select" and value.symbols <= scope.checkable and scope.value(value) is wanted
    )


def _step(
    next_: Value, value: Value, changing: frozenset[Value], depth: int
) -> tuple[Value, frozenset[str]] | None:
    """The invariant that `next_` adds to `value`, and the promises of every addition."""
    if next_ is value:
        return const(value.type, 0), NO_WRAP
    name, args = name_of(next_), next_.args
    if not depth or value not in next_.symbols:
        return None
    if name == "select":
        then, otherwise = (_step(arm, value, changing, depth // 2) for arm in args[1:])
        if then and otherwise and (then[0] is otherwise[0] or changing.isdisjoint(args[0].symbols)):
            return select(args[0], then[0], otherwise[0]), then[1] & otherwise[1]
    elif name in ("add", "sub"):
        rest, term = args if name == "sub" or value in args[0].symbols else args[::-1]
        inner = changing.isdisjoint(term.symbols) and _step(rest, value, changing, depth - 1)
        if inner:
            # Two steps, or a negated one, might wrap although no partial sum does.
            is_simple = name == "add" and inner[0] is const(value.type, 0)
            is_small = term.is_const and inner[0].is_const and abs(term.signed) < 8 > inner[0].bits
            promises = inner[1] & flags_of(next_)
            if not is_simple:
                promises &= {"nsw"} if is_small or value.type == I64 else set()
            return op(name, inner[0], term), promises
    return None


def _closed_form(carried: Carried, counter: Value, step: Value, promises: frozenset[str]) -> Value:
    type_, signed = carried.value.type, promises != {"nuw"}
    if type_ == I64:
        travelled = flagged("mul", I64, (step, counter), promises)
        return flagged("add", I64, (carried.init, travelled), promises)
    if not promises:
        return op("add", carried.init, op("mul", step, cast("trunc", counter, type_)))
    start, stride = resize(carried.init, I64, signed), resize(step, I64, signed)
    exact = flagged("add", I64, (start, flagged("mul", I64, (stride, counter), ["nsw"])), ["nsw"])
    return flagged("trunc", type_, (exact,), ["nsw" if signed else "nuw"])
