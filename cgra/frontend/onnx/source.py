"""A model after the front end."""

from dataclasses import dataclass, field
from typing import Any

from cgra.frontend.read import Source

FILE_NAME = "model.c"  # what locations call the generated C


@dataclass(frozen=True, kw_only=True)
class ModelSource(Source):
    text: str = field(repr=False)  # the generated C
    weights: bytes = field(repr=False)  # the first argument of the measured function
    layers: tuple[dict[str, Any], ...]  # the report's "layers"
