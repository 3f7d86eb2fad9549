"""Whole programs, translated from every kind of file, print what they print natively."""

import shutil
from pathlib import Path

import pytest
from translate.kit import assemble, link_translation, needs_x86, run

from apps.fuzz.generate import generate
from apps.fuzz.program import render
from cgra.frontend.x86.program import translate

pytestmark = needs_x86

FEATURES = Path(__file__).parent / "programs" / "features.c"
CLANG = next(filter(shutil.which, ("clang", "clang-19", "clang-14")), "clang")
BUILDS = [
    "gcc -O0 -c",
    "gcc -O2 -shared -fPIC -fno-plt",
    "gcc -O2 -pie -fstack-protector-all -fcf-protection -D_FORTIFY_SOURCE=2",
    "gcc -O3 -c -fno-pic -msse4.2 -ffunction-sections -fdata-sections",
    "gcc -Os -no-pie -fno-pic",
    f"{CLANG} -O0 -pie",
    f"{CLANG} -O2 -c -fPIC",
    f"{CLANG} -O2 -no-pie -fno-pic",
]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    program = tmp_path_factory.mktemp("native") / "features"
    run("gcc", FEATURES, "-lm", "-o", program)
    return run(program)


def test_a_loop_down_a_column_may_end_past_the_last_segment(tmp_path):
    body = """lea rax, [rip+grid+900]; lea rdx, [rip+grid+4900]; .Ll: add [rax], edi; add rax, 1000
    cmp rax, rdx; jne .Ll; mov eax, [rip+grid+3900]; ret; .bss; grid: .zero 4000; .text"""
    run("gcc", "-shared", assemble(tmp_path, {"f": body}), "-o", tmp_path / "f.so")
    (tmp_path / "main.c").write_text("int f(int); int main(void) { return f(3) + f(4) != 10; }")
    translation = translate(tmp_path / "f.so", ["f"], prototypes=["int f(int)"])
    assert run(link_translation(translation, tmp_path / "lifted", tmp_path / "main.c")) == b""


@pytest.mark.parametrize("seed", range(4))
def test_a_random_program_prints_the_same(seed, tmp_path):
    (tmp_path / "random.c").write_text(render(generate(seed)))
    flags = [f"-O{seed}", "-g", "-w", "-ffp-contract=off"]
    run("gcc", *flags, tmp_path / "random.c", "-lm", "-o", tmp_path / "built")
    translation = translate(tmp_path / "built", ["main"])
    assert run(link_translation(translation, tmp_path / "lifted")) == run(tmp_path / "built")


@pytest.mark.parametrize("build", BUILDS)
def test_a_translated_program_prints_the_same(build, expected, tmp_path):
    if not shutil.which(build.split()[0]):
        pytest.skip("needs clang")
    run(*build.split(), "-g", "-w", FEATURES, "-lm", "-o", tmp_path / "built")
    translation = translate(tmp_path / "built", ["main"])
    assert run(link_translation(translation, tmp_path / "lifted")) == expected
