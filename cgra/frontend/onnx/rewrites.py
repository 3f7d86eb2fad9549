"""Other forms for the layers whose C would be slow or inexact, or that the converter refuses."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from cgra.arch.errors import InputError, blaming
from cgra.frontend.onnx.copies import BORDER
from cgra.frontend.onnx.network import Layer, Network, Tensor

_OPSET = 13  # of the layers that are added
# With fewer products for each result, tests at the border cost less than a copy of the input.
_WORTH_A_COPY = 32
_SUMS = re.compile("Normalization|LRN|Softmax|Reduce|LpPool|AveragePool|CumSum")
_FLOAT = np.dtype(np.float32)


def rewritten(network: Network) -> Network:
    layers: list[Layer] = []
    for layer in network.layers:
        with blaming(layer.title):
            for wide in _in_float32(layer):
                rewrite = _REWRITES.get(wide.node.op_type) if "." not in layer.operator else None
                layers += rewrite(wide) if rewrite else [wide]
    return replace(network, layers=tuple(layers))


@dataclass(frozen=True)
class _Window:
    """How a kernel moves along one axis."""

    size: int  # of the input
    results: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def reach(self) -> int:
        """Over all results, padding included."""
        return (self.results - 1) * self.stride + (self.taps - 1) * self.dilation + 1

    def taps_between(self, low: int, high: int) -> Any:
        """For each result."""
        starts = np.arange(self.results)[:, None] * self.stride - self.before
        places = starts + np.arange(self.taps) * self.dilation
        return ((low <= places) & (places < high)).sum(axis=1)


def _windows(layer: Layer, source: Tensor, result: Tensor, kernel: list[int]) -> list[_Window]:
    given, rank = layer.attributes, len(kernel)
    strides, dilations = (given.get(key, [1] * rank) for key in ("strides", "dilations"))
    mode, pads = given.get("auto_pad", b"NOTSET"), given.get("pads", [0] * 2 * rank)
    axes = source.shape[2:], result.shape[2:], kernel, strides, dilations, pads[:rank], pads[rank:]
    if any(len(values) != rank for values in axes) or min(pads) < 0:
        raise InputError(f"its kernel, strides and pads do not fit the shape {list(source.shape)}")
    windows = []
    for window in map(_Window, *axes):
        if mode in (b"SAME_UPPER", b"SAME_LOWER"):
            total = max(window.reach - window.size, 0)
            before = (total + (mode == b"SAME_LOWER")) // 2
            window = replace(window, before=before, after=total - before)
        windows.append(window)
    return windows


def _part(
    layer: Layer,
    operator: str,
    inputs: tuple[Tensor | None, ...],
    result: Tensor,
    **attributes: Any,
) -> Layer:
    node = helper.make_node(operator, [], [], **attributes)
    return replace(layer, node=node, opset=_OPSET, inputs=inputs, outputs=(result,))


def _geometry(windows: list[_Window]) -> dict[str, list[int]]:
    return {"strides": [w.stride for w in windows], "dilations": [w.dilation for w in windows]}


def _with_border(layer: Layer) -> Iterator[Layer]:
    """The converter tests every product for the border, which takes longer than the product."""
    (source, weights, *_), result = layer.inputs, layer.outputs[0]
    assert source and weights and result
    windows = _windows(layer, source, result, list(weights.shape[2:]))
    sides = tuple(w.before + w.size + w.after for w in windows)
    if sides == source.shape[2:] or math.prod(weights.shape[1:]) < _WORTH_A_COPY:
        yield layer
        return
    padded = Tensor(source.dtype, source.shape[:2] + sides)
    border = _part(layer, BORDER, (source,), padded, starts=[0, 0, *(w.before for w in windows)])
    yield replace(border, operator="Pad")
    group = layer.attributes.get("group", 1)
    yield _part(
        layer, "Conv", (padded, *layer.inputs[1:]), result, group=group, **_geometry(windows)
    )


def _as_convolution(layer: Layer) -> Iterator[Layer]:
    """The converter gathers each window into a list, and adds that up in a tree of loops."""
    source, result = layer.inputs[0], layer.outputs[0]
    assert source and result
    kernel, channels = layer.attributes["kernel_shape"], source.shape[1]
    windows = _windows(layer, source, result, kernel)
    pads_count = bool(layer.attributes.get("count_include_pad"))
    along = (w.taps_between(-w.before * pads_count, w.size + w.after * pads_count) for w in windows)
    shares = 1 / np.maximum(reduce(np.multiply.outer, along), 1)
    is_even = shares.min() == shares.max()
    weights = np.full((channels, 1, *kernel), shares.flat[0] if is_even else 1, source.dtype)
    # Rounding the size up may take the last window beyond the padding.
    pads = [w.before for w in windows] + [max(w.reach - w.before - w.size, 0) for w in windows]
    total = result if is_even else Tensor(result.dtype, result.shape)
    inputs = source, Tensor.constant(weights)
    yield _part(layer, "Conv", inputs, total, group=channels, pads=pads, **_geometry(windows))
    if not is_even:
        yield _part(layer, "Mul", (total, Tensor.constant(shares.astype(result.dtype))), result)


def _in_float32(layer: Layer) -> Iterator[Layer]:
    """The converter keeps some sums of float16 in that type, in which they overflow."""
    halves = [t for t in (*layer.inputs, *layer.outputs) if t and t.dtype == np.float16]
    if not halves or not _SUMS.search(layer.operator):
        yield layer
        return
    wide = {
        t: Tensor(_FLOAT, t.shape) if t.value is None else Tensor.constant(t.value.astype(_FLOAT))
        for t in halves
    }
    for half in wide:
        if half in layer.inputs and half.value is None:
            yield _part(layer, "Cast", (half,), wide[half], to=TensorProto.FLOAT)
    inputs, outputs = (
        tuple(t and wide.get(t, t) for t in side) for side in (layer.inputs, layer.outputs)
    )
    yield replace(layer, inputs=inputs, outputs=outputs)
    for half in wide:
        if half in layer.outputs:
            yield _part(layer, "Cast", (wide[half],), half, to=TensorProto.FLOAT16)


def _by_sizes(layer: Layer) -> Iterator[Layer]:
    """Given scales, the converter aligns the corners with a size that it has not rounded."""
    given, result = layer.attributes, layer.outputs[0]
    if given.get("coordinate_transformation_mode") != b"align_corners" or result is None:
        yield layer
        return
    kept = {key: given[key] for key in given if key not in ("axes", "keep_aspect_ratio_policy")}
    inputs = layer.inputs[0], None, None, Tensor.constant(np.array(result.shape, np.int64))
    yield replace(_part(layer, "Resize", inputs, result, **kept), opset=max(layer.opset, _OPSET))


def _with_one_zero_point(layer: Layer) -> Iterator[Layer]:
    """Quantisers give each column of weights a zero point, and the converter takes only one."""
    a, b, a_zero, b_zero = (*layer.inputs, None, None)[:4]
    result = layer.outputs[0]
    assert a and b and result
    if b_zero is None or b_zero.value is None or len(b.shape) != 2 or b_zero.shape != b.shape[1:]:
        yield layer
    elif np.all(b_zero.value == b_zero.value[0]):
        yield replace(layer, inputs=(a, b, a_zero, Tensor.constant(np.array(b_zero.value[0]))))
    else:  # a (b - zero) = a b - (the sums of a's rows) zero
        product, excess = (Tensor(result.dtype, result.shape) for _ in range(2))
        sums = Tensor(result.dtype, (*result.shape[:-1], 1))
        ones = Tensor.constant(np.ones((b.shape[0], 1), b.dtype))
        yield replace(layer, inputs=(a, b, a_zero), outputs=(product,))
        yield replace(layer, inputs=(a, ones, a_zero), outputs=(sums,))
        yield _part(layer, "Mul", (sums, Tensor.constant(b_zero.value.astype(np.int32))), excess)
        yield _part(layer, "Sub", (product, excess), result)


_REWRITES = {
    "AveragePool": _as_convolution,
    "Conv": _with_border,
    "MatMulInteger": _with_one_zero_point,
    "Resize": _by_sizes,
}
