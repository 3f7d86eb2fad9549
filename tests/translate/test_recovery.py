"""The output is clean enough for the loop analysis, and serves in a program."""

import re
import shutil

import numpy as np
import pytest
from translate.kit import assemble, compile_c, needs_x86, run

import cgra
from apps.bench_translate import WORKLOADS, measure
from cgra.commands.translate import main
from cgra.frontend.x86.program import translate


def lifted(folder, body, prototype):
    text = translate(assemble(folder, {"f": body}), ["f"], prototypes=[prototype]).text
    return re.sub(r", !dbg !\d+", "", text)


def test_flags_become_comparisons_and_spills_vanish(tmp_path):
    body = "push rbx; mov [rsp-8], esi; cmp edi, [rsp-8]; setle al; pop rbx; rep ret"
    text = lifted(tmp_path, body, "bool f(int a, int b)")
    assert "icmp sle i32 %a, %b" in text
    assert not re.search("alloca|load|store|overflow", text)


def test_the_flags_of_floats_become_one_comparison(tmp_path):
    text = lifted(tmp_path, "ucomiss xmm0, xmm1; setbe al; ret", "bool f(float a, float b)")
    assert re.findall(r"fcmp .*", text) == ["fcmp ule float %a, %b"]


def test_an_address_is_based_on_the_array_that_it_reaches(tmp_path):
    body = (
        "sub rsi, rdi; .Ll: mov eax, [rdi]; mov [rdi+rsi], eax; add rdi, 4; dec edx; jnz .Ll; ret"
    )
    text = lifted(tmp_path, body, "void f(const int *from, int *to, int n)")
    (address,) = re.findall(r"store i32 \S+ ptr (\S+), align 4", text)
    assert f"{address} = getelementptr i8, ptr %to," in text
    assert not re.search("inttoptr|ptrtoint|nsw|nuw|inbounds", text)


def test_a_spilled_difference_is_not_taken_for_an_offset(tmp_path):
    body = """sub rsi, rdi; mov [rsp-8], rsi; mov byte ptr [rsp+rdx-64], 1
    mov rax, [rsp-8]; mov dword ptr [rdi+rax], 0; ret"""
    text = lifted(tmp_path, body, "void f(int *from, int *to, long i)")
    (address,) = re.findall(r"store i32 0, ptr (\S+),", text)
    assert f"{address} = inttoptr" in text


def test_a_difference_of_loaded_pointers_is_followed(tmp_path):
    body = """mov rax, [rdi]; mov rcx, [rdi+8]; sub rcx, rax; lea rax, [rax+rsi*4]
    mov edx, [rax]; mov [rax+rcx], edx; ret"""
    text = lifted(tmp_path, body, "void f(int **rows, long i)")
    assert text.count("load ptr") == len(set(re.findall(r"getelementptr i8, ptr %v\S+", text))) == 2
    assert not re.search("inttoptr|ptrtoint", text)


@pytest.mark.parametrize(
    ("parameter", "body", "alignment"),
    [
        ("int *p", "mov eax, [rdi + rsi*4]", 4),
        ("int *p", "mov eax, [rdi + rsi*2]", 2),
        ("char *p", "mov eax, [rdi + rsi*4]", 1),
        ("int **p", "mov rdi, [rdi + rsi*8]; mov eax, [rdi + 8]", 4),
        ("struct { long n; int *data; } *p", "mov rdi, [rdi + 8]; mov eax, [rdi]", 4),
    ],
)
def test_only_a_proved_alignment_is_stated(parameter, body, alignment, tmp_path):
    text = lifted(tmp_path, f"{body}; ret", f"int f({parameter}, long i)")
    assert re.findall(r"load i32, .*align (\d+)", text) == [str(alignment)]


