"""Walks over a module's debug information: scopes, and the calls that were inlined."""

from dataclasses import dataclass

from cgra.llvm.listing import unquote
from cgra.llvm.module import Module


@dataclass(frozen=True)
class InlinedCall:
    function: str  # the callee, as its source names it
    call: str  # "file:line"
    column: int


def field(module: Module, node: str | None, name: str) -> str | None:
    return module.listing.fields(node).get(name)


def subprogram(module: Module, node: str | None) -> str | None:
    """The function in whose source a location or a variable lies."""
    scopes = module.listing.chain(node, "scope")
    return next((scope for scope in scopes if "!DISubprogram(" in module.metadata[scope]), None)


def inlined_calls(module: Module, location: str | None) -> list[InlinedCall]:
    """The calls through which a location came to be in its function, innermost first."""
    frames = list(module.listing.chain(location, "inlinedAt"))
    names = (field(module, subprogram(module, frame), "name") for frame in frames)
    return [
        InlinedCall(
            unquote(name or ""), module.location(call), int(field(module, call, "column") or 0)
        )
        for name, call in zip(names, frames[1:], strict=False)
    ]
