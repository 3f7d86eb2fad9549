"""Reads the loop pragmas that clang passes over, and writes their promises on the loops.

The program is compiled as a serial one, so whatever is not trusted only runs as written.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from cgra.llvm.listing import Listing
from cgra.llvm.loop_marks import PARALLEL, REGROUP, SIMD

_LONGEST_QUOTE = 60
_LINE_MARKER = re.compile(r'# (\d+) "(.*)"(.*)')
_PRAGMA = re.compile(r"\s*#\s*pragma\s+(.*)")
# Those that clang obeys, and those that ask nothing of a compiler.
_OBEYED = re.compile(
    r"once|pack|weak|message|warning|error|comment|mark|(end)?region|(push|pop)_macro|STDC|"
    r"float_control|(GCC|clang) (diagnostic|system_header|visibility|poison|warning|error)|"
    r"clang (fp|attribute|section)|clang loop .*(vectorize|interleave)"
)
_PARALLEL_LOOP = re.compile(r"omp (target )?(parallel (for|loop)|teams (distribute|loop))\b")
_VECTOR_LOOP = re.compile(r"omp simd\b|(GCC |CCE |_CRI )?ivdep\b|simd\b")
_SHARED_LOOP = re.compile(r"omp (for|loop|taskloop)\b")
# With any of these, two iterations may rightly touch the same bytes.
_TAKES_TURNS = re.compile(
    r"#\s*pragma\s+omp\s+(critical|atomic|ordered|threadprivate|scan)\b"
    r"|\bomp_(get_thread_num|(set|test)_(nest_)?lock)\s*\((?!void|omp_)"
)
_CLAUSE = re.compile(r"\b(\w*private|reduction|linear)\s*\(([^)]*)\)")


@dataclass(frozen=True)
class _Pragma:
    file: str
    line: int
    text: str
    loop: int | None  # the line of the loop that follows it


def mark_loops(listing: Listing, preprocessed: str) -> list[str]:
    """Gives a note for each pragma that has less than its full effect."""
    starts = _loop_starts(listing)
    variables = re.findall(r'DIGlobalVariable\(name: "(\w+)"', "\n".join(listing.metadata.values()))
    notes, has_turns = [], bool(_TAKES_TURNS.search(preprocessed))
    for pragma in _pragmas(preprocessed):
        marks, doubt = _promises(pragma, set(variables), has_turns)
        for key in starts.get((pragma.file, pragma.loop), ()):
            add_marks(listing, key, marks)
        if doubt:
            words = re.sub(r"(?<= )\w+ ?\(.*", "", pragma.text).strip()[:_LONGEST_QUOTE]
            notes.append(f"{pragma.file}:{pragma.line}: `#pragma {words}` {doubt}")
    return list(dict.fromkeys(notes))


def add_marks(listing: Listing, loop: str, marks: list[str]) -> None:
    nodes = [listing.add_metadata(f'!{{!"{mark}"}}') for mark in marks]
    listing.metadata[loop] = ", ".join([listing.metadata[loop].removesuffix("}"), *nodes]) + "}"


def _promises(
    pragma: _Pragma, variables: set[str], has_turns: bool
) -> tuple[list[str], str | None]:
    """The marks for its loop, and why there are no more."""
    text, clauses = pragma.text, _CLAUSE.findall(pragma.text)
    marks = [REGROUP] * any(name == "reduction" for name, _ in clauses)
    if _OBEYED.match(text):
        return [], None
    if pragma.loop is None or not any(
        x.match(text) for x in (_PARALLEL_LOOP, _VECTOR_LOOP, _SHARED_LOOP)
    ):
        return [], "is ignored" + ": there is one thread" * text.startswith("omp")
    listed = " ".join(items for _, items in clauses)
    doubts = {
        "the file has locks, atomic or ordered sections, or data for each thread": has_turns,
        "each thread may have data of its own; write `omp parallel for`": _SHARED_LOOP.match(text),
        "it has a private copy of a global or of an array": "[" in listed
        or variables & set(re.findall(r"\w+", listed)),
        "it limits the distance": "safelen" in text,
    }
    if doubt := next((reason for reason, applies in doubts.items() if applies), None):
        return marks, f"is not taken to mean independent iterations: {doubt}"
    return [*marks, PARALLEL if _PARALLEL_LOOP.match(text) else SIMD], None


def _pragmas(preprocessed: str) -> Iterator[_Pragma]:
    """Outside system headers."""
    file, number, is_system = "", 0, False
    pending: list[tuple[str, int, str]] = []
    for line in preprocessed.split("\n"):
        if marker := _LINE_MARKER.match(line):
            file, number, is_system = (
                PurePosixPath(marker[2]).name,
                int(marker[1]),
                "3" in marker[3],
            )
            continue
        if (found := _PRAGMA.match(line)) and not is_system:
            pending.append((file, number, " ".join(found[1].split())))
        elif line.strip():
            loop = number if re.match(r"\s*(for|while|do)\b", line) else None
            yield from (_Pragma(*entry, loop) for entry in pending)
            pending = []
        number += 1
    yield from (_Pragma(*entry, None) for entry in pending)


def _loop_starts(listing: Listing) -> dict[tuple[str, int | None], list[str]]:
    """The `llvm.loop` nodes of the loop that starts each line of a file. A template has many."""
    found: dict[tuple[str, int | None], dict[int, list[str]]] = {}
    for key, node in listing.metadata.items():
        if node.startswith(f"distinct !{{{key}, "):
            start = listing.elements(key)[1]
            file, _, line = listing.location(start).rpartition(":")
            column = int(listing.fields(start).get("column", 0))
            found.setdefault((file, int(line or 0)), {}).setdefault(column, []).append(key)
    # Loops that come from one macro share a column, and cannot be told apart.
    return {
        place: keys
        for place, by_column in found.items()
        if _are_one_loop(listing, keys := by_column[min(by_column)])
    }


def _are_one_loop(listing: Listing, keys: list[str]) -> bool:
    scopes = [
        next(
            (
                x
                for x in listing.chain(listing.elements(key)[1], "scope")
                if "DISubprogram" in listing.metadata[x]
            ),
            None,
        )
        for key in keys
    ]
    return len(set(scopes)) == len(scopes)
