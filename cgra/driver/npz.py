"""A function's arguments and results as .npz files."""

import io
import math
import re
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from cgra.arch.errors import InputError
from cgra.arch.files import read_file, write_file
from cgra.driver.arguments import bind, find_signature, parameter_names
from cgra.sim.host_call import Call, Outcome

_LARGEST_BYTES = 1 << 31
_RESULT = "return"  # no parameter can have this name


def read_call(
    signatures: Mapping[str, Any], function: str | None, path: Path | None, sizes: Mapping[str, Any]
) -> tuple[Call, list[str]]:
    """The call that a file describes, and the file's key for each argument.

    Keys are the parameters' names, or numpy's own arr_0, arr_1, ... in their order. A
    kernel's `sizes` override the file's.
    """
    function = function or _only_function(signatures)
    entries = (read_arrays(path) if path else {}) | dict(sizes)
    entries.pop(_RESULT, None)  # so that one call's output can be the next one's input
    values, named = split_arguments(entries, path)
    signature = find_signature(signatures, function)[1]
    if named and not any("name" in parameter for parameter in signature["parameters"]):
        raise InputError(
            f"{path}: the parameters of {function} have no names without debug information; "
            "save the arguments in order, as in numpy.savez(file, n, x, y)"
        )
    try:
        call = bind(signatures, function, values, named)
    except InputError as error:
        raise InputError(
            f"{path}: {error}" if path else f"{error}; give --input FILE.npz"
        ) from None
    keys = [f"arr_{n}" for n in range(len(values))]
    return call, keys + parameter_names(signature)[len(keys) :]


def split_arguments(
    entries: Mapping[str, Any], path: Path | None
) -> tuple[list[Any], dict[str, Any]]:
    """Those that were saved in order, and those by name."""
    keys = [f"arr_{n}" for n in range(sum(bool(re.fullmatch(r"arr_\d+", k)) for k in entries))]
    if missing := [key for key in keys if key not in entries]:
        raise InputError(f"{path}: has no {missing[0]}, but has later arguments")
    named = {key: value for key, value in entries.items() if key not in keys}
    return [entries[key] for key in keys], named


def write_results(path: Path, call: Call, keys: list[str], outcome: Outcome) -> None:
    entries = {
        key: outcome.arrays.get(position, argument.value)
        for position, (key, argument) in enumerate(zip(keys, call.arguments, strict=False))
    }
    if call.result:
        entries[_RESULT] = np.array(outcome.value, call.result)
    write_arrays(path, entries)


def write_arrays(path: Path, entries: Mapping[str, Any]) -> None:
    # Not numpy.savez, whose own parameters clash with names such as `file`.
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for key, value in entries.items():
            with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as member:
                np.save(member, value, allow_pickle=False)
    write_file(path, content.getvalue())


def _only_function(signatures: Mapping[str, Any]) -> str:
    symbols = [symbol for symbol in signatures if symbol != "main"]
    if len(symbols) != 1:
        names = ", ".join(signatures[symbol]["name"] for symbol in symbols)
        raise InputError(f"say which function to run with --call; there is {names or 'only main'}")
    return symbols[0]


def read_arrays(path: Path) -> dict[str, Any]:
    content = io.BytesIO(read_file(path, _LARGEST_BYTES))
    if not zipfile.is_zipfile(content):
        raise InputError(f"{path}: not a whole .npz file; write it with numpy.savez")
    try:
        with zipfile.ZipFile(content) as archive, warnings.catch_warnings(action="ignore"):
            return _arrays(archive)
    except MemoryError:
        raise
    except Exception as error:  # zipfile and numpy raise whatever the damage happens to cause
        raise InputError(f"{path}: cannot read its arrays: {error}") from None


def _arrays(archive: zipfile.ZipFile) -> dict[str, Any]:
    if sum(member.file_size for member in archive.infolist()) > _LARGEST_BYTES:
        raise ValueError(f"unpacked, they pass the limit of {_LARGEST_BYTES >> 30} GiB")
    arrays = {}
    for member in archive.infolist():
        key = member.filename.removesuffix(".npy")
        if key in arrays:
            raise ValueError(f"duplicate key {key!r}")
        with archive.open(member) as file:
            # numpy allocates what a header promises before it reads any of it.
            is_first_version = npy.read_magic(file) == (1, 0)
            read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
            shape, _, dtype = read(file)
            if not dtype.hasobject and math.prod(shape) * max(dtype.itemsize, 1) > member.file_size:
                raise ValueError(f"{key} is shorter than its shape, {shape}")
            file.seek(0)
            arrays[key] = npy.read_array(file, allow_pickle=False)
    return arrays
