"""The package: everything that a run needs, in one file.

A file is a header, a JSON manifest and the blobs that the manifest points into. Nothing is
compressed, so the bytes do not depend on a library's version. docs/package.md says how the format
may grow.
"""

import hashlib
import json
import struct
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from cgra.arch.abi import IMAGE_START, MEMORY_END
from cgra.arch.control import INSTRUCTION_BYTES
from cgra.arch.errors import InputError, blaming
from cgra.arch.files import read_file, write_file
from cgra.arch.machine import LINE_BYTES, Machine
from cgra.arch.problems import key_text
from cgra.arch.rules import first_problem
from cgra.arch.signatures import Signature

FORMAT_VERSION = 1
MAX_PACKAGE_BYTES = 1 << 30

# As in PNG, the first and last bytes catch a transfer in text mode.
_MAGIC = b"\x89CGRA\r\n\x1a"
_FIELDS = struct.Struct("<8sIIQ")  # magic, version, manifest bytes, file bytes
_HEADER_BYTES = _FIELDS.size + hashlib.sha256().digest_size
# An executable is a shell script that starts the simulator, and then a package.
_SCRIPT_START = b"#!/bin/sh\n# A cgra package follows these commands.\n"

Origin = tuple[int, int, str]  # a tile, a slot, and the "file:line" of what it issues there


@dataclass(frozen=True)
class Image:
    """A cluster program or a configuration, and where the loader puts it."""

    kind: Literal["program", "configuration"]
    name: str
    nest: int  # position in the report's loops
    address: int
    bits: bytes
    origins: tuple[Origin, ...] = ()


@dataclass(frozen=True)
class Package:
    machine: Machine
    host: bytes  # ELF
    baseline: bytes  # ELF
    images: tuple[Image, ...] = ()
    function: str | None = None  # the symbol whose cycles count, or None for the whole program
    # 0 unless sums were regrouped. Then the relative error allowed if the host has no audit.
    tolerance: float = 0.0
    # The functions that can be called from outside, as JSON.
    signatures: dict[str, Any] = field(default_factory=dict)
    # The report's "loops" and "config", as JSON.
    report: dict[str, Any] = field(default_factory=dict)
    # The text of the lines that the images' origins name, by "file:line".
    source_lines: dict[str, str] = field(default_factory=dict)
    # What in the source lets two right builds give different output, or None if that is not known.
    latitude: tuple[str, ...] | None = None
    weights: bytes = field(default=b"", repr=False)  # of a model


class _Blob(BaseModel):
    offset: NonNegativeInt  # from the end of the manifest
    size: NonNegativeInt


class _ImageEntry(BaseModel):
    kind: Literal["program", "configuration"]
    name: str
    nest: NonNegativeInt
    address: int
    bits: _Blob
    origins: tuple[Origin, ...] = ()


class _Manifest(BaseModel):
    """Unknown keys are ignored, and a key added after version 1 needs a default."""

    machine: Machine
    host: _Blob
    baseline: _Blob
    images: list[_ImageEntry]
    function: str | None
    tolerance: float = Field(ge=0, allow_inf_nan=False)
    signatures: dict[str, Any]
    report: dict[str, Any]
    source_lines: dict[str, str] = {}
    latitude: tuple[str, ...] | None = None
    weights: _Blob = _Blob(offset=0, size=0)


class _Loop(BaseModel):
    function: str = ""
    location: str = ""


class _Report(BaseModel):
    loops: list[_Loop] = []


class _Contents(BaseModel):
    """What commands rely on in the parts that stay plain JSON."""

    signatures: dict[str, Signature]
    report: _Report


def write_package(package: Package, path: str | Path) -> None:
    write_file(path, package_to_bytes(package))


def read_package(path: str | Path) -> Package:
    return package_from_bytes(read_file(path, MAX_PACKAGE_BYTES), str(path))


