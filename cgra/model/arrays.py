"""Gives every access its subscripts, and the parameters their simplest names."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import islpy as isl

from cgra.analysis.affine import Affine, floor_quotient
from cgra.analysis.exact import affine_in
from cgra.analysis.ranges import Check, NestAnalyses, Ranges
from cgra.analysis.subscripts import Reference, Space, as_declared, delinearise, references
from cgra.nest.build import Substitution, all_of, conjuncts, negate, op, resize, substitute, word
from cgra.nest.poly import Poly
from cgra.nest.tree import (
    Access,
    Loop,
    Shape,
    Statement,
    Unsupported,
    accesses,
    loops,
    operands,
    rewrite_loop,
    statements,
    varying,
)
from cgra.nest.value import I64, TRUE, Value, const, walk

# Sizes at which an expression is evaluated, to guess the line that it follows.
_PROBES = (1000, 1001, 1237)
_LARGEST_STEP = 16
_USUAL = "its loops run and take their usual path"


def with_usual_sizes(facts: NestAnalyses) -> tuple[Loop, list[Check]]:
    """The nest's loop as it is when its invariant guards hold, as they are likely to, and when
    casts and shifts of a size lose nothing. Each case that this rules out would be a separate
    piece of every set."""
    root, inside = facts.nest.loop, varying(facts.nest.loop)
    guards = (part for loop in loops([root]) for part in conjuncts(loop.guard))
    usual = [
        guard
        for guard in dict.fromkeys(guards)
        if guard.symbols.isdisjoint(inside | facts.nest.pointers)
        if guard.op in ("slt", "sle") and facts.estimates.number(guard)
    ]
    root = rewrite_loop(root, Substitution(dict.fromkeys(usual, TRUE)))
    counts = [loop.count for loop in loops([root]) if loop.count]
    polys = map(Poly.of, (*counts, *(access.address for access in accesses([root]))))
    atoms = dict.fromkeys(atom for poly in polys for atom in poly.atoms)
    lines = {a: line for a in atoms if a.symbols.isdisjoint(inside) and (line := _as_line(a))}
    conditions = [*usual, *(op("eq", atom, line) for atom, line in lines.items())]
    checks = [Check("order", condition, _USUAL) for condition in conditions]
    return rewrite_loop(root, Substitution(lines)), checks


def without_first_cases(root: Loop) -> Loop:
    """Where an inner loop is skipped only while a counter is 0, LLVM puts that 0 into what follows
    and chooses between the two forms. The general one serves both."""
    affine = affine_in(root, ())
    general: dict[Value, Value] = {}
    read = (value for statement in statements([root]) for value in operands(statement))
    for choice in (value for value in walk(read) if value.op == "select"):
        condition, *arms = choice.args
        if len(condition.symbols) != 1 or not condition.symbols <= affine.counters:
            continue
        (counter,) = condition.symbols
        for (special, usual), when in ((arms, condition), (arms[::-1], negate(condition))):
            later = affine.implied(all_of(when, op("slt", word(0), counter)))
            if choice.type == I64 and later.is_empty():
                at_first = (
                    Poly.of(substitute(arm, {counter: word(0)})) for arm in (special, usual)
                )
                general |= {choice: usual} if len(set(at_first)) == 1 else {}
    return rewrite_loop(root, Substitution(general)) if general else root


def with_signed_counts(loop: Loop, affine: Affine, known: isl.Set) -> Loop:
    """A loop with a step divides unsigned for its count. That is affine if the dividend is never
    negative where the loop runs. `known` holds around it."""
    reached = known & affine.implied(loop.guard)
    quotients = {}
    for atom in Poly.of(loop.count or 0).atoms:
        if atom.op in ("lshr", "udiv") and 0 < (number := atom.args[1].bits) < _LARGEST_STEP:
            is_signed = affine.holds(op("sle", word(0), atom.args[0]))
            if is_signed is not None and reached.is_subset(is_signed):
                divisor = 1 << number if atom.op == "lshr" else number
                quotients[atom] = floor_quotient(atom.args[0], divisor)
    if loop.count and quotients:
        loop = replace(loop, count=Poly.of(loop.count).replace(quotients).value())
    inside = known & affine.iterations([loop])
    body = (with_signed_counts(s, affine, inside) if isinstance(s, Loop) else s for s in loop.body)
    return replace(loop, body=tuple(body))


def _as_line(atom: Value) -> Value | None:
    """A multiple of the atom's one symbol, plus a constant, that it seems to equal."""
    if len(atom.symbols) != 1:
        return None
    (size,) = atom.symbols
    if size.type.is_float or size.type.bits < 16:
        return None
    a, b, c = (substitute(atom, {size: const(size.type, probe)}) for probe in _PROBES)
    if not a.is_const or not (slope := b.signed - a.signed):
        return None
    if c.signed - a.signed != slope * (_PROBES[2] - _PROBES[0]):
        return None
    line = ((Poly.of(resize(size, I64, signed=True)) - word(_PROBES[0])) * slope + a).value()
    return None if line is atom else line


def with_subscripts(
    root: Loop, facts: NestAnalyses
) -> tuple[Loop, dict[Value, Shape], list[Check]]:
    groups: dict[Value, list[Reference]] = {}
    for ref in references(root, (), facts.nest.pointers):
        if ref.root is None or ref.root in varying(root):
            raise Unsupported("one of its pointers changes inside it")
        groups.setdefault(ref.root, []).append(ref)
    shapes, checks = {}, []
    subscripts: dict[Access, list[Value]] = {}
    for pointer, group in groups.items():
        space, needed = _space(group, facts)
        shapes[pointer] = Shape(space.base.value(), tuple(p.value() for p in space.pitches))
        subscripts |= {ref.access: [x.value() for x in space.subscripts[ref]] for ref in group}
        if any(ref.writes for ref in group):
            checks += [replace(check, kind="order") for check in needed]
    placed = with_accesses([root], lambda a: replace(a, subscripts=tuple(subscripts[a])))[0]
    assert isinstance(placed, Loop)
    return placed, shapes, checks


def _space(group: list[Reference], facts: NestAnalyses) -> tuple[Space, list[Check]]:
    ranges = Ranges(facts)
    space = as_declared(group, ranges)
    counters = {loop.counter for ref in group for loop in ref.path}
    columns = (subscripts[0].split(counters)[0] for subscripts in space.subscripts.values())
    if any(column.degree > 1 for column in columns):
        # The pointer is not at the start of a row.
        ranges = Ranges(facts)
        space = delinearise(group, ranges, 0, unique=True)
    return space, list(ranges.checks)


def with_accesses(
    body: Sequence[Statement], change: Callable[[Access], Access]
) -> tuple[Statement, ...]:
    return tuple(
        replace(statement, body=with_accesses(statement.body, change))
        if isinstance(statement, Loop)
        else change(statement)
        if isinstance(statement, Access)
        else statement
        for statement in body
    )


def tidied(access: Access, shapes: Mapping[Value, Shape]) -> Access:
    """With its address multiplied out, so that equal addresses are the same value."""
    (root,) = (atom for atom in Poly.of(access.address).atoms if atom in shapes)
    return moved(access, shapes[root], access.subscripts)


def moved(access: Access, shape: Shape, subscripts: Sequence[Poly | Value]) -> Access:
    """The same access, of another element."""
    polys = [Poly.of(subscript) for subscript in subscripts]
    terms = (poly * pitch for poly, pitch in zip(polys, shape.pitches, strict=True))
    address = sum(terms, Poly.of(shape.base)).value()
    return replace(access, address=address, subscripts=tuple(poly.value() for poly in polys))
