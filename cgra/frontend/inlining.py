"""Which calls are inlined, so that a loop's whole body is in sight."""

import re

import networkx as nx

from cgra.arch.symbols import is_copy_of
from cgra.llvm.listing import Call, Function, Listing

# In instructions. Larger graphs than these fit no array's contexts.
_LARGEST_HELPER = 4000
_LARGEST_GROWTH = 20_000


def inline_helpers(listing: Listing, measured: str | None) -> None:
    """Mark for inlining the calls that loops make, and the calls that those make in turn."""
    functions = {function.header.callee: function for function in listing.definitions()}
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from(functions)
    for name, function in functions.items():
        callees = [call.callee for _, call in function.calls()]
        graph.add_edges_from((name, callee) for callee in callees if callee in functions)
    sizes = _inlined_sizes(functions, graph)
    repeated = {name: _lines_on_cycles(function) for name, function in functions.items()}

    def wanted(caller: str, callee: str) -> bool:
        if callee not in sizes or (measured and is_copy_of(functions[callee].name, measured)):
            return False
        # A kernel that main repeats, and that the user keeps apart, is a nest of its own.
        is_kept_apart = "noinline" in listing.attributes_of(functions[callee].header)
        return not (is_kept_apart and caller == "@main" and repeated[callee])

    pending = list(repeated.items())
    helpers = set()
    while pending:
        name, lines = pending.pop()
        growth = 0
        for index, call in functions[name].calls():
            if index not in lines or not wanted(name, call.callee):
                continue
            growth += sizes[call.callee]
            if growth > _LARGEST_GROWTH:
                break
            functions[name].body[index] = inlined(listing, call)
            if call.callee not in helpers:
                helpers.add(call.callee)
                pending.append((call.callee, frozenset(range(len(functions[call.callee].body)))))


def inlined(listing: Listing, call: Call) -> str:
    kept = [name for name in listing.attributes_of(call) if not name.endswith("inline")]
    listing.set_attributes(call, [*kept, "alwaysinline"])
    return str(call)


def _lines_on_cycles(function: Function) -> frozenset[int]:
    """A cycle with two entries counts too: the optimiser may yet make a loop of it."""
    blocks = function.blocks()
    successors = function.successors().items()
    graph = nx.DiGraph((label, target) for label, targets in successors for target in targets)
    return frozenset(
        index
        for labels in nx.strongly_connected_components(graph)
        for label in labels
        if len(labels) > 1 or graph.has_edge(label, label)
        for index in blocks[label]
    )


def _inlined_sizes(functions: dict[str, Function], graph: "nx.DiGraph[str]") -> dict[str, int]:
    """The size, with what it calls, of each function that is small enough and not recursive."""
    sizes: dict[str, int] = {}
    components = nx.condensation(graph)
    for component in reversed(list(nx.topological_sort(components))):
        name, *others = components.nodes[component]["members"]
        if others or graph.has_edge(name, name):
            continue
        # Unoptimised code is mostly traffic to local variables, which will go.
        body = functions[name].body
        size = sum(
            not re.search(r"= (alloca|load) |^  store |@llvm\.lifetime", line) for line in body
        )
        size += sum(sizes.get(call.callee, 0) for _, call in functions[name].calls())
        if size <= _LARGEST_HELPER:
            sizes[name] = size
    return sizes
