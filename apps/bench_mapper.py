"""The mapper alone: II and time on public graphs, large graphs, and context storage.

Run `python -m apps.bench_mapper GRAPHS`, where GRAPHS holds `peer.tsv` and the folders `express`,
`cgra-me` and `cgra-mapper`. Without GRAPHS, only the parts that need no outside data run.
"""

import argparse
import csv
import json
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from apps.bench.results import Table
from apps.bench.runs import Runs
from apps.bench.usage import usage_of
from cgra.arch.context import word_layout
from cgra.arch.fabric import Fabric, build_fabric
from cgra.arch.loader import load_machine
from cgra.arch.storage import Storage, storage
from cgra.commands.common import command
from cgra.mapper.bounds import homes_of
from cgra.mapper.configure import configure, draft_words, index_bits
from cgra.mapper.dialects import read_dot
from cgra.mapper.errors import MappingError
from cgra.mapper.exchange import read_mappings
from cgra.mapper.fill import hold_registers, word_table
from cgra.mapper.graph import Graph
from cgra.mapper.joint import map_exactly
from cgra.mapper.kernels.words import CHANGE_BITS, Words, price_words
from cgra.mapper.mapping import Mapping
from cgra.mapper.registers import waits_by_tile
from cgra.mapper.search import load_kernels, map_graph

APPS = Path(__file__).parent
LARGE_PROGRAMS = (APPS / "workloads" / "chacha.c", *sorted((APPS / "large").glob("*.c")))
PARTS = ("peer", "suites", "exact", "scale", "storage", "segments")


@cache
def _fabric(name: str) -> Fabric:
    return build_fabric(load_machine(name))


@dataclass(frozen=True)
class Result:
    nodes: int
    ii: int
    bound: int  # by operations and recurrences alone, as other mappers count it
    optimal: bool
    seconds: float


def _map(path: Path, machine: str) -> Result:
    fabric = _fabric(machine)
    (graph,) = read_dot(path, fabric)
    started = time.process_time()
    mapping = map_graph(graph, fabric)
    seconds = time.process_time() - started
    bound = max(_slot_bound(graph, fabric), mapping.bounds.rec_mii)
    return Result(len(graph.nodes), mapping.ii, bound, mapping.optimal, seconds)


