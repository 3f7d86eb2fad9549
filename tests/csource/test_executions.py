"""The C prints what LLVM's own code for the module does."""

import subprocess
from pathlib import Path

import pytest
from csource.kit import SANITISED, c_of, in_registers, optimised, output_of, output_of_module
from csource.random_modules import random_module
from translate.kit import needs_x86

from cgra.frontend.toolchain import zig_folder

PROGRAMS = Path(__file__).with_name("programs")
pytestmark = needs_x86


def test_the_features_of_c(tmp_path):
    flags = ("-isystem", str(zig_folder() / "lib/include"), "-ffreestanding", "-fbuiltin")
    source = (PROGRAMS / "features.c").read_text("utf-8")
    ir = in_registers(optimised(source, "c", *flags, "-fno-math-errno"), lowered=True)
    expected, written = output_of_module(ir, tmp_path), c_of(ir)
    assert expected.startswith("early\nlate\n") and expected.endswith("not last\nlast\n")
    assert output_of(written, tmp_path) == output_of(written, tmp_path, *SANITISED) == expected


def test_the_features_of_ir(tmp_path):
    ir = (PROGRAMS / "rare.ll").read_text()
    assert output_of(c_of(ir), tmp_path, *SANITISED) == output_of_module(ir, tmp_path)


@pytest.mark.parametrize("is_optimised", [False, True])
@pytest.mark.parametrize(("kind", "count"), [("arithmetic", 60), ("control", 20)])
def test_random_functions(kind, count, is_optimised, tmp_path):
    ir = random_module(kind, 0, count)
    ir = in_registers(optimised(ir) if is_optimised else ir, lowered=is_optimised)
    assert output_of(c_of(ir), tmp_path, *SANITISED) == output_of_module(ir, tmp_path)


SHOW = r"""
@format = private unnamed_addr constant [4 x i8] c"%a\0A\00"
declare i32 @printf(ptr, ...)
"""


def test_a_product_is_rounded_before_a_sum_even_where_the_processor_could_fuse_them():
    ir = """
    define double @f(double %a, double %b, double %c) {
      %r = call double @llvm.fmuladd.f64(double %a, double %b, double %c)
      ret double %r
    }"""
    command = ["gcc", "-O2", "-mfma", "-S", "-xc", "-", "-o", "-"]
    assembly = subprocess.run(command, input=c_of(ir), capture_output=True, text=True).stdout
    assert "vmulsd" in assembly and "vfmadd" not in assembly


def test_a_store_of_another_type_is_seen(tmp_path):
    ir = """
    @cell = global float 0.0
    @place = global ptr @cell
    define i32 @main() {
      %p = load volatile ptr, ptr @place
      %q = load volatile ptr, ptr @place
      store float 1.0, ptr %p
      store i32 0, ptr %q
      %x = load float, ptr %p
      %wide = fpext float %x to double
      call i32 (ptr, ...) @printf(ptr @format, double %wide)
      ret i32 0
    }"""
    assert output_of(c_of(SHOW + ir), tmp_path) == "0x0p+0\n"


def test_the_library_rounds_a_function_of_a_constant(tmp_path):
    """glibc's result for this one is not the nearest, which gcc would work out for itself."""
    ir = """
    declare float @sinhf(float)
    define i32 @main() {
    entry:
      %x = call float @sinhf(float 0.375) nobuiltin
      %wide = fpext float %x to double
      call i32 (ptr, ...) @printf(ptr @format, double %wide)
      ret i32 0
    }"""
    assert output_of(c_of(SHOW + ir), tmp_path) == output_of_module(SHOW + ir, tmp_path)


def test_a_local_is_read_after_the_call_that_sets_it(tmp_path):
    ir = """
    define i1 @set(ptr %p) {
      store double 2.0, ptr %p
      ret i1 true
    }
    define i32 @main() {
    entry:
      %cell = alloca double
      store double 1.0, ptr %cell
      %done = call i1 @set(ptr %cell)
      br i1 %done, label %read, label %end
    read:
      %value = load double, ptr %cell
      br label %end
    end:
      %x = phi double [%value, %read], [0.0, %entry]
      call i32 (ptr, ...) @printf(ptr @format, double %x)
      ret i32 0
    }"""
    assert output_of(c_of(SHOW + ir), tmp_path) == "0x1p+1\n"
