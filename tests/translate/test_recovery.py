"""The output is clean enough for the loop analysis, and serves in a program."""

import re

import numpy as np
import pytest
from translate.kit import assemble, compile_c, needs_x86, run

import cgra
from apps.bench_translate import WORKLOADS, measure
from cgra.commands.translate import main
from cgra.translate.program import translate


def lifted(folder, body, prototype):
    text = translate(assemble(folder, {"f": body}), ["f"], prototypes=[prototype]).text
    return re.sub(r", !dbg !\d+", "", text)


def test_flags_become_comparisons_and_spills_vanish(tmp_path):
    body = "push rbx; mov [rsp-8], esi; cmp edi, [rsp-8]; setle al; pop rbx; rep ret"
    text = lifted(tmp_path, body, "bool f(int a, int b)")
    assert "icmp sle i32 %a, %b" in text
    assert not re.search("alloca|load|store|overflow", text)


def test_an_address_is_based_on_the_array_that_it_reaches(tmp_path):
    body = (
        "sub rsi, rdi; .Ll: mov eax, [rdi]; mov [rdi+rsi], eax; add rdi, 4; dec edx; jnz .Ll; ret"
    )
    text = lifted(tmp_path, body, "void f(const int *from, int *to, int n)")
    (address,) = re.findall(r"store i32 \S+ ptr (\S+), align 4", text)
    assert f"{address} = getelementptr i8, ptr %to," in text
    assert not re.search("inttoptr|ptrtoint|nsw|nuw|inbounds", text)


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


def test_a_vector_is_a_phi_for_each_lane(tmp_path):
    body = """xorps xmm0, xmm0; .Ll: addps xmm0, [rdi]; add rdi, 16; dec esi; jnz .Ll
    movups [rdx], xmm0; ret"""
    text = lifted(tmp_path, body, "void f(const float *x, int n, float *sums)")
    assert [text.count(each) for each in ("phi float", "load float", "store float")] == [4, 4, 4]
    assert "bitcast" not in text


def test_a_prototype_gives_the_type_of_an_import(tmp_path):
    path = compile_c(tmp_path, "float g(short, float); float f(float x) { return g(3, x) + x; }")
    text = translate(path, ["f"], prototypes=["float f(float x)", "float g(short, float)"]).text
    assert "call float @g(i16 signext 3, float %x)" in text


def test_the_same_file_gives_the_same_text(tmp_path):
    path = compile_c(
        tmp_path, "int f(int n, short *x) { int s = 0; while (n--) s += x[n]; return s; }", "-g"
    )
    assert translate(path, ["f"]).text == translate(path, ["f"]).text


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
