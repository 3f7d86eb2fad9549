"""Turns a vector body, its epilogues and its remainders back into the one loop that they were.

LLVM's metadata is not consulted. The template is one of the loops, rerolled if it can be;
`pieces.py` and `cover.py` prove the rest equal to stretches of it.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from cgra.analysis.aliasing import Aliasing, enter
from cgra.analysis.conditions import is_rounded
from cgra.analysis.scope import ValueScope
from cgra.nest.poly import Poly
from cgra.nest.tree import (
    Load,
    Loop,
    Nest,
    Statement,
    Store,
    accesses,
    children,
    loops,
    operands,
)
from cgra.nest.value import FALSE
from cgra.passes.devectorise.bounds import plain_forms
from cgra.passes.devectorise.canonical import Algebra
from cgra.passes.devectorise.cover import Mismatch
from cgra.passes.devectorise.distances import ProvedAliasing
from cgra.passes.devectorise.pieces import Piece, match, moving_accesses
from cgra.passes.devectorise.reroll import reindex, single_iterations, slope
from cgra.passes.devectorise.rewrite import Fusion, Region, is_copy
from cgra.passes.devectorise.trace import Memory
from cgra.passes.devectorise.words import in_elements
from cgra.passes.simplify.scalar_evolution import outermost_scope


def devectorise(nest: Nest, optimistic: bool) -> Nest:
    # Where a vectoriser had doubts about two places, it has left a scalar copy too.
    has_copies = any(sum(map(_is_simple, loop.body)) > 1 for loop in loops([nest.loop]))
    aliasing = (ProvedAliasing if has_copies else Aliasing)(nest, optimistic)
    body, outputs = _fuse_all(([nest.loop], list(nest.outputs)), outermost_scope(nest), aliasing)
    *requirements, loop = body
    assert isinstance(loop, Loop)
    loop = replace(loop, body=(*requirements, *loop.body))
    return replace(nest, loop=loop, outputs=tuple(outputs))


def _fuse_inside(loop: Loop, outer: ValueScope, aliasing: Aliasing) -> Loop:
    region = list(loop.body), [loop.exit, *(variable.next for variable in loop.carried)]
    body, (exit_, *nexts) = _fuse_all(region, enter(outer, loop), aliasing)
    carried = (
        replace(variable, next=next_) for variable, next_ in zip(loop.carried, nexts, strict=True)
    )
    return replace(loop, body=tuple(body), exit=exit_, carried=tuple(carried))


def _fuse_all(region: Region, scope: ValueScope, aliasing: Aliasing) -> Region:
    body = [_fuse_inside(x, scope, aliasing) if isinstance(x, Loop) else x for x in region[0]]
    region = body, region[1]
    counts = (x.count for x in body if isinstance(x, Loop) and _is_simple(x))
    if any(count and is_rounded(count) for count in counts):
        cut = in_elements(*region, aliasing)
        fused = cut and _fuse_level(cut, scope, aliasing)
        if fused and len(accesses(fused[0])) < len(accesses(body)):
            return fused
    return _fuse_level(region, scope, aliasing)


def _fuse_level(region: Region, scope: ValueScope, aliasing: Aliasing) -> Region:
    body = region[0]
    # A loop over the whole range was compiled with the fewest assumptions; failing that, the last.
    simple = [x for x in reversed(body) if isinstance(x, Loop) and _is_simple(x)]
    for loop in sorted(simple, key=lambda x: x.count is None or is_rounded(x.count)):
        if loop in region[0]:
            region = _fuse_around(loop, region, scope, aliasing) or region
    return region


def _is_simple(statement: Statement) -> bool:
    if not isinstance(statement, Loop) or statement.count is None or statement.exit is not FALSE:
        return False
    return not children(statement) and bool(moving_accesses(statement))


def _fuse_around(
    loop: Loop, region: Region, scope: ValueScope, aliasing: Aliasing
) -> Region | None:
    body = region[0]
    algebra = Algebra(regroup=any(carried.reassociable for carried in loop.carried))
    memory = Memory(aliasing, algebra)
    guesses = single_iterations(loop, memory)
    template = next((guess for guess in guesses if match(loop, guess, memory, scope)), loop)
    if aliasing.pointers & {carried.value for carried in template.carried}:
        return None
    is_rerolled, offset = template is not loop, _resumed_at(template)
    template = reindex(template, lambda p: p.replace({loop.counter: -offset + loop.counter}))
    memory = Memory(aliasing, algebra, _hoisted_loads(body, template))
    siblings = [statement for statement in body if isinstance(statement, Loop)]
    position = siblings.index(loop)

    def matching(neighbours: Sequence[Loop]) -> Iterator[Piece]:
        for neighbour in neighbours:
            piece = match(neighbour, template, memory, scope) if _is_simple(neighbour) else None
            if piece is None:
                return
            yield piece

    own = next(matching([loop]), None) if is_rerolled else _itself(loop, offset)
    if own is None:
        return None
    before = list(matching(siblings[:position][::-1]))[::-1]
    pieces = [*before, own, *matching(siblings[position + 1 :])]
    for chosen, span in _attempts(pieces, own, body, template):
        try:
            return Fusion(region, span, chosen, template, memory, scope).fused()
        except Mismatch:
            continue
    return None


def _itself(loop: Loop, start: Poly) -> Piece:
    return Piece(loop, start, 1, tuple((carried,) for carried in loop.carried))


def _resumed_at(loop: Loop) -> Poly:
    """The iterations that a remainder skips, as far as they depend on how the range was split."""
    access = moving_accesses(loop)[0]
    skipped, _ = Poly.of(access.address).divide(slope(access, loop.counter))
    return Poly(
        (atoms, factor)
        for atoms, factor in skipped.terms.items()
        if len(atoms) == 1 and len(plain_forms(Poly.of(atoms[0]))) > 1
    )


def _hoisted_loads(body: Sequence[Statement], template: Loop) -> list[Load]:
    """Loads outside the loops from places that the template loads in every iteration."""
    fixed = {load.address for load in template.body if isinstance(load, Load)}
    fixed -= {store.address for store in template.body if isinstance(store, Store)}
    return [load for load in body if isinstance(load, Load) and load.address in fixed]


def _attempts(
    pieces: list[Piece], own: Piece, body: list[Statement], template: Loop
) -> Iterator[tuple[list[Piece], range]]:
    """Stretches of the body to try, the longest first."""
    models = moving_accesses(template)

    def reach(edge: int, direction: int) -> list[int]:
        """The edge, and before it the furthest copies of an access with no loop in between.

        Those beyond the last that depends on a remainder may belong to the next loop.
        """
        indices = range(edge + direction, len(body) if direction > 0 else -1, direction)
        straight = itertools.takewhile(lambda index: not isinstance(body[index], Loop), indices)
        copies = [index for index in [*straight][::-1] if is_copy(body[index], models, template)]
        tails = (index for index in copies if any(map(is_rounded, operands(body[index])[:2])))
        return [*dict.fromkeys([*copies[:1], *itertools.islice(tails, 1), edge])]

    first, last = body.index(pieces[0].loop), body.index(pieces[-1].loop)
    for low, high in itertools.product(reach(first, -1), reach(last, 1)):
        if low < high:
            yield pieces, range(low, high + 1)
    if own.copies > 1:
        yield [own], range(body.index(own.loop), body.index(own.loop) + 1)
