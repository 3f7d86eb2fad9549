"""A compiler and cycle-level simulator for coarse-grained reconfigurable arrays."""

from typing import TYPE_CHECKING, Any

from cgra.arch.errors import InputError, RunError

if TYPE_CHECKING:
    from cgra.driver.api import Program, Result, compile, load

__all__ = ["InputError", "Program", "Result", "RunError", "compile", "load"]


def __getattr__(name: str) -> Any:
    """Every command imports this package, and most have no use for the simulator."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from cgra.driver import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return __all__
