"""Whole programs, translated from every kind of file, print what they print natively."""

import shutil
from pathlib import Path

import pytest
from translate.kit import link_translation, needs_x86, run

from cgra.translate.program import translate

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


@pytest.mark.parametrize("build", BUILDS)
def test_a_translated_program_prints_the_same(build, expected, tmp_path):
    if not shutil.which(build.split()[0]):
        pytest.skip("needs clang")
    run(*build.split(), "-g", "-w", FEATURES, "-lm", "-o", tmp_path / "built")
    translation = translate(tmp_path / "built", ["main"])
    assert run(link_translation(translation, tmp_path / "lifted")) == expected
