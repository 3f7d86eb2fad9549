"""Loops that only look like a vector body and its remainder are left as they are."""

from dataclasses import replace
from functools import partial, reduce
from itertools import permutations

import pytest

from cgra.analysis.aliasing import Aliasing
from cgra.analysis.constant_ranges import ConstantRanges
from cgra.analysis.scope import ValueScope
from cgra.nest.build import cast, op, word
from cgra.nest.poly import Poly
from cgra.nest.tree import Carried, Input, Load, Loop, Nest, Store, loops
from cgra.nest.value import I8, I16, I32, I64, const, symbol
from cgra.passes.devectorise.canonical import Algebra
from cgra.passes.devectorise.equality import Equality
from cgra.passes.devectorise.long_sums import roll_long_sums
from cgra.passes.devectorise.pieces import match
from cgra.passes.devectorise.search import devectorise
from cgra.passes.devectorise.trace import Memory


def split_copy(resume=0, added=(1, 1, 1, 1, 1), ahead=None):
    """to[i] = source[i] + 1 in each of many rows, four at a time and then one at a time."""
    size, source, to = symbol(I32, "n"), symbol(I64, "from"), symbol(I64, "to")
    n, row = cast("sext", size, I64), symbol(I64, "row")
    target = Poly.of(to) if ahead is None else Poly.of(source) + 4 * ahead

    def loop(start, count, constants, guard):
        counter, loads, stores = symbol(I64, "i"), [], []
        for lane, constant in enumerate(constants):
            at, value = (Poly.of(counter) * len(constants) + start + lane) * 4, symbol(I32, "x")
            loads.append(Load(value, (at + source).value()))
            stores.append(Store(op("add", value, constant), (at + target).value()))
        return Loop(counter, count, (*loads, *stores), guard=guard)

    done = op("add", op("and", n, -4), resume)
    vector = loop(word(0), op("lshr", n, 2), added[:4], op("slt", word(3), n))
    scalar = loop(done, op("sub", n, done), added[4:], op("slt", done, n))
    inputs = (Input(size), Input(source, "argument"), Input(to, "argument"))
    root = Loop(row, word(100), (vector, scalar))
    checks = (op("slt", word(0), n),)
    return Nest("f", inputs, root, checks=checks, pointers=frozenset({source, to}))


def inner_sizes(nest, optimistic=True):
    return [len(each.body) for each in loops(devectorise(nest, optimistic).loop.body)]


def test_a_true_split_is_fused():
    assert inner_sizes(split_copy()) == [2]
    assert inner_sizes(split_copy(ahead=4)) == inner_sizes(split_copy(ahead=-1)) == [2]


@pytest.mark.parametrize("resume", [-1, 1])
def test_a_gap_or_a_repeat_is_not_fused(resume):
    assert inner_sizes(split_copy(resume=resume)) == [2, 2]


def test_a_different_remainder_is_not_fused():
    assert inner_sizes(split_copy(added=(1, 1, 1, 1, 2))) == [2, 2]


def test_a_different_lane_is_not_rerolled():
    assert inner_sizes(split_copy(added=(1, 1, 2, 1, 1))) == [8, 2]


def test_lanes_that_depend_on_each_other_keep_their_order():
    assert inner_sizes(split_copy(ahead=3)) == [8, 2]
    assert inner_sizes(split_copy(), optimistic=False) == [8, 2]


def running_values(source, order, chained):
    """Carries a sum, an exclusive or and a product of an array, or each of the one before."""
    counter, x = symbol(I64, "i"), symbol(I32, "x")
    carried, term = [], x
    for name in ("add", "xor", "mul"):
        value = symbol(I32, name)
        carried.append(Carried(value, const(I32, 1), op(name, value, term), symbol(I32, "result")))
        term = value if chained else x
    load = Load(x, (Poly.of(counter) * 4 + source).value())
    return Loop(counter, word(100), (load,), tuple(carried[at] for at in order))


@pytest.mark.parametrize("chained", [False, True])
@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_carried_values_are_paired_in_any_order(order, chained):
    source = symbol(I64, "from")
    loop, template = (running_values(source, each, chained) for each in (order, range(3)))
    nest = Nest("f", (Input(source, "argument"),), loop, pointers=frozenset({source}))
    piece = match(loop, template, Memory(Aliasing(nest, True), Algebra()), ValueScope())
    assert piece.state == tuple((loop.carried[order.index(at)],) for at in range(3))


def test_a_sum_that_may_wrap_is_not_compared_as_a_polynomial():
    for type_ in (I32, I64):
        x = symbol(type_, "x")
        assert not ValueScope().value(op("slt", x, op("add", x, 1))).is_const


def test_a_triangular_bound_orders_the_counters():
    n, i, j = (symbol(I64, name) for name in "nij")
    ranges = ConstantRanges().inside(i, Poly.of(n)).inside(j, Poly.of(n) - i - 1)
    assert ranges.lower(Poly.of(n) - i - j) == 2
    assert ranges.lower(Poly.of(i) - j) < 0


def clamped_difference(a, b, type_, limit):
    return op("umin", op("abs", op("sub", cast("zext", a, type_), cast("zext", b, type_))), limit)


@pytest.mark.parametrize(("source", "is_equal"), [(I8, True), (I16, False)])
def test_narrow_lanes_equal_wide_ones_only_if_they_cannot_wrap(source, is_equal):
    a, b = symbol(source, "a"), symbol(source, "b")
    narrow, wide = (cast("trunc", clamped_difference(a, b, x, 200), I8) for x in (I16, I32))
    assert Equality().holds(narrow, wide) == is_equal


def test_values_that_differ_for_one_input_are_not_equal():
    x = symbol(I32, "x")
    assert Equality().holds(op("slt", x, 12345), op("sle", x, 12344))
    assert not Equality().holds(op("slt", x, 12345), op("sle", x, 12345))
    assert not Equality().holds(op("slt", x, op("add", x, 1)), op("ne", op("or", x, 1), 0))


@pytest.mark.parametrize(("resume", "sizes"), [(0, [2]), (1, [2, 2])])
def test_arrays_must_resume_at_the_same_place(resume, sizes):
    """The remainder's store has its own formula for where that is."""
    nest = split_copy()
    vector, scalar = nest.loop.body
    (size, _, to), (load, store) = (x.value for x in nest.inputs), scalar.body
    masked = op("and", op("add", size, resume), -4)
    address = (Poly.of(scalar.counter) + cast("zext", masked, I64)) * 4 + to
    scalar = replace(scalar, body=(load, replace(store, address=address.value())))
    assert inner_sizes(replace(nest, loop=replace(nest.loop, body=(vector, scalar)))) == sizes


@pytest.mark.parametrize(("last", "counts"), [(0, [16, 8]), (4, [])])
def test_a_long_sum_is_rolled_only_over_a_whole_lattice(last, counts):
    pitch, source, to = (symbol(I64, name) for name in ("pitch", "from", "to"))
    offsets = [Poly.of(pitch) * row + 4 * column for row in range(16) for column in range(8)]
    offsets[-1] += last
    loads = [Load(symbol(I32, "x"), (offset + source).value()) for offset in offsets]
    total = reduce(partial(op, "add"), (op("abs", load.value) for load in loads))
    loop = Loop(symbol(I64, "i"), word(100), (*loads, Store(total, to)))
    rolled = roll_long_sums(Nest("f", (), loop, pointers=frozenset({source, to})))
    assert [inner.count.bits for inner in loops(rolled.loop.body)] == counts
