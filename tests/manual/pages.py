"""The manual's pages, their code blocks, and a shell that runs our commands in this process."""

import re
import shlex
import shutil
import subprocess
import tomllib
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = {path.stem: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
COMMANDS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]

_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    language: str
    code: str
    file_name: str | None  # from a comment on its first line, or from the sentence before it

    @property
    def commands(self):
        """Of a shell block, or of a plain one that starts with a command and is no synopsis."""
        is_plain = not self.language and re.match(r"(cgra-\w+|python|make) ", self.code)
        if self.language != "sh" and not (is_plain and "[" not in self.code):
            return []
        lines = self.code.replace("\\\n", " ").splitlines()
        return [re.sub(r"(^|\s+)#.*", "", line) for line in lines if line.strip()[:1] not in "#"]


def blocks(page):
    text = PAGES[page].read_text()
    for fence in _FENCE.finditer(text):
        language, code = fence.groups()
        name = rf"([\w-]+\.{language.replace('python', 'py')})"
        named = re.match(rf"\W+{name}\W*\n", code) or re.search(
            rf"`{name}`:\s*\Z", text[: fence.start()]
        )
        yield Block(language, code, named and named[1])


def prose(page):
    return _FENCE.sub("", PAGES[page].read_text())


def main_of(command):
    return import_module(f"cgra.commands.{COMMANDS[command].partition(':')[2]}").main


def run(line):
    name, *arguments = shlex.split(line)
    if name in COMMANDS:
        assert main_of(name)(arguments) == 0, line
        return
    tool = re.sub(r"^\(cd \S+ && ", "", line).split()[0]
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    subprocess.run(line, shell=True, check=True)
