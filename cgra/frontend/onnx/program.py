"""A network as a C program: a function that calls each layer's in turn, and a block of weights."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from onnx import helper

from cgra.arch.errors import InputError, blaming
from cgra.arch.machine import LINE_BYTES
from cgra.arch.signatures import MODEL_FUNCTION, TENSOR_DTYPES
from cgra.frontend.onnx.convert import Functions
from cgra.frontend.onnx.indices import index_check
from cgra.frontend.onnx.network import MAX_BYTES, Layer, Network, Tensor

_OPSET = 13  # of the layers that copy a result
_PREAMBLE = ("#include <stdint.h>", "#define idx_t long")


@dataclass(frozen=True)
class CProgram:
    text: str
    weights: bytes
    interface: dict[str, Any]  # the "model" of its function's signature
    layers: tuple[dict[str, Any], ...]  # for the report


def write_program(network: Network) -> CProgram:
    """Its function returns 0, or the number of a fault in the interface."""
    memory = _Memory({tensor: f"input{n}" for n, tensor in enumerate(network.inputs.values())})
    interface = {"inputs": _described(network.inputs), "outputs": _described(network.outputs)}
    layers = [*network.layers, *_place_outputs(network, memory)]
    functions, body, faults, entries = Functions(), [], list[str](), []
    for layer in layers:
        with blaming(layer.title):
            for tensor in filter(None, (*layer.inputs, *layer.outputs)):
                _check_type(tensor, "it uses")
            function, arguments = functions.call_of(layer)
            body.append(f"// {re.sub(r'[^-A-Za-z0-9 ./:]', '_', layer.name)}")
            if check := index_check(layer, f"{function}_check"):
                functions.definitions[check.definition] = None
                faults.append(f"{layer.title}: {check.fault}")
                body.append(
                    f"if ({function}_check({memory.place(check.indices)})) return {len(faults)};"
                )
            body.append(f"{function}({', '.join(map(memory.place, arguments))});")
        shape = next(filter(None, layer.outputs)).shape
        entries.append(
            {
                "name": layer.name,
                "operator": layer.operator,
                "shape": [*shape],
                "function": function,
            }
        )
    parameters = ["const char *weights"]
    parameters += [f"const void *input{n}" for n in range(len(network.inputs))]
    parameters += [f"void *output{n}" for n in range(len(network.outputs))]
    lines = [
        *_PREAMBLE,
        *functions.definitions,
        *memory.declarations,
        f"int {MODEL_FUNCTION}({', '.join(parameters)}) {{",
        *(f"    {line}" for line in [*body, "return 0;"]),
        "}\n",
    ]
    weights = bytes(memory.weights)
    return CProgram("\n".join(lines), weights, interface | {"faults": faults}, tuple(entries))


@dataclass
class _Memory:
    """No tensor shares its place, so that a verified run has compared every layer's result."""

    places: dict[Tensor, str]
    weights: bytearray = field(default_factory=bytearray)
    declarations: list[str] = field(default_factory=list)
    declared_bytes: int = 0

    def place(self, tensor: Tensor) -> str:
        stored = tensor.storage
        if stored not in self.places:
            self.places[stored] = self._allocate(stored)
            if max(len(self.weights), self.declared_bytes) > MAX_BYTES:
                raise InputError(
                    f"the tensors up to here pass the limit of {MAX_BYTES >> 20} MiB; "
                    "give smaller sizes, or cut out some layers with onnx.utils.extract_model"
                )
        return self.places[stored]

    def _allocate(self, tensor: Tensor) -> str:
        if tensor.value is not None:
            offset = len(self.weights)
            self.weights += tensor.value.tobytes() + bytes(-tensor.nbytes % LINE_BYTES)
            return f"(const void *)(weights + {offset})"
        name = f"tensor{len(self.declarations)}"
        self.declarations.append(f"static _Alignas({LINE_BYTES}) char {name}[{tensor.nbytes}];")
        self.declared_bytes += tensor.nbytes
        return f"(void *){name}"


def _place_outputs(network: Network, memory: _Memory) -> list[Layer]:
    """A layer writes into the caller's array if it can. Returns the copies that are left."""
    copies = []
    for number, (name, tensor) in enumerate(network.outputs.items()):
        if tensor.size and (tensor.value is not None or tensor.storage in memory.places):
            source, tensor = tensor, replace(tensor, value=None, base=None)
            node = helper.make_node("Identity", [], [])
            copies.append(Layer(name, "Identity", node, _OPSET, (source,), (tensor,)))
        memory.places[tensor.storage] = f"output{number}"
    return copies


def _described(tensors: dict[str, Tensor]) -> list[dict[str, Any]]:
    for name, tensor in tensors.items():
        _check_type(tensor, f"{name!r} has")
    return [
        {"name": name, "dtype": tensor.dtype.name, "shape": list(tensor.shape)}
        for name, tensor in tensors.items()
    ]


def _check_type(tensor: Tensor, subject: str) -> None:
    if tensor.dtype.name not in TENSOR_DTYPES:
        name = "string" if tensor.dtype == np.object_ else tensor.dtype.name
        raise InputError(
            f"{subject} the type {name}, which is not supported; "
            "export the model with float32, float16 or integers of 8 bits or more"
        )
