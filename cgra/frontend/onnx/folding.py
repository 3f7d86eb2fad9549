"""One pass over a graph that finds every shape, and computes whatever needs no input.

Exporters leave the arithmetic on sizes in the graph, so neither can be done without the other.
The onnx package infers and evaluates each node.
"""

import warnings
from collections import ChainMap
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from cgra.arch.errors import InputError, blaming
from cgra.frontend.onnx.network import MAX_BYTES, Layer, Network, Tensor, first_line, title_of
from cgra.frontend.onnx.sizes import axes_of, dtype_of, filled_in

Scope = MutableMapping[str, Tensor]

UNSUPPORTED = (
    "export the model with other operators in its place, "
    "or cut the layer off with onnx.utils.extract_model"
)
_DOMAINS = ("", "ai.onnx.ml", "com.microsoft")  # those that the converter knows
_VIEWS = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity")
_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")
# The evaluator gives these the meaning that they have from version 13, whatever the model's.
_REDEFINED = ("Softmax", "LogSoftmax", "Hardmax")
# No larger constant holds sizes, so shape inference need not see it.
_MOST_SIZES = 1024


def fold(model: onnx.ModelProto, inputs: dict[str, Tensor], sizes: Mapping[str, int]) -> Network:
    opsets = {_domain(entry.domain): entry.version for entry in model.opset_import}
    folder = _Folder(opsets, sizes)
    scope = {name: _checked(tensor) for name, tensor in inputs.items()}
    results = folder.graph(model.graph, scope)
    outputs = {
        value.name: result for value, result in zip(model.graph.output, results, strict=True)
    }
    return Network(inputs, outputs, _needed(folder.layers, results))


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


@dataclass
class _Folder:
    opsets: Mapping[str, int]
    sizes: Mapping[str, int]
    layers: list[Layer] = field(default_factory=list)
    declared: dict[str, onnx.TypeProto] = field(default_factory=dict)
    constant_bytes: int = 0  # computed so far

    def graph(self, graph: onnx.GraphProto, scope: Scope) -> list[Tensor]:
        self.declared |= {value.name: value.type for value in (*graph.value_info, *graph.output)}
        scope.update((weight.name, _weight(weight)) for weight in graph.initializer)
        for node in graph.node:
            name = str(node.name or next(filter(None, node.output), ""))
            operator = ".".join(map(str, filter(None, [_domain(node.domain), node.op_type])))
            with blaming(title_of(name, operator)):
                if _domain(node.domain) not in self.opsets.keys() & _DOMAINS:
                    raise InputError(f"the operator is not supported; {UNSUPPORTED}")
                inputs = tuple(_find(scope, key) if key else None for key in node.input)
                layer = Layer(name, operator, node, self.opsets[_domain(node.domain)], inputs, ())
                results = self._branch(layer, scope) if operator == "If" else self._node(layer)
            named = zip(node.output, results, strict=False)
            scope.update((key, result) for key, result in named if result)
        return [_find(scope, value.name) for value in graph.output]

    def _branch(self, layer: Layer, scope: Scope) -> Sequence[Tensor]:
        condition = next(iter(layer.inputs), None)
        if condition is None or condition.value is None:
            raise InputError(f"a branch on the model's inputs is not supported; {UNSUPPORTED}")
        arm = layer.attributes.get("then_branch" if condition.value.all() else "else_branch")
        if not isinstance(arm, onnx.GraphProto):
            raise InputError("it lacks a branch")
        return self.graph(arm, ChainMap({}, scope))

    def _node(self, layer: Layer) -> Sequence[Tensor | None]:
        if any(key.HasField("g") for key in layer.node.attribute):
            raise InputError("loops in the graph are not supported; export the model unrolled")
        layer = replace(layer, outputs=self._infer(layer))
        if (view := _view(layer)) is not None:
            return view
        if (values := self._evaluate(layer)) is not None:
            return values
        self.layers.append(layer)
        return layer.outputs

    def _infer(self, layer: Layer) -> tuple[Tensor | None, ...]:
        """Where onnx does not know the operator, by what the model declares."""
        node, domain = layer.node, _domain(layer.node.domain)
        if not onnx.defs.has(str(node.op_type), layer.opset, domain):
            types, why = self.declared, f"the operator is not supported; {UNSUPPORTED}"
        elif (schema := _schema(layer)).has_type_and_shape_inference_function:
            types = _inferred(layer, schema)
            why = f"the size of its result depends on the data; {UNSUPPORTED}"
        else:
            types, why = self.declared, "the shape of its result is unknown; use a newer opset"

        def result(name: str) -> Tensor:
            kind = types.get(name, onnx.TypeProto())
            if kind.WhichOneof("value") not in (None, "tensor_type"):
                raise InputError(f"its result is no tensor; {UNSUPPORTED}")
            if any(axis.dim_value < 0 for axis in kind.tensor_type.shape.dim):
                raise InputError("its result would have a negative size; is its input too small?")
            shape = filled_in(axes_of(kind), self.sizes if types is self.declared else {})
            if shape is None:
                raise InputError(why)
            return _checked(Tensor(dtype_of(kind.tensor_type.elem_type, name), shape))

        if layer.operator == "Dropout" and not _is_training(layer):
            return (layer.inputs[0],)  # older versions give the mask no shape
        return tuple(result(name) if name else None for name in node.output)

    def _evaluate(self, layer: Layer) -> list[Tensor | None] | None:
        """None leaves the layer to the converter."""
        feeds = {}
        for name, tensor in _operands(layer).items():
            feeds[name] = tensor.value
            if layer.operator in ("Shape", "Size"):
                feeds[name] = np.broadcast_to(np.zeros((), tensor.dtype), tensor.shape)
        is_constant = all(value is not None for value in feeds.values())
        if not is_constant or layer.operator.startswith(_RANDOM) or layer.operator in _REDEFINED:
            return None
        self.constant_bytes += sum(tensor.nbytes for tensor in layer.outputs if tensor)
        if self.constant_bytes > 4 * MAX_BYTES:
            raise InputError(f"the constants up to here pass {4 * MAX_BYTES >> 20:,} MiB")
        try:
            with warnings.catch_warnings(action="ignore"):
                evaluator = ReferenceEvaluator(_plain(layer.node), opsets=dict(self.opsets))
                values = evaluator.run(None, feeds)
            return [
                tensor and Tensor.constant(np.asarray(value, tensor.dtype).reshape(tensor.shape))
                for tensor, value in zip(layer.outputs, values, strict=True)
            ]
        except Exception:  # it lacks some operators, and numpy raises whatever bad operands cause
            return None


