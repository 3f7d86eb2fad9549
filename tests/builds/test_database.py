"""cgra-compile on a compile_commands.json."""

import json
from pathlib import Path

import pytest
from builds.kit import linked, write

from cgra.arch.errors import InputError

DATABASE = "build/compile_commands.json"
FILES = {
    "app.c": "int f(void); int main(void) { return f(); }",
    "tool.c": "int main(void) { return TOOL; }",
    "f.c": '#include "n.h"\nint f(void) { return N + sizeof TEXT; }',
    "inc/n.h": "#ifndef N\n#define N 700\n#endif\n",
    "build/flags.rsp": "-I../inc",
    "starts.c": "__attribute__((constructor)) static void start(void) {}",
    "broken.c": "#include <immintrin.h>\n",
}
F = r'ccache /usr/bin/gcc @flags.rsp -DTEXT="\"a b\"" -O2 -mavx2 -fconserve-stack -MD -c ../f.c'


def database(*entries):
    write(FILES)
    listed = [
        {"directory": str(Path("build").absolute()), "file": f"../{name}"}
        | ({"command": F} if name == "f.c" else {"arguments": ["cc", "-c", f"../{name}"]})
        | fields
        for name, fields in ((x, {}) if isinstance(x, str) else x for x in entries)
    ]
    write({DATABASE: json.dumps(listed)})


def test_each_file_has_its_own_flags_and_the_build_is_left_alone():
    database("app.c", "f.c", "f.c", "starts.c", "solver.f90")
    before = set(Path().rglob("*"))
    modules = linked(DATABASE)
    assert list(modules) == ["app.c", "f.c", "starts.c"]
    assert "ret i32 704" in modules["f.c"] and "clang has no -fconserve-stack" in modules["f.c"]
    assert "solver.f90 is left out" in modules["app.c"] and "several" not in modules["app.c"]
    assert set(Path().rglob("*")) == before
    assert "ret i32 5" in linked(DATABASE, defines=["N=1"])["f.c"]


def test_one_of_several_programs_is_chosen_by_its_file():
    database("app.c", "f.c", "starts.c", ("tool.c", {"arguments": ["cc", "-DTOOL=9", "../tool.c"]}))
    with pytest.raises(InputError, match=r"main is defined in app\.c, tool\.c; add the one"):
        linked(DATABASE)
    modules = linked(DATABASE, "tool.c")
    assert list(modules) == ["tool.c"] and "ret i32 9" in modules["tool.c"]
    assert "starts.c is left out, with its constructors" in modules["tool.c"]
    assert list(linked(DATABASE, "f.c")) == ["f.c"]


def test_a_library_is_taken_whole_and_a_file_once():
    database("f.c", ("f.c", {"command": f"{F} -DN=2"}))
    assert "ret i32 704" in (text := linked(DATABASE)["f.c"])
    assert "f.c is compiled in several ways" in text


def test_a_file_that_does_not_compile_matters_unless_the_program_is_named():
    database("app.c", "f.c", "broken.c")
    with pytest.raises(InputError, match="only meant to be used on x86"):
        linked(DATABASE)
    assert "broken.c is left out: " in linked(DATABASE, "app.c")["app.c"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[\n{,}]", r":2:2: not JSON"),
        ("{}", "not a compilation database: Input should be a valid list"),
        ("[]", "it lists no file"),
        ("[" * 100_000, "not a compilation database"),
        ('[{"directory": "."}]', "entry 1: file: Field required"),
        ('[{"directory": ".", "file": "a.c"}]', "entry 1: it has neither"),
        ('[{"directory": "gone", "file": "a.c", "command": "cc a.c"}]', "there is no folder gone"),
        ('[{"directory": ".", "file": "a.c", "command": "cc \'a.c"}]', "no closing quotation"),
        ('[{"directory": ".", "file": "a\\u0000", "command": "cc"}]', "no file name"),
        ('[{"directory": ".", "file": "a.c", "command": "cl.exe /c a.c"}]', "Microsoft's"),
        ('[{"directory": ".", "file": "a.c", "command": "cc\\u00a0-DN=1 a.c"}]', "no-break space"),
    ],
    ids=range(11),
)
def test_a_bad_database_is_refused(text, message):
    write({"db.json": text})
    with pytest.raises(InputError, match=rf"^db\.json.*{message}"):
        linked("db.json")
