"""Loads one input file, of any kind, as verified IR in the dialect that this LLVM prints."""

import os
import re
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from cgra.arch.errors import InputError
from cgra.arch.files import decode_text, read_file
from cgra.frontend import bitcode
from cgra.frontend.limits import MAX_INPUT_BYTES, limit_passed
from cgra.frontend.source import LENIENT_FLAGS, SOURCE_FLAGS, language_of, with_promises
from cgra.frontend.toolchain import (
    NATIVE_FLAGS,
    TARGET_FLAGS,
    native_header_flags,
    run_clang,
    source_header_flags,
)
from cgra.frontend.upgrade import upgrade

_BITCODE_MAGIC = (bitcode.MAGIC, bitcode.WRAPPER_MAGIC)
_LAYOUT = re.compile(r'^[ \t]*target\s+datalayout\s*=\s*"([-\w:]*)"', re.MULTILINE)
_KEEP_DEBUG_INFO = "-disable-auto-upgrade-debug-info"
# CPU time after which LLVM is taken to be in an endless loop. Sound input needs far less.
_READING_SECONDS = 5
_BYTES_A_SECOND = 100_000

# LLVM's readers and its verifier can crash or loop on damaged input, so a child sees it first.
_REPRINT = f"""
import resource, sys, llvmlite.binding as llvm
llvm.set_option("", "{_KEEP_DEBUG_INFO}")
data = sys.stdin.buffer.read()
seconds = {_READING_SECONDS} + len(data) // {_BYTES_A_SECOND}
if resource.getrlimit(resource.RLIMIT_CPU)[1] == resource.RLIM_INFINITY:
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
try:
    is_bitcode = data.startswith({_BITCODE_MAGIC})
    module = llvm.parse_bitcode(data) if is_bitcode else llvm.parse_assembly(data.decode())
    module.verify()
except RuntimeError as error:
    sys.exit(str(error))
sys.stdout.buffer.write(str(module).encode())
"""


@cache
def _prepare_llvm() -> None:
    # The upgrade verifies the module and aborts the process if it is invalid.
    llvm.set_option("", _KEEP_DEBUG_INFO)


def parse_module(text: str, context: Any = None) -> Any:
    """An llvmlite module. A context of its own keeps type names the same from call to call."""
    _prepare_llvm()
    context = context or llvm.create_context()
    module = llvm.parse_assembly(text, context)
    # A context frees its modules. If both were collected in one cycle, this would be freed twice.
    weakref.finalize(module, lambda _: None, context)
    module.verify()
    return module


def load_input(
    path: Path, includes: Sequence[str | Path], defines: Sequence[str], native: bool = False
) -> str:
    """Source is compiled for the host, or else for a `native` program."""
    return as_input(path, _printed(path, includes, defines, native))


def as_input(path: Path, printed: str) -> str:
    """Printed IR, within the limits and under its file's name."""
    if complaint := next(filter(None, map(limit_passed, printed.split("\n"))), None):
        raise InputError(f"{path}: {complaint}")
    # The linker's messages name a module by this line.
    name = "".join(f"\\{byte:02X}" for byte in os.fsencode(path.name))
    return printed.replace('source_filename = "<string>"', f'source_filename = "{name}"', 1)


def _printed(
    path: Path, includes: Sequence[str | Path], defines: Sequence[str], native: bool
) -> str:
    content = read_file(path, MAX_INPUT_BYTES)
    suffix = path.suffix.lower()
    if content.startswith(_BITCODE_MAGIC):
        return read_bitcode(path, content)
    if language := language_of(path):
        return _compile(path, language, includes, defines, native)
    if suffix == ".ll":
        return _read_text(path, content)
    if suffix == ".bc":
        raise InputError(f"{path}: not LLVM bitcode; write it with clang -c -emit-llvm")
    kinds = ".ll, .bc, .c, .cpp, .cl, .onnx, an object, an archive or compile_commands.json"
    raise InputError(f"{path}: unknown kind of input; expected {kinds}")


def _compile(
    path: Path, language: str, includes: Sequence[str | Path], defines: Sequence[str], native: bool
) -> str:
    flags = [*SOURCE_FLAGS, *(LENIENT_FLAGS if language == "c" else ())]
    flags += [f"-I{folder}" for folder in includes] + [f"-D{define}" for define in defines]
    flags += native_header_flags() if native else source_header_flags(cxx=language == "c++")
    target = NATIVE_FLAGS if native else TARGET_FLAGS
    name = f"./{path}" if str(path).startswith(("-", "@")) else str(path)
    flags += ["-x", language, name]
    with tempfile.TemporaryDirectory() as folder:  # clang deletes the file if it fails
        rule = Path(folder, "headers.d")
        output = run_clang([*flags, "-S", "-emit-llvm", "-MMD", "-MF", str(rule)], target=target)
        words = re.findall(rb"(?:\\.|[^\s\\])+", rule.read_bytes())
    text = output.decode(errors="replace")
    files = [path, *(Path(os.fsdecode(re.sub(rb"\\(.)", rb"\1", word))) for word in words)]
    if not any(file.is_file() and b"ragma" in file.read_bytes() for file in files):
        return text
    return with_promises(text, run_clang([*flags, "-E"], target=target).decode(errors="replace"))


def _reprint(content: bytes) -> tuple[str, str | None]:
    """The module as LLVM prints it, or its complaint."""
    command = [sys.executable, "-P", "-c", _REPRINT]
    result = subprocess.run(command, input=content, capture_output=True, check=False)
    if result.returncode == 0:
        return result.stdout.decode(errors="replace"), None
    complaint = result.stderr.decode(errors="replace").strip()
    if result.returncode < 0 or not complaint:
        complaint = "LLVM's reader crashes or loops on it, usually over damaged debug information"
    return "", complaint


def read_bitcode(path: Path, content: bytes) -> str:
    printed, complaint = _reprint(content)
    if complaint:
        raise InputError(f"{path}: damaged or too new bitcode: {complaint.splitlines()[-1]}")
    return _with_layout(printed, bitcode.stated_layout(content))


def _with_layout(printed: str, stated: str) -> str:
    """The text with its stated data layout.

    LLVM's readers change an older layout to today's, under which objects would move.
    """
    return (
        _LAYOUT.sub(lambda _: f'target datalayout = "{stated}"', printed, 1) if stated else printed
    )


def _read_text(path: Path, content: bytes) -> str:
    text = decode_text(content, errors="replace")
    for number, line in enumerate(text.split("\n"), 1):
        if "\0" in line:
            raise InputError(f"{path}:{number}: a zero byte; this is not LLVM IR text")
        if complaint := limit_passed(line):
            raise InputError(f"{path}:{number}: {complaint}")
    printed, complaint = _reprint(upgrade(text).encode())
    if complaint:
        raise InputError(_explain(path, text, complaint))
    return _with_layout(printed, "".join(_LAYOUT.findall(text)[-1:]))


def _explain(path: Path, text: str, message: str) -> str:
    if match := re.search(r"<string>:(\d+:\d+): error: (.*)", message, re.DOTALL):
        return f"{path}:{match[1]}: {match[2].rstrip()}"
    # The verifier quotes the instructions at fault, the worst last, but gives no line.
    cause, *quoted = message.strip().splitlines()[:3]
    for quote in reversed(quoted):
        start = text.find(quote.split(", !")[0].split(", align")[0].strip())
        if start >= 0:
            line = text.count("\n", 0, start) + 1
            return f"{path}:{line}: invalid IR: {cause}\n{quote}"
    return "\n".join([f"{path}: invalid IR: {cause}", *quoted])
