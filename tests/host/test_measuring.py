"""Counting, marks, launches and verification, on host programs spliced by hand."""

import dataclasses
import re

import numpy as np
import pytest

from cgra.arch import abi
from cgra.arch.control import Control, Instruction, encode_program
from cgra.arch.errors import RunError
from cgra.arch.loader import load_machine
from cgra.arch.package import Image
from cgra.codegen.host.marks import mark
from cgra.sim.run import run_package
from cgra.sim.verify import differing_bytes
from cgra.sim.verify_text import text_difference
from tests.host.support import ROOT, package_of, write

NEST = f"""
extern volatile char __cgra_offload;
void ENTER(void), ON_HOST(void), LEAVE(void);
static inline void nest(int n) {{
  ENTER();
  if (__cgra_offload && n > 100) {{
    register long a0 __asm__("a0") = {abi.IMAGE_START}, a1 __asm__("a1") = 1, a3 __asm__("a3") = 0;
    register long a4 __asm__("a4") = 1, a7 __asm__("a7") = {abi.LAUNCH_CALL};
    __asm__ volatile("ecall" : : "r"(a0), "r"(a1), "r"(a3), "r"(a4), "r"(a7) : "memory");
  }} else {{
    ON_HOST();
    for (volatile int i = 0; i < n; i++) continue;
  }}
  LEAVE();
}}
void kernel(int n) {{ nest(n), nest(n / 100); }}
int main(void) {{ nest(500), kernel(1000), kernel(20000); }}"""

WRONG = r"""
extern volatile char __cgra_offload;
int table[100];
int main(int count, char **words) {
  int *heap = calloc(5000, 4), on = __cgra_offload;
  switch (words[1][0]) {
  case 'g': table[7] = -1 - on; break;
  case 'h': ((volatile int *)heap)[4000] = on; break;
  case 'o': printf("same\n%s", on ? "yes" : "no!"); break;
  case 'f': return write(open(words[2], 0101), on ? "1" : "0", 1) < 0;
  case 's': return on;
  }
}"""


def splice_marks(text):
    call = r"(?:tail )?call void @(ENTER|ON_HOST|LEAVE)\(\).*"
    return re.sub(call, lambda match: mark(2, abi.Mark[match[1]]), text)


@pytest.fixture(scope="module")
def launching(tmp_path_factory):
    halt = Image("program", "halt", 2, abi.IMAGE_START, encode_program([Instruction(Control.HALT)]))
    folder = tmp_path_factory.mktemp("nest")
    plain = package_of(write(folder, "void kernel(void) {}"))
    package = package_of(
        write(folder, NEST),
        function="kernel",
        splice=splice_marks,
        baseline=False,
        images=(halt,),
        report={"loops": [{}, {}, {"location": "app.c:7"}]},
    )
    return dataclasses.replace(package, baseline=plain.baseline)


def test_a_nest_is_counted_on_the_array_and_on_the_host(launching):
    report = run_package(launching).report
    (nest,) = report["nests"]
    assert (nest["loop"], nest["on_array"], nest["on_host"], nest["launches"]) == (2, 3, 1, 3)
    assert (report["verified"], report["launches"], report["calls"]) == (True, 3, 2)
    for figures in (report, nest):
        assert sum(figures["breakdown"].values()) == figures["cycles"]
        assert figures["breakdown"]["sync"] >= 3 * 32
        assert figures["offload_off_cycles"] > 21_210 * 4
    assert 0 < report["cycles"] - nest["cycles"] < 60
    assert nest["speedup"] == nest["offload_off_cycles"] / nest["cycles"]


def test_a_fault_of_the_chip_names_the_nest(launching):
    endless = encode_program([Instruction(Control.BEQ)])
    image = dataclasses.replace(launching.images[0], bits=endless)
    with pytest.raises(RunError, match=r"(?s)^the nest at app\.c:7: .*limit.*with offloading off"):
        run_package(dataclasses.replace(launching, images=(image,)), cycle_limit=300_000)


def test_instructions_are_counted_exactly_across_pauses(tmp_path):
    text = r"""
        __attribute__((naked)) void kernel(long n) {
          __asm__("1: addi a0, a0, -1\n addi t0, t1, 1000\n bnez a0, 1b\n ret");
        }
        int main(void) { kernel(4000000), kernel(1); }"""
    package = package_of(write(tmp_path, text), function="kernel")
    report = run_package(package).report
    assert (report["cycles"], report["calls"]) == (3 * 4_000_001 + 2, 2)
    slow = load_machine("16pe", ["host.cycles_per_instruction=3"])
    slowed = run_package(dataclasses.replace(package, machine=slow)).report
    assert (slowed["cycles"], slowed["baseline_cycles"]) == (3 * report["cycles"], report["cycles"])


def test_recursion_counts_once_and_a_longjmp_ends_a_call(tmp_path):
    text = """
        #include <setjmp.h>
        jmp_buf back;
        void kernel(int n);
        __attribute__((noinline)) void around(int n) { kernel(n); __asm__(""); }
        void kernel(int n) { if (n < 0) longjmp(back, 1); if (n) around(n - 1); __asm__(""); }
        int main(void) {
          around(100);
          if (!setjmp(back)) around(-1);
          for (volatile int i = 0; i < 100000; i++) continue;
        }"""
    report = run_package(package_of(write(tmp_path, text), function="kernel")).report
    assert report["calls"] == 2
    assert 1000 < report["cycles"] < 3000


