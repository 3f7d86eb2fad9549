"""The manual's measured figures are those of docs/results.json."""

import json
from pkgutil import resolve_name

import pytest

from apps.bench import __main__ as bench
from apps.bench import results
from apps.bench.catalogue import BENCHMARKS
from apps.bench.results import Table
from apps.bench.speedups import from_reports
from cgra.arch.errors import InputError, RunError

PAGE = """\
The mean is **1×<!--sums.mean-->** (2<!--other.mean-->).

<!-- table sums across 2 -->
| stale |
<!-- end -->

| by hand |
"""


def test_the_pages_are_what_the_file_generates():
    recorded, pages = results.load(), results.pages()
    stale = [path.name for path, text in pages.items() if results.generated(text, recorded) != text]
    assert stale == [], "run make bench ARGS=--pages"


def test_every_mark_has_a_result_and_every_table_a_mark():
    recorded, marks = results.load(), results.marks(results.pages().values())
    assert {name for name, _ in marks} == recorded.keys()
    for name, entry in recorded.items():
        used = {figure for table, figure in marks if table == name}
        assert used <= {"", *entry["figures"]}, name
        assert "" in used or not entry["rows"], name


def test_a_mistyped_mark_does_not_pass_for_a_comment():
    for path, text in results.pages().items():
        rest = results._FIGURE.sub("", results._TABLE.sub("", text))
        assert "<!--" not in rest.replace("`<!--", ""), path.name


def test_every_table_has_a_benchmark_and_every_benchmark_a_table():
    commands = [entry["command"].rstrip("'").split() for entry in results.load().values()]
    assert {words[3] for words in commands if words[2].endswith("--table")} == BENCHMARKS.keys()
    assert all(resolve_name(target).__doc__ for target in BENCHMARKS.values())


def test_recording_rewrites_only_what_is_marked(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "README.md").write_text(PAGE, "utf-8")
    results.save({}, tmp_path)
    table = Table("sums", ("name", "sum"), [["a", "1"], ["b", "2"], ["c", "3"]], {"mean": "2.0×"})
    results.record(table, "add", tmp_path)
    processor = results.load(tmp_path)["sums"]["processor"]
    assert (tmp_path / "README.md").read_text("utf-8").splitlines() == [
        "The mean is **2.0×<!--sums.mean-->** (2<!--other.mean-->).",
        "",
        "<!-- table sums across 2 -->",
        "| name | sum | name | sum |",
        "|---|--:|---|--:|",
        "| a | 1 | c | 3 |",
        "| b | 2 |  |  |",
        "",
        f"From `add`, on {processor}.",
        "<!-- end -->",
        "",
        "| by hand |",
    ]


def write_report(path, speedup, verified=True):
    path.write_text(json.dumps({"run": {"verified": verified, "speedup": speedup, "cycles": 1000}}))


def test_a_folder_of_reports_makes_a_table(tmp_path):
    write_report(tmp_path / "fast.json", 800)
    write_report(tmp_path / "slow.json", 2)
    table = from_reports("suite", tmp_path)
    assert table.rows == [["`fast`", "800.0", "1,000"], ["`slow`", "2.0", "1,000"]]
    assert [table.figures[key] for key in ("mean", "slowest", "least")] == ["40×", "`slow`", "2.0×"]


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda folder: None, "no .json file"),
        (lambda folder: write_report(folder / "a.json", 9, verified=False), "not verified"),
        (lambda folder: write_report(folder / "a|b.json", 9), "only letters"),
        (lambda folder: (folder / "a.json").write_text('{"loops": []}'), "not the report of a run"),
    ],
)
def test_a_report_that_cannot_be_a_row_is_refused(tmp_path, write, message):
    write(tmp_path)
    with pytest.raises(InputError, match=message):
        from_reports("suite", tmp_path)


@pytest.mark.parametrize(("programs", "kept"), [([], ["early", "late"]), (["gemm"], [])])
def test_a_failure_loses_no_other_table_and_chosen_programs_only_print(
    monkeypatch, capsys, programs, kept
):
    def failing(runs):
        yield Table("early")
        raise RunError("not verified")

    stand_ins = {BENCHMARKS["field"]: failing, BENCHMARKS["cached"]: lambda runs: [Table("late")]}
    recorded = []
    monkeypatch.setattr(bench, "resolve_name", stand_ins.get)
    monkeypatch.setattr(results, "record", lambda table, command: recorded.append(table.name))
    assert bench.main([*programs, "--table", "cached", "--table", "field"]) == 1
    assert recorded == kept
    assert "these failed: --table field" in capsys.readouterr().err
