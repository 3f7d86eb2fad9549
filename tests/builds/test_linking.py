"""Which code a link takes, and what it says of code that it cannot take."""

import re
from pathlib import Path

import pytest
from builds.kit import cc, linked, objects, shell, status_of, write
from host.support import need

import cgra
from cgra.arch.errors import InputError
from cgra.commands import compile as compile_command
from cgra.frontend.toolchain import zig_folder

LONG = "a_member_with_a_very_long_name"
STARTS = "extern int total; __attribute__((constructor)) static void add(void) { total += 100; }"


@pytest.fixture
def parts():
    objects(
        {
            "main.c": "int total, f(void); extern int w __attribute__((weak));\n"
            "int main(void) { return f() + total + (&w ? 50 : 0); }",
            "f.c": "int g(void); int f(void) { return g() + 1; }",
            f"{LONG}.c": "int g(void) { return 2; }",
            "unused.c": "int missing(void), w; int unused(void) { return missing(); }",
            "starts.c": STARTS,
        }
    )
    return f"{LONG}.o unused.o f.o starts.o"


def test_only_the_needed_members_are_taken_from_any_archive(parts):
    llvm_ar = f"{zig_folder()}/zig ar"
    for name, tool in {
        "gnu.a": f"{need('ar')} rc",
        "thin.a": "ar rcT",
        "bsd.a": f"{llvm_ar} --format=bsd rcs",
    }.items():
        shell(f"{tool} {name} {parts}")
        assert list(linked(name, "main.o")) == [f"{name}({LONG}.o)", f"{name}(f.o)", "main.o"]
    shell("ranlib gnu.a && nm -s gnu.a | grep -q 'f in f.o'")
    assert list(linked("gnu.a", function="g")) == [f"gnu.a({LONG}.o)"]
    assert len(linked("gnu.a")) == 4


def test_the_linkers_flags_choose_members(parts):
    objects({"other.c": "int g(void) { return 20; }"})
    write({"wrap.c": "int __real_g(void); int __wrap_g(void) { return 3 * __real_g(); }"})
    shell(f"{need('ar')} rc libp.a {parts} && ar rc libq.a other.o")
    assert status_of("main.o -L. -lp -lq -lm -pthread -Wl,-rpath,.,--as-needed,-z,now") == 3
    assert status_of("main.o -L. -l:libq.a -lp -u w") == 71
    assert status_of("main.o -Wl,--whole-archive libp.a -Wl,--no-whole-archive libq.a") == 153
    assert status_of("main.o wrap.c libp.a -Wl,--wrap=g") == 7
    assert status_of(f"main.o other.o f.o {LONG}.o -Wl,-z,muldefs") == 21
    cc(f"-r f.o {LONG}.o starts.o -o all.o")
    assert status_of("main.o all.o") == 103


def test_shared_libraries_bring_their_own_and_keep_what_they_hide():
    hidden = '__attribute__((visibility("hidden")))'
    objects(
        {
            "base.c": "int count; int next(void) { return ++count; }",
            "starts.c": STARTS,
            "own.c": f"{hidden} int own(void) {{ return 10; }} int local(void) {{ return 20; }}",
            "a.c": "int next(void), own(void), local(void); int hook(void) { return 0; }\n"
            "int a(void) { return next() + own() + local() + hook(); }",
            "b.c": "int next(void); int b(void) { return next(); }",
            "main.c": "int total, a(void), b(void); int own(void) { return 0; }\n"
            "int local(void) { return 0; } int hook(void) { return 40; }\n"
            "int main(void) { return a() + b() + total + own() + local(); }",
        }
    )
    write({"a.map": "V1 { global: a; ho*; /* local; */\n local: *; };"})
    cc("-shared base.o starts.o -o libbase.so")
    cc("-shared a.o own.o -L. -lbase -Wl,-soname,liba.so.1,--version-script=a.map -o liba.so")
    cc("-shared b.o libbase.so -o libb.so")
    assert status_of("main.o -L. -la -lb") == 1 + 2 + 10 + 20 + 40 + 100


