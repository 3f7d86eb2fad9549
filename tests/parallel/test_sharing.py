"""Which loops are shared, and what a GPU's kernels look like."""

import textwrap

import pytest

from cgra.nest.parse import parse_nest
from cgra.nest.tree import Unsupported, loops
from cgra.nest.value import FALSE
from cgra.parallel.gpu_nest import for_gpu
from cgra.parallel.orders import Orders
from cgra.parallel.ptx import kernels_ir, kernels_source, ptx_text
from cgra.parallel.sharing import CPU, GPU, share
from cgra.parallel.teams import for_threads

PRODUCT = """
    input a, b, c: ptr
    input n: i64
    check 0 < n
    for i < n:
      for j < n:
        for k < n:
          carry sum: f32 from 0.0
          next sum = sum + f32[a + 4*n*i + 4*k] * f32[b + 4*n*k + 4*j], finally total
        f32[c + 4*n*i + 4*j] = total
"""
BY_ROWS = """
    input a, b, c: ptr
    for i < 256:
      for k < 256:
        for j < 256:
          old = f32[c + 1024*i + 4*j]
          f32[c + 1024*i + 4*j] = old + f32[a + 1024*i + 4*k] * f32[b + 1024*k + 4*j]
"""
SUM = """
    input a: ptr
    for i < 100000:
      carry sum: {0} from {1}
      next sum = sum + {0}[a + 4*i], finally total
    output total
"""


def orders_of(text, **options):
    return Orders(parse_nest(textwrap.dedent(text)), **options)


def on_gpu(text):
    orders = orders_of(text)
    return for_gpu(orders, share(orders, GPU), "f")


def source_of(text):
    return kernels_source(on_gpu(text).kernels)


def test_threads_share_the_outer_loop_and_run_the_next_in_strips():
    threaded = for_threads(share(orders_of(PRODUCT), CPU))
    assert list(threaded.teams) == [threaded.loop.counter]
    assert [x.independent for x in loops(threaded.loop.body)] == [False, True, False, True, True]


def test_a_gpu_takes_the_order_that_has_more_parallel_loops():
    orders = orders_of(BY_ROWS)
    assert share(orders, CPU).order.style is None
    (phase,) = share(orders, GPU).phases.values()
    assert len(phase.band.levels) == 2


def test_a_recurrence_in_two_directions_becomes_a_wavefront():
    sharing = share(
        orders_of("""
        input a: ptr
        for i < 2000:
          for j < 2000:
            f32[a + 8004*i + 4*j + 8008] = f32[a + 8004*i + 4*j + 4] * f32[a + 8004*i + 4*j + 8004]
    """),
        CPU,
    )
    assert sharing.order.style.startswith("a wavefront")


def test_only_exact_sums_are_shared_unless_asked():
    assert share(orders_of(SUM.format("i32", 0)), CPU)
    floats = SUM.format("f32", 0.0)
    assert share(orders_of(floats), CPU) is None
    assert "--reassociate" in orders_of(floats).as_written.obstacle()
    assert share(orders_of(floats, reassociate=True), CPU)


def test_neighbouring_threads_take_neighbouring_elements_whichever_loop_walks_them():
    for across, along in ("ij", "ji"):
        body = f"f32[a + 4096*{across} + 4*{along}] = 1.0"
        source = source_of(f"input a: ptr\nfor i < 999:\n  for j < 999:\n    {body}")
        (store,) = (line for line in source.splitlines() if "= 1.0f" in line)
        assert "1024 * y" in store and "1024 * x" not in store


def test_what_a_block_reads_again_goes_to_shared_memory():
    source = source_of(PRODUCT)
    assert "a_tile[256]" in source and "b_tile[1024]" in source


def test_a_stencil_gets_one_tile_with_its_halo():
    terms = " + ".join(f"f32[a + 4096*i + 4*j + {x}]" for x in (4, 4096, 4104, 8196))
    source = source_of(
        f"input a, b: ptr\nfor i < 999:\n  for j < 999:\n    f32[b + 4096*i + 4*j] = {terms}"
    )
    assert source.count("CGRA_SHARED float") == 1 and f"a_tile[{34 * 10}]" in source


def test_what_is_read_once_along_rows_gets_no_tile():
    assert "_tile" not in source_of(
        "input a, b: ptr\nfor i < 99999:\n  f32[b + 4*i] = f32[a + 4*i]"
    )


def test_ptx_leaves_the_driver_nothing_to_contract():
    kernels = on_gpu(PRODUCT).kernels
    ptx = ptx_text(kernels_ir(kernels), kernels)
    assert "mul.rn.f32" in ptx and "add.rn.f32" in ptx and "ld.shared" in ptx
    assert not any(x in ptx for x in ("fma.", "mad.f32", "mul.f32", "add.f32", ".ftz", ".approx"))


def test_a_guarded_store_may_not_reach_all_of_its_range():
    text = "input a, b: ptr\nfor i < 99999:\n  f32[b + 4*i] = 1.0 if i32[a + 4*i] < 0"
    exact = {x.root.name: x.is_exact is not FALSE for x in on_gpu(text).transfers}
    assert exact == {"a": True, "b": False}


def test_pointers_in_memory_keep_a_nest_off_the_gpu():
    with pytest.raises(Unsupported, match="the pointer row"):
        on_gpu("""
            input rows: ptr
            for i < 99999:
              carry sum: i32 from 0
              row = ptr[rows + 8*i]
              next sum = sum + i32[row], finally total
            output total
        """)
