"""Rounding modes, exception flags and NaNs: the host and the array give what C and the ISA say."""

from pathlib import Path

import pytest

from cgra.arch.errors import InputError
from cgra.frontend.float_environment import constrain, relax
from cgra.frontend.read import read_program
from cgra.lift.float_environment import OTHER_MODE
from cgra.sim.run import run_package
from tests.compiler.support import compiled
from tests.host.support import foreign_ir, native_output, package_of, write

PROGRAMS = Path(__file__).with_name("programs")
ENVIRONMENT = PROGRAMS / "environment.c"


def by_function(compilation):
    return {loop["function"]: loop for loop in compilation.report["loops"]}


def test_each_rounding_mode_gives_the_c_answer(tmp_path):
    compilation = compiled(ENVIRONMENT, "16pe", function=None, effort=0.2)
    run = run_package(compilation.package)
    assert (run.difference, run.stdout) == (None, native_output(ENVIRONMENT, tmp_path))
    assert run.report["baseline_difference"] is None
    loops = compilation.report["loops"]
    nests = {loops[nest["loop"]]["function"]: nest for nest in run.report["nests"]}
    assert {name: (nest["on_array"], nest["declined"]) for name, nest in nests.items()} == {
        "nearby": (1, {OTHER_MODE: 3}),
        "integers": (4, {}),
        "scale": (2, {}),
    }


def test_a_measured_function_sees_the_mode_that_its_caller_set():
    run = run_package(compiled(PROGRAMS / "rounding_mode.c", "16pe", effort=0.2).package)
    assert (run.difference, run.stdout) == (None, b"499500\n")


def test_exception_flags_are_raised_where_c_raises_them(tmp_path):
    source = write(tmp_path, f'#define FLAGS\n#include "{ENVIRONMENT}"\n')
    compilation = compiled(source, "16pe", function=None, effort=0.2)
    run, loops = run_package(compilation.package), by_function(compilation)
    assert (run.difference, run.stdout) == (None, native_output(source, tmp_path))
    assert b"011 by zero" in run.stdout
    assert "reads floating-point exception flags with fetestexcept" in loops["scale"]["reason"]
    assert loops["integers"]["status"] == "array"


def test_the_pragma_keeps_no_loop_from_the_array(tmp_path):
    text = """
        #pragma STDC FENV_ACCESS ON
        void kernel(int n, float *x) {
          for (int i = 0; i < n; i++) x[i] = x[i] < 1 ? i : x[i] / 3;
        }"""
    clean = read_program([write(tmp_path, text)]).clean
    assert "fdiv float" in clean and "fcmp olt" in clean and "call float @llvm.exp" not in clean


def test_other_programs_are_left_alone():
    text = read_program([PROGRAMS / "signalling_min.c"]).baseline
    assert "constrained" not in text and constrain(text) is text and relax(text) is text


def test_another_processors_flag_numbers_are_refused(tmp_path):
    source = write(
        tmp_path, "#include <fenv.h>\nint main(void) { return fetestexcept(FE_INVALID); }"
    )
    with pytest.raises(InputError, match="fetestexcept uses structures or constants that differ"):
        read_program([foreign_ir(source, tmp_path / "app.ll", "clang-19", target="x86_64")])


def test_the_hosts_instructions_follow_the_isa(tmp_path):
    source = PROGRAMS / "instructions.c"
    lines = run_package(package_of(source)).stdout.splitlines()
    assert len(lines) == 54 and lines == native_output(source, tmp_path).splitlines()


@pytest.mark.parametrize("engine", ["compiled", "numpy"])
def test_a_signalling_nan_loses_on_the_array_too(engine):
    package = compiled(PROGRAMS / "signalling_min.c", "16pe", effort=0.2).package
    run = run_package(package, engine=engine)
    assert (run.difference, run.stdout, run.report["launches"]) == (None, b"1\n", 1)


def test_a_corrected_minimum_is_still_one_instruction(tmp_path):
    text = r"""
        __attribute__((naked)) double kernel(double a, double b) {
          __asm__("fmin.d fa0, fa0, fa1\n fmax.d fa1, fa2, fa0\n fadd.d fa0, fa0, fa0\n ret");
        }
        int main(void) { printf("%g", kernel(__builtin_nans("1"), 4)); }"""
    run = run_package(package_of(write(tmp_path, text), function="kernel"))
    assert (run.stdout, run.report["cycles"]) == (b"8", 4)
