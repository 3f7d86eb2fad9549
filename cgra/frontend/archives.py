"""The members of an archive, as GNU's, BSD's and LLVM's ar write it. Its index is not needed."""

import os
from collections.abc import Iterator
from pathlib import Path

from cgra.arch.errors import InputError
from cgra.arch.files import read_file
from cgra.frontend.limits import MAX_INPUT_BYTES

_THIN = b"!<thin>\n"  # its members stay in files of their own
ARCHIVE_MAGIC = (b"!<arch>\n", _THIN)
_HEADER_BYTES = 60
_LONG_NAMES = b"//"
_INDEXES = (b"/", b"/SYM64/")


def read_members(path: Path, content: bytes) -> Iterator[tuple[str, bytes]]:
    """Each one's name and content."""
    at, long_names = len(_THIN), b""
    while at < len(content):
        header, start = content[at : at + _HEADER_BYTES], at + _HEADER_BYTES
        name, size = header[:16].rstrip(), header[48:58].strip()
        is_outside = content.startswith(_THIN) and name not in (_LONG_NAMES, *_INDEXES)
        is_sound = header[58:] == b"`\n" and size.isdigit()
        end = start + (int(size) if is_sound and not is_outside else 0)
        if not is_sound or end > len(content):
            raise InputError(f"{path}: the archive is damaged or cut at byte {at}; make it again")
        member, at = content[start:end], end + end % 2
        if name == _LONG_NAMES:
            long_names = member
            continue
        if name.startswith(b"#1/") and name[3:].isdigit():
            name, member = member[: int(name[3:])].rstrip(b"\0"), member[int(name[3:]) :]
        elif name.startswith(b"/") and (offset := name[1:].strip(b" /")).isdigit():
            name = long_names[int(offset) :].split(b"\n")[0]
        if name in _INDEXES or name.startswith(b"__.SYMDEF"):
            continue
        text = os.fsdecode(name.removesuffix(b"/"))
        yield text, read_file(path.parent / text, MAX_INPUT_BYTES) if is_outside else member
