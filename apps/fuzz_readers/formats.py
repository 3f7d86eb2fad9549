"""Damage inside containers, with checksums made right again so that a reader looks further."""

import hashlib
import io
import json
import struct
import zipfile
from random import Random

from elftools.elf.elffile import ELFFile

from apps.fuzz_readers.mutate import mutate_bytes, mutate_json, mutate_text, overwrite

_PACKAGE_HEADER_BYTES = 56
_NPY_PREFIX_BYTES = 10  # the magic, the version and the header's length


def seal(manifest: bytes, blobs: bytes, version: int = 1) -> bytes:
    """A package made from docs/package.md alone."""
    size = _PACKAGE_HEADER_BYTES + len(manifest) + len(blobs)
    fields = b"\x89CGRA\r\n\x1a" + struct.pack("<IIQ", version, len(manifest), size)
    return fields + hashlib.sha256(fields + manifest + blobs).digest() + manifest + blobs


def unseal(package: bytes) -> tuple[bytes, bytes]:
    """The manifest and the blobs."""
    end = _PACKAGE_HEADER_BYTES + int.from_bytes(package[12:16], "little")
    return package[_PACKAGE_HEADER_BYTES:end], package[end:]


def mutate_package(data: bytes, random: Random) -> bytes:
    manifest, blobs = unseal(data)
    entries = json.loads(manifest)
    part = random.choices(("file", "manifest", "images", "host", "baseline"), (1, 8, 4, 6, 1))[0]
    if part == "file":
        return mutate_bytes(data, random)
    if part == "manifest":
        return seal(mutate_json(manifest, random), blobs)
    blob = random.choice(entries["images"])["bits"] if part == "images" else entries[part]
    bits = blobs[blob["offset"] :][: blob["size"]]
    region = range(len(bits)) if part == "images" else random.choice(_elf_regions(bits))
    for _ in range(random.choice((1, 1, 2, 8))):
        blobs = overwrite(blobs, blob["offset"] + random.choice(region), random)
    return seal(manifest, blobs)


def _elf_regions(executable: bytes) -> list[range]:
    """The headers and each section, so that the small ones get their share."""
    elf = ELFFile(io.BytesIO(executable))
    headers = range(elf["e_phoff"] + elf["e_phnum"] * elf["e_phentsize"])
    regions = [headers, headers, range(elf["e_shoff"], len(executable))]
    for section in elf.iter_sections():
        if section["sh_size"] and section["sh_type"] != "SHT_NOBITS":
            regions.append(range(section["sh_offset"], section["sh_offset"] + section["sh_size"]))
    return regions


def mutate_npz(data: bytes, random: Random) -> bytes:
    if random.random() < 0.4:
        return mutate_bytes(data, random)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = random.choice(list(members))
    member = members.pop(name)
    if random.random() < 0.1:
        name = mutate_text(name.encode(), random).decode(errors="replace") or "nameless"
    elif random.random() < 0.3:
        member = mutate_bytes(member, random)
    else:
        end = member.index(b"\n") + 1
        header = mutate_text(member[_NPY_PREFIX_BYTES:end], random)[:0xFFFF]
        member = member[:8] + struct.pack("<H", len(header)) + header + member[end:]
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for each, bits in (members | {name: member}).items():
            archive.writestr(zipfile.ZipInfo(each), bits)
    return content.getvalue()
