"""cgra-translate --to."""

import pytest
from translate.kit import needs_x86, run

from cgra.commands.translate import main

PRODUCT = """
#include <stdio.h>
enum { N = 128 };
double a[N * N], b[N * N], c[N * N];
int main(void) {
  for (int i = 0; i < N * N; i++) a[i] = i % 13 * 0.25, b[i] = i % 7 * 0.1;
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++) {
      double sum = 0;
      for (int k = 0; k < N; k++) sum += a[i * N + k] * b[k * N + j];
      c[i * N + j] = sum;
    }
  unsigned __int128 wide = (unsigned __int128)c[777] << 90;
  printf("%a %lu\\n", c[N * N - 1], (unsigned long)(wide / (long)c[5]));
}
"""
SCALE = "void scale(int n, float *x) { for (int i = 0; i < n; i++) x[i] *= BY; }"


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scale.c").write_text(SCALE)


@needs_x86
def test_a_stripped_executable_becomes_a_parallel_one(tmp_path, capsys):
    (tmp_path / "app.c").write_text(PRODUCT)
    run("gcc", "-O2", "-s", "app.c", "-o", "app")
    assert main(["app", "--to", "native", "-o", "faster"]) == 0
    assert capsys.readouterr().err.count("threads, GPU") == 2
    assert run("./faster") == run("./app")


def test_part_of_a_program_becomes_c_or_ptx(capsys):
    assert main(["scale.c", "-DBY=3", "--to", "C"]) == 0
    out, err = capsys.readouterr()
    assert "#pragma omp parallel for simd" in out and "x[i] = x[i] * 3.0f;" in out
    assert err.splitlines()[1].split() == ["scale", "scale.c:1", "threads"]
    assert main(["--to", "ptx", "scale.c", "-DBY=3"]) == 0
    assert "// Parameters: n, x.\n.visible .entry" in capsys.readouterr().out


def test_a_file_name_stays_text(tmp_path, capsys):
    (tmp_path / "a.c").write_text(f'#line 1 "x{{0}}*\\\\/\\n.c"\n{SCALE}')
    for form in ("c", "ptx"):
        assert main(["a.c", "-DBY=3", "--to", form]) == 0
        assert "\n.c" not in "".join(capsys.readouterr())


def test_the_math_library_needs_the_extra_for_a_kernel(monkeypatch, capsys):
    monkeypatch.setattr("cgra.parallel.back_ends.libdevice", lambda: None)
    assert main(["scale.c", "-DBY=__builtin_expf(x[i])", "--to", "ptx"]) == 0
    assert "pip install 'cgra[gpu]'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "text", "flags", "message"),
    [
        ("a.c", "int f(void) { return 0; }", "--to native", "an executable needs a main"),
        ("a.c", "int g(void); int main(void) { return g(); }", "--to native", "symbol: g"),
        ("a.c", "int main(void) {}", "--to native -lnone", "libnone.so; name its folder"),
        ("a.c", "int main(void) {}", "", "give --to c, ptx or native"),
        ("a.c", "int main(void) {}", "--to c --function main", "--function is for machine code"),
        ("a.cpp", "int main() {}", "--to c", "build it, and pass the executable"),
        ("a.ll", 'target triple = "aarch64-linux-gnu"', "--to c", "--target=x86_64-linux-gnu"),
    ],
)
def test_refusals(name, text, flags, message, tmp_path, capsys):
    (tmp_path / name).write_text(text)
    assert main([name, *flags.split(), "-o", "out"]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
