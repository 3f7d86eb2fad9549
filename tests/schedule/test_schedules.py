"""Models and schedules of the nests in nests.txt, and their checker. No mapper runs."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest

from cgra.analysis.ranges import NestAnalyses
from cgra.model.extract import model_of
from cgra.model.statements import dependences
from cgra.model.swaps import unswapped
from cgra.model.text import model_text
from cgra.nest.parse import parse_nest
from cgra.nest.text import nest_text
from cgra.nest.tree import Unsupported, undefined
from cgra.schedule.check import faults
from cgra.schedule.search import reorderings
from cgra.schedule.tree import Band, parse_schedule, schedule_text

# A title, the nest, and after `---` its model and each schedule.
CASES = {
    title: (nest, expected.strip())
    for title, nest, expected in re.findall(
        r"^=== (.*?)\n(.*?)^---\n(.*?)(?=^===|\Z)",
        Path(__file__).with_name("nests.txt").read_text(),
        re.MULTILINE | re.DOTALL,
    )
}
WAVEFRONT = "a recurrence over two loops runs as a wavefront"


@cache
def analysed(title):
    return NestAnalyses(parse_nest(CASES[title][0]))


@cache
def orders(title):
    return reorderings(analysed(title), clusters=16, room=1 << 20)


def outcome(title):
    try:
        model = model_of(analysed(title))
    except Unsupported as refusal:
        return str(refusal)
    schedules = (f"# {order.style}\n{schedule_text(order.schedule)}" for order in orders(title))
    return "\n".join([model_text(model, dependences(model)), *schedules])


@pytest.mark.parametrize("title", CASES)
def test_a_nest(title):
    assert outcome(title) == CASES[title][1]


@pytest.mark.parametrize("title", CASES)
def test_schedules_parse_back_and_give_whole_nests(title):
    for order in orders(title):
        assert parse_schedule(schedule_text(order.schedule)) == order.schedule
        assert undefined(order.nest) == order.temporaries.keys()
    assert bool(orders(title)) == ("no model" not in title)


def test_of_five_loops_either_parallel_one_may_stay_outside_the_kernel():
    nest = parse_nest("""
        input x, w, y: ptr
        for out < 16:
          for row < 32:
            for column < 32:
              for channel < 16:
                carry sum: f32 from 0.0
                for tap < 3:
                  carry part: f32 from sum
                  pixel = f32[x + 4352*channel + 128*row + 128*tap + 4*column]
                  next part = part + pixel*f32[w + 192*out + 12*channel + 4*tap], finally rest
                next sum = rest, finally total
              f32[y + 4096*out + 128*row + 4*column] = total
    """)
    found = reorderings(NestAnalyses(nest), clusters=16, room=1 << 20)
    assert [str(order.style) for order in found] == ["reordered", "parallel loops exchanged"]
    assert "S0[i = b0, j = b1" in schedule_text(found[0].schedule)
    assert "S0[i = b1, j = b0" in schedule_text(found[1].schedule)


def faults_of(text):
    model = model_of(analysed(WAVEFRONT))
    return list(faults(parse_schedule(text), model, dependences(model)))


def two_bands(places, inner="serial", domain="0 < i < n and 0 < j < n"):
    leaf = f"leaf [n, b0, b1] -> {{ S0[i, j] : {places} and {domain} }}"
    return f"band serial\n  band {inner}\n    {leaf}"


@pytest.mark.parametrize(
    ("schedule", "fault"),
    [
        (two_bands("b0 = i and b1 = j"), None),
        (two_bands("b0 = j and b1 = i"), None),
        (two_bands("b0 = i + j and b1 = i", "parallel"), None),
        (two_bands("b0 = i and b1 = j", "parallel"), "crosses a parallel band"),
        (two_bands("b0 = i and b1 = -j"), "does not go forwards"),
        (two_bands("b0 = i and b1 = 0"), "does not go forwards"),
        (two_bands("b0 = i and b1 = j", domain="1 < i < n and 0 < j < n"), "exactly its instances"),
        (
            two_bands("b0 = i and b1 = j", domain="0 < i <= n and 0 < j < n"),
            "exactly its instances",
        ),
        (two_bands("b0 = i and 2j <= b1 <= 2j + 1"), "an instance twice"),
    ],
)
def test_the_checker_judges_schedules_that_no_search_made(schedule, fault):
    found = faults_of(schedule)
    assert any(fault in message for message in found) if fault else found == []


def test_the_checker_finds_a_serial_band_that_is_called_parallel():
    for order in orders(WAVEFRONT):
        assert isinstance(order.schedule, Band)
        assert faults_of(schedule_text(order.schedule)) == []
        assert faults_of(schedule_text(replace(order.schedule, parallel=True)))


def test_swapped_pointers_become_two_steps_with_fixed_arrays():
    nest = parse_nest("""
        input a, b: ptr
        input steps: i64
        for t < steps:
          carry old: ptr from a
          carry new: ptr from b
          i32[new] = i32[old] + 1
          next old = new, finally last
          next new = old
        output last
    """)
    lines = nest_text(unswapped(nest)).splitlines()
    stores = [line.strip() for line in lines if line.strip().startswith("i32[")]
    assert [store.partition(" = ")[0] for store in stores] == ["i32[b]", "i32[a]"]
    assert [" if " in store for store in stores] == [False, True]
    assert lines[-1] == "output select(urem(steps, 2) == 1, b, a)"


def test_the_search_ends_where_every_split_frees_one_more_iteration():
    nest = parse_nest("""
        input a, b: ptr
        input n: i64 likely 64
        input rows: i64
        input stride: i64 likely 1
        check 2 < n
        check 2 < rows
        for i < udiv(rows, 3):
          for j < n - 2:
            x = f32[a + 12*i + 4*j + 12] + 1.0
            f32[a + 12*i + 4*j + 4] = x*3.0
            f32[b + 4*j + 4] = x*f32[a + 4*stride + 12*stride*i + 4*j]
    """)
    assert reorderings(NestAnalyses(nest), clusters=1, room=1 << 20)
