"""A model whose sizes are all known: its tensors, and the layers that are left to run."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from cgra.arch.errors import InputError

Shape = tuple[int, ...]

# Each for the weights and for the other tensors. The first fit a package, and both the host.
MAX_BYTES = 960 << 20


@dataclass(frozen=True, eq=False)
class Tensor:
    dtype: np.dtype[Any]
    shape: Shape
    value: NDArray[Any] | None = field(default=None, repr=False)  # of a constant
    base: "Tensor | None" = None  # the tensor whose bytes it shows in another shape

    @classmethod
    def constant(cls, value: NDArray[Any]) -> "Tensor":
        return cls(value.dtype, value.shape, value)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def storage(self) -> "Tensor":
        return self.base or self

    def reshaped(self, shape: Shape) -> "Tensor":
        if math.prod(shape) != self.size:
            raise InputError(f"it cannot give {list(self.shape)} the shape {list(shape)}")
        value = None if self.value is None else self.value.reshape(shape)
        return Tensor(self.dtype, shape, value, self.storage)

    def info(self, name: str) -> onnx.ValueInfoProto:
        kind = onnx.helper.np_dtype_to_tensor_dtype(self.dtype)
        return onnx.helper.make_tensor_value_info(name, kind, self.shape)


@dataclass(frozen=True, eq=False)
class Layer:
    name: str
    operator: str  # in the model, with its domain. The node's is what computes it
    node: onnx.NodeProto  # its operands' names mean nothing here
    opset: int  # of the node's domain
    inputs: tuple[Tensor | None, ...]  # None for one that is left out
    outputs: tuple[Tensor | None, ...]

    @property
    def title(self) -> str:
        return title_of(self.name, self.operator)

    @property
    def attributes(self) -> dict[str, Any]:
        return {key.name: onnx.helper.get_attribute_value(key) for key in self.node.attribute}


@dataclass(frozen=True)
class Network:
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]
    layers: tuple[Layer, ...]


def title_of(name: str, operator: str) -> str:
    return f"layer {name!r} ({operator if operator.isprintable() else repr(operator)})"


def first_line(error: Exception) -> str:
    """Of a library's complaint."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
