"""Whole programs print on the host what their native builds print."""

import csv

import pytest

from cgra.sim.run import run_package
from tests.host.support import PROGRAMS, ROOT, SHIPPED, foreign_ir, native_output, package_of, write

with (ROOT / "apps/workloads/baseline.tsv").open() as table:
    MEASURED = {row[0]: row[1] for row in csv.reader(table, delimiter="\t")}

DIALECTS = [
    ("clang-14", "x86_64", "-O0", ".ll"),
    ("clang-19", "x86_64", "-O2", ".ll"),
    ("clang-14", "aarch64", "-O2", ".bc"),
    ("clang-19", "aarch64", "-O0", ".ll"),
    ("clang-14", "riscv64", "-O3", ".ll"),
    ("clang-19", "riscv64", "-O1", ".bc"),
    ("clang-14", "x86_64", "-O3", ".ll"),
]


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_a_shipped_program_from_c(path, tmp_path):
    run = run_package(package_of(path, function="kernel"))
    assert run.verified
    assert run.stdout == native_output(path, tmp_path)
    if path.stem in MEASURED:  # counted independently, by another emulator
        assert run.report["baseline_cycles"] == int(MEASURED[path.stem])


@pytest.mark.parametrize("number", range(0, len(SHIPPED), 4))
def test_a_shipped_program_from_foreign_ir(number, tmp_path):
    clang, target, level, suffix = DIALECTS[number % len(DIALECTS)]
    path = SHIPPED[number]
    module = foreign_ir(path, tmp_path / f"app{suffix}", clang, level, "-g", target=target)
    assert run_package(package_of(module)).stdout == native_output(path, tmp_path)


@pytest.fixture(scope="module")
def library_output(tmp_path_factory):
    return native_output(PROGRAMS / "library.c", tmp_path_factory.mktemp("native"))


def test_the_awkward_parts_of_c(library_output):
    run = run_package(package_of(PROGRAMS / "library.c"))
    assert (run.stdout, run.report["exit_status"]) == (library_output, 3)


@pytest.mark.parametrize(("clang", "target", "level", "suffix"), DIALECTS)
def test_the_awkward_parts_of_c_from_ir(clang, target, level, suffix, library_output, tmp_path):
    hardening = ("-D_FORTIFY_SOURCE=2", "-D_GNU_SOURCE", "-fstack-protector-all")
    module = tmp_path / f"app{suffix}"
    foreign_ir(PROGRAMS / "library.c", module, clang, level, *hardening, target=target)
    assert run_package(package_of(module)).stdout == library_output


@pytest.mark.parametrize("flags", [("clang-14", "-O0"), ("clang-19", "-O2", "-g")])
def test_cpp_from_ir_made_with_another_library(flags, tmp_path):
    path = PROGRAMS / "containers.cpp"
    run = run_package(package_of(foreign_ir(path, tmp_path / "app.ll", *flags), function="energy"))
    assert run.stdout == native_output(path, tmp_path)
    assert run.report["calls"] == 1


def test_cpp_with_streams_and_an_exception_out_of_the_measured_function(tmp_path):
    path = PROGRAMS / "streams.cpp"
    run = run_package(package_of(path, function="kernel"), stdin=b"a b a")
    assert run.stdout == native_output(path, tmp_path, b"a b a")
    assert run.report["cycles"] < 1_000_000  # main then counts that far


def test_constant_expressions_that_llvm_has_dropped(tmp_path):
    text = """
        int a[4], b[4];
        int main(void) {
          printf("%d %d %g\\n", (int)((uintptr_t)a >> 40), (a < b) != (b < a),
                 (double)((uintptr_t)b % 2));
        }"""
    module = foreign_ir(write(tmp_path, text), tmp_path / "app.ll", "clang-14", "-O2", "-g")
    assert " lshr (" in module.read_text()
    assert run_package(package_of(module)).stdout == b"0 1 0\n"


@pytest.mark.parametrize(("target", "printed"), [("x86_64", b"-56"), ("aarch64", b"200")])
def test_ir_keeps_the_char_of_its_target(target, printed, tmp_path):
    path = write(tmp_path, 'int main(int n, char **v) { printf("%d", (char)(199 + n)); }')
    module = foreign_ir(path, tmp_path / "app.ll", "clang-19", target=target)
    assert run_package(package_of(module)).stdout == printed
    assert run_package(package_of(path)).stdout == b"-56"


def test_only_the_baseline_fuses_multiply_and_add(tmp_path):
    text = """
        volatile double x = 1 + 0x1p-30, y = 1 - 0x1p-30, z = -1;
        int main(void) { printf("%a", x * y + z); }"""
    package = package_of(write(tmp_path, text))
    fused = type(package)(package.machine, package.baseline, package.baseline)
    assert run_package(package).stdout == b"0x0p+0"
    assert run_package(fused).stdout == b"-0x1p-60"
    fast = foreign_ir(tmp_path / "app.c", tmp_path / "app.ll", "clang-19", "-O2", "-ffast-math")
    assert run_package(package_of(fast)).stdout == b"0x0p+0"


def test_the_allocator_and_block_moves_under_random_use(tmp_path):
    path = PROGRAMS / "churn.c"
    assert run_package(package_of(path)).stdout == native_output(path, tmp_path)


def test_builds_repeat_byte_for_byte():
    first, second = (package_of(PROGRAMS / "library.c") for _ in range(2))
    assert (first.host, first.baseline) == (second.host, second.baseline)
