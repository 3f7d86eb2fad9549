"""cgra-cc up to the object file."""

import io
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from builds.kit import cc, linked, objects, write

from cgra.commands import cxx
from cgra.frontend.command_line import File, expand_responses, parse_command_line

MAIN = "int main(void) { return 0; }\n"


def test_a_command_line_is_sorted():
    line = parse_command_line(
        [
            "-O3",
            "-march=native",
            "-mavx2",
            "-Iinc",
            "-D",
            "N=2",
            "-include",
            "c.h",
            "-fPIC",
            "-fwrapv",
            "-Wp,-MD,a.d",
            "--arch",
            "64pe",
            "a.c",
            "-xc++",
            "b",
            "-x",
            "none",
            "-Wl,--wrap,f",
            "-lm",
            "-S",
            "-c",
            "-oout",
        ]
    )
    assert line.flags == [("-I", "inc"), ("-D", "N=2"), ("-include", "c.h"), ("-fwrapv",)]
    assert line.dependencies == [("-MD",), ("-MF", "a.d")]
    assert line.linked == [File("a.c"), File("b", "c++"), "--wrap", "f", "-l", "m"]
    assert (line.stage, line.output, line.optimises) == ("-S", "out", True)
    assert (line.own, line.ignored) == (["--arch=64pe"], ["-mavx2"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_response_files_nest_and_quote(encoding, end):
    Path("a.rsp").write_bytes(f'"-DS=é b" \\{end}@b.rsp{end}x\\ y.c{end}'.encode(encoding))
    write({"b.rsp": "'-DT=\"t\"'"})
    assert expand_responses(["-c", "@a.rsp"]) == ["-c", "-DS=é b", '-DT="t"', "x y.c"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "no input files"),
        ("a.c -o", "-o: its value is missing"),
        ("-c a.c -o a.c", "it is also an input"),
        ("-c a.c b.c -o a.o", "one file for each input"),
        ("-c a.txt", "say which with -x"),
        ("-c b.c", r"b\.c:1:1: error: unknown type name 'oops'"),
        ("-c a.c -fno-such-thing", "unknown argument"),
        ("-c a.c -m32", "64-bit pointers"),
        ("-c a.c -fsanitize=address", "no sanitizers"),
        ("-c x86.c", r"x86\.c.*\n?.*unrecognized instruction"),
        ("-c x86.s", "the host is RISC-V"),
        ("@none", "none: cannot read"),
        ("@self", "one names itself"),
        ("@open", "open: not a list of arguments: no closing quotation"),
    ],
)
def test_a_bad_command_is_refused_and_writes_nothing(line, message, capfd):
    write({"a.c": MAIN, "b.c": "oops x;", "self": "@self", "open": '"a.c', "x86.s": "cpuid\n"})
    write({"x86.c": 'void f(void) { __asm__("cpuid"); }'})
    before = set(Path().iterdir())
    cc(line, status=2)
    assert re.search(message, capfd.readouterr().err)
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize(
    ("flags", "rule", "target"),
    [
        ("-c -MMD", "a.d", "a.o"),
        ("-c -MMD -o out/b.o", "out/b.d", "out/b.o"),
        ("-c -MMD -MP -MT t -MF r", "r", "t"),
        ("-MM -o r", "r", "a.o"),
    ],
)
def test_rules_name_the_object_and_its_headers(flags, rule, target):
    write({"src/a.c": '#include "h.h"\n', "out/h.h": ""})
    cc(f"{flags} -Iout src/a.c")
    assert Path(rule).read_text().startswith(f"{target}: src/a.c out/h.h\n")


def test_standard_input_is_preprocessed(capfd, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"N __riscv_xlen _OPENMP M\n")))
    cc("-E -P -DN=3 -DM -UM -fopenmp -")
    assert capfd.readouterr().out.split() == ["3", "64", "201511", "M"]


def test_warnings_show_once_and_can_be_errors(capfd):
    write({"a.c": "int f(void) { int unused; return g(); }"})
    cc("-Wall -c a.c")
    assert capfd.readouterr().err.count("warning: unused variable") == 1
    cc("-Werror -c a.c", status=2)


def test_the_math_macros_are_c89():
    source = (
        "#define _GNU_SOURCE\n#include <math.h>\nint f(double x) { return isnan(x) || isinf(x); }\n"
    )
    objects({"a.c": source}, "-std=c89 -pedantic -Werror")
    assert "fpclass" in linked("a.o")["a.o"]


def test_only_an_optimised_build_aliases_by_type():
    write({"a.c": "int f(int *p) { return *p; }"})
    cc("-O2 -S a.c -o fast.s")
    cc("-S a.c")
    cc("-c fast.s a.s")
    assert "!tbaa" in linked("fast.o")["fast.o"] and "!tbaa" not in linked("a.o")["a.o"]


def test_pragmas_and_their_notes_stay_in_the_object():
    loop = "#pragma omp parallel for\nfor (int i = 0; i < 9; i++) a[i] = 0;"
    objects({"a.c": f"void f(int *a) {{\n#pragma acc kernels\n;\n{loop}\n}}"})
    text = linked("a.o")["a.o"]
    assert "cgra.loop.parallel" in text and "a.c:2: `#pragma acc kernels` is ignored" in text


def test_the_cxx_driver_reads_c_as_cxx():
    write({"a.c": "int f(int) { return 0; }"})
    assert cxx.main(["-c", "a.c"]) == 0
    assert "@_Z1fi(" in linked("a.o")["a.o"]


def test_a_precompiled_header_is_used():
    write({"h.h": "enum { N = 77 };\n", "a.c": "int f(void) { return N; }"})
    cc("-x c-header h.h -o h.pch")
    cc("-include-pch h.pch -c a.c")
    assert "ret i32 77" in linked("a.o")["a.o"]


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("--version", r"clang version 22\.\S+ \(cgra-cc "),
        ("-dumpmachine", "riscv64-"),
        ("-Wl,--version", "LLD 22"),
    ],
)
def test_it_says_what_it_is(line, answer, capfd):
    cc(line)
    assert re.match(answer, capfd.readouterr().out)


def test_a_response_file_reaches_clang_in_an_ascii_locale():
    Path("a.rsp").write_bytes("-E -P -DS='\"é\"' a.c".encode())
    write({"a.c": "S\n"})
    command = [sys.executable, "-c", "from cgra.commands.cc import main; main(['@a.rsp'])"]
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert subprocess.check_output(command, env=ascii_only).strip() == '"é"'.encode()


def test_compiling_imports_nothing_heavy():
    write({"a.c": MAIN})
    code = "import sys; from cgra.commands.cc import main; main(['-c', 'a.c']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert Path("a.o").exists()
    assert not {"numpy", "llvmlite", "pydantic", "networkx", "elftools"} & set(loaded)
