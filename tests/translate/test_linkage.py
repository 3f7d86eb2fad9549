"""Each kind of relocation, symbol and constructor does what it does natively, or is refused."""

import shutil
from pathlib import Path

import pytest
from translate.kit import assemble, compile_c, link_translation, needs_x86, run

import cgra
from cgra.arch.errors import InputError
from cgra.commands.translate import main
from cgra.frontend.x86.program import translate

pytestmark = needs_x86

PROGRAMS = Path(__file__).parent / "programs"
CLANG = next(filter(shutil.which, ("clang-19", "clang", "clang-14")), "clang")
MAIN = "int main(int argc, char **argv)"


def built(folder, source, build):
    if not shutil.which(build.split()[0]):
        pytest.skip(f"needs {build.split()[0]}")
    run(*build.split(), "-w", source, "-o", folder / "built")
    return folder / "built"


def prints(folder, translation, caller=None):
    callers = []
    if caller:
        callers.append(folder / "caller.c")
        callers[0].write_text(f"#include <stdio.h>\n{caller}")
    return run(link_translation(translation, folder / "lifted", *callers)).decode()


def simulated(folder, translation, *others):
    (folder / "lifted.ll").write_text(translation.text)
    return cgra.compile([folder / "lifted.ll", *others], arch="16pe", effort=0.2).run()


TABLES_PRINT = "zero many {0}\none one 1\ntwo two {0}\nthree one 1\nmany many {0}\n"


@pytest.mark.parametrize(
    "build",
    [
        "gcc -O2 -c -fcommon",
        "gcc -O2 -pie -Wl,-z,pack-relative-relocs",
        "gcc -O2 -shared -fPIC -DLIBRARY",
        "gcc -O2 -no-pie -fno-pic -DWITHOUT_TABLES",
        f"{CLANG} -O2 -c -fPIE",
        f"{CLANG} -O2 -pie",
    ],
)
def test_a_program_starts_runs_and_ends_as_it_does_natively(build, tmp_path):
    path = built(tmp_path, PROGRAMS / "linkage.c", build)
    translation = translate(path, ["main"], prototypes=[MAIN, "int missing(int)"])
    trace = 13456 if "LIBRARY" in build else 123456
    tables = "" if "WITHOUT_TABLES" in build else TABLES_PRINT.format(trace)
    expected = f"{trace} -1 -2 1\n{tables}soon {trace}\nlater {trace + 1}\nlast {trace + 2}\n"
    assert prints(tmp_path, translation) == expected
    if build.endswith("-fPIE"):
        assert simulated(tmp_path, translation).stdout.decode() == expected


@pytest.mark.parametrize(
    "build", ["gcc -O2 -s -rdynamic", "gcc -O2 -s -rdynamic -no-pie", "gcc -O2 -mcmodel=large"]
)
def test_a_constructor_is_told_from_those_of_the_runtime(build, tmp_path):
    path = built(tmp_path, PROGRAMS / "constructor.c", build)
    translation = translate(path, ["main"], prototypes=[MAIN])
    assert translation.text.count("define internal void @constructor.") == 1
    assert "destructor" not in translation.text
    assert prints(tmp_path, translation) == "7\n"


@pytest.mark.parametrize(
    ("name", "build", "expected"),
    [
        ("string_switch", f"{CLANG} -O2 -c", "223 221 235 220 213 206 "),
        ("weak_symbol", "gcc -O2 -c", "0 2 4 6 8 10 "),
    ],
)
def test_functions_on_the_host(name, build, expected, tmp_path):
    path, caller = built(tmp_path, PROGRAMS / f"{name}.c", build), tmp_path / "main.c"
    caller.write_text(
        'int first(int); int main(void) { for (int k = 0; k < 6; k++) printf("%d ", first(k)); }'
    )
    translation = translate(path, ["first"], prototypes=["int first(int)"])
    assert simulated(tmp_path, translation, caller).stdout.decode() == expected


def test_an_aligned_block_is_accessed_in_words(tmp_path):
    path = built(tmp_path, PROGRAMS / "aligned_block.c", "gcc -O2")
    translation = translate(path, ["main"], prototypes=[MAIN])
    accesses = [x for x in translation.text.splitlines() if " load " in x or " store " in x]
    assert accesses and all(", align 8" in line for line in accesses)
    # Its two loops take 13 instructions for each of the 20,000 elements.
    assert simulated(tmp_path, translation).report["run"]["baseline_cycles"] < 14 * 20_000


@pytest.mark.parametrize("build", ["gcc -O2 -c -fcommon", "gcc -O2 -pie"])
def test_variables_keep_their_whole_alignment(build, tmp_path):
    (tmp_path / "f.c").write_text(
        """#include <stdio.h>
        _Alignas(16384) char page[10]; _Alignas(256) int row[3] = {1};
        __attribute__((noipa)) long low(void *p, long mask) { return (long)p & mask; }
        int main(int argc, char **argv) { printf("%ld %ld", low(page, 16383), low(row, 255)); }"""
    )
    translation = translate(built(tmp_path, tmp_path / "f.c", build), ["main"], prototypes=[MAIN])
    assert simulated(tmp_path, translation).stdout == b"0 0"


