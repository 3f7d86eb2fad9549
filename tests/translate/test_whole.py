"""An executable, translated with no flags, does what it does natively."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from translate.kit import compile_c, link_translation, needs_x86, run

import cgra
from cgra.arch.errors import InputError, RunError
from cgra.commands.translate import main
from cgra.frontend.x86.program import translate

pytestmark = needs_x86

PROGRAMS = Path(__file__).parent / "programs"
CLANG = next(filter(shutil.which, ("clang-19", "clang", "clang-14")), "clang")
HARDENED = "-fstack-protector-all -D_FORTIFY_SOURCE=2 -fcf-protection -fstack-clash-protection"


def built(folder, source, build="gcc -O2"):
    """`source` is a file, or a program's text."""
    if not shutil.which(build.split()[0]):
        pytest.skip(f"needs {build.split()[0]}")
    if isinstance(source, str):
        (folder / "input.c").write_text(source)
        source = folder / "input.c"
    run(*build.split(), "-w", source, "-lm", "-o", folder / "built")
    return folder / "built"


def outcome(*command):
    result = subprocess.run(command, capture_output=True, check=False)
    return result.returncode, result.stdout.decode(), result.stderr.decode()


def linked(folder, translation, *flags, level="-O1"):
    flags = ("-Wl,--no-as-needed", *flags)
    return link_translation(translation, folder / "lifted", *flags, level=level)


def simulator(folder, translation):
    (folder / "lifted.ll").write_text(translation.text)
    return cgra.compile(folder / "lifted.ll", arch="16pe", effort=0.1)


@pytest.mark.parametrize(
    ("build", "is_simulated"),
    [
        (f"gcc -O2 -s -fno-plt {HARDENED}", True),
        ("gcc -O0 -s -no-pie -fno-pie", False),
        (f"{CLANG} -O2", False),
    ],
)
def test_a_c_program(build, is_simulated, tmp_path):
    path = built(tmp_path, PROGRAMS / "whole.c", build)
    translation, expected = translate(path), outcome(path, "-n", "5")
    program = linked(tmp_path, translation)
    assert outcome(program, "-n", "5") == expected
    (note,) = translation.notes
    (place,) = re.findall(r"built: (0x\w+).*system call", note)
    status, _, complaint = outcome(program, "-x")
    assert status == -6 and re.match(f"untranslated code: built: {place}.*`syscall`", complaint)
    if is_simulated:
        result = simulator(tmp_path, translation).run("-n", "5")
        assert (result.value, result.stdout.decode()) == expected[:2]


def test_a_cxx_program(tmp_path):
    path = built(tmp_path, PROGRAMS / "whole.cpp", "g++ -O2 -s")
    translation = translate(path)
    assert translation.notes == ()
    assert re.search(r'!\{!"libstdc\+\+.so.6"\}', translation.text)
    assert outcome(linked(tmp_path, translation, "-lstdc++")) == outcome(path)


def test_a_library_is_called_without_types_and_calls_back_by_name(tmp_path):
    (tmp_path / "library.c").write_text(
        """struct pair { double x; long n; }; long hook(long); extern int shared;
        struct pair mixed(int a, float x, long b, long c, long d, long e, long f, long g) {
          return (struct pair){2 * x, hook(a + b + c + d + e + f) * g + shared}; }"""
    )
    run("gcc", "-shared", "-fPIC", tmp_path / "library.c", "-o", library := tmp_path / "lib.so")
    source = """struct pair { double x; long n; };
    struct pair mixed(int, float, long, long, long, long, long, long);
    int shared = 1000; long hook(long n) { return -n; }
    int main() { struct pair p = mixed(1, 1.25, 2, 3, 4, 5, 6, 10); printf("%g %ld", p.x, p.n); }"""
    translation = translate(built(tmp_path, source, f"gcc -O2 -s -Wl,--no-as-needed {library}"))
    assert "no known type, so they run on x86-64 only: mixed;" in translation.notes[0]
    assert run(linked(tmp_path, translation, library)) == b"2.5 790"
    with pytest.raises(RunError, match=r"x86\.mixed"):
        simulator(tmp_path, translation).run()


def test_a_number_among_fixed_addresses_stays_a_number(tmp_path):
    source = """char cells[20 << 20]; char *volatile kept; long volatile limit;
    __attribute__((noipa)) long sum(char *from, long count) {
      long total = 0; for (long i = 0; i < count / 1000; i++) total += from[i] + 1; return total; }
    int main(int argc, char **argv) {
      kept = cells + 7654321, limit = 10000000; *kept = 5;
      printf("%ld %d %ld %d", sum(cells + 7654320, 6543210), 8765432, limit, cells[7654321]); }"""
    translation = translate(built(tmp_path, source, "gcc -O1 -s -no-pie -fno-pie"))
    assert run(program := linked(tmp_path, translation)) == b"6548 8765432 10000000 5"
    assert program.stat().st_size < 1 << 20


