"""What the manual names must exist, and what the commands offer must be in the manual."""

import contextlib
import io
import re
from functools import cache
from importlib.util import find_spec

import pytest
from manual.pages import COMMANDS, PAGES, ROOT, blocks, main_of, prose

import cgra

FLAG = re.compile(r"(?<![\w-])--?[A-Za-z][\w-]*")
# Flags of other tools, and placeholders.
FOREIGN = {"--coverage", "--option", "--nthreads", "--lint-only", "--target"}


@cache
def flags_of(command):
    with contextlib.redirect_stdout(io.StringIO()) as usage, pytest.raises(SystemExit):
        main_of(command)(["--help"])
    return {"--help", *FLAG.findall(usage.getvalue().split("\n\n")[0])}


def code_of(page):
    """Its commands, and each piece of code in its sentences and tables."""
    pieces = [" ".join(each.split()) for each in re.findall(r"`([^`]+)`", prose(page))]
    return pieces + [line for block in blocks(page) for line in block.commands]


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose(page)):
        target = PAGES[page].parent / name if name else PAGES[page]
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_readme_lists_every_page():
    assert set(re.findall(r"\(docs/(\w+)\.md", prose("README"))) == PAGES.keys() - {"README"}


@pytest.mark.parametrize("page", PAGES)
def test_paths_modules_and_targets_exist(page):
    targets = re.findall(r"^([\w-]+):(?!=)", (ROOT / "Makefile").read_text(), re.MULTILINE)
    for code in code_of(page):
        for path in re.findall(
            r"(?<![\w./])(?:apps|arch|cgra|mapper|sim|tests|\.ci)/[\w./*-]*", code
        ):
            assert any(ROOT.glob(path.rstrip("./"))), code
        for module in re.findall(r"python -m (apps[\w.]+)", code):
            assert find_spec(module), code
        for target in re.findall(r"^make ([a-z][\w-]*)", code):
            assert target in targets, code


@pytest.mark.parametrize("page", PAGES)
def test_flags_exist(page):
    tools = "".join(path.read_text() for path in ROOT.glob("apps/**/*.py"))
    known = FOREIGN.union(re.findall(r'"(--[\w-]+)"', tools), *map(flags_of, COMMANDS))
    for code in code_of(page):
        command, *_ = code.split() or [""]
        named = set(FLAG.findall(code.split(" -- ")[0]))
        if command in ("cgra-cc", "cgra-c++"):  # the short flags are a C compiler's
            assert {flag for flag in named if flag.startswith("--")} <= flags_of(command), code
        elif command in COMMANDS:
            assert named <= flags_of(command), code
        elif command.startswith("--") or command in ("make", "python"):
            assert {flag for flag in named if flag.startswith("--")} <= known, code


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_in_the_manual(command):
    described = {flag for page in PAGES for code in code_of(page) for flag in FLAG.findall(code)}
    assert flags_of(command) - {"-h"} - described == set()


def test_every_public_name_is_in_the_manual():
    members = [f".{name}" for name in vars(cgra.Program) if not name.startswith("_")]
    assert [name for name in [*cgra.__all__, *members] if name not in prose("python")] == []
