import re
import shlex

from compiler.support import ROOT

from cgra.commands import compile as compile_command
from cgra.commands import sim as sim_command

MAINS = {"cgra-compile": compile_command.main, "cgra-sim": sim_command.main}


def blocks(text, language):
    return re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)


def test_every_command_of_the_tutorial_succeeds(tmp_path, monkeypatch, capfd):
    text = (ROOT / "docs/tutorial.md").read_text()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "blur.c").write_text(blocks(text, "c")[0])
    for line in "".join(blocks(text, "sh")).splitlines():
        name, *arguments = shlex.split(line)
        assert MAINS[name](arguments) == 0, line
    printed = capfd.readouterr()
    assert "do not overlap" in printed.err
    assert printed.err.count("bit for bit") == 5
    assert (tmp_path / "blur.png").exists()


def test_the_manuals_links_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
