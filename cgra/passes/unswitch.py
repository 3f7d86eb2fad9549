"""Takes invariant guards off inner loops, so that the nest becomes rectangular.

A guard that only says that a loop has work to do becomes a check: when it fails, little is lost
on the host. Any other may fail in earnest, so it moves onto the statements inside.
"""

from dataclasses import replace

from cgra.analysis.aliasing import enter
from cgra.analysis.conditions import facts
from cgra.analysis.scope import Demands, ValueScope
from cgra.nest.build import (
    Substitution,
    all_of,
    any_of,
    conjuncts,
    negate,
    op,
    select,
    substitute,
    word,
)
from cgra.nest.edit import depth, invariants, resolver, rewrite_nest, size
from cgra.nest.poly import Poly
from cgra.nest.tree import Loop, Nest, Require, Statement, children, loops, rewrite
from cgra.nest.value import FALSE, I64, TRUE, Value, const, in_order, symbol, symbols_of, walk
from cgra.passes.simplify.requirements import moderate
from cgra.passes.simplify.scalar_evolution import outermost_scope, scalar_evolution

_LARGE_SIZE = 1 << 12
_SIDE_BITS = 19  # of one side of a matrix: two of them, as words, and a scale still fit
_NO_OVERFLOW = "an index stays well below 2**31"


def assume_work(nest: Nest) -> Nest:
    tried: set[Value] = set()
    while found := _next_guard(nest, tried):
        parent, tests = found
        tried.add(tests)
        assumed = scalar_evolution(replace(nest, checks=(*nest.checks, tests)))
        # Beside other loops, it must rule one out or be needed by them all.
        is_shared = all(set(conjuncts(tests)) <= set(conjuncts(x.guard)) for x in children(parent))
        if is_shared or _true_loops(assumed) < _true_loops(nest):
            nest = assumed
    return nest


def _true_loops(nest: Nest) -> int:
    return sum(not loop.runs_once for loop in loops(nest.loop.body))


def _next_guard(nest: Nest, tried: set[Value]) -> tuple[Loop, Value] | None:
    known = invariants(nest)
    for parent in loops([nest.loop]):
        for loop in sorted(children(parent), key=lambda x: (depth(x), size(x)), reverse=True):
            parts = [part for part in conjuncts(loop.guard) if part.symbols <= known]
            tests = all_of(*parts)
            is_new = parts and tests not in tried
            if is_new and all(_is_size_test(part, loop, nest) for part in parts):
                return parent, tests
    return None


def _is_size_test(test: Value, loop: Loop, nest: Nest) -> bool:
    counts = [inner.count for inner in loops([loop]) if inner.count is not None]
    is_remainder = any(part.op in ("and", "urem", "srem") for part in walk([test]))
    if is_remainder or substitute(test, nest.hints) is FALSE:
        return False
    scope = outermost_scope(nest)
    if any(scope.assuming(op("slt", word(0), count)).value(test) is TRUE for count in counts):
        return True
    # A loop that halves or doubles has no count, but starts from a size.
    starts = [carried.init for carried in loop.carried if loop.count is None]
    sizes = frozenset().union(*(value.symbols for value in counts + starts))
    if test.op == "eq" or not test.symbols <= sizes:
        return False
    if test.op == "ne" and not nest.pointers.isdisjoint(test.symbols):
        return test.args[1].op != "const"
    return substitute(test, {leaf: const(leaf.type, _LARGE_SIZE) for leaf in test.symbols}) is TRUE


def assume_reloads(nest: Nest) -> Nest:
    """A size that the root only ever loads again is checked to start as what it would load."""
    root, setup = nest.loop, {load.value for load in nest.setup}
    inner = {c.result: c for loop in loops(root.body) for c in loop.carried}
    inner |= {carried.value: carried for carried in inner.values()}
    for carried in root.carried:
        arms, pending = {carried.value}, [carried.next]
        while pending:
            if (value := pending.pop()) not in arms:
                arms.add(value)
                pending += value.args[1:] if value.op == "select" else []
                pending += [inner[value].init, inner[value].next] if value in inner else []
        others = [x for x in arms - {carried.value} if x.op != "select" and x not in inner]
        is_size = carried.value in root.exit.symbols and carried.init.op == "symbol"
        if is_size and len(others) == 1 and others[0] in setup - {carried.init}:
            own = (replace(c, init=others[0]) if c is carried else c for c in root.carried)
            checks = (*nest.checks, op("eq", carried.init, others[0]))
            return replace(nest, loop=replace(root, carried=tuple(own)), checks=checks)
    return nest


