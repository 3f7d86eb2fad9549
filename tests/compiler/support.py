"""Compiling and running a program's kernel, with short searches and none that only save bits."""

from functools import cache
from pathlib import Path

from cgra.arch.loader import load_machine
from cgra.driver.compile import compile_program
from cgra.driver.options import Options
from cgra.sim.run import run_package

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(__file__).parent / "programs"


@cache
def compiled(source, arch="1024pe", overrides=(), disable="", **options):
    options = {"function": "kernel", "offload": "always", "effort": 0.25} | options
    machine = load_machine(arch, overrides)
    return compile_program([source], machine, Options(disable=f"similarity,{disable}", **options))


def verified_run(compilation, *arguments):
    run = run_package(compilation.package, [str(each) for each in arguments])
    assert run.verified, run.difference
    return run.report


def main_work_is_on_the_array(run):
    return run["launches"] > 0 and 4 * run["breakdown"]["host"] < run["baseline_cycles"]


def array_loops(compilation):
    return [loop for loop in compilation.report["loops"] if loop["status"] == "array"]
