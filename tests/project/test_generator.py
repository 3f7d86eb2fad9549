"""The random program generator itself, without the compiler."""

import re
import subprocess

import pytest

from apps.fuzz.generate import generate
from apps.fuzz.native import InvalidProgramError, native_output
from apps.fuzz.program import render
from apps.fuzz.setups import MACHINES, choose_setup
from apps.fuzz.shrink import shrink
from cgra.arch.loader import load_machine


def run_natively(source, folder):
    (folder / "case.c").write_text(source)
    return native_output(folder / "case.c", folder)


@pytest.mark.parametrize("seed", range(16))
def test_a_program_is_well_defined(seed, tmp_path):
    expected = run_natively(render(generate(seed, large=seed % 8 == 7)), tmp_path)
    assert re.match(rb"kernel -?\d+\n", expected)
    flags = ["-O2", "-ffp-contract=off", "case.c", "-o", "optimised", "-lm"]
    subprocess.run(["gcc", *flags], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "optimised"]) == expected


@pytest.mark.parametrize(
    "statement", ["x += 2147483647;", "a[x + 1] = 0;", "x = x * 1e20f;", "x <<= x + 40;", "y = 1;"]
)
def test_the_reference_refuses_an_invalid_program(statement, tmp_path):
    source = f"int main(int x, char **v) {{ int a[2]; {statement} return 0; }}"
    with pytest.raises(InvalidProgramError):
        run_natively(source, tmp_path)


def test_a_seed_always_gives_the_same_program():
    assert render(generate(5)) == render(generate(5)) != render(generate(6))


def test_a_small_batch_has_every_kind_of_loop_and_access():
    sources = [render(generate(seed)) for seed in range(200)]
    kinds = {
        "four levels": r"\bl1\b",
        "triangle": r"j\d <=? i\d",
        "loaded bound": r"< rows\d\[",
        "downward": r"[ijk]\d--\)",
        "while": r"while \([ijk]",
        "break": r"break;\n",
        "continue": r"continue;",
        "moving pointer": r"p\d\+\+",
        "stencil": r"\[i\d - 1\]",
        "reduction": r"sum\d \+=",
        "histogram": r"table\d\[.*\]\+\+;",
        "switch": r"switch",
        "run-time distance": r"\+ distance\d",
        "guard": r"optional\d \?",
        "struct": r"\]\.y",
        "2-D array": r"\[i\d\]\[j\d\]",
        "stack array": r"\n  \w+ a\d\[\d+\];",
        "overlap": r"\*a\d = a\d \+ \d+;",
        "zero size": r"kernel\(0,",
        "live-out": r"result\d\[0\] =",
        "float": r"sqrtf?\(",
    }
    counts = {kind: sum(bool(re.search(text, s)) for s in sources) for kind, text in kinds.items()}
    assert {kind: count for kind, count in counts.items() if count < 2} == {}


def test_shrinking_keeps_the_fault_and_little_else():
    def divides(program):
        return " % " in format(program.body)

    program = next(p for p in map(generate, range(99)) if divides(p) and len(format(p.body)) > 900)
    small = shrink(program, divides, tries=500)
    assert divides(small)
    assert len(format(small.body)) < 80
    assert len(small.calls) == 1


def test_every_varied_machine_can_be_built():
    setups = [choose_setup(seed, MACHINES, ["c"], vary=True) for seed in range(150)]
    assert len({load_machine(s.machine, s.overrides).model_dump_json() for s in setups}) > 100
