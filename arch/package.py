"""The package: everything that a run needs, in one file."""

from dataclasses import dataclass, field
from typing import Any, Literal

from cgra.arch.machine import Machine


@dataclass(frozen=True)
class Image:
    """A cluster program or a configuration, and where the loader puts it."""

    kind: Literal["program", "configuration"]
    name: str
    nest: int  # position in the report's loops
    address: int
    bits: bytes


@dataclass(frozen=True)
class Package:
    machine: Machine
    host: bytes  # ELF
    baseline: bytes  # ELF
    images: tuple[Image, ...] = ()
    function: str | None = None  # the symbol whose cycles count, or None for the whole program
    # Relative error allowed in floating-point results; 0 unless operations were reordered.
    tolerance: float = 0.0
    # The functions that can be called from outside, as JSON.
    signatures: dict[str, Any] = field(default_factory=dict)
    # The report's "loops" and "config", as JSON.
    report: dict[str, Any] = field(default_factory=dict)
