"""Why launches were declined: the counts, and the checks in the source's words."""

import re

import pytest
from explain.support import PROGRAMS, measured, nest_in, summary_of
from host.support import foreign_ir

from cgra.driver.declines import opposite
from cgra.nest.build import cast, op
from cgra.nest.infix import condition_text
from cgra.nest.value import I32, I64, symbol

TOO_SMALL = "too little work to repay a launch"
SCALAR = ("-O2", "-fno-vectorize", "-fno-unroll-loops")


def check_names(report):
    assert nest_in(report, "smooth")["declined"] == {"`in` and `out` overlap": 3, TOO_SMALL: 1}
    assert nest_in(report, "copy")["declined"] == {"`job->from` and `job->to` overlap": 1}
    assert nest_in(report, "resume")["declined"] == {"`shared.from` and `shared.to` overlap": 1}
    assert nest_in(report, "brighten")["on_array"] == 1
    pairs = nest_in(report, "pairs")
    assert pairs["slowed"] == {"rows run into each other: `step >= 3` is false": 1}
    assert (pairs["declined"], pairs["launches_by_version"]) == ({}, [1, 1])
    said = [text for loop in report["loops"] for text in loop["checks"]]
    assert said and not any(re.search(r"[%@]\w", text) for text in said)


def test_each_decline_is_counted_under_its_check():
    check_names(measured("declines.c"))


def test_optimised_ir_is_named_by_its_debug_information(tmp_path):
    source = foreign_ir(PROGRAMS / "declines.c", tmp_path / "app.ll", "clang-19", *SCALAR, "-g")
    check_names(measured(source))


def test_ir_without_debug_information_is_named_by_its_arguments(tmp_path):
    report = measured(foreign_ir(PROGRAMS / "declines.c", tmp_path / "app.ll", "clang-19", *SCALAR))
    assert nest_in(report, "smooth")["declined"]["`argument2` and `argument3` overlap"] == 3
    assert list(nest_in(report, "copy")["declined"]) == [
        "`*(argument1+8)` and `*(argument1+16)` overlap"
    ]


def test_the_summary_counts_each_reason():
    summary = summary_of(measured("declines.c"))
    row = r"declines\.c:10 in smooth +2 +4 .* \[1\] \(3\) \[2\] \(1\)\n"
    assert re.search(row + r" +\[1\] declined: `in` and `out` overlap\n", summary)


def test_a_check_that_llvm_decides_takes_no_blame_for_another(tmp_path):
    """The second version tests `size > 0` again, on a path where it is known to be false."""
    source = tmp_path / "heads.c"
    source.write_text("""
        float q[64], k[4096], w[64];
        __attribute__((noinline))
        void attend(int heads, int size, int n, float *q, float *k, float *w) {
          for (int h = 0; h < heads; h++) {
            for (int t = 0; t < n; t++) {
              float score = 0;
              for (int i = 0; i < size; i++) score += q[i] * k[t * size + i];
              w[t] = score;
            }
            __asm__ volatile("" ::: "memory");
          }
        }
        void kernel(int n) { attend(3 * n, 2 * n, n, q, k, w), attend(2, 64 * n, 64 * n, q, k, w); }
        int main(int argc, char **argv) { kernel(argc); }""")
    nest = nest_in(measured(source, "1024pe"), "attend")
    assert (nest["declined"], nest["on_array"]) == ({TOO_SMALL: 3}, 2)


@pytest.mark.parametrize(
    ("holds", "fails"),
    [
        ("%a and %b are apart", "%a and %b overlap"),
        ("%fits fits the scratchpad", "%fits does not fit the scratchpad"),
        ("copies of %t fit the scratchpad", "copies of %t do not fit the scratchpad"),
        ("the workspace holds a value a row", "the workspace does not hold a value a row"),
        ("a stride from %n is not negative", "a stride from %n is negative"),
        ("%p is aligned to 8 bytes", "%p is not aligned to 8 bytes"),
        ("the loop at a.c:3 has a real limit", "the loop at a.c:3 has no real limit"),
        ("a clamped index does not wrap around", "a clamped index may wrap around"),
        ("`%n > 0` holds", "`%n > 0` is false"),
        ("all is well", "it is not so that all is well"),
    ],
)
def test_a_checks_reason_is_turned_round(holds, fails):
    assert opposite(holds) == fails


def test_conditions_read_as_c():
    n, m = symbol(I64, "n"), symbol(I64, "m")
    margin = op("sub", op("mul", n, 4), op("mul", op("add", m, 1), n))
    assert condition_text(op("sle", op("mul", n, m), 100)) == "`n * m <= 100`"
    assert condition_text(op("slt", op("sub", m, 1), margin)).count("-") == 0
    assert condition_text(op("ne", cast("trunc", n, I32), 0)) == "`(int)n != 0`"
    for _ in range(20):
        n = op("udiv", n, m)
    assert condition_text(op("eq", n, 1)) == "a test of n and m"
