"""A seeded sample of random programs, and the shrunk programs that once failed."""

import re
from pathlib import Path

import pytest

from apps.fuzz import check as checking
from apps.fuzz.__main__ import main as fuzz
from apps.fuzz.check import Setup, check
from apps.fuzz.generate import generate
from apps.fuzz.program import render
from apps.fuzz.setups import MACHINES, choose_setup, installed_forms
from apps.fuzz.worker import TIMEOUT, Worker

REGRESSIONS = sorted((Path(__file__).parent / "regressions").glob("*.c"))
SIMPLE = render(generate(7))


def setup_in(source):
    """What the commands in a kept program's first lines ask for."""
    form = re.search(r"^// (.*) -S -emit-llvm", source, re.MULTILINE)
    command = re.search(r"^// cgra-compile .*", source, re.MULTILINE)[0]
    return Setup(
        re.search(r"--arch (\S+)", command)[1],
        form[1] if form else "c",
        tuple(re.findall(r"--set '(.*?)'", command)),
        tuple(
            name for names in re.findall(r"--disable (\S+)", command) for name in names.split(",")
        ),
    )


def test_a_sample_agrees_with_native_code_and_mostly_runs_on_the_array():
    verdicts = {
        seed: check(render(generate(seed)), choose_setup(seed, MACHINES, installed_forms(), False))
        for seed in range(10)
    }
    assert {seed: verdict for seed, verdict in verdicts.items() if verdict.fault} == {}
    assert sum(verdict.main_work_on_array for verdict in verdicts.values()) >= 8


@pytest.mark.parametrize("path", REGRESSIONS, ids=lambda path: path.stem)
def test_a_program_that_once_failed(path):
    verdict = check(path.read_text(), setup_in(path.read_text()))
    assert verdict.fault is None, verdict.detail


def test_a_kept_program_records_its_setup():
    setup = Setup("16pe", "clang-14 -O3 -g", ("pe_types.divider={where: 1}",), ("split", "lanes"))
    assert setup_in("".join(f"// {line}\n" for line in setup.commands("a.c"))) == setup


def test_a_difference_from_native_code_is_a_fault(monkeypatch):
    monkeypatch.setattr(checking, "native_output", lambda source, folder: b"kernel 1\n")
    assert check(SIMPLE, Setup("16pe")).fault == "differs from the native build"


def test_a_hang_is_a_fault_and_the_program_is_kept(tmp_path, capsys):
    assert fuzz(["--count=1", "--seed=7", "--timeout=0.001", f"--keep={tmp_path}"]) == 1
    assert "1 programs, 1 failed" in capsys.readouterr().out
    assert (
        (tmp_path / "seed7.c")
        .read_text()
        .endswith(f"// {TIMEOUT}\n// no result in 0.001 s\n{SIMPLE}")
    )


def test_a_worker_returns_verdicts():
    worker = Worker(timeout_seconds=120)
    try:
        assert worker.check("not C", Setup()).fault == checking.INVALID
    finally:
        worker.stop()