def test_calls_are_not_inlined_and_take_only_what_they_need(tmp_path):
    levels = [
        f"APART int f{n}(int x) {{ return f{n - 1}(x) ^ f{n - 1}(x + 1); }}" for n in range(1, 30)
    ]
    source = f"""#define APART __attribute__((noipa))
    APART int f0(int x) {{ return x; }} {" ".join(levels)}
    APART void scale(int n, float *x, float by, long unused) {{ while (n--) x[n] *= by; }}
    int main(int argc, char **argv) {{ scale(argc, malloc(99), argc, 4); return f29(argc); }}"""
    text = translate(built(tmp_path, source)).text
    assert text.count("call i32 @f0(i32 ") == 2
    assert re.search(r"define internal void @scale\(i32 \S+, ptr \S+, float \S+\)", text)


def test_static_arrays_are_told_apart(tmp_path):
    source = """unsigned char text[20000]; int counts[256], after[4];
    int main(int argc, char **argv) {
      memset(text, argc, 15000);
      for (int i = 0; i < 20000; i++) counts[text[i]]++;
      printf("%d %d %d", counts[argc - 1], counts[argc], after[argc]); }"""
    result = simulator(tmp_path, translate(built(tmp_path, source, "gcc -O2 -s"))).run()
    assert result.stdout == b"5000 15000 0"
    loop = max(result.report["loops"], key=lambda loop: loop["predicted_cycles"] or 0)
    assert loop["status"] == "array" and loop["predicted_cycles"] < 3 * 20_000


def test_a_vector_function_is_called_for_each_lane(tmp_path):
    source = """#include <math.h>
    float x[64]; double y[64];
    int main(int argc, char **argv) {
      for (int i = 0; i < 64; i++) x[i] = expf(i * argc);
      for (int i = 0; i < 64; i++) y[i] = pow(i + argc, 1.5 * argc);
      printf("%.1f %.1f %.2f %.2f", x[2], x[7], y[2], y[7]); }"""
    path = built(tmp_path, source, "gcc -Ofast -s")
    assert b"_ZGVbN4v_expf" in path.read_bytes()
    assert run(linked(tmp_path, translate(path))) == b"7.4 1096.6 5.20 22.63"


def test_an_array_of_variable_length_that_is_too_large_is_named(tmp_path):
    source = "int main(int n, char **v) { char a[n << 27]; puts(strcpy(a, *v)); }"
    status, _, complaint = outcome(linked(tmp_path, translate(built(tmp_path, source))))
    assert status == -6 and "arrays of variable length need more than 64 MiB" in complaint


@pytest.mark.parametrize(
    ("build", "message"),
    [
        ("gcc -static", "linked statically.*link it dynamically"),
        ("gcc -static-pie", "linked statically.*link it dynamically"),
        ("gcc -shared -fPIC", "it is a library, not a program; give --function"),
        ("gcc -c", "it is an object file, not a program; give --function"),
        ("gcc -nostartfiles -emain -s", "passes no `main` to the C library"),
    ],
)
def test_other_files_are_refused(build, message, tmp_path, capsys):
    assert main([str(built(tmp_path, "int main(void) { return 0; }", build))]) == 2
    assert re.search(message, capsys.readouterr().err)


def test_a_program_that_must_reach_a_trap_is_refused(tmp_path):
    source = """volatile long double x; __attribute__((noipa)) void twice(void) { x += x; }
    int main(int argc, char **argv) { if (argc > 1) puts("more"); twice(); return 0; }"""
    with pytest.raises(InputError, match=r"twice\+0x0\): `fld .*x87"):
        translate(built(tmp_path, source))


def test_a_named_function_may_report_an_error_and_have_an_array_of_variable_length(tmp_path):
    source = r"""#include <stdarg.h>
    __attribute__((noinline)) static void complain(const char *format, ...) {
      va_list rest; va_start(rest, format); vprintf(format, rest); }
    __attribute__((noinline)) static int last(int n) {
      volatile int squares[n]; for (int i = 0; i < n; i++) squares[i] = i * i;
      return squares[n - 1]; }
    int f(int n) { if (n > 3) complain("%d > %g, ", n, 3.0); return last(n) + n; }"""
    translation = translate(built(tmp_path, source, "gcc -O2 -g -c"), ["f"])
    (tmp_path / "caller.c").write_text('int f(int); int main() { printf("%d", f(9)); }')
    assert run(linked(tmp_path, translation, "-w", tmp_path / "caller.c")) == b"9 > 3, 73"


@pytest.mark.parametrize(("skipped", "launches"), [(0, 1), (1, 0)])
def test_the_host_checks_an_alignment_that_nothing_states(skipped, launches, tmp_path):
    path = compile_c(
        tmp_path, "void f(float *x) { for (int i = 0; i < 99; i++) x[i] *= 3; }", "-O1"
    )
    (tmp_path / "f.ll").write_text(translate(path, ["f"], prototypes=["void f(void *x)"]).text)
    (tmp_path / "main.c").write_text(
        f"""#include <string.h>
        void f(void *); _Alignas(4) char bytes[400];
        int main(void) {{ float x = 5; memcpy(bytes + {skipped} + 8, &x, 4); f(bytes + {skipped});
          memcpy(&x, bytes + {skipped} + 8, 4); return x; }}"""
    )
    inputs = [tmp_path / "main.c", tmp_path / "f.ll"]
    result = cgra.compile(inputs, "16pe", function="f", offload="always", effort=0.1).run()
    assert (result.value, result.report["run"]["launches"]) == (15, launches)
