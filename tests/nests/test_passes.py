"""Each pass by itself, on the nests in passes.txt, and what `--print-after` shows of them."""

import re
from pathlib import Path

import pytest
from manual.pages import prose

from cgra.analysis.slots import units_of
from cgra.arch.fabric import build_fabric
from cgra.arch.loader import load_machine
from cgra.commands.compile import main
from cgra.driver import options
from cgra.nest.dumps import dump, printing_after, trial
from cgra.nest.parse import parse_nest
from cgra.nest.text import nest_text
from cgra.passes.pipeline import PASSES, STAGES, SWITCHES, Assumptions, normalize, run_pass

# A title, the nest before, and after `---` the nest as the pass leaves it, without its inputs.
CASES = {
    title: (before, after.strip())
    for title, before, after in re.findall(
        r"^=== (.*?)\n(.*?)^---\n(.*?)(?=^===|\Z)",
        Path(__file__).with_name("passes.txt").read_text(),
        re.MULTILINE | re.DOTALL,
    )
}
DOT8 = build_fabric(load_machine("64pe-fused")).ops["dot8"]
ACCUMULATES = CASES["promote: an accumulator in memory becomes a carried value"][0]


def pass_of(title):
    return re.match(r"[\w-]+", title)[0]


def outcome(title):
    nest, optimistic = parse_nest(CASES[title][0]), "pointers may overlap" not in title
    changed = run_pass(pass_of(title), nest, Assumptions(optimistic, None, 32, (DOT8,)))
    lines = nest_text(changed).splitlines()[1 + len(nest.inputs) :]
    return "no change" if changed is nest else "\n".join(lines)


def headings(capsys):
    return re.findall("^# after (.*)", capsys.readouterr().err, re.MULTILINE)


@pytest.mark.parametrize("title", CASES)
def test_a_pass(title):
    assert outcome(title) == CASES[title][1]


def test_every_pass_has_a_case_and_is_in_the_manual():
    assert set(map(pass_of, CASES)) == PASSES.keys()
    assert [name for name in STAGES if f"| `{name}` |" not in prose("nests")] == []
    assert set(SWITCHES) <= set(options.PASSES)


@pytest.mark.parametrize(("machine", "divisions"), [("16pe", 1), ("1024pe", 1), ("mesh4", 2)])
def test_a_division_is_shared_only_where_dividers_are_scarce(machine, divisions):
    nest = parse_nest("""
        input a, b: ptr
        input p, q: f32
        for i < 100:
          x = f32[a + 4*i]
          f32[a + 4*i] = p / x if x < 0.0
          f32[b + 4*i] = x / q if not x < 0.0""")
    units = units_of(build_fabric(load_machine(machine)))
    assert nest_text(normalize(nest, True, units=units)).count(" / ") == divisions


def test_a_switch_leaves_out_its_pass():
    nest = parse_nest(CASES["narrow: the border test becomes the bounds"][0])
    counts = [normalize(nest, True, frozenset(off)).loop.count.bits for off in ([], ["hoist"])]
    assert counts == [97, 100]


def test_a_nest_is_printed_once_however_often_it_is_normalized(capsys):
    nest = parse_nest(ACCUMULATES.replace("for i < 100", 'for i < 100 at "f.c:1"'))
    with printing_after(["promote", "unroll"]):
        with trial():  # whose result the real plan may take from a cache
            normalize(nest, True)
        assert headings(capsys) == [
            "promote: f.c:1, pointers apart",
            "unroll: f.c:1, pointers apart: no change",
        ]
        normalize(nest, True)
        assert headings(capsys) == []
        normalize(nest, False)
        assert len(headings(capsys)) == 2


def test_later_stages_are_silent_in_a_trial_and_when_not_asked_for(capsys):
    with printing_after(["plan"]):
        with trial():
            dump("plan", "tried", pytest.fail)
        dump("model", "other", pytest.fail)
        dump("plan", "kept", lambda: "steps")
    dump("plan", "later", pytest.fail)
    assert capsys.readouterr().err == "# after plan: kept\nsteps\n\n"


def test_the_command_prints_nests_that_parse(tmp_path, capsys):
    """The loop stays on the host, and a trial plan looks for a remedy."""
    source = tmp_path / "sum.c"
    source.write_text(
        "float f(float *a) { float s = 0; for (int i = 0; i < 40; i++) s = s + a[i]; return s; }"
    )
    flags = ["--arch", "16pe", "--function", "f", "-o", str(tmp_path / "sum.cgra")]
    assert main([str(source), *flags, "--print-after", "lift,normalize"]) == 0
    printed = capsys.readouterr()
    dumps = [text for text in printed.err.split("\n\n") if text.startswith("# after")]
    assert [text.splitlines()[0] for text in dumps] == [
        "# after lift: sum.c:1",
        "# after normalize: sum.c:1, pointers apart",
    ]
    assert [parse_nest(text).loop.count.bits for text in dumps] == [40, 40]
    assert not printed.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["f.c", "--print-after", "lift,gvn"], "no pass named 'gvn'; choose from lift, no-over"),
        (["f.dot", "--print-after", "lift"], "f.dot: a graph is only mapped"),
    ],
)
def test_the_command_refuses_what_it_cannot_print(arguments, message, capsys):
    assert main([*arguments, "--arch", "16pe"]) == 2
    assert message in capsys.readouterr().err