@pytest.mark.parametrize(
    ("body", "alignment"),
    [
        ("lea rdi, [rsp+32]; mov esi, 64; mov rdx, rsi; call posix_memalign", 4),
        ("mov [rsp+32], rdi; lea rdi, [rsp+40]; call puts", 4),
        ("mov [rsp+32], rdi; lea rdi, [rsp+24]; call puts", 1),
        ("mov [rsp+32], rdi; inc byte ptr [rsp+32]; lea rdi, [rsp+40]; call puts", 1),
    ],
    ids=["allocated", "spilled", "within reach of a callee", "changed"],
)
def test_a_pointer_in_the_frame_keeps_its_alignment(body, alignment, tmp_path):
    whole = f"sub rsp, 56; {body}; mov rax, [rsp+32]; mov eax, [rax]; add rsp, 56; ret"
    text = lifted(tmp_path, whole, "int f(int *p)")
    assert re.findall(r"load i32, .*align (\d+)", text) == [str(alignment)]


@needs_x86
def test_an_unknown_alignment_does_not_slow_the_baseline(tmp_path):
    source = tmp_path / "f.c"
    source.write_text(
        "void f(int n, void *p) { double *x = p; for (int i = 0; i < n; i++) x[i] = x[i] * 3; }"
    )
    run("gcc", "-O2", "-g", "-c", source, "-o", tmp_path / "f.o")
    (tmp_path / "f.ll").write_text(translate(tmp_path / "f.o", ["f"]).text)
    baselines = []
    for path in (source, tmp_path / "f.ll"):
        x = np.ones(200)
        report = cgra.compile(path, arch="16pe", effort=0.2).call("f", len(x), x).report
        baselines.append(report["run"]["baseline_cycles"])
        assert (x == 3).all()
    assert baselines[1] <= 1.5 * baselines[0]


@needs_x86
def test_only_the_baseline_fuses_a_product_with_its_sum(tmp_path):
    path = assemble(tmp_path, {"f": "mulsd xmm0, xmm1; subsd xmm0, xmm2; ret"})
    translation = translate(path, ["f"], prototypes=["double f(double, double, double)"])
    (tmp_path / "f.ll").write_text(translation.text)
    result = cgra.compile(tmp_path / "f.ll", arch="16pe").call("f", 1 / 3, 3.0, 1.0)
    assert (result.value, result.report["run"]["baseline_cycles"]) == (0, 2)
    assert "fused multiply-add" in result.report["run"]["baseline_difference"]


def test_a_vector_is_a_phi_for_each_lane(tmp_path):
    body = """xorps xmm0, xmm0; .Ll: addps xmm0, [rdi]; add rdi, 16; dec esi; jnz .Ll
    movups [rdx], xmm0; ret"""
    text = lifted(tmp_path, body, "void f(const float *x, int n, float *sums)")
    assert [text.count(each) for each in ("phi float", "load float", "store float")] == [4, 4, 4]
    assert "bitcast" not in text


def test_an_address_of_data_can_be_summed_with_another(tmp_path):
    body = "lea rax, [rip+cells+8]; add rax, rdi; ret; .data; cells: .zero 16; .text"
    text = lifted(tmp_path, body, "long f(char *p)")
    assert re.search(r"add i64 .*ptrtoint \(ptr getelementptr \(i8, ptr @elf.data.0, i64 8\)", text)


def test_a_long_chain_of_instructions(tmp_path):
    body = ".rept 1500; imul rdi, rsi; lea rdi, [rdi+rsi]; .endr; mov rax, rdi; ret"
    assert lifted(tmp_path, body, "long f(long x, long y)").count(" = mul i64") == 1500


def test_cxx_and_several_functions(tmp_path):
    source = """namespace dsp { int level;
    __attribute__((noinline)) void set(int &x) { level = x; } }
    extern "C" int f(int x) { dsp::set(x); return dsp::level; }"""
    text = translate(compile_c(tmp_path, source, "-g", "-x", "c++"), ["f", "dsp::set"]).text
    assert "define void @_ZN3dsp3setERi(ptr %x)" in text
    assert "call void @_ZN3dsp3setERi(ptr" in text
    assert "@_ZN3dsp5levelE = alias [4 x i8]" in text


