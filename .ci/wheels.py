#!/usr/bin/env python3
"""Check that pip finds a wheel of every dependency, for each system and Python that we name.

pip judges markers by the machine that it runs on, so uv resolves in its place. Like pip, it first
takes the newest version that has a wheel or a source archive. Each of those must then have a wheel.
"""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

from packaging.specifiers import SpecifierSet

PROJECT = Path(__file__).resolve().parents[1] / "pyproject.toml"
OLDEST_MACOS = "13.0"
# By the README's name: uv's, and the dependency that keeps it from being supported.
SYSTEMS = {
    "Linux on x86-64": ("x86_64-manylinux_2_28", None),
    "Linux on ARM": ("aarch64-manylinux_2_34", None),
    "macOS on ARM": ("aarch64-apple-darwin", None),
    "macOS on x86-64": ("x86_64-apple-darwin", "llvmlite|numba"),
}


def resolve(target: list[str], *arguments: str, pins: str = "") -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "uv", "pip", "compile", "--quiet", "--no-annotate"]
    return subprocess.run(
        [*command, "--no-header", *target, *arguments],
        env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": OLDEST_MACOS},
        input=pins,
        capture_output=True,
        text=True,
    )


def complaint(platform: str, python: str, *extras: str) -> str:
    """Empty if all have wheels."""
    target = ["--python-platform", platform, "--python-version", python]
    result = resolve(target, str(PROJECT), *(f"--extra={extra}" for extra in extras))
    if not result.returncode:
        result = resolve(target, "--only-binary=:all:", "-", pins=result.stdout)
    return result.stderr if result.returncode else ""


def main() -> None:
    allowed = SpecifierSet(tomllib.loads(PROJECT.read_text())["project"]["requires-python"])
    pythons = list(allowed.filter(f"3.{minor}" for minor in range(100)))
    failures = []
    for name, (platform, obstacle) in SYSTEMS.items():
        for python in pythons:
            found = complaint(platform, python)
            # The tests' own tools need only be there for the oldest Python, which CI has.
            found = found or (complaint(platform, python, "dev") if python == pythons[0] else "")
            is_expected = bool(re.search(obstacle, found)) if obstacle else not found
            print(f"{name}, Python {python}: {'no wheels' if found else 'wheels'}", flush=True)
            if not is_expected:
                failures.append(f"{name}, Python {python}: {found or 'the README can name it'}")
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
