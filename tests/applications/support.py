"""These programs, checked against a native build as well as against their own host code."""

import subprocess
import tempfile
from functools import cache
from pathlib import Path

from compiler.support import compiled
from host.support import need

from cgra.sim.run import run_package

PROGRAMS = Path(__file__).with_name("programs")


def built(name, arch="1024pe", **options):
    return compiled(PROGRAMS / name, arch, **{"effort": 0.1, "offload": "profitable"} | options)


@cache
def _native(name, defines):
    with tempfile.TemporaryDirectory() as folder:
        flags = [*(f"-D{x}" for x in defines), "-w", "-ffp-contract=off", "-lm", "-o", "native"]
        compiler = need("g++" if name.endswith(".cpp") else "gcc")
        subprocess.run([compiler, PROGRAMS / name, *flags], cwd=folder, check=True)
        return Path(folder, "native").read_bytes()


def agrees(folder, name, *arguments, **options):
    """The run's report."""
    arguments, native = [str(x) for x in arguments], folder / "native"
    native.write_bytes(_native(name, options.get("defines", ())))
    native.chmod(0o700)
    run = run_package(built(name, **options).package, arguments)
    assert run.verified, run.difference
    assert run.stdout == subprocess.run([native, *arguments], capture_output=True).stdout
    return run.report
