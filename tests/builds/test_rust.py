"""Rust's IR, with no stubs written by hand."""

import numpy as np
import pytest
from builds.kit import shell, write
from host.support import need

import cgra
from cgra.frontend.rust import is_of_library, source_path

KERNEL = """#[no_mangle]
pub unsafe extern "C" fn scale(a: *mut i32, n: usize, count: usize, by: i32) -> i32 {
    let a = std::slice::from_raw_parts_mut(a, n);
    let mut seen = vec![0i32; n];
    for i in 0..count { a[i] = a[i] * 3 + seen[i]; }
    assert_eq!(n % 2, 0, "{n} is odd");
    seen.push(a[0] / by);
    *seen.last().unwrap()
}
"""
# As rustc 1.63 names things.
OLDER = """target triple = "x86_64-unknown-linux-gnu"
@file = private constant [4 x i8] c"k.rs"
@at = private constant <{ ptr, [16 x i8] }> <{ ptr @file, [16 x i8] c"\\04\\00\\00\\00\\00\\00\\00\\00\\07\\00\\00\\00\\02\\00\\00\\00" }>
declare void @_ZN4core9panicking5panic17h0123456789abcdefE(ptr, i64, ptr) noreturn
declare ptr @__rust_alloc_zeroed(i64, i64)
define i32 @f(i64 %n) {
  %block = call ptr @__rust_alloc_zeroed(i64 %n, i64 4096)
  %address = ptrtoint ptr %block to i32
  %low = and i32 %address, 4095
  %odd = trunc i64 %n to i1
  br i1 %odd, label %fails, label %ends
ends:
  ret i32 %low
fails:
  call void @_ZN4core9panicking5panic17h0123456789abcdefE(ptr @file, i64 2, ptr @at)
  unreachable
}
"""  # noqa: E501


@pytest.mark.parametrize(
    ("symbol", "path"),
    [
        ("_RNvNtCsgEmfK2I1SDS_4core6option13unwrap_failed", "core::option::unwrap_failed"),
        ("_ZN3std7process4exit17h0123456789abcdefE", "std::process::exit"),
        ("_RNvMsa_NtCs9a_4core3fmtNtB5_9Formatter3pad", "core::fmt::Formatter::pad"),
    ],
)
def test_both_manglings_are_read(symbol, path):
    assert is_of_library(symbol) and source_path(symbol) == path
    assert not is_of_library("_ZN4core5startEv")  # C++


def test_a_panic_says_where_and_why(capfd):
    write({"k.ll": OLDER})
    program = cgra.compile("k.ll", "16pe")
    assert program.call("f", 8).value == 0
    with pytest.raises(cgra.RunError, match="aborted"):
        program.call("f", 9)
    assert "panicked at k.rs:7:2: k.\n" in capfd.readouterr().err


def test_a_checked_loop_from_rustc_runs_on_the_array(capfd):
    write({"k.rs": KERNEL})
    shell(f"{need('rustc')} --edition 2021 --crate-type=lib -C opt-level=2 -g --emit=llvm-ir k.rs")
    program = cgra.compile("k.ll", "16pe", effort=0.05, offload="always")
    a = np.full(1000, 4, np.int32)
    result = program.call("scale", a, 1000, 1000, 2)
    assert result.value == 6 and (a == 12).all() and result.report["run"]["launches"]
    with pytest.raises(cgra.RunError):
        program.call("scale", a, 1000, 1001, 2)
    assert "index 1000 is out of bounds for a length of 1000" in capfd.readouterr().err
    with pytest.raises(cgra.RunError):
        program.call("scale", a, 1000, 1000, 0)
    assert "panicked at k.rs:7:" in capfd.readouterr().err
