"""With --function, what only the rest of the program needs may be undefined."""

import pytest

from cgra.arch.errors import InputError, RunError
from cgra.sim.run import run_package
from tests.host.support import package_of, write

PROGRAM = """#include <unistd.h>
void load_samples(int *to, int n), finish(void), (*volatile hook)(void) = finish;
extern int table[], limit;
int in[64], out[64];
void kernel(int n) {
  for (int i = 0; i < n; i++) out[i] = in[i] * 3 + 1;
  if (sizeof(int) == 3 || n * 0) finish();
}
int main(int count, char **words) {
  switch (words[1][0]) {
  case 'c': load_samples(in, 64); break;
  case 'p': hook(); break;
  case 'r': return table[1000000 * count];
  case 'w': limit = 1; break;
  case 's': write(1, table, 4); break;
  }
  kernel(64);
  printf("%d", out[7]);
}"""


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    return package_of(write(tmp_path_factory.mktemp("absent"), PROGRAM), function="kernel")


def test_a_run_that_reaches_nothing_undefined_succeeds(package):
    run = run_package(package, ["none"])
    assert (run.verified, run.stdout) == (True, b"1")


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (
            "call",
            r"^the program called load_samples, which no input defines, in main \(app\.c:11\)",
        ),
        ("pointer", r"called finish, which no input defines, in main \(app\.c:12\)"),
        ("read", r"^a read from \w+, in table, which no input defines, in main \(app\.c:13\)"),
        ("write", r"^a write to \w+, in limit, which no input defines, in main \(app\.c:14\)"),
        ("system", r"gave the system table, which no input defines, in main \(app\.c:15\)"),
    ],
)
def test_a_run_that_reaches_it_names_it_and_the_place(case, message, package):
    with pytest.raises(RunError, match=message):
        run_package(package, [case])


def test_without_a_function_each_is_an_error_at_its_line(tmp_path):
    with pytest.raises(InputError) as error:
        package_of(write(tmp_path, PROGRAM))
    assert {
        "app.c:11: undefined symbol load_samples in main",
        "app.c:13: undefined symbol table in main",
        "app.c:14: undefined symbol limit in main",
    } < set(str(error.value).splitlines())


def test_what_the_function_needs_is_an_error_and_nothing_else_is(tmp_path):
    text = """int direct(int), listed(int), unneeded(int);
        int (*handlers[])(int) = {listed};
        extern thread_local int own;
        int main(int n, char **) { return direct(n) + unneeded(n) + own; }
        [[gnu::noinline]] int helper(int n) { return direct(n); }
        int kernel(int n) { return helper(n) + handlers[0](n); }"""
    with pytest.raises(InputError) as error:
        package_of(write(tmp_path, text, "app.cpp"), function="kernel")
    *lines, advice = str(error.value).splitlines()
    assert {line.removeprefix(f"{tmp_path}/") for line in lines} == {
        "app.cpp:4: undefined symbol own in main",
        "app.cpp:5: undefined symbol direct(int) in helper",
        "app.cpp: undefined symbol listed(int)",
    }
    assert advice == "add the file that defines it to the inputs"
