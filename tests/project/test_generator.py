"""The random program generator itself, without the compiler."""

import re
import subprocess

import pytest

from apps.fuzz.check import Setup
from apps.fuzz.expressions import Dice
from apps.fuzz.generate import generate
from apps.fuzz.machines import REFERENCE, random_machine
from apps.fuzz.native import InvalidProgramError, native_output
from apps.fuzz.program import render
from apps.fuzz.shrink import shrink, shrink_setup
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
        "hashed index": r"\* 0x\w+\) >> \d\d",
        "table of extremes": r"table\d\[.*\] = (MIN|MAX)\(table",
        "halving": r"/= 2\)",
        "swapped grids": r"kept = side",
        "row pointers": r"\*\*a\d",
        "size in memory": r"< n\d\[0\]",
        "null table": r"if \(table\d+\) \{",
        "unmapped pointer": r"kernel\(.*\(void \*\)0x",
        "guard on data": r"level\d\[.*\] > limit",
        "bit-field": r"int x : \d+;.*packed",
        "odd width": r"[^ ] SATURATED\(\d",
        "saturating conversion": r"clamp\(\(int\)fmin",
        "repeat loop": r"repeat\d\+\+",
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


def test_a_setup_shrinks_to_what_matters():
    setup = Setup("16pe", "clang-19 -O2", ("a=1", "b=2", "c=3"), ("split",), engine="numpy")
    small = shrink_setup(setup, lambda plainer: "b=2" in plainer.overrides)
    assert small == Setup("16pe", overrides=("b=2",))


def fields_of(section, prefix=""):
    for name, value in section.items():
        if isinstance(value, dict):
            yield from fields_of(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def test_random_machines_are_valid_and_vary_every_field():
    changes = [random_machine(Dice(seed), small=seed % 10 == 0) for seed in range(120)]
    machines = [dict(fields_of(load_machine(REFERENCE, each).model_dump())) for each in changes]
    values = {name: {each.get(name) for each in machines} for name in machines[0]}
    fixed = {name for name, seen in values.items() if len(seen) == 1}
    assert {name for name in fixed if not name.startswith("pe_types.")} == {"name"}
    assert {"mesh", "torus", "diagonal", "one_hop"} < values["links.topology"]
    assert 0 in values["memory_units.count"]
