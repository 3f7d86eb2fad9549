"""Bring a module from any optimisation level to the one shape that the loop analysis reads."""

import re
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm
import networkx as nx

from cgra.arch.symbols import is_copy_of
from cgra.frontend.listing import LOCAL, NAME, Function, Listing, split_list, split_result
from cgra.frontend.load import parse_module
from cgra.frontend.toolchain import TRIPLE, optimise

_SCALAR = ("-fno-vectorize", "-fno-slp-vectorize", "-fno-unroll-loops")
# In instructions. Larger graphs than these fit no array's contexts.
_LARGEST_HELPER = 4000
_LARGEST_GROWTH = 20_000
_LARGEST_UNROLLED = 4000
_LARGEST_PRIVATE_ARRAY = 64  # elements


@dataclass(frozen=True)
class _Loop:
    header: range  # of lines
    lines: frozenset[int]
    latches: tuple[int, ...]  # the branches back to the header


def clean_up(text: str, measured: str | None) -> str:
    listing = Listing(text)
    _drop_loop_hints(listing)
    _inline_helpers(listing, measured)
    return _canonicalise(_promote_private_arrays(optimise(str(listing), _SCALAR)))


def _loops(function: Function) -> list[_Loop]:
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
                loops.append(_Loop(blocks[header], inside, tuple(latches)))
                pending.append(members - {header})
    return sorted(loops, key=lambda loop: loop.header.start)


def _drop_loop_hints(listing: Listing) -> None:
    """Pragmas meant for a processor would force the vectoriser and the unroller on."""
    forcing = r'!\{!"llvm\.loop\.(vectorize|interleave|distribute|unroll\.(count|enable))'
    for key, node in listing.metadata.items():
        if re.match(forcing, node):
            listing.metadata[key] = '!{!"llvm.loop.unroll.disable"}'


def _inline_helpers(listing: Listing, measured: str | None) -> None:
    """Mark for inlining the calls that loops make, and the calls that those make in turn."""
    functions = {function.header.callee: function for function in listing.definitions()}
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from(functions)
    for name, function in functions.items():
        callees = [call.callee for _, call in function.calls()]
        graph.add_edges_from((name, callee) for callee in callees if callee in functions)
    sizes = _inlined_sizes(functions, graph)
    loops = {name: _loops(function) for name, function in functions.items()}

    def wanted(caller: str, callee: str) -> bool:
        if callee not in sizes or (measured and is_copy_of(functions[callee].name, measured)):
            return False
        # A kernel that main repeats, and that the user keeps apart, is a nest of its own.
        is_kept_apart = "noinline" in listing.attributes_of(functions[callee].header)
        return not (is_kept_apart and caller == "@main" and loops[callee])

    pending = [
        (name, frozenset[int]().union(*(loop.lines for loop in found)))
        for name, found in loops.items()
    ]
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
            kept = [each for each in listing.attributes_of(call) if not each.endswith("inline")]
            listing.set_attributes(call, [*kept, "alwaysinline"])
            functions[name].body[index] = str(call)
            if call.callee not in helpers:
                helpers.add(call.callee)
                pending.append((call.callee, frozenset(range(len(functions[call.callee].body)))))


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


def _promote_private_arrays(text: str) -> str:
    """Unroll the loops that index small local arrays, where that turns the arrays into values.

    Whether it does is found by trying: a function keeps the result only if it lost an array and
    stayed small.
    """
    spared: set[str] = set()
    while True:
        listing = Listing(text)
        marked = [
            function
            for function in listing.definitions()
            if function.header.callee not in spared and _mark_for_unrolling(listing, function)
        ]
        if not marked:
            return text
        unrolled = optimise(str(listing), _SCALAR)
        after = Listing(unrolled).functions
        failed = {
            function.header.callee
            for function in marked
            if not _is_improved(function, after.get(function.header.callee, function))
        }
        spared |= failed
        if not failed:
            text = unrolled


def _is_improved(before: Function, after: Function) -> bool:
    def arrays(function: Function) -> int:
        return sum(" = alloca " in line for line in function.body)

    return arrays(after) < arrays(before) and len(after.body) < len(before.body) + _LARGEST_UNROLLED


def _mark_for_unrolling(listing: Listing, function: Function) -> bool:
    arrays = [
        name
        for name, rest in map(split_result, function.body)
        if name and rest.startswith("alloca ") and _is_small(listing, rest)
    ]
    if not arrays:
        return False
    loops = _loops(function)
    chosen = [loop for name in arrays for loop in _indexing_loops(function, loops, name)]
    for loop in dict.fromkeys(chosen):
        full = listing.add_metadata('!{!"llvm.loop.unroll.full"}')
        hint = listing.add_metadata(f"distinct !{{!self, {full}}}")
        for latch in loop.latches:
            branch = re.sub(r", !llvm\.loop !\d+", "", function.body[latch])
            function.body[latch] = f"{branch}, !llvm.loop {hint}"
    return bool(chosen)


def _is_small(listing: Listing, alloca: str) -> bool:
    def elements(kind: str) -> int:
        if match := re.fullmatch(r"[\[<](\d+) x (.*)[\]>]", kind):
            return int(match[1]) * elements(match[2])
        if kind.startswith("%"):
            prefix = f"{kind} = type "
            return elements(next(x for x in listing.top if x.startswith(prefix))[len(prefix) :])
        if "{" in kind:
            return sum(map(elements, split_list(kind, kind.index("{") + 1)[0]))
        return 1

    kind, *rest = split_list(alloca.removeprefix("alloca "))[0]
    return rest[0].startswith("align") and elements(kind) <= _LARGEST_PRIVATE_ARRAY


def _indexing_loops(function: Function, loops: list[_Loop], array: str) -> list[_Loop]:
    """The loops whose counters alone index a private array that some other loop uses."""
    pointers, users = function.derived_pointers(array)
    if function.escapes(pointers, users):
        return []
    defined_at = {split_result(line)[0]: index for index, line in enumerate(function.body)}
    parameters = {argument.split()[-1] for argument in function.header.arguments}
    found = []
    pending, seen = sorted(pointers), set(pointers)
    while pending:
        value = pending.pop()
        if value in parameters:
            return []
        if value not in defined_at:
            continue  # a type
        index = defined_at[value]
        instruction = split_result(function.body[index])[1]
        if re.match(r"(tail )?call (?!.*@llvm\.)|invoke ", instruction):
            return []
        if instruction.startswith("load ") and pointers & set(LOCAL.findall(instruction)):
            return []
        if instruction.startswith("phi "):
            found += [loop for loop in loops if index in loop.header]
        fresh = [operand for operand in LOCAL.findall(instruction) if operand not in seen]
        seen.update(fresh)
        pending += fresh
    is_in_other_loop = any(users & loop.lines for loop in loops if loop not in found)
    return found if is_in_other_loop else []


def _canonicalise(text: str) -> str:
    passes = llvm.create_new_module_pass_manager()
    passes.add_lower_switch_pass()
    passes.add_loop_simplify_pass()
    passes.add_lcssa_pass()
    return run_passes(text, passes)


def run_passes(text: str, passes: Any) -> str:
    llvm.initialize_all_targets()
    machine = llvm.Target.from_triple(TRIPLE).create_target_machine()
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options())
    module = parse_module(text)
    passes.run(module, builder)
    return str(module)
