"""Gives a module OpenMP's library with one thread, and reads the promises of clang's -fopenmp."""

import re
from pathlib import Path

from cgra.frontend.lending import with_functions
from cgra.frontend.pragmas import add_marks
from cgra.frontend.toolchain import run_clang, source_header_flags
from cgra.llvm.flow import Flow
from cgra.llvm.listing import Function, Listing
from cgra.llvm.loop_marks import PARALLEL, REGROUP

_RUNTIME = Path(__file__).with_suffix(".c")
_THREAD = "@__cgra_thread"
_TAKES_TURNS = re.compile(
    r"@(__kmpc_(critical|ordered|threadprivate)|omp_(get_thread_num|set_\w*lock|test_\w*lock))"
)
# A loop over chunks then has the source's loop inside it. 33 and 45 are the static kinds of that.
_IN_CHUNKS = re.compile(r"dispatch_next|for_static_init\w+\([^,]*, [^,]*, i32 (33|45),")
# All that `omp parallel for` calls outside its loop. Other calls may give each thread its own data.
_AROUND_A_LOOP = (
    "@llvm.",
    "@__kmpc_for_",
    "@__kmpc_dispatch_",
    "@__kmpc_reduce",
    "@__kmpc_end_red",
)


def with_openmp(listing: Listing) -> Listing:
    if not any(x.name.startswith(("omp_", "__kmpc_")) for x in listing.declarations()):
        return listing
    has_turns = any(map(_TAKES_TURNS.match, listing.functions)) or "thread_local" in "".join(
        listing.top
    )
    for function in listing.definitions():
        if "omp_outlined" in function.name:
            _mark_loop(listing, function, has_turns)
        for index, call in function.calls():
            if call.callee == "@__kmpc_fork_call":
                call.before, call.callee = "  call void ", call.arguments[2].split()[-1]
                call.arguments[:3] = [f"ptr {_THREAD}"] * 2
                function.body[index] = str(call)
    listing.top.append(f"{_THREAD} = private constant i32 0")
    flags = ["-O2", "-std=c23", "-S", "-emit-llvm", *source_header_flags(cxx=False), str(_RUNTIME)]
    return Listing(with_functions(str(listing), run_clang(flags).decode()))


def _mark_loop(listing: Listing, function: Function, has_turns: bool) -> None:
    flow, blocks = Flow(function), function.blocks()
    calls = {index: call.callee for index, call in function.calls()}
    if sum("_init_" in callee and "__kmpc" in callee for callee in calls.values()) != 1:
        return
    loops = flow.loops
    if _IN_CHUNKS.search("\n".join(function.body)):
        loops = [child for loop in loops for child in loop.children]
    inside = {index for loop in loops for label in loop.blocks for index in blocks[label]}
    around = [callee for index, callee in calls.items() if index not in inside]
    if not all(callee.startswith(_AROUND_A_LOOP) for callee in around):
        return
    sums = any(callee.startswith("@__kmpc_reduce") for callee in around)
    is_atomic = any("atomic" in function.body[index] for index in inside)
    for loop in loops:  # LLVM may have made several of the source's one
        latch, key = blocks[flow.latches(loop)[0]][-1], listing.add_metadata("distinct !{!self}")
        branch = re.sub(r", !llvm\.loop !\d+", "", function.body[latch])
        function.body[latch] = f"{branch}, !llvm.loop {key}"
        add_marks(listing, key, [REGROUP] * sums + [PARALLEL] * (not has_turns and not is_atomic))
