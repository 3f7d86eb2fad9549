"""The loops of a printed function, as sets of its lines."""

import re
from dataclasses import dataclass

import networkx as nx

from cgra.frontend.listing import NAME, Function


@dataclass(frozen=True)
class Loop:
    header: range  # of lines
    lines: frozenset[int]
    latches: tuple[int, ...]  # the branches back to the header


def find_loops(function: Function) -> list[Loop]:
    """Strongly connected components, and again within each once its header is taken out."""
    blocks = function.blocks()
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from(blocks)
    for label, lines in blocks.items():
        targets = re.findall(rf"label (%{NAME})", function.body[lines[-1]])
        graph.add_edges_from((label, target) for target in targets)
    loops = []
    pending = [set(blocks)]
    while pending:
        for members in nx.strongly_connected_components(graph.subgraph(pending.pop())):
            entries = [label for label in members if set(graph.pred[label]) - members]
            header = min(entries or members, key=lambda label: blocks[label].start)
            latches = sorted(blocks[label][-1] for label in graph.pred[header] if label in members)
            if latches:
                inside = frozenset(index for label in members for index in blocks[label])
                loops.append(Loop(blocks[header], inside, tuple(latches)))
                pending.append(members - {header})
    return sorted(loops, key=lambda loop: loop.header.start)
