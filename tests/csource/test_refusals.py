import re

import pytest
from csource.kit import c_of, optimised

from cgra.arch.errors import InputError


@pytest.mark.parametrize(
    ("instruction", "cause"),
    [
        ('%r = call i32 asm "rdrand $0", "=r"()', "it is inline assembly"),
        ("%r = call i32 @llvm.x86.sse42.crc32.32.32(i32 %x, i32 %x)", "nothing for this intrinsic"),
        ("%r = load volatile i256, ptr %p, align 16", "no integers of 256 bits"),
        ("%r = load volatile bfloat, ptr %p, align 2", "no type for bfloat"),
        ("%r = atomicrmw add ptr %p, i128 1 seq_cst, align 16", "more than 64 bits"),
        ("%r = call { i32, i32 } @outside()", "to the library in other registers"),
    ],
)
def test_a_refusal_names_the_function_and_the_instruction(instruction, cause):
    result = "%r" if "call i32" in instruction else "0"
    ir = f"""
    declare {{ i32, i32 }} @outside()
    define i32 @"my f"(i32 %x, ptr %p) {{
      {instruction}
      ret i32 {result}
    }}"""
    with pytest.raises(InputError, match=f"^in my f: `{re.escape(instruction)}`: .*{cause}"):
        c_of(ir)


def guarded(handler):
    source = f"""
    extern "C" void work(), undo(), exit(int) __attribute__((noreturn));
    struct Guard {{ ~Guard() {{ undo(); }} }};
    extern "C" void f() {{ Guard guard; {handler} }}"""
    return c_of(optimised(source, "c++"))


@pytest.mark.parametrize("body", ["work();", "try { work(); } catch (...) { undo(); throw; }"])
def test_cleaning_up_after_an_exception_is_left_out(body):
    assert guarded(body).endswith("void f(void) {\n    work();\n    undo();\n}\n")


@pytest.mark.parametrize("handler", ["catch (int) {}", "catch (...) { exit(1); }"])
def test_a_handler_that_would_be_lost_is_refused(handler):
    with pytest.raises(InputError, match=r"in f: .*it catches an exception"):
        guarded("try { work(); } " + handler)