@pytest.fixture(scope="module")
def wrong(tmp_path_factory):
    headers = "#include <fcntl.h>\n#include <unistd.h>\n"
    return package_of(write(tmp_path_factory.mktemp("wrong"), headers + WRONG))


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("global", "^byte 28 of table: its 32-bit word is 0xfffffffe, and 0xffffffff with"),
        ("heap", "^byte 16,000 of the heap block of 20,000 bytes at 0x"),
        ("output", "^standard output, line 2: 'yes', and 'no!' with offloading off$"),
        ("file", "out, line 1: '1', and '0'"),
        ("status", "^the exit status is 1, and 0 with offloading off$"),
    ],
)
def test_the_first_difference_is_located(wrong, case, message, tmp_path):
    run = run_package(wrong, [case, str(tmp_path / "out")])
    assert not run.verified
    assert re.search(message, run.difference)


def test_padding_copied_from_the_stack_is_no_result(tmp_path):
    text = """
        extern volatile char __cgra_offload;
        struct { char tag; double weight; } kept;
        __attribute__((noinline)) void litter(void) {
          volatile char junk[600];
          for (int i = 0; i < 600; i++) junk[i] = __cgra_offload;
        }
        __attribute__((noinline)) void keep(char tag) {
          typeof(kept) local;
          local.tag = tag, local.weight = 1;
          __asm__("" : : "r"(&local) : "memory");
          kept = local;
        }
        int main(int count, char **words) {
          litter(), keep(count > 1 ? __cgra_offload : 7);
          if (((volatile char *)&kept)[1] == 1 && __cgra_offload) return 0;
          return __cgra_offload;  // the padding must really differ
        }"""
    package = package_of(write(tmp_path, text))
    assert run_package(package).difference is None
    assert run_package(package, ["wrong"]).difference.startswith("byte 0 of kept")


def test_a_checksum_may_differ_only_where_rounding_explains_it(tmp_path):
    text = f"""
        #include "{ROOT}/apps/workloads/workload.h"
        extern volatile char __cgra_offload;
        float sums[4];
        int main(int count, char **words) {{
          float hidden[1] = {{__cgra_offload}};
          sums[2] = 1000 + atof(words[1]) * __cgra_offload;
          print_digest("sums", count > 2 ? hidden : sums + 2, 4);
          printf("%.5f\\n", sums[2]);
        }}"""
    package = package_of(write(tmp_path, text), tolerance=1e-5)
    assert run_package(package, ["0.001"]).difference is None
    assert "byte 9 of sums" in run_package(package, ["0.5"]).difference
    assert "standard output" in run_package(package, ["0", "hidden"]).difference


def differs(found, wanted, dtype, tolerance=0.0):
    found, wanted = (np.array(each, dtype).view(np.uint8) for each in (found, wanted))
    return len(differing_bytes(found, wanted, tolerance)) > 0


def test_nans_are_equal_but_integers_that_resemble_them_are_not():
    assert not differs([0x7FC00000, 0xFFC00000], [0xFFC00123, 0x7FC00000], np.uint32)
    assert not differs([0x7FF8 << 48], [0xFFF8 << 48 | 5], np.uint64)
    assert differs([-1, 0], [-2, 0], np.int32)
    assert differs([-1], [-2], np.int64)
    assert differs([0.0], [-0.0], np.float64)
    assert differs([np.nan, 0], [np.inf, 0], np.float32)


def test_a_tolerance_covers_rounding_and_nothing_else():
    assert differs([1.0, 2.0], [1.0000002, 2.0], np.float32)
    assert not differs([1.0, 2.0], [1.0000002, 2.0], np.float32, 1e-5)
    assert not differs([100.0, 1e-14], [100.0 + 1e-13, -2e-14], np.float64, 1e-9)
    assert differs([1.0, 2.0], [1.01, 2.0], np.float32, 1e-5)
    assert differs([1.0, 2.0], [1.0, 2.5], np.float64, 1e-5)
    assert not differs([100.0, 100.0, 1e-6, 0], [100.0, 100.00001, -1e-6, 0], np.float32, 1e-5)
    assert differs([100.0, 100.0, 1, 1], [100.00001, 100.00001, 2, 1], np.float32, 1e-5)
    assert differs([np.pi, 1.0], [np.nextafter(np.pi, 4), 1.5], np.float64, 1e-5)
    assert differs([1000000, 0], [1000001, 0], np.int32, 1e-5)
    assert differs([np.inf], [1e308], np.float64, 1e-5)
    assert text_difference(b"sum 10.00 -nan", b"sum  9.99 nan", 1e-5) is None
    assert text_difference(b"sum 10.00", b"sum 10.02", 1e-5)
    assert text_difference(b"1000000", b"1000001", 1e-5)
    assert text_difference(b"0.1", b"0.2", 0)
