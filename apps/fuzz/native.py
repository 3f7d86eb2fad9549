"""The reference: a native build by gcc, which shares no code with the compiler or the simulator."""

import os
import subprocess
from pathlib import Path

_FLAGS = (
    "-O0",
    "-ffp-contract=off",
    "-fsanitize=address,undefined,float-cast-overflow",
    "-fno-sanitize-recover=all",
    "-Werror=return-type",
    "-Werror=int-conversion",
    "-Werror=incompatible-pointer-types",
)
_SECONDS = 60


class InvalidProgramError(Exception):
    """It does not compile, does not end, or has undefined behaviour that a sanitizer can see."""


def native_output(source: Path, folder: Path) -> bytes:
    executable = folder / "native"
    _run(["gcc", *_FLAGS, str(source), "-o", str(executable), "-lm"])
    return _run([str(executable)])


def _run(command: list[str]) -> bytes:
    # The leak check needs ptrace, which containers often forbid.
    environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
    try:
        result = subprocess.run(command, capture_output=True, env=environment, timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        raise InvalidProgramError(f"{command[0]} did not end in {_SECONDS} s") from None
    if result.returncode != 0:
        raise InvalidProgramError(result.stderr.decode(errors="replace")[:1000])
    return result.stdout
