"""One layer as a C function, written by emx-onnx-cgen.

The converter sees each layer as a model of its own, under names that we choose. So no name of the
user's reaches it, and layers that differ only in their weights share a function, which is then
compiled for the array once.
"""

import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

import onnx
from emx_onnx_cgen.compiler import Compiler, CompilerOptions
from onnx import helper, numpy_helper

from cgra.arch.errors import InputError
from cgra.frontend.onnx.copies import COPIES, copying_function
from cgra.frontend.onnx.folding import UNSUPPORTED
from cgra.frontend.onnx.network import Layer, Tensor, first_line

_UNNAMED = "unnamed"  # stands for the function's name
# The converter quotes attributes in its comments.
_HARMLESS = re.compile(r"[\w ,.>-]*", re.ASCII)
# Small constants that are axes, shapes or exponents become part of the code. The others differ
# from layer to layer, as biases and scales do, so they are passed.
_MOST_IN_A_LITERAL = 16
_SHAPED_BY_ANY_CONSTANT = ("Pow", "Resize", "Upsample")
_NEWEST_OPSET = 26  # that the converter knows
_converting = threading.Lock()


@cache
def _converter() -> Compiler:
    """It takes a second to load its templates. It is to keep no data in files or on the heap."""
    return Compiler(
        CompilerOptions(model_name=_UNNAMED, large_weight_threshold=0, large_temp_threshold_bytes=0)
    )


@dataclass
class Functions:
    # Includes, macros and functions. Layers repeat each other's helpers, which are kept once.
    definitions: dict[str, None] = field(default_factory=dict)
    _names: dict[str, str] = field(default_factory=dict)  # by text

    def call_of(self, layer: Layer) -> tuple[str, list[Tensor]]:
        """The name of its function, and the arguments."""
        is_copy = layer.node.op_type in COPIES and None not in layer.outputs
        text, arguments = copying_function(layer, _UNNAMED) if is_copy else self._converted(layer)
        if text not in self._names:
            stem = layer.operator.rpartition(".")[2].lower()
            name = self._names[text] = f"{stem}_{len(self._names) + 1}"
            parts = (part for part in _definitions(text) if f" {_UNNAMED}_load(" not in part)
            self.definitions |= dict.fromkeys(part.replace(_UNNAMED, name) for part in parts)
        return self._names[text], arguments

    def _converted(self, layer: Layer) -> tuple[str, list[Tensor]]:
        model, arguments = _alone(layer)
        _refuse_misread(layer, model)
        try:
            with _converting:
                text: str = _converter().compile(model)
        except Exception as error:  # it has errors of its own, but does not keep to them
            cause = re.sub(r"\s*\(?while \w+ing .*", "", first_line(error))
            if cause.startswith("Unsupported op "):
                raise InputError(f"the operator is not supported; {UNSUPPORTED}") from None
            raise InputError(f"emx-onnx-cgen cannot convert it: {cause}; {UNSUPPORTED}") from None
        entry = f"void {_UNNAMED}("
        text = re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)
        return text.replace(entry, f"__attribute__((noinline)) {entry}"), arguments


def _alone(layer: Layer) -> tuple[onnx.ModelProto, list[Tensor]]:
    """A model of the one layer, and the tensors that are its inputs and outputs."""
    names, literals, passed = {}, [], []
    for number, tensor in enumerate(dict.fromkeys(filter(None, layer.inputs))):
        if tensor.value is not None and _is_literal(tensor, layer):
            names[tensor] = f"{_UNNAMED}_{number}"
            literals.append(numpy_helper.from_array(tensor.value, names[tensor]))
        else:
            names[tensor] = f"x{number}"
            passed.append(tensor)
    results = list(filter(None, layer.outputs))
    names |= {tensor: f"y{number}" for number, tensor in enumerate(results)}
    domain = layer.operator.rpartition(".")[0]
    node = helper.make_node(
        layer.node.op_type,
        [names[tensor] if tensor else "" for tensor in layer.inputs],
        [names[tensor] if tensor else "" for tensor in layer.outputs],
        _UNNAMED,
        domain=domain,
    )
    node.attribute.extend(map(_checked, layer.node.attribute))
    inputs, outputs = (
        [tensor.info(names[tensor]) for tensor in side] for side in (passed, results)
    )
    graph = helper.make_graph([node], _UNNAMED, inputs, outputs, literals)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid(domain, layer.opset)])
    return model, [*passed, *results]


def _is_literal(constant: Tensor, layer: Layer) -> bool:
    may_shape = constant.dtype in ("bool", "int32", "int64") or not constant.size
    may_shape |= layer.node.op_type in _SHAPED_BY_ANY_CONSTANT
    return may_shape and constant.size <= _MOST_IN_A_LITERAL


def _refuse_misread(layer: Layer, model: onnx.ModelProto) -> None:
    """The converter passes over what it does not know, and its C would compute something else."""
    if (
        layer.operator == "Attention"
        and layer.attributes.get("is_causal")
        and any(layer.inputs[6:])
    ):
        raise InputError("is_causal with nonpad_kv_seqlen is not supported; export it with a mask")
    if "." in layer.operator or layer.opset <= _NEWEST_OPSET:
        return
    node = model.graph.node[0]
    if not onnx.defs.has(node.op_type, _NEWEST_OPSET):
        raise InputError(f"the operator is not supported; {UNSUPPORTED}")
    known = onnx.defs.get_schema(node.op_type, layer.opset).attributes
    defaults = {key: attribute.default_value for key, attribute in known.items()}
    for attribute in [given for given in node.attribute if given == defaults.get(given.name)]:
        node.attribute.remove(attribute)
    model.opset_import[0].version = _NEWEST_OPSET
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise InputError(
            f"it uses what opset {_NEWEST_OPSET} lacks: {first_line(error)}; "
            f"export the model for opset {_NEWEST_OPSET} or earlier"
        ) from None


def _checked(attribute: onnx.AttributeProto) -> onnx.AttributeProto:
    words = [attribute.name, *(s.decode("latin-1") for s in (attribute.s, *attribute.strings))]
    # A tensor has a name too, and is quoted whole.
    ends_comment = "*/" in repr(helper.get_attribute_value(attribute))
    if ends_comment or not all(_HARMLESS.fullmatch(str(word)) for word in words):
        raise InputError(f"its attribute {attribute.name!r} holds text that is not supported")
    return attribute


def _definitions(text: str) -> Iterator[str]:
    """The text, cut wherever no brace and no #if is open."""
    lines, depth = [], 0
    for line in filter(str.strip, text.splitlines()):
        lines.append(line)
        depth += line.count("{") - line.count("}")
        depth += line.startswith("#if") - line.startswith("#endif")
        if not depth and (line.startswith("#") or line.rstrip().endswith((";", "}"))):
            yield "\n".join(lines)
            lines = []
