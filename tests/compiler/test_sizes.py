"""Each way of running a nest, on sizes that the compiler has not seen."""

import pytest
from compiler.support import (
    PROGRAMS,
    ROOT,
    array_loops,
    compiled,
    main_work_is_on_the_array,
    verified_run,
)

# For each program: sizes too small or odd for its copies and clusters, then large ones, with the
# least speedup on each. The second of two large sizes is past what the fastest version holds.
SIZES = {
    "product": ([1, 1, 2, 3, 17, 5, 37, 41], {(61, 67): 150, (23, 3001): 60}),
    "correlate": ([1, 1, 5, 2, 19, 3, 23, 22], {(83, 7): 150}),
    "statistics": ([0, 4, 1, 1, 3, 50, 33, 7], {(307, 311): 80, (2, 100_003): 20}),
    "smooth": ([2, 9, 3, 5, 7, 131, 131, 7], {(211, 223): 100, (601, 997): 150}),
    "tallies": ([1, 1, 13, 3, 257, 90], {(30_011, 101): 20, (3001, 40_000): 0.1}),
    "subsequence": ([1, 1, 2, 30, 30, 2, 21, 23], {(131, 127): 10}),
    "diagonal": ([2, 3, 9, 4, 5, 11, 17, 29], {(101, 103): 5}),
    "fields": ([1, 1, 3, 2, 17, 5, 35, 9], {(101, 103): 50, (250, 701): 20}),
    "diffuse": ([2, 3, 3, 1, 18, 2, 131, 5], {(10_007, 9): 30, (100_003, 2): 10}),
    "eliminate": ([1, 1, 2, 2, 5, 9, 19, 19], {(67, 71): 15, (20, 3001): 5}),
    "factorise": ([1, 1, 2, 5, 17, 17, 35, 41], {(101, 103): 20}),
    "many_solves": ([1, 1, 2, 19, 19, 2, 33, 35], {(67, 131): 30}),
    "scratch_row": ([1, 1, 2, 19, 19, 2, 0, 5], {(211, 223): 20}),
    "normalise": ([1, 1, 3, 7, 37, 3], {(131, 257): 25}),
    "triangle": ([1, 4, 2, 1, 3, 9, 19, 5], {(67, 53): 30}),
    "orbits": ([1, 1, 3, 27, 41, 1], {(1009, 3): 20}),
    "lagged": ([9, 0, 40, 1, 40, 15, 40, 16, 40, 17, 40, 39], {(9001, 9001): 15, (9001, 19): 3}),
    "strided": ([1, 1, 7, 0, 19, -1, 33, -3, 33, 2], {(9001, 1): 1, (3001, 40): 2}),
    "arithmetic": ([1, 1, 300, 1], {(1009, 3): 20}),
    "wrapping": ([1, 1, 1, 9, 9, 1, 2, 2, 19, 23], {(211, 223): 200}),
    "described": ([0, 1, 1, 1, 3, 5, 37, 2], {(3001, 41): 150}),
}


@pytest.mark.parametrize("name", SIZES)
def test_any_size_gives_the_hosts_result(name):
    compilation = compiled(PROGRAMS / f"{name}.c")
    small, large = SIZES[name]
    assert verified_run(compilation, *small)["launches"] > 0
    for sizes, speedup in large.items():
        run = verified_run(compilation, *sizes)
        assert main_work_is_on_the_array(run), sizes
        assert run["speedup"] > speedup, sizes


@pytest.mark.parametrize(
    "override",
    [
        "memory_units.streams=false",
        "dma.dimensions=1",
        "controller.loop_levels=1",
        "controller.configurations=1",
        "pe.rotating_registers=false",
        "scratchpad.size=2048",
    ],
)
def test_machines_that_lack_something(override):
    overrides = ("array.columns=12", override)
    for name in ("smooth", "fields"):
        run = verified_run(compiled(PROGRAMS / f"{name}.c", "16pe", overrides), 5, 7, 37, 41)
        assert run["launches"] > 0


@pytest.mark.parametrize(
    ("name", "figure"), [("split", "copies"), ("spread", "clusters")], ids=["split", "spread"]
)
def test_a_disabled_pass_leaves_one(name, figure):
    source = PROGRAMS / "smooth.c"
    with_it, without = compiled(source), compiled(source, disable=name)
    assert array_loops(with_it)[0][figure] > 1
    assert array_loops(without)[0][figure] == 1
    assert verified_run(without, 211, 223)["cycles"] > verified_run(with_it, 211, 223)["cycles"]


