"""IR keeps the data layout that it was made with."""

import subprocess

import pytest

from cgra.arch.errors import InputError
from cgra.frontend.bitcode import stated_layout
from cgra.frontend.read import read_program
from cgra.sim.run import run_package
from tests.host.support import PROGRAMS, foreign_ir, need, package_of, write

OLD_X86 = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-f80:128-n8:16:32:64-S128"


def module_with(layout, text):
    return f'target datalayout = "{layout}"\ntarget triple = "x86_64-pc-linux-gnu"\n{text}'


def clang_14_output(path, folder):
    subprocess.run([need("clang-14"), "-w", path, "-o", folder / "native"], check=True)
    return subprocess.run([folder / "native"], capture_output=True).stdout


@pytest.mark.parametrize(("level", "name"), [("-O0", "app.bc"), ("-O2", "app.ll")])
def test_wide_integers_stay_aligned_to_eight(level, name, tmp_path):
    path = PROGRAMS / "layouts.c"
    module = foreign_ir(path, tmp_path / name, "clang-14", level, "-g", target="x86_64")
    printed = run_package(package_of(module)).stdout
    assert printed.startswith(b"24 24 1010 606\n")
    assert printed == clang_14_output(path, tmp_path)


def test_modules_with_different_layouts_share_a_structure(tmp_path):
    declaration = "struct S { double w; unsigned long a : 40, b : 24, c : 40, d : 24; };\n"
    fill = "void fill(struct S *s, int n) { while (n--) s[n].d = n + 1; }"
    main = """
        void fill(struct S *, int);
        int main(void) { struct S s[3]; fill(s, 3); return 100 * s[0].d + 10 * s[1].d + s[2].d; }"""
    old = write(tmp_path, declaration + fill, "fill.c")
    old = foreign_ir(old, tmp_path / "fill.ll", "clang-14", "-O1", target="x86_64")
    run = run_package(package_of(write(tmp_path, declaration + main), old))
    assert run.report["exit_status"] == 123


WHOLE_VALUES = r"""
%pair = type { i8, TYPE, i16 }
@format = constant [25 x i8] c"%ld %ld %ld %ld %ld %ld\0A\00"
@pairs = global [2 x %pair] [%pair zeroinitializer, %pair { i8 1, TYPE -2, i16 3 }]
@row = global [3 x TYPE] [TYPE 4, TYPE -5, TYPE 6]
declare i32 @printf(ptr, ...)
define i32 @main() {
  %copy = alloca [2 x %pair]
  %both = load volatile [2 x %pair], ptr @pairs, align 1
  store volatile [2 x %pair] %both, ptr %copy, align 1
  %size = ptrtoint ptr getelementptr (%pair, ptr null, i64 1) to i64
  %offset = ptrtoint ptr getelementptr ([2 x %pair], ptr null, i64 0, i64 1, i32 2) to i64
  %at = getelementptr i8, ptr %copy, i64 %offset
  %short = load i16, ptr %at, align 1
  %last = sext i16 %short to i64
  %lanes = getelementptr %pair, ptr %copy, <2 x i64> <i64 0, i64 1>, <2 x i32> <i32 1, i32 1>
  %lane = extractelement <2 x ptr> %lanes, i32 1
  %middle = load i64, ptr %lane, align 1
  %stride = ptrtoint ptr getelementptr (TYPE, ptr null, i64 1) to i64
  %second = getelementptr i8, ptr @row, i64 %stride
  %element = load i64, ptr %second, align 1
  call i32 (ptr, ...) @printf(ptr @format, i64 %size, i64 %offset, i64 %last, i64 %middle,
                              i64 %stride, i64 %element)
  ret i32 0
}"""


@pytest.mark.parametrize(
    ("layout", "kind", "printed"),
    [
        (OLD_X86, "i129", b"40 72 3 -2 24 -5\n"),
        ("e-i64:32", "i64", b"16 28 3 -2 8 -5\n"),
        ("e-i64:64-i128:256", "i128", b"96 160 3 -2 32 -5\n"),
    ],
)
def test_whole_values_constants_and_vectors_of_addresses(layout, kind, printed, tmp_path):
    path = write(tmp_path, module_with(layout, WHOLE_VALUES.replace("TYPE", kind)), "app.ll")
    assert run_package(package_of(path)).stdout == printed


@pytest.mark.parametrize(
    ("layout", "pointer", "message"),
    [
        ("E-i64:64", "ptr", "big-endian"),
        ("e-p:32:32", "ptr", "gives `ptr` another size"),
        (OLD_X86, "ptr addrspace(270)", r"gives `ptr addrspace\(270\)` another size"),
    ],
)
def test_a_layout_that_the_host_cannot_keep_is_refused(layout, pointer, message, tmp_path):
    text = module_with(layout, f"define void @f({pointer} %p) {{\n  ret void\n}}")
    with pytest.raises(InputError, match=rf"app\.ll: its data layout .*{message}"):
        read_program([write(tmp_path, text, "app.ll")])


@pytest.mark.parametrize(
    ("clang", "target"), [("clang-14", "x86_64-linux"), ("clang-19", "arm64-apple-macos")]
)
def test_bitcode_states_the_layout_that_text_does(clang, target, tmp_path):
    path = write(tmp_path, "inline int one() { return 1; }\nint f() { return one(); }", "a.cpp")
    text, code = (
        foreign_ir(path, tmp_path / name, clang, f"--target={target}") for name in ("a.ll", "a.bc")
    )
    assert f'target datalayout = "{stated_layout(code.read_bytes())}"' in text.read_text()
