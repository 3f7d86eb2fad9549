"""--explain, the first screen of a run, and the pictures of what took the time."""

import re
from xml.etree import ElementTree

import pytest
from explain.support import PROGRAMS

from cgra.commands import compile as compile_command
from cgra.commands import sim
from cgra.commands.explaining import with_bare_explain

SOURCE = str(PROGRAMS / "profile.c")
FLAGS = ["--arch", "64pe", "--function", "kernel", "--disable", "similarity"]


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("explained") / "profile.cgra")
    assert compile_command.main(["--explain", SOURCE, *FLAGS, "-o", path]) == 0
    return path


def test_a_word_after_the_flag_is_its_value_only_if_it_names_a_loop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "take:2").touch()
    for following in ["a.c"], ["take:2"], ["--run"], ["-Dx:1"], []:
        assert with_bare_explain(["--explain", *following]) == ["--explain=", *following]
    for place in "a.c:7", "kernel:%12":
        assert with_bare_explain(["--explain", place]) == ["--explain", place]


def test_the_explanation_falls_by_measured_cost(package, capfd):
    assert sim.main(["--explain", package]) == 0
    said = capfd.readouterr().err
    took = [int(number.replace(",", "")) for number in re.findall(r": took ([\d,]+)", said)]
    assert len(took) == 4 and took == sorted(took, reverse=True)
    assert said.index("from :25: never ran") > said.rindex(": took ")
    assert said.count("stays on the host") == 1


def test_it_can_be_limited_to_a_loop_or_to_one_copy(package, capfd):
    for place, copies in ("profile.c:13", 3), ("src/profile.c:25", 1):
        assert sim.main([package, "--explain", place]) == 0
        explained = capfd.readouterr().err.partition("bit for bit")[2]
        assert explained.count(" in scale, ") == copies and "activate" not in explained


def test_a_place_without_a_loop_is_refused_and_nothing_is_written(tmp_path, capfd):
    output = tmp_path / "a.cgra"
    arguments = [SOURCE, *FLAGS, "--loop=profile.c:9", "--explain=profile.c:8", "-o", str(output)]
    assert compile_command.main(arguments) == 2
    assert (
        "no nest starts at profile.c:8; there are profile.c:9, profile.c:13"
        in capfd.readouterr().err
    )
    assert not output.exists()


def test_a_long_compilation_leaves_the_first_screen_to_the_run(tmp_path, capfd):
    assert compile_command.main([SOURCE, *FLAGS, "--run", "-o", str(tmp_path / "a.cgra")]) == 0
    lines = [line for line in capfd.readouterr().err.splitlines() if ", once, in " not in line]
    assert lines[0].startswith("nests: 3 for the array, 2 on the host")
    assert "profile.c:9 in activate, from :22" in lines[3]


def test_the_page_leads_with_the_time_and_leaves_out_what_never_ran(package, tmp_path):
    page = tmp_path / "a.html"
    assert sim.main([package, "--html", str(page), "--pictures", str(tmp_path)]) == 0
    text = page.read_text()
    assert text.index("What took the time") < text.index("Timeline") < text.index("<option")
    assert len(re.findall("<option>profile.c:13 in scale, from :23", text)) == 2
    assert "from :25" not in text and "never ran are left out: 1." in text
    labels = ElementTree.parse(tmp_path / "timeline.svg").iter("{http://www.w3.org/2000/svg}text")
    _, costliest, first_lane, _, second_lane, *_ = (label.text for label in labels)
    assert re.match(r"\d+% profile.c:9 in activate, from :22; ", costliest)
    assert first_lane == "host" and second_lane.startswith("profile.c:13 in scale")