def test_a_prototype_gives_the_type_of_an_import(tmp_path):
    path = compile_c(tmp_path, "float g(short, float); float f(float x) { return g(3, x) + x; }")
    text = translate(path, ["f"], prototypes=["float f(float x)", "float g(short, float)"]).text
    assert "call float @g(i16 signext 3, float %x)" in text


def test_the_same_file_gives_the_same_text(tmp_path):
    path = compile_c(
        tmp_path, "int f(int n, short *x) { int s = 0; while (n--) s += x[n]; return s; }", "-g"
    )
    assert translate(path, ["f"]).text == translate(path, ["f"]).text


def test_other_inputs_share_its_variables(tmp_path, capsys):
    source = """static int calls = 5; int weights[4]; extern int bias;
    int f(int i) { return weights[i] + bias + calls++; }"""
    path, output, caller = compile_c(tmp_path, source, "-g"), tmp_path / "f.ll", tmp_path / "main.c"
    arguments = [str(path), "--function", "f", "-o", str(output)]
    assert main(arguments) == 0
    assert "static variables start as they are in the file (calls)" in capsys.readouterr().err
    assert main([*arguments, "--export", "calls"]) == 0
    assert capsys.readouterr().err == ""
    caller.write_text(
        "extern int calls, weights[4]; int bias = 20; int f(int);\n"
        "int main(void) { weights[2] = 10; int x = f(2); return x + calls; }"
    )
    assert cgra.compile([caller, output], arch="16pe").run().value == 10 + 20 + 5 + 6


@needs_x86
def test_a_stripped_library_is_called_from_python(tmp_path):
    source, library, output = (tmp_path / name for name in ("f.c", "f.so", "f.ll"))
    source.write_text(
        "static const float gains[4] = {1, 2, 4, 8};\n"
        "void f(int n, float *x) { for (int i = 0; i < n; i++) x[i] *= gains[i & 3]; }"
    )
    run("gcc", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", source, "-o", library)
    (address,) = re.findall(r"(\w+) t f\n", run("nm", library).decode())
    run("strip", library)
    signature = "void amplify(int n, float *x)"
    assert (
        main([str(library), "--address", address, "--signature", signature, "-o", str(output)]) == 0
    )
    x = np.arange(400, dtype=np.float32)
    program = cgra.compile(output, arch="16pe", offload="always")
    result = program.call("amplify", n=len(x), x=x)
    assert result.report["run"]["launches"] == 1
    assert np.array_equal(x, np.arange(400) * np.tile([1, 2, 4, 8], 100))
    with pytest.raises(cgra.InputError, match="float32"):
        program.call("amplify", len(x), x.astype(np.float64))


@needs_x86
@pytest.mark.parametrize(("name", "build"), [("crc32", "gcc -O1"), ("jacobi2d", "gcc -O3")])
def test_workloads_agree_with_their_machine_code(name, build, tmp_path):
    outcome = measure(WORKLOADS / f"{name}.c", build, tmp_path, trials=4, arch=None)
    assert (outcome.fault, outcome.agrees) == (None, True)


@needs_x86
def test_gemm_runs_on_the_array(tmp_path):
    outcome = measure(WORKLOADS / "gemm.c", "gcc -O2", tmp_path, trials=2, arch="64pe")
    multiplications = 128 * 144 * 120
    assert outcome.fault is None
    assert outcome.cycles < multiplications / 4


@needs_x86
@pytest.mark.parametrize(
    ("name", "build"),
    [("lu", "gcc -O1"), ("motion", "clang-19 -O2")],
    ids=["a test of offsets in bytes", "a vectoriser's test for overflow"],
)
def test_tests_that_a_compiler_added_do_not_hide_a_nest(name, build, tmp_path):
    if not shutil.which(build.split()[0]):
        pytest.skip("needs clang")
    outcome = measure(WORKLOADS / f"{name}.c", build, tmp_path, trials=1, arch="64pe")
    assert outcome.fault is None
    assert outcome.cycles < 200_000
