"""The plans of printed nests, and the loading of their configurations. No mapper runs."""

from dataclasses import replace

import pytest
from schedule.test_schedules import CASES, WAVEFRONT

from cgra.arch.errors import InputError
from cgra.arch.fabric import build_fabric
from cgra.arch.loader import load_machine
from cgra.codegen.code import when
from cgra.codegen.entries import assign_entries, with_loads
from cgra.driver.candidates import cheapest_version
from cgra.driver.options import Options
from cgra.driver.versions import plan_versions
from cgra.nest.build import op, word
from cgra.nest.parse import parse_nest
from cgra.nest.tree import Command, Loop, loops
from cgra.nest.value import I64, symbol
from cgra.plan.outline import parse_outline
from cgra.plan.steps import clusters_of
from cgra.plan.text import outline_of, plan_text

REFERENCE = load_machine("1024pe")


def best(text, disable="", machine=REFERENCE):
    versions = plan_versions(parse_nest(text), build_fabric(machine), Options(disable=disable))
    return next(versions)


def steps(version):
    return [line.split()[0].rstrip(":") for line in plan_text(version.plan).splitlines()]


def test_a_factorisation_stays_in_the_scratchpads_and_sends_its_pivot_column():
    version = best(CASES["a left-looking factorisation becomes right-looking"][0])
    assert [step for step in steps(version) if step not in ("sequence", "barrier")] == [
        *("fetch", "controller", "send", "kernel", "write_back")
    ]


def test_a_wavefront_is_spread_and_the_source_order_waits_behind_it():
    version = best(CASES[WAVEFRONT][0])
    assert version.schedule == "a wavefront of 32×32 tiles"
    assert clusters_of(version.plan) > 1
    assert version.runner_up.schedule is None
    assert best(CASES[WAVEFRONT][0], disable="reorder").cycles == version.runner_up.cycles


def test_slabs_of_steps_exchange_halos_and_fetch_each_array_once():
    version = best(CASES["steps whose arrays outgrow the scratchpads are tiled in time"][0])
    assert version.schedule.startswith("40 steps on")
    assert [steps(version).count(step) for step in ("fetch", "send", "write_back")] == [2, 2, 2]
    assert version.cycles < version.runner_up.cycles / 5


def test_a_histogram_gets_private_tables_once_it_is_a_loop_of_its_own():
    version = best("""
        input bins, keys, sums: ptr
        for i < 30000:
          key = zext.i64(i8[keys + i])
          i32[bins + 4*key] = i32[bins + 4*key] + 1
          i32[sums + 4*i + 4] = i32[sums + 4*i]*3 ^ i32[sums + 4*i + 4]
    """)
    assert version.schedule == "reordered"
    assert "clear" in steps(version)


def test_short_loops_stay_rolled_if_their_copies_do_not_fit():
    text = """
        input a: ptr
        for i < 1000:
          carry x: i32 from 1
          for j < 8:
            carry y: i32 from x
            next y = lshr(y*y, 3)*y + 5, finally z
          i32[a + 4*i] = z
          next x = z
    """
    roomy = load_machine("1024pe", ["pe.contexts=64"])
    assert len(loops([best(text, machine=roomy).nest.loop])) == 1
    rolled = best(text)
    assert rolled.context.policy.trust
    assert len(loops([rolled.nest.loop])) == 2


CLUSTER = symbol(I64, "cluster")


def runs(*numbers):
    return [Command(name, fields=(n,)) for n in numbers for name in ("use", "run", "join")]


def repeated(*body):
    return Loop(symbol(I64, "step"), word(9), body)


def outline(body):
    return [
        outline(part.body) if isinstance(part, Loop) else f"{part.name} {part.fields[0]}"
        for part in body
        if isinstance(part, Loop) or part.name not in ("run", "join")
    ]


def loaded(program, iis):
    return outline(with_loads(program, assign_entries(program, iis, REFERENCE), CLUSTER))


def test_the_kernels_of_a_loop_keep_their_entries_and_others_share_them():
    *before, inside, after = loaded([*runs(0), repeated(*runs(1, 2, 3, 4)), *runs(5)], [2] * 6)[:-1]
    assert inside == ["use 1", "use 2", "use 3", "use 4"]
    assert {f"configure_all {n}" for n in range(5)} <= set(before)
    assert after == "configure_all 5"


def test_entries_never_take_more_contexts_than_a_pe_has():
    program, iis = [repeated(*runs(0, 1, 2, 3))], [12, 20, 9, 12]
    entries = assign_entries(program, iis, REFERENCE)
    spans = [
        range(e.first_context, e.first_context + ii) for e, ii in zip(entries, iis, strict=True)
    ]
    assert max(span.stop for span in spans) <= REFERENCE.pe.contexts
    for a, first in zip(entries, spans, strict=True):
        for b, second in zip(entries, spans, strict=True):
            assert a.number == b.number or not set(first) & set(second)


def test_a_load_that_only_some_clusters_reach_is_no_multicast():
    (inside,) = loaded([when(op("eq", CLUSTER, 0), runs(0, 1))], [20, 20])
    assert inside == ["configure 0", "use 0", "configure 1", "use 1"]


ROWS = """
    input a, x, y: ptr
    for i < 512 at "rows.c:1":
      for j < 256 at "rows.c:2":
        carry sum: f32 from 0.0
        next sum = sum + f32[a + 1024*i + 4*j]*f32[x + 4*j], finally total
      f32[y + 4*i] = total
"""


def following(text):
    context = replace(best(ROWS, "reorder").context, outline=parse_outline(text))
    return cheapest_version(context.facts.nest, context).plan


@pytest.mark.parametrize("title", [title for title in CASES if "no model" not in title][:3])
def test_plans_parse_back(title):
    plan = best(CASES[title][0]).plan
    assert parse_outline(plan_text(plan)) == outline_of(plan)


def test_a_printed_plan_is_derived_again():
    text = plan_text(best(ROWS, "reorder").plan)
    assert plan_text(following(text)) == text


def test_a_plan_can_be_written_by_hand():
    plan = outline_of(following("tiles rows.c:1 clusters 4\n  kernel rows.c:2 copies 1"))
    assert (plan.kind, plan.clusters) == ("tiles", (4,))
    assert [step.kind for step in plan.steps[0].steps] == ["kernel", "scalar store"]
    plan = outline_of(following("kernel rows.c:1 copies 3x1 clusters 8x1"))
    assert (plan.copies, plan.clusters) == ((3, 1), (8, 1))


@pytest.mark.parametrize("text", ["", "barrier\nbarrier", "!"])
def test_what_is_no_plan_is_refused(text):
    with pytest.raises(InputError, match="plan"):
        parse_outline(text)


def test_resident_arrays_behind_loaded_pointers_are_fetched_and_written_back():
    text = CASES["a left-looking factorisation becomes right-looking"][0]
    loaded = text.replace("a: ptr", "job: ptr").replace("check", "a = ptr[job]\ncheck")
    assert {"fetch", "send", "write_back"} <= set(steps(best(loaded)))


def test_a_loop_between_two_unknowns_is_not_taken_to_be_empty():
    version = best("""
        input x: ptr
        input first, last: i64
        check first < last
        for i < last - first:
          f64[x + 8*first + 8*i] = fsqrt(f64[x + 8*first + 8*i])
    """)
    assert version.context.facts.estimates.number(version.nest.loop.count) > 1000
    assert clusters_of(version.plan) == 16
