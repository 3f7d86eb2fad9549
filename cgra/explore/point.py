"""A point of a study, one program on one design: what a worker is sent, and what comes back."""

import hashlib
import json
from dataclasses import dataclass, field, fields
from functools import cache, cached_property
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, Field, model_validator

from cgra.arch.machine import Machine
from cgra.arch.ops import OPS
from cgra.driver.options import Options
from cgra.explore.energy import Events
from cgra.frontend.read import Source

Status = Literal["ok", "unverified", "failed", "timeout", "lost", "invalid"]
_MOST = 1 << 63
_Count = Annotated[int, Field(ge=0, lt=_MOST)]

# An editable install keeps these apart, so the first is read without the other three.
_PACKAGES = ("cgra", "cgra.arch", "cgra.mapper", "cgra.sim")
_NOT_MEASURING = ("arch", "mapper", "sim", "commands", "explore", "reports")
_MEASURING = ("measure.py", "point.py", "worker.py")  # in this folder


@dataclass(frozen=True)
class Workload:
    """A program after the front end, with its data: a worker needs none of the user's files."""

    source: Source
    arguments: tuple[str, ...] = ()
    files: dict[str, bytes] = field(default_factory=dict)
    stdin: bytes = b""
    call: str | None = None
    npz: bytes | None = None

    @property
    def data(self) -> dict[str, Any]:
        """Its fields but the source."""
        return {each.name: getattr(self, each.name) for each in fields(self)[1:]}

    @cached_property
    def digest(self) -> str:
        # The inputs as printed only give names to messages.
        source = {key: value for key, value in vars(self.source).items() if key != "printed"}
        return _digest(self.data | {"source": source})


@dataclass(frozen=True)
class Point:
    workload: Workload
    machine: Machine
    options: Options

    @cached_property
    def key(self) -> str:
        """Equal for points that must measure the same, whatever the study calls them."""
        machine = self.machine.model_dump(mode="json", exclude={"name"})
        options = vars(self.options) | {"disable": sorted(self.options.disabled)}
        # What these do is in the source.
        del options["includes"], options["defines"], options["sizes"]
        options["plugins"] = [plugin.digest for plugin in self.options.loaded_plugins]
        if self.options.places_itself and not options["plugins"]:  # as in older journals
            del options["mapper"], options["plugins"]
        return _digest([self.workload.digest, machine, options])[:32]

    @cached_property
    def baseline_key(self) -> str:
        """Equal for points whose baselines run alike. A host's caches fill from main memory."""
        host = self.machine.model_dump(mode="json", include={"host", "main_memory"})
        operations = self.machine.operations.values()
        called = [x.model_dump(mode="json") for x in operations if x.function]
        return _digest([self.workload.digest, host, called])


class Job(NamedTuple):
    """A point in pickled parts, of which all but the first travel once for many points."""

    design: bytes  # the machine and the options
    source: bytes
    data: bytes  # the other fields of the workload
    baseline: bytes | None = None  # without it, the job is to measure the baseline


class Figures(BaseModel):
    speedup: float = Field(gt=0, allow_inf_nan=False)
    cycles: _Count
    baseline_cycles: _Count
    breakdown: dict[str, int]
    nests_on_array: int
    nests_on_host: int
    ii: int | None  # of the nest that took the most cycles on the array
    storage_bits: _Count  # of all configurations in the package
    exit_status: int | None
    events: Events

    @model_validator(mode="after")
    def _can_be_priced(self) -> Self:
        totals = [total for total in vars(self.events).values() if isinstance(total, int)]
        tables = [table for table in vars(self.events).values() if isinstance(table, dict)]
        counts = [*totals, *(count for table in tables for count in table.values())]
        known = self.events.operations.keys() <= OPS.keys()
        if not (known and self.events.cycles and all(0 <= count < _MOST for count in counts)):
            raise ValueError("no run has these events")
        return self


class Measurement(BaseModel):
    status: Status
    reason: str = ""
    figures: Figures | None = None
    seconds: float = 0.0
    code: str = ""  # the `code_digest` of the installation that measured it
    ran_baseline: bool = False  # the one that its study shares would not do

    @model_validator(mode="after")
    def _has_figures_if_ok(self) -> Self:
        if (self.status == "ok") != (self.figures is not None):
            raise ValueError("a verified point has figures, and no other has")
        return self


def _digest(value: Any) -> str:
    def of_bytes(data: bytes) -> str:
        return hashlib.sha256(data).hexdigest()

    return of_bytes(json.dumps(value, sort_keys=True, default=of_bytes).encode())


@cache
def code_digest() -> str:
    """Changes with any edit of the compiler or the simulator, which a version number does not."""
    sources = [Path(__file__).with_name(name).read_bytes() for name in _MEASURING]
    for package in _PACKAGES:
        folder = Path(import_module(package).__path__[0])
        for path in sorted(folder.rglob("*.py")):
            if path.relative_to(folder).parts[0] not in _NOT_MEASURING:
                sources.append(path.read_bytes())
    return f"{version('cgra')}+{_digest(sources)[:12]}"
