"""The baseline's output catches what our clean-up gets wrong, and raises no false alarm."""

from dataclasses import replace

import numpy as np
import pytest

from cgra.frontend.latitude import find_latitude
from cgra.frontend.read import read_program
from cgra.sim.host_call import Argument, Call
from cgra.sim.run import run_package
from tests.host.support import package_of, write

CASES = r"""
#include <math.h>
int global = 12345;
volatile float quiet;
__attribute__((noinline)) int wrong(void) { return 4242 + global; }
void fill(int *x) { *x = wrong(); }
int main(int count, char **words) {
  int *pointers[2] = {&global, malloc(4)};
  volatile int unset[100];
  unsigned long bytes = 0;
  switch (words[1][0]) {
  case 'o': printf("%d\n", wrong()); break;
  case 's': return wrong() & 1;
  case 'g': fwrite(pointers, 8, 1, stdout); break;
  case 'h':
    for (int i = 8; i < 16; i++) bytes = bytes * 31 + ((volatile char *)pointers)[i];
    printf("%lu\n", bytes);
    break;
  case 'f': fprintf(fopen(words[2], "w"), "%d", wrong()); break;
  case 'u': printf("%d\n", unset[count] + wrong()); break;
  case 'n': quiet = NAN, printf("%d\n", wrong());
  }
}"""


def miscompiled(path):
    """As if the clean-up had changed a constant."""
    latitude = find_latitude(read_program([path]))
    return package_of(path, splice=lambda text: text.replace("4242", "4243"), latitude=latitude)


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    padding = "char pad[8192]; int padded(void) { return pad[4242 - 4000]; }\n"
    built = miscompiled(write(tmp_path_factory.mktemp("cases"), CASES))
    moved = write(tmp_path_factory.mktemp("moved"), padding + CASES)
    return replace(built, baseline=package_of(moved).baseline)


def test_a_fault_of_the_clean_up_is_caught(package):
    assert run_package(package, ["output"]).difference == (
        "standard output, line 1: '16588', and '16587' in the baseline build; "
        "the program's behaviour is undefined, or the compiler is wrong"
    )
    assert run_package(package, ["status"]).difference.startswith("the exit status")
    call = Call("fill", [Argument("x", np.zeros(1, np.int32))], None)
    assert run_package(package, call=call).difference.startswith("byte 0 of argument 1")


def test_a_run_that_is_not_verified_changes_no_file(package, tmp_path):
    path = tmp_path / "data"
    path.write_text("precious")
    run = run_package(package, ["file", str(path)])
    assert (run.verified, path.read_text()) == (False, "precious")
    assert run.notices == [f"the run is not verified, so these stay as they were: {path}"]


@pytest.mark.parametrize(
    ("case", "excuse"),
    [
        ("global", "a pointer in the output"),
        ("heap", "an address or an uninitialised variable"),
        ("unset", "an address or an uninitialised variable"),
        ("nan", "the sign or payload of a NaN"),
    ],
)
def test_what_two_executables_need_not_share_is_excused(package, case, excuse):
    run = run_package(package, [case])
    assert run.verified and run.report["baseline_difference"].endswith(f"{excuse} can explain that")


def test_a_package_that_records_no_latitude_is_excused(package):
    assert run_package(replace(package, latitude=None), ["output"]).verified


def test_fused_multiply_add_is_excused(tmp_path):
    text = """
        volatile double third = 1. / 3;
        int main(void) { printf("%g", third * 3 - 1); }"""
    run = run_package(miscompiled(write(tmp_path, text)))
    assert (run.verified, run.stdout) == (True, b"0")
    assert "'-5.55112e-17' in the baseline build; fused" in run.report["baseline_difference"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("long f(char *a, char *b) { return a - b; }", None),
        ("long f(char *a) { return (long)a % 64; }", "an address that is used as a number"),
        ('void f(char *a) { printf("%p", a); }', "an address that is used as a number"),
        (
            "float f(float x) { return __builtin_sinf(x); }",
            "the last bits of a mathematical function",
        ),
        ("float f(float x) {\n#pragma clang fp reassociate(on)\nreturn x + 1 + 2; }", "fast-math"),
    ],
)
def test_latitude_is_read_from_the_source(tmp_path, text, cause):
    assert find_latitude(read_program([write(tmp_path, text)])) == ((cause,) if cause else ())
