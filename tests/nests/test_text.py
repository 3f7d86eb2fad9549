"""Nests print, and parse back."""

import re

import pytest
from manual.pages import blocks
from nests.forms import lifted

from cgra.arch.errors import InputError
from cgra.nest.build import cast, op, select
from cgra.nest.parse import parse_nest
from cgra.nest.text import nest_text
from cgra.nest.tree import Load, undefined
from cgra.nest.value import F32, I32, I64, const
from cgra.passes.pipeline import normalize

EVERY_PART = """\
nest in "a kernel"
input %n: i32 likely -3
input %a: ptr argument
input @table: ptr object bytes 2 contents "01ff"
input "if": ptr private temporary group_bytes 64
input "pitch(%a)": i64
input scale: f32 likely 0.1
m = i64[%a + 8] if 0 < %n likely 7 at "f.c:1"
source %n = %a + 4
pitch %a = "pitch(%a)"
scanned %a to %a + 8*m
check ult(%n, 100)
for i < m independent group 1 at "f.c:2":
  carry p: ptr from %a
  carry sum: f32 from -0.0 reassociable
  row = ptr[p]
  for i'2 if row != 0:
    x = f32[row + 4*i'2 - 4]
    require m - i'2 >= 0 if x < 1e-45 because "it \\"fits\\""
    f32["if" + 4*i'2] = select(scale != x, -x, f32(0x7fc00001)) if not (x <= scale) at "f.c:4"
    exit if x == 3.4028235e+38
  command @note(i, i8(-1)) field 3 gives y: f32
  next p = row, finally last: i64
  next sum = sum + y, finally total
output total
output i32(0)"""


def output(expression):
    """The value, and the inputs in it."""
    nest = parse_nest(f"input a, b, c: i32\ninput x: f32\nfor i < 1:\noutput {expression}")
    return nest.outputs[0], *(entry.value for entry in nest.inputs)


def test_every_part_is_read_and_printed():
    nest = parse_nest(EVERY_PART)
    assert nest_text(nest) == EVERY_PART
    assert not undefined(nest)
    assert {pointer.name for pointer in nest.pointers} == {"%a", "@table", "if", "p", "row"}
    assert sorted(hint.bits for hint in nest.hints.values()) == [7, 0x3DCCCCCD, (1 << 32) - 3]
    assert [carried.reassociable for carried in nest.loop.carried] == [False, True]
    assert (nest.loop.independent, nest.loop.group, nest.inputs[2].contents) == (True, 1, b"\1\xff")


@pytest.mark.parametrize("name", ["control", "memory", "arithmetic", "forwarding", "hue"])
def test_lifted_and_normalized_nests_read_back(name):
    for raw in lifted(name):
        for nest in raw, normalize(raw, optimistic=True):
            text = nest_text(nest)
            assert nest_text(parse_nest(text)) == text


def test_operators_bind_as_in_python():
    value, a, b, c, _ = output("a - b - 2*c << 1 & b")
    assert value is op("and", op("shl", op("sub", op("sub", a, b), op("mul", c, 2)), 1), b)
    value, a, b, c, _ = output("a > b or not b >= c and a != 1")
    assert value is op("or", op("slt", b, a), op("and", op("slt", b, c), op("ne", a, 1)))


def test_a_number_takes_the_type_of_its_neighbour():
    value, a, *_, x = output("select(a == 0, 2*x, 1)")
    two, one = const(F32, 0x40000000), const(F32, 0x3F800000)
    assert value is select(op("eq", a, const(I32, 0)), op("fmul", x, two), one)
    value, a, *_ = output("-sext.i64(a)")
    assert value is op("sub", const(I64, 0), cast("sext", a, I64))


@pytest.mark.parametrize(
    "text",
    ["a - (b - c)", "(a + b)*c", "a / (b*c)", "(a + 1) << (b & 3)", "x + 1.0 + 2.0", "-(x*x)"],
)
def test_brackets_are_printed_where_they_matter(text):
    nest = parse_nest(f"input a, b, c: i32\ninput x: f32\nfor i < 1:\noutput {text}")
    assert nest_text(nest).endswith(f"output {text}")


def test_the_text_does_not_depend_on_the_order_of_operands():
    form = "input a, b: i64\nfor i < 9:\n  i64[a] = {}"
    assert nest_text(parse_nest(form.format("b*i + i*a"))) == nest_text(
        parse_nest(form.format("a*i + i*b"))
    )


def test_the_manuals_nest_loads_inside_an_expression():
    (block,) = (block for block in blocks("nests") if block.language == "nest")
    inner, store = parse_nest(block.code).loop.body
    assert [type(statement) for statement in inner.body] == [Load, Load]
    assert store.value is inner.carried[0].result


def test_a_carried_name_means_the_result_after_its_loop():
    nest = parse_nest("""
        for i < 4:
          carry s from 0  # an i64
          for j < 4:
            carry s from s
            next s = s + j
          next s = s
        output s""")
    (outer,), (inner,) = nest.loop.carried, nest.loop.body[0].carried
    assert (inner.init, outer.next, *nest.outputs) == (outer.value, inner.result, outer.result)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("i32[a] = y", "line 4: `y` is not defined here"),
        ("i32[a + n] = 0", "line 4: each operand of `+` must be i64, and `n` is i32"),
        ("f32[a] = n", "line 4: the stored value must be f32, and `n` is i32"),
        ("i8[a] = 256", "line 4: 256 does not fit i8"),
        ("f32[a] = 1e39", "line 4: 1e+39 does not fit f32"),
        ("i32[a = 0", "line 4: expected `]`, not `=`"),
        ("i32[a] = n ? 1", "line 4: expected the end of the line, not `?`"),
        ("i32[a] = n if n", "line 4: a guard must be i1, and `n` is i32"),
        ("x = min(n, n)", "line 4: there is no operation named `min`"),
        ("x = smin(n)", "line 4: smin takes 2 operands, not 1"),
        ("x = fabs(n)", "line 4: fabs does not apply to i32"),
        ("x = sext(n)", "line 4: a cast names the type of its result, as in sext.i64"),
        ("x = trunc.i64(n)", "line 4: trunc does not turn i32 into i64"),
        ("x = 0 < n < 9", "line 4: comparisons do not chain"),
        ("x = " + "(" * 2000, "line 4: its brackets or loops are nested too deeply"),
        ("for j < n:", "line 4: a count must be i64, and `n` is i32"),
        ("for j < 2:\n   x = i32[a]\n  i32[a] = x", "line 6: `x` is used outside the loop"),
        ("x = n\n   y = n", "line 5: it is indented by 3, and not by 2"),
        ("carry s from n", "line 4: `s` has no `next`"),
        ("next s = n", "line 4: this loop has no `carry s`"),
        ("x = n\n  carry s from n", "line 5: `carry` comes before all else in its loop"),
        ("exit if n < 0\n  i32[a] = 0", "line 5: an exit is taken after its iteration"),
        ("x = n\nfor j < 2:", "line 5: expected `output` after the nest's one outermost loop"),
        ("x = n\noutput i32[a]", "line 5: nothing is loaded after the loop"),
    ],
    ids=lambda text: text[:20],
)
def test_errors_name_the_line_and_the_cause(body, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parse_nest(f"input a: ptr\ninput n: i32\nfor i < 8:\n  {body}")


def test_a_nest_needs_a_loop():
    with pytest.raises(InputError, match="line 1: the nest ends without a loop"):
        parse_nest("input a: ptr")
