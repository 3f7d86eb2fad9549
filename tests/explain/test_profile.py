"""Where the host's cycles went, and what a run prints about it."""

import re
from pathlib import Path

from explain.support import PROGRAMS, check_sums, measured, summary_of
from host.support import foreign_ir, package_of, write

import cgra
from cgra.arch.loops import LoopEntry, loop_entries
from cgra.reports.costs import run_costs
from cgra.reports.loop_names import function_name, loop_names
from cgra.reports.run_summary import summarise_run
from cgra.sim.run import run_package


def cycles_in(report, **wanted):
    entries = report["run"]["profile"]
    return [entry["cycles"] for entry in entries if wanted.items() <= entry.items()]


def test_library_calls_count_for_their_call_site_and_loop():
    report = measured("profile.c")
    long, short = cycles_in(report, function="lgammaf", location="profile.c:9", kind="library")
    assert 3.9 < long / short < 4.1
    assert len(cycles_in(report, function="activate", location="profile.c:9", kind="loop")) == 2
    # What qsort calls in the library is qsort's, also after each return from the comparison.
    called = {entry["function"] for entry in report["run"]["profile"] if entry["kind"] == "library"}
    assert called == {"lgammaf", "qsort"}
    assert cycles_in(report, function="qsort", location="profile.c:24", loop=None)
    assert cycles_in(report, function="compare", kind="code")
    assert not cycles_in(report, function="main")


def test_counts_are_exact(tmp_path):
    text = r"""
        __attribute__((naked))
        void spin(long n) { __asm__("1: addi a0, a0, -1\n bnez a0, 1b\n ret"); }
        int main(void) { spin(3000000), spin(5); }"""
    run = run_package(package_of(write(tmp_path, text))).report
    check_sums(run)
    assert (run["profile"][0]["function"], run["profile"][0]["cycles"]) == ("spin", 6_000_012)


def test_the_rows_add_up_fall_and_tell_copies_apart():
    report = measured("profile.c")
    costs = run_costs(report["run"], loop_entries(report))
    cycles = [cost.cycles for cost in costs]
    assert cycles == sorted(cycles, reverse=True) and sum(cycles) == report["run"]["cycles"]
    names = [cost.name for cost in costs]
    assert names[0] == "profile.c:9 in activate, from :22"
    assert {f"profile.c:13 in scale, from :23:{column}" for column in (3, 16)} < set(names)
    assert not any("from :25" in name for name in names)  # it never ran


def test_a_reason_is_printed_once():
    summary = summary_of(measured("profile.c"))
    assert summary.count("it calls lgammaf") == 1
    assert len(re.findall(r"in activate.* \[1\]\n.* of which lgammaf", summary)) == 2
    assert max(map(len, summary.splitlines())) <= 100


def test_without_debug_information_functions_stand_for_their_loops(tmp_path):
    flags = "-O2", "-fno-vectorize"
    report = measured(foreign_ir(PROGRAMS / "profile.c", tmp_path / "app.ll", "clang-19", *flags))
    summary = summary_of(report)
    assert re.search(
        r"% +[\d,]+  lgammaf .*\n +\[1\] the loop at kernel:%\d+ .* calls lgammaf", summary
    )
    (row,) = (x for x in run_costs(report["run"], loop_entries(report)) if x.name == "kernel")
    assert row.causes[-1].remedy == "compile the IR with -g"


def test_a_package_of_the_first_release_adds_up():
    program = cgra.load(Path(__file__).parents[1] / "project/version1/app.cgra")
    report = program.run().report
    check_sums(report["run"])
    assert "app.c:10 in scale" in summary_of(report)
    stored = {key: value for key, value in report["run"].items() if key != "profile"}
    assert "app.c:10" in summarise_run(stored, "m")


def test_names_are_distinct_and_stay_on_one_line():
    loop = LoopEntry(function="_ZN3dsp3firEv", location="a\nb.cpp:3")
    names = loop_names([loop, loop, LoopEntry(function="f", location="f:%7")])
    assert names == ["a b.cpp:3 in dsp::fir, copy 1", "a b.cpp:3 in dsp::fir, copy 2", "f:%7"]
    assert function_name("_ZNSt3__16__sortIRNS_6__lessIffEEPfEEvT0_S5_T_") == "std::__sort"
    assert function_name("transform<std::__1::__wrap_iter<float *> >") == "transform"
