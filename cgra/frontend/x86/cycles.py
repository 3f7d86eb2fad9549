"""Gives each cycle of the control flow one entry and one way back, as a loop of the source has.

gcc copies the test at the top of a loop into the blocks that jump there, and the loop is then
entered at both arms of the test. A new header takes those jumps, and a flag says where each was
going. Jumps from one arm to the other stay, so an iteration of the source is still one iteration.

It copies the bottom of a loop too, and LLVM would take two ways back for two loops.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import networkx

from cgra.frontend.x86.decode import Op, Varnode, registers
from cgra.frontend.x86.flow import Block, Step, in_order

_MAX_HEADERS = 64
_ADDED = "EDGE"  # in place of a mnemonic


def needs_mending(blocks: list[Block]) -> bool:
    ways_back = [len(_ways_back(block)) for block in blocks]
    return any(ways_back) and (max(ways_back) > 1 or next(_tangles(blocks), None) is not None)


def _ways_back(header: Block) -> list[Block]:
    return [source for source in header.predecessors if source.index >= header.index]


def with_single_entries(blocks: list[Block]) -> list[Block]:
    """The blocks, changed in place and with some added."""
    for _ in range(_MAX_HEADERS):
        found = next(_tangles(blocks), None)
        if found is None:
            break
        _add_header(*found)
        blocks = in_order(blocks[0])
    for header in blocks:
        _add_latch(header)
    return in_order(blocks[0])


def is_latch(block: Block) -> bool:
    """Whether it was added to join the ways back. LLVM must not take it for empty."""
    is_added = bool(block.steps) and block.steps[0].instruction.mnemonic == _ADDED
    return is_added and len(block.successors) == 1 and block.successors[0].index < block.index


def _joining(header: Block, ops: tuple[Op, ...], *successors: Block) -> Block:
    """A block of no instruction of the file's, at the address of a loop."""
    start = header.steps[0]
    instruction = replace(start.instruction, mnemonic=_ADDED, operands=(), ops=())
    point = start.point._replace(part="whole")
    step = Step(point, instruction, ops, "branch" if len(successors) > 1 else "plain")
    return Block([step], successors=list(successors))


def _add_latch(header: Block) -> None:
    if len(sources := _ways_back(header)) > 1:
        latch = _joining(header, (), header)
        for source in sources:
            source.successors = [latch if x is header else x for x in source.successors]


def _tangles(blocks: list[Block]) -> Iterator[tuple[set[Block], Block, Block]]:
    """Cycles with two of their entries, the outermost first."""
    graph = networkx.DiGraph([(a, b) for a in blocks for b in a.successors]).subgraph(blocks)
    cycles = [cycle for cycle in networkx.strongly_connected_components(graph) if len(cycle) > 1]
    for cycle in sorted(cycles, key=lambda members: min(block.index for block in members)):
        members = sorted(cycle, key=lambda block: block.index)
        entries = [block for block in members if not cycle.issuperset(block.predecessors)]
        if len(entries) == 1:
            yield from _tangles([block for block in members if block is not entries[0]])
        # A header would hide the tests that bound a table's index.
        elif all(block.steps[-1].kind != "table" for block in members):
            entries.sort(key=lambda block: len(cycle.intersection(block.predecessors)))
            yield cycle, entries[0], entries[1]


def _add_header(cycle: set[Block], first: Block, second: Block) -> None:
    flag = Varnode("register", registers()["xmmTmp2"].offset, 1)
    block = partial(_joining, first)
    header = block((Op("CBRANCH", None, (flag, flag)),), second, first)
    latch, preheader = block((), header), block((), header)
    sources = [x for x in second.predecessors if x not in cycle or x in first.predecessors]
    for number, (entry, redirected) in enumerate(((first, first.predecessors), (second, sources))):
        for source in redirected:
            setting = (Op("COPY", flag, (Varnode("const", number, 1),)),)
            edge = block(setting, latch if source in cycle else preheader)
            source.successors = [edge if x is entry else x for x in source.successors]
