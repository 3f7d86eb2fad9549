"""Which loops only repeat their work."""

import re
import subprocess

from nests.forms import source_of

from cgra.analysis.repeats import refuse_repeats
from cgra.frontend.read import read_program
from cgra.lift.structure import nest_of
from cgra.llvm.reader import read_module
from cgra.llvm.sites import find_sites
from cgra.nest.tree import Unsupported

SOURCE = source_of("repeats")


def refusals(path):
    """By function, the reason why its largest nest stays on the host."""
    found = {}
    for site in find_sites(read_module(read_program([path]).clean)):
        nest = nest_of(site)
        try:
            refuse_repeats(nest)
        except Unsupported as reason:
            found[site.function] = str(reason)
    return found


def test_repeats_are_told_from_loops_that_resemble_them():
    found = refusals(SOURCE)
    assert set(found) == set(re.findall(r"LOOP (repeat_\w+)", SOURCE.read_text()))
    assert found["repeat_map"] == "it only repeats the same work, and the host runs every repeat"
    assert re.match(r"the loop at repeats.c:\d+ inside it only repeats", found["repeat_inside"])


def test_so_are_those_around_vector_loops(tmp_path):
    path = tmp_path / "repeats.ll"
    flags = ["-O2", "-fno-math-errno", "-S", "-emit-llvm"]
    subprocess.run(["clang-19", *flags, SOURCE, "-o", path], check=True)
    assert set(refusals(path)) == set(re.findall(r"LOOP (repeat_\w+)", SOURCE.read_text()))


def test_an_update_by_an_operation_of_one_operand_is_no_total(tmp_path):
    updates = ("-a[i]", "__builtin_floor(a[i])")
    loops = "for (int t = 0; t < n; t++) for (int i = 0; i < n; i++)"
    path = tmp_path / "updates.c"
    path.write_text(
        "".join(
            f"void update{k}(int n, double *a) {{ {loops} a[i] = {update}; }}\n"
            for k, update in enumerate(updates)
        )
    )
    assert refusals(path) == {}
