"""What the front end makes of good input, and says about bad."""

import gc
import re

import llvmlite.binding as llvm
import pytest

from cgra.arch.errors import InputError
from cgra.frontend.load import parse_module
from cgra.frontend.names import resolve_function, source_name
from cgra.frontend.read import read_program
from cgra.frontend.toolchain import zig_folder
from cgra.sim.run import run_package
from tests.host.support import PROGRAMS, ROOT, foreign_ir, package_of, write

VALID = "define i32 @main() {\n  ret i32 0\n}\n"


def body_of(text, name="kernel"):
    return re.search(rf"^define [^\n]*@{name}\(.*?^}}", text, re.MULTILINE | re.DOTALL)[0]


@pytest.mark.parametrize("clang", [None, "clang-14"])
def test_small_private_arrays_become_values(clang, tmp_path):
    path = ROOT / "apps/workloads/chacha.c"
    if clang:
        path = foreign_ir(path, tmp_path / "app.ll", clang, "-O0", "-g")
    source = read_program([path], function="kernel")
    kernel = body_of(source.clean)
    assert "alloca" not in kernel
    assert kernel.count(" = phi ") == 1  # the loop over blocks, and only that, is left
    assert "!dbg" in kernel
    assert "call void @kernel(i32 noundef signext 4096" in source.clean


def test_an_array_indexed_by_data_keeps_its_loops(tmp_path):
    text = """
        void kernel(int n, const int *in, int *out) {
          for (int i = 0; i < n; i++) {
            int table[8];
            for (int j = 0; j < 8; j++) table[j] = in[i + j] * j;
            out[i] = table[in[i] & 7];
          }
        }"""
    kernel = body_of(read_program([write(tmp_path, text)]).clean)
    assert (kernel.count("alloca"), kernel.count("store ")) == (1, 2)


def test_helpers_in_loops_are_inlined_and_mathematics_is_pure(tmp_path):
    text = """
        #include <math.h>
        __attribute__((noinline)) float inner(float x) { return fminf(sqrtf(x), floorf(x)); }
        float outer(float x) {
          switch ((int)x) { case 1: x *= x; case 5: x += 2; case 9: x /= 3; }
          return inner(x);
        }
        void kernel(int n, float *a) {
          #pragma clang loop vectorize_width(4) unroll_count(4)
          for (int i = 0; i < n; i++) a[i] = outer(a[i]);
        }"""
    module = foreign_ir(write(tmp_path, text), tmp_path / "app.ll", "clang-19", "-O0")
    for path in (tmp_path / "app.c", module):
        kernel = body_of(read_program([path], function="kernel").clean)
        assert set(re.findall(r"call .*@([a-z.]+)\b", kernel)) == {
            "llvm.sqrt.",
            "llvm.floor.",
            "llvm.minnum.",
        }
        assert "switch" not in kernel
        assert kernel.count("store ") == 1


def test_a_static_pure_function_is_still_measured_on_every_call(tmp_path):
    text = """
        static inline __attribute__((always_inline)) int kernel(int n) { return n * n; }
        int main(void) { for (int i = 0; i < 3; i++) kernel(4); return kernel(0); }"""
    report = run_package(package_of(write(tmp_path, text), function="kernel")).report
    assert (report["calls"], report["cycles"], report["baseline_cycles"]) == (4, 8, 8)


@pytest.mark.parametrize("names", [("kernel", "kernel.specialized.2"), ("kernel.1", "kernel.2")])
def test_specialised_copies_count_as_the_function(names, tmp_path):
    text = "".join(f"define internal fastcc void @{name}() {{\n  ret void\n}}\n" for name in names)
    calls = "".join(f"  call fastcc void @{name}()\n" for name in names)
    path = write(tmp_path, text + VALID.replace("  ret", calls + "  ret"), "a.ll")
    assert run_package(package_of(path, function="kernel")).report["calls"] == 2


def test_a_module_holds_no_path_of_the_installation(tmp_path):
    text = "#include <algorithm>\nint f(int *a) { return *std::max_element(a, a + 9); }"
    source = read_program([write(tmp_path, text, "app.cpp")])
    assert "max_element.h" in source.clean
    assert str(zig_folder()) not in source.clean + source.baseline


