"""The kernels that Python calls are compiled again when a source that they reach changes."""

import re
import zlib
from functools import cache
from pathlib import Path

from cgra.arch.jit import Function, cached_entry


@cache
def _digest(module: str) -> bytes:
    """Of a kernel module's source, and of the others that it imports."""
    source = Path(__file__).with_name(f"{module}.py").read_bytes()
    imported = re.findall(rb"^from cgra.mapper.kernels.(\w+) import", source, re.MULTILINE)
    return zlib.crc32(source + b"".join(_digest(name.decode()) for name in imported)).to_bytes(4)


def entry(function: Function) -> Function:
    return cached_entry(function, _digest(function.__module__.rpartition(".")[2]))
