"""What in a program lets two right builds of it give different output."""

import re

from cgra.frontend.read import Source
from cgra.llvm.listing import NAME, Function, Listing

_FAST_MATH = re.compile(
    r'= (?:\w*tail )?\w+ (?:fast|reassoc|nnan|ninf|nsz|arcp|afn) |-fp-math"="true'
)
# Where LLVM knows the arguments of one of these, it takes the result from its own library.
_INEXACT = re.compile(
    r"^declare .*@(llvm\.)?(a?(sin|cos|tan)h?|sincos|atan2|exp(2|10|m1)?|log(2|10|1p)?|powi?"
    r"|cbrt|erf)[fl]?[.(]",
    re.MULTILINE,
)
# printf's %p, C++'s << of a pointer, and the address of a global as a constant.
_SHOWS_ADDRESS = re.compile(r' c"[^"]*%[-#\d]*p|^declare .*lsEPKv\(|ptrtoint \(', re.MULTILINE)


def find_latitude(source: Source) -> tuple[str, ...]:
    text = source.baseline
    causes = {
        "fast-math": _FAST_MATH.search(text),
        "the last bits of a mathematical function": _INEXACT.search(text),
        "the order of work-items": any("launch" in entry for entry in source.signatures.values()),
        "an address that is used as a number": _SHOWS_ADDRESS.search(text)
        or any(map(_computes_with_addresses, Listing(text).definitions())),
    }
    return tuple(cause for cause, applies in causes.items() if applies)


def _computes_with_addresses(function: Function) -> bool:
    """Whether a function uses addresses as numbers, other than for the distance between two."""
    body = "\n".join(function.body)
    numbers = set(re.findall(rf"(%{NAME}) = ptrtoint ", body))
    distances = re.findall(rf"= sub (?:\w+ )*(%{NAME}), (%{NAME})", body)
    return bool(numbers.difference(*filter(numbers.issuperset, distances)))
