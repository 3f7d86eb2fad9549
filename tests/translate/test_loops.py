"""The loops of optimised machine code become those of the source again, and compute the same."""

import re
from pathlib import Path

import llvmlite.binding as llvm
import pytest
from nests.forms import shape
from nests.interpreter import nests_in, run_versions
from translate.kit import assemble, needs_x86, run

from cgra.frontend.read import read_program
from cgra.frontend.x86.program import translate
from cgra.passes.pipeline import normalize

SOURCE = Path(__file__).parent / "programs" / "optimised.c"
SHAPES = {
    "stencil": "for(for(2l 1s))",
    "ordered_sum": "for(1s for+1(2l))",
    "indexed": "for(for(1s))",
    "copied": "for(for(1l 1s))",
    "masked": "for(for(1l 1s))",
    "saturated": "for(for(1l 1s))",
    "in_place": "for(for(3l 1s))",
    "recurrence": "for(1l for+1(1l 1s))",
}


def shapes(clean, function):
    return [shape(normalize(nest, True).loop) for _, nest in nests_in(clean, function)[1]]


def translated(path, name, prototypes=()):
    output = path.with_suffix(".ll")
    output.write_text(translate(path, [name], prototypes=prototypes).text)
    return output


@needs_x86
@pytest.mark.parametrize("name", SHAPES)
def test_vectorised_loops_are_rejoined(name, tmp_path):
    if not llvm.get_host_cpu_features()["avx2"]:
        pytest.skip("this processor has no AVX2")
    loops, original = tmp_path / "loops.o", tmp_path / "original"
    run("gcc", "-O3", "-mavx2", "-g", "-c", SOURCE, "-o", loops)
    run("gcc", f"-DDRIVER={name}", SOURCE, loops, "-o", original)
    inputs = [SOURCE, translated(loops, name)]
    clean = read_program(inputs, defines=[f"DRIVER={name}"], function=name).clean
    assert shapes(clean, name) == [SHAPES[name]]
    _, *versions = run_versions(clean, tmp_path, name)
    assert {version.output for version in versions} == {(0, run(original))}
    assert all(version.launches > 30 for version in versions)


def shapes_of(folder, body):
    path = translated(assemble(folder, {"f": body}), "f", ["void f(long n, int *a, long flag);"])
    return shapes(read_program([path], function="f").clean, "f")


def test_a_loop_that_is_entered_at_both_arms_of_its_test_is_one_loop(tmp_path):
    body = """xor eax, eax; cmp dword ptr [rsi], 0; jl .Ldown
    .Lup: inc dword ptr [rsi+rax*4]
    .Lnext: inc rax; cmp rax, rdi; je .Lend; cmp dword ptr [rsi+rax*4], 0; jge .Lup
    .Ldown: neg dword ptr [rsi+rax*4]; jmp .Lnext; .Lend: ret"""
    (found,) = shapes_of(tmp_path, body.replace("\n", ";"))
    assert found.count("for") == 1


def test_a_loop_with_two_ways_back_is_one_loop(tmp_path):
    body = """xor eax, eax; xor ecx, ecx; .Ltop: cmp [rsi+rax*4], edx; jl .Lkeep
    inc rax; cmp rax, rdi; jne .Ltop; ret
    .Lkeep: mov [rsi+rcx*4], eax; inc rcx; inc rax; cmp rax, rdi; jne .Ltop; ret"""
    assert shapes_of(tmp_path, body) == ["for+1(1l 1s)"]


@pytest.mark.parametrize(
    ("start", "step", "is_private"),
    [
        ("xor eax, eax", "inc rax", True),
        ("movzx eax, dl", "add rax, 2", True),
        ("test rdx, rdx; js .Lend; mov rax, rdx", "inc rax", True),
        ("xor eax, eax", "dec rax", False),
        ("mov rax, rdx", "inc rax", False),
        ("xor eax, eax", "inc eax; movsx rax, al", False),
        ("xor eax, eax; lea rcx, [rsp-64]; mov [rsi], rcx", "inc rax", False),
    ],
)
def test_a_spill_leaves_memory_only_if_no_index_reaches_it(tmp_path, start, step, is_private):
    body = f"""mov [rsp-72], rdi; {start}; .Ltop: add [rsp+rax*4-64], eax; {step}
    dec qword ptr [rsp-72]; jnz .Ltop; mov eax, [rsp-60]; mov [rsi+8], eax; .Lend: ret"""
    path = translated(assemble(tmp_path, {"f": body}), "f", ["void f(long n, int *a, long i);"])
    assert bool(re.search("load i64", path.read_text())) != is_private
