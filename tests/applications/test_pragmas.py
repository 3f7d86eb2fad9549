"""Which pragmas are promises, and which get a note."""

import shutil

import pytest
from applications.support import PROGRAMS, built
from compiler.support import ROOT, array_loops, compiled, verified_run
from host.support import foreign_ir, write

from cgra.frontend.read import read_program
from cgra.llvm.loop_marks import PARALLEL, REGROUP, SIMD

LOOP = "for (int i = 0; i < n; i++) sum += b[p[i]] += 1;"


def test_openmp_loops_are_spread_from_source_and_from_ir(tmp_path):
    shutil.copy(ROOT / "cgra/frontend/include/omp.h", tmp_path)
    flags = "-O2", "-fopenmp", f"-I{tmp_path}"
    ir = foreign_ir(PROGRAMS / "promises.c", tmp_path / "app.ll", "clang-19", *flags)
    for compilation in built("promises.c"), compiled(ir, "1024pe", effort=0.1):
        assert verified_run(compilation)["speedup"] > 5
        assert sum(loop["clusters"] >= 4 for loop in array_loops(compilation)) == 2
        assert "notes" not in compilation.report


@pytest.mark.parametrize(
    ("pragma", "marks", "note"),
    [
        ("omp parallel for reduction(+ : sum)", {PARALLEL, REGROUP}, None),
        ("omp \\\r\n simd private(n)", {SIMD}, None),
        ("GCC ivdep", {SIMD}, None),
        ("omp simd safelen(4)", set(), "it limits the distance"),
        ("omp for", set(), "write `omp parallel for`"),
        ("omp parallel for private(shared)", set(), "a private copy of a global"),
        ('omp parallel for\n_Pragma("omp atomic")', set(), "locks, atomic or ordered sections"),
        ("omp barrier", set(), "is ignored: there is one thread"),
        ("acc kernels", set(), "`#pragma acc kernels` is ignored"),
    ],
)
def test_a_pragma_is_a_promise_or_gets_a_note(tmp_path, pragma, marks, note):
    text = f"int shared;\nfloat f(int n, int *p, float *b, float sum) {{\n#pragma {pragma}\n{LOOP}"
    source = read_program([write(tmp_path, f"{text}\nreturn sum + shared; }}")], function="f")
    assert {mark for mark in (PARALLEL, REGROUP, SIMD) if f'"{mark}"' in source.clean} == marks
    assert note in source.notes[0] and "app.c:3" in source.notes[0] if note else not source.notes
