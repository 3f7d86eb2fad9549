"""Inputs of which the code around the loop says more than later stages need."""

from dataclasses import dataclass, replace

from cgra.nest.tree import Input, Nest
from cgra.nest.value import Value


@dataclass(frozen=True)
class Traced(Input):
    source: Value | None = None  # the address it was loaded from, if memory is unchanged since
    temporary: bool = False  # nothing reads this object's contents after the nest


def sources(nest: Nest) -> dict[Value, Value]:
    return {x.value: x.source for x in nest.inputs if isinstance(x, Traced) and x.source}


def with_sources(nest: Nest, addresses: dict[Value, Value]) -> Nest:
    inputs = tuple(
        replace(each, source=addresses.get(each.value)) if isinstance(each, Traced) else each
        for each in nest.inputs
    )
    return replace(nest, inputs=inputs)


def temporaries(nest: Nest) -> set[Value]:
    return {each.value for each in nest.inputs if isinstance(each, Traced) and each.temporary}
