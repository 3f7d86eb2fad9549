"""The C of layers that only copy boxes of elements.

The converter walks through tables of pointers for these, which hides their loops' shapes.
"""

import math
from collections.abc import Iterator, Sequence

from cgra.frontend.onnx.network import Layer, Shape, Tensor

# Copies its input into the middle of a new tensor, whose other elements are and stay 0.
BORDER = "Border"
COPIES = ("Concat", "Split", BORDER)

_Box = tuple[Tensor, Sequence[int]]  # a tensor, and the corner in it


def copying_function(layer: Layer, name: str) -> tuple[str, list[Tensor]]:
    """Its text and its arguments."""
    sources = [tensor for tensor in layer.inputs if tensor and tensor.size]
    sources = sources if layer.node.op_type == "Concat" else sources[:1]
    results = [tensor for tensor in layer.outputs if tensor and tensor.size]
    names = {tensor: f"x{n}" for n, tensor in enumerate(dict.fromkeys(sources))}
    names |= {tensor: f"y{n}" for n, tensor in enumerate(results)}
    parameters = [f"{'const ' * (t in sources)}void *restrict {key}" for t, key in names.items()]
    word = f"uint{8 * sources[0].dtype.itemsize}_t"
    lines = [f"__attribute__((noinline)) void {name}({', '.join(parameters)}) {{"]
    for shape, (source, start), (result, place) in _boxes(layer, sources, results):
        loops = [f"for (long i{n} = 0; i{n} < {size}; i{n}++)" for n, size in enumerate(shape)]
        target = f"(({word} *){names[result]})[{_index(result.shape, place)}]"
        origin = f"((const {word} *){names[source]})[{_index(source.shape, start)}]"
        lines += [
            f"{'    ' * n}{line}" for n, line in enumerate([*loops, f"{target} = {origin};"], 1)
        ]
    return "\n".join([*lines, "}"]), list(names)


def _boxes(
    layer: Layer, sources: list[Tensor], results: list[Tensor]
) -> Iterator[tuple[Shape, _Box, _Box]]:
    """Each with where it comes from, and where it goes."""
    origin = [0] * len(sources[0].shape)
    if layer.node.op_type == BORDER:
        yield sources[0].shape, (sources[0], origin), (results[0], layer.attributes["starts"])
        return
    is_joined, axis, corner = (
        layer.node.op_type == "Concat",
        layer.attributes.get("axis", 0),
        [*origin],
    )
    for part in sources if is_joined else results:
        if is_joined:
            yield part.shape, (part, origin), (results[0], [*corner])
        else:
            yield part.shape, (sources[0], [*corner]), (part, origin)
        corner[axis] += part.shape[axis]


def _index(shape: Shape, corner: Sequence[int]) -> str:
    pitches = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    offset = sum(start * pitch for start, pitch in zip(corner, pitches, strict=True))
    return " + ".join([*(f"i{axis} * {pitch}" for axis, pitch in enumerate(pitches)), str(offset)])
