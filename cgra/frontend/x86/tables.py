"""Jump tables: an indirect jump is resolved if its index is proved to have a bound.

Failing that, a whole program compares the target with each place that the jump may be meant for.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence

from cgra.frontend.x86.code import Code
from cgra.frontend.x86.flow import Block
from cgra.frontend.x86.functions import Functions
from cgra.frontend.x86.image import Image
from cgra.frontend.x86.layout import Region, Target
from cgra.frontend.x86.machine import target_of
from cgra.frontend.x86.values import TRUE, Value, binary, extract, node, upper_bound, walk, zext

_MOST_CASES = 1 << 12
_SEARCH_DEPTH = 8  # in blocks, back from the jump

Incoming = Callable[[Value, Block], Value]  # a phi's value from one predecessor


def read_table(
    image: Image, code: Code, block: Block, incoming: Incoming
) -> tuple[Value, list[int]] | None:
    """The index of the jump that ends a block, and the target for each of its values."""
    (jump,) = code.endings[block]
    if target := target_of(jump):
        return binary("and", jump, 0), [target.address]
    entry, origin = _split(*terms(jump))
    is_relative = entry is not None and entry.op == "sext" and origin is not None
    load = entry.args[0] if entry and is_relative else entry
    if (
        load is None
        or load.op != "load"
        or load.args[1:]
        or load.bits != (32 if is_relative else 64)
    ):
        return None
    scaled, table = _split(*terms(load.args[0]))
    size = load.bits // 8
    if scaled is None or table is None or (not is_relative and load is not jump):
        return None
    index = _unscaled(scaled, size)
    count = index and 1 + _bound(code, block, index, incoming, _SEARCH_DEPTH)
    if not index or not count or count > _MOST_CASES or not image.is_constant(table, count * size):
        return None
    places = [Target(table.region, table.address + size * case) for case in range(count)]
    start = origin.address if origin else 0
    numbers = [int.from_bytes(image.read(x, size), "little", signed=True) for x in places]
    return index, [
        image.pointers[place.address].address if place.address in image.pointers else start + number
        for place, number in zip(places, numbers, strict=True)
    ]


def likely_targets(
    image: Image, functions: Functions, code: Code, block: Block
) -> tuple[Region, list[int]]:
    """The region from which the jump that ends a block computes its target, and the targets.

    They are the entries of a table of distances, or else the labels whose addresses are taken.
    """
    (jump,) = code.endings[block]
    address = block.steps[-1].instruction.address
    parts, offset = terms(jump)
    if any(part.op == "sext" for part in parts):
        origin = _split(parts, offset)[1]
        steps = (step for other in code.blocks for step in other.steps if step.ops)
        taken = (x.ops[0].inputs[0].offset for x in steps if x.instruction.takes_address)
        tables = [origin] if origin else list(filter(None, map(image.target, taken)))
        tables = [x for x in tables if image.is_constant(x, 4) and not image.is_code(x.address)]
        if found := [target for table in tables for target in _entries(image, functions, table)]:
            return tables[0].region, sorted(set(found))
    extents = {functions.extent_at(x.steps[0].instruction.address) for x in code.blocks[1:]}
    region = image.region_at(address)
    assert region is not None
    return region, sorted(label for x in filter(None, extents) for label in functions.labels(x))


def _entries(image: Image, functions: Functions, table: Target) -> Iterator[int]:
    """A table of distances ends where other data begins, or where it leads to no code."""
    later = functions.taken[bisect_right(functions.taken, table.address) :]
    for place in range(table.address, min([table.address + 4 * _MOST_CASES, *later[:1]]), 4):
        distance = image.read(Target(table.region, place), 4)
        target = table.address + int.from_bytes(distance, "little", signed=True)
        if not image.is_code(target):
            return
        yield target


def terms(value: Value) -> tuple[list[Value], int]:
    """The parts of a sum that vary, and its constant."""
    if value.is_const:
        return [], value.signed
    if value.op != "add":
        return [value], 0
    (left, first), (right, second) = map(terms, value.args)
    return left + right, first + second


def _split(parts: list[Value], offset: int) -> tuple[Value | None, Target | None]:
    """The one term that varies, and the address that it is added to."""
    regions = [term for term in parts if term.op == "region"]
    others = [term for term in parts if term.op != "region"]
    if len(others) != 1 or len(regions) > 1:
        return None, None
    return others[0], target_of(binary("add", regions[0], offset)) if regions else None


def _unscaled(value: Value, size: int) -> Value | None:
    factor = size if value.op == "mul" else size.bit_length() - 1
    return value.args[0] if value.op in ("mul", "shl") and value.args[1].equals(factor) else None


def _bound(code: Code, block: Block, index: Value, incoming: Incoming, depth: int) -> int:
    """The largest value of the index in a block, given the branches on every way there."""
    while index.op == "zext":
        index = index.args[0]
    if not depth or not block.predecessors or index.is_const:
        return _largest(index, incoming)
    bounds = []
    for source in block.predecessors:
        value = index
        if _phi_block(index) is block:
            value = _input(index, source, incoming)
        elif index.op == "load" and index.data == (block, 0) and len(block.predecessors) == 1:
            # Memory that was compared in place is read again, with no store in between.
            value = node("load", index.bits, *index.args, data=(source, len(code.effects[source])))
        elif _is_computed_in(index, block):
            return _largest(index, incoming)
        tested = _tested(code, source, block, value)
        bounds.append(
            _bound(code, source, value, incoming, depth - 1) if tested is None else tested
        )
    return min(max(bounds), _largest(index, incoming))


def _phi_block(value: Value) -> Block | None:
    """The block of a value that is a phi, or a part of one."""
    whole = value.args[0] if value.op == "extract" else value
    return whole.data[0] if whole.op == "phi" else None


def _input(value: Value, source: Block, incoming: Incoming) -> Value:
    if value.op == "phi":
        return incoming(value, source)
    return extract(incoming(value.args[0], source), value.data, value.bits)


def _largest(index: Value, incoming: Incoming) -> int:
    """An upper bound on all that is ever assigned to an index.

    The states of an automaton need no test.
    """

    def choices(value: Value) -> Sequence[Value]:
        if block := _phi_block(value):
            return [_input(value, source, incoming) for source in block.predecessors]
        return {"select": value.args[1:], "zext": value.args}.get(value.op, ())

    return max(upper_bound(leaf) for leaf in walk([index], choices) if not choices(leaf))


def _is_computed_in(value: Value, block: Block) -> bool:
    """Whether a value depends on a phi or load of the block.

    Then a test before the block concerns an earlier iteration.
    """
    parts = walk([value], lambda part: part.args)
    return any(part.op in ("phi", "load") and part.data[0] is block for part in parts)


def _tested(code: Code, source: Block, block: Block, index: Value) -> int | None:
    if not source.steps or source.steps[-1].kind != "branch" or len(set(source.successors)) == 1:
        return None
    (condition,), holds = code.endings[source], source.successors[0] is block
    if condition.op == "xor" and condition.args[1] is TRUE:
        condition, holds = condition.args[0], not holds
    if condition.op not in ("ult", "ule"):
        return None
    low, high = condition.args if holds else condition.args[::-1]
    if not high.is_const or not _is_same(low, index):
        return None
    return int(high.data) - ((condition.op == "ult") == holds)


def _is_same(tested: Value, index: Value) -> bool:
    bits = max(tested.bits, index.bits)
    return zext(tested, bits) is zext(index, bits)
