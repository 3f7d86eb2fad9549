import subprocess

from cgra.csource.module import c_source
from cgra.frontend.load import parse_module


def c_of(ir, **more):
    return c_source(str(parse_module(ir)), **more)


def output_of(source, folder, *flags):
    """What C prints, once gcc has compiled it without a word."""
    (folder / "out.c").write_text(source)
    command = ["gcc", "-O2", *flags, "out.c", "-o", "out", "-lm"]
    assert subprocess.run(command, cwd=folder, capture_output=True, text=True).stderr == ""
    result = subprocess.run([folder / "out"], capture_output=True, text=True, timeout=20)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout
