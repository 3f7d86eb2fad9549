"""Inlines a function with a nest where a call gives it a radius, a stride or a few channels.

With such a constant, an inner loop can be unrolled and a stride is known. A size needs only a hint.
"""

import re

from cgra.arch.symbols import is_copy_of
from cgra.frontend.inlining import inlined
from cgra.llvm.flow import Flow
from cgra.llvm.listing import Listing
from cgra.llvm.module import Function
from cgra.llvm.parser import BINARY, CASTS
from cgra.llvm.reader import read_module
from cgra.llvm.sites import compiled_functions

_SMALL_CONSTANT = re.compile(r"i(?:32|64) (?:.* )?-?[0-8]")
_LARGEST_FUNCTION, _MOST_CALLS = 1000, 12  # in lines; and in one caller


def specialised(text: str, measured: str | None) -> str | None:
    """With those calls marked for inlining, or None if there is none."""
    module, listing, count = read_module(text), Listing(text), 0
    compiled = compiled_functions(module, measured) - {"main"}
    for caller in (function for function in listing.definitions() if function.name in compiled):
        marked = []
        for index, call in caller.calls():
            callee = module.functions.get(call.callee[1:].strip('"'))
            small = [n for n, x in enumerate(call.arguments) if _SMALL_CONSTANT.fullmatch(x)]
            if not (callee and small) or len(callee.lines) > _LARGEST_FUNCTION:
                continue
            is_kept = callee.name in module.references[callee.name] or is_copy_of(
                callee.name, measured or ""
            )
            if not is_kept and any(_shapes_nest(callee, position) for position in small):
                marked.append((index, call))
        for index, call in marked if len(marked) <= _MOST_CALLS else ():
            caller.body[index], count = inlined(listing, call), count + 1
    return str(listing) if count else None


def _shapes_nest(function: Function, position: int) -> bool:
    """Whether a parameter takes part in the test that ends an inner loop, or in a product there."""
    if position >= len(function.parameters):
        return False
    flow = Flow(function)
    inner = [loop for loop in flow.all_loops() if loop not in flow.loops]
    names = [function.parameters[position].name]
    for name in names:
        for user in function.users.get(name, ()):
            around = [loop for loop in inner if user.block in loop.blocks]
            if around and user.op in ("icmp", "mul"):
                return True
            is_arithmetic = user.op in BINARY | CASTS or user.callee.startswith("llvm.s")
            if is_arithmetic and not around and user.name not in names:
                names.append(user.name)
    return False
