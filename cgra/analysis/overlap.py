"""The run-time checks that different pointers do not overlap, and that the nest's own hold."""

from collections.abc import Iterator, Set
from dataclasses import dataclass
from itertools import combinations

from cgra.analysis.aliasing import never_alias
from cgra.analysis.alignment import alignment_conditions
from cgra.analysis.conditions import is_rounded
from cgra.analysis.dependence import Dependences
from cgra.analysis.estimates import LoopStack
from cgra.analysis.ranges import Check, NestAnalyses, Ranges
from cgra.analysis.subscripts import Reference, extent, references
from cgra.nest.build import all_of, any_of, op, select, substitute, word
from cgra.nest.edit import invariants
from cgra.nest.infix import condition_text
from cgra.nest.poly import Poly
from cgra.nest.tree import Input, Load, Loop, Nest, Require, Unsupported, accesses, varying
from cgra.nest.value import FALSE, TRUE, Value, walk

_LARGEST_LIMIT = 1 << 40
_LOOSE_OPERATIONS = frozenset({"smin", "umin", "sdiv", "udiv"})


@dataclass(frozen=True)
class Footprint:
    """The bytes that a pointer reaches in one iteration of `path`, the loops that it varies in."""

    root: Value | None
    refs: list[Reference]
    path: LoopStack
    low: Poly
    high: Poly

    @property
    def writes(self) -> bool:
        return any(ref.writes for ref in self.refs)

    @property
    def name(self) -> str:
        return self.root.name if self.root else "a value loaded before the loop"


def entry_checks(nest: Nest) -> list[Check]:
    return [Check("source", test, f"{condition_text(test)} holds") for test in nest.checks]


def source_checks(facts: NestAnalyses) -> list[Check]:
    ranges = Ranges(facts)

    def visit(path: LoopStack) -> None:
        loop = path[-1]
        if loop.count and loop.exit is not FALSE:
            # A limit such as SIZE_MAX would overflow the arithmetic on ranges.
            for margin in (Poly.of(loop.count) - 1, Poly.of(_LARGEST_LIMIT) - loop.count):
                reason = f"the loop at {loop.location} has a real limit"
                ranges.require(margin, path[:-1], "source", reason, loop.guard)
        for statement in loop.body:
            if isinstance(statement, Loop):
                visit((*path, statement))
            elif isinstance(statement, Require):
                reason = statement.reason or "an index does not wrap"
                # It may be what shows that the loop has a first iteration at all.
                margin = Poly.of(statement.margin)
                at_first = substitute(statement.guard, {loop.counter: word(0)})
                forms = [(margin, statement.guard), (margin.replace({loop.counter: 0}), at_first)]
                for form, guard in dict.fromkeys(forms):
                    if guard is not FALSE and not ranges.require(
                        form, path, "source", reason, guard
                    ):
                        raise Unsupported(f"cannot check before the loop that {reason}")

    visit((facts.nest.loop,))
    return [*entry_checks(facts.nest), *ranges.checks, *_alignment_checks(facts.nest)]


def _alignment_checks(nest: Nest) -> Iterator[Check]:
    for size in sorted(nest.doubted_sizes):
        conditions = alignment_conditions(nest, size, invariants(nest))
        if conditions is None:
            raise Unsupported("cannot check before the loop that the pointers it loads are aligned")
        reason = f"its accesses of {size} bytes are aligned"
        yield from (Check("source", condition, reason) for condition in conditions)