def test_old_lists_of_constructors_run_backwards(tmp_path):
    def digit(number):
        return f"imul eax, [rip+trace], 10; add eax, {number}; mov [rip+trace], eax; ret"

    data = """.section .ctors,"aw"; .quad c2, c1; .section .ctors.65000,"aw"; .quad c3
    .data; trace: .long 0; .text"""
    functions = {f"c{number}": digit(number) for number in (1, 2, 3)}
    path = assemble(tmp_path, functions | {"f": f"mov eax, [rip+trace]; ret; {data}"})
    translation = translate(path, ["f"], prototypes=["int f(void)"])
    assert prints(tmp_path, translation, 'int f(); int main() { printf("%d", f()); }') == "312"


def test_a_constructor_that_cannot_be_translated_matters_only_to_code_with_state(tmp_path):
    source = """static int level = 1; int pure(int x) { return 2 * x; }
    int f(void) { return level++; }
    __attribute__((constructor)) static void probe(void) { level = __builtin_ia32_rdtsc(); }"""
    path = compile_c(tmp_path, source, "-g")
    assert "global_ctors" not in translate(path, ["pure"]).text
    with pytest.raises(InputError, match=r"(?s)rdtsc.*in the constructor probe; .*--no-constr"):
        translate(path, ["f"])
    output = tmp_path / "f.ll"
    assert main([str(path), "--function", "f", "--no-constructors", "-o", str(output)]) == 0
    assert "global_ctors" not in output.read_text()


def test_a_static_executable_keeps_its_library_to_itself(tmp_path):
    (tmp_path / "f.c").write_text("int calls = 4; int f(void) { return ++calls; } int main() {}")
    path = built(tmp_path, tmp_path / "f.c", "gcc -O2 -static")
    translation = translate(path, ["f"], prototypes=["int f(void)"], exports=["calls"])
    caller = 'int f(); extern int calls; int main() { f(); printf("%d", calls); }'
    assert prints(tmp_path, translation, caller) == "5"


@pytest.mark.parametrize("build", ["g++ -O2 -g -c", "g++ -O2 -g -no-pie -fno-pic"])
def test_the_constructors_of_cxx(build, tmp_path):
    (tmp_path / "f.cpp").write_text(
        """#include <cstdlib>
        #include <iostream>
        static int level = std::atoi("42");
        extern "C" int f() { return level; } int main() {}"""
    )
    translation = translate(built(tmp_path, tmp_path / "f.cpp", build), ["f"])
    assert prints(tmp_path, translation, 'int f(); int main() { printf("%d", f()); }') == "42"


def test_another_file_may_replace_what_is_weak_or_common(tmp_path):
    source = """#define WEAK __attribute__((weak))
    WEAK const int limit = 5; WEAK const char *word = "a"; int common;
    WEAK int hook(int x) { return x; }
    int f(void) { return hook(1000) + 100 * limit + 10 * common + *word - 'a'; }"""
    path = compile_c(tmp_path, source, "-g", "-fcommon")
    with pytest.raises(InputError, match="calls hook, which is weak"):
        translate(path, ["f"])
    translation = translate(path, ["f", "hook"])
    caller = 'int f(); int main() { printf("%d", f()); }'
    assert prints(tmp_path, translation, caller) == "1500"
    own = 'const int limit = 7; char *word = "c"; int common = 3; int hook(int x) { return 2 * x; }'
    assert prints(tmp_path, translation, own + caller) == "2732"


@pytest.mark.parametrize("flags", [(), ("-shared",)], ids=["object", "library"])
def test_a_distance_from_constants_to_variables(flags, tmp_path):
    body = """lea rax, [rip+table]; movsxd rdx, [rax+rdi*4]; inc dword ptr [rax+rdx]
    mov eax, [rip+second]; ret; .section .rodata; table: .long first - table, second - table
    .data; first: .long 10; .bss; second: .long 0; .text"""
    path = assemble(tmp_path, {"f": body})
    if flags:
        run("gcc", *flags, path, "-o", path := tmp_path / "f.so")
    caller = 'int f(long); int main() { f(1), f(0); printf("%d", f(1)); }'
    assert prints(tmp_path, translate(path, ["f"], prototypes=["int f(long)"]), caller) == "2"


