"""Reading a model's file, with the weights that lie beside it."""

import math
from pathlib import Path

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx.external_data_helper import load_external_data_for_model

from cgra.arch.errors import InputError, blaming
from cgra.arch.files import read_file
from cgra.frontend.onnx.network import MAX_BYTES, first_line
from cgra.frontend.onnx.sizes import dtype_of

_LFS_POINTER = b"version https://git-lfs"


def read_model(path: Path) -> onnx.ModelProto:
    content = read_file(path, MAX_BYTES)
    with blaming(path):
        model = _parse(content)
        _load_weights(model, path.parent)
        try:
            return onnx.inliner.inline_local_functions(model) if model.functions else model
        except (RuntimeError, ValueError, onnx.checker.ValidationError) as error:
            raise InputError(f"its functions cannot be inlined: {first_line(error)}") from None


def _parse(content: bytes) -> onnx.ModelProto:
    if content.startswith(_LFS_POINTER):
        raise InputError("only a pointer to the model; fetch that with git lfs pull")
    try:
        model = onnx.load_model_from_string(content)
    except DecodeError:
        model = onnx.ModelProto()
    if not (model.graph.output and model.opset_import):
        raise InputError("not a whole ONNX model; export or copy it again")
    graph = model.graph
    names = [value.name for value in (*graph.input, *graph.output, *graph.node)]
    # Protocol buffers give bytes for text that is not UTF-8.
    if not all(isinstance(name, str) for name in names):
        raise InputError("a name in it is not UTF-8 text; export or copy it again")
    if graph.sparse_initializer:
        raise InputError("sparse weights are not supported; export them as dense tensors")
    return model


def _load_weights(model: onnx.ModelProto, folder: Path) -> None:
    total = sum(
        math.prod(tensor.dims) * dtype_of(tensor.data_type, tensor.name).itemsize
        for tensor in model.graph.initializer
    )
    if total > MAX_BYTES:
        raise InputError(
            f"its weights take {total >> 20:,} MiB, and the limit is {MAX_BYTES >> 20}; "
            "cut out some layers with onnx.utils.extract_model"
        )
    try:
        load_external_data_for_model(model, str(folder))
    except (OSError, TypeError, ValueError, onnx.checker.ValidationError) as error:
        raise InputError(
            f"cannot read its external data: {first_line(error)}\n"
            "The files that it names must be whole, and in its folder. If they are links, as in a "
            "model hub's cache, copy them and the model with cp -L."
        ) from None
