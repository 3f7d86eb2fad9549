"""The time and memory of one of our commands, run as a user runs it."""

import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from cgra.arch.errors import RunError

# A process's peak memory starts at its parent's, so a small interpreter stands between the two.
_METER = """
import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print([time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024])
sys.exit(status != 0)
"""


class Usage(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    peak_mib: float


def usage_of(tool: str, *arguments: object, folder: str | Path | None = None) -> Usage:
    """Raises RunError, with the command's messages, if it fails."""
    command = [str(word) for word in (Path(sys.executable).with_name(tool), *arguments)]
    meter = [sys.executable, "-S", "-c", _METER, *command]
    result = subprocess.run(meter, cwd=folder, capture_output=True, text=True, check=False)
    if result.returncode:
        raise RunError(f"{' '.join([tool, *command[1:]])} failed:\n{result.stderr}")
    return Usage(*json.loads(result.stdout))
