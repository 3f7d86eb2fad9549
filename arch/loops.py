"""The report's "loops", as far as a run and its explanation read them.

Every key has a default, as a package of an earlier release lacks some.
"""

from typing import Annotated, Any

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from cgra.arch.errors import InputError
from cgra.arch.problems import key_text

_Count = Annotated[int, Field(ge=0)]


class InlinedEntry(BaseModel):
    function: str = ""
    call: str = ""
    column: int = 0


class DeclineEntry(BaseModel):
    version: _Count = 0
    reason: str = ""
    remedy: str | None = None


class KernelEntry(BaseModel):
    location: str = ""
    ii: int = 0
    bound: str = ""
    direct: bool = False


class VersionEntry(BaseModel):
    ii: int | None = None
    clusters: int | None = None
    predicted_cycles: _Count = 0
    predicted_host_cycles: _Count = 0
    checks: list[str] = []
    kernels: list[KernelEntry] = []


class LoopEntry(VersionEntry):
    function: str = ""
    location: str = ""
    inlined: list[InlinedEntry] = []
    parent: _Count | None = None
    region: list[_Count] | None = None
    status: str = "array"
    reason: str | None = None
    remedy: str | None = None
    fallbacks: list[VersionEntry] = []
    notes: list[str] = []
    declines: list[DeclineEntry] = []
    layers: list[str] = []  # those of a model that run it
    operator: str = ""  # theirs

    @property
    def source_function(self) -> str:
        return self.inlined[0].function if self.inlined else self.function


_LOOPS = TypeAdapter(list[LoopEntry])


def loop_entries(report: dict[str, Any]) -> list[LoopEntry]:
    try:
        return _LOOPS.validate_python(report.get("loops", []))
    except ValidationError as error:
        first = error.errors()[0]
        place = key_text(("manifest", "report", "loops", *first["loc"]))
        raise InputError(f"invalid package: {place}: {first['msg']}") from None