def test_a_loop_may_end_in_another_segment(tmp_path):
    body = """lea rax, [rip+first]; lea rdx, [rip+second]; .Ll: inc edi; add rax, 4
    cmp rax, rdx; jne .Ll; mov eax, edi; ret
    .section .rodata; first: .zero 8; .data; .p2align 2; second: .zero 8; .text"""
    run("gcc", "-shared", assemble(tmp_path, {"f": body}), "-o", tmp_path / "f.so")
    caller = 'int f(int); int main() { printf("%d", f(0)); }'
    found = prints(tmp_path, translate(tmp_path / "f.so", ["f"], prototypes=["int f(int)"]), caller)
    run("gcc", tmp_path / "caller.c", tmp_path / "f.so", "-o", tmp_path / "native")
    assert found == run(tmp_path / "native").decode()


def test_an_absolute_address_far_below_its_array(tmp_path):
    body = "mov eax, [rdi + cells - 0x70000000]; ret; .data; cells: .long 1, 2; .text"
    translation = translate(assemble(tmp_path, {"f": body}), ["f"], prototypes=["int f(long)"])
    caller = 'int f(long); int main() { printf("%d", f(0x70000004)); }'
    assert prints(tmp_path, translation, caller) == "2"


READS_DATA = "mov eax, [rip+cell]; ret; .data; cell: .long 0; {}; .text"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (READS_DATA.format(".long cell"), r"uses \.data, which holds the relocation R_X86_64_32;"),
        (READS_DATA.format(".short other"), "R_X86_64_16"),
        (READS_DATA.format(".byte other - ."), "R_X86_64_PC8"),
        (READS_DATA.format(".quad other@SIZE"), "R_X86_64_SIZE64"),
        (READS_DATA.format(".long other@GOTPCREL"), "R_X86_64_GOTPCREL"),
        (READS_DATA.format(".quad other@DTPOFF"), "thread-local storage"),
        (READS_DATA.format(".long other - ."), r"the distance to other \(the relocation .*PC32"),
        (READS_DATA.format("named: .long f - ."), r"the distance to \.text"),
        (READS_DATA.format('.section .init,"ax"; nop'), r"code in the section \.init cannot be"),
        (READS_DATA.format('.section .init_array,"aw"; .quad other'), "other cannot be a constr"),
        ("movabs rax, offset other@GOTOFF; ret", "R_X86_64_GOTOFF64 of -mcmodel=medium or large"),
        ("mov ax, offset other; ret", "R_X86_64_16"),
        (".byte 0xb8; .long other - .; ret", "it uses the distance to other as a number"),
        ("lea rax, [rip + __start_hooks]; ret", "__start_hooks, the linker's bound of a section"),
        (
            "mov rax, [rip + size@GOTPCREL]; ret; .globl size; size = 64",
            r"an absolute symbol \(size\)",
        ),
        ("jmp g; .globl g; .type g, @gnu_indirect_function; g: ret", r"by processor \(ifunc\)"),
    ],
)
def test_what_an_object_cannot_have_is_named(body, message, tmp_path):
    with pytest.raises(InputError, match=message):
        translate(assemble(tmp_path, {"f": body}), ["f"], prototypes=["long f(void)"])


def test_relocations_in_another_form_are_named(tmp_path):
    flags = ["-g", "-Wa,--crel,--allow-experimental-crel"]
    with pytest.raises(InputError, match=r"compact relocations \(CREL\)"):
        translate(compile_c(tmp_path, "int x; int f(void) { return x; }", *flags), ["f"])


THREAD_LOCAL = "__thread int x; int f(void) { return ++x; }"
INDIRECT = """static int one(void) { return 1; } static void *pick(void) { return one; }
int g(void) __attribute__((ifunc("pick"))); int f(void) { return g() + 1; }"""


@pytest.mark.parametrize(
    ("source", "build", "message"),
    [
        (THREAD_LOCAL, "-shared -fPIC", "thread-local storage"),
        (THREAD_LOCAL, "-shared -fPIC -mtls-dialect=gnu2", "thread-local storage"),
        (THREAD_LOCAL, "-shared -fPIC -ftls-model=initial-exec", "thread-local storage"),
        (THREAD_LOCAL, "-pie", "thread-local storage"),
        (INDIRECT, "-shared -fPIC", "ifunc"),
        (INDIRECT, "-no-pie", "ifunc"),
        (
            "extern char size[]; int f(void) { return (long)size; }",
            "-shared -fPIC -Wl,--defsym=size=64",
            r"an absolute symbol \(size\)",
        ),
        (
            "int x; int f(void) { return ++x; }",
            "-shared -fno-pic -mcmodel=large -Wl,-z,notext",
            "R_X86_64_64 in code",
        ),
    ],
)
def test_what_a_linked_file_cannot_have_is_named(source, build, message, tmp_path):
    (tmp_path / "f.c").write_text(f"{source} int main(void) {{}}")
    with pytest.raises(InputError, match=message):
        translate(built(tmp_path, tmp_path / "f.c", f"gcc -O2 -g {build}"), ["f"])
