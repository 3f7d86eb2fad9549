"""No phase writes or depends on memory that the source leaves alone."""

from compiler.support import PROGRAMS, ROOT, array_loops, compiled

from cgra.sim.run import run_package


def test_a_null_histogram_is_not_merged():
    run = run_package(compiled(PROGRAMS / "null_histogram.c", offload="profitable").package)
    assert (run.stdout, run.verified, run.report["launches"]) == (b"202102416\n", True, 1)


def test_bad_pointers_behind_guards_are_never_used():
    compilation = compiled(
        ROOT / "tests/nests/programs/untouched.c", disable="banking", effort=0.02
    )
    run = run_package(compilation.package)
    assert (run.stdout, run.verified) == (b"3645348669\n", True)
    launched = {
        loop["function"]
        for loop, nest in zip(array_loops(compilation), run.report["nests"], strict=True)
        if nest["on_array"]
    }
    assert launched >= {"tally", "neighbours", "find", "weigh", "lift"}
