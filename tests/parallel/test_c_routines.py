"""Nests as C."""

import random
import textwrap

import pytest
from translate.kit import needs_x86, run

from cgra.nest.build import COMPARISONS, Substitution, cast, op, resize, select
from cgra.nest.parse import parse_nest
from cgra.nest.value import I1, I8, I16, I32, I64, const, symbol
from cgra.parallel.c_operations import Operations
from cgra.parallel.c_routine import routine_text
from cgra.parallel.routine import Routine, call

TYPES = (I1, I8, I16, I32, I64)
BINARY = [
    "add",
    "sub",
    "mul",
    "and",
    "or",
    "xor",
    "shl",
    "lshr",
    "ashr",
    "rotl",
    "rotr",
    "smin",
    "smax",
    "umin",
    "umax",
]
DIVISIONS = ("sdiv", "udiv", "srem", "urem")


def c_of(text):
    nest = parse_nest(textwrap.dedent(text))
    routine = Routine("void f", [x.value for x in nest.inputs], [nest.loop], nest.pointers)
    return routine_text(routine, Operations(), typed_pointers=True)


def test_guards_become_one_branch_and_addresses_subscripts():
    assert c_of("""
        input a, b: ptr
        input n: i64
        for i < n if 0 < n:
          x = f32[a + 4*i + 4*n]
          y = f32[b + 4*i] if x < 1.0
          f32[b + 4*i] = x*y if x < 1.0
          f32[a + 4*i] = select(x < 1.0, y, x)
    """) == textwrap.dedent("""\
        void f(float *a, float *b, int64_t n) {
            for (int64_t i = 0; i < n; i++) {
                float x = a[i + n];
                bool t = x < 1.0f;
                float y = 0;
                if (t) {
                    y = b[i];
                    b[i] = y * x;
                }
                a[i] = t ? y : x;
            }
        }
    """)


def test_carried_values_change_together():
    text = c_of("""
        input a: ptr
        for i < 9:
          carry p: i64 from 0
          carry q: i64 from 1
          x = i64[a + 8*p]
          exit if p == 5
          next p = q
          next q = x
    """)
    assert text.index("stop = p == 5") < text.index("next = a[p]") < text.index("p = q")


def test_names_from_the_program_cannot_hide_ours():
    text = c_of('input "cgra_smin64", "int", "*/ x": i64\ninput a: ptr\nfor i < 2:\n  i64[a] = 0')
    assert "(int64_t smin64, int64_t int_, int64_t x, " in text


def number(dice, type_):
    top = 1 << type_.bits - 1
    return const(type_, dice.choice([0, 1, -1, 3, top, top - 1, dice.getrandbits(64)]))


def expression(dice, type_, leaves, depth):
    def part(of=type_):
        return expression(dice, of, leaves, depth - 1)

    kind = dice.random()
    if not depth or kind < 0.1:
        return dice.choice(leaves[type_]) if dice.random() < 0.7 else number(dice, type_)
    if kind < 0.25:
        return resize(part(dice.choice(TYPES)), type_, dice.random() < 0.5)
    if kind < 0.35:
        return select(part(I1), part(), part())
    if type_ == I1 and kind < 0.7:
        compared = dice.choice(TYPES)
        names = sorted(name for name in COMPARISONS if name[0] != "f")
        return op(dice.choice(names), part(compared), part(compared))
    if type_ != I1 and kind < 0.45:
        return op(dice.choice(["abs", "ctlz", "cttz", "ctpop", "bswap"]), part())
    if type_ != I1 and kind < 0.55:
        return op(dice.choice(DIVISIONS), part(), op("or", part(), 1))
    return op(dice.choice(BINARY[: 6 if type_ == I1 else None]), part(), part())


@needs_x86
@pytest.mark.parametrize("seed", range(2))
def test_integer_operations_agree_with_folding_and_are_never_undefined(seed, tmp_path):
    dice = random.Random(seed)
    leaves = {type_: [symbol(type_, "x") for _ in range(3)] for type_ in TYPES}
    given = {x: number(dice, x.type) for symbols in leaves.values() for x in symbols}
    values = [expression(dice, dice.choice(TYPES), leaves, 3) for _ in range(600)]
    values = [cast("zext", value, I64) for value in values]
    body, operations = [call('printf("%lu\\n", (uint64_t)({}))', x) for x in values], Operations()
    routine = routine_text(Routine("void f", list(given), body, frozenset()), operations)
    arguments = ", ".join(f"{x.bits}u" for x in given.values())
    headers = [f"#include <{name}.h>" for name in ("stdbool", "stdint", "stdio")]
    source = [*headers, *operations.helpers.values(), routine, f"int main() {{ f({arguments}); }}"]
    (tmp_path / "f.c").write_text("\n".join(source))
    flags = ["-w", "-fsanitize=undefined", "-fno-sanitize-recover=all"]
    run("gcc", *flags, tmp_path / "f.c", "-o", tmp_path / "f")
    printed = map(int, run(tmp_path / "f").split())
    fold = Substitution(given)
    assert [x for x, got in zip(values, printed, strict=True) if fold(x).bits != got] == []