def package_to_bytes(package: Package) -> bytes:
    blobs = bytearray()

    def store(bits: bytes) -> dict[str, int]:
        blobs.extend(bits)
        return {"offset": len(blobs) - len(bits), "size": len(bits)}

    entries = vars(package) | {
        "machine": package.machine.model_dump(mode="json"),
        "host": store(package.host),
        "baseline": store(package.baseline),
        "images": [vars(image) | {"bits": store(image.bits)} for image in package.images],
        "tolerance": float(package.tolerance),
    }
    if entries.pop("weights"):
        entries["weights"] = store(package.weights)
    manifest = json.dumps(entries, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()
    body = manifest + blobs
    fields = _FIELDS.pack(_MAGIC, FORMAT_VERSION, len(manifest), _HEADER_BYTES + len(body))
    return fields + _checksum(fields, body) + body


def executable_bytes(commands: bytes, package: bytes) -> bytes:
    return _SCRIPT_START + commands + package


def package_from_bytes(data: bytes, source: str = "package") -> Package:
    """The package in `data`, checked. Messages call it `source`."""
    if data.startswith(_SCRIPT_START):
        data = data[max(data.find(_MAGIC), 0) :]
    with blaming(source):
        package = _parse(*_unwrap(data))
        _check(package)
    return package


def _checksum(fields: bytes, body: bytes) -> bytes:
    return hashlib.sha256(fields + body).digest()


def _unwrap(data: bytes) -> tuple[bytes, bytes]:
    """The manifest and the blobs of an intact file."""
    again = "copy or compile it again"
    if not data:
        raise InputError(f"the file is empty; {again}")
    if not _MAGIC.startswith(data[: len(_MAGIC)]):
        raise InputError("not a CGRA package; cgra-compile makes one from a program")
    if len(data) < _HEADER_BYTES:
        raise InputError(f"truncated package: it ends inside its header; {again}")
    _, version, manifest_bytes, file_bytes = _FIELDS.unpack_from(data)
    if version > FORMAT_VERSION:
        raise InputError(
            f"package format version {version} is newer than this release reads "
            f"({FORMAT_VERSION}); upgrade cgra, or compile the program again"
        )
    if len(data) < file_bytes:
        raise InputError(f"truncated package: {len(data):,} of {file_bytes:,} bytes; {again}")
    body = data[_HEADER_BYTES:]
    if data[_FIELDS.size : _HEADER_BYTES] != _checksum(data[: _FIELDS.size], body):
        raise InputError(f"corrupt package: its checksum does not match; {again}")
    return body[:manifest_bytes], body[manifest_bytes:]


def _invalid(place: str, cause: str) -> InputError:
    return InputError(f"invalid package: {place}: {cause}")


def _parse(text: bytes, blobs: bytes) -> Package:
    try:
        manifest = _Manifest.model_validate_json(text, strict=True)
        _Contents.model_validate_json(text, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        place = key_text(("manifest", *first["loc"]))
        if first["type"] == "extra_forbidden":
            raise InputError(f"{place} is unknown to this release; upgrade cgra") from None
        raise _invalid(place, first["msg"]) from None

    parts = [manifest.host, manifest.baseline, manifest.weights]
    parts += [entry.bits for entry in manifest.images]
    if sum(part.size for part in parts) > len(blobs):
        raise _invalid("manifest", "its parts add up to more than the file holds")

    def load(blob: _Blob) -> bytes:
        if blob.offset + blob.size > len(blobs):
            raise _invalid("manifest", f"the part at offset {blob.offset} runs past the file's end")
        return blobs[blob.offset : blob.offset + blob.size]

    return Package(
        manifest.machine,
        load(manifest.host),
        load(manifest.baseline),
        tuple(
            Image(e.kind, e.name, e.nest, e.address, load(e.bits), e.origins)
            for e in manifest.images
        ),
        manifest.function,
        manifest.tolerance,
        manifest.signatures,
        manifest.report,
        manifest.source_lines,
        manifest.latitude,
        load(manifest.weights),
    )


def _check(package: Package) -> None:
    if problem := first_problem(package.machine):
        raise _invalid(key_text(("machine", *problem.key)), problem.message)
    loops = package.report.get("loops", [])
    for image in package.images:
        place, size = f"{image.kind} {image.name!r}", len(image.bits)
        if image.address % LINE_BYTES:
            raise _invalid(place, f"address {image.address:#x} is not the start of a line")
        if not IMAGE_START <= image.address <= MEMORY_END - size:
            span = f"{IMAGE_START:#x} to {MEMORY_END:#x}"
            raise _invalid(place, f"{size} bytes at {image.address:#x} lie outside {span}")
        if image.kind == "program" and size % INSTRUCTION_BYTES:
            raise _invalid(place, f"{size} bytes are not a whole number of instructions")
        if "loops" in package.report and image.nest >= len(loops):
            raise _invalid(place, f"the report has no nest {image.nest}")
    for low, high in pairwise(sorted(package.images, key=lambda image: image.address)):
        if low.address + len(low.bits) > high.address:
            raise _invalid(f"{low.kind} {low.name!r}", f"it overlaps {high.name!r} in memory")