def overlap_checks(
    facts: NestAnalyses,
    dependences: Dependences,
    original: Nest,
    unbuffered: Set[Value] = frozenset(),
) -> list[Check]:
    """The host's checks that a nest's pointers do not overlap.

    `dependences` are those of the whole nest, and `original` is the nest before any rewrite.

    A call in place needs a buffer for one of its two pointers: nothing else keeps an element's
    load ahead of its store. `unbuffered` are the pointers that may have none.
    """
    refs, ranges = dependences.references, Ranges(facts)
    if not any(ref.writes for ref in refs):
        return []
    footprints = footprints_of(refs, ranges)
    footprints += _setup_footprints(facts.nest)
    footprints += [Footprint(None, [], (), *map(Poly.of, ends)) for ends in facts.nest.scanned]
    inputs: dict[Value | None, Input] = {entry.value: entry for entry in facts.nest.inputs}
    checks = []
    for a, b in combinations(footprints, 2):
        # A setup load may read the very object that the nest writes.
        are_apart = a.root is not b.root and never_alias(inputs.get(a.root), inputs.get(b.root))
        if not (a.writes or b.writes) or are_apart:
            continue
        short, long = sorted((a.path, b.path), key=len)
        condition = FALSE
        if long[: len(short)] == short:
            condition = any_of(_disjoint(a, b, long, ranges), _interleaved(a, b, ranges))
        if condition is FALSE:
            raise Unsupported(f"cannot check before the loop that {a.name} and {b.name} are apart")
        in_order = not {a.root, b.root} <= unbuffered
        in_place = _same_elements(a, b, dependences, original) if in_order else FALSE
        condition = any_of(condition, all_of(in_place, *(c.condition for c in dependences.checks)))
        if condition is not TRUE:
            checks.append(Check("overlap", condition, f"{a.name} and {b.name} do not overlap"))
    return [*ranges.checks, *checks]


def footprints_of(refs: list[Reference], ranges: Ranges) -> list[Footprint]:
    """One for each pointer, under checks added to `ranges`."""
    groups: dict[Value, list[Reference]] = {}
    for ref in refs:
        if ref.root is None:
            raise Unsupported(f"the address at {ref.access.location} has no single base pointer")
        groups.setdefault(ref.root, []).append(ref)
    return [_footprint(root, group, ranges) for root, group in groups.items()]


def _footprint(root: Value, refs: list[Reference], ranges: Ranges) -> Footprint:
    path = refs[0].path
    depth = sum(root in varying(loop) for loop in path)
    trial = Ranges(ranges.facts)
    ends = extent(trial, {ref: ref.address for ref in refs}, depth, in_bytes=True)
    is_loose = any(map(_may_pass_the_end, refs))
    whole = ranges.facts.inspections.extent(root) if is_loose or not ends else None
    if ends:
        ranges.checks |= trial.checks
    if ends and whole:
        low, high = op("smax", ends[0].value(), whole[0]), op("smin", ends[1].value(), whole[1])
        ends = Poly.of(low), Poly.of(high)
    elif whole:
        ends = Poly.of(whole[0]), Poly.of(whole[1])
    if not ends:
        raise Unsupported(f"the pointer {root.name} changes inside the loop, so it may overlap")
    return Footprint(root, refs, path[:depth], *ends)


def _may_pass_the_end(ref: Reference) -> bool:
    """Whether its bounds are so loose that they can reach beyond its object."""
    loaded = {load.value for load in accesses(ref.path[:1]) if isinstance(load, Load)}
    if not ref.address.symbols.isdisjoint(loaded):
        return True  # all that is known of an index may be its type
    if sum(_stops(ref, loop) for loop in ref.path) > 1:
        return True  # a launch was rounded up to whole groups, and only a guard stops it
    is_steady = varying(ref.path[-1]).isdisjoint(ref.access.guard.symbols)
    if is_steady and is_rounded(ref.access.guard) and is_rounded(ref.access.address):
        return True  # a peeled iteration that does not run lies past the last
    walked = [loop for loop in ref.path if loop.counter in ref.address.symbols]
    if any(loop.exit is not FALSE for loop in walked):
        return True
    # A block's last iterations, or a quotient and its remainder, are bounded each by itself.
    parts = [*ref.address.atoms, *(loop.count for loop in walked if loop.count)]
    counters = {loop.counter for loop in ref.path}
    moving = walk(parts, lambda value: counters.isdisjoint(value.symbols))
    return any(part.op in _LOOSE_OPERATIONS for part in moving)


