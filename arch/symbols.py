"""Which symbols of a host program stand for the measured function."""

import re


def original_symbol(symbol: str) -> str:
    """`kernel` for `kernel.specialized.1`, a copy that LLVM made for constant arguments."""
    return re.sub(r"(\.specialized)?\.\d+$", "", symbol)


def is_copy_of(symbol: str, function: str) -> bool:
    """IR that was optimised before it reached us may call only such copies of a function."""
    return function in (symbol, original_symbol(symbol))
