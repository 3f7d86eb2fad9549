"""Stand-ins for what no input defines, so that one function can be compiled without the rest.

A call of such a function stops the run. Such a variable lies at addresses that are never mapped,
so any access faults. Either way the simulator gives the name.
"""

import re
from collections.abc import Iterator, Mapping

from cgra.arch import abi
from cgra.frontend.read import MEASURED
from cgra.frontend.toolchain import run_clang
from cgra.llvm.listing import NAME, Function, Listing, unquote

# Code reaches the top 2 GiB as it does the bottom ones. The ends stay clear, so that an index
# that runs off a variable does not wrap round to the program's own.
_FIRST_ADDRESS, _ROOM_BYTES = (1 << 64) - (7 << 28), 5 << 28
_REFERENCE = re.compile(rf'"[^"]*"|@({NAME})')
_VARIABLE = re.compile(rf"@({NAME}) = (.*)")


def _references(text: str) -> set[str]:
    return {_symbol(name) for name in _REFERENCE.findall(text) if name}


def _symbol(name: str) -> str:
    return unquote(name).removeprefix("\x01")  # which marks an assembler label


def _variables(listing: Listing) -> dict[str, str]:
    matches = filter(None, map(_VARIABLE.match, listing.top))
    return {_symbol(match[1]): match[2] for match in matches}


def needed_symbols(listing: Listing) -> set[str] | None:
    """What the measured function can reach by name. Without one, everything is needed."""
    functions = {_symbol(key[1:]): function for key, function in listing.functions.items()}
    texts = _variables(listing) | {
        name: "\n".join([function.header.after, *function.body])
        for name, function in functions.items()
    }
    pending = [
        name
        for name, function in functions.items()
        if MEASURED in listing.attributes_of(function.header)
    ]
    if not pending:
        return None
    needed = set(pending)
    while pending:
        found = _references(texts.get(pending.pop(), "")) - needed
        needed |= found
        pending += found
    return needed


def can_stand_in(listing: Listing, symbol: str) -> bool:
    """Not for what only the libraries ask for, or a variable that lies by its thread's pointer."""
    variables = _variables(listing)
    if symbol in variables:
        return "thread_local" not in variables[symbol]
    return any(_symbol(key[1:]) == symbol for key in listing.functions)


def uses_of(listing: Listing, symbol: str) -> Iterator[tuple[Function, str]]:
    """The instructions that name a symbol."""
    for function in listing.definitions():
        yield from ((function, line) for line in function.body if symbol in _references(line))


def stand_ins(listing: Listing, names: Mapping[str, str]) -> bytes:
    """An object file that defines these symbols, each given with the name to show for it."""
    variables = [symbol for symbol in names if symbol in _variables(listing)]
    code, table, texts = [".text"], list[str](), list[str]()
    for number, (symbol, shown) in enumerate(names.items()):
        label = '"' + re.sub(r'["\\]', r"\\\g<0>", symbol) + '"'
        texts.append(f".Lname{number}: .byte {', '.join(map(str, shown.encode()[:999]))}, 0")
        code.append(f".globl {label}")
        if symbol in variables:
            address = _FIRST_ADDRESS + (_ROOM_BYTES // len(variables) >> 12 << 12) * len(table)
            code.append(f".set {label}, {address:#x}")
            table.append(f".quad {address:#x}, .Lname{number}")
        else:
            call = f"lla a0, .Lname{number}; li a7, {abi.ABSENT_CALL}; ecall; unimp"
            code.append(f"{label}: {call}")
    data = ['.section .rodata.absent, "aR"', ".p2align 3", f"{abi.ABSENT_SYMBOL}:", *table]
    size = f".size {abi.ABSENT_SYMBOL}, {16 * len(table)}"
    return run_clang(["-x", "assembler", "-", "-c"], "\n".join([*code, *data, size, *texts, ""]))
