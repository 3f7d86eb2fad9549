"""Small projects, and the compilers run in this process."""

import shlex
import subprocess
from pathlib import Path

import cgra
from cgra.commands import cc as cc_command
from cgra.frontend.inputs import load_inputs


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def cc(line, status=0):
    assert cc_command.main(["--arch", "16pe", "--effort=0.05", *shlex.split(line)]) == status


def objects(files, flags=""):
    write(files)
    cc(f"{flags} -c {' '.join(files)}")


def shell(line):
    subprocess.run(line, shell=True, check=True)


def status_of(line):
    """The exit status of the program that these arguments link."""
    cc(f"{line} -o app")
    return cgra.load("app").run().value


def linked(*inputs, function=None, defines=()):
    """The IR of each module that cgra-compile takes, by name."""
    modules = load_inputs([Path(name) for name in inputs], (), defines, function)
    return {str(path): text for path, text in modules}
