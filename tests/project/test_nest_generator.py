"""The generator of affine nests, without the compiler."""

import re
from functools import cache

import pytest

from apps.fuzz.expressions import Dice
from apps.fuzz.native import InvalidProgramError, native_output
from apps.fuzz.nests.domain import ZERO, Domain, Range, variable
from apps.fuzz.nests.grammar import generate_nests
from apps.fuzz.program import render
from apps.fuzz.shrink import shrink

# The first operation that makes a NaN or an infinity ends the program.
TRAPS = """\
#define _GNU_SOURCE
#include <fenv.h>
__attribute__((constructor)) static void trap(void) {
  feenableexcept(FE_INVALID | FE_OVERFLOW | FE_DIVBYZERO);
}
"""
SHAPES = {
    "left-looking": r"k < [ij]; [^}]*(A\d)\[i\]\[k\]\)* . \1\[.\]\[.\][^}]*\} \1\[i\]\[j\] =",
    "right-looking": r"i >?= k\b[^;]*;[^}]* j >?= k\b[^{]*\{ (A\d)\[i\]\[j\] = [^;]*\1\[k\]\[j\]",
    "forward solve": r"i\+\+\) \{ [^{]*k < i;[^}]*A\d[^;]*(x\d)\[k\][^}]*\} \1\[i\] =",
    "backward solve": r"i--\) \{ [^{]*k >?= i \+ 1;[^}]*A\d[^;]*(x\d)\[k\][^}]*\} \1\[i\] =",
    "intervals": r"k = i \+ 1; k < (j|d \+ i);",
    "paths": r"k\+\+\) \{ for [^}]*(A\d)\[i\]\[j\] = M..\(\1\S+ \S+\[k\]\)* \+ \1\[k\]\[j\]",
    "Seidel, 1-D": r"t\+\+.* (x\d)\[i\] = [^;]*\1\[i - 1\]",
    "Seidel, 2-D": r"t\+\+.* (A\d)\[i\]\[j\] = [^;]*\1\[i - 1\]\[j\]",
    "Seidel, 3-D": r"t\+\+.* (V\d)\[i\]\[j\]\[h\] = [^;]*\1\[i - 1\]",
    "Jacobi, 1-D": r"t\+\+.* (x\d)\[i\] = [^;]*(?!\1)(x\d)\[i - 1\].* \2\[i\] = [^;]*\1",
    "Jacobi, 2-D": r"t\+\+.* (A\d)\[i\]\[j\] = [^;]*(?!\1)(A\d)\[i - 1\].* \2\[i\]\[j\] = [^;]*\1",
    "Jacobi, 3-D": r"t\+\+.* (V\d)\S+ = [^;]*(?!\1)(V\d)\[i - 1\].* \2\S+ = [^;]*\1",
    "border": r"\[i\]\[0\] = ",
    "pointer swap": r"kept = old",
    "sweep and return": r"j\+\+\) \{ [^}]*j - 1\][^}]*\} [^{]*j--\) \{ [^}]*j \+ 1\]",
    "mirror": r"(\w+)\[j\]\[i\] = \1\[i\]\[j\]",
    "transposed read": r"(\w+)\[i\]\[j\] = [^;]*\1\[j\]\[i\]",
    "accumulator": r"(sum\d) = \1 [-+]",
    "carried scalar": r"(s\d) = [^;]*\1",
    "live-out": r"result\d\[0\] = w",
    "scratch row": r"(row\d)\[\w\] = .*= [^;]*\1\[",
    "affine guard": r"if \([ijk] (>=|<|==) [ijk1]\)",
    "guard on data": r"if \(\w+\[",
    "step 2": r"\+= 2\)",
    "adjacent nests": r"(A\d)\S+ = [^;]*; \} \} for \(\w+ i .*= [^;]*\1\[",
    "global": r"\w A\d\[\d+\]\[\d+\]; ",
    "variable length": r"A\d\[n\]\[n\][,)]",
    "fixed size": r"A\d\[\d+\]\[\d+\][,)]",
    "flat": r"\[i \* n \+ j\]",
    "leading dimension": r"\[i \* ld\d \+ j\]",
    "row overrun": r"j < ([nm\d]+); j\+\+\) \{ [^;]*\[i \* \1 \+ j \+ 1\]",
    "equal arguments": r"\*\w+ = \w+ \+ 0;",
    "overlapping arguments": r"\*\w+ = \w+ \+ [1-9]",
    **{f"size {size}": rf"kernel\({size}," for size in range(3)},
    **{type: rf"\b{type} A\d" for type in ("uint8_t", "int16_t", "int", "float", "double")},
}


@cache
def sources():
    return [render(generate_nests(seed)) for seed in range(400)]


def run_natively(source, folder):
    (folder / "case.c").write_text(TRAPS + source)
    return native_output(folder / "case.c", folder)


@pytest.mark.parametrize("seed", range(10))
def test_a_program_is_well_defined_and_finite(seed, tmp_path):
    output = run_natively(render(generate_nests(seed, large=seed == 9)), tmp_path)
    assert re.fullmatch(rb"(kernel 0\n)+(\w+ [0-9a-f]{16}\n)+", output)


def test_an_infinity_would_be_noticed(tmp_path):
    with pytest.raises(InvalidProgramError):
        run_natively("int main(int n, char **v) { return n * 1e30f * 1e30f < 0; }", tmp_path)


def test_a_batch_has_every_shape_and_the_order_of_its_sums_shows(tmp_path):
    texts = [" ".join(source.split()) for source in sources()]
    assert [
        name for name, form in SHAPES.items() if not any(re.search(form, t) for t in texts)
    ] == []

    # A sum of products of other arrays' elements, which only rounding tells from its reverse.
    upward = r"k = 0; k < n; k\+\+(\) \{\s+(sum\d) = \2 [-+] FRACTION)"
    source = next(source for source in sources() if re.search(upward, source))
    reverse = re.sub(upward, r"k = n - 1; k >= 0; k--\1", source)
    assert run_natively(source, tmp_path) != run_natively(reverse, tmp_path)


def test_what_a_domain_proves_holds_in_every_iteration():
    dice, proved = Dice(0), 0
    n, i, j = map(variable, "nij")
    calls = ({"n": 6}, {"n": 1}, {"n": 0})
    for _ in range(300):
        outer = Range(ZERO + dice.randint(0, 1), n - dice.randint(0, 2))
        inner = Range(dice.choice([ZERO, i, i + 1]), dice.choice([n - 1, i - 1, n - 1 - i]))
        form = sum((name * dice.randint(-1, 1) for name in (n, i, j)), ZERO + dice.randint(-2, 2))
        if Domain(calls).inside("i", outer).inside("j", inner).ordered(ZERO, form):
            proved += 1
            for sizes in calls:
                for row in range(outer.first.at(sizes), outer.last.at(sizes) + 1):
                    point = sizes | {"i": row}
                    columns = range(inner.first.at(point), inner.last.at(point) + 1)
                    assert all(form.at(point | {"j": column}) >= 0 for column in columns)
    assert 60 < proved < 240


def test_a_program_shrinks_to_one_statement():
    def divides(program):
        return " / " in format(program.body)

    programs = map(generate_nests, range(99))
    program = next(p for p in programs if divides(p) and len(format(p.body)) > 600)
    small = format(shrink(program, divides, tries=500).body)
    assert " / " in small
    assert small.count(";") == 1