def assume_no_overflow(nest: Nest) -> Nest:
    """Requires that a vectoriser's test for an index about to overflow never takes the slow way."""

    def visit(loop: Loop, outer: ValueScope) -> Loop:
        scope = enter(outer, loop)
        outcomes: dict[Value, Value] = {}
        body: list[Statement] = []
        for statement in loop.body:
            if isinstance(statement, Loop):
                tests = [part for part in facts(statement.guard) if _is_overflow_test(part)]
                for test in tests:
                    demands: Demands = []
                    index = scope.integer(test.args[1], demands)
                    margin = Poly.of(test.args[0].signed - (test.op == "sle")) - index
                    if scope.ensure(margin, demands):
                        body += [Require(x.value(), reason=_NO_OVERFLOW) for x in demands]
                        outcomes[test], outcomes[negate(test)] = FALSE, TRUE
                statement = visit(statement, scope)
            body.append(statement)
        change = Substitution(outcomes)
        carried = tuple(replace(variable, next=change(variable.next)) for variable in loop.carried)
        return replace(
            loop, body=tuple(rewrite(statement, change) for statement in body), carried=carried
        )

    return _without_dead_versions(replace(nest, loop=visit(nest.loop, outermost_scope(nest))))


def _without_dead_versions(nest: Nest) -> Nest:
    """gcc tests two parts of one array for overlap even where they always do, as row i and its
    element k. That shows once the products of sizes in their offsets cannot wrap."""
    inner = loops(nest.loop.body)
    tests = (x for x in walk(loop.guard for loop in inner) if x.op in ("slt", "sle"))
    products = [x for x in tests if x.args[0].type == I64 and Poly.of(x.args[0]).degree > 1]
    if not products:
        return nest
    counts = [loop.count for loop in loops([nest.loop]) if loop.count]
    sizes = symbols_of([*products, *counts]) & invariants(nest) - nest.pointers
    checks = (op("sle", word(0), margin) for margin in moderate(in_order(sizes), _SIDE_BITS))
    assumed = scalar_evolution(replace(nest, checks=(*nest.checks, *checks)))
    is_simpler = len(loops(assumed.loop.body)) < len(inner) and not any(
        substitute(check, nest.hints) is FALSE for check in assumed.checks
    )
    return assumed if is_simpler else nest


def _is_overflow_test(test: Value) -> bool:
    if test.op not in ("slt", "sle") or not test.args[0].is_const:
        return False
    return 0 < (1 << 31) - test.args[0].signed <= _LARGE_SIZE


def sink_flags(nest: Nest) -> Nest:
    """An only child with an invariant guard runs one idle iteration instead of none."""
    known, pointers = invariants(nest), set(nest.pointers)
    replacements: dict[Value, Value] = {}

    def sink(loop: Loop, is_only: bool) -> Loop:
        flag = loop.guard
        if is_only and flag is not TRUE and flag.symbols <= known:
            carried = []
            for variable in loop.carried:
                result = symbol(variable.result.type, variable.result.name)
                pointers.update([result] if variable.result in pointers else [])
                replacements[variable.result] = select(flag, result, variable.init)
                carried.append(replace(variable, result=result))
            loop = replace(
                loop,
                guard=TRUE,
                count=None if loop.count is None else select(flag, loop.count, word(1)),
                exit=any_of(loop.exit, negate(flag)) if loop.count is None else loop.exit,
                body=tuple(
                    replace(statement, guard=all_of(flag, statement.guard))
                    for statement in loop.body
                ),
                carried=tuple(carried),
            )
        is_only = len(children(loop)) == 1
        body = tuple(
            sink(statement, is_only) if isinstance(statement, Loop) else statement
            for statement in loop.body
        )
        return replace(loop, body=body)

    nest = replace(nest, loop=sink(nest.loop, is_only=False))
    return rewrite_nest(replace(nest, pointers=frozenset(pointers)), resolver(replacements))