def _find(scope: Scope, name: str) -> Tensor:
    if name not in scope:
        raise InputError(f"no earlier layer computes {name!r}")
    return scope[name]


def _weight(weight: onnx.TensorProto) -> Tensor:
    try:
        return Tensor.constant(numpy_helper.to_array(weight))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"the weight {weight.name!r} is damaged: {first_line(error)}") from None


def _checked(tensor: Tensor) -> Tensor:
    if tensor.nbytes > MAX_BYTES:
        raise InputError(
            f"a tensor of shape {list(tensor.shape)} passes the limit of {MAX_BYTES >> 20} MiB"
        )
    return tensor if tensor.size else Tensor.constant(np.zeros(tensor.shape, tensor.dtype))


def _operands(layer: Layer) -> dict[str, Tensor]:
    named = zip(layer.node.input, layer.inputs, strict=True)
    return {name: tensor for name, tensor in named if tensor}


def _plain(node: onnx.NodeProto) -> onnx.NodeProto:
    plain = helper.make_node(node.op_type, node.input, node.output, domain=_domain(node.domain))
    plain.attribute.extend(node.attribute)
    return plain


def _schema(layer: Layer) -> onnx.defs.OpSchema:
    return onnx.defs.get_schema(layer.node.op_type, layer.opset, _domain(layer.node.domain))


def _inferred(layer: Layer, schema: onnx.defs.OpSchema) -> dict[str, onnx.TypeProto]:
    operands = _operands(layer)
    try:
        types = {name: tensor.info(name).type for name, tensor in operands.items()}
        data = {
            name: numpy_helper.from_array(tensor.value)
            for name, tensor in operands.items()
            if tensor.value is not None and tensor.size <= _MOST_SIZES
        }
        return onnx.shape_inference.infer_node_outputs(schema, _plain(layer.node), types, data)
    except Exception as error:  # onnx's own two, and whatever its C++ throws
        shapes = ", ".join(f"{tensor.dtype}{list(tensor.shape)}" for tensor in operands.values())
        raise InputError(
            f"it is invalid for {shapes or 'no inputs'}: {first_line(error)}"
        ) from None


def _is_training(layer: Layer) -> bool:
    mode = layer.inputs[2] if len(layer.inputs) > 2 else None
    return mode is not None and (mode.value is None or bool(mode.value.any()))


def _view(layer: Layer) -> Sequence[Tensor | None] | None:
    """The results of a layer that moves no byte."""
    if all(tensor is None or not tensor.size for tensor in layer.outputs):
        return layer.outputs
    source, result = next(iter(layer.inputs), None), layer.outputs[0]
    if source is None or result is None:
        return None
    if layer.operator == "Dropout" and not _is_training(layer):
        mask = np.broadcast_to(
            np.ones((), bool if layer.opset >= 10 else source.dtype), source.shape
        )
        return [source, Tensor.constant(mask)]
    is_view = layer.operator in _VIEWS
    if layer.operator in ("Cast", "CastLike"):
        is_view = source.dtype == result.dtype
    elif layer.operator in ("Expand", "Tile"):
        is_view = source.size == result.size
    elif layer.operator == "Transpose":
        order = layer.attributes.get("perm", range(len(source.shape))[::-1])
        moved = [axis for axis in order if source.shape[axis] > 1]
        is_view = moved == sorted(moved)
    return [source.reshaped(result.shape)] if is_view else None


def _needed(layers: Sequence[Layer], results: Sequence[Tensor]) -> tuple[Layer, ...]:
    wanted, kept = {tensor.storage for tensor in results}, []
    for layer in reversed(layers):
        if wanted.intersection(layer.outputs):
            kept.append(layer)
            wanted.update(tensor.storage for tensor in layer.inputs if tensor)
    return tuple(reversed(kept))
