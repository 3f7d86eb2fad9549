"""Unrolls inner loops of constant count: the short ones, and longer ones that stand in the way
of a chain or keep a private array in memory."""

from dataclasses import replace

from cgra.analysis.reductions import combining_ops
from cgra.nest.build import Substitution, all_of, negate, select, word
from cgra.nest.edit import Copier, resolver, rewrite_nest, size
from cgra.nest.traced import temporaries
from cgra.nest.tree import Carried, Loop, Nest, Statement, accesses, children, loops
from cgra.nest.value import FALSE, TRUE, Value

# The most iterations, and the most operations that they may come to.
_SHORT = (8, 320)
_FOR_CHAIN = (16, 200)
_FOR_PRIVATE = (64, 2048)
# The most floating-point steps that unrolling may put on an outer loop's recurrence. They run in
# order, so more would ask for an II at which no copies of the body fit side by side.
_MOST_ORDERED_STEPS = 8


def unroll(nest: Nest) -> Nest:
    """Unrolls one level of innermost loops."""
    pointers, private = set(nest.pointers), _private_indices(nest)
    results: dict[Value, Value] = {}

    def visit(parent: Loop, *around: Loop) -> Loop:
        siblings = children(parent)
        kept = max(siblings, key=lambda x: (not _fits(x, _FOR_CHAIN), _total(x)), default=None)
        makes_chain = all(_fits(sibling, _FOR_CHAIN) for sibling in siblings if sibling is not kept)
        body: list[Statement] = []
        for statement in parent.body:
            if not isinstance(statement, Loop):
                body.append(statement)
                continue
            limits = [_SHORT]
            limits += [_FOR_CHAIN] if makes_chain and statement is not kept else []
            if _count(statement) != 1 and _stretches_recurrence(statement, parent, *around):
                limits = []
            limits += [_FOR_PRIVATE] if statement.counter in private else []
            if any(_fits(statement, limit) for limit in limits):
                body += _copies(statement, pointers, results)
            else:
                body.append(visit(statement, parent, *around))
        return replace(parent, body=tuple(body))

    loop = visit(nest.loop)
    return rewrite_nest(replace(nest, loop=loop, pointers=frozenset(pointers)), resolver(results))


def unwrap(nest: Nest) -> Nest:
    """Removes a root of one iteration that holds nothing but a loop."""
    root = nest.loop
    if _count(root) != 1 or len(root.body) != 1 or root.guard is not TRUE:
        return nest
    if not isinstance(root.body[0], Loop) or root.body[0].guard is not TRUE:
        return nest
    pointers, results = set(nest.pointers), dict[Value, Value]()
    (loop,) = _copies(root, pointers, results)
    assert isinstance(loop, Loop)
    outputs = tuple(map(resolver(results), nest.outputs))
    return replace(nest, loop=loop, outputs=outputs, pointers=frozenset(pointers))


def _count(loop: Loop) -> int | None:
    """A loop's constant count, from its formula or by stepping through constants to its exit."""
    if loop.count is not None:
        return loop.count.bits if loop.count.is_const else None
    state = {carried.value: carried.init for carried in _stepping(loop)}
    for index in range(_FOR_PRIVATE[0]):
        change = Substitution({loop.counter: word(index), **state})
        if (exits := change(loop.exit)) is not FALSE:
            return index + 1 if exits is TRUE else None
        state = {carried.value: change(carried.next) for carried in _stepping(loop)}
    return None


def _stepping(loop: Loop) -> list[Carried]:
    """The carried values that start from a constant and depend only on their like."""
    carried = [variable for variable in loop.carried if variable.init.is_const]
    known = {loop.counter, *(variable.value for variable in carried)}
    return [variable for variable in carried if variable.next.symbols <= known]


def _total(loop: Loop) -> int:
    return (_count(loop) or 1) * size(loop)


def _fits(loop: Loop, limit: tuple[int, int]) -> bool:
    count = _count(loop)
    if count == 1 or loop.independent:  # work-items are for the planner to split
        return count == 1
    return (
        not children(loop) and count is not None and count <= limit[0] and _total(loop) <= limit[1]
    )


def _stretches_recurrence(loop: Loop, *around: Loop) -> bool:
    """Whether it adds many terms to an ordered sum that a loop around it, which stays, carries."""
    sums = [c for c in loop.carried if c.value.type.is_float and not c.reassociable]
    steps = (_count(loop) or 1) * max(
        (len(combining_ops(c.next, c.value)) for c in sums), default=0
    )
    total = _total(loop)
    for outer in around if steps > _MOST_ORDERED_STEPS else ():
        sums = [c for c in outer.carried if any(c.value in inner.init.symbols for inner in sums)]
        if not sums:
            break
        count = _count(outer)
        if count is None or count > _SHORT[0] or (total := total * count) > _SHORT[1]:
            return True
    return False


def _private_indices(nest: Nest) -> set[Value]:
    """The counters that index temporary arrays which nothing else indexes."""
    short = [
        inner for inner in loops(nest.loop.body) if 0 < (_count(inner) or 0) <= _FOR_PRIVATE[0]
    ]
    owners = {
        x: inner for inner in short for x in (inner.counter, *(c.value for c in _stepping(inner)))
    }
    addresses = [access.address.symbols for access in accesses([nest.loop])]
    indices: set[Value] = set()
    for array in temporaries(nest):
        used = {leaf for symbols in addresses if array in symbols for leaf in symbols} - {array}
        indices |= {owners[leaf].counter for leaf in used} if used <= owners.keys() else set()
    return indices


def _copies(loop: Loop, pointers: set[Value], results: dict[Value, Value]) -> list[Statement]:
    body: list[Statement] = []
    running = loop.guard
    state = final = [carried.init for carried in loop.carried]
    for index in range(_count(loop) or 0):
        values = {carried.value: now for carried, now in zip(loop.carried, state, strict=True)}
        copier = Copier(pointers, Substitution({loop.counter: word(index), **values}))
        body += copier.body(loop.body, running)
        state = [copier.change(carried.next) for carried in loop.carried]
        final = [select(running, new, old) for new, old in zip(state, final, strict=True)]
        if loop.exit is not FALSE:  # otherwise it must stay one value, for the selects to merge
            running = all_of(running, negate(copier.change(loop.exit)))
    results.update(zip((carried.result for carried in loop.carried), final, strict=True))
    return body