def test_inputs_of_several_kinds_link_with_includes_and_defines(tmp_path):
    (tmp_path / "héaders here").mkdir()
    (tmp_path / "héaders here/twice.h").write_text("int twice(int);")
    main = write(tmp_path, '#include "twice.h"\nint main(void) { return twice(N); }', "m é.c")
    text = "\ufeffdefine i32 @twice(i32 %x) {\r\n  %y = shl i32 %x, 1\r\n  ret i32 %y\r\n}\r\n"
    inputs = [main, write(tmp_path, text, "TWICE.LL")]
    source = read_program(inputs, [tmp_path / "héaders here"], ["N=21"])
    assert "ret i32 42" in body_of(source.clean, "main")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.ll", "define void @f() {\n  frob\n}", r"a\.ll:2:3: expected instruction opcode"),
        (
            "a.ll",
            "define i32 @f() {\n  %a = add i32 %b, 1\n  %b = add i32 1, 1\n  ret i32 %a\n}\n"
            '!llvm.module.flags = !{!0}\n!0 = !{i32 2, !"Debug Info Version", i32 3}',
            r"a\.ll:2: invalid IR: Instruction does not dominate all uses",
        ),
        (
            "a.ll",
            "define void @f() !dbg !0 {\n  ret void, !dbg !1\n}\n"
            "!0 = distinct !DISubprogram()\n!1 = !DILocation(scope: !2)\n"
            "!2 = !DILexicalBlock(scope: !3)\n!3 = !{}",
            r"a\.ll: invalid IR",
        ),
        ("a.ll", "", r"a\.ll: no function is defined"),
        ("a.ll", "\n\0", r"a\.ll:2: a zero byte"),
        (
            "a.ll",
            'target triple = "i386-pc-linux-gnu"\n' + VALID,
            "IR for i386-pc-linux-gnu cannot",
        ),
        ("a.bc", VALID, r"a\.bc: not LLVM bitcode"),
        ("a.txt", VALID, "unknown kind of input"),
        ("a.c", "int main(void) {\n  return x;\n}", r"a\.c:2:10: error: use of undeclared"),
        (
            "a.c",
            "int f(void);\nint main(void) { return f(); }",
            r"a\.c:2: undefined symbol f in main",
        ),
        ("a.c", 'int main(void) { __asm__("cpuid"); }', "unrecognized instruction"),
        ("a.c", "char a[3L << 30], b; int main(int n) { return a[n] + b; }", "do not fit"),
    ],
)
def test_bad_input_is_named(name, text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        package_of(write(tmp_path, text, name))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "int main(void) { return __builtin_ia32_rdtsc(); }",
            r"app\.c:1\): the intrinsic llvm\.x86",
        ),
        ('int main(void) {\n__asm__("cpuid"); }', r'app\.c:2\): the inline assembly "cpuid"'),
        ("#include <fenv.h>\nint main(void) { fesetround(FE_UPWARD); }", "fesetround uses"),
        (
            "struct s { long a[9]; } v; int f(int, ...); int main(void) { f(1, v); }",
            r"`\.\.\.` of f",
        ),
    ],
)
def test_what_belongs_to_another_processor_is_refused(text, message, tmp_path):
    module = foreign_ir(write(tmp_path, text), tmp_path / "a.ll", "clang-19", "-g", target="x86_64")
    with pytest.raises(InputError, match=message):
        read_program([module])


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ('@format = constant [6 x i8] c"%.3Lf\\00"', r"%\.3Lf"),
        ("declare double @ceil(double)\ndeclare double @ceill(double)", "ceill"),
    ],
)
def test_apples_short_long_double_is_refused(text, name, tmp_path):
    path = write(tmp_path, f'target triple = "arm64-apple-macosx13"\n{text}\n{VALID}', "a.ll")
    with pytest.raises(InputError, match=f"{name} takes a long double"):
        read_program([path])


def test_ir_that_needs_more_of_libstdcxx_is_refused(tmp_path):
    text = "#include <iostream>\nint main() { int n; std::cin >> n; }"
    module = foreign_ir(write(tmp_path, text, "a.cpp"), tmp_path / "a.ll", "clang-19")
    with pytest.raises(InputError, match=r"needs std::cin from libstdc\+\+.*pass the \.cpp"):
        package_of(module)


def test_missing_files_and_damaged_bitcode(tmp_path):
    with pytest.raises(InputError, match=r"none\.c: cannot read.*No such file"):
        read_program([tmp_path / "none.c"])
    module = foreign_ir(PROGRAMS / "churn.c", tmp_path / "a.bc", "clang-14")
    module.write_bytes(module.read_bytes()[:1000])
    with pytest.raises(InputError, match=r"a\.bc: damaged"):
        read_program([module])


def test_inputs_that_disagree(tmp_path):
    first = write(tmp_path, "double f(double x) { return x; }", "a.c")
    with pytest.raises(InputError, match=r"b\.c: f is already defined in .*a\.c"):
        read_program([first, write(tmp_path, "double f(double x) { return 0; }", "b.c")])
    with pytest.raises(InputError, match=r"f is declared as i32 \(i32\), but .* double \(double\)"):
        read_program([first, write(tmp_path, "int f(int); int main() { return f(1); }", "b.c")])


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("kernel", "kernel"),
        ("_Z6kerneliPf", "kernel"),
        ("_ZL6kerneli", "kernel"),
        ("_ZN3dsp6energyIiEET_RKSt6vectorIS1_SaIS1_EE", "dsp::energy"),
        ("_ZNK6Square4areaEv", "Square::area"),
        ("_ZN12_GLOBAL__N_14blurEv", "blur"),
        ("_ZN6MatrixIfLi4EE8multiplyERKS0_", "Matrix::multiply"),
        ("_ZN6SquareC2Ed", "_ZN6SquareC2Ed"),
    ],
)
def test_cpp_source_names(symbol, name):
    assert source_name(symbol) == name
    assert resolve_function(name.split("::")[-1], ["main", symbol], "a.cpp") == symbol


def test_an_unknown_or_ambiguous_function():
    with pytest.raises(
        InputError, match=r"a\.c: no function is named kernal; did you mean kernel\?"
    ):
        resolve_function("kernal", ["main", "kernel"], "a.c")
    with pytest.raises(InputError, match="f is ambiguous; name one of _Z1fi, _Z1fd"):
        resolve_function("f", ["_Z1fi", "_Z1fd"], "a.cpp")


def test_a_module_in_a_cycle_is_freed_before_its_context(monkeypatch):
    """As when an error's traceback holds it. The other order ends the process."""
    gc.collect()
    cycle, freed = [parse_module("@x = global i32 0")], []
    cycle.append(cycle)
    monkeypatch.setattr(llvm.ModuleRef, "_dispose", lambda _: freed.append("module"))
    monkeypatch.setattr(llvm.ContextRef, "_dispose", lambda _: freed.append("context"))
    del cycle
    gc.collect()
    assert freed == ["module", "context"]
