"""Links a library of ours into a module as IR, so that its functions can be inlined."""

from pathlib import Path

import llvmlite.binding as llvm

from cgra.frontend.load import parse_module
from cgra.frontend.retarget import retarget
from cgra.llvm.listing import Listing


def with_functions(text: str, library: str) -> str:
    """A module with those of a library's functions that it mentions, as its own."""
    borrower, listing, context = Listing(text), Listing(library), llvm.create_context()
    own = borrower.functions
    retarget(listing, Path(), "riscv")
    listing.top = [
        *(line for line in borrower.top if line.startswith("target ")),
        *(line for line in listing.top if not line.startswith(("source_filename", "target "))),
    ]
    lent = {x.header.callee: x for x in listing.definitions() if x.is_exported}
    lent = {name: x for name, x in lent.items() if name not in own or not own[name].body}
    for function in listing.definitions():
        function.header.before = function.header.before.replace(
            "define dso_local ", "define linkonce_odr "
        )
    missing = (name for name in lent if name not in own and name in text)
    declared = [
        f"declare {lent[name].prototype().replace(' (', f' {name}(', 1)}\n" for name in missing
    ]
    module = parse_module(text + "".join(declared), context)
    module.link_in(parse_module(str(listing), context))
    linked = Listing(str(module))
    for name in lent.keys() & linked.functions.keys():
        header = linked.functions[name].header
        header.before = header.before.replace("linkonce_odr", "internal")
    return str(linked)