def test_banking_removes_stalls():
    source = ROOT / "apps/workloads/mvt.c"
    plain, banked = (verified_run(compiled(source, disable=name)) for name in ("banking", ""))
    assert plain["breakdown"]["stall"] > 10 * banked["breakdown"]["stall"]


def test_shorter_routes_are_not_bought_with_stalls():
    run = verified_run(compiled(ROOT / "apps/workloads/fir.c", effort=1))
    assert run["breakdown"]["stall"] < 0.03 * run["cycles"]


def test_small_work_stays_on_the_host_and_large_work_does_not():
    compilation = compiled(PROGRAMS / "smooth.c", offload="profitable")
    (nest,) = verified_run(compilation, 3, 6, 211, 223)["nests"]
    assert (nest["on_host"], nest["on_array"]) == (1, 1)


def test_a_body_too_large_for_the_contexts_runs_in_pieces():
    compilation = compiled(PROGRAMS / "arithmetic.c", "16pe", ("pe.contexts=8",))
    kernels = array_loops(compilation)[0]["kernels"]
    assert len(kernels) > 1
    assert all(kernel["ii"] <= 8 for kernel in kernels)
    assert main_work_is_on_the_array(verified_run(compilation, 1, 1, 1009, 3))


def test_a_constant_from_one_call_does_not_rule_out_the_loop_of_another():
    run = verified_run(compiled(PROGRAMS / "two_paths.c", "16pe"))
    assert [nest["on_array"] for nest in run["nests"]] == [1, 1]


def test_pixels_can_be_changed_in_place():
    compilation = compiled(PROGRAMS / "channels.c", offload="profitable")
    assert verified_run(compilation, 20_000, 0)["speedup"] > 50
    assert verified_run(compilation, 20_000, 1, 20_000, 3)["launches"] == 0


def test_evenly_spaced_rows_run_as_one_nest():
    compilation = compiled(PROGRAMS / "row_pointers.c", effort=0.1)
    for layout in (0, 1):
        run = verified_run(compilation, 61, layout)
        assert run["launches"] == 1
        assert run["speedup"] > 100
    assert verified_run(compilation, 0, 0, 1, 0, 2, 1)["launches"] == 2


def test_rows_that_run_into_each_other_take_a_slower_version():
    run = verified_run(compiled(PROGRAMS / "row_pointers.c", effort=0.1), 9, 6)
    assert run["launches"] == 1
    assert run["nests"][0]["slowed"]


@pytest.mark.parametrize("layout", range(2, 6))
def test_other_rows_are_left_to_the_inner_loops(layout):
    run = verified_run(compiled(PROGRAMS / "row_pointers.c", effort=0.1), 9, layout)
    assert run["nests"][0]["on_host"] == 1
    assert run["launches"] >= 9


def test_loose_bounds_do_not_make_neighbouring_arrays_overlap():
    run = verified_run(compiled(PROGRAMS / "blocks.c", "64pe", offload="profitable"), 111, 120)
    assert [nest["on_array"] for nest in run["nests"]] == [1, 1]


def test_only_the_inner_levels_of_a_very_deep_nest_are_tried(tmp_path):
    loops = "".join(f"for (int i{k} = 0; i{k} < n; i{k}++) " for k in range(11))
    index = " + ".join(f"i{k}" for k in range(11))
    source = tmp_path / "deep.c"
    source.write_text(
        f"unsigned a[99]; void kernel(int n) {{ {loops} a[{index}] = a[{index}] * 3 + 1; }}\n"
        "int main(int count, char **arguments) { kernel(count + 1); }\n"
    )
    compilation = compiled(source, "16pe", disable="split", effort=0.1)
    reasons = [loop["reason"] for loop in compilation.report["loops"]]
    assert reasons[2:] == ["it is 9 loops deep, and a nest has at most 8", None]
    assert verified_run(compilation)["launches"] == 8


def test_pieces_with_no_room_for_their_values_stay_on_the_host():
    overrides = ("pe.contexts=8", "scratchpad={size: 1024, banks: 128}")
    loops = compiled(PROGRAMS / "arithmetic.c", "16pe", overrides, effort=0.1).report["loops"]
    assert {loop["status"] for loop in loops} == {"host"}