def test_assembly_for_the_host_is_linked_and_that_for_others_may_be_empty():
    objects({"f.s": ".globl f\nf: li a0, 9\n ret\n", "g.S": "#ifdef __x86_64__\ncpuid\n#endif\n"})
    write({"main.c": "int f(void); int main(void) { return f(); }"})
    shell(f"{need('ar')} rc lib.a f.o")
    assert status_of("main.c g.o lib.a") == 9


def test_a_configure_check_may_declare_a_function_wrongly(capfd):
    write(
        {"f.c": "long f(int *p) { return 5; }", "a.c": "char f(void); int main() { return f(); }"}
    )
    assert status_of("a.c f.c --function kernel") == 5
    said = capfd.readouterr().err
    assert "f is declared as i8 (), but f.c defines it as i64 (ptr)" in said
    assert "has no function kernel" in said


def test_functions_that_main_cannot_reach_are_dropped_unless_asked_for():
    write({"a.c": "int f(int x) { return 2 * x; } int main(void) { return 0; }"})
    cc("a.c -o a.cgra")
    with pytest.raises(InputError, match="no function"):
        cgra.load("a.cgra").call("f", 4)
    assert Path("a.cgra").read_bytes().startswith(b"\x89CGRA")
    cc("a.c -Wl,--no-gc-sections")
    assert cgra.load("a.out").call("f", 4).value == 8


def test_a_profile_from_the_objects_serves_their_link():
    loop = "void f(int *a, int n) { for (int i = 0; i < n; i++) a[i] = i; } void g(void) {}"
    objects({"f.c": loop, "main.c": "void f(int *, int); int a[9]; int main() { f(a, 3); }"})
    assert (
        compile_command.main(["main.o", "f.o", "--arch", "16pe", "--write-profile", "p.json"]) == 0
    )
    assert status_of("main.o f.o --profile p.json") == 0


def test_what_cannot_be_linked_is_refused_with_the_way_out(parts, capfd):
    shell(f"{need('gcc')} -c f.c -o x86.o && ar rc libx86.a x86.o && ar rc mixed.a x86.o {LONG}.o")
    whole = Path("f.o").read_bytes()
    Path("cut.o").write_bytes(whole[:200])
    Path("flipped.o").write_bytes(whole.replace(b"BC\xc0\xde", b"BC\xc0\xdf"))
    Path("cut.a").write_bytes(Path("mixed.a").read_bytes()[:-99])
    native = "machine code and no bitcode; build it from source with cgra-cc"
    for line, message in {
        "main.o x86.o": rf"x86\.o: it holds \S+ {native}",
        "main.o -L. -lx86": rf"libx86\.a\(x86\.o\): it holds \S+ {native}",
        "main.o mixed.a": rf"mixed\.a\(x86\.o\): it holds \S+ {native}",
        "main.o -L. -lz": r"-lz: there is no libz\.so or libz\.a in \.\..*with cgra-cc",
        "main.o none.o": r"none\.o: cannot read",
        "main.o cut.o": r"cut\.o: a damaged or truncated object",
        "main.o flipped.o": r"flipped\.o: its bitcode is damaged",
        "main.o cut.a": r"cut\.a: the archive is damaged or cut",
        "main.o f.o": r"f\.c:1: undefined symbol g",
        "main.o f.o f.o": "f is already defined",
        "f.o": "undefined symbol main",
        "main.o -Wl,-dead_strip": "unknown argument",
        "main.o -Wl,-T,link.ld": "link without it",
    }.items():
        cc(line, status=2)
        assert re.search(message, capfd.readouterr().err), line
    assert not Path("a.out").exists()
    assert list(linked("f.o", "mixed.a")) == ["f.o", f"mixed.a({LONG}.o)"]
    Path("libx86.a").rename("libm.a")  # as the system's, which CMake names by its path
    assert status_of(f"main.o f.o {LONG}.o libm.a -L. -lm") == 3


def test_another_clangs_bitcode_is_taken_from_archives_and_objects(parts):
    shell(f"{need('clang-19')} -flto -c f.c && clang-19 -fembed-bitcode -c {LONG}.c")
    shell(f"{zig_folder()}/zig ar rcs lib.a f.o {LONG}.o")
    assert status_of("main.o lib.a") == 3
