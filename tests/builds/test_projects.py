"""Projects of our own, built by Make and CMake and executed as their tests would."""

import json
import os
import subprocess
import sysconfig
from pathlib import Path

import pytest
from builds.kit import cc, shell, write
from host.support import HEADERS, need

import cgra

SOURCES = {
    "include/scale.h": "void scale(int *a, int n, int by);\n",
    "scale.c": '#include "scale.h"\n'
    "void scale(int *a, int n, int by) { for (int i = 0; i < n; i++) a[i] = a[i] * by + i; }\n",
    "data.txt": "3\n",
    "main.c": """#include <math.h>
#include <stdio.h>
#include "scale.h"
int a[4096] = {[4095] = 5};
int main(int argc, char **argv) {
  int by;
  if (fscanf(fopen(DATA, "r"), "%d", &by) != 1) return 1;
  scale(a, 4096, by);
  printf("%d %g\\n", a[4095], cbrt(by * 9));
  return argc - 1;
}
""",
}
MAKEFILE = """CFLAGS = -O3 -std=gnu99 -Wall -Werror -march=native -Iinclude -MMD -DDATA='"data.txt"'
test: app
\t./app > out.txt
app: main.o libscale.a
\t$(CC) -o $@ main.o -L. -lscale -lm
libscale.a: scale.o
\t$(AR) rc $@ $^ && ranlib $@
"""
CMAKE_LISTS = """cmake_minimum_required(VERSION 3.16)
project(scale C)
include(CheckFunctionExists)
include(CheckCCompilerFlag)
check_function_exists(no_such_function HAS_MISSING)
check_c_compiler_flag(-mavx2 HAS_AVX)
file(WRITE ${CMAKE_BINARY_DIR}/found
  "${CMAKE_C_COMPILER_ID},${CMAKE_SIZEOF_VOID_P},${HAS_MISSING},${HAS_AVX}")
add_library(scale SHARED scale.c)
target_include_directories(scale PUBLIC include)
add_executable(app main.c)
target_compile_definitions(app PRIVATE DATA="${CMAKE_SOURCE_DIR}/data.txt")
target_link_libraries(app scale m)
enable_testing()
add_test(NAME app COMMAND app)
set_tests_properties(app PROPERTIES PASS_REGULAR_EXPRESSION "^4110 3")
"""


@pytest.fixture
def measured(monkeypatch):
    """Builds use cgra-cc. Gives the figures of the last program that they executed."""
    write(SOURCES)
    report, compiler = Path("run.json").absolute(), Path(sysconfig.get_path("scripts"), "cgra-cc")
    monkeypatch.setenv("CC", f"{compiler} --arch 16pe --effort 0.05")
    monkeypatch.setenv("CGRA_SIM_FLAGS", f"--report {report}")
    monkeypatch.delenv("MAKEFLAGS", raising=False)
    return lambda: json.loads(report.read_text())["run"]


def test_make_builds_and_tests(measured):
    write({"Makefile": MAKEFILE})
    shell(need("make"))
    assert Path("out.txt").read_text() == "4110 3\n"
    assert measured()["verified"] and measured()["launches"] == 1


def test_cmake_configures_builds_and_tests(measured):
    write({"CMakeLists.txt": CMAKE_LISTS})
    shell(f"{need('cmake')} -B build -DCMAKE_EXPORT_COMPILE_COMMANDS=ON")
    assert Path("build/found").read_text() == "Clang,8,,"
    shell("cmake --build build && ctest --test-dir build")
    assert measured()["verified"] and measured()["launches"] == 1
    program = cgra.compile("build/compile_commands.json", "16pe", effort=0.05)
    program.allow_read = ["."]
    assert program.run().stdout == b"4110 3\n"


def test_an_executable_has_the_programs_status_and_output_alone():
    body = 'if (argc > 3) abort(); printf("%s|", argv[1]); return argc;'
    write({"a.c": f"{HEADERS}int main(int argc, char **argv) {{ {body} }}"})
    cc("a.c -o 'my app'")
    environment = os.environ | {"PATH": "/usr/bin:/bin"}
    run = subprocess.run(["./my app", "* $x", "--help"], capture_output=True, env=environment)
    assert (run.returncode, run.stdout, run.stderr) == (3, b"* $x|", b"")
    run = subprocess.run(["./my app", "1", "2", "3"], capture_output=True)
    assert run.returncode == 125 and b"aborted" in run.stderr
