"""From a mapped operation to the line of source behind it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from cgra.arch.errors import InputError
from cgra.arch.files import read_file
from cgra.arch.package import Origin
from cgra.mapper.graph import Graph
from cgra.mapper.mapping import Mapping, with_helpers

_MAX_SOURCE_BYTES = 1 << 26
_MAX_LINE_CHARACTERS = 400


def origins_of(graph: Graph, mapping: Mapping) -> tuple[Origin, ...]:
    nodes = with_helpers(graph, mapping.helpers).nodes
    placed = zip(nodes, mapping.tiles, mapping.times, strict=True)
    return tuple(
        sorted((tile, time % mapping.ii, n.location) for n, tile, time in placed if n.location)
    )


def read_source_lines(
    origins: Iterable[Origin], inputs: Sequence[Path], includes: Sequence[str] = ()
) -> dict[str, str]:
    """The text of each "file:line" whose file is an input, lies beside one or is under -I."""
    folders = [*(path.parent for path in inputs), *map(Path, includes)]
    files: dict[str, list[bytes]] = {}
    found = {}
    for location in sorted({location for _, _, location in origins}):
        name, _, line = location.rpartition(":")
        if name not in files:
            named = [path for path in inputs if path.name == name]
            files[name] = _read_lines(named or [folder / Path(name).name for folder in folders])
        if line.isdecimal() and len(line) < 10 and 1 <= int(line) <= len(files[name]):
            text = files[name][int(line) - 1].decode("utf-8-sig", errors="replace")
            found[location] = text.strip()[:_MAX_LINE_CHARACTERS]
    return found


def _read_lines(candidates: Sequence[Path]) -> list[bytes]:
    """Nothing if several files have the name: a location does not say which it means."""
    with suppress(InputError, OSError, ValueError):
        paths = {path.resolve() for path in candidates if path.is_file()}
        if len(paths) == 1:
            return read_file(paths.pop(), _MAX_SOURCE_BYTES).splitlines()
    return []
