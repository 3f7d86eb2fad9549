"""Test programs as clean IR, read from C or from what a compiler makes of it."""

import functools
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from nests.interpreter import nests_in

from cgra.frontend.read import read_program
from cgra.nest.tree import Load, Loop, Store
from cgra.nest.value import FALSE, TRUE
from cgra.passes.pipeline import normalize

ROOT = Path(__file__).parents[2]
FOLDERS = ("tests/nests/programs", "tests/hazards", "apps/workloads", "apps/branchy")


def source_of(name):
    return next(path for folder in FOLDERS if (path := ROOT / folder / f"{name}.c").exists())


@functools.cache
def clean(name, form=""):
    """`form` is a compiler's command, such as "clang-19 -O2"."""
    if not form:
        return read_program([source_of(name)], function="kernel").clean
    if not shutil.which(form.split()[0]):
        pytest.skip(f"needs {form.split()[0]}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"{name}.ll")
        subprocess.run([*form.split(), "-S", "-emit-llvm", source_of(name), "-o", path], check=True)
        return read_program([path], function="kernel").clean


@functools.cache
def lifted(name, form=""):
    return [nest for _, nest in nests_in(clean(name, form))[1]]


def nest(name, function="kernel", form="", optimistic=True, disabled=()):
    """The function's first nest, normalized."""
    first = next(each for each in lifted(name, form) if each.function == function)
    return normalize(first, optimistic, frozenset(disabled))


def shape(loop):
    """Like "for(1s for+1(2l))": loads, stores and inner loops. After `for` comes ? for a guard,
    ! for an exit, ~ for no count, and + with the number of carried values."""
    marks = "?" * (loop.guard is not TRUE) + "!" * (loop.exit is not FALSE)
    marks += "~" * (loop.count is None) + (f"+{len(loop.carried)}" if loop.carried else "")
    counts = [(sum(isinstance(x, kind) for x in loop.body), kind) for kind in (Load, Store)]
    parts = [f"{count}{kind.__name__[0].lower()}" for count, kind in counts if count]
    parts += [shape(each) for each in loop.body if isinstance(each, Loop)]
    return f"for{marks}({' '.join(parts)})"
