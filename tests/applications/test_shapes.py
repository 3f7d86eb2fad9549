"""Borders, flat indices, scratch buffers and wide products, at sizes known only in the run."""

import numpy as np
import pytest
from applications.support import agrees, built
from compiler.support import array_loops, compiled, main_work_is_on_the_array, verified_run
from host.support import write

import cgra


@pytest.mark.parametrize("size", [(60, 70), (1, 300), (2, 2), (300, 3), (5, 64)])
def test_borders_and_flat_indices(tmp_path, size):
    run = agrees(tmp_path, "borders.c", *size, offload="always")
    assert min(size) < 60 or main_work_is_on_the_array(run)


@pytest.mark.parametrize("kind", range(3), ids=["argument", "local", "malloc"])
def test_each_cluster_has_its_own_scratch_buffer(tmp_path, kind):
    defines = (f"KIND={kind}",)
    assert agrees(tmp_path, "scratch.c", defines=defines)["launches"] == 1
    assert array_loops(built("scratch.c", defines=defines))[0]["clusters"] == 16


def test_a_buffer_that_is_read_beyond_what_was_written_is_no_scratch(tmp_path):
    agrees(tmp_path, "scratch.c", 8, defines=("KIND=0",))


def test_a_long_copy_in_a_function_without_loops_is_a_nest(tmp_path):
    (tmp_path / "copy.c").write_text("""
        __attribute__((noinline)) void copy(int *a, int *b) { __builtin_memcpy(a, b, 8192); }
        void both(int *a, int *b) { copy(a, b); }""")
    a, b = np.zeros(2048, np.int32), np.arange(2048, dtype=np.int32)
    result = cgra.compile(tmp_path / "copy.c", "16pe", effort=0.05).call("both", a, b)
    assert result.report["run"]["launches"] == 1 and np.array_equal(a, b)


def test_wide_products_on_narrow_pes(tmp_path):
    options = {"arch": "16pe", "overrides": ("pe.word_bits=32",), "offload": "always"}
    assert agrees(tmp_path, "long_words.c", **options)["launches"] >= 1
    assert {x["status"] for x in built("long_words.c", **options).report["loops"]} == {"array"}


def test_half_precision_rounds_as_numpy_does(tmp_path):
    (tmp_path / "half.c").write_text("""
        void widen(int n, _Float16 *a, float *b) { for (int i = 0; i < n; i++) b[i] = a[i]; }
        void narrow(int n, float *a, _Float16 *b) { for (int i = 0; i < n; i++) b[i] = a[i]; }""")
    program = cgra.compile(tmp_path / "half.c", "64pe", offload="always", effort=0.1)

    def converted(name, given, dtype):
        out = np.zeros(len(given), dtype)
        assert program.call(name, len(given), given, out).report["run"]["launches"] == 1
        with np.errstate(all="ignore"):
            expected = given.astype(dtype)
        np.testing.assert_array_equal(out, expected)
        assert (np.signbit(out) == np.signbit(expected))[~np.isnan(out)].all()
        return out

    floats = converted("widen", np.arange(1 << 16, dtype="u2").view("f2"), "f4").view("u4")
    ties = floats[::7] + 0x1000
    anything = np.random.default_rng(0).integers(0, 1 << 32, 9000, "u4")
    converted("narrow", np.concatenate([ties - 1, ties, ties + 1, anything]).view("f4"), "f2")


def test_a_short_loop_takes_one_tile_in_each_cluster(tmp_path):
    text = """float x[64], y[64];
        __attribute__((noinline)) void kernel(int n) { for (int i = 0; i < n; i++) x[i] += y[i]; }
        int main(void) { kernel(64); }"""
    compilation = compiled(write(tmp_path, text))
    (loop,) = array_loops(compilation)
    assert verified_run(compilation)["cycles"] < 1.2 * loop["predicted_cycles"]


