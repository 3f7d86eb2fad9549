"""cgra-compile and cgra-sim, as a user meets them."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from compiler.support import ROOT, array_loops, compiled, verified_run

from cgra.arch.context import word_layout
from cgra.arch.encoding import decode_configuration
from cgra.arch.errors import InputError
from cgra.arch.fabric import build_fabric
from cgra.arch.ops import OPS
from cgra.arch.package import package_from_bytes, package_to_bytes
from cgra.commands import compile as compile_command
from cgra.commands import sim as sim_command
from cgra.sim.run import run_package

VECADD = ROOT / "apps/workloads/vecadd.c"
TOOLS = Path(sys.executable).parent

SUM = """
#include <stdio.h>
#include <stdlib.h>
__attribute__((noinline)) %s kernel(int n, const %s *a) {
  %s sum = 0;
  for (int i = 0; i < n; i++) sum += %s;
  return sum;
}
int main(void) {
  %s *a = calloc(20000, sizeof *a);
  for (int i = 0; i < 20000; i++) a[i] = i %% 7 + 1;
  printf("%%d\\n", kernel(20000, a) > 0);
}
"""


def sum_program(folder, type_, term):
    path = folder / "sum.c"
    path.write_text(SUM % (type_, type_, type_, term, type_))
    return path


def test_a_package_runs_elsewhere_without_its_source(tmp_path):
    here, there = tmp_path / "here", tmp_path / "there"
    here.mkdir()
    there.mkdir()
    shutil.copy(ROOT / "apps/demo/gemm.ll", here / "app.ll")
    command = [TOOLS / "cgra-compile", "app.ll", "--arch", ROOT / "arch/1024pe.yaml"]
    subprocess.run([*command, "--function", "kernel", "--effort", "0.1"], cwd=here, check=True)
    shutil.move(here / "app.cgra", there)
    shutil.rmtree(here)
    command = [TOOLS / "cgra-sim", "app.cgra", "--report", "report.json"]
    done = subprocess.run(command, cwd=there, check=True, capture_output=True, text=True)
    report = json.loads((there / "report.json").read_text())
    assert done.stdout.startswith("c ")
    assert report["run"]["verified"]
    assert report["run"]["speedup"] > 400
    assert report["loops"][0]["status"] == "array"


def test_the_same_input_gives_the_same_bytes(tmp_path):
    source = ROOT / "apps/workloads/jacobi2d.c"
    arguments = [str(source), "--arch", "64pe", "--function", "kernel", "--effort", "0.25", "-o"]
    subprocess.run([TOOLS / "cgra-compile", *arguments, tmp_path / "a.cgra"], check=True)
    compiled(VECADD)  # what was compiled before in a process must not matter
    assert compile_command.main([*arguments, str(tmp_path / "b.cgra")]) == 0
    assert (tmp_path / "a.cgra").read_bytes() == (tmp_path / "b.cgra").read_bytes()


def test_a_flipped_context_bit_fails_verification():
    package = compiled(VECADD).package
    fabric = build_fabric(package.machine)
    image = next(each for each in package.images if each.kind == "configuration")
    configuration = decode_configuration(image.bits, fabric)
    field = word_layout(fabric, is_pe=True).fields.index("op")
    for flipped in _single_flips(image.bits):
        images = tuple(replace(x, bits=flipped) if x is image else x for x in package.images)
        if _only_an_opcode_differs(flipped, configuration, fabric, field):
            tampered = package_from_bytes(package_to_bytes(replace(package, images=images)))
            assert not run_package(tampered).verified
            return
    pytest.fail("no single bit turns the addition into another operation")


def _single_flips(bits):
    for position in range(8 * len(bits)):
        yield (int.from_bytes(bits, "little") ^ 1 << position).to_bytes(len(bits), "little")


def _only_an_opcode_differs(bits, original, fabric, field):
    try:
        tiles = decode_configuration(bits, fabric).tiles
    except InputError:
        return False
    harmful = [
        (OPS["add32"].code, OPS[name].code) for name in ("sub32", "sub", "xor", "shl32", "rotl")
    ]
    changed = [(a, b) for a, b in zip(original.tiles, tiles, strict=False) if a != b]
    return bool(changed) and all(
        (a.words[0][field], b.words[0][field]) in harmful for a, b in changed
    )


def test_an_elementwise_product_runs_at_ii_1(tmp_path):
    source = tmp_path / "product.c"
    source.write_text(
        "void kernel(int n, int *a, int *b, int *c) {\n"
        "  for (int i = 0; i < n; i++) c[i] = a[i] * b[i];\n}\n"
    )
    (loop,) = array_loops(compiled(source, disable="split"))
    assert (loop["ii"], loop["ops"], loop["location"]) == (1, 4, "product.c:2")


def test_a_missing_operation_is_named(tmp_path):
    source = sum_program(tmp_path, "int", "1000 / a[i]")
    (loop,) = compiled(source, overrides=("pe_types.divider.where=0",)).report["loops"]
    assert loop["status"] == "host"
    assert "sdiv" in loop["reason"]


def test_float_sums_keep_their_order_unless_asked(tmp_path):
    source = sum_program(tmp_path, "float", "a[i] * 0.1f")
    strict, loose = compiled(source), compiled(source, reassociate=True)
    assert (strict.package.tolerance, array_loops(strict)[0]["copies"]) == (0, 1)
    assert loose.package.tolerance > 0
    assert verified_run(loose)["speedup"] > 10 * verified_run(strict)["speedup"]


def test_the_ii_can_be_pinned():
    compilation = compiled(VECADD, ii=3)
    assert array_loops(compilation)[0]["ii"] == 3
    assert verified_run(compilation)["launches"] == 1


def test_an_exported_mapping_imports_and_runs(tmp_path, capfd):
    common = [str(VECADD), "--arch", "16pe", "--function", "kernel", "-o", str(tmp_path / "a.cgra")]
    mapping = str(tmp_path / "mapping.json")
    assert compile_command.main([*common, "--export-mapping", mapping, "--explain"]) == 0
    assert "do not overlap" in capfd.readouterr().err
    assert compile_command.main([*common, "--import-mapping", mapping, "--run"]) == 0
    assert "verified" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.ll"], "missing.ll"),
        (["broken.ll"], "broken.ll:2"),
        ([VECADD, "-o", "no/such/folder/app.cgra"], "cannot write"),
        ([VECADD, "--disable", "splitt"], "did you mean split?"),
        ([VECADD, "--function", "kernel", "--loop", "vecadd.c:99"], "there are vecadd.c:5"),
        ([VECADD, "graph.dot"], "cannot be linked"),
    ],
)
def test_bad_input_exits_2_with_one_message(arguments, message, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    Path("broken.ll").write_text("define i32 @main() {\n  ret i32 %nothing\n}\n")
    assert compile_command.main([*map(str, arguments), "--arch", "16pe"]) == 2
    error = capfd.readouterr().err
    assert message in error
    assert error.count("cgra-compile:") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["broken.ll"]


def test_a_truncated_package_exits_2(tmp_path, capfd):
    path = tmp_path / "short.cgra"
    path.write_bytes(package_to_bytes(compiled(VECADD).package)[:-100])
    assert sim_command.main([str(path)]) == 2
    assert "short.cgra" in capfd.readouterr().err