def _slot_bound(graph: Graph, fabric: Fabric) -> int:
    counts = Counter(homes_of(graph, fabric))
    confined = {tiles: sum(n for kind, n in counts.items() if kind <= tiles) for tiles in counts}
    return max(-(-count // len(tiles)) for tiles, count in confined.items())


def _compile(*arguments: object) -> tuple[dict[str, Any], float, int]:
    """A whole `cgra-compile` process: its report, CPU seconds and peak MiB."""
    with tempfile.TemporaryDirectory() as folder:
        usage = usage_of("cgra-compile", *arguments, "--report", "r.json", folder=folder)
        report = json.loads(Path(folder, "r.json").read_text())
    return report, usage.cpu_seconds, round(usage.peak_mib)


def _table(
    name: str, headings: Sequence[str], rows: Iterable[Sequence[object]], **figures: object
) -> Table:
    cells = [list(map(str, row)) for row in rows]
    return Table(name, headings, cells, {key: str(figure) for key, figure in figures.items()})


def peer(graphs: Path) -> Iterator[Table]:
    with open(graphs / "peer.tsv", newline="") as file:
        runs = list(csv.DictReader(file, delimiter="\t"))
    results = [_map(graphs / run["graph"], run["machine"]) for run in runs]
    pairs = list(zip(runs, results, strict=True))
    at_bound = [result.ii == int(run["lower_bound"]) for run, result in pairs]
    rivals = [(int(run["peer_ii"]), our.ii) for run, our in pairs if run["peer_result"] == "ok"]
    yield _table(
        "peer",
        ("graph", "machine", "nodes", "bound", "II", "seconds", "peer II", "peer seconds", "peer"),
        (
            (run["graph"], run["machine"], our.nodes, run["lower_bound"], our.ii,
             f"{our.seconds:.3f}", run["peer_ii"], run["peer_cpu_seconds"], run["peer_result"])
            for run, our in pairs
        ),
        cases=len(runs),
        at_bound=sum(at_bound),
        mapped_by_peer=len(rivals),
        lower=sum(ours < theirs for theirs, ours in rivals),
        higher=sum(ours > theirs for theirs, ours in rivals) or "none",
    )  # fmt: skip

    rows = []
    for run in (run for run in runs if run["machine"] == "mesh16"):
        report, process, _ = _compile(graphs / run["graph"], "--arch", "mesh16")
        mapping, theirs = report["seconds"]["mapping"], float(run["peer_cpu_seconds"])
        figures = f"{mapping:.3f}", f"{process:.2f}", theirs, f"{theirs / mapping:.0f}x"
        rows.append((run["graph"], *figures))
    paths = sorted({run["graph"] for run in runs})
    slowest = max(_map(graphs / path, "mesh32").seconds for path in paths)
    yield _table(
        "peer_times",
        ("on mesh16", "seconds.mapping", "whole process", "peer's process", "peer / mapping"),
        rows,
        most_mapping=f"{max(float(row[1]) for row in rows):.2f}",
        most_process=f"{max(float(row[2]) for row in rows):.1f}",
        most_on_mesh32=f"{slowest:.2f}",
    )


def suites(graphs: Path) -> Iterator[Table]:
    paths = [p for suite in ("express", "cgra-me") for p in sorted((graphs / suite).glob("*.dot"))]
    results = {(path, mesh): _map(path, mesh) for path in paths for mesh in ("mesh8", "mesh32")}
    found = list(results.values())
    yield _table(
        "suites",
        ("graph", "machine", "nodes", "bound", "II", "optimal", "seconds"),
        (
            (path.stem, mesh, r.nodes, r.bound, r.ii, "yes" * r.optimal, f"{r.seconds:.2f}")
            for (path, mesh), r in results.items()
        ),
        cases=len(found),
        at_bound=sum(result.ii == result.bound for result in found),
        one_above=sum(result.ii == result.bound + 1 for result in found),
        optimal=sum(result.optimal for result in found),
        most_seconds=f"{max(result.seconds for result in found):.1f}",
    )


def exact(graphs: Path) -> Iterator[Table]:
    fabric, rows = _fabric("mesh4"), []
    for path in sorted((graphs / "cgra-mapper").glob("*.dot")):
        (graph,) = read_dot(path, fabric)
        annealed, started = map_graph(graph, fabric), time.process_time()
        try:
            mapping = map_exactly(graph, fabric)
            outcome = f"{mapping.ii}{', proved' * mapping.optimal}"
        except MappingError as error:
            outcome = "too large" if "too large" in str(error) else "none"
        seconds = f"{time.process_time() - started:.1f}"
        rows.append(
            (path.stem, len(graph.nodes), annealed.bounds.mii, annealed.ii, outcome, seconds)
        )
    at_bound = [row for row in rows if row[4] == f"{row[2]}, proved"]
    yield _table(
        "exact",
        ("on mesh4", "nodes", "bound", "annealed II", "exact II", "seconds"),
        rows,
        at_bound=len(at_bound),
        most_nodes=max(row[1] for row in at_bound),
        most_seconds=max(float(row[5]) for row in at_bound),
        too_large=sum(row[4] == "too large" for row in rows),
    )


def scale() -> Iterator[Table]:
    source, rows = LARGE_PROGRAMS[0].read_text(), []
    with tempfile.TemporaryDirectory() as folder:
        for rounds in (4, 10, 20, 40):
            path = Path(folder, "chacha.c")
            body = ", ".join(["DOUBLE_ROUND"] * (rounds // 2))
            path.write_text(re.sub(r"DOUBLE_ROUND(, DOUBLE_ROUND)+", body, source))
            options = "--function", "kernel", "--offload", "always", "--disable", "split,similarity"
            include = "-I", LARGE_PROGRAMS[0].parent.resolve()
            report, process, peak = _compile(path, "--arch", "1024pe-flat", *include, *options)
            loop, mapping = _main_loop(report), report["seconds"]["mapping"]
            size = f"{loop['ops']:,}", f"{loop['ii']} / {loop['res_mii']}"
            rows.append((rounds, *size, f"{mapping:.1f}", f"{process:.1f}", peak))
    headings = "operations", "II / bound", "`seconds.mapping`", "whole process", "peak MiB"
    yield _table("scale", ("rounds", *headings), rows)


def _main_loop(report: dict[str, Any]) -> dict[str, Any]:
    loop: dict[str, Any] = next(loop for loop in report["loops"] if loop["status"] == "array")
    return loop


@cache
def _run(program: Path, *options: str) -> tuple[dict[str, Any], list[tuple[Graph, Mapping]]]:
    """The report of a verified run, and its kernels with II > 1."""
    fabric = _fabric("1024pe")
    with tempfile.TemporaryDirectory() as folder:
        exported = Path(folder, "mapping.json")
        flags = "--arch", "1024pe", "--function", "kernel", "--run", "--export-mapping", exported
        report = _compile(program.resolve(), *flags, *options)[0]
        return report, [pair for pair in read_mappings(exported, fabric) if pair[1].ii > 1]


def _stored(program: Path, *options: str) -> tuple[dict[str, Any], Storage, Storage]:
    """The report, and the contexts as stored and with free fields filled."""
    fabric, (report, kernels) = _fabric("1024pe"), _run(program, *options)

    def total(**changes: Any) -> Storage:
        configurations = (configure(g, replace(m, **changes), fabric) for g, m in kernels)
        return sum((storage(configuration, fabric) for configuration in configurations), Storage())

    # An exported mapping lacks the streams' final addresses, so it only gives what filling saves.
    stored, filled = total(), total(filled=True)
    bound_later = Storage(stored_bits=report["config"]["stored_bits"] - stored.stored_bits)
    return report, stored + bound_later, filled + bound_later


def context_storage() -> Iterator[Table]:
    rows, totals = [], [Storage()] * 3
    for program in LARGE_PROGRAMS:
        before, routed, filled = _stored(program, "--disable", "similarity")
        after, annealed, _ = _stored(program)
        loop, extra = _main_loop(after), after["run"]["cycles"] / before["run"]["cycles"] - 1
        timing = f"{loop['ii']}/{max(loop['res_mii'], loop['rec_mii'])}", f"{extra:+.1%}"
        rows.append((program.stem, *_storage_figures(routed, filled, annealed), *timing))
        totals = [a + b for a, b in zip(totals, (routed, filled, annealed), strict=True)]
    yield _table(
        "filling",
        ("program", "plain", "segmented", "filled", "annealed", "below plain", "similarity",
         "in busy slots", "changes left", "II/bound", "cycles"),
        [*rows, ("all", *_storage_figures(*totals), "", "")],
    )  # fmt: skip


def _storage_figures(routed: Storage, filled: Storage, annealed: Storage) -> list[object]:
    return [
        annealed.plain_bits,
        routed.stored_bits,
        filled.stored_bits,
        annealed.stored_bits,
        f"{1 - annealed.stored_bits / annealed.plain_bits:.1%}",
        f"{routed.similarity:.1%} -> {annealed.similarity:.1%}",
        f"{routed.busy_similarity:.1%} -> {annealed.busy_similarity:.1%}",
        f"{(1 - annealed.similarity) / (1 - routed.similarity):.0%}",
    ]


def _word_tables(fabric: Fabric, *options: str) -> list[Words]:
    """The unfilled words of every PE of the large programs."""
    tables = []
    for graph, mapping in (figure for p in LARGE_PROGRAMS for figure in _run(p, *options)[1]):
        drafts, waits = draft_words(graph, mapping, fabric), waits_by_tile(mapping.routes)
        for tile, draft in drafts.items():
            if fabric.tiles[tile].is_pe:
                words = word_table(draft.words, draft.layout, fabric, tile, index_bits(drafts))
                hold_registers(words, waits.get(tile, []), mapping.rotating.get(tile, 0))
                tables.append(words)
    return tables


def _segment_bits(tables: Sequence[Words], cuts: Sequence[int]) -> int:
    """The values, masks and flags of the segments that start at these fields."""
    total, starts = 0, np.array(cuts, np.int32)
    for words in tables:
        own = words._replace(table=words.table.copy(), held=words.held.copy(), segments=starts)
        total += price_words(own, True)
        changes = np.logical_or.reduceat(own.table != np.roll(own.table, 1, 0), starts[:-1], 1)
        flags = len(starts) - 1 + int((~changes.any(axis=0)).sum())
        total += flags - CHANGE_BITS * int(changes.sum())
    return total


def segments() -> Iterator[Table]:
    """From one segment a field, keep joining the neighbours that save the most bits."""
    fabric, rows = _fabric("1024pe"), []
    layout = word_layout(fabric, True)
    present = [0, *accumulate(map(len, layout.segments))]
    for title, options in ("as routed", ("--disable", "similarity")), ("annealed", ()):
        bits = partial(_segment_bits, _word_tables(fabric, *options))
        # The shortlist holds an operation with its immediate.
        cuts = [0, *range(2, len(layout.fields) + 1)]
        while True:
            joined = min(([c for c in cuts if c != cut] for cut in cuts[1:-1]), key=bits)
            if bits(joined) >= bits(cuts):
                break
            cuts = joined
        for name, own in ("found", cuts), ("in use", present):
            names = " ".join("+".join(layout.fields[a:b]) for a, b in pairwise(own))
            rows.append((f"{title}, {name}: {names}", bits(own)))
    yield _table("segments", ("segments", "bits"), rows)


def scale_tables(runs: Runs) -> Iterator[Table]:
    """ChaCha of more and more rounds on 1024pe-flat"""
    load_kernels()
    yield from scale()


def graph_tables(runs: Runs) -> Iterator[Table]:
    """The public graphs"""
    assert runs.graphs is not None
    load_kernels()
    for part in peer, suites, exact:
        for table in part(runs.graphs.resolve()):
            yield Table(table.name, figures=table.figures)


@command("bench_mapper")
def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", metavar="GRAPHS", type=Path, nargs="?")
    parser.add_argument("--only", choices=PARTS, action="append", help="run only these parts")
    flags = parser.parse_args(arguments)
    parts = flags.only or (PARTS if flags.graphs else PARTS[3:])
    if set(PARTS[:3]) & set(parts) and not (flags.graphs and (flags.graphs / "peer.tsv").exists()):
        parser.error("GRAPHS must be the folder that holds peer.tsv")
    load_kernels()
    graphs = flags.graphs and flags.graphs.resolve()
    tables = peer(graphs), suites(graphs), exact(graphs), scale(), context_storage(), segments()
    for part, measured in zip(PARTS, tables, strict=True):
        for table in measured if part in parts else ():
            print(table, flush=True)


if __name__ == "__main__":
    sys.exit(main())