def _stops(ref: Reference, loop: Loop) -> bool:
    guards = [ref.access.guard, *(around.guard for around in ref.path)]
    return loop.independent and any(loop.counter in guard.symbols for guard in guards)


def _setup_footprints(nest: Nest) -> list[Footprint]:
    """One footprint for all the loads at constant distances from each other."""
    groups: dict[Poly, list[tuple[int, Load]]] = {}
    for load in nest.setup:
        address = Poly.of(load.address)
        groups.setdefault(address - address.offset, []).append((address.offset, load))
    footprints = []
    for base, loads in groups.items():
        roots = [atom for atom in base.atoms if atom in nest.pointers]
        low = min(offset for offset, _ in loads)
        high = max(offset + load.value.type.bytes for offset, load in loads)
        root = roots[0] if len(roots) == 1 else None
        footprints.append(Footprint(root, [], (), base + low, base + high))
    return footprints


def _disjoint(a: Footprint, b: Footprint, path: LoopStack, ranges: Ranges) -> Value:
    below = op("sle", a.high.value(), b.low.value())
    above = op("sle", b.high.value(), a.low.value())
    if not path:
        return op("or", below, above)
    gap = op("smax", (b.low - a.high).value(), (a.low - b.high).value())
    return ranges.holds(Poly.of(gap), path)


def _interleaved(a: Footprint, b: Footprint, ranges: Ranges) -> Value:
    """The condition that the rows of one lie between those of the other, as when one loop has
    allocated both."""
    pitches, columns = [], []
    for footprint in (a, b):
        pitch = footprint.root and ranges.facts.nest.row_pitches.get(footprint.root)
        if not pitch:
            return FALSE
        in_first_row = {ref: ref.address.replace({pitch: 0}) for ref in footprint.refs}
        ends = extent(ranges, in_first_row, 0, in_bytes=True)
        if not ends:
            return FALSE
        pitches.append(pitch)
        columns.append(ends)
    (a_low, a_high), (b_low, b_high) = columns
    pitch = pitches[0]
    ahead = op("srem", (b_low - a_low).value(), pitch)
    ahead = select(op("slt", ahead, 0), op("add", ahead, pitch), ahead)
    return all_of(
        op("eq", pitch, pitches[1]),
        op("sle", (a_high - a_low).value(), ahead),
        op("sle", (b_high - b_low + ahead).value(), pitch),
    )


def _same_elements(a: Footprint, b: Footprint, dependences: Dependences, original: Nest) -> Value:
    """The condition for an in-place call: each element is read, then written, in one iteration."""
    source, target = (b, a) if a.writes else (a, b)
    refs = source.refs + target.refs
    if source.writes or not source.refs or a.path or b.path:
        return FALSE
    inside = frozenset(loop.counter for loop in refs[0].path)
    shapes = {(ref.path, ref.size, ref.address.split(inside)[0]) for ref in refs}
    read, written = ({ref.address for ref in footprint.refs} for footprint in (source, target))
    carried = any(
        p.first.root is target.root and set(p.distances) != {0} for p in dependences.pairs
    )
    lowest = [
        min(footprint.refs, key=lambda ref: ref.address.offset) for footprint in (source, target)
    ]
    difference = lowest[0].address - lowest[1].address
    invariant = difference.symbols <= {input_.value for input_ in original.inputs}
    if len(shapes) > 1 or carried or not invariant or {x - difference for x in read} - written:
        return FALSE
    for order in (dependences.references, references(original.loop, (), original.pointers)):
        for store, load in combinations(order, 2):
            is_store = store.writes and store.root in (target.root, None)
            if is_store and load.root in (source.root, None) and _may_read(load, store, difference):
                return FALSE
    return op("eq", difference.value(), 0)


def _may_read(load: Reference, store: Reference, difference: Poly) -> bool:
    """What a store of the same iteration wrote, if `difference` is 0."""
    gap = (load.address - difference - store.address).constant
    return gap is None or load.path != store.path or -load.size < gap < store.size
