"""Networks of the usual designs with random weights, written as PyTorch's exporter writes them."""

import math
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

Axes = list[int | str | None]


class Builder:
    """A graph under construction. Its methods take and return the names of tensors."""

    def __init__(self, opset: int = 17) -> None:
        self.opset, self.random = opset, np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.weights: list[onnx.TensorProto] = []

    def input(self, name: str, axes: Axes, dtype: str = "float32") -> str:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, kind, axes))
        return name

    def constant(self, value: ArrayLike, dtype: str = "int64") -> str:
        name = f"weight{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(np.array(value, dtype), name))
        return name

    def weight(self, *shape: int, fan_in: int = 100) -> str:
        return self.constant(self.random.normal(0, fan_in**-0.5, shape), "float32")

    def node(self, operator: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        name = name or f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def conv(self, x: str, name: str, channels: tuple[int, int], side: int, **more: int) -> str:
        stride, group = more.get("stride", 1), more.get("group", 1)
        shape = channels[1], channels[0] // group, side, side
        weights = self.weight(*shape, fan_in=math.prod(shape[1:])), self.weight(channels[1])
        geometry = {"kernel_shape": [side] * 2, "pads": [side // 2] * 4, "strides": [stride] * 2}
        return self.node("Conv", x, *weights, name=name, group=group, **geometry)

    def linear(self, x: str, name: str, before: int, after: int) -> str:
        product = self.node("MatMul", x, self.weight(before, after, fan_in=before), name=name)
        return self.node("Add", self.weight(after), product, name=f"{name}.bias")

    def classifier(self, x: str, before: int, classes: int, name: str = "logits") -> str:
        weights = self.weight(classes, before, fan_in=before), self.weight(classes)
        return self.node("Gemm", self.node("Flatten", x), *weights, name=name, transB=1)

    def model(self, *outputs: str) -> onnx.ModelProto:
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "network", self.inputs, results, self.weights)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def convnet(side: int = 32, widths: tuple[int, ...] = (32, 64, 128)) -> onnx.ModelProto:
    """A plain classifier of colour images: 3×3 convolutions, each with ReLU and pooling."""
    net = Builder()
    x = net.input("image", ["batch", 3, side, side])
    for number, channels in enumerate(zip((3, *widths), widths, strict=False), 1):
        x = net.node("Relu", net.conv(x, f"conv{number}", channels, 3), name=f"relu{number}")
        x = net.node("MaxPool", x, name=f"pool{number}", kernel_shape=[2, 2], strides=[2, 2])
    logits = net.classifier(x, widths[-1] * (side >> len(widths)) ** 2, 10)
    return net.model(net.node("Softmax", logits, name="scores"))


def resnet(blocks: int = 3) -> onnx.ModelProto:
    """ResNet-20 for CIFAR-10, with its batch normalisations folded into the convolutions."""
    net = Builder()
    x = net.input("image", ["batch", 3, 32, 32])
    x, before = net.node("Relu", net.conv(x, "stem", (3, 16), 3)), 16
    for number, width in enumerate(width for width in (16, 32, 64) for _ in range(blocks)):
        name, stride = f"block{number}", width // before
        y = net.node("Relu", net.conv(x, f"{name}.conv1", (before, width), 3, stride=stride))
        y = net.conv(y, f"{name}.conv2", (width, width), 3)
        if stride > 1:
            x = net.conv(x, f"{name}.shortcut", (before, width), 1, stride=stride)
        x, before = net.node("Relu", net.node("Add", x, y)), width
    return net.model(net.classifier(net.node("GlobalAveragePool", x), 64, 10))


def mobilenet(side: int = 96) -> onnx.ModelProto:
    """MobileNet V1 at a quarter of its width, as it is used to spot people on microcontrollers."""
    net = Builder()

    def relu6(x: str) -> str:
        return net.node("Clip", x, net.constant(0, "float32"), net.constant(6, "float32"))

    x = net.input("image", ["batch", 3, side, side])
    x, before = relu6(net.conv(x, "stem", (3, 8), 3, stride=2)), 8
    for number, width in enumerate((16, 32, 32, 64, 64, *[128] * 6, 256, 256)):
        stride = width // before if number else 1
        x = net.conv(x, f"depthwise{number}", (before, before), 3, stride=stride, group=before)
        x, before = relu6(net.conv(relu6(x), f"pointwise{number}", (before, width), 1)), width
    pooled = net.node("AveragePool", x, kernel_shape=[side // 32] * 2)
    return net.model(net.classifier(pooled, 256, 2))


def transformer(width: int = 256, heads: int = 4) -> onnx.ModelProto:
    """An encoder block as BERT has it: attention, then a GELU layer of four times the width."""
    net = Builder()
    x = net.input("x", ["batch", "tokens", width])

    def number(value: float) -> str:
        return net.constant(value, "float32")

    def regrouped(y: str, *last: int) -> str:
        first = net.node("Gather", net.node("Shape", y), net.constant([0, 1]))
        return net.node("Reshape", y, net.node("Concat", first, net.constant(last), axis=0))

    def by_head(name: str, order: list[int]) -> str:
        split = regrouped(net.linear(x, name, width, width), heads, width // heads)
        return net.node("Transpose", split, name=f"{name}.heads", perm=order)

    def normalised(y: str, residual: str, name: str) -> str:
        scale = net.constant(net.random.uniform(0.5, 1.5, width), "float32")
        total = net.node("Add", y, residual, name=f"{name}.residual")
        return net.node("LayerNormalization", total, scale, net.weight(width), name=name)

    query, key = by_head("query", [0, 2, 1, 3]), by_head("key", [0, 2, 3, 1])
    scores = net.node("MatMul", query, key, name="scores")
    scores = net.node("Div", scores, number(math.sqrt(width // heads)), name="scale")
    shares = net.node("Softmax", scores, name="softmax")
    mixed = net.node("MatMul", shares, by_head("value", [0, 2, 1, 3]), name="mix")
    joined = regrouped(net.node("Transpose", mixed, name="join", perm=[0, 2, 1, 3]), width)
    attended = normalised(net.linear(joined, "project", width, width), x, "norm1")
    wide = net.linear(attended, "widen", width, 4 * width)
    gate = net.node("Add", net.node("Erf", net.node("Div", wide, number(2**0.5))), number(1))
    gelu = net.node("Mul", net.node("Mul", wide, gate), number(0.5))
    return net.model(normalised(net.linear(gelu, "narrow", 4 * width, width), attended, "y"))
