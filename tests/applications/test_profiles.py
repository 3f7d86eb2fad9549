"""A profile from a run guides the compiler, and is refused if it is not this program's."""

import json

import pytest
from compiler.support import verified_run
from host.support import write

from cgra.arch.errors import InputError
from cgra.arch.loader import load_machine
from cgra.commands.compile import main
from cgra.driver.compile import compile_program
from cgra.driver.options import Options

PROGRAM = """int a[9000], b[9000];
__attribute__((noinline)) void kernel(int n, int few, int mode) {
    for (int i = 0; i < n; i++) a[i] = a[i] * 3 + i;
    if (mode) for (int i = 0; i < n; i++) b[i] = b[i] * 5 + i;
    for (int i = 0; i < few; i++) b[i] += a[i] >> 2;
}
int main(int argc, char **argv) { kernel(atoi(argv[1]), argc, argc > 2); printf("%d", b[1]); }
"""


@pytest.fixture
def profiled(tmp_path):
    source, profile = write(tmp_path, PROGRAM), tmp_path / "profile.json"
    flags = ["--arch=64pe", "--function=kernel", f"--write-profile={profile}", "--", "9000"]
    assert main([str(source), *flags]) == 0

    def compiled():
        options = Options("kernel", effort=0.1, profile=profile)
        return compile_program([source], load_machine("64pe"), options)

    return source, profile, compiled


def test_only_what_matters_is_mapped_and_other_runs_stay_right(profiled):
    source, _, compiled = profiled
    source.write_text(f"// A comment changes nothing.\n{source.read_text()}")
    compilation = compiled()
    assert {x["location"]: x["reason"] for x in compilation.report["loops"]} == {
        "app.c:3": None,
        "app.c:4": "in the profile it never runs",
        "app.c:5": "in the profile it is too short for a launch",
    }
    assert verified_run(compilation, 5000, "other")["launches"] == 1


def test_a_profile_of_another_program_is_refused(profiled):
    source, _, compiled = profiled
    source.write_text(source.read_text().replace("* 3", "* 7"))
    with pytest.raises(InputError, match=r"profile\.json: a profile of another program"):
        compiled()


def test_a_damaged_profile_is_refused(profiled):
    _, profile, compiled = profiled
    whole = json.loads(profile.read_text())
    profile.write_text("{\n,}")
    with pytest.raises(InputError, match=r"profile\.json:2:1: not JSON"):
        compiled()
    for text in "[]", json.dumps(whole | {"schema": 2}), json.dumps(whole | {"runs": [1]}):
        profile.write_text(text)
        with pytest.raises(InputError, match=r"profile\.json: not a profile"):
            compiled()
