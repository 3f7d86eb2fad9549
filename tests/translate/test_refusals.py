"""What cannot be translated, or read, ends with status 2 and the cause."""

import random
import re

import pytest
from translate.kit import assemble, clang, compile_c, needs_x86, run

from cgra.arch.errors import InputError
from cgra.commands import translate as command
from cgra.frontend.x86.program import translate

SCALE = "void f(int n, float *x) { for (int i = 0; i < n; i++) x[i] *= 3; }"
PROTOTYPE = "long f(long a, long *b)"


@pytest.fixture
def refusal(tmp_path, capsys):
    def refuse(path, *flags):
        output = tmp_path / "out.ll"
        chosen = () if "--address" in flags or "--function" in flags else ("--function", "f")
        assert command.main([str(path), *chosen, *flags, "-o", str(output)]) == 2
        assert not output.exists()
        return capsys.readouterr().err

    return refuse


@pytest.fixture(scope="module")
def scale(tmp_path_factory):
    return compile_c(tmp_path_factory.mktemp("scale"), SCALE, "-g", "-O1")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("nop; jmp rdi", r"0x1 \(f\+0x1\): `jmp rdi`: the targets of this indirect jump"),
        ("call rsi; ret", r"`call rsi`: the targets of this indirect call"),
        ("fld1; ret", r"0x0 \(f\+0x0\): `fld1`: x87"),
        ("vaddps ymm0 {k1}, ymm1, ymm2; ret", r"`vaddps ymm0.*`: AVX-512"),
        ("mov eax, 39; syscall; ret", r"0x5 \(f\+0x5\): `syscall`: it is a system call"),
        ("paddd mm0, mm1; ret", "MMX"),
        ("lock add [rsi], rdi; ret", "atomic"),
        ("rdtsc; ret", "`rdtsc`: this instruction is not translated"),
        ("lahf; ret", "the flags are not translated as a word"),
        ("cpuid; ret", "`cpuid`: this instruction is not translated"),
        ("ldmxcsr [rsi]; ret", "`ldmxcsr .*`: it uses a register that is not translated"),
        (".byte 0x06; ret", "the bytes 06 c3 .* begin no instruction"),
        ("nop", "control leaves the file's code"),
        ("mov rax, fs:[0x10]; ret", "thread-local storage"),
        ("mov rax, [rip + x@gottpoff]; ret", "thread-local storage"),
        ("sub rsp, rdi; mov [rsp], rdi; add rsp, rdi; ret", "grows by a variable amount"),
        ("mov [rsp], rdi; ret", "overwrites a return address"),
        ("push rdi; mov rax, rdi; ret", "not at the return address"),
        ("lea rax, [rdi + rcx]; ret", "`lea .*`: it uses rcx, which the signature of f does not"),
        ("mov rax, [rsp + 8]; ret", "an argument on the stack"),
        ("jmp unheard_of", "it calls unheard_of, which has no known type; give it with"),
        ("jmp sinl", "sinl passes a long double by value"),
        ("lea rax, [rip + .Lg]; ret; .Lg: ret", "takes the address of code"),
        (
            "lea rdx, [rip + .Lt]; movsxd rax, [rdx + rdi*4]; add rax, rdx; jmp rax; .Lc: ret;"
            ".pushsection .rodata; .Lt: .long .Lc - .Lt, .Lc - .Lt; .popsection",
            "`jmp rax`: the targets of this indirect jump are not known",
        ),
    ],
)
def test_code_is_refused_with_its_place(body, message, tmp_path, refusal):
    assert re.search(message, refusal(assemble(tmp_path, {"f": body}), "--signature", PROTOTYPE))


def test_files_of_other_kinds(tmp_path, refusal):
    path = tmp_path / "file"
    assert "cannot read: No such file" in refusal(path)
    for content, message in [
        (b"", "not an ELF file: it is empty"),
        (SCALE.encode(), "not an ELF file"),
        (b"!<arch>\n", "an archive; extract a member"),
    ]:
        path.write_bytes(content)
        assert message in refusal(path)


@pytest.mark.parametrize(
    ("target", "name"),
    [("aarch64-linux", "64-bit code for AArch64"), ("i386-linux", "32-bit code for x86")],
)
def test_other_architectures(target, name, tmp_path, refusal):
    (tmp_path / "f.c").write_text(SCALE)
    clang("-c", tmp_path / "f.c", "-o", tmp_path / "f.o", target=target)
    assert f"wrong architecture: it is {name}" in refusal(tmp_path / "f.o")


@pytest.mark.parametrize("length", [5, 63, 64, 300, -1])
def test_truncated_files(length, scale, tmp_path, refusal):
    (tmp_path / "cut.o").write_bytes(scale.read_bytes()[:length])
    assert "truncated" in refusal(tmp_path / "cut.o")


def test_damaged_files_are_translated_or_refused(scale, tmp_path):
    generator, refused = random.Random(0), 0
    for _ in range(60):
        data = bytearray(scale.read_bytes())
        for _ in range(6):
            data[generator.randrange(len(data))] = generator.randrange(256)
        (tmp_path / "damaged.o").write_bytes(data)
        try:
            assert "define " in translate(tmp_path / "damaged.o", ["f"]).text
        except InputError:
            refused += 1
    assert refused > 10


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--function", "ff"], "no function named ff; did you mean f?"),
        (["--address", "0x9000"], "there is no code at 0x9000"),
        (["--export", "table"], "has no variable named table"),
        (["--signature", "void f(real *x)"], "unknown type name 'real'; declare it first"),
        (["--signature", "int x"], "not a prototype"),
        (["--signature", "void f(int n, ...)"], "takes a variable number of arguments"),
        (["--signature", "struct s { int n; }; void f(struct s a)"], "passes a structure s by"),
        (["--signature", "void f(int n)"], "it uses rsi, which the signature of f does not set"),
    ],
)
def test_wrong_options(flags, message, scale, refusal):
    assert message in refusal(scale, *flags)


def test_a_signature_is_needed_without_debug_information(tmp_path, refusal):
    assert "no debug information gives the type of f" in refusal(compile_c(tmp_path, SCALE))


@needs_x86
@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("void f(long *out) { *out = (long)table; }", "may be an address or a number"),
        ("int *rows[] = {table, table + 1}; int f(int i) { return *rows[i]; }", "follow a pointer"),
    ],
)
def test_an_executable_without_relocations_can_be_ambiguous(function, message, tmp_path, refusal):
    (tmp_path / "f.c").write_text(f"int table[4] = {{1}}; {function} int main(void) {{}}")
    run("gcc", "-O1", "-g", "-fno-pic", "-no-pie", tmp_path / "f.c", "-o", tmp_path / "f")
    assert message in refusal(tmp_path / "f")


def test_the_missing_extra_is_named(scale, refusal, monkeypatch):
    monkeypatch.setattr(command, "find_spec", lambda name: None)
    assert refusal(scale).endswith("pip install 'cgra[translate]'\n")
