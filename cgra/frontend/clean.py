"""Bring a module from any optimisation level to the one shape that the loop analysis reads."""

import re
from collections.abc import Sequence
from typing import Any

import llvmlite.binding as llvm

from cgra.frontend.allocations import hoist_allocations
from cgra.frontend.block_loops import with_block_loops
from cgra.frontend.inlining import inline_helpers
from cgra.frontend.load import parse_module
from cgra.frontend.own_library import with_own_library
from cgra.frontend.private_arrays import promote_private_arrays
from cgra.frontend.specialise import specialised
from cgra.frontend.toolchain import SCALAR_FLAGS, TRIPLE, is_native, optimise
from cgra.llvm.listing import Listing
from cgra.llvm.loop_marks import REGROUP, SIMD


def clean_up(text: str, measured: str | None, more_flags: Sequence[str] = ()) -> str:
    listing, flags = Listing(text), (*SCALAR_FLAGS, *more_flags)
    _read_loop_hints(listing)
    text = _optimised(listing, measured, flags)
    if marked := specialised(text, measured):
        text = optimise(marked, flags)
    # Only now, so that LLVM has folded what it knows of the C library, such as pow(x, 2).
    if not is_native(text) and (linked := with_own_library(text, measured)):
        text = _optimised(Listing(linked), measured, flags)
    text = canonicalise(promote_private_arrays(text))
    if hoisted := hoist_allocations(text, measured):
        text = canonicalise(optimise(hoisted, flags))
    return with_block_loops(text, measured)


def _optimised(listing: Listing, measured: str | None, flags: Sequence[str]) -> str:
    inline_helpers(listing, measured)
    return optimise(str(listing), flags)


def _read_loop_hints(listing: Listing) -> None:
    """Keeps what clang's pragmas promise. As they are, they would force the vectoriser on."""
    forcing = r'!\{!"llvm\.loop\.(vectorize|interleave|distribute|unroll\.(count|enable))'
    for key, node in listing.metadata.items():
        if node == '!{!"llvm.loop.vectorize.enable", i1 true}':
            listing.metadata[key] = f'!{{!"{REGROUP}"}}'
        elif node.startswith('!{!"llvm.loop.parallel_accesses"'):
            listing.metadata[key] = f'!{{!"{SIMD}"}}'
        elif re.match(forcing, node):
            listing.metadata[key] = '!{!"llvm.loop.unroll.disable"}'


def canonicalise(text: str) -> str:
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
