"""What the user can ask of a compilation."""

import difflib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path

from cgra.arch.errors import InputError
from cgra.driver.plugins import Plugin, find_plugin

PASSES = (
    "split",
    "spread",
    "banking",
    "reschedule",
    "similarity",
    "fusion",
    "pack",
    "factor",
    "lanes",
    "reroll",
    "merge",
    "hoist",
    "unroll",
    "borders",
    "private",
    "ragged",
    "scans",
    "rare",
    "regions",
    "reorder",
    "source-order",
)
OFFLOAD_MODES = ("profitable", "always")
DEFAULT_MAPPER = "anneal"


@dataclass(frozen=True)
class Options:
    function: str | None = None  # offload and measure only this and what it calls
    includes: Sequence[str] = ()
    defines: Sequence[str] = ()
    seed: int = 0
    disable: Collection[str] = ()  # of PASSES, or one string with commas
    offload: str = "profitable"
    reassociate: bool = False
    effort: float = 1.0
    ii: int | None = None
    loops: Sequence[str] = ()  # the locations of the only nests to offload
    import_mapping: str | Path | None = None  # mappings to use in place of our own
    profile: str | Path | None = None  # from a run of the same program
    mapper: str = DEFAULT_MAPPER
    plugins: Sequence[str | Path | Plugin] = ()  # files, or the names of entry points
    sizes: Sequence[str] = ()  # "name=value", for those that a model leaves open

    def __post_init__(self) -> None:
        object.__setattr__(self, "plugins", self.loaded_plugins)
        object.__setattr__(self, "mapper", str(self.mapper).strip().lower())
        for name in self.disabled:
            if name not in PASSES:
                near = difflib.get_close_matches(name, PASSES, 1)
                hint = f"did you mean {near[0]}?" if near else f"choose from {', '.join(PASSES)}"
                raise InputError(f"--disable: there is no pass named {name!r}; {hint}")
        if self.offload not in OFFLOAD_MODES:
            raise InputError(f"--offload: {self.offload!r} is neither always nor profitable")
        for flag, words in (("-I", self.includes), ("-D", self.defines)):
            if "" in words:  # clang would take its next argument instead
                raise InputError(f"{flag}: its value is empty")
        if not isinstance(self.seed, Integral) or not 0 <= self.seed < 1 << 31:
            raise InputError(
                f"--seed: {self.seed!r} is not a whole number between 0 and {(1 << 31) - 1}"
            )
        if not isinstance(self.effort, Real) or not 0.01 <= self.effort <= 100:
            raise InputError(f"--effort: {self.effort!r} is not between 0.01 and 100")
        if self.ii is not None and (not isinstance(self.ii, Integral) or self.ii < 1):
            raise InputError(f"--ii: {self.ii!r} is not a whole number from 1 up")

    @property
    def loaded_plugins(self) -> tuple[Plugin, ...]:
        return tuple(map(find_plugin, self.plugins))

    @property
    def places_itself(self) -> bool:
        """Another mapper's placement is what its user wants to see, so we do not improve on it."""
        return self.mapper == DEFAULT_MAPPER

    @property
    def reschedules(self) -> bool:
        return self.places_itself and "reschedule" not in self.disabled

    @property
    def folds(self) -> bool:
        return self.places_itself and "similarity" not in self.disabled

    @property
    def disabled(self) -> frozenset[str]:
        lists = [self.disable] if isinstance(self.disable, str) else self.disable
        return frozenset(
            filter(None, (n.strip().lower() for names in lists for n in names.split(",")))
        )
