"""Source that compiles against glibc's headers compiles here, and prints the same."""

from pathlib import Path

import pytest

from cgra.arch.errors import InputError
from cgra.frontend import toolchain
from cgra.frontend.read import read_program
from cgra.frontend.toolchain import run_clang, source_header_flags
from cgra.sim.run import run_package
from tests.host.support import PROGRAMS, native_output, package_of, write

WRAPPERS = Path(toolchain.__file__).with_name("include")
C_HEADERS = sorted(
    str(path.relative_to(WRAPPERS)) for path in WRAPPERS.rglob("*.h") if "++" not in path.name
)


@pytest.mark.parametrize(
    ("name", "feature"),
    [
        ("glibc.c", "NOTHING"),
        ("glibc.c", "_GNU_SOURCE"),
        ("own_names.c", "NOTHING"),
        ("own_names.c", "_POSIX_SOURCE"),
    ],
)
def test_a_program_written_for_glibc(name, feature, tmp_path):
    path = tmp_path / name
    path.write_text(f"#define {feature}\n{(PROGRAMS / name).read_text()}")
    expected = native_output(path, tmp_path)
    assert expected
    assert run_package(package_of(path)).stdout == expected


def test_stdlib_alone_declares_the_sized_integers():
    text = "#include <stdlib.h>\nint8_t a; int16_t b; int32_t c; int64_t defined;"
    assert b"defined:" in run_clang([*source_header_flags(cxx=False), "-S", "-x", "c", "-"], text)


def test_cpp_written_for_glibc(tmp_path):
    path = tmp_path / "app.cpp"
    path.write_text(
        """
        #include <cmath>
        uint first = atoi("3") + M_PIl;
        #include <cstdio>
        static int pow10[] = {1, 10}, HUGE = 7;
        int main() { off64_t big = htobe16(1); printf("%d %ld", first * pow10[1] + HUGE, big); }"""
    )
    assert run_package(package_of(path)).stdout == native_output(path, tmp_path) == b"67 256"


@pytest.mark.parametrize("feature", ["NOTHING", "_GNU_SOURCE", "_XOPEN_SOURCE=500"])
@pytest.mark.parametrize("step", [1, -1])
def test_the_headers_agree_in_any_order(feature, step):
    text = "".join(f"#include <{name}>\n" for name in C_HEADERS[::step]) + "ssize_t defined;"
    flags = [*source_header_flags(cxx=False), f"-D{feature}", "-S", "-x", "c", "-"]
    assert b"defined:" in run_clang(flags, text)


def test_the_header_of_the_whole_cpp_library():
    text = '#include <bits/stdc++.h>\nextern "C" { std::map<uint, std::string> *defined; }'
    assert b"defined:" in run_clang([*source_header_flags(cxx=True), "-S", "-x", "c++", "-"], text)


def test_a_missing_header_is_named_with_its_line(tmp_path):
    with pytest.raises(InputError, match=r"app\.c:2:10: fatal error: 'absent\.h' file not found"):
        read_program([write(tmp_path, 'int x;\n#include "absent.h"')])