def test_a_structure_that_is_filled_by_member_and_passed_by_value(tmp_path):
    text = """#include <stdlib.h>
        #define SEPARATE __attribute__((noinline))
        typedef struct { int h, w; float *p; } Image;
        SEPARATE void scale(Image *a, Image b, const float *by) {
          for (int y = 0; y < b.h; y++)
            for (int x = 0; x < b.w; x++) b.p[y * b.w + x] = a->p[y * b.w + x] * by[y];
        }
        SEPARATE float *kernel(Image *a, const float *by) {
          Image b = {a->h, a->w, malloc(4 * a->h * a->w)};
          scale(a, b, by);
          return b.p;
        }
        int main(void) {
          Image *a = malloc(sizeof *a);
          a->h = 96, a->w = 128, a->p = calloc(96 * 128, 4);
          return kernel(a, calloc(96, 4))[5];
        }"""
    assert main_work_is_on_the_array(verified_run(compiled(write(tmp_path, text), effort=0.1)))


def test_a_size_that_is_traced_through_memory_refuses_no_nest(tmp_path):
    text = """#include <stdio.h>
        struct { int h, w; } size;
        float a[9000], b[9000];
        __attribute__((noinline)) void kernel(void) {
          for (int y = 0; y < size.h; y++)
            for (int x = 0; x < size.w; x++) b[y * size.w + x] += a[y * size.w + x];
        }
        int main(void) {
          char *volatile place = (char *)&size.w;
          size.h = 90, size.w = 0;
          *(char *)((long)place ^ (getchar() + 1)) = 100;
          kernel();
        }"""
    assert main_work_is_on_the_array(verified_run(compiled(write(tmp_path, text), effort=0.1)))


@pytest.mark.parametrize("kind", range(4), ids=["twice", "reloaded", "guarded", "by value"])
def test_what_a_nest_finds_in_structures(tmp_path, kind):
    defines = (f"KIND={kind}",)
    run = agrees(tmp_path, "structures.c", 150, 100, 3, defines=defines)
    assert run["launches"] == 1 and run["speedup"] > 15
    # The last passes no second image at all, which the launcher must not read.
    for arguments in [(0, 5, 3), (5, 0, 3), (150, 100, 0), (150, 100, 16)]:
        agrees(tmp_path, "structures.c", *arguments, defines=defines)


@pytest.mark.parametrize("strided", [0, 1])
def test_the_colours_of_a_chequerboard_are_parallel(tmp_path, strided):
    defines = (f"STRIDED={strided}",)
    for size in [(101, 121), (100, 120), (101, 120), (3, 3), (4, 900)]:
        run = agrees(tmp_path, "red_black.c", *size, defines=defines)
        assert size[0] < 100 or run["speedup"] > 8, size


def test_a_variable_length_array_in_a_loop_is_scratch(tmp_path):
    text = """#include <stdlib.h>
        __attribute__((noinline)) void kernel(int rows, int n, int wanted, float *a) {
          for (int i = 0; i < rows; i++)
            if (wanted) {
              float row[n];
              for (int j = 0; j < n; j++) row[j] = a[i * n + j] * j;
              for (int j = 0; j < n; j++) a[i * n + j] = row[n - 1 - j] + i;
            }
        }
        int main(int count, char **arguments) {
          kernel(200, count * 90, 1, calloc(200 * 90, 4));
          kernel(count, -count, count - 1, NULL);
        }"""
    compilation = compiled(write(tmp_path, text), effort=0.1)
    assert array_loops(compilation)[0]["clusters"] > 1
    assert main_work_is_on_the_array(verified_run(compilation))


def test_a_pointer_to_the_best_so_far(tmp_path):
    text = """typedef struct { float at, weight; } Site;
        Site sites[40];
        float out[5000];
        __attribute__((noinline)) void kernel(int count, const Site *all) {
          for (int i = 0; i < 5000; i++) {
            const Site *best = 0;
            float least = 30;
            for (int k = 0; k < count; k++) {
              float gap = __builtin_fabsf(all[k].at - i);
              if (gap < least) least = gap, best = &all[k];
            }
            out[i] = best ? best->weight : -1;
          }
        }
        int main(void) {
          for (int k = 0; k < 40; k++) sites[k] = (Site){k * 100, k};
          kernel(40, sites);
          return out[50] != -1 || out[310] != 3;
        }"""
    run = verified_run(compiled(write(tmp_path, text), effort=0.1))
    assert run["speedup"] > 30 and run["exit_status"] == 0
