"""Checks on the indices that a layer takes from a tensor, which the converter's code trusts."""

from dataclasses import dataclass

import numpy as np

from cgra.arch.errors import InputError
from cgra.frontend.onnx.network import Layer, Shape, Tensor


@dataclass(frozen=True)
class IndexCheck:
    definition: str  # of a C function that takes the indices, and returns whether one is outside
    indices: Tensor
    fault: str


def index_check(layer: Layer, function: str) -> IndexCheck | None:
    """None if there is nothing to check at run time."""
    if len(layer.inputs) < 2:
        return None
    data, indices = layer.inputs[:2]
    if not (data and indices and (extents := _extents(layer, data, indices))):
        return None
    ranges = ", ".join(f"{-extent:,} to {extent - 1:,}" for extent in extents)
    fault = f"an index is outside {ranges}"
    if indices.value is not None:
        rows = indices.value.reshape(-1, len(extents))
        if np.any((rows >= extents) | (rows < np.negative(extents))):
            raise InputError(fault)
        return None
    tests = [
        f"outside |= (uint64_t)index[i + {axis}] + {extent} >= {2 * extent};"
        for axis, extent in enumerate(extents)
    ]
    lines = [
        f"__attribute__((noinline)) int {function}(const void *indices) {{",
        f"    const {indices.dtype.name}_t *index = indices;",
        "    int outside = 0;",
        f"    for (long i = 0; i < {indices.size}; i += {len(extents)}) {{ {' '.join(tests)} }}",
        "    return outside;",
        "}",
    ]
    return IndexCheck("\n".join(lines), indices, fault)


def _extents(layer: Layer, data: Tensor, indices: Tensor) -> Shape:
    """Of the axes that consecutive indices go along."""
    if layer.operator in ("Gather", "GatherElements", "Scatter", "ScatterElements"):
        return (data.shape[layer.attributes.get("axis", 0)],)
    if layer.operator in ("GatherND", "ScatterND"):
        return data.shape[layer.attributes.get("batch_dims", 0) :][: indices.shape[-1]]
    return ()
